//! XA transactions. docs/xa.md says what they promise.
//!
//! A prepare is a *trial*: the branch runs through all its chains, which may veto it, and is taken back. What is stored
//! is its steps and each destination's *vote*, which reserves the message's keys and its room. The commit runs the
//! steps again, on the plugins' state as it then is, so no change that was made meanwhile is lost and no queue is
//! locked; the votes see to it that the answer stays yes. A message that claims a reserved key becomes a *waiter*.
//!
//! | File | Job |
//! |---|---|
//! | `requests` | Which request fits which state, and who may send it |
//! | `open` | A branch until it is prepared, committed in one phase or rolled back |
//! | `prepared` | Its outcome after that |
//! | `votes` | What a message meets at the end of a chain |
//! | `waiters` | How a message begins to wait, and goes on |
//! | `entries` | The vhost's own queue, which has the messages of branches and waiters |

mod entries;
mod open;
mod prepared;
mod requests;
mod votes;
mod waiters;

pub use votes::Arrival;
