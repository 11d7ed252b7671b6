//! The messages that a source has given and that are not settled yet, by tag.

use crate::{fault::Fault, parcel::Id};
use sluice_message::Message;
use std::collections::VecDeque;

/// What a message takes besides its bytes.
const OVERHEAD_BYTES: usize = 256;

#[derive(Default)]
pub struct Flights {
    /// From the tag `first` on. `None` has been settled by itself.
    slots: VecDeque<Option<Flight>>,
    first: u64,
    pub count: u64,
    pub bytes: usize,
}

pub struct Flight {
    pub id: Option<Id>,
    /// As the source gave it.
    pub message: Message,
    /// It may be acked.
    pub is_done: bool,
}

impl Flights {
    pub fn begin(&mut self, tag: u64, id: Option<Id>, message: Message) -> Result<(), Fault> {
        if self.slots.is_empty() {
            self.first = tag;
        } else if tag.checked_sub(self.first) != Some(self.slots.len() as u64) {
            return Err(Fault::new("its delivery tags do not follow one another"));
        }
        (self.count, self.bytes) = (self.count + 1, self.bytes + message.size() + OVERHEAD_BYTES);
        self.slots.push_back(Some(Flight { id, message, is_done: false }));
        Ok(())
    }

    fn slot(&mut self, tag: u64) -> Option<&mut Option<Flight>> {
        self.slots.get_mut(usize::try_from(tag.checked_sub(self.first)?).ok()?)
    }

    pub fn get(&mut self, tag: u64) -> Option<&mut Flight> {
        self.slot(tag)?.as_mut()
    }

    /// For one that is settled by itself.
    pub fn end(&mut self, tag: u64) -> Option<Flight> {
        let flight = self.slot(tag)?.take()?;
        (self.count, self.bytes) = (self.count - 1, self.bytes - flight.message.size() - OVERHEAD_BYTES);
        Some(flight)
    }

    /// Ends those that are done and have no other before them. Returns the last one's tag, and their ids.
    pub fn end_run(&mut self) -> Option<(u64, Vec<Id>)> {
        let (mut last, mut ids) = (None, Vec::new());
        while self.slots.front().is_some_and(|slot| slot.as_ref().is_none_or(|flight| flight.is_done)) {
            if let Some(flight) = self.end(self.first) {
                last = Some(self.first);
                ids.extend(flight.id);
            }
            self.slots.pop_front();
            self.first = self.first.wrapping_add(1);
        }
        last.map(|tag| (tag, ids))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_stops_at_what_is_not_done_and_ends_with_what_is_unsettled() {
        let mut flights = Flights::default();
        let mut begin = |tag| flights.begin(tag, Some(Id([tag as u8][..].into())), Message::new("", "", "x").unwrap());
        assert!((5..10).all(|tag| begin(tag).is_ok()) && begin(11).is_err());
        [6, 9].into_iter().for_each(|tag| flights.get(tag).unwrap().is_done = true);
        assert!(flights.end(7).is_some() && flights.end(7).is_none() && flights.end_run().is_none());
        flights.get(5).unwrap().is_done = true;
        assert_eq!(flights.end_run().map(|(tag, ids)| (tag, ids.len())), Some((6, 2)));
        flights.end(8);
        assert_eq!(flights.end_run().map(|(tag, _)| tag), Some(9));
        assert_eq!((flights.count, flights.bytes), (0, 0));
    }
}
