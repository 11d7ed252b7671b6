// With this, `println!` and `dbg!` reach the broker's log from anywhere in the crate.
#[allow(unused_imports)]
#[macro_use]
extern crate sluice_sdk;

use sluice_sdk::prelude::*;

/// Keeps only the newest waiting message for each value of a header.
#[derive(Config)]
struct PluginName {
    /// The header whose value is the key.
    #[config(default = "key")]
    header: String,
}

// The invariant is its promise, which `Check` below and `sluice plugin check` hold it to.
#[interceptor(invariant(newest_wins, key = "header:{header}"))]
impl Interceptor for PluginName {
    fn on_enqueue(&mut self, message: &mut Message, queue: &mut Queue) -> Result<Enqueue> {
        let Some(key) = message.header(&self.header) else {
            return Ok(Enqueue::Pass);
        };
        Ok(match queue.claim(key, Until::Removed) {
            Some(older) => Enqueue::Replace(older),
            None => Enqueue::Pass,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::PluginName;
    use sluice_testkit::{Check, TestQueue, json, message, plugin};

    #[test]
    fn a_newer_message_replaces_an_older_one_even_after_a_crash() {
        let config = json!({ "header": "symbol" });
        let mut queue = TestQueue::with(plugin::<PluginName>(config));
        queue.send(message("ACME 100").with_header("symbol", "ACME"));
        queue.send(message("INIT 7").with_header("symbol", "INIT"));
        queue.crash_and_restart();
        queue.send(message("ACME 101").with_header("symbol", "ACME"));
        assert_eq!(queue.drain(), ["ACME 101", "INIT 7"]);
    }

    #[test]
    fn it_keeps_its_promise_under_random_traffic() {
        Check::of([plugin::<PluginName>(json!({}))]).assert();
    }
}
