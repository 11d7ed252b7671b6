//! The JSON lines that `run` and `check` read: messages, and steps between them.

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::{Map, Value as Json};
use sluice_engine::Outcome;
use sluice_message::{Property, Value};
use sluice_testkit::TestMessage;
use std::io::{BufRead, Read};
use std::time::Duration;

const MAX_LINE_BYTES: u64 = 128 << 20;

pub const HELP: &str = r#"Each line of input is a message or a step:
  {"body": "text, or any JSON", "routing_key": "k", "headers": {"id": 7}, "properties": {"priority": 3}}
  {"receive": "ack"}     take the next message, and "ack", "requeue" or "reject" it
  {"advance": "10s"}     move the clock on
  {"restart": true}      crash and restart
After the last line, all that can be delivered is received and acked."#;

pub enum Input {
    /// Its routing key is set.
    Send(TestMessage),
    Receive(Outcome),
    Advance(Duration),
    Restart,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    body: Option<Json>,
    routing_key: Option<String>,
    headers: Option<Map<String, Json>>,
    properties: Option<Map<String, Json>>,
    receive: Option<String>,
    advance: Option<String>,
    restart: Option<bool>,
}

/// The lines that are not blank, each with its number.
pub fn read(mut source: impl BufRead) -> impl Iterator<Item = Result<(usize, Input)>> {
    let lines = std::iter::from_fn(move || {
        let mut line = String::new();
        let read = source.by_ref().take(MAX_LINE_BYTES + 1).read_line(&mut line);
        read.map(|length| (length > 0).then_some(line)).transpose()
    });
    let filled = (1..).zip(lines).filter(|(_, line)| !line.as_ref().is_ok_and(|line| line.trim().is_empty()));
    filled.map(|(number, line)| {
        let input = line.map_err(Into::into).and_then(|line| parse(&line));
        Ok((number, input.with_context(|| format!("line {number} of the input"))?))
    })
}

fn parse(text: &str) -> Result<Input> {
    ensure!(text.len() as u64 <= MAX_LINE_BYTES, "it is longer than {} MiB", MAX_LINE_BYTES >> 20);
    let text = text.trim_start_matches('\u{feff}').trim();
    ensure!(text.starts_with('{'), "expected a JSON object, such as {{\"body\": \"hello\"}}");
    let line: Line = serde_json::from_str(text).map_err(|error| anyhow!(error.to_string().replace(" line 1", "")))?;
    let has_parts =
        line.body.is_some() || line.routing_key.is_some() || line.headers.is_some() || line.properties.is_some();
    Ok(match (has_parts, line.receive.as_deref(), &line.advance, line.restart) {
        (_, None, None, None) => Input::Send(message(&line)?),
        (false, Some("ack"), None, None) => Input::Receive(Outcome::Ack),
        (false, Some("requeue"), None, None) => Input::Receive(Outcome::Requeue),
        (false, Some("reject"), None, None) => Input::Receive(Outcome::Reject),
        (false, Some(other), None, None) => {
            bail!("`receive` is {other:?}; expected \"ack\", \"requeue\" or \"reject\"")
        }
        (false, None, Some(span), None) => Input::Advance(humantime::parse_duration(span).context("`advance`")?),
        (false, None, None, Some(true)) => Input::Restart,
        _ => bail!("a line is one message or one step"),
    })
}

fn message(line: &Line) -> Result<TestMessage> {
    let body = match &line.body {
        None => TestMessage::from(""),
        Some(Json::String(text)) => text.as_str().into(),
        Some(json) => json.clone().into(),
    };
    let mut message = addressed(body, line.routing_key.as_deref().unwrap_or_default(), line.properties.as_ref())?;
    for (name, json) in line.headers.iter().flatten() {
        message.raw().set_header(name, Some(&Value::from_json(json)?))?;
    }
    Ok(message)
}

/// The message, with this routing key and these properties.
pub fn addressed(mut message: TestMessage, key: &str, properties: Option<&Map<String, Json>>) -> Result<TestMessage> {
    let raw = message.raw();
    raw.set_address("", key)?;
    for (name, json) in properties.into_iter().flatten() {
        let known = || Property::ALL.map(Property::name).join(", ");
        let property =
            Property::from_name(name).with_context(|| format!("unknown property {name:?}; expected {}", known()))?;
        raw.set_property(property, Some(&Value::from_json(json)?))?;
    }
    Ok(message)
}
