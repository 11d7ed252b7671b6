//! Reads a store through, and names the messages whose bodies are damaged.

use sluice_engine::{ContentId, Destination, MessageId, Options, Recovery};
use sluice_store::{Finding, Findings, Inspection};

/// Messages that are named for one vhost. The rest are counted.
const MAX_NAMED: usize = 1_000;

/// Replays the log and reads every message that it refers to. `progress` is told the bytes of each step.
pub fn read_through(
    inspection: &mut Inspection,
    vhost: &str,
    mut progress: impl FnMut(u64),
) -> sluice_store::Result<Recovery> {
    let mut recovery = Recovery::new(Options { vhost: vhost.into(), ..Options::default() });
    inspection.read_log(|records| {
        progress(records.len() as u64);
        recovery.salvage(records)
    })?;
    inspection.read_contents(|visit| recovery.live_contents(visit), progress)?;
    Ok(recovery)
}

/// The messages of one vhost that cannot be read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DamagedMessages {
    pub vhost: String,
    pub count: u64,
    named: Vec<(Destination, MessageId)>,
}

impl DamagedMessages {
    /// From the outcome of [`read_through`].
    pub fn find(vhost: &str, recovery: &Recovery, findings: &Findings) -> Self {
        let lost =
            |finding: &Finding| if let Finding::LostContents(range) = finding { Some(range.clone()) } else { None };
        let ascending: Vec<_> = findings.damage.iter().filter_map(lost).collect();
        let is_lost = |ContentId(id)| {
            ascending.get(ascending.partition_point(|range| *range.end() < id)).is_some_and(|range| range.contains(&id))
        };
        let mut damaged = Self { vhost: vhost.into(), ..Self::default() };
        recovery.holders(is_lost, |destination, id| {
            damaged.count += 1;
            if damaged.named.len() < MAX_NAMED {
                damaged.named.push((destination, id));
            }
        });
        damaged
    }

    /// One for each message, with names escaped.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        let (vhost, unnamed) = (&self.vhost, self.count - self.named.len() as u64);
        let line = move |(at, MessageId(id)): &(Destination, MessageId)| {
            format!("message {id} of {} {:?} in vhost {vhost:?} is damaged", at.kind(), at.name())
        };
        self.named.iter().map(line).chain((unnamed > 0).then(|| format!("and {unnamed} more in vhost {vhost:?}")))
    }
}
