//! Compares the model with all that a resting broker holds, and then takes that as the new certainty.

use super::{Copy, Exit, Fate, Known, Model, Tick, Violation, Window, promise};
use crate::layout::{KEYS, Keys, Queue, WINDOW_MS};
use sluice_engine::{Browsed, KeyInfo, MessageState};
use std::collections::BTreeMap;

pub struct QueueAudit {
    pub queue: Queue,
    /// What waits, in the order of delivery, then the rest.
    pub messages: Vec<Browsed>,
    /// Those of [`KEYS`] that are held.
    pub keys: BTreeMap<&'static str, KeyInfo>,
    /// The offset that a stream's group reads next.
    pub group_offset: u64,
}

#[derive(Default)]
pub struct Audit {
    pub queues: Vec<QueueAudit>,
    pub notes: BTreeMap<u8, Option<u64>>,
}

/// A restart keeps the actions up to some tick, each whole, and none after. These are the bounds on that tick.
#[derive(Default)]
struct Cut {
    last_kept: Option<(Tick, String)>,
    first_lost: Option<(Tick, String)>,
}

impl Cut {
    fn kept(&mut self, tick: Tick, what: impl FnOnce() -> String) {
        if self.last_kept.as_ref().is_none_or(|last| last.0 < tick) {
            self.last_kept = Some((tick, what()));
        }
    }

    fn lost(&mut self, tick: Tick, what: impl FnOnce() -> String) {
        if self.first_lost.as_ref().is_none_or(|first| first.0 > tick) {
            self.first_lost = Some((tick, what()));
        }
    }

    fn check(self) -> Result<(), Violation> {
        let (Some((kept_at, kept)), Some((lost_at, lost))) = (self.last_kept, self.first_lost) else { return Ok(()) };
        promise!(kept_at != lost_at, "one operation is torn: the restart kept {kept}, but lost {lost}");
        promise!(kept_at < lost_at, "the restart kept {kept}, but lost the earlier {lost}");
        Ok(())
    }
}

impl Model {
    pub fn audit(&mut self, audit: &Audit) -> Result<(), Violation> {
        let mut cut = Cut::default();
        for found in &audit.queues {
            self.audit_messages(found, &mut cut)?;
            self.audit_order(found)?;
            match found.queue.keys() {
                Keys::Ignored => {}
                Keys::Window => self.audit_windows(found, &mut cut)?,
                Keys::UntilAck | Keys::Replace => self.audit_keys(found)?,
            }
        }
        for (&key, &value) in &audit.notes {
            self.audit_note(key, value, &mut cut)?;
        }
        cut.check()?;
        self.ledger.balance(&self.copies.keys().map(|place| place.1).collect())?;
        (self.restarted, self.synced_through) = (false, self.tick);
        self.vouched.clear();
        Ok(())
    }

    /// The auditor has declared it again.
    pub fn declared(&mut self, queue: Queue) {
        self.deleted.remove(&queue);
    }

    fn audit_messages(&mut self, found: &QueueAudit, cut: &mut Cut) -> Result<(), Violation> {
        let (queue, mut seen) = (found.queue, BTreeMap::new());
        for browsed in &found.messages {
            let place = self.place_of(queue, browsed.id, &browsed.message);
            let serial = self.identify(queue, browsed.id, &browsed.message)?.message.serial;
            promise!(seen.insert(place, browsed).is_none(), "message {serial} is in {queue:?} twice");
            self.browsed.insert((queue, browsed.id), serial);
        }
        for (place, copy) in Vec::from_iter(self.copies.extract_if((queue, 0)..=(queue, u64::MAX), |_, _| true)) {
            let Some(browsed) = seen.get(&place) else {
                self.audit_absent(queue, &copy, cut)?;
                self.fate_of(queue, &copy).into_iter().for_each(|fate| self.ledger.explain(copy.message.serial, fate));
                continue;
            };
            self.audit_present(queue, &copy, browsed, cut)?;
            let copy =
                if self.restarted { Copy { lasting: Known::Yes, left_at: None, exit: None, ..copy } } else { copy };
            let copy =
                Copy { entered: Known::Yes, doubt: None, is_returning: false, lingers: copy.left_at.is_some(), ..copy };
            let twin = self.copies.insert((queue, copy.message.serial), copy);
            promise!(twin.is_none(), "{twin:?} is in {queue:?} twice");
        }
        Ok(())
    }

    /// Why a copy that is missing may be gone for good.
    fn fate_of(&self, queue: Queue, copy: &Copy) -> Option<Fate> {
        let was_stored =
            copy.lasting == Known::Yes && (queue.stores(copy.message.persistent) || self.stands(copy.entered_at));
        match copy.exit {
            Some(Exit::Gone(fate)) => Some(fate),
            Some(Exit::Onward) if copy.left_at.is_some_and(|tick| self.stands(tick)) => None,
            _ if copy.doubt.is_some() => copy.doubt,
            _ if copy.has_expired(queue, self.clock.now) != Known::No => Some(Fate::Expired),
            _ if copy.entered != Known::Yes => Some(Fate::Dropped),
            _ => (self.restarted && !was_stored).then_some(Fate::Transient),
        }
    }

    fn audit_absent(&self, queue: Queue, copy: &Copy, cut: &mut Cut) -> Result<(), Violation> {
        let excused = copy.doubt.is_some() || copy.has_expired(queue, self.clock.now) != Known::No;
        if excused || copy.entered != Known::Yes || (self.restarted && copy.lasting != Known::Yes) {
            return Ok(());
        }
        match (copy.left_at, self.stands(copy.entered_at)) {
            (None, true) => return Err(format!("a confirmed message is lost from {queue:?}: {copy:?}")),
            (None, false) => cut.lost(copy.entered_at, || format!("arrival in {queue:?} of {copy:?}")),
            (Some(tick), true) => cut.kept(tick, || format!("exit from {queue:?} of {copy:?}")),
            (Some(_), false) => {}
        }
        Ok(())
    }

    fn audit_present(&self, queue: Queue, copy: &Copy, browsed: &Browsed, cut: &mut Cut) -> Result<(), Violation> {
        let unacked = browsed.state == MessageState::Unacked;
        promise!(queue == Queue::Stream || unacked == copy.holder.is_some(), "{copy:?} is {:?}", browsed.state);
        promise!(copy.arrival <= self.clock.now, "the time has descended to {}, since {copy:?}", self.clock.now);
        promise!(
            unacked || copy.has_expired(queue, self.clock.now) != Known::Yes,
            "{copy:?} outlives its time to live"
        );
        promise!(!self.restarted || copy.lasting != Known::No, "transient {copy:?} outlives a restart of {queue:?}");
        let flagged = browsed.redelivered || unacked || queue == Queue::Stream;
        promise!(flagged || !copy.delivered, "{copy:?} was delivered, and is not flagged in {queue:?}");
        if let Some(tick) = copy.left_at.filter(|_| !(copy.lingers && unacked)) {
            promise!(!self.stands(tick), "{copy:?} is back in {queue:?} after it left");
            cut.lost(tick, || format!("exit from {queue:?} of {copy:?}"));
        }
        if copy.lasting == Known::Yes {
            cut.kept(copy.entered_at, || format!("arrival in {queue:?} of {copy:?}"));
        }
        Ok(())
    }

    fn copy_of(&self, queue: Queue, browsed: &Browsed) -> &Copy {
        &self.copies[&self.place_of(queue, browsed.id, &browsed.message)]
    }

    fn audit_order(&self, found: &QueueAudit) -> Result<(), Violation> {
        let ready = found.messages.iter().filter(|browsed| browsed.state == MessageState::Ready);
        let passed = found.messages.iter().filter(|browsed| browsed.id.0 <= found.group_offset);
        let unread = passed.map(|browsed| self.copy_of(found.queue, browsed)).find(|copy| !copy.delivered);
        promise!(unread.is_none(), "the stream's group has moved past {unread:?}, which nobody got");
        let copies = ready.map(|browsed| self.copy_of(found.queue, browsed));
        let order: Vec<_> = copies.map(|copy| (-i16::from(copy.priority(found.queue)), copy.order)).collect();
        promise!(!found.queue.is_ordered() || order.is_sorted(), "{:?} is out of order: {order:?}", found.queue);
        Ok(())
    }

    /// A key is held exactly while a message with it is in the queue, and by that message.
    fn audit_keys(&self, found: &QueueAudit) -> Result<(), Violation> {
        for key in KEYS {
            let copies = found.messages.iter().map(|browsed| self.copy_of(found.queue, browsed));
            let owners: Vec<_> =
                copies.filter(|copy| copy.message.key == key && !copy.lingers).map(|copy| copy.id).collect();
            let holder = Vec::from_iter(found.keys.get(key).map(|info| Some(info.holder)));
            promise!(owners == holder, "the key {key:?} of {:?} is held by {holder:?}, not by {owners:?}", found.queue);
        }
        Ok(())
    }

    fn audit_windows(&mut self, found: &QueueAudit, cut: &mut Cut) -> Result<(), Violation> {
        for key in KEYS {
            let windows = self.windows.remove(key).unwrap_or_default();
            let expires = found.keys.get(key).map(|info| info.expires.map(|wall| self.clock.at_wall(wall)));
            let held = windows.iter().find(|window| expires == Some(Some(window.opened + WINDOW_MS)));
            promise!(held.is_some() == expires.is_some(), "no message accounts for the key {key:?}: {expires:?}");
            // A vhost whose wall clock went back resumes at its last commit, when these may have been open.
            let ended = windows.iter().filter(|window| window.opened + WINDOW_MS <= self.clock.now);
            let mut kept = Vec::from_iter(ended.map(|window| Window { tick: 0, sure: false, ..*window }));
            // A restore may yet open a window for a message that has come back.
            let waits = |window: &Window| self.copies.contains_key(&(Queue::Window, window.serial));
            let returned = windows.iter().filter(|it| !it.sure && it.opened + WINDOW_MS > self.clock.now && waits(it));
            kept.extend(returned.map(|window| Window { tick: 0, ..*window }));
            let must_be_open = |window: &&Window| {
                window.sure && window.opened + WINDOW_MS > self.clock.now && (window.lasting || !self.restarted)
            };
            if let Some(&window) = held {
                cut.kept(window.tick, || format!("key {key:?}"));
                kept.push(Window { sure: true, lasting: window.lasting || self.restarted, ..window });
            } else if let Some(window) = windows.iter().find(must_be_open) {
                promise!(!self.stands(window.tick), "the key {key:?} is free within its {window:?}");
                cut.lost(window.tick, || format!("key {key:?}"));
            }
            self.windows.insert(key, kept);
        }
        Ok(())
    }

    fn audit_note(&mut self, key: u8, value: Option<u64>, cut: &mut Cut) -> Result<(), Violation> {
        let values = self.notes.insert(key, vec![(0, value)]).unwrap_or_else(|| vec![(0, None)]);
        let oldest = values.iter().rposition(|&(tick, _)| self.stands(tick)).unwrap_or(0);
        let fitting = Vec::from_iter((oldest..values.len()).filter(|&at| values[at].1 == value));
        let (Some(&first), Some(&last)) = (fitting.first(), fitting.last()) else {
            return Err(format!("note {key} is {value:?}, and none of {:?}", &values[oldest..]));
        };
        cut.kept(values[first].0, || format!("note {key} = {value:?}"));
        if let Some(&(tick, next)) = values.get(last + 1) {
            cut.lost(tick, || format!("note {key} = {next:?}"));
        }
        Ok(())
    }
}
