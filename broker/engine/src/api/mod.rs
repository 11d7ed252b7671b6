//! What goes into the engine and what comes out.

mod batch;
mod command;
mod error;
mod event;
mod handover;
mod ids;
mod jms;
mod options;
mod plugin;
mod rules;
mod secrets;
mod time;
mod trace;
mod view;
mod xa;

pub use handover::*;
pub use jms::*;
pub use rules::VhostRules;
pub use secrets::Secrets;
pub use {batch::*, command::*, error::*, event::*, ids::*, options::*, plugin::*, time::*, trace::*, view::*, xa::*};
