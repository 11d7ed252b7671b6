//! A message's way, in the order in which to read it:
//!
//! | Files | What happens | Done by |
//! |---|---|---|
//! | `publish`, `route`, `enqueue`, `admit` | A client's message passes its chains and exchanges, and enters queues | [`Router`] |
//! | `dispatch`, `deliver` | A consumer's turn comes, and it is offered the message | [`Dispatcher`] |
//! | `settle` | The consumer acks, rejects or requeues it | [`Dispatcher`] |
//! | `follow_ups`, `dead_letter`, `park` | What those steps cause, in the same commit | [`Router`] |
//! | `transaction`, `xa` | Many steps as one operation, in one phase or two | Both |
//! | `due_work`, `tasks`, `restore`, `rollout` | What time and a change of chains call for | Both |
//! | `controls`, `lobby` | An interceptor is paused, and messages wait in front of it | [`Router`] |
//! | `absence`, `reopen` | Clients go on from one engine of a replicated vhost to the next | [`Dispatcher`] |

mod absence;
mod activity;
mod admit;
mod annotate;
mod connection;
mod controls;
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
mod lobby;
mod notes;
mod origin;
mod park;
mod poison;
mod publish;
mod reopen;
mod restore;
mod rollout;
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
