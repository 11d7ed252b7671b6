//! What became of messages, and why.

use super::{answer, destination::Destination};
use crate::call::{Call, Query, destination, done};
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
    /// The oldest after this number; without it, the newest
    after: Option<u64>,
    /// The most traces
    #[param(required = false, minimum = 1, maximum = 1000, default = 100)]
    limit: usize,
    /// Also the routine steps that a tap recorded
    #[param(required = false)]
    everything: bool,
}

impl<'a> TraceFilter<'a> {
    fn read(query: &'a Query) -> Result<Self> {
        let [queue, exchange, user, interceptor, message] =
            ["queue", "exchange", "user", "interceptor", "message"].map(|name| query.text(name));
        let (after, limit) = (query.number("after")?, query.size("limit", 100, MAX_PAGE_ITEMS)?);
        Ok(Self { queue, exchange, user, interceptor, message, after, limit, everything: query.flag("everything")? })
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
