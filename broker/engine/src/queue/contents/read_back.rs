//! Contents that are being read back from the store, or have been.

use super::tier::{OVERHEAD_BYTES, weight};
use crate::api::{ContentId, Millis};
use crate::collections::SortedMap;
use sluice_message::Message;
use std::collections::VecDeque;

/// How long a content is kept, whatever the budget, for the operation that asked for it.
const GRACE_MS: Millis = 2_000;

enum Slot {
    Loading { expected_bytes: usize },
    Loaded { message: Message, bytes: usize, at: Millis, used: bool },
    Damaged,
}

#[derive(Default)]
pub struct ReadBack {
    budget_bytes: usize,
    requests: Vec<ContentId>,
    slots: SortedMap<Slot>,
    /// In the order of loading, and of use. Both may name contents that are gone.
    arrivals: VecDeque<ContentId>,
    spent: VecDeque<ContentId>,
    bytes: usize,
    /// Of what is loading, or loaded and not yet used.
    ahead_bytes: usize,
}

impl ReadBack {
    pub fn new(budget_bytes: usize) -> Self {
        Self { budget_bytes, ..Self::default() }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn get(&self, content: ContentId) -> Option<&Message> {
        if let Some(Slot::Loaded { message, .. }) = self.slots.get(content.0) { Some(message) } else { None }
    }

    pub fn is_damaged(&self, content: ContentId) -> bool {
        matches!(self.slots.get(content.0), Some(Slot::Damaged))
    }

    /// Whether contents may be asked for before they are needed.
    pub fn has_room(&self) -> bool {
        self.ahead_bytes < self.budget_bytes
    }

    /// Asks for a content. False if it has been asked for already.
    pub fn request(&mut self, content: ContentId, body_bytes: u32) -> bool {
        if self.slots.get(content.0).is_some() {
            return false;
        }
        let expected_bytes = body_bytes as usize + OVERHEAD_BYTES;
        self.slots.insert(content.0, Slot::Loading { expected_bytes });
        self.ahead_bytes += expected_bytes;
        self.requests.push(content);
        true
    }

    pub fn take_requests(&mut self) -> Vec<ContentId> {
        std::mem::take(&mut self.requests)
    }

    pub fn answer(&mut self, content: ContentId, message: Option<Message>, now: Millis) {
        let Some(slot) = self.slots.get_mut(content.0) else { return };
        let Slot::Loading { expected_bytes } = *slot else { return };
        self.ahead_bytes -= expected_bytes;
        *slot = message.map_or(Slot::Damaged, |message| {
            let bytes = weight(&message);
            self.bytes += bytes;
            self.ahead_bytes += bytes;
            self.arrivals.push_back(content);
            Slot::Loaded { message, bytes, at: now, used: false }
        });
    }

    /// Says that a content has served its purpose. False if it was not read back.
    #[inline]
    pub fn used(&mut self, content: ContentId) -> bool {
        if self.slots.is_empty() {
            return false;
        }
        let Some(Slot::Loaded { bytes, used, .. }) = self.slots.get_mut(content.0) else { return false };
        if !std::mem::replace(used, true) {
            self.ahead_bytes -= *bytes;
            self.spent.push_back(content);
        }
        true
    }

    pub fn forget(&mut self, content: ContentId) {
        match self.slots.remove(content.0) {
            Some(Slot::Loaded { bytes, used, .. }) => {
                self.bytes -= bytes;
                self.ahead_bytes -= if used { 0 } else { bytes };
            }
            Some(Slot::Loading { expected_bytes }) => self.ahead_bytes -= expected_bytes,
            Some(Slot::Damaged) | None => {}
        }
        if let Some((_, Slot::Loaded { message, .. })) = self.slots.first() {
            message.prefetch();
        }
    }

    pub fn trim(&mut self, now: Millis) {
        while self.bytes > self.budget_bytes
            && let Some(content) = self.spent.pop_front()
        {
            if matches!(self.slots.get(content.0), Some(Slot::Loaded { used: true, .. })) {
                self.forget(content);
            }
        }
        while let Some(&content) = self.arrivals.front() {
            match self.slots.get(content.0) {
                Some(Slot::Loaded { used: false, at, .. }) if self.has_room() || now < at + GRACE_MS => break,
                Some(Slot::Loaded { used: false, .. }) => self.forget(content),
                _ => {}
            }
            self.arrivals.pop_front();
        }
        for list in [&mut self.arrivals, &mut self.spent] {
            if list.len() > 2 * self.slots.len() + 1_024 {
                list.retain(|content| matches!(self.slots.get(content.0), Some(Slot::Loaded { .. })));
            }
        }
    }
}
