//! The engine as its driver sees it. It owns the parts, and lends them to the code that carries a command out.

mod commands;
mod handover;
mod recover;
mod settings;
mod standby;
mod state;
mod views;

pub use handover::KeptAnswers;
pub use recover::Recovery;
pub use settings::check_interceptor;
pub use standby::Standby;
pub use state::Engine;
