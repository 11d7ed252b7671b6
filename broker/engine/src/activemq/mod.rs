//! All that is ActiveMQ's dialect: its names, and the arguments that stand for its behaviour.

mod arguments;
mod names;

pub use arguments::{CAUSE_HEADER, is_exclusive, is_own_argument, keep_own_arguments, queue_spec, scheduler};
pub use names::{fits_wildcard, has_wildcard, topic_pattern, virtual_topic_of};
