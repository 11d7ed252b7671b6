//! How a bridge is doing.

use crate::limits::MAX_TEXT_BYTES;
use serde::{Deserialize, Serialize};
use sluice_connection::mapping::now_ms;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    pub state: State,
    /// `None` until both ends have been reached.
    pub is_exactly_once: Option<bool>,
    /// Counted by the node that runs it, since that started.
    pub moved: u64,
    pub refused: u64,
    pub errors: u64,
    pub in_flight: u64,
    /// Messages a second, over the last few.
    pub rate: f64,
    /// What waits at the source, with what is in flight.
    pub backlog: Option<u64>,
    pub last_error: Option<LastError>,
    /// In a cluster, the member that runs it.
    pub node: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    #[default]
    Starting,
    Running,
    /// An end is down or full.
    Waiting,
    Paused,
}

impl State {
    pub const ALL: [Self; 4] = [Self::Starting, Self::Running, Self::Waiting, Self::Paused];

    pub fn name(self) -> &'static str {
        ["starting", "running", "waiting", "paused"][self as usize]
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LastError {
    pub text: String,
    /// Milliseconds since 1970.
    pub at: u64,
}

impl Status {
    /// True if it differs from the one before.
    pub fn note_error(&mut self, text: &str) -> bool {
        let text = &text[..text.floor_char_boundary(MAX_TEXT_BYTES)];
        self.errors += 1;
        self.last_error.replace(LastError { text: text.into(), at: now_ms() }).is_none_or(|last| last.text != text)
    }
}
