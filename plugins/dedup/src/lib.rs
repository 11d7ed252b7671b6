//! Drops duplicate messages. The broker holds the keys, and frees them on every way out.

use sluice_sdk::prelude::*;
use std::num::NonZeroU64;

const DEFAULT_WINDOW: Duration = Duration::from_secs(600);
/// A cache that has only a size keeps its keys for good, as it does in RabbitMQ.
const CENTURY: Duration = Duration::from_secs(100 * 365 * 86_400);
const BAD_WINDOW: &str = "the header `x-cache-ttl` must be a whole number of milliseconds, above 0";

/// Drops a message whose key is already taken.
#[derive(Config)]
struct Dedup {
    /// What makes two messages the same. The default is "body"; on an exchange, the body with the routing key.
    key: Option<Key>,
    /// How long a key is taken. The default is "ack" on a queue; an exchange has only "window".
    until: Option<Term>,
    /// With until = "window": how long, from the first copy. The default is "10m".
    window: Option<Duration>,
    /// With until = "window": the most keys to keep. The oldest goes first.
    #[config(argument = "x-cache-size")]
    max_keys: Option<NonZeroU64>,
    /// What the sender of a duplicate is told.
    #[config(default = "confirm")]
    duplicate: Answer,
    #[config(skip)]
    by_client: bool,
    /// The routing key is a part of the key.
    #[config(skip)]
    by_route: bool,
}

#[derive(Config, Clone, Copy, PartialEq)]
enum Term {
    Ack,
    Deliver,
    Window,
}

#[derive(Config, Clone, Copy)]
enum Answer {
    Confirm,
    Nack,
}

enum Finding {
    New,
    /// It needs no reason: the broker's trace names the message that holds the key.
    Duplicate(Answer),
    BadWindow,
}

#[interceptor(
    attaches = [queues, exchanges],
    queue_argument = "x-message-deduplication",
    exchange_type("x-message-deduplication", routes_as = "fanout"),
    invariant(
        no_duplicate,
        only = "configured",
        needs = "key",
        key = "{key}",
        until = "{until}",
        window = "{window}",
        unless = "max_keys"
    ),
    invariant(
        no_duplicate,
        only = "configured, queues",
        key = "body",
        until = "{until}",
        window = "{window}",
        unless = "key, max_keys"
    ),
    invariant(
        no_duplicate,
        only = "requested, queues",
        key = "header:x-deduplication-header",
        unless = "x-cache-ttl, x-cache-size"
    )
)]
impl Interceptor for Dedup {
    fn setup(&mut self, setup: &Setup) -> Result<()> {
        if setup.is_by_client() {
            self.use_arguments(setup)?;
        }
        if self.key.is_none() {
            (self.key, self.by_route) = (Some("body".parse()?), setup.attachment() == Attachment::Exchange);
        }
        if setup.attachment() == Attachment::Exchange && *self.until.get_or_insert(Term::Window) != Term::Window {
            return Err(Error::setting("until", r#"an exchange sees no delivery or ack; expected `until` = "window""#));
        }
        match (self.until == Some(Term::Window), self.window, self.max_keys) {
            (_, Some(Duration::ZERO), _) => Err(Error::setting("window", "`window` must be longer than zero")),
            (false, Some(_), _) => Err(Error::setting("window", r#"`window` needs `until` = "window""#)),
            (false, _, Some(_)) => Err(Error::setting("max_keys", r#"`max_keys` needs `until` = "window""#)),
            _ => Ok(()),
        }
    }

    fn on_publish(&mut self, message: &mut Message, exchange: &mut Exchange) -> Result<Publish> {
        Ok(match self.admit(message, exchange) {
            Finding::New => Publish::Pass,
            Finding::Duplicate(Answer::Confirm) => Publish::Drop,
            Finding::Duplicate(Answer::Nack) => Publish::Refuse,
            Finding::BadWindow => Publish::Refuse.because(BAD_WINDOW),
        })
    }

    fn on_enqueue(&mut self, message: &mut Message, queue: &mut Queue) -> Result<Enqueue> {
        Ok(match self.admit(message, queue) {
            Finding::New => Enqueue::Pass,
            Finding::Duplicate(Answer::Confirm) => Enqueue::Drop,
            Finding::Duplicate(Answer::Nack) => Enqueue::Refuse,
            Finding::BadWindow => Enqueue::Refuse.because(BAD_WINDOW),
        })
    }

    fn on_restore(&mut self, message: &Message, queue: &mut Queue) -> Result<()> {
        let Some(key) = self.key_of(message, queue) else { return Ok(()) };
        match self.term(message, queue.now() - message.arrival()) {
            // Of copies that are already waiting, the newest leaves last.
            Some(until @ (Until::Removed | Until::Delivered)) => queue.take_over(key, until),
            Some(window) => queue.claim(key, window),
            None => None,
        };
        Ok(())
    }
}

impl Dedup {
    /// The settings of RabbitMQ's deduplication plugin.
    fn use_arguments(&mut self, setup: &Setup) -> Result<()> {
        const SWITCH: &str = "x-message-deduplication";
        if setup.attachment() == Attachment::Queue && setup.argument(SWITCH)? == Some(false) {
            return Err(Error::setting(SWITCH, "`x-message-deduplication` is the text \"false\"; expected a boolean"));
        }
        let ttl = setup.argument::<NonZeroU64>("x-cache-ttl")?.map(|ms| Duration::from_millis(ms.get()));
        self.by_client = true;
        self.key = Some("header:x-deduplication-header".parse()?);
        self.window = ttl.or(self.max_keys.and(Some(CENTURY)));
        self.until = self.window.and(Some(Term::Window));
        Ok(())
    }

    #[inline(always)]
    fn key_of(&self, message: &Message, here: &Destination) -> Option<Vec<u8>> {
        let key = self.key.as_ref()?.of(message)?;
        Some(if self.by_route { with_route(key, message, here) } else { key })
    }

    #[inline(always)]
    fn admit(&self, message: &Message, here: &mut Destination) -> Finding {
        let Some(key) = self.key_of(message, here) else { return Finding::New };
        let Some(until) = self.term(message, Duration::ZERO) else { return Finding::BadWindow };
        here.claim(key, until).map_or(Finding::New, |_| Finding::Duplicate(self.duplicate))
    }

    /// How long a message that has already waited for `age` holds its key. `None` if it has no window left.
    #[inline(always)]
    fn term(&self, message: &Message, age: Duration) -> Option<Until> {
        let window = match self.until {
            None | Some(Term::Ack) => return Some(Until::Removed),
            Some(Term::Deliver) => return Some(Until::Delivered),
            Some(Term::Window) => match self.by_client.then(|| message.header("x-cache-ttl")).flatten() {
                Some(ms) => Duration::from_millis(ms.as_int()?.try_into().ok()?),
                None => self.window.unwrap_or(DEFAULT_WINDOW),
            },
        };
        let left = window.checked_sub(age).filter(|left| !left.is_zero())?;
        Some(self.max_keys.map_or(Until::Elapsed(left), |max| Until::ElapsedOrEvicted(left, max.get())))
    }
}

/// A window that was opened for the body alone, by version 0.1.0 or under another config, lasts to its end.
#[inline(never)]
fn with_route(body: Vec<u8>, message: &Message, exchange: &Exchange) -> Vec<u8> {
    if exchange.holder(&body).is_some() { body } else { [&body, &b"/"[..], message.routing_key().as_bytes()].concat() }
}

#[cfg(test)]
mod tests;
