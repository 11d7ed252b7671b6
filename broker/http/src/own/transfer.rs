//! A queue's messages as JSON that loses nothing, for `sluice data export` and `import`.

use super::{answer, browse::read_page};
use crate::call::{Call, blocking};
use crate::fields::{Fields, wrong};
use crate::message_json::{self, MessageJson, Payload};
use crate::problem::{Problem, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::{Value, json};
use sluice_engine::{MessageState, limits::MAX_PAGE_ITEMS};
use sluice_message::Message;
use sluice_runtime::Published;
use utoipa::{IntoParams, ToSchema};

const ENCODED: &str = "encoded_properties";

#[derive(IntoParams)]
pub struct ExportQuery<'a> {
    /// The `next` of the page before
    after: Option<&'a str>,
}

#[derive(Serialize, ToSchema)]
pub struct ExportPage {
    messages: Vec<ExportLine>,
    /// The ids of the messages that belong on this page, but cannot be read
    damaged: Vec<u64>,
    /// Pass it as `after`; null on the last page
    next: Option<String>,
}

/// A line of `sluice data export`.
#[derive(Serialize, ToSchema)]
struct ExportLine {
    #[serde(flatten)]
    message: MessageJson,
    /// The properties' own bytes in base64, where JSON cannot carry their types or their order
    #[serde(skip_serializing_if = "Option::is_none")]
    encoded_properties: Option<String>,
}

impl ExportLine {
    fn new(message: &Message) -> Self {
        let bare = Message::from_parts(message.head(), &[]).unwrap_or_else(|_| message.clone());
        let fields = Fields::of(json!(MessageJson::new(&bare, Payload::default())));
        let again = fields.and_then(|fields| message_json::from_json(message.exchange(), &fields));
        let is_exact = again.is_ok_and(|again| again.head() == message.head());
        // JSON makes six bytes of a control character, which could take a line past what an import accepts.
        let base64 = message.body().iter().any(|byte| byte.is_ascii_control() && !b"\t\n\r".contains(byte));
        Self {
            message: MessageJson::new(message, Payload { base64, truncate: None }),
            encoded_properties: (!is_exact).then(|| BASE64_STANDARD.encode(message.encoded_properties())),
        }
    }
}

/// A message as one line of an export.
pub fn export_line(message: &Message) -> Value {
    json!(ExportLine::new(message))
}

#[derive(ToSchema)]
pub struct ImportRequest {
    /// Lines of an export, of which only `payload` is required
    #[schema(value_type = Vec<Object>, max_items = 1000)]
    messages: Vec<Value>,
}

#[derive(Serialize, ToSchema)]
pub struct Imported {
    /// A reason, or null, for each message that was published
    refusals: Vec<Option<String>>,
    /// Why the next was not
    invalid: Option<String>,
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
    let query = ExportQuery { after: call.query.text("after") };
    let (browsed, next) = read_page(&call, query.after, MAX_PAGE_ITEMS, None).await?;
    blocking(move || {
        let (damaged, sound): (Vec<_>, Vec<_>) = browsed.iter().partition(|it| it.state == MessageState::Damaged);
        let messages = sound.iter().map(|browsed| ExportLine::new(&browsed.message)).collect();
        answer(ExportPage { messages, damaged: damaged.iter().map(|it| it.id.0).collect(), next })
    })
    .await?
}

/// A line that is no message ends the import there; those before it are published.
pub async fn import(call: Call) -> Result {
    let queue = call.path("queue");
    call.view().queue(queue.into()).await?.ok_or_else(|| Problem::missing("queue", queue))?;
    let request = match call.fields().await?.0.remove("messages") {
        Some(Value::Array(messages)) if messages.len() <= MAX_PAGE_ITEMS => ImportRequest { messages },
        _ => return Err(wrong("messages", &format!("a list of at most {MAX_PAGE_ITEMS} messages"))),
    };
    let mut invalid = None;
    let read = |line| message_json::within_limits(import_line(line, queue)?, call.broker().max_message_bytes());
    let parse = |line| read(line).map_err(|problem| invalid = Some(problem.reason)).ok();
    let messages = request.messages.into_iter().map_while(parse).collect();
    let refusal = |outcome| match outcome {
        Published::Routed => None,
        Published::Unroutable => Some("the queue is gone".to_owned()),
        Published::Nacked(reason) => Some(reason),
    };
    let refusals: Vec<_> =
        call.internal_client().await?.publish_all(messages).await?.into_iter().map(refusal).collect();
    answer(Imported { refusals, invalid })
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
