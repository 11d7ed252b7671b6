// The first version of a plugin. Its second has the lines marked `2:`, and lacks those marked `1`.

use regex::bytes::Regex;
use sluice_sdk::prelude::*;
use std::sync::LazyLock;

static ORDER: LazyLock<Regex> = LazyLock::new(|| Regex::new("(?-u)^([a-z]+)-[0-9]+$").unwrap());

/// Gives each order an id, and counts each tenant's.
#[derive(Config)]
struct Tally {
    /// It quotes this wherever it can.
    token: Option<Secret>,
    /// The way in which its migration fails: "up" or "down".
    #[config(default)]
    stumbles: String,
}

#[interceptor(table = "blocked", state("*/": u64))] // 1
// 2: #[interceptor(table = "blocked", state("*/": (u64, u64)), state_version = 1)]
impl Interceptor for Tally {
    fn on_enqueue(&mut self, message: &mut Message, queue: &mut Queue) -> Result<Enqueue> {
        let body = message.body().to_vec();
        let token = self.token.as_ref().map_or("", Secret::expose);
        let Some(order) = ORDER.captures(&body) else {
            queue.log(Level::Warn, &format!("no order: {} {token}", String::from_utf8_lossy(&body)));
            return Ok(Enqueue::Refuse.because(format!("no order {token}")));
        };
        let key = (&order[1],);
        if queue.table("blocked").contains(key.0) {
            return Ok(Enqueue::Drop.because("blocked"));
        }
        message.set_header("order-id", uuid::Uuid::new_v4().to_string());
        queue.state().put(key, &(queue.state().get::<u64>(key).unwrap_or(0) + 1)); // 1
        // 2: let (count, bytes) = queue.state().get::<(u64, u64)>(key).unwrap_or((0, 0));
        // 2: queue.state().put(key, &(count + 1, bytes + body.len() as u64));
        // 2: if key.0 == b"acme" {
        // 2:     message.set_header("tier", format!("gold {token}"));
        // 2: }
        Ok(Enqueue::Pass)
    }

    // 2: fn on_migrate(&mut self, entry: &OldEntry) -> Result<Migrated> {
    // 2:     if self.stumbles == "up" {
    // 2:         return Err(Error::new("it stumbles on the way up"));
    // 2:     }
    // 2:     Ok(entry.with(&(entry.value::<u64>()?, 0_u64)))
    // 2: }

    // 2: fn on_revert(&mut self, entry: &OldEntry) -> Result<Migrated> {
    // 2:     if self.stumbles == "down" {
    // 2:         return Err(Error::new("it stumbles on the way down"));
    // 2:     }
    // 2:     Ok(entry.with(&entry.value::<(u64, u64)>()?.0))
    // 2: }
}
