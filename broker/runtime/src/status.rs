//! How the node and its vhosts are doing.

use serde::{Deserialize, Serialize};
use sluice_engine::{Histogram, HookSpan, Millis};
use std::{fmt, path::PathBuf};

/// Why publishers are blocked. Its text suits `connection.blocked`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Alarm {
    Disk,
    Memory,
    /// One vhost stores as much as it may. No node has this among its alarms.
    VhostDisk,
}

impl fmt::Display for Alarm {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Disk => "low on disk",
            Self::Memory => "low on memory",
            Self::VhostDisk => "at this vhost's limit on disk",
        })
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NodeStatus {
    pub started_at: Millis,
    pub data_dir: PathBuf,
    pub memory_bytes: u64,
    pub memory_limit_bytes: u64,
    pub disk_free_bytes: u64,
    pub disk_free_limit_bytes: u64,
    pub alarms: Vec<Alarm>,
    pub connections: u64,
    /// These four count since the start, closed connections included.
    pub connections_opened: u64,
    pub connections_closed: u64,
    pub received_bytes: u64,
    pub sent_bytes: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct VhostStatus {
    pub name: String,
    /// Why it does not serve, if it does not.
    pub down: Option<String>,
    pub file_bytes: u64,
    /// These count since the broker started.
    pub commits: Histogram,
    /// From when the engine took a publish until its confirm could leave, for those that waited for a commit.
    pub confirms: Histogram,
    pub dropped_spans: u64,
    /// How often it failed and had to be recovered.
    pub failures: u64,
}

/// A hook's span, on its way to a collector.
#[derive(Clone, Debug)]
pub struct TimedSpan {
    /// Nanoseconds since 1970.
    pub start_ns: u64,
    pub span: HookSpan,
}
