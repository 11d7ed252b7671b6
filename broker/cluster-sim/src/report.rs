//! What a seed's process tells: its trace, its counts, and in the end its outcome.

use crate::os;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::PipeWriter;
use std::sync::OnceLock;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber, field::Field, level_filters::LevelFilter};

pub const ENGINES: &str = "engines started";
/// What is counted when a node's log has these words.
const LOGGED: [(&str, &str); 4] = [
    ("repaired", "repairs of damage"),
    ("this node leads", ENGINES),
    ("from a snapshot", "snapshots installed"),
    ("the voters of", "changes of voters"),
];

#[derive(Default, Serialize, Deserialize)]
pub struct Outcome {
    pub failure: Option<String>,
    pub tally: BTreeMap<String, u64>,
    /// Of when each step of the trace came, to the nanosecond and to the switch of threads.
    pub fingerprint: u64,
}

struct Report {
    outcome: Mutex<Outcome>,
    is_traced: bool,
    parent: PipeWriter,
}

static REPORT: OnceLock<Report> = OnceLock::new();

fn report() -> &'static Report {
    REPORT.get().expect("the report has begun")
}

pub fn begin(parent: PipeWriter, is_traced: bool) {
    REPORT.get_or_init(|| Report { outcome: Mutex::default(), is_traced, parent });
    tracing::subscriber::set_global_default(Logs).expect("it is the first");
    std::panic::set_hook(Box::new(|panic| {
        if !sluice_store::is_catching_corruption() {
            fail(panic);
        }
    }));
}

/// A step of the trace.
pub fn note(text: fmt::Arguments<'_>) {
    let (now, node, mut hasher) = (os::now(), os::current().and_then(os::Process::node), DefaultHasher::new());
    let fingerprint = &mut report().outcome.lock().fingerprint;
    (*fingerprint, now, node, os::switches()).hash(&mut hasher);
    *fingerprint = hasher.finish();
    if report().is_traced {
        println!("{:10.6} {:2} {text}", now.as_secs_f64(), node.map_or(String::new(), |node| format!("n{node}")));
    }
}

pub fn count(what: &str) {
    add(what, 1);
}

pub fn counted(what: &str) -> u64 {
    report().outcome.lock().tally.get(what).copied().unwrap_or(0)
}

fn add(what: &str, count: u64) {
    *report().outcome.lock().tally.entry(what.into()).or_default() += count;
}

pub fn fail(why: impl fmt::Display) -> ! {
    note(format_args!("FAILED: {why}"));
    report().outcome.lock().failure = Some(format!("at {:.3} s, {why}", os::now().as_secs_f64()));
    finish()
}

pub fn finish() -> ! {
    add("simulated seconds", os::now().as_secs());
    add("switches of threads", os::switches());
    serde_json::to_writer(&report().parent, &*report().outcome.lock()).ok();
    os::exit()
}

/// Ends the seed as a failure unless the condition holds.
macro_rules! promise {
    ($holds:expr, $($text:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            $crate::report::fail(format_args!($($text)+));
        }
    };
}
pub(crate) use promise;

/// Makes the nodes' logs a part of the trace. It reads no clock of theirs, so tracing changes nothing.
struct Logs;

impl Subscriber for Logs {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && *metadata.level() <= Level::INFO && metadata.target().starts_with("sluice")
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(LevelFilter::INFO)
    }

    fn event(&self, event: &Event<'_>) {
        let mut text = String::new();
        event.record(&mut |_: &Field, value: &dyn fmt::Debug| write!(text, " {value:?}").unwrap_or_default());
        LOGGED.iter().filter(|(words, _)| text.contains(words)).for_each(|(_, what)| count(what));
        note(format_args!("{}{text}", event.metadata().level()));
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
