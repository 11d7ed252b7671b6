//! The memtable: what has been committed since redb's last commit. A content that is freed while it is here never reaches redb.

use crate::entry::{Kind, StoreEntry};
use crate::{Error, Result};
use sluice_engine::ContentId;
use sluice_message::Message;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

/// What an item costs in memory beyond its bytes.
const ITEM_BYTES: usize = 96;

/// One batch's records.
#[derive(Clone, Debug)]
pub struct Piece {
    pub number: u64,
    pub begins_checkpoint: bool,
    pub records: Arc<[u8]>,
}

impl Piece {
    pub fn from_entry(entry: StoreEntry<'_>) -> Option<Self> {
        let begins_checkpoint = entry.kind == Kind::Checkpoint;
        let piece = || Self { number: entry.number, begins_checkpoint, records: entry.body.into() };
        (begins_checkpoint || entry.kind == Kind::Records).then(piece)
    }

    pub fn entry(&self) -> StoreEntry<'_> {
        let kind = if self.begins_checkpoint { Kind::Checkpoint } else { Kind::Records };
        StoreEntry { kind, number: self.number, head: &[], body: &self.records }
    }
}

/// Contents by ascending id. They mostly come and go in order, which here costs no search and no allocation.
#[derive(Clone, Default)]
struct Row {
    /// A freed content keeps its slot until those before it are freed too.
    slots: VecDeque<(ContentId, Option<Message>)>,
    live: u64,
    message_bytes: usize,
}

impl Row {
    /// The first slot whose id is not below this one.
    fn place(&self, id: ContentId) -> usize {
        let guess = self.slots.front().map_or(0, |first| id.0.saturating_sub(first.0.0)) as usize;
        match self.slots.get(guess) {
            Some(slot) if slot.0 == id || guess == 0 => guess,
            _ => self.slots.partition_point(|slot| slot.0 < id),
        }
    }

    fn push(&mut self, id: ContentId, message: Message) {
        self.drop_from(id);
        self.live += 1;
        self.message_bytes += message.size();
        self.slots.push_back((id, Some(message)));
    }

    fn drop_from(&mut self, first: ContentId) {
        while let Some((_, message)) = self.slots.pop_back_if(|slot| slot.0 >= first) {
            self.release(message);
        }
    }

    fn free(&mut self, id: ContentId) -> bool {
        let place = self.place(id);
        let message = self.slots.get_mut(place).filter(|slot| slot.0 == id).and_then(|slot| slot.1.take());
        while self.slots.pop_front_if(|slot| slot.1.is_none()).is_some() {}
        self.release(message)
    }

    fn release(&mut self, message: Option<Message>) -> bool {
        let Some(message) = message else { return false };
        self.live -= 1;
        self.message_bytes -= message.size();
        true
    }

    fn starting_at(&self, first: ContentId) -> impl Iterator<Item = (ContentId, &Message)> + Clone {
        self.slots.range(self.place(first)..).filter_map(|(id, message)| Some((*id, message.as_ref()?)))
    }
}

#[derive(Clone, Default)]
pub struct Memtable {
    pub log: Vec<Piece>,
    /// Durable contents, then scratch contents.
    contents: [Row; 2],
    /// `None` hides the value that redb has.
    pub side: BTreeMap<Vec<u8>, Option<Arc<[u8]>>>,
    /// The memory that `log` and `side` hold.
    other_bytes: usize,
}

impl Memtable {
    pub fn add_piece(&mut self, piece: Piece) {
        self.other_bytes += ITEM_BYTES + piece.records.len();
        self.log.push(piece);
    }

    pub fn add_content(&mut self, id: ContentId, message: Message) {
        self.contents[usize::from(id.is_scratch())].push(id, message);
    }

    pub fn drop_durable_from(&mut self, first: ContentId) {
        self.contents[0].drop_from(first);
    }

    pub fn set_side(&mut self, key: &[u8], value: Option<&[u8]>) {
        let size = |value: Option<&[u8]>| ITEM_BYTES + key.len() + value.map_or(0, <[u8]>::len);
        self.other_bytes += size(value);
        if let Some(old) = self.side.insert(key.into(), value.map(Arc::from)) {
            self.other_bytes -= size(old.as_deref());
        }
    }

    /// Takes back an entry of the journal.
    pub fn add_entry(&mut self, entry: StoreEntry<'_>) -> Result<()> {
        let damaged = || Error::damaged("the journal");
        match entry.kind {
            Kind::Content => self.add_content(ContentId(entry.number), entry.message().ok_or_else(damaged)?),
            Kind::Side => self.set_side(entry.head, Some(entry.body)),
            Kind::NoSide => self.set_side(entry.head, None),
            _ => self.add_piece(Piece::from_entry(entry).ok_or_else(damaged)?),
        }
        Ok(())
    }

    /// False if it is not here.
    pub fn free(&mut self, id: ContentId) -> bool {
        self.contents[usize::from(id.is_scratch())].free(id)
    }

    pub fn get(&self, id: ContentId) -> Option<&Message> {
        let row = &self.contents[usize::from(id.is_scratch())];
        row.slots.get(row.place(id)).filter(|slot| slot.0 == id)?.1.as_ref()
    }

    /// By ascending id.
    pub fn contents(&self) -> impl Iterator<Item = (ContentId, &Message)> {
        self.contents.iter().flat_map(|row| row.starting_at(ContentId(0)))
    }

    /// By ascending id.
    pub fn durable_from(&self, first: ContentId) -> impl Iterator<Item = StoreEntry<'_>> + Clone {
        self.contents[0].starting_at(first).map(|(id, message)| StoreEntry::content(id, message))
    }

    pub fn content_count(&self) -> u64 {
        self.contents.iter().map(|row| row.live).sum()
    }

    /// The memory that all this holds.
    pub fn bytes(&self) -> usize {
        self.other_bytes + self.content_bytes()
    }

    pub fn content_bytes(&self) -> usize {
        self.contents.iter().map(|row| ITEM_BYTES * row.slots.len() + row.message_bytes).sum()
    }
}
