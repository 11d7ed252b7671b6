//! A queue's messages by id. Those at its ends are at hand, and the middle of a long one is packed into blocks.
//!
//! A packed message can be read where it is. Its block is unpacked when one of them changes, as a consumer gets there.

use crate::collections::SortedMap;
use crate::model::{Block, Core};
use std::iter;

const BLOCK_MESSAGES: usize = 1_024;
/// A queue has no block packed while fewer of its messages than this are loose.
const LOOSE_MESSAGES: usize = 4 * BLOCK_MESSAGES;

#[derive(Default)]
pub struct Cores {
    loose: SortedMap<Core>,
    /// By their last ids. No loose message is within the range of a block.
    blocks: SortedMap<Block, 10>,
    packed: usize,
    /// The messages in plain blocks, and the size of those blocks.
    plain: (usize, usize),
    /// Since a block was last packed.
    added: usize,
}

impl Cores {
    #[inline]
    pub fn len(&self) -> usize {
        self.loose.len() + self.packed
    }

    #[inline(always)]
    pub fn get(&self, id: u64) -> Option<Core> {
        self.loose.get(id).copied().or_else(|| self.packed_from(id).filter(|found| found.0 == id).map(|it| it.1))
    }

    #[inline(never)]
    fn packed_from(&self, id: u64) -> Option<(u64, Core)> {
        self.blocks.at_least(id)?.1.starting_at(id).next()
    }

    #[inline(always)]
    pub fn get_mut(&mut self, id: u64) -> Option<&mut Core> {
        self.unpack_around(id);
        self.loose.get_mut(id)
    }

    #[inline(always)]
    pub fn insert(&mut self, id: u64, core: Core) -> Option<Core> {
        self.unpack_around(id);
        let old = self.loose.insert(id, core);
        self.added += usize::from(old.is_none());
        if self.added >= BLOCK_MESSAGES {
            self.pack_behind(id);
        }
        old
    }

    #[inline(always)]
    pub fn remove(&mut self, id: u64) -> Option<Core> {
        self.unpack_around(id);
        self.loose.remove(id)
    }

    /// The first id from this one on.
    #[inline]
    pub fn id_at_least(&self, id: u64) -> Option<u64> {
        self.loose.key_at_least(id).into_iter().chain(self.packed_from(id).map(|found| found.0)).min()
    }

    /// The first id that is not `before`, which must hold for a prefix of them.
    pub fn seek(&self, before: impl Fn(&(u64, Core)) -> bool) -> Option<u64> {
        let block = self.blocks.seek(|(_, block)| before(&block.last()));
        let packed = block.map(|(_, block)| block.seek(&before));
        self.loose.seek(before).map(|found| found.0).into_iter().chain(packed).min()
    }

    /// The messages from this id on.
    #[inline]
    pub fn starting_at(&self, id: u64) -> impl Iterator<Item = (u64, Core)> {
        let mut loose = self.loose.starting_at(id).copied().peekable();
        let mut packed = self.blocks.starting_at(id).flat_map(move |(_, block)| block.starting_at(id)).peekable();
        iter::from_fn(move || match (loose.peek(), packed.peek()) {
            (Some(one), Some(other)) if other.0 < one.0 => packed.next(),
            (Some(_), _) => loose.next(),
            (None, _) => packed.next(),
        })
    }

    /// No message may be within its range.
    pub fn add_block(&mut self, block: Block) {
        self.packed += block.len();
        if block.is_plain() {
            self.plain = (self.plain.0 + block.len(), self.plain.1 + block.columns().bytes());
        }
        self.blocks.insert(block.last().0, block);
    }

    /// The first block that begins at this id or later.
    pub fn block_from(&self, id: u64) -> Option<&Block> {
        self.blocks.starting_at(id).map(|(_, block)| block).find(|block| block.id(0) >= id)
    }

    /// The last id of the block whose range has this one.
    pub fn block_around(&self, id: u64) -> Option<u64> {
        self.blocks.at_least(id).filter(|(_, block)| block.id(0) <= id).map(|found| found.0)
    }

    pub fn in_plain_blocks(&self) -> (usize, usize) {
        self.plain
    }

    #[inline(always)]
    fn unpack_around(&mut self, id: u64) {
        if self.packed > 0 {
            self.unpack(id);
        }
    }

    #[inline(never)]
    fn unpack(&mut self, id: u64) {
        if let Some(block) = self.block_around(id).and_then(|last| self.blocks.remove(last)) {
            self.packed -= block.len();
            if block.is_plain() {
                self.plain = (self.plain.0 - block.len(), self.plain.1 - block.columns().bytes());
            }
            self.loose.paste(block.starting_at(0));
        }
    }

    /// Packs some of the messages before this one. The latest stay loose: they may yet be replaced or taken back.
    #[inline(never)]
    fn pack_behind(&mut self, id: u64) {
        self.added = 0;
        if self.loose.len() < LOOSE_MESSAGES {
            return;
        }
        let above = self.blocks.below(id).map(|(last, _)| *last);
        if let Some(messages) = self.loose.cut_before(id, above, BLOCK_MESSAGES) {
            self.add_block(Block::new(&messages));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::{ContentId, MessageId};
    use crate::model::{QueuedMessage, State};
    use std::collections::BTreeMap;

    fn core(id: u64, bytes: usize) -> Core {
        let queued = QueuedMessage::new(MessageId(id), ContentId(3 * id), id / 100, bytes);
        QueuedMessage { priority: bytes as u8, stored: id % 7 > 2, ..queued }.split(MessageId(id)).0
    }

    #[test]
    fn the_middle_of_a_backlog_is_packed_even_if_it_comes_after_the_end() {
        let mut cores = Cores::default();
        (90_000..100_000).chain(0..90_000).for_each(|id| _ = cores.insert(id, core(id, 16)));
        assert!(cores.loose.len() < 4 * LOOSE_MESSAGES, "{}", cores.loose.len());
        for id in 0..100_000 {
            assert!(cores.remove(id) == Some(core(id, 16)) && cores.loose.len() < 4 * LOOSE_MESSAGES);
        }
        assert!(cores.len() == 0 && cores.blocks.is_empty());
    }

    #[test]
    fn it_agrees_with_a_b_tree() {
        for seed in 0..3 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut cores, mut model, mut next) = (Cores::default(), BTreeMap::new(), 0);
            let mut most_packed = 0;
            for _ in 0..120 {
                for _ in 0..random.usize(..600) {
                    next += random.u64(1..=1 + seed);
                    let new = core(next, random.usize(..1 << (8 * seed)));
                    assert!(cores.insert(next, new) == model.insert(next, new));
                }
                let (id, probe) = (random.u64(..=next), random.u64(..=next));
                match random.u8(..8) {
                    0 => assert!(cores.remove(id) == model.remove(&id)),
                    1 => assert!(cores.insert(id, core(id, 5)) == model.insert(id, core(id, 5))),
                    2 => [cores.get_mut(id), model.get_mut(&id)]
                        .into_iter()
                        .flatten()
                        .for_each(|it| it.state = State::Held),
                    3 => iter::from_fn(|| model.pop_first())
                        .take(900)
                        .for_each(|it| assert!(cores.remove(it.0) == Some(it.1))),
                    _ => {}
                }
                let following = || model.range(probe..).map(|(id, core)| (*id, *core));
                assert!(cores.get(probe) == model.get(&probe).copied());
                assert!(cores.starting_at(probe).take(1500).eq(following().take(1500)));
                assert_eq!(cores.id_at_least(probe), following().next().map(|it| it.0));
                assert_eq!(cores.seek(|it| it.0 < probe), cores.id_at_least(probe));
                most_packed = most_packed.max(cores.packed);
            }
            assert!(most_packed > BLOCK_MESSAGES && cores.len() == model.len() && cores.starting_at(0).eq(model));
        }
    }
}
