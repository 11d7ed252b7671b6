//! How much a link has published into transactions that are still open.

use super::weight::{is_publish, weigh};
use parking_lot::Mutex;
use sluice_engine::{Command, Request};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[derive(Default)]
pub(super) struct Staged {
    /// By session and transaction.
    open: Mutex<BTreeMap<(u32, u32), usize>>,
    bytes: AtomicUsize,
}

impl Staged {
    #[inline]
    pub(super) fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    /// Follows commands on their way to the engine.
    pub(super) fn note(&self, commands: &[Command]) {
        let mut bytes = self.bytes();
        if bytes == 0 && !commands.iter().any(|command| matches!(command, Command::Session(_, Request::AddStep(..)))) {
            return;
        }
        let mut open = self.open.lock();
        for command in commands {
            let Command::Session(session, request) = command else { continue };
            match *request {
                Request::AddStep(number, _) if is_publish(command) => {
                    *open.entry((session.0, number)).or_default() += weigh(command);
                    bytes += weigh(command);
                }
                Request::Commit(number) | Request::Rollback(number) => {
                    bytes -= open.remove(&(session.0, number)).unwrap_or(0);
                }
                Request::Close => {
                    let ended = open.extract_if((session.0, 0)..=(session.0, u32::MAX), |_, _| true);
                    bytes -= ended.map(|(_, bytes)| bytes).sum::<usize>();
                }
                _ => {}
            }
        }
        self.bytes.store(bytes, Relaxed);
    }
}
