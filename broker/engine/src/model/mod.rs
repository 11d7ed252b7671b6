//! The plain values that the engine's parts share. None of them owns a part of the vhost.

mod block;
mod branch;
mod delivery;
mod details;
mod ids;
mod key;
mod lineage;
mod message;
mod settings;

pub use block::{Block, Columns};
pub use branch::{Ballot, Branch, LinePlace, PreparedStep, Receipt, Ticket, Vote, Waiter};
pub use delivery::{Disposition, Identity, Unacked};
pub use details::{Ageing, Birth, Details, Hold, Holds, Passage, Pin, Provenance, ScopedKey, add_hold};
pub use ids::{ConsumerId, ConsumerNumber, DestinationId, DestinationName, MapId, ScopeId, Serial, SessionKey};
pub use key::{Digest, KeyRef, STAMP_BITS, Window, digest};
pub use lineage::{DeathCause, HookRefusal, Lineage};
pub use message::{Core, Extra, IdBounds, QueuedMessage, SortKey, State};
pub use settings::{Overflow, QueueSettings, Routing, SenderPriority};

pub use crate::collections::NEVER;
