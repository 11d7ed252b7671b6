//! What a plugin needs once it is in use: a new format for its state, tables, secrets and printing.

use sluice_sdk::prelude::*;
use sluice_testkit::{TestPlugin, TestQueue, json, plugin};

/// Counts each body.
#[derive(Config)]
struct First {}

#[interceptor(name = "tally")]
impl Interceptor for First {
    fn on_enqueue(&mut self, message: &mut Message, queue: &mut Queue) -> Result<Enqueue> {
        queue.state().put(message.body(), &(queue.state().get(message.body()).unwrap_or(0_u64) + 1));
        Ok(Enqueue::Pass)
    }
}

#[derive(Default, Stored)]
struct Tally {
    count: u64,
    note: Option<String>,
}

fn count(message: &Message, queue: &Queue) -> Result<Enqueue> {
    let before: Tally = queue.state().get(message.body()).unwrap_or_default();
    queue.state().put(message.body(), &Tally { count: before.count + 1, ..before });
    Ok(Enqueue::Pass)
}

/// Has a new format, and does not say so.
#[derive(Config)]
struct Careless {}

#[interceptor(name = "tally")]
impl Interceptor for Careless {
    fn on_enqueue(&mut self, message: &mut Message, queue: &mut Queue) -> Result<Enqueue> {
        count(message, queue)
    }
}

#[derive(Config)]
struct Second {}

#[interceptor(name = "tally", state_version = 1, state("*": Tally))]
impl Interceptor for Second {
    fn on_enqueue(&mut self, message: &mut Message, queue: &mut Queue) -> Result<Enqueue> {
        count(message, queue)
    }

    fn on_migrate(&mut self, entry: &OldEntry) -> Result<Migrated> {
        match entry.key() {
            b"bad" => Err(Error::new("it makes no sense")),
            b"stale" => Ok(Migrated::nothing()),
            _ => Ok(entry.with(&Tally { count: entry.value()?, note: Some(format!("of {}", entry.version())) })),
        }
    }

    fn on_revert(&mut self, entry: &OldEntry) -> Result<Migrated> {
        Ok(entry.with(&entry.value::<Tally>()?.count))
    }
}

fn counted(bodies: &[&str]) -> TestQueue {
    let mut queue = TestQueue::with(plugin::<First>(json!({})));
    bodies.iter().for_each(|body| drop(queue.send(*body)));
    queue
}

#[test]
fn state_that_does_not_decode_fails_the_call_and_stays() {
    let mut queue = counted(&["a"]);
    queue.reload([plugin::<Careless>(json!({}))]).unwrap();
    assert!(queue.send("a").is_nacked());
    let log = queue.log().concat();
    assert!(log.contains(r#"state under "a" are no `"#) && log.contains("`state_version`"), "{log}");
    assert_eq!(queue.state_of(TestQueue::NAME), json!({ "a": 1 }));
}

#[test]
fn state_is_migrated_up_and_back() {
    let mut queue = counted(&["a", "a", "stale"]);
    queue.reload([plugin::<Second>(json!({}))]).unwrap();
    queue.crash_and_restart();
    queue.send("a");
    assert_eq!(queue.state_of(TestQueue::NAME), json!({ "a": { "count": 3, "note": "of 0" } }));
    queue.reload([plugin::<First>(json!({}))]).unwrap();
    queue.send("a");
    assert_eq!(queue.state_of(TestQueue::NAME), json!({ "a": 4 }));
}

#[test]
fn a_failed_migration_leaves_the_old_version_running_unless_the_state_is_discarded() {
    let mut queue = counted(&["a", "bad"]);
    let refusal = queue.reload([plugin::<Second>(json!({}))]).unwrap_err().to_string();
    assert!(refusal.contains("it makes no sense"), "{refusal}");
    queue.crash_and_restart();
    queue.send("a");
    assert_eq!(queue.state_of(TestQueue::NAME), json!({ "a": 2, "bad": 1 }));
    queue.reload([plugin::<Second>(json!({})).discard_state()]).unwrap();
    assert_eq!(queue.state_of(TestQueue::NAME), json!({}));
}

/// Gives each message its row, and talks too much.
#[derive(Config)]
struct Tier {
    token: Secret,
}

#[interceptor(table = "tiers")]
impl Interceptor for Tier {
    fn on_enqueue(&mut self, message: &mut Message, queue: &mut Queue) -> Result<Enqueue> {
        let tiers = queue.table("tiers");
        println!("{:?} is {}, with {:?}", self.token, self.token.expose(), Vec::from_iter(tiers.keys()));
        message.set_body(tiers.get(message.body()).unwrap_or_default());
        Ok(Enqueue::Pass)
    }
}

fn tier() -> TestPlugin {
    plugin::<Tier>(json!({})).secrets([("token", "open sesame")])
}

#[test]
fn a_hook_reads_a_table_as_it_is_now() {
    let mut queue = TestQueue::with(tier());
    queue.set_row("tiers", "acme", "gold");
    queue.crash_and_restart();
    queue.send("acme");
    queue.delete_row("tiers", "acme");
    queue.send("acme");
    assert_eq!(queue.drain(), ["gold", ""]);
}

#[test]
fn every_printed_line_is_logged_but_no_secret() {
    let mut queue = TestQueue::with(tier());
    ["b", "a"].into_iter().for_each(|key| queue.set_row("tiers", key, ""));
    (0..50).for_each(|_| drop(queue.send("a")));
    assert_eq!(queue.log(), [r#"Secret(..) is [secret], with ["a", "b"]"#; 50]);
}
