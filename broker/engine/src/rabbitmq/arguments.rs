//! What a queue's arguments and its policy ask of the broker.

use crate::api::{JMS_PRIORITY, QueueKind};
use crate::limits::MAX_TTL_MS;
use crate::model::{Overflow, QueueSettings, SenderPriority};
use sluice_message::{MAX_NAME_BYTES, Table, Value};

const QUORUM_DELIVERY_LIMIT: u64 = 20;
const QUORUM_NORMAL_PRIORITY: u8 = 4;
pub const ALTERNATE_EXCHANGE: &str = "alternate-exchange";

/// RabbitMQ's queue arguments, and the kinds that take each.
const ARGUMENTS: [(&str, &[QueueKind]); 21] = {
    use QueueKind::*;
    [
        ("x-dead-letter-exchange", &[Classic, Quorum]),
        ("x-dead-letter-routing-key", &[Classic, Quorum]),
        ("x-dead-letter-strategy", &[Quorum]),
        ("x-delivery-limit", &[Quorum]),
        ("x-expires", &[Classic, Quorum]),
        ("x-initial-cluster-size", &[Stream]),
        ("x-max-age", &[Stream]),
        ("x-max-in-memory-bytes", &[Quorum]),
        ("x-max-in-memory-length", &[Quorum]),
        ("x-max-length", &[Classic, Quorum]),
        ("x-max-length-bytes", &[Classic, Quorum, Stream]),
        ("x-max-priority", &[Classic]),
        ("x-message-ttl", &[Classic, Quorum]),
        ("x-overflow", &[Classic, Quorum]),
        ("x-queue-leader-locator", &[Classic, Quorum, Stream]),
        ("x-queue-master-locator", &[Classic]),
        ("x-queue-mode", &[Classic]),
        ("x-queue-version", &[Classic]),
        ("x-quorum-initial-group-size", &[Quorum]),
        ("x-single-active-consumer", &[Classic, Quorum]),
        ("x-stream-max-segment-size-bytes", &[Stream]),
    ]
};

/// The arguments that a second declaration must repeat.
pub fn known_queue_arguments() -> impl Iterator<Item = &'static str> {
    ARGUMENTS.iter().map(|(name, _)| *name)
}

/// Reads a span such as `7D`, in the units of RabbitMQ's streams.
pub fn parse_interval(text: &str) -> Option<u64> {
    let (count, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let seconds = match unit {
        "s" => 1,
        "m" => 60,
        "h" => 3_600,
        "D" => 86_400,
        "M" => 30 * 86_400,
        "Y" => 365 * 86_400,
        _ => return None,
    };
    count.parse::<u64>().ok()?.checked_mul(seconds * 1_000)
}

/// A setting's name as it was given, and what is wrong with it.
pub type Invalid = (String, String);

/// Arguments, which start with `x-`, or a policy's definition, which does not.
#[derive(Clone, Copy)]
struct Source<'a>(&'a Table, &'static str);

impl Source<'_> {
    fn read<T>(self, name: &str, expected: &str, parse: impl Fn(&Value) -> Option<T>) -> Result<Option<T>, Invalid> {
        let Some((key, value)) = self.0.iter().find(|(key, _)| key.strip_prefix(self.1) == Some(name)) else {
            return Ok(None);
        };
        parse(value).map(Some).ok_or_else(|| (key.into(), format!("expected {expected}, got '{value}'")))
    }

    fn number(self, name: &str, least: u64, most: u64) -> Result<Option<u64>, Invalid> {
        let expected =
            if most == u64::MAX { format!("of at least {least}") } else { format!("from {least} to {most}") };
        self.read(name, &format!("an integer {expected}"), |value| {
            u64::try_from(value.as_i64()?).ok().filter(|number| (least..=most).contains(number))
        })
    }

    fn name(self, name: &str) -> Result<Option<String>, Invalid> {
        self.read(name, "a name", |value| value.as_str().filter(|text| text.len() <= MAX_NAME_BYTES).map(Into::into))
    }

    fn choice<T: Copy>(self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>, Invalid> {
        let expected = choices.iter().map(|choice| choice.0).collect::<Vec<_>>().join(" or ");
        self.read(name, &expected, |value| Some(choices.iter().find(|choice| Some(choice.0) == value.as_str())?.1))
    }

    fn overflow(self) -> Result<Option<Overflow>, Invalid> {
        let choices = [
            ("drop-head", Overflow::DropHead),
            ("drop-lowest", Overflow::DropLowest),
            ("reject-publish", Overflow::RejectPublish),
            ("reject-publish-dlx", Overflow::RejectAndDeadLetter),
        ];
        self.choice("overflow", &choices)
    }

    /// These tune RabbitMQ's storage and replicas, and mean nothing here.
    fn check_tuning(self) -> Result<(), Invalid> {
        self.choice("queue-mode", &[("default", ()), ("lazy", ())])?;
        let locators = ["client-local", "balanced", "random", "least-leaders", "min-masters"];
        self.choice("queue-leader-locator", &locators.map(|name| (name, ())))?;
        self.number("queue-version", 1, 2)?;
        for name in ["quorum-initial-group-size", "initial-cluster-size"] {
            self.number(name, 1, u64::MAX)?;
        }
        for name in ["max-in-memory-length", "max-in-memory-bytes", "stream-max-segment-size-bytes"] {
            self.number(name, 0, u64::MAX)?;
        }
        Ok(())
    }

    /// What arguments and policies have in common.
    fn settings(self) -> Result<QueueSettings, Invalid> {
        if self.0.is_empty() {
            return Ok(QueueSettings::default());
        }
        self.check_tuning()?;
        let limit = self.read("delivery-limit", "an integer", Value::as_i64)?;
        Ok(QueueSettings {
            message_ttl_ms: self.number("message-ttl", 0, MAX_TTL_MS)?,
            expires_ms: self.number("expires", 1, MAX_TTL_MS)?,
            max_length: self.number("max-length", 0, u64::MAX)?,
            max_bytes: self.number("max-length-bytes", 0, u64::MAX)?,
            max_age_ms: self.read("max-age", "a span such as 7D", |value| parse_interval(value.as_str()?))?,
            overflow: self.overflow()?.unwrap_or_default(),
            dead_letter_exchange: self.name("dead-letter-exchange")?,
            dead_letter_key: self.name("dead-letter-routing-key")?,
            at_least_once: self.choice("dead-letter-strategy", &[("at-most-once", false), ("at-least-once", true)])?,
            delivery_limit: limit.map(|limit| u64::try_from(limit).unwrap_or(u64::MAX)),
            ack_timeout_ms: self.number("consumer-timeout", 1, u64::MAX)?,
            ..QueueSettings::default()
        })
    }
}

/// What the arguments alone say.
pub fn parse_queue_arguments(arguments: &Table) -> Result<QueueSettings, Invalid> {
    let source = Source(arguments, "x-");
    let kinds = [QueueKind::Classic, QueueKind::Quorum, QueueKind::Stream].map(|kind| (kind.name(), kind));
    let kind = source.choice("queue-type", &kinds)?.unwrap_or_default();
    if let Some((name, _)) =
        ARGUMENTS.iter().find(|(name, kinds)| !kinds.contains(&kind) && arguments.get(name).is_some())
    {
        return Err((name.to_string(), format!("a {} queue does not take it", kind.name())));
    }
    let settings = source.settings()?;
    if settings.dead_letter_key.is_some() && settings.dead_letter_exchange.is_none() {
        return Err(("x-dead-letter-routing-key".into(), "it needs x-dead-letter-exchange".into()));
    }
    let priority = match (kind, source.number("max-priority", 0, 255)?) {
        (QueueKind::Quorum, _) => SenderPriority::HighAbove(QUORUM_NORMAL_PRIORITY),
        (_, Some(most @ 1..)) => SenderPriority::UpTo(most as u8),
        _ if arguments.get(JMS_PRIORITY) == Some(&Value::Bool(true)) => SenderPriority::Jms,
        _ => SenderPriority::Ignored,
    };
    Ok(QueueSettings {
        kind,
        stores_all: kind != QueueKind::Classic,
        priority,
        single_active: source.read("single-active-consumer", "a boolean", Value::as_bool)?.unwrap_or(false),
        elects_by_priority: kind == QueueKind::Quorum,
        ..settings
    })
}

/// What counts for a queue. Of two limits the lower wins, and otherwise the argument.
pub fn queue_settings(arguments: &Table, policy: Option<&Table>) -> QueueSettings {
    let own = parse_queue_arguments(arguments).unwrap_or_default();
    let shared = policy.and_then(|policy| Source(policy, "").settings().ok()).unwrap_or_default();
    let lower = |own: Option<u64>, shared: Option<u64>| own.into_iter().chain(shared).min();
    let max_bytes = lower(own.max_bytes, shared.max_bytes);
    if own.kind == QueueKind::Stream {
        return QueueSettings { max_bytes, max_age_ms: lower(own.max_age_ms, shared.max_age_ms), ..own };
    }
    let delivery_limit = lower(own.delivery_limit, shared.delivery_limit);
    QueueSettings {
        message_ttl_ms: lower(own.message_ttl_ms, shared.message_ttl_ms),
        expires_ms: lower(own.expires_ms, shared.expires_ms),
        max_length: lower(own.max_length, shared.max_length),
        max_bytes,
        overflow: if arguments.get("x-overflow").is_some() { own.overflow } else { shared.overflow },
        dead_letter_exchange: own.dead_letter_exchange.or(shared.dead_letter_exchange),
        dead_letter_key: own.dead_letter_key.or(shared.dead_letter_key),
        delivery_limit: (own.kind == QueueKind::Quorum).then_some(delivery_limit.unwrap_or(QUORUM_DELIVERY_LIMIT)),
        has_default_delivery_limit: delivery_limit.is_none(),
        at_least_once: own.at_least_once.or(shared.at_least_once),
        ack_timeout_ms: lower(own.ack_timeout_ms, shared.ack_timeout_ms),
        ..own
    }
}

pub fn alternate_exchange(arguments: &Table, policy: Option<&Table>) -> Option<String> {
    let named = |table: &Table| table.get(ALTERNATE_EXCHANGE).and_then(Value::as_str).map(String::from);
    named(arguments).or_else(|| named(policy?))
}

pub fn check_definition(definition: &Table) -> Result<(), Invalid> {
    Source(definition, "").name(ALTERNATE_EXCHANGE)?;
    Source(definition, "").settings().map(drop)
}
