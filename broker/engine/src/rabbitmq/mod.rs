//! RabbitMQ's dialect: its arguments, policies, headers and rules for declaring. These functions take values and return
//! decisions, so the rest of the engine knows none of its names.

mod arguments;
mod consumer;
mod dead_letter;
mod declare;
mod headers;
pub mod headers_exchange;
mod policy;
mod topic_permission;

pub use arguments::{alternate_exchange, queue_settings};
pub use consumer::{ConsumerOptions, StreamStart, too_many_groups};
pub use dead_letter::{DeadLetter, before_death, cause_name, has_died};
pub use declare::*;
pub use headers::*;
pub use policy::{POLICY_KEYS, capped_definition, check_operator_policy, check_policy, policy_applies};
pub use topic_permission::{TopicVariables, check_topic_pattern};
