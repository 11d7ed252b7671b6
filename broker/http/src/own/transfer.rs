//! A queue's messages as JSON that loses nothing, for `sluice data export` and `import`.

use crate::call::{Call, blocking, ok};
use crate::fields::{Fields, wrong};
use crate::message_json::{self, Payload};
use crate::problem::{Problem, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sluice_engine::limits::MAX_PAGE_ITEMS;
use sluice_engine::{Cursor, Operation, Reply};
use sluice_message::Message;
use sluice_runtime::Published;

/// Has the properties' own bytes, where JSON cannot carry their types or their order.
const ENCODED: &str = "encoded_properties";

/// A message as one line of an export.
pub fn export_line(message: &Message) -> Value {
    let bare = Message::from_parts(message.head(), &[]).unwrap_or_else(|_| message.clone());
    let fields = Fields::of(message_json::to_json(&bare, Payload::default()));
    let again = fields.and_then(|fields| message_json::from_json(message.exchange(), &fields));
    // JSON makes six bytes of a control character, which could take a line past what an import accepts.
    let base64 = message.body().iter().any(|byte| byte.is_ascii_control() && !b"\t\n\r".contains(byte));
    let mut line = message_json::to_json(message, Payload { base64, truncate: None });
    if !again.is_ok_and(|again| again.head() == message.head()) {
        line[ENCODED] = BASE64_STANDARD.encode(message.encoded_properties()).into();
    }
    line
}

/// The message of a line, addressed to this queue alone.
fn import_line(line: Value, queue: &str) -> Result<Message> {
    let mut fields = Fields::of(line)?;
    fields.0.insert("routing_key".into(), queue.into());
    let encoded = fields.optional_text(ENCODED)?.map(|text| message_json::decode(text, Some("base64"), ENCODED));
    if encoded.is_some() {
        fields.0.remove("properties");
    }
    let mut message = message_json::from_json("", &fields)?;
    if let Some(properties) = encoded.transpose()? {
        message = Message::with_properties("", queue, &properties, message.body())?;
    }
    for header in ["CC", "BCC"] {
        message.set_header(header, None)?;
    }
    Ok(message)
}

pub async fn export(call: Call) -> Result {
    let after = call.query.text("after").map(|cursor| Cursor(cursor.into()));
    let page = Operation::Browse { queue: call.path("queue").into(), after, limit: MAX_PAGE_ITEMS, selector: None };
    let Reply::Page(messages, next) = call.operate(page).await? else {
        return Err(Problem::internal("the engine sent no page"));
    };
    blocking(move || {
        let lines = messages.iter().map(|browsed| export_line(&browsed.message)).collect();
        ok(Value::from_iter([("messages", lines), ("next", json!(next))]))
    })
    .await?
}

/// A line that is no message ends the import there; those before it are published.
pub async fn import(call: Call) -> Result {
    let queue = call.path("queue");
    call.view().queue(queue.into()).await?.ok_or_else(|| Problem::missing("queue", queue))?;
    let lines = match call.fields().await?.0.remove("messages") {
        Some(Value::Array(lines)) if lines.len() <= MAX_PAGE_ITEMS => lines,
        _ => return Err(wrong("messages", &format!("a list of at most {MAX_PAGE_ITEMS} messages"))),
    };
    let mut invalid = None;
    let read = |line| message_json::within_limits(import_line(line, queue)?, call.broker().max_message_bytes());
    let parse = |line| read(line).map_err(|problem| invalid = Some(problem.reason)).ok();
    let messages = lines.into_iter().map_while(parse).collect();
    let refusal = |outcome| match outcome {
        Published::Routed => None,
        Published::Unroutable => Some("the queue is gone".to_owned()),
        Published::Nacked(reason) => Some(reason),
    };
    let refusals: Vec<_> = call.caller().await?.publish_all(messages).await?.into_iter().map(refusal).collect();
    ok(json!({ "refusals": refusals, "invalid": invalid }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_keeps_every_byte_and_stays_plain_where_it_can() {
        let mut message = Message::new("", "q", vec![0xff, 0]).unwrap();
        message.set_header("text", Some(&"plain".into())).unwrap();
        assert!(export_line(&message).get(ENCODED).is_none());
        assert_eq!(import_line(export_line(&message), "q"), Ok(message.clone()));
        message.set_header("narrow", Some(&sluice_message::Value::U8(7))).unwrap();
        assert_eq!(import_line(export_line(&message), "q"), Ok(message));
    }
}
