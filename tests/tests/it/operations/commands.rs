//! The subcommands that talk to a running broker.

use super::definitions::FROM_RABBITMQ;
use super::{Api, INVOICES, start};
use serde_json::{Value, json};
use sluice_tests::{Ran, Sluice, run, sluice_command};
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

fn command(sluice: &Sluice, line: &str) -> Command {
    let mut command = sluice_command();
    command.args(line.split(' ')).env("SLUICE_URL", sluice.http_url());
    command
}

fn cli(sluice: &Sluice, line: &str, input: &str) -> Ran {
    run(&mut command(sluice, line), input)
}

fn json_of(sluice: &Sluice, line: &str) -> Value {
    serde_json::from_str(&cli(sluice, &format!("{line} --json"), "").success()).unwrap()
}

#[test]
fn messages_are_sent_peeked_at_received_and_purged() {
    let (sluice, _) = start("");
    cli(&sluice, "queues create jobs -a x-max-length=10", "").success();
    assert_eq!(cli(&sluice, "send jobs - --lines -H n=1", "one\ntwo\nthree\n").success(), "sent 3\n");
    cli(&sluice, "send jobs -", "four\nlines").success();

    assert!(cli(&sluice, "peek jobs", "").success().lines().last().unwrap().ends_with("four\\nlines"));
    assert_eq!(
        json_of(&sluice, "peek jobs -n 1")[0]["properties"],
        json!({ "delivery_mode": 2, "headers": { "n": 1 } })
    );
    assert_eq!(cli(&sluice, "receive jobs -n 2", "").success(), "one\ntwo\n");
    assert_eq!(json_of(&sluice, "queues")[0]["messages"], 2);
    assert_eq!(json_of(&sluice, "purge jobs"), json!({ "purged": 2 }));
    assert_eq!(cli(&sluice, "receive jobs", "").success(), "");
}

#[test]
fn a_pipe_gets_a_bodys_exact_bytes() {
    let (sluice, _) = start(INVOICES);
    let body: Vec<u8> = (0..=255).cycle().take(2_000_000).collect();
    let file = std::fs::File::open(sluice.write("body", &body)).unwrap();
    assert!(command(&sluice, "send other -").stdin(file).output().unwrap().status.success());
    assert!(command(&sluice, "receive other --raw").output().unwrap().stdout == body);
}

#[test]
fn names_and_bodies_cannot_steer_a_terminal() {
    let (sluice, api) = start("");
    api.put("queues/%2F/%1B%5B2J", json!({})).ok();
    api.publish("\x1b[2J", "\x1b]0;title\x07");
    for ran in ["queues", "peek \x1b[2J", "peek \x1b[2J --json", "purge \x1b[31m"].map(|line| cli(&sluice, line, "")) {
        let printed = ran.stdout + &ran.stderr;
        assert!(printed.contains("1b") && !printed.contains('\x1b'), "{printed:?}");
    }
}

#[test]
fn a_failure_exits_with_its_reason() {
    let (mut sluice, _) = start("");
    assert!(cli(&sluice, "status", "").success().contains("is ready"));
    for (line, reason) in [
        ("send nowhere x", "no queue took"),
        ("peek nowhere", "nowhere"),
        ("queues --password wrong", "wrong user name or password"),
        ("queues --vhost missing", "no vhost 'missing'"),
        ("users password nobody", "no user 'nobody'"),
        ("users add guest", "exists"),
        ("status --url 127.0.0.1", "http://"),
    ] {
        let error = cli(&sluice, line, "").failure();
        assert!(error.contains(reason), "{line}: {error}");
    }
    sluice.write("sluice.toml", "[[queue]]\nnmae = 1\n");
    assert!(cli(&sluice, "reload", "").failure().contains("sluice.toml:"));
    let mut status = command(&sluice, "status");
    sluice.stop();
    assert!(run(&mut status, "").failure().contains("no answer from the broker"));
}

#[test]
fn a_trace_tells_the_past_and_follows_what_comes() {
    let (sluice, api) = start(INVOICES);
    ["a", "a"].into_iter().for_each(|body| api.publish("invoices", body));
    assert!(
        cli(&sluice, "trace --message a", "").success().contains("dropped by invoice-once: duplicate of message 1")
    );

    let mut follower = command(&sluice, "trace invoices --follow --json").stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap()).lines();
    let mut verdict = || serde_json::from_str::<Value>(&lines.next().unwrap().unwrap()).unwrap()["verdict"].clone();
    let past = [verdict(), verdict()];
    api.post("~/tap/%2F?seconds=60", json!({})).ok();
    api.publish("invoices", "b");
    let seen = [past, [verdict(), verdict()]];
    follower.kill().and_then(|()| follower.wait()).unwrap();
    assert_eq!(seen, [["enqueued", "drop"], ["pass", "enqueued"]]);
}

#[test]
fn a_user_is_added_granted_rights_and_deleted() {
    let (sluice, _) = start("");
    cli(&sluice, "users add ada --tags management", "first\n").success();
    cli(&sluice, "users password ada", "second\n").success();
    cli(&sluice, "users grant ada --configure ^ada", "").success();
    assert_eq!(json_of(&sluice, "users")[0]["permissions"][0]["configure"], "^ada");
    cli(&sluice, "users grant ada --read ^news", "").success();
    let rights = json!({ "user": "ada", "vhost": "/", "configure": "^ada", "write": "", "read": "^news" });
    assert_eq!(json_of(&sluice, "users")[0]["permissions"][0], rights);
    cli(&sluice, "queues create ada --user ada --password second", "").success();
    cli(&sluice, "users delete ada", "").success();
    assert_eq!(Api::new(&sluice, "ada", "second").look("whoami").status, 401);
}

#[test]
fn definitions_go_in_and_out_through_pipes() {
    let (sluice, _) = start("");
    let report = cli(&sluice, "definitions import -", FROM_RABBITMQ).success();
    assert!(report.contains("users 5") && report.contains("queue-version has no effect"), "{report}");
    assert!(cli(&sluice, "definitions export --vhost billing", "").success().contains("\"invoices\""));
    let conflict = json!({ "queues": [{ "name": "jobs", "vhost": "/", "durable": false }] }).to_string();
    assert!(cli(&sluice, "definitions import -", &conflict).failure().contains("1 of the entries failed"));
}

#[test]
fn https_needs_a_certificate_that_is_trusted() {
    let mut sluice =
        Sluice::prepare("[listen]\nhttp_tls = \"127.0.0.1:0\"\n[tls]\ncertificate = \"cert.pem\"\nkey = \"key.pem\"\n");
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let trusted = sluice.write("cert.pem", made.cert.pem());
    sluice.write("key.pem", made.signing_key.serialize_pem());
    sluice.launch();
    let status = format!("status --url https://{}", sluice.address("http_tls"));
    assert!(cli(&sluice, &status, "").failure().contains("certificate"));
    run(command(&sluice, &status).env("SLUICE_CA_FILE", trusted), "").success();
}

#[test]
fn completions_know_the_subcommands() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(run(sluice_command().args(["completions", shell]), "").success().contains("definitions"), "{shell}");
    }
}
