//! The kinds of record, and the flags and tags within them. docs/storage.md describes the same.

use crate::api::FeatureLevel;

/// The version of the records, which the first record of every checkpoint states.
pub const FORMAT: u64 = 1;

macro_rules! kinds {
    ($($(#[$doc:meta])* $name:ident = $code:literal,)*) => {
        /// A released code never changes its meaning. `node` is a destination's serial number, `scope` an index within it.
        #[derive(Clone, Copy)]
        pub enum Kind { $($(#[$doc])* $name = $code,)* }

        impl Kind {
            pub fn from_code(code: u8) -> Option<Self> {
                match code {
                    $($code => Some(Self::$name),)*
                    _ => None,
                }
            }
        }
    };
}

kinds! {
    /// `format`, and 16 bytes of secret for keys' digests.
    Vhost = 1,
    /// The time, and the next content id.
    Clock = 2,
    /// `node`, `name`, `auto_delete`, `named_by`, `arguments`.
    Queue = 3,
    /// `node`, `name`, `type`, how it routes, `auto_delete`, `internal`, `arguments`.
    Exchange = 4,
    /// `node`, `name`.
    User = 5,
    /// `node`, which goes with all that it has, its bindings too.
    NodeDeleted = 6,
    /// `node`, the next message id, the id below which all may have been delivered, and whether this run delivers.
    Marks = 7,
    /// The `node` of the source and of the target, `routing_key`, `arguments`.
    Bound = 8,
    /// As [`Kind::Bound`].
    Unbound = 9,
    /// `name`, `pattern`, `apply_to`, signed `priority`, `definition`.
    Policy = 10,
    /// `name`.
    PolicyDeleted = 11,
    /// `node`, `scope`, the interceptor's name, `observe`, and the fingerprint of what made its bound keys.
    Scope = 12,
    /// `node`, `scope`, and whether its timers go as well as its bound keys.
    ScopeCleared = 13,
    /// `node`, `scope`.
    ScopeDropped = 14,
    /// `node`, `id`, `content`, `arrival`, the body's size, [`flags`] and the fields that they announce; then for
    /// each bound key `scope + 1`, whether delivery frees it, and 16 bytes of digest; then 0.
    Entry = 15,
    /// `node`, `id`.
    Removed = 16,
    /// `node`, `scope`, 16 bytes of digest, the stamp (its expiry, shifted left by 20 bits), and the holder's id.
    Window = 17,
    /// `node`, `scope`, 16 bytes of digest.
    WindowFreed = 18,
    /// `node`, the shelf (0 notes, 1 stream groups, `2 + 2 * scope` state, `3 + 2 * scope` timers), `key`, `value`,
    /// and the expiry plus 1, or 0 for none.
    Item = 19,
    /// `node`, the shelf, `key`.
    ItemDeleted = 20,
    /// How far, signed, the vhost's time is ahead of the wall clock. It follows each [`Kind::Clock`] unless it is 0.
    ClockOffset = 21,
    /// `node`, `id`, any number of [`details`], then 0. It follows each [`Kind::Entry`] of a message that has some.
    EntryDetails = 22,
    /// A branch of an XA transaction that is prepared or has a heuristic outcome, as bytes: see `record/xa.rs`.
    Branch = 23,
    /// The branch's ticket.
    BranchEnded = 24,
    /// A message that waits for a prepared key, as bytes. It ends with its entry in the vhost's own `node`.
    Waiter = 25,
    /// `node`, and two `scope`s that exchange their state. The second, which had it migrated, is then dropped.
    StateAdopted = 30,
    /// A destination's kind and name, a class of steps, and a piece of a page of them: see `record/history.rs`.
    History = 40,
    /// `node`, a count, for each of five columns its base, step and width, and the bits: see `model/block.rs`. It stands
    /// for so many [`Kind::Entry`] records with no keys.
    Block = 50,
}

impl Kind {
    #[inline]
    pub fn level(self) -> FeatureLevel {
        FeatureLevel(if self as u8 <= Self::ItemDeleted as u8 { 1 } else { 2 })
    }
}

/// The tags in a [`Kind::EntryDetails`], each followed by its fields.
pub mod details {
    /// How many of its returns were untried.
    pub const UNTRIED: u8 = 1;
    /// One more hold, as in [`HELD`](super::flags::HELD).
    pub const HOLD: u8 = 2;
    /// `scope`, and 16 bytes of digest.
    pub const LANE: u8 = 3;
    /// Since when, and the span.
    pub const AGEING: u8 = 4;
    /// `scope`, and the signed rank.
    pub const SECOND_RANK: u8 = 5;
    /// Its first arrival, `node` and `id`; a count; and so many times a `node` and its `id` there.
    pub const PROVENANCE: u8 = 6;
    /// `scope`, and the `id` of a held message that was merged into this one.
    pub const PIN: u8 = 7;
    /// The `node` where it was made out of others, and the `scope` that did so. It follows [`PROVENANCE`].
    pub const MADE_IN: u8 = 8;
}

/// The flags of a [`Kind::Entry`]. The fields follow in this order.
pub mod flags {
    pub const REDELIVERED: u8 = 1;
    pub const SUPERSEDED: u8 = 1 << 1;
    pub const SHOWS_PRIORITY: u8 = 1 << 2;
    /// The priority.
    pub const PRIORITY: u8 = 1 << 3;
    /// The signed rank, and the id that breaks ties.
    pub const RANKED: u8 = 1 << 4;
    /// The time.
    pub const EXPIRES: u8 = 1 << 5;
    /// How often it came back.
    pub const RETURNED: u8 = 1 << 6;
    /// The time plus 1, or 0 for "until released"; and the holder's `scope`, or 65,535.
    pub const HELD: u8 = 1 << 7;
}
