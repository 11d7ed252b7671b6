//! What goes into the engine and what comes out.

mod batch;
mod command;
mod error;
mod event;
mod ids;
mod options;
mod plugin;
mod time;
mod trace;
mod view;

pub use {batch::*, command::*, error::*, event::*, ids::*, options::*, plugin::*, time::*, trace::*, view::*};
