//! What clients saw, and whether a correct broker could have shown it.

use std::collections::{BTreeMap, BTreeSet};

/// A publisher's number, and the message's among that publisher's.
pub type Id = (usize, u64);

#[derive(Debug, Default)]
pub struct History {
    pub sent: BTreeSet<Id>,
    pub confirmed: BTreeSet<Id>,
    /// From the queue that is consumed all along: each delivery, and whether it was flagged as redelivered.
    pub delivered: Vec<(Id, bool)>,
    /// The queue that nobody reads until the end, in its order.
    pub kept: Vec<Id>,
    /// From a queue without dedup, in its order.
    pub plain: Vec<Id>,
    /// What a publisher sent again on a new connection.
    pub resent: BTreeSet<Id>,
    /// Each time that a node which had no fault ended a connection, left it without an answer, or nacked.
    pub disturbances: Vec<String>,
}

impl History {
    pub fn violations(&self) -> Vec<String> {
        let delivered: BTreeSet<_> = self.delivered.iter().map(|(id, _)| *id).collect();
        let kept: BTreeSet<_> = self.kept.iter().copied().collect();
        let unflagged = self.delivered.iter().filter(|(_, redelivered)| !redelivered).map(|(id, _)| *id);
        let mut latest = BTreeMap::new();
        let overtaken =
            self.kept.iter().filter(|(publisher, number)| latest.insert(*publisher, *number) > Some(*number));
        let kinds: [(&str, Vec<Id>); 8] = [
            ("confirmed but lost", self.confirmed.difference(&kept).copied().collect()),
            ("confirmed but never delivered", self.confirmed.difference(&delivered).copied().collect()),
            ("enqueued twice", repeated(self.kept.iter().copied())),
            ("sent once but doubled", repeated(self.plain.iter().copied().filter(|id| !self.resent.contains(id)))),
            ("delivered twice without the flag", repeated(unflagged)),
            ("in only one of its two queues", kept.symmetric_difference(&delivered).copied().collect()),
            ("never sent", kept.union(&delivered).filter(|id| !self.sent.contains(id)).copied().collect()),
            ("out of order", overtaken.copied().collect()),
        ];
        let found = kinds.into_iter().filter(|(_, ids)| !ids.is_empty());
        let found = found.map(|(kind, ids)| format!("{kind}: {} messages, such as {:?}", ids.len(), ids[0]));
        found.chain(self.disturbances.iter().map(|what| format!("disturbed on a healthy node: {what}"))).collect()
    }
}

fn repeated(ids: impl Iterator<Item = Id>) -> Vec<Id> {
    let mut seen = BTreeSet::new();
    ids.filter(|id| !seen.insert(*id)).collect()
}

#[test]
fn the_checker_names_each_kind_of_violation() {
    let sound = || {
        let ids = [(0, 0), (0, 1)];
        let delivered = vec![((0, 0), false), ((0, 0), true), ((0, 1), true)];
        History { sent: ids.into(), confirmed: ids.into(), delivered, kept: ids.into(), ..History::default() }
    };
    let finds = |kind: &str, spoil: fn(&mut History)| {
        let mut history = sound();
        spoil(&mut history);
        assert!(history.violations().iter().any(|violation| violation.starts_with(kind)), "{kind}");
    };
    assert_eq!(sound().violations(), [""; 0]);
    finds("confirmed but lost", |history| history.kept.truncate(1));
    finds("confirmed but never delivered", |history| history.delivered.truncate(2));
    finds("enqueued twice", |history| history.kept.push((0, 1)));
    finds("sent once but doubled", |history| history.plain = vec![(0, 1); 2]);
    finds("delivered twice", |history| history.delivered.push(((0, 0), false)));
    finds("never sent", |history| history.kept.push((9, 9)));
    finds("disturbed on a healthy node", |history| history.disturbances.push("a publisher".into()));
    finds("out of order", |history| history.kept.reverse());
}
