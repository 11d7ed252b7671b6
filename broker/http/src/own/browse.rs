//! Pages of a queue's messages. Looking changes nothing.

use super::answer;
use crate::call::{Call, Query, blocking};
use crate::message_json::{MessageJson, Payload};
use crate::problem::{Problem, Result};
use serde::Serialize;
use sluice_engine::limits::MAX_PAGE_ITEMS;
use sluice_engine::{AdminRequest, Browsed, Cursor, MessageState, Reply};
use utoipa::{IntoParams, ToSchema};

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
        Self { id: id.0, state, held, priority, arrival, redelivered, delivery_count, message }
    }
}

/// A page of the path's queue, and where the next begins.
pub(super) async fn read_page(
    call: &Call,
    after: Option<&str>,
    limit: usize,
    selector: Option<&str>,
) -> Result<(Vec<Browsed>, Option<String>)> {
    let (queue, after) = (call.path("queue").into(), after.map(|cursor| Cursor(cursor.into())));
    match call.admin(AdminRequest::Browse { queue, after, limit, selector: selector.map(String::from) }).await? {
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
