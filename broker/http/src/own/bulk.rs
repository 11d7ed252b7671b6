//! Bulk actions on chosen messages of a queue, or on those that an exchange holds.

use super::answer;
use crate::call::{Call, exchange_name};
use crate::fields::{Fields, missing, wrong};
use crate::problem::{Problem, Result};
use serde::Serialize;
use serde_json::Value;
use sluice_engine::limits::MAX_PAGE_ITEMS;
use sluice_engine::{AdminRequest, BulkAction, MessageId, Reply};
use utoipa::ToSchema;
use utoipa::openapi::schema::{ArrayBuilder, ObjectBuilder, OneOfBuilder, Schema, Type};

#[derive(ToSchema)]
pub struct BulkRequest {
    /// `delete`, `set_priority`, `release`, `move` or `replay`
    action: String,
    #[schema(schema_with = all_or_ids, required)]
    messages: Option<Vec<MessageId>>,
    /// For `set_priority`
    priority: Option<u8>,
    /// For `move`: a queue
    to: Option<String>,
}

fn all_or_ids() -> Schema {
    let ids =
        ArrayBuilder::new().items(ObjectBuilder::new().schema_type(Type::Integer)).max_items(Some(MAX_PAGE_ITEMS));
    OneOfBuilder::new().item(ObjectBuilder::new().schema_type(Type::String).enum_values(Some(["all"]))).item(ids).into()
}

impl BulkRequest {
    fn read(fields: &Fields) -> Result<Self> {
        let action = fields.text("action")?;
        let priority = if action == "set_priority" { fields.number("priority")? } else { None };
        let to = (action == "move").then(|| fields.name("to", None)).transpose()?;
        Ok(Self { action: action.into(), messages: chosen(fields)?, priority, to })
    }

    fn for_path(self, call: &Call) -> Result<AdminRequest> {
        let action = match &*self.action {
            "delete" => BulkAction::Delete,
            "set_priority" => BulkAction::SetPriority(self.priority.ok_or_else(|| missing("priority"))?),
            "release" => BulkAction::Release,
            "move" => BulkAction::Move(self.to.ok_or_else(|| missing("to"))?),
            "replay" => BulkAction::Replay,
            _ => return Err(wrong("action", "delete, set_priority, release, move or replay")),
        };
        let messages = self.messages;
        Ok(match call.parameters.get("exchange") {
            Some(name) => AdminRequest::BulkHeld { exchange: exchange_name(name).into(), action, messages },
            None => AdminRequest::Bulk { queue: call.path("queue").into(), action, messages },
        })
    }
}

/// All messages must be asked for by name, so that a misspelt field cannot empty a queue.
fn chosen(fields: &Fields) -> Result<Option<Vec<MessageId>>> {
    let ids = |items: &[Value]| items.iter().map(|item| item.as_u64().map(MessageId)).collect::<Option<Vec<_>>>();
    let misshapen = || wrong("messages", &format!("\"all\", or a list of at most {MAX_PAGE_ITEMS} ids"));
    match fields.get("messages").ok_or_else(|| missing("messages"))? {
        all if all == "all" => Ok(None),
        Value::Array(items) if items.len() <= MAX_PAGE_ITEMS => ids(items).map(Some).ok_or_else(misshapen),
        _ => Err(misshapen()),
    }
}

#[derive(Serialize, ToSchema)]
pub struct BulkResult {
    /// How many messages it applied to
    count: u64,
    /// How many stay as they were
    left_count: u64,
    /// The first 1,000 of those
    left: Vec<LeftMessage>,
}

#[derive(Serialize, ToSchema)]
struct LeftMessage {
    id: u64,
    reason: String,
}

pub async fn apply(call: Call) -> Result {
    let fields = call.fields().await?;
    // Browsing has the same path, and a condition that was ignored here would widen "all".
    if call.query.text("selector").is_some() || fields.get("selector").is_some() {
        return Err(Problem::bad("this takes no `selector`: browse with it, and give the ids in `messages`"));
    }
    let request = BulkRequest::read(&fields)?.for_path(&call)?;
    answer(match call.admin(request).await? {
        Reply::Bulk(outcome) => {
            let left = outcome.reasons.into_iter().map(|(MessageId(id), reason)| LeftMessage { id, reason }).collect();
            BulkResult { count: outcome.done, left_count: outcome.left, left }
        }
        // A leader that runs an older release only counts.
        Reply::Count(count) => BulkResult { count, left_count: 0, left: Vec::new() },
        _ => return Err(Problem::internal("the engine sent no outcome")),
    })
}
