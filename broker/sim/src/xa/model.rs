//! What docs/xa.md promises: a branch takes effect whole at its commit, and messages with one key take effect in the
//! order in which they were prepared or sent.

use super::layout::{BATCH_COUNT, JOIN_PARTS, MAX_LENGTH, Queue, Sent};
use sluice_engine::BranchState;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Work {
    pub sends: Vec<Sent>,
    /// Of jobs.
    pub acks: Vec<u64>,
}

/// The messages of one key that have yet to take effect, each with its branch while that is in doubt.
type Line = VecDeque<(Sent, Option<u32>)>;

/// All that must outlast a crash.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Model {
    queues: BTreeMap<Queue, Vec<Sent>>,
    pub branches: BTreeMap<u32, (BranchState, Work)>,
    lines: BTreeMap<(Queue, u8), Line>,
}

/// What an operator can see.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Picture {
    /// How many messages each has, and the numbers in them, sorted. Empty ones are left out.
    pub queues: BTreeMap<String, (usize, Vec<u64>)>,
    pub unacked: BTreeSet<u64>,
    pub branches: BTreeMap<u32, BranchState>,
    /// How many messages wait for keys.
    pub waiting: usize,
}

impl Model {
    fn queue(&self, queue: Queue) -> &[Sent] {
        self.queues.get(&queue).map_or(&[], Vec::as_slice)
    }

    /// Whether the bounded queue has room for these, beside all that is prepared.
    pub fn fits(&self, sends: &[Sent]) -> bool {
        let prepared = self.branches.values().flat_map(|(_, work)| &work.sends);
        let all = self.queue(Queue::Bounded).iter().chain(prepared).chain(sends);
        all.filter(|sent| sent.to == Queue::Bounded).count() <= MAX_LENGTH
    }

    /// Whether a message would have to wait for its key.
    pub fn is_reserved(&self, sent: Sent) -> bool {
        self.lines.contains_key(&(sent.to, sent.key))
    }

    fn is_duplicate(&self, sent: Sent) -> bool {
        sent.to == Queue::Once && self.queue(sent.to).iter().any(|other| other.key == sent.key)
    }

    fn arrive(&mut self, sent: Sent) {
        if self.is_duplicate(sent) {
            return;
        }
        let queue = self.queues.entry(sent.to).or_default();
        queue.retain(|older| !sent.to.has_keys() || older.key != sent.key);
        queue.push(sent);
        if sent.to == Queue::Results {
            self.arrive(Sent { to: Queue::Audit, ..sent });
        }
    }

    pub fn apply(&mut self, work: &Work) {
        self.queues.entry(Queue::Jobs).or_default().retain(|job| !work.acks.contains(&job.serial));
        for &sent in &work.sends {
            match self.lines.get_mut(&(sent.to, sent.key)) {
                Some(line) => line.push_back((sent, None)),
                None => self.arrive(sent),
            }
        }
    }

    pub fn purge(&mut self, queue: Queue) {
        self.queues.remove(&queue);
    }

    pub fn prepare(&mut self, number: u32, mut work: Work) {
        for sent in work.sends.extract_if(.., |sent| sent.to.has_keys()) {
            if self.is_reserved(sent) || !self.is_duplicate(sent) {
                self.lines.entry((sent.to, sent.key)).or_default().push_back((sent, Some(number)));
            }
        }
        self.branches.insert(number, (BranchState::Prepared, work));
    }

    pub fn decide(&mut self, number: u32, commit: bool, is_heuristic: bool) {
        let Some((_, work)) = self.branches.remove(&number) else { return };
        if commit {
            self.apply(&work);
        }
        if is_heuristic {
            let state = if commit { BranchState::HeuristicCommit } else { BranchState::HeuristicRollback };
            self.branches.insert(number, (state, Work::default()));
        }
        for (key, mut line) in std::mem::take(&mut self.lines) {
            line.retain(|place| commit || place.1 != Some(number));
            line.iter_mut().for_each(|place| _ = place.1.take_if(|branch| *branch == number));
            while let Some((sent, _)) = line.pop_front_if(|first| first.1.is_none()) {
                self.arrive(sent);
            }
            self.lines.extend((!line.is_empty()).then_some((key, line)));
        }
    }

    /// `delivered` are the jobs that clients have outside any prepared branch.
    pub fn picture(&self, delivered: impl Iterator<Item = u64>) -> Picture {
        let merged = |count: usize, parts: usize| count / parts + count % parts;
        let describe = |(queue, all): (&Queue, &Vec<Sent>)| {
            let of_key = |key| all.iter().filter(|sent| sent.key == key).count();
            let keys = BTreeSet::from_iter(all.iter().map(|sent| sent.key));
            let messages = match queue {
                Queue::Joined => keys.into_iter().map(|key| merged(of_key(key), JOIN_PARTS)).sum(),
                Queue::Batched => merged(all.len(), BATCH_COUNT),
                _ => all.len(),
            };
            (queue.name(), (messages, BTreeSet::from_iter(all.iter().map(|sent| sent.serial)).into_iter().collect()))
        };
        Picture {
            queues: self.queues.iter().filter(|(_, all)| !all.is_empty()).map(describe).collect(),
            unacked: self.branches.values().flat_map(|(_, work)| &work.acks).copied().chain(delivered).collect(),
            branches: self.branches.iter().map(|(number, (state, _))| (*number, *state)).collect(),
            waiting: self.lines.values().flatten().filter(|place| place.1.is_none()).count(),
        }
    }
}

/// The states that a restart may find, the oldest first. The last is the present one.
pub struct History {
    states: VecDeque<Model>,
    /// How many older ones there were.
    gone: usize,
}

impl History {
    pub fn starting_with(model: Model) -> Self {
        Self { states: [model].into(), gone: 0 }
    }

    pub fn now(&self) -> &Model {
        &self.states[self.states.len() - 1]
    }

    /// Returns the number of the new state, if it is one.
    pub fn change(&mut self, change: impl FnOnce(&mut Model)) -> Option<usize> {
        let mut next = self.now().clone();
        change(&mut next);
        next.queues.retain(|_, all| !all.is_empty());
        (next != *self.now()).then(|| {
            self.states.push_back(next);
            self.gone + self.states.len() - 1
        })
    }

    /// A client has been told of this state.
    pub fn vouch_for(&mut self, number: usize) {
        self.states.drain(..number.saturating_sub(self.gone));
        self.gone = self.gone.max(number);
    }

    /// Starts again from the latest state that looks so. False if none does.
    pub fn resume_at(&mut self, seen: &Picture) -> bool {
        let found = self.states.iter().rfind(|model| model.picture([].into_iter()) == *seen).cloned();
        found.map(|model| *self = Self::starting_with(model)).is_some()
    }
}
