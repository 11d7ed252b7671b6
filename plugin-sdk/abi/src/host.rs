//! The services that the broker offers a hook.

use crate::{Fact, Field, Level, Number, Placement, Reach, Until, Verdict};

/// A message that the guest can reach during one call. The hook's own message is 0.
pub type Handle = u32;

/// The call must end at once: a limit was reached, a service was misused, or a body must first be read from disk.
/// The host knows the cause. A Wasm guest never sees this, because the import traps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stop;

/// One method for each import. Every effect is staged: it stands only if the operation does.
///
/// Values are encoded as [`Tag`](crate::Tag) describes. Times are milliseconds since 1970. A method that returns
/// bytes changes nothing, so a guest whose buffer was too small calls it again.
pub trait Host {
    /// A number about this call, or -1.
    fn number(&mut self, which: Number) -> i64;
    /// An encoded value about this call.
    fn fact(&mut self, which: Fact) -> Result<Option<&[u8]>, Stop>;

    /// Gives the verdict; the last one counts. `argument` is a time or a message id where the verdict has one.
    fn decide(&mut self, verdict: Verdict, argument: i64) -> Result<(), Stop>;
    /// Says why, for traces and for the client that is refused.
    fn reason(&mut self, text: &[u8]) -> Result<(), Stop>;
    /// Fails the call, once the guest returns or traps. `setting` is the config key or argument at fault, or empty.
    fn fail(&mut self, setting: &[u8], text: &[u8]);
    /// Sets a part of the place of the hook's message. All at enqueue; the rank and ageing at place too; and ageing at
    /// restore.
    fn place(&mut self, what: Placement, value: i64) -> Result<(), Stop>;
    /// Puts the hook's message in a lane: it is not offered while an earlier one of that lane waits or is held. An
    /// interceptor has one lane for a message. Enqueue, place and restore.
    fn lane(&mut self, key: &[u8]) -> Result<(), Stop>;
    /// Widens the verdict of a queue's deliver hook. With [`Verdict::Hold`] the message stays ready and in its place,
    /// but is not offered, nor with [`Reach::Queue`] is any other, until the time or a reoffer. With
    /// [`Verdict::PassOver`], `queue_reoffer_key` has it offered again.
    fn defer(&mut self, reach: Reach, key: &[u8]) -> Result<(), Stop>;
    /// Says whether the changes that follow stand even if a later interceptor stops the message.
    fn keep(&mut self, regardless: bool) -> Result<(), Stop>;
    /// Picks a binding for [`Verdict::Route`], by its index in [`Fact::Bindings`].
    fn choose(&mut self, binding: u32) -> Result<(), Stop>;

    /// The encoded value of a field. `name` is empty but for headers and properties.
    fn message_get(&mut self, message: Handle, field: Field, name: &[u8]) -> Result<Option<&[u8]>, Stop>;
    /// Sets a field to an encoded value. No bytes at all remove a header or a property. Edits of the hook's own
    /// message last at publish, enqueue and deliver; elsewhere only an emit of it shows them.
    fn message_set(&mut self, message: Handle, field: Field, name: &[u8], value: &[u8]) -> Result<(), Stop>;
    /// The body, as it is.
    fn message_body(&mut self, message: Handle) -> Result<&[u8], Stop>;
    /// Replaces the body.
    fn message_set_body(&mut self, message: Handle, body: &[u8]) -> Result<(), Stop>;
    /// A new, empty, persistent message.
    fn message_new(&mut self) -> Result<Handle, Stop>;
    /// A copy of a message, to edit and emit.
    fn message_copy(&mut self, message: Handle) -> Result<Handle, Stop>;
    /// Publishes a message after this operation, in the same commit. The exchange `""` reaches the queue that the
    /// routing key names. Beyond the interceptor's own destination, and the queues bound to its own exchange, the
    /// target must be in `emit_to`.
    fn emit(&mut self, message: Handle, exchange: &[u8], routing_key: &[u8]) -> Result<(), Stop>;

    /// Claims a key for the hook's message, and returns 0; or takes nothing, and returns the id of the message that
    /// holds it. `span_ms` and `max_keys` (0 for no cap) go with [`Until::Elapsed`]. Publish, enqueue and restore.
    /// At publish, a key that is bound to the message lasts only while the message is held.
    fn key_claim(&mut self, key: &[u8], until: Until, span_ms: u64, max_keys: u64) -> Result<u64, Stop>;
    /// The id of the message that holds a key, or 0.
    fn key_holder(&mut self, key: &[u8]) -> Result<u64, Stop>;
    /// Frees a key early.
    fn key_release(&mut self, key: &[u8]) -> Result<(), Stop>;

    /// The bytes stored under a key.
    fn state_get(&mut self, key: &[u8]) -> Result<Option<&[u8]>, Stop>;
    /// Stores bytes under a key, for `ttl_ms`, or for good if that is 0.
    fn state_put(&mut self, key: &[u8], value: &[u8], ttl_ms: u64) -> Result<(), Stop>;
    /// Removes a key.
    fn state_delete(&mut self, key: &[u8]) -> Result<(), Stop>;
    /// The first key at or after `from` that starts with `prefix`. To go on, pass that key with a zero byte added.
    fn state_next(&mut self, prefix: &[u8], from: &[u8]) -> Result<Option<&[u8]>, Stop>;

    /// The text of a row in one of the operator's tables.
    fn table_get(&mut self, table: &[u8], key: &[u8]) -> Result<Option<&[u8]>, Stop>;
    /// The table's first key at or after `from`. To go on, pass that key with a zero byte added.
    fn table_next(&mut self, table: &[u8], from: &[u8]) -> Result<Option<&[u8]>, Stop>;

    /// Sets, or moves, the timer with this name.
    fn timer_set(&mut self, name: &[u8], due: i64) -> Result<(), Stop>;
    /// Cancels a timer.
    fn timer_cancel(&mut self, name: &[u8]) -> Result<(), Stop>;

    /// The lowest id above `after` of a waiting or held message, or 0. On an exchange, the `queue_` services reach
    /// the messages that it holds.
    fn queue_next(&mut self, after: u64) -> Result<u64, Stop>;
    /// A copy of the waiting or held message with this id.
    fn queue_read(&mut self, id: u64) -> Result<Option<Handle>, Stop>;
    /// Drops or dead-letters a waiting or held message. False if there is none with this id.
    fn queue_remove(&mut self, id: u64, dead_letter: bool) -> Result<bool, Stop>;
    /// Changes the priority or the rank of a waiting or held message.
    fn queue_reorder(&mut self, id: u64, what: Placement, value: i64) -> Result<bool, Stop>;
    /// Ends this interceptor's hold of a message. False if it has none.
    fn queue_release(&mut self, id: u64) -> Result<bool, Stop>;
    /// Offers passed-over messages to every consumer again, and all that this interceptor has deferred.
    fn queue_reoffer(&mut self) -> Result<(), Stop>;
    /// Likewise, for only those that it deferred or passed over with this key.
    fn queue_reoffer_key(&mut self, key: &[u8]) -> Result<(), Stop>;
    /// Makes a waiting or held message of a queue another, in the same place. It loses its keys. False if there is none
    /// with this id, or if another interceptor holds it until a release.
    fn queue_rewrite(&mut self, id: u64, message: Handle) -> Result<bool, Stop>;
    /// Removes a message whose content has gone into another, which takes over its other holds, its lanes, and its
    /// priority, life and durability where those are greater. False as for `queue_rewrite`, of either.
    fn queue_merge(&mut self, id: u64, into: u64) -> Result<bool, Stop>;
    /// Whether another interceptor holds this message until a release.
    fn queue_is_pinned(&mut self, id: u64) -> Result<bool, Stop>;

    /// Writes a line to the broker's log, unless the interceptor is over its log rate.
    fn log(&mut self, level: Level, text: &[u8]);
    /// Adds to one of the plugin's own counters.
    fn count(&mut self, name: &[u8], amount: u64) -> Result<(), Stop>;
    /// Fills the buffer with random bytes.
    fn random(&mut self, buffer: &mut [u8]);

    /// Names the functions that the guest was in when it trapped, the innermost first. Not an import.
    fn trapped(&mut self, functions: &mut dyn Iterator<Item = String>);
    /// The fuel that the services have cost since this was last asked. Not an import: the sandbox asks after each
    /// service, and takes it from the guest's fuel. It is negative where the guest has earned fuel: a hook that reads
    /// bodies gets as much for a waiting message or a stored value that it reads as for its own message.
    fn take_cost(&mut self) -> i64;
}
