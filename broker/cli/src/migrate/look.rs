//! The migration at one moment.

use super::survey::Left;

const BAR_WIDTH: u64 = 24;

#[derive(Default)]
pub struct Look {
    pub moved: u64,
    pub refused: u64,
    /// In the queues that are drained, and how many of those are with consumers.
    pub waiting: u64,
    pub unacked: u64,
    /// Inside delayed exchanges, and whether every node has counted them.
    pub delayed: u64,
    pub has_seen_all: bool,
    /// Queues that are not empty, or may not be; and streams that are not being read.
    pub unfinished: usize,
    /// Queues with messages that no bridge takes: those of clients, and those that an operator must see to.
    pub tied: Vec<Left>,
    pub stuck: Vec<Left>,
}

impl Look {
    pub fn line(&self, is_settling: bool) -> String {
        let Self { moved, waiting, unacked, delayed, .. } = *self;
        let percent = (moved * 100).checked_div(moved + waiting + delayed).unwrap_or(100);
        let bar: String = (0..BAR_WIDTH).map(|cell| if cell < percent * BAR_WIDTH / 100 { '#' } else { '-' }).collect();
        let mut line = format!("[{bar}] {percent}%, {moved} moved, {waiting} to go");
        if unacked > 0 && unacked == waiting {
            line += ", all unacked";
        }
        if delayed > 0 {
            line += &format!(", {delayed} delayed and not yet due");
        }
        if is_settling {
            line += ", waiting for stragglers";
        }
        line
    }
}
