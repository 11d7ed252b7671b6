//! What goes into the engine and what comes out.

mod activity;
mod batch;
mod command;
mod error;
mod event;
mod handover;
mod histogram;
mod ids;
mod jms;
mod options;
mod page_file;
mod plugin;
mod rules;
mod secrets;
mod span;
mod time;
mod trace;
mod view;
mod xa;

pub use activity::*;
pub use handover::*;
pub use histogram::Histogram;
pub use jms::*;
pub use page_file::{PAGE_BYTES, PageFile, PageRef};
pub use rules::VhostRules;
pub use secrets::Secrets;
pub use span::*;
pub use {batch::*, command::*, error::*, event::*, ids::*, options::*, plugin::*, time::*, trace::*, view::*, xa::*};
