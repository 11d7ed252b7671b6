//! A message's way, in the order in which to read it:
//!
//! | Files | What happens | Done by |
//! |---|---|---|
//! | `publish`, `route`, `enqueue`, `admit` | A client's message passes its chains and exchanges, and enters queues | [`Router`] |
//! | `dispatch`, `deliver` | A consumer's turn comes, and it is offered the message | [`Dispatcher`] |
//! | `settle` | The consumer acks, rejects or requeues it | [`Dispatcher`] |
//! | `follow_ups`, `dead_letter`, `park` | What those steps cause, in the same commit | [`Router`] |
//! | `due_work`, `tasks`, `restore` | What time and a change of chains call for | Both |
//! | `transaction`, `xa` | Many steps as one operation, in one phase or two | Both |

mod admit;
mod connection;
mod credit;
mod dead_letter;
mod deliver;
mod dispatch;
mod dispatcher;
mod due_work;
mod enqueue;
mod exclusive;
mod follow_ups;
mod hooks;
mod lifecycle;
mod notes;
mod origin;
mod park;
mod poison;
mod publish;
mod restore;
mod route;
mod router;
mod settle;
mod streams;
mod subscribe;
mod tasks;
mod timers;
mod tolerance;
mod transaction;
mod xa;

pub use dispatcher::Dispatcher;
pub use origin::{Envelope, Origin, PublishOutcome};
pub use park::before_parking;
pub use router::Router;
