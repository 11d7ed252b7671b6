//! What a queue's arguments and its policy ask of the broker.

use crate::limits::MAX_TTL_MS;
use sluice_message::{MAX_NAME_BYTES, Table, Value};

const QUORUM_DELIVERY_LIMIT: u64 = 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum QueueKind {
    #[default]
    Classic,
    Quorum,
    Stream,
}

impl QueueKind {
    pub fn from_name(name: &str) -> Option<Self> {
        [Self::Classic, Self::Quorum, Self::Stream].into_iter().find(|kind| kind.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Classic => "classic",
            Self::Quorum => "quorum",
            Self::Stream => "stream",
        }
    }
}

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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Overflow {
    #[default]
    DropHead,
    DropLowest,
    RejectPublish,
    RejectPublishDlx,
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub kind: QueueKind,
    pub max_priority: u8,
    pub message_ttl_ms: Option<u64>,
    pub expires_ms: Option<u64>,
    pub max_length: Option<u64>,
    pub max_bytes: Option<u64>,
    pub max_age_ms: Option<u64>,
    pub overflow: Overflow,
    pub dead_letter_exchange: Option<String>,
    pub dead_letter_key: Option<String>,
    /// A dead letter that no queue takes is parked. `None` where nobody has said.
    pub at_least_once: Option<bool>,
    pub delivery_limit: Option<u64>,
    /// Nobody asked for that limit, so it may not discard a message.
    pub has_default_delivery_limit: bool,
    pub single_active: bool,
    pub ack_timeout_ms: Option<u64>,
}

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
            ("reject-publish-dlx", Overflow::RejectPublishDlx),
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
    fn settings(self) -> Result<Settings, Invalid> {
        if self.0.is_empty() {
            return Ok(Settings::default());
        }
        self.check_tuning()?;
        let limit = self.read("delivery-limit", "an integer", Value::as_i64)?;
        Ok(Settings {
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
            ..Settings::default()
        })
    }
}

impl Settings {
    /// What the arguments alone say.
    pub fn parse(arguments: &Table) -> Result<Self, Invalid> {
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
        Ok(Self {
            kind,
            max_priority: source.number("max-priority", 0, 255)?.unwrap_or(0) as u8,
            single_active: source.read("single-active-consumer", "a boolean", Value::as_bool)?.unwrap_or(false),
            ..settings
        })
    }

    /// What counts for a queue. Of two limits the lower wins, and otherwise the argument.
    pub fn effective(arguments: &Table, policy: Option<&Table>) -> Self {
        let own = Self::parse(arguments).unwrap_or_default();
        let shared = policy.and_then(|policy| Source(policy, "").settings().ok()).unwrap_or_default();
        let lower = |own: Option<u64>, shared: Option<u64>| own.into_iter().chain(shared).min();
        let max_bytes = lower(own.max_bytes, shared.max_bytes);
        if own.kind == QueueKind::Stream {
            return Self { max_bytes, max_age_ms: lower(own.max_age_ms, shared.max_age_ms), ..own };
        }
        let delivery_limit = lower(own.delivery_limit, shared.delivery_limit);
        Self {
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

    /// The priority that orders a message with this priority from its sender.
    #[inline]
    pub fn priority_of(&self, message: &sluice_message::Message) -> u8 {
        match self.kind {
            QueueKind::Classic if self.max_priority > 0 => message.priority().unwrap_or(0).min(self.max_priority),
            QueueKind::Quorum => u8::from(message.priority().is_some_and(|priority| priority > 4)),
            _ => 0,
        }
    }

    /// Whether the queue, if it is durable, stores this message.
    #[inline]
    pub fn stores(&self, message: &sluice_message::Message) -> bool {
        message.is_persistent() || self.kind != QueueKind::Classic
    }

    /// Whether so many messages, with so many bytes, are too many.
    #[inline]
    pub fn exceeded_by(&self, messages: u64, bytes: u64) -> bool {
        self.max_length.is_some_and(|most| messages > most) || self.max_bytes.is_some_and(|most| bytes > most)
    }

    /// Whether its dead letters are routed by the keys that they came with.
    #[inline]
    pub fn dead_letters_by_own_keys(&self) -> bool {
        self.dead_letter_exchange.is_some() && self.dead_letter_key.is_none()
    }

    #[inline]
    pub fn rejects_when_full(&self) -> bool {
        matches!(self.overflow, Overflow::RejectPublish | Overflow::RejectPublishDlx)
    }
}

/// The keys of a policy that take effect.
pub const POLICY_KEYS: [&str; 12] = [
    "alternate-exchange",
    "consumer-timeout",
    "dead-letter-exchange",
    "dead-letter-routing-key",
    "dead-letter-strategy",
    "delivery-limit",
    "expires",
    "max-age",
    "max-length",
    "max-length-bytes",
    "message-ttl",
    "overflow",
];

/// These only tune RabbitMQ's storage. They are taken, and mean nothing here.
const IDLE_POLICY_KEYS: [&str; 4] =
    ["queue-leader-locator", "queue-mode", "queue-version", "stream-max-segment-size-bytes"];

pub fn check_policy(definition: &Table) -> Result<(), Invalid> {
    let keys = [&POLICY_KEYS[..], &IDLE_POLICY_KEYS].concat();
    if let Some((key, _)) = definition.iter().find(|(key, _)| !keys.contains(key)) {
        return Err((key.into(), format!("not a policy setting; expected one of {}", keys.join(", "))));
    }
    Source(definition, "").name("alternate-exchange")?;
    Source(definition, "").settings().map(drop)
}
