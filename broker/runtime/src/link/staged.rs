//! How much a link has published into transactions that are still open.

use super::weight::{is_publish, weigh};
use parking_lot::Mutex;
use sluice_engine::{Command, Request, XaRequest, Xid};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[derive(Default)]
pub(super) struct Staged {
    /// By session and transaction.
    open: Mutex<BTreeMap<(u32, u32), usize>>,
    /// The XA branch that each session last published into. An earlier one is no longer counted, as this link may never
    /// see its end.
    branches: Mutex<BTreeMap<u32, (Xid, usize)>>,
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
        let is_step = |command| matches!(command, &Command::Session(_, Request::AddStep(..) | Request::Xa(_)));
        if bytes == 0 && !commands.iter().any(is_step) {
            return;
        }
        let (mut open, mut branches) = (self.open.lock(), self.branches.lock());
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
                Request::Xa(ref request) => match &**request {
                    XaRequest::AddStep(xid, _) if is_publish(command) => {
                        let branch = branches.entry(session.0).or_insert_with(|| (xid.clone(), 0));
                        if branch.0 != *xid {
                            bytes -= std::mem::replace(branch, (xid.clone(), 0)).1;
                        }
                        branch.1 += weigh(command);
                        bytes += weigh(command);
                    }
                    XaRequest::Prepare(xid) | XaRequest::Commit { xid, .. } | XaRequest::Rollback(xid) => {
                        bytes -= branches.extract_if(.., |_, it| it.0 == *xid).map(|(_, it)| it.1).sum::<usize>();
                    }
                    _ => {}
                },
                Request::Close => {
                    bytes -= branches.remove(&session.0).map_or(0, |branch| branch.1);
                    let ended = open.extract_if((session.0, 0)..=(session.0, u32::MAX), |_, _| true);
                    bytes -= ended.map(|(_, bytes)| bytes).sum::<usize>();
                }
                _ => {}
            }
        }
        self.bytes.store(bytes, Relaxed);
    }
}
