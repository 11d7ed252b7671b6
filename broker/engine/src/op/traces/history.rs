//! The latest steps at one destination.

use super::kind::Class;
use super::lane::{Lane, PAGE_BYTES};
use crate::model::DestinationName;
use std::cmp::Reverse;

/// A class that has no more than one part in this many of a history is not pushed out by the others.
const SHARE: usize = 8;

/// The history with the highest gives way first.
pub type Rank = (usize, Reverse<u64>);

pub struct History {
    pub name: DestinationName,
    lanes: [Option<Box<Lane>>; Class::ALL.len()],
    /// Its destination is gone.
    pub has_ended: bool,
    /// It has steps that the log lacks.
    pub has_news: bool,
    /// As its vhost has last counted it: whether it had ended, its rank and its bytes.
    pub counted: Option<(bool, Rank, usize)>,
}

impl History {
    pub fn new(name: DestinationName) -> Self {
        Self { name, lanes: Default::default(), has_ended: false, has_news: false, counted: None }
    }

    #[inline(always)]
    pub fn lane(&mut self, class: Class) -> &mut Lane {
        self.lanes[class as usize].get_or_insert_default()
    }

    pub fn lanes(&self) -> impl Iterator<Item = (Class, &Lane)> {
        Class::ALL.into_iter().zip(&self.lanes).filter_map(|(class, lane)| Some((class, lane.as_deref()?)))
    }

    pub fn lanes_mut(&mut self) -> (&DestinationName, impl Iterator<Item = (Class, &mut Lane)>) {
        let lanes = Class::ALL.into_iter().zip(&mut self.lanes);
        (&self.name, lanes.filter_map(|(class, lane)| Some((class, lane.as_deref_mut()?))))
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        2 * size_of::<Self>() + self.name.text.len() + self.lanes().map(|(_, lane)| lane.bytes()).sum::<usize>()
    }

    /// Among those that go on, the largest gives way, and of equals the oldest. `None` if it is empty.
    pub fn rank(&self) -> Option<Rank> {
        let oldest = self.lanes().map(|(_, lane)| lane.oldest()).min()?;
        Some((if self.has_ended { 0 } else { self.bytes() / PAGE_BYTES }, Reverse(oldest)))
    }

    /// False if it is empty.
    pub fn drop_oldest_page(&mut self) -> bool {
        let spared = self.bytes() / SHARE;
        let first = self.lanes().min_by_key(|(_, lane)| (lane.bytes() <= spared, lane.oldest()));
        let Some((class, _)) = first else { return false };
        if !self.lane(class).drop_oldest() {
            self.lanes[class as usize] = None;
        }
        true
    }
}
