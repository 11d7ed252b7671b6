//! Collections that keep a waiting message small and its way through the engine short.

mod id_set;
mod memo_map;
mod packed;
mod short_bytes;
mod sorted_map;
mod ttl_map;

pub use id_set::IdSet;
pub use memo_map::MemoMap;
pub use packed::{Line, Packed};
pub use short_bytes::ShortBytes;
pub use sorted_map::SortedMap;
pub use ttl_map::{ITEM_BYTES, Item, NEVER, TtlMap};
