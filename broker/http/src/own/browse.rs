//! Pages of a queue's messages, or of those that an exchange holds. Looking changes nothing.

use super::answer;
use crate::call::{Call, Query, blocking, exchange_name};
use crate::fields::wrong;
use crate::message_json::{MessageJson, Payload};
use crate::problem::{Problem, Result};
use axum::{http::header, response::IntoResponse};
use serde::Serialize;
use sluice_engine::limits::MAX_PAGE_ITEMS;
use sluice_engine::{AdminRequest, Browsed, Cursor, MessageId, MessageState, Reply};
use sluice_message::{Property, Value};
use utoipa::{IntoParams, ToSchema};

pub const BYTES: &str = "application/octet-stream";

#[derive(IntoParams)]
pub struct BrowseQuery<'a> {
    /// The `next` of the page before
    after: Option<&'a str>,
    /// The most messages
    #[param(required = false, minimum = 1, maximum = 1000, default = 20)]
    limit: usize,
    /// An SQL-92 condition
    selector: Option<&'a str>,
    /// Of the payloads: `auto` or `base64`
    encoding: Option<&'a str>,
    /// Show at most this many bytes of each
    truncate: Option<usize>,
}

impl<'a> BrowseQuery<'a> {
    fn read(query: &'a Query) -> Result<Self> {
        let [after, selector, encoding] = ["after", "selector", "encoding"].map(|name| query.text(name));
        let (limit, truncate) = (query.size("limit", 20, MAX_PAGE_ITEMS)?, query.number("truncate")?);
        Ok(Self { after, limit, selector, encoding, truncate })
    }
}

#[derive(Serialize, ToSchema)]
pub struct MessagePage {
    items: Vec<QueuedMessage>,
    /// Pass it as `after`; null on the last page
    next: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Message)]
struct QueuedMessage {
    /// Within its queue
    id: u64,
    state: State,
    held: Option<Hold>,
    priority: u8,
    /// Milliseconds since 1970
    arrival: u64,
    redelivered: bool,
    delivery_count: u32,
    /// The names of the headers that were sent as times. Their numbers are seconds since 1970
    time_headers: Vec<String>,
    #[serde(flatten)]
    message: MessageJson,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum State {
    Ready,
    Unacked,
    Held,
    /// Its stored bytes are damaged, so it is shown empty
    Damaged,
}

#[derive(Serialize, ToSchema)]
struct Hold {
    by: String,
    /// Milliseconds since 1970
    until: Option<u64>,
}

impl QueuedMessage {
    fn new(browsed: Browsed, payload: Payload) -> Self {
        let Browsed { id, priority, arrival, redelivered, delivery_count, .. } = browsed;
        let (state, held) = match browsed.state {
            MessageState::Ready => (State::Ready, None),
            MessageState::Damaged => (State::Damaged, None),
            MessageState::Unacked => (State::Unacked, None),
            MessageState::Held { by, until } => (State::Held, Some(Hold { by, until })),
        };
        let message = MessageJson::new(&browsed.message, payload);
        let time_headers = match browsed.message.property(Property::Headers).map(|headers| headers.decode()) {
            Some(Value::Table(headers)) => {
                headers.iter().filter(|(_, value)| matches!(value, Value::Timestamp(_))).map(|it| it.0.into()).collect()
            }
            _ => Vec::new(),
        };
        Self { id: id.0, state, held, priority, arrival, redelivered, delivery_count, time_headers, message }
    }
}

/// A page of the path's queue or exchange, and where the next begins.
pub(super) async fn read_page(
    call: &Call,
    after: Option<&str>,
    limit: usize,
    selector: Option<&str>,
) -> Result<(Vec<Browsed>, Option<String>)> {
    let (after, selector) = (after.map(|cursor| Cursor(cursor.into())), selector.map(String::from));
    let request = match call.parameters.get("exchange") {
        Some(name) => AdminRequest::BrowseHeld { exchange: exchange_name(name).into(), after, limit, selector },
        None => AdminRequest::Browse { queue: call.path("queue").into(), after, limit, selector },
    };
    match call.admin(request).await? {
        Reply::Page(messages, next) => Ok((messages, next.map(|cursor| cursor.0))),
        _ => Err(Problem::internal("the engine sent no page")),
    }
}

pub async fn page(call: Call) -> Result {
    let query = BrowseQuery::read(&call.query)?;
    let payload = Payload::new(query.encoding, query.truncate)?;
    let (messages, next) = read_page(&call, query.after, query.limit, query.selector).await?;
    let show = move |browsed| QueuedMessage::new(browsed, payload);
    blocking(move || answer(MessagePage { items: messages.into_iter().map(show).collect(), next })).await?
}

pub async fn body(call: Call) -> Result {
    let id = MessageId(call.path("id").parse().map_err(|_| wrong("id", "a message's id"))?);
    let (found, _) = read_page(&call, Some(&Cursor::only(id).0), 1, None).await?;
    match found.into_iter().next() {
        None => Err(Problem::not_found(format!("message {id} is no longer there"))),
        Some(Browsed { state: MessageState::Damaged, .. }) => Err(Problem::bad(format!("message {id} is damaged"))),
        Some(Browsed { message, .. }) => {
            let headers = [(header::CONTENT_TYPE, BYTES), (header::CONTENT_DISPOSITION, "attachment")];
            blocking(move || (headers, message.body().to_vec()).into_response()).await
        }
    }
}
