//! The messages of one destination, indexed by id, by place, by expiry and by the end of their hold.

use super::entry::{Core, Entry, Extra, NEVER, Place, State};
use crate::structures::{IdSet, SortedMap};
use crate::{Depth, Millis};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct Messages {
    cores: SortedMap<Core>,
    extras: SortedMap<Extra>,
    /// By descending priority.
    lanes: Vec<Lane>,
    /// Of those that are ready or held.
    expiries: BTreeSet<(Millis, u64)>,
    holds: BTreeSet<(Millis, u64)>,
    pub depth: Depth,
    /// Some consumer does not simply take the head, so [`Self::fresh`] is kept.
    pub watched: bool,
    /// What became ready since the consumers were last told.
    pub fresh: Vec<u64>,
}

/// The ready messages of one priority.
struct Lane {
    priority: u8,
    /// Those in the place of their arrival, for which the order of ids is the order of places.
    plain: IdSet,
    ranked: BTreeMap<(i64, u64), u64>,
}

impl Messages {
    pub fn len(&self) -> usize {
        self.cores.len()
    }

    /// Those that are ready or held.
    pub fn waiting(&self) -> u64 {
        self.depth.ready + self.depth.held
    }

    #[inline(always)]
    pub fn get(&self, id: u64) -> Option<Entry> {
        self.cores.get(id).map(|core| self.entry(id, *core))
    }

    /// The message, if it is ready or held.
    pub fn get_waiting(&self, id: u64) -> Option<Entry> {
        self.get(id).filter(|entry| entry.state != State::Unacked)
    }

    #[inline(always)]
    fn entry(&self, id: u64, core: Core) -> Entry {
        Entry::join(id, core, if core.has_extra { self.extras.get(id).copied() } else { None })
    }

    /// All of them from this id on, by id.
    pub fn starting_at(&self, id: u64) -> impl Iterator<Item = (u64, Entry)> {
        self.cores.starting_at(id).map(|&(id, core)| (id, self.entry(id, core)))
    }

    #[inline]
    pub fn first_id_from(&self, id: u64) -> Option<u64> {
        self.cores.at_least(id).map(|entry| entry.0)
    }

    pub fn first_arrived_since(&self, time: Millis) -> Option<u64> {
        self.cores.seek(|(_, core)| core.arrival < time).map(|entry| entry.0)
    }

    /// Adds, changes or removes a message, and returns what it was.
    pub fn put(&mut self, id: u64, new: Option<Entry>) -> Option<Entry> {
        let Some(new) = new else { return self.remove(id) };
        let (core, extra) = new.split(id);
        let old_core = self.cores.insert(id, core);
        let has_extra = extra.is_some() || old_core.is_some_and(|core| core.has_extra);
        let old_extra = if has_extra { self.extras.put(id, extra) } else { None };
        let old = old_core.map(|core| Entry::join(id, core, old_extra));
        if let Some(old) = &old {
            self.unindex(id, old);
        }
        self.index(id, &new);
        old
    }

    /// [`Self::put`], for an id that is not there.
    #[inline(always)]
    pub fn add(&mut self, id: u64, entry: &Entry) {
        let (core, extra) = entry.split(id);
        let old = self.cores.insert(id, core);
        debug_assert!(old.is_none(), "the id is new");
        if let Some(extra) = extra {
            self.extras.insert(id, extra);
        }
        self.index(id, entry);
    }

    #[inline(always)]
    pub fn remove(&mut self, id: u64) -> Option<Entry> {
        let core = self.cores.remove(id)?;
        let old = Entry::join(id, core, if core.has_extra { self.extras.remove(id) } else { None });
        self.unindex(id, &old);
        Some(old)
    }

    /// Moves a message to another state, changes nothing else, and returns the state that it had.
    #[inline(always)]
    pub fn set_state(&mut self, id: u64, state: State) -> Option<State> {
        let core = self.cores.get_mut(id)?;
        let before = *core;
        core.state = state;
        let old = self.entry(id, before);
        self.unindex(id, &old);
        self.index(id, &Entry { state, ..old });
        Some(old.state)
    }

    #[inline(always)]
    fn index(&mut self, id: u64, entry: &Entry) {
        let bytes = u64::from(entry.body_bytes);
        match entry.state {
            State::Unacked => {
                self.depth.unacked += 1;
                self.depth.unacked_bytes += bytes;
                return;
            }
            State::Held => {
                self.depth.held += 1;
                self.holds.insert((entry.held_until, id));
            }
            State::Ready => {
                self.depth.ready += 1;
                let lane = self.lane(entry.priority);
                if entry.is_ranked(id) {
                    lane.ranked.insert((entry.rank, entry.order), id);
                } else {
                    lane.plain.insert(id);
                }
                if self.watched {
                    self.fresh.push(id);
                }
            }
        }
        self.depth.waiting_bytes += bytes;
        if entry.expires != NEVER {
            self.expiries.insert((entry.expires, id));
        }
    }

    #[inline(always)]
    fn unindex(&mut self, id: u64, entry: &Entry) {
        let bytes = u64::from(entry.body_bytes);
        match entry.state {
            State::Unacked => {
                self.depth.unacked -= 1;
                self.depth.unacked_bytes -= bytes;
                return;
            }
            State::Held => {
                self.depth.held -= 1;
                self.holds.remove(&(entry.held_until, id));
            }
            State::Ready => {
                self.depth.ready -= 1;
                let lane = self.lane(entry.priority);
                if entry.is_ranked(id) {
                    lane.ranked.remove(&(entry.rank, entry.order));
                } else {
                    lane.plain.remove(id);
                }
            }
        }
        self.depth.waiting_bytes -= bytes;
        if entry.expires != NEVER {
            self.expiries.remove(&(entry.expires, id));
        }
    }

    #[inline]
    fn lane(&mut self, priority: u8) -> &mut Lane {
        // Where priorities have no gaps, the place follows from the highest.
        let guess = self.lanes.first().map_or(0, |top| top.priority.wrapping_sub(priority)).into();
        let is_there = self.lanes.get(guess).is_some_and(|lane: &Lane| lane.priority == priority);
        let index = if is_there { guess } else { self.find_lane(priority) };
        &mut self.lanes[index]
    }

    #[inline(never)]
    fn find_lane(&mut self, priority: u8) -> usize {
        let index = self.lanes.partition_point(|lane| lane.priority > priority);
        if self.lanes.get(index).is_none_or(|lane| lane.priority != priority) {
            self.lanes.reserve_exact(1);
            self.lanes.insert(index, Lane { priority, plain: IdSet::default(), ranked: BTreeMap::new() });
        }
        index
    }

    /// The first ready message after this place, or with `None` the head.
    #[inline]
    pub fn ready_after(&self, after: Option<Place>) -> Option<u64> {
        self.lanes.iter().find_map(|lane| match after {
            Some(place) if lane.priority > place.priority.0 => None,
            Some(place) if lane.priority == place.priority.0 => self.next_in(lane, (place.rank, place.order)),
            _ => self.head_of(lane),
        })
    }

    /// The ready messages after this place, in the order of delivery.
    pub fn ready_in_order(&self, mut after: Option<Place>) -> impl Iterator<Item = (u64, Entry)> {
        std::iter::from_fn(move || {
            let id = self.ready_after(after)?;
            let entry = self.get(id)?;
            after = Some(entry.place());
            Some((id, entry))
        })
    }

    /// The first ready message of the lowest priority.
    pub fn lowest_ready(&self) -> Option<u64> {
        self.lanes.iter().rev().find_map(|lane| self.head_of(lane))
    }

    #[inline]
    fn head_of(&self, lane: &Lane) -> Option<u64> {
        self.earlier(lane.plain.first(), lane.ranked.first_key_value())
    }

    fn next_in(&self, lane: &Lane, after: (i64, u64)) -> Option<u64> {
        let from = match self.cores.get(after.1) {
            // The place is that of a message which is where its arrival put it.
            Some(core) if core.arrival as i64 == after.0 => Some(after.1 + 1),
            _ => self.cores.seek(|(id, core)| (core.arrival as i64, *id) <= after).map(|next| next.0),
        };
        let ranked = if lane.ranked.is_empty() {
            None
        } else {
            lane.ranked.range((after.0, after.1.saturating_add(1))..).next()
        };
        self.earlier(from.and_then(|id| lane.plain.starting_at(id)), ranked)
    }

    #[inline]
    fn earlier(&self, plain: Option<u64>, ranked: Option<(&(i64, u64), &u64)>) -> Option<u64> {
        let Some((&place, &ranked)) = ranked else { return plain };
        plain.filter(|&id| self.cores.get(id).is_some_and(|core| (core.arrival as i64, id) < place)).or(Some(ranked))
    }

    /// The time and the id of the message that expires next.
    #[inline]
    pub fn next_expiry(&self) -> Option<(Millis, u64)> {
        self.expiries.first().copied()
    }

    /// The time and the id of the hold that ends next.
    #[inline]
    pub fn next_release(&self) -> Option<(Millis, u64)> {
        self.holds.first().copied()
    }

    /// Whether they need more in the log than an id and a content.
    pub fn extras(&self) -> usize {
        self.extras.len()
    }
}
