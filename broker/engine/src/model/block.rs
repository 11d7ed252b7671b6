//! Neighbouring messages of one queue, packed. A checkpoint writes a plain block as it is: see docs/storage.md.

use super::message::Core;
use crate::api::ContentId;
use crate::collections::Packed;

pub type Columns = Packed<5>;

const ID: usize = 0;
const CONTENT: usize = 1;
const ARRIVAL: usize = 2;
const BODY_BYTES: usize = 3;
const TAGS: usize = 4;

/// Never empty.
pub struct Block {
    columns: Columns,
    is_plain: bool,
}

impl Block {
    pub fn new(messages: &[(u64, Core)]) -> Self {
        let row = |(id, core): &(u64, Core)| {
            let [content, arrival, bytes, tags] = core.to_numbers();
            [*id, content, arrival, bytes, tags]
        };
        let columns = Packed::new(&messages.iter().map(row).collect::<Vec<_>>());
        let is_plain = columns.column(TAGS).all(Core::are_plain_tags);
        Self { columns, is_plain }
    }

    /// `None` unless they are those of a plain block, whose ids and times are all below `limit`.
    pub fn from_columns(columns: Columns, limit: u64) -> Option<Self> {
        let are_below = |column, limit| columns.column(column).max().is_some_and(|most| most < limit);
        let is_sound = [ID, CONTENT, ARRIVAL].into_iter().all(|column| are_below(column, limit))
            && are_below(BODY_BYTES, 1 << 32)
            && columns.column(ID).is_sorted_by(|before, id| before < id)
            && columns.column(TAGS).all(Core::are_plain_tags);
        is_sound.then_some(Self { columns, is_plain: true })
    }

    pub fn columns(&self) -> &Columns {
        &self.columns
    }

    /// Whether its messages are all stored and ready, and need no [`Extra`](super::Extra).
    pub fn is_plain(&self) -> bool {
        self.is_plain
    }

    pub fn len(&self) -> usize {
        self.columns.len()
    }

    pub fn id(&self, row: usize) -> u64 {
        self.columns.value(row, ID)
    }

    pub fn last(&self) -> (u64, Core) {
        self.entry(self.len() - 1)
    }

    #[inline]
    pub fn entry(&self, row: usize) -> (u64, Core) {
        let [id, numbers @ ..] = self.columns.row(row);
        (id, Core::from_numbers(numbers))
    }

    /// The messages from this id on.
    pub fn starting_at(&self, id: u64) -> impl Iterator<Item = (u64, Core)> {
        let first = match id.saturating_sub(self.id(0)) as usize {
            guess if guess == 0 || (guess < self.len() && self.id(guess) == id) => guess,
            _ => self.columns.partition_point(|row| self.id(row) < id),
        };
        (first..self.len()).map(|row| self.entry(row))
    }

    /// The first id that is not `before`, which must hold for a prefix of them and not for all.
    pub fn seek(&self, before: impl Fn(&(u64, Core)) -> bool) -> u64 {
        self.id(self.columns.partition_point(|row| before(&self.entry(row))))
    }

    pub fn contents(&self) -> impl Iterator<Item = ContentId> {
        self.columns.column(CONTENT).map(ContentId)
    }

    pub fn body_bytes(&self) -> u64 {
        self.columns.column(BODY_BYTES).sum()
    }

    /// Each message's id and priority.
    pub fn priorities(&self) -> impl Iterator<Item = (u64, u8)> + Clone {
        self.columns.column(ID).zip(self.columns.column(TAGS).map(|tags| tags as u8))
    }
}
