//! The plugins that a chain is drawn from, and their settings.

use crate::Bug;
use fastrand::Rng;
use sluice_engine::Millis;
use sluice_message::Table;

/// The headers that keys are taken from.
pub const HEADERS: [&str; 3] = ["a", "b", "c"];
pub const LEVEL: &str = "level";
pub const SPAM: &str = "spam";
pub const MOST_STAGES: usize = 4;
/// The queue that has the chain.
pub const WORK: &str = "work";

/// An index into [`HEADERS`]. Two plugins of a chain may so have the same key, or unrelated ones.
pub type Key = usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Term {
    Ack,
    Deliver,
    Window(Millis),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Plugin {
    Dedup { key: Key, until: Term },
    Replace { key: Key, keeps_place: bool },
    RateLimit { key: Option<Key>, limit: usize, per_ms: Millis },
    Concurrency { key: Option<Key>, limit: usize },
    Priority { age_ms: Option<Millis> },
    Delay { key: Key },
    Retry { attempts: u32, pause_ms: Millis },
    Groups { key: Key, idle_ms: Millis },
    Fair { key: Key },
    Filter { dead_letters: bool },
    Join { key: Key, parts: usize, timeout_ms: Millis },
    Debounce { key: Key, quiet_ms: Millis },
    Batch { key: Option<Key>, count: usize, wait_ms: Millis },
    Gate { span_ms: Millis },
}

/// Of the first four, a chain may have several.
pub const NAMES: [&str; 14] = [
    "dedup",
    "replace",
    "rate-limit",
    "concurrency",
    "priority",
    "delay",
    "retry",
    "groups",
    "fair",
    "filter",
    "join",
    "debounce",
    "batch",
    "gate",
];

pub fn draw(seed: u64) -> Vec<Plugin> {
    let random = &mut Rng::with_seed(seed);
    let (length, mut chain) = ([1, 2, 2, 2, 3, 3, 4, MOST_STAGES][random.usize(..8)], Vec::<Plugin>::new());
    while chain.len() < length {
        let name = NAMES[random.usize(..NAMES.len())];
        if NAMES[..4].contains(&name) || chain.iter().all(|plugin| plugin.name() != name) {
            chain.push(Plugin::draw(name, random));
        }
    }
    chain
}

/// The names of the plugins in a seed's chain, in order.
pub fn chain_of(seed: u64) -> Vec<&'static str> {
    draw(seed).into_iter().map(Plugin::name).collect()
}

impl Plugin {
    fn draw(name: &str, random: &mut Rng) -> Self {
        let (key, span_ms) = (random.usize(..HEADERS.len()), random.u64(50..800));
        let (flag, few) = (random.bool(), random.usize(1..4));
        match name {
            "dedup" => Self::Dedup { key, until: [Term::Ack, Term::Deliver, Term::Window(span_ms)][few - 1] },
            "replace" => Self::Replace { key, keeps_place: flag },
            "rate-limit" => Self::RateLimit { key: flag.then_some(key), limit: few, per_ms: span_ms },
            "concurrency" => Self::Concurrency { key: flag.then_some(key), limit: few },
            "priority" => Self::Priority { age_ms: flag.then_some(span_ms) },
            "delay" => Self::Delay { key },
            "retry" => Self::Retry { attempts: 1 + few as u32, pause_ms: span_ms / 2 },
            "groups" => Self::Groups { key, idle_ms: if flag { span_ms } else { 60_000 } },
            "fair" => Self::Fair { key },
            "filter" => Self::Filter { dead_letters: flag },
            "join" => Self::Join { key, parts: 2 + usize::from(flag), timeout_ms: 2 * span_ms },
            "debounce" => Self::Debounce { key, quiet_ms: span_ms / 2 },
            "batch" => Self::Batch { key: flag.then_some(key), count: 1 + few, wait_ms: span_ms },
            _ => Self::Gate { span_ms },
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Dedup { .. } => "dedup",
            Self::Replace { .. } => "replace",
            Self::RateLimit { .. } => "rate-limit",
            Self::Concurrency { .. } => "concurrency",
            Self::Priority { .. } => "priority",
            Self::Delay { .. } => "delay",
            Self::Retry { .. } => "retry",
            Self::Groups { .. } => "groups",
            Self::Fair { .. } => "fair",
            Self::Filter { .. } => "filter",
            Self::Join { .. } => "join",
            Self::Debounce { .. } => "debounce",
            Self::Batch { .. } => "batch",
            Self::Gate { .. } => "gate",
        }
    }

    pub fn key(self) -> Option<Key> {
        match self {
            Self::Dedup { key, .. }
            | Self::Replace { key, .. }
            | Self::Delay { key }
            | Self::Groups { key, .. }
            | Self::Fair { key }
            | Self::Join { key, .. }
            | Self::Debounce { key, .. } => Some(key),
            Self::RateLimit { key, .. } | Self::Concurrency { key, .. } | Self::Batch { key, .. } => key,
            Self::Priority { .. } | Self::Retry { .. } | Self::Filter { .. } | Self::Gate { .. } => None,
        }
    }

    pub fn config(self, bug: Option<Bug>) -> Table {
        let (mut config, span) = (Table::new(), |ms: Millis| format!("{ms}ms"));
        self.key().into_iter().for_each(|key| config.insert("key", &*format!("header:{}", HEADERS[key])));
        match self {
            Self::Dedup { until: Term::Window(ms), .. } => config.with("until", "window").with("window", &*span(ms)),
            Self::Dedup { .. } if bug == Some(Bug::ClaimOutlivesMessage) => config.with("until", "window"),
            Self::Dedup { until, .. } => config.with("until", if until == Term::Ack { "ack" } else { "deliver" }),
            Self::Replace { keeps_place, .. } => config.with("position", if keeps_place { "keep" } else { "tail" }),
            Self::RateLimit { limit, per_ms, .. } => config.with("limit", limit as i64).with("per", &*span(per_ms)),
            Self::Concurrency { limit, .. } => config.with("limit", limit as i64),
            Self::Priority { age_ms } => {
                age_ms.into_iter().for_each(|ms| config.insert("age", &*span(ms)));
                config.with("from", &*format!("header:{LEVEL}"))
            }
            Self::Retry { attempts, pause_ms } => {
                config.with("attempts", i64::from(attempts)).with("pause", &*span(pause_ms))
            }
            Self::Groups { idle_ms, .. } => config.with("idle", &*span(idle_ms)),
            Self::Filter { dead_letters } => config
                .with("when", &*format!("{SPAM} = 1"))
                .with("action", if dead_letters { "dead-letter" } else { "drop" }),
            Self::Join { parts, timeout_ms, .. } => {
                config.with("parts", parts as i64).with("timeout", &*span(timeout_ms))
            }
            Self::Debounce { quiet_ms, .. } => config.with("quiet", &*span(quiet_ms)),
            Self::Batch { count, wait_ms, .. } => config.with("count", count as i64).with("wait", &*span(wait_ms)),
            Self::Delay { .. } | Self::Fair { .. } | Self::Gate { .. } => config,
        }
    }
}
