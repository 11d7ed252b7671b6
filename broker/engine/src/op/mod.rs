//! The current operation, and what every part needs while it works: the time, the open batch, the budget, the
//! scheduler and the traces. It is plain data, and is lent to whatever changes the vhost.

mod activities;
mod budget;
mod clock;
mod follow_up;
mod interrupt;
mod operation;
mod scheduler;
mod traces;
mod undo;

pub use budget::Slice;
pub use clock::Clock;
pub use follow_up::{Death, DeferredTask, Departure, FollowUp, HookEvent, Reoffer};
pub use interrupt::{Hindrance, Interrupt, OpResult};
pub use operation::{Count, Lobbies, Op, Savepoint};
pub use traces::{HistoryId, Keys as TraceKeys, TraceKind, TraceSearch, TraceStep};
pub use undo::{KeyUndo, QueueUndo, Undo};
