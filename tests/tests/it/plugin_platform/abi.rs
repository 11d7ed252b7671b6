//! The ABI's page is enough to write a guest from, and a module that does not fit it is refused.

use super::*;
use sluice_abi::{Attachment, Cause, Fact, Field, Hook, Level, Number, Placement, Reach};
use sluice_abi::{Removal, Settlement, Tag, Until};
use sluice_tests::{persistent, text};

fn documented_guest() -> String {
    blocks(&page("abi.md"), "wat")[0].into()
}

#[tokio::test]
async fn the_pages_guest_drops_duplicates_through_a_crash() {
    let mut sluice = start_with(&documented_guest(), &guest_table(r#"queues = ["orders"]"#));
    let client = sluice.client().await;
    client.declare("orders", &[]).await;
    client.send_with("orders", "first", &[("id", text("7"))]).await;
    assert!(!client.publish("", "orders", b"no id", persistent(&[])).await);

    sluice.crash();
    let client = sluice.client().await;
    client.send_with("orders", "duplicate", &[("id", text("7"))]).await;
    client.send_with("orders", "second", &[("id", text("8"))]).await;
    assert_eq!(client.drain("orders").await, ["first", "second"]);
    client.send_with("orders", "again", &[("id", text("7"))]).await;
    assert_eq!(client.drain("orders").await, ["again"]);
}

/// A row of the table of imports, as WAT.
fn import(row: &str) -> Option<String> {
    let (name, rest) = row.strip_prefix("| `")?.split_once('(').filter(|(name, _)| !name.contains('`'))?;
    let (parameters, rest) = rest.split_once(")` |")?;
    let types = parameters.split(", ").map(|parameter| match parameter {
        "" => "",
        _ if parameter.ends_with("[]") => "i32 i32",
        _ if parameter.ends_with(": i64") => "i64",
        _ => "i32",
    });
    let result = rest.split('|').next()?.trim().trim_matches('`');
    Some(format!(r#"(import "sluice" "{name}" (func (param {}) (result {result})))"#, Vec::from_iter(types).join(" ")))
}

#[test]
fn the_page_has_every_import_with_the_type_that_the_broker_links() {
    let imports = Vec::from_iter(page("abi.md").lines().filter_map(import));
    let services = fs::read_to_string(repository().join("plugin-sdk/abi/src/host.rs")).unwrap();
    assert_eq!(imports.len(), services.matches("    fn ").count() - services.matches("Not an import").count());
    let guest = documented_guest().replace("(memory (export", &format!("{} (memory (export", imports.concat()));
    plugin_with(&guest, &["run", "guest.wasm"], "").success();
}

#[test]
fn the_page_has_every_code() {
    let page = page("abi.md");
    macro_rules! assert_listed {
        ($($kind:ident),*) => {$(
            let section = page.split("\n### ").find(|section| section.starts_with(concat!(stringify!($kind), "\n")));
            $kind::ALL.iter().for_each(|code| assert_has(section.unwrap(), &format!("| {} | `{}` |", *code as u8, code.name())));
        )*};
    }
    assert_listed!(Attachment, Cause, Fact, Field, Level, Number, Placement, Reach);
    assert_listed!(Removal, Settlement, Tag, Until, Verdict);
    Hook::ALL.iter().for_each(|hook| assert_has(&page, &format!("`{}`", hook.name())));
}

#[test]
fn a_module_that_does_not_fit_keeps_the_broker_from_starting() {
    for (right, wrong, cause) in [
        (r#"\"abi\": 1"#, r#"\"abi\": 7"#, "unknown ABI version 7"),
        (r#"(export "sluice_on_enqueue")"#, "", r#"lacks the export "sluice_on_enqueue""#),
        (r#""sluice" "reason""#, r#""env" "open""#, r#"forbidden import "env.open""#),
    ] {
        let sluice = Sluice::prepare(&guest_table(r#"queues = ["*"]"#));
        sluice.write("guest.wasm", assemble(&documented_guest().replace(right, wrong)));
        let error = run(&mut sluice.serve_command(), "").failure();
        assert_has(&error, "sluice.toml:3");
        assert_has(&error, cause);
    }
}
