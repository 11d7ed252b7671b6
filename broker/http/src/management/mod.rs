//! RabbitMQ's management routes, in RabbitMQ's shapes.

pub mod bindings;
pub mod connections;
pub mod exchanges;
pub mod health;
pub mod limits;
pub mod messages;
pub mod operator_policies;
pub mod overview;
pub mod parameters;
pub mod permissions;
pub mod policies;
pub mod queues;
pub mod shovels;
mod stats;
pub mod topic_permissions;
pub mod users;
pub mod vhosts;

use serde_json::Value;

/// Adds the fields of one object to another.
pub fn merge(mut object: Value, more: Value) -> Value {
    if let (Some(fields), Value::Object(more)) = (object.as_object_mut(), more) {
        fields.extend(more);
    }
    object
}
