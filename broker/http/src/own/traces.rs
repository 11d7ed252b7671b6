//! What became of messages, and why.

use super::{answer, destination::Destination};
use crate::call::{Call, Query, destination, done};
use crate::limits::KEY_PARTS;
use crate::problem::{Problem, Result};
use serde::Serialize;
use sluice_engine::TraceQuery;
use sluice_engine::limits::MAX_PAGE_ITEMS;
use utoipa::{IntoParams, ToSchema};

const LONGEST_TAP_SECONDS: usize = 60;

#[derive(IntoParams)]
pub struct TraceFilter<'a> {
    /// Only at this queue
    queue: Option<&'a str>,
    /// Only at this exchange
    exchange: Option<&'a str>,
    /// Only at this user
    user: Option<&'a str>,
    /// Only by this interceptor
    interceptor: Option<&'a str>,
    /// A `message_id` property, or a message's id in its queue
    message: Option<&'a str>,
    /// Only messages that had this key of a plugin's. Its further parts are `key2`, `key3` and so on
    #[param(value_type = Option<String>)]
    key: Vec<String>,
    /// The oldest after this number; without it, the newest
    after: Option<u64>,
    /// The most traces
    #[param(required = false, minimum = 1, maximum = 1000, default = 100)]
    limit: usize,
    /// Also arrivals, deliveries, acks and what a tap recorded. It is the default with `message` or `key`
    #[param(required = false)]
    everything: bool,
}

impl<'a> TraceFilter<'a> {
    fn read(query: &'a Query) -> Result<Self> {
        let [queue, exchange, user, interceptor, message] =
            ["queue", "exchange", "user", "interceptor", "message"].map(|name| query.text(name));
        let (after, limit) = (query.number("after")?, query.size("limit", 100, MAX_PAGE_ITEMS)?);
        let further = (2..).map_while(|part| query.0.get(&format!("key{part}")).cloned());
        let key: Vec<_> = query.text("key").map(String::from).into_iter().chain(further).collect();
        let given = query.0.keys().filter(|name| name.starts_with("key") && *name != "key").count();
        if key.len() > KEY_PARTS || given != key.len().saturating_sub(1) {
            return Err(Problem::bad(format!("a key's parts are `key`, `key2` and so on, up to {KEY_PARTS}")));
        }
        let is_look_up = message.is_some() || !key.is_empty();
        let everything = if query.text("everything").is_some() { query.flag("everything")? } else { is_look_up };
        Ok(Self { queue, exchange, user, interceptor, message, key, after, limit, everything })
    }

    fn question(self) -> Result<TraceQuery> {
        let places = [("queue", self.queue), ("exchange", self.exchange), ("user", self.user)];
        let mut named = places.into_iter().filter_map(|(kind, name)| destination(kind, name?));
        let (destination, None) = (named.next(), named.next()) else {
            return Err(Problem::bad("give at most one of `queue`, `exchange` and `user`"));
        };
        Ok(TraceQuery {
            after: self.after.unwrap_or(0),
            limit: self.limit,
            destination,
            interceptor: self.interceptor.map(String::from),
            message: self.message.map(String::from),
            key: self.key,
            everything: self.everything,
        })
    }
}

#[derive(IntoParams)]
pub struct TapQuery {
    /// For how long
    #[param(required = false, minimum = 1, maximum = 60, default = 5)]
    seconds: usize,
}

#[derive(Serialize, ToSchema)]
pub struct TracePage {
    items: Vec<Trace>,
    /// Pass it as `after` to get what is new
    last: u64,
}

#[derive(Serialize, ToSchema)]
struct Trace {
    number: u64,
    /// Milliseconds since 1970
    at: u64,
    destination: Destination,
    /// Null where the broker itself acted
    interceptor: Option<String>,
    hook: String,
    verdict: String,
    /// Its id in the queue, if it entered
    message: Option<u64>,
    message_id: Option<String>,
    /// The message that it duplicates, or that replaced it
    other: Option<u64>,
    /// The interceptor only observes, so this was not applied
    observed: bool,
    text: String,
}

impl From<sluice_engine::Trace> for Trace {
    fn from(trace: sluice_engine::Trace) -> Self {
        let sluice_engine::Trace { number, at, interceptor, hook, verdict, message_id, observed, text, .. } = trace;
        let (message, other) = (trace.message.map(|id| id.0), trace.other.map(|id| id.0));
        let destination = (&trace.destination).into();
        Self { number, at, destination, interceptor, hook, verdict, message, message_id, other, observed, text }
    }
}

pub async fn list(call: Call) -> Result {
    let (question, readable) = (TraceFilter::read(&call.query)?.question()?, call.rights.readable(call.vhost()));
    question.destination.iter().try_for_each(|destination| readable.require(destination))?;
    let (after, traces) = (question.after, call.view().traces(question).await?);
    // `last` also passes those that the user may not read, or a watcher would never get beyond them.
    let last = traces.last().map_or(after, |trace| trace.number);
    let items = traces.into_iter().filter(|trace| readable.contains(&trace.destination)).map(Into::into).collect();
    answer(TracePage { items, last })
}

pub async fn tap(call: Call) -> Result {
    let query = TapQuery { seconds: call.query.size("seconds", 5, LONGEST_TAP_SECONDS)? };
    call.view().tap(query.seconds as u64 * 1000).await?;
    done()
}
