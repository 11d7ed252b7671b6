//! Browsing a queue, and working on chosen messages.

use crate::call::{Call, blocking, count, ok};
use crate::fields::{Fields, missing, wrong};
use crate::management::merge;
use crate::message_json::{self, Payload};
use crate::problem::{Problem, Result};
use serde_json::{Value, json};
use sluice_engine::limits::MAX_PAGE_ITEMS;
use sluice_engine::{Browsed, Cursor, MessageId, MessageState, Operation, Reply, Surgery};

fn to_json(browsed: &Browsed, payload: Payload) -> Value {
    let (state, held) = match &browsed.state {
        MessageState::Ready => ("ready", None),
        MessageState::Damaged => ("damaged", None),
        MessageState::Unacked => ("unacked", None),
        MessageState::Held { by, until } => ("held", Some(json!({ "by": by, "until": until }))),
    };
    let place = json!({
        "id": browsed.id, "state": state, "held": held, "priority": browsed.priority, "arrival": browsed.arrival,
        "redelivered": browsed.redelivered, "delivery_count": browsed.delivery_count,
    });
    merge(message_json::to_json(&browsed.message, payload), place)
}

pub async fn browse(call: Call) -> Result {
    let query = &call.query;
    let payload = Payload::new(query.text("encoding"), query.number("truncate")?)?;
    let operation = Operation::Browse {
        queue: call.path("queue").into(),
        after: query.text("after").map(|cursor| Cursor(cursor.into())),
        limit: query.size("limit", 20, MAX_PAGE_ITEMS)?,
        selector: query.text("selector").map(String::from),
    };
    let Reply::Page(messages, next) = call.operate(operation).await? else {
        return Err(Problem::internal("the engine sent no page"));
    };
    blocking(move || {
        let items = messages.iter().map(|browsed| to_json(browsed, payload)).collect();
        ok(Value::from_iter([("items", items), ("next", json!(next))]))
    })
    .await?
}

fn action(fields: &Fields) -> Result<Surgery> {
    Ok(match fields.text("action")? {
        "delete" => Surgery::Delete,
        "set_priority" => Surgery::SetPriority(fields.number("priority")?.ok_or_else(|| missing("priority"))?),
        "release" => Surgery::Release,
        "move" => Surgery::Move(fields.name("to", None)?),
        "replay" => Surgery::Replay,
        _ => return Err(wrong("action", "delete, set_priority, release, move or replay")),
    })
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

pub async fn operate(call: Call) -> Result {
    let (fields, queue) = (call.fields().await?, call.path("queue").into());
    let operation = Operation::Surgery { queue, action: action(&fields)?, messages: chosen(&fields)? };
    ok(json!({ "count": count(&call.operate(operation).await?) }))
}
