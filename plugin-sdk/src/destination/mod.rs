//! The services that the broker offers a hook.

mod keys;
mod ledger;
mod messages;
mod state;
mod table;

pub use keys::Until;
pub use ledger::Ledger;
pub use state::State;
pub use table::Table;

use crate::facts::{fact, number, text};
use crate::subject::Record;
use crate::{Binding, Client, Consumer, Level, Message, Time, ToKey, sys};
use sluice_abi::{Fact, Number};
use std::marker::PhantomData;

/// The queue, exchange or user that the interceptor is attached to, and the broker's services for it.
///
/// Keys, state and timers belong to this interceptor on this destination. Every effect is staged: it is committed
/// with the operation, or not at all.
#[doc = example!(
    r#"let seen: u64 = queue.state().get("seen").unwrap_or(0);"#
    r#"queue.state().put("seen", &(seen + 1));"#
)]
#[derive(Debug)]
pub struct Destination(pub(crate) PhantomData<*const ()>);

/// The [`Destination`] in the hooks of a queue. Where the interceptor is on a user, it is that user.
#[doc = example!("let is_backed_up = queue.depth() > 10_000;")]
pub type Queue = Destination;

/// The [`Destination`] at publish. Where the interceptor is on a user, it is that user.
#[doc = example!("let is_unbound = exchange.bindings().is_empty();")]
pub type Exchange = Destination;

/// Who and what the call is about.
impl Destination {
    /// The name of the queue, exchange or user.
    #[doc = example!(r#"message.set_header("first-queue", queue.name());"#)]
    pub fn name(&self) -> String {
        text(Fact::Destination)
    }

    /// The client that sends, receives or asks. There is none for a timer, an emit or a dead-letter.
    #[doc = example!(r#"let from_billing = queue.client().is_some_and(|client| client.user() == "billing");"#)]
    pub fn client(&self) -> Option<Client> {
        Client::current()
    }

    /// The consumer or the get, at deliver, settle, subscribe and unsubscribe.
    #[doc = example!("let receiver = queue.consumer().and_then(|consumer| consumer.id());")]
    pub fn consumer(&self) -> Option<Consumer> {
        Consumer::current()
    }

    /// At recover: whether only the module or its config has changed, so that consumers still have what they had.
    #[doc = example!("let consumers_are_gone = !queue.was_swapped();")]
    pub fn was_swapped(&self) -> bool {
        fact(Fact::Subject, |subject| subject.get("swapped").is_some()) == Some(true)
    }

    /// How many consumers the queue has.
    #[doc = example!("let verdict = if queue.consumers() == 0 { Enqueue::Refuse } else { Enqueue::Pass };")]
    pub fn consumers(&self) -> usize {
        number(Number::Consumers).max(0) as usize
    }

    /// The bindings that start at this exchange, in an order that depends only on their content.
    #[doc = example!("let everywhere = Publish::Route((0..exchange.bindings().len()).collect());")]
    pub fn bindings(&self) -> Vec<Binding> {
        fact(Fact::Bindings, |list| list.items().map(|item| Binding(Record::new(item))).collect()).unwrap_or_default()
    }

    /// Changes whenever the bindings do, so that a plugin can cache what it makes of them.
    #[doc = example!(
        "# let mut cached = None;"
        "if cached != Some(exchange.bindings_version()) {"
        "    let bindings = exchange.bindings();"
        "    cached = Some(exchange.bindings_version());"
        "}"
    )]
    pub fn bindings_version(&self) -> u64 {
        number(Number::BindingsVersion) as u64
    }
}

/// Emits, timers, logs, metrics, time and chance.
impl Destination {
    /// Publishes a message, in the same commit as this operation.
    ///
    /// The exchange `""` reaches the queue that `routing_key` names, and leaves the message's own address as it is.
    /// The target must be this destination, something bound to this exchange, or listed in `emit_to`.
    #[doc = example!(r#"queue.emit(message, "events", "order.seen");"#)]
    pub fn emit(&mut self, message: &Message, exchange: &str, routing_key: &str) {
        sys::host(|host| host.emit(message.handle, exchange.as_bytes(), routing_key.as_bytes()));
    }

    /// Has [`on_timer`](crate::Interceptor::on_timer) called with this name at `due`, or moves the timer there.
    #[doc = example!(r#"queue.set_timer("flush", queue.now() + Duration::from_secs(5));"#)]
    pub fn set_timer(&mut self, name: impl ToKey, due: Time) {
        let name = name.to_key();
        sys::host(|host| host.timer_set(&name, due.as_millis()));
    }

    /// Cancels a timer, if it is set.
    #[doc = example!(r#"queue.cancel_timer("flush");"#)]
    pub fn cancel_timer(&mut self, name: impl ToKey) {
        let name = name.to_key();
        sys::host(|host| host.timer_cancel(&name));
    }

    /// Makes changes that stand even if a later interceptor drops the message or keeps it back. A refusal still takes them
    /// back.
    #[doc = example!(
        r#"let attempts: u64 = queue.state().get("attempts").unwrap_or(0);"#
        r#"queue.regardless(|queue| queue.state().put("attempts", &(attempts + 1)));"#
    )]
    pub fn regardless<T>(&mut self, changes: impl FnOnce(&mut Self) -> T) -> T {
        sys::host(|host| host.keep(true));
        let value = changes(self);
        sys::host(|host| host.keep(false));
        value
    }

    /// Writes a line to the broker's log, unless the interceptor is over its log rate.
    #[doc = example!(r#"queue.log(Level::Info, format!("{} waiting", queue.depth()));"#)]
    pub fn log(&self, level: Level, text: impl AsRef<str>) {
        let text = text.as_ref();
        sys::host(|host| {
            host.log(level, text.as_bytes());
            Ok(())
        });
    }

    /// Adds to one of the interceptor's counters, which the broker's metrics show.
    #[doc = example!(r#"queue.count("bytes", message.body_size() as u64);"#)]
    pub fn count(&mut self, name: &str, amount: u64) {
        sys::host(|host| host.count(name.as_bytes(), amount));
    }

    /// The broker's time, by which holds, timers and spans go. It never goes back, stands still during a call, and does
    /// not follow the wall clock when that is set.
    #[doc = example!("let waited = queue.now() - message.arrival();")]
    pub fn now(&self) -> Time {
        Time::from_millis(number(Number::Now))
    }

    /// The wall clock, for times that people read or that a message states. It may jump either way.
    #[doc = example!(
        r#"message.set_header("received-ms", queue.wall_clock().as_millis());"#
        "let new_year = Time::from_millis(1_893_456_000_000);"
        "let verdict = Enqueue::Hold(queue.now() + (new_year - queue.wall_clock()));"
    )]
    pub fn wall_clock(&self) -> Time {
        Time::from_millis(number(Number::WallClock))
    }

    /// Eight [random bytes](Self::fill_random).
    #[doc = example!("let is_sampled = queue.random() % 100 == 0;")]
    pub fn random(&mut self) -> u64 {
        let mut bytes = [0; 8];
        self.fill_random(&mut bytes);
        u64::from_le_bytes(bytes)
    }

    /// Fills a buffer with random bytes. A broker's cannot be predicted; the test kit's are the same in every run.
    #[doc = example!("let mut nonce = [0; 16];" "queue.fill_random(&mut nonce);")]
    pub fn fill_random(&mut self, buffer: &mut [u8]) {
        sys::host(|host| {
            host.random(buffer);
            Ok(())
        });
    }
}
