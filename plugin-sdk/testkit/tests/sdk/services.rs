//! The services that no bundled plugin's tests reach.

use sluice_sdk::prelude::*;
use sluice_testkit::{TestQueue, Usage, json, message, plugin};

/// Does what the body says.
#[derive(Config)]
struct Obey {}

#[interceptor]
impl Interceptor for Obey {
    fn on_enqueue(&mut self, message: &mut Message, queue: &mut Queue) -> Result<Enqueue> {
        let (state, waiting) = (queue.state(), queue.waiting().collect::<Vec<_>>());
        match message.body() {
            b"reorder" => assert!(queue.set_priority(waiting[2], 1) && queue.set_rank(waiting[1], 0)),
            b"echo" => {
                let headers = Value::Table(message.headers());
                state.put("value", &(headers, vec![1i64, 2]));
                let (headers, numbers) = state.get::<(Value, Vec<u32>)>("value").unwrap();
                assert!(numbers == [1, 2] && state.try_get::<bool>("value").is_err());
                message.set_header("all", headers);
                queue.count("echoes", 2);
            }
            b"error" => {
                state.put("lost", &true);
                "many".parse::<u8>()?;
            }
            b"panic" => _ = message.copy().id(),
            b"misuse" => queue.emit(message, "", "elsewhere"),
            _ => {}
        }
        Ok(Enqueue::Pass)
    }
}

#[test]
fn waiting_messages_can_be_reordered() {
    let mut queue = TestQueue::with(plugin::<Obey>(json!({})));
    for body in ["a", "b", "c", "reorder"] {
        queue.send(body);
    }
    assert_eq!(queue.drain(), ["c", "b", "a", "reorder"]);
}

#[test]
fn values_cross_the_wall_and_the_state_unchanged() {
    let mut queue = TestQueue::with(plugin::<Obey>(json!({})));
    let value = json!({ "list": [1, -2.5, null, true], "long": "é".repeat(1000) });
    queue.send(message("echo").with_header("h", value.clone()));
    assert_eq!(queue.drain()[0].header("all"), json!({ "h": value }));
    assert_eq!(queue.counter("echoes"), 2);
}

#[test]
fn a_failure_is_logged_and_leaves_nothing_behind() {
    let mut queue = TestQueue::with(plugin::<Obey>(json!({})));
    for (body, logged) in [("error", "invalid digit"), ("panic", "the hook's own message"), ("misuse", "emit_to")] {
        assert!(queue.send(body).is_nacked());
        let log = queue.log().concat();
        assert!(log.contains(logged), "{log}");
    }
    assert!(!queue.send("fine").is_nacked());
    assert_eq!(queue.usage(), Usage::default());
}
