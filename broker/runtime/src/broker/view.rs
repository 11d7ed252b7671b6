//! An engine's views, as queries that can travel to its thread, or to its node.

use crate::{Broker, Error, vhost::VhostExecutor};
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sluice_engine::{Binding, ClientId, ConsumerInfo, Destination, Engine, ExchangeInfo, InterceptorInfo, Policy};
use sluice_engine::{QueueInfo, QueueStats, SessionInfo, ShadowDiff, StageInfo, StateEntry, Totals, Trace, TraceQuery};
use std::sync::Arc;

/// Looks into one vhost, wherever it runs. Each method is the [`Engine`]'s of that name, and checks no rights.
#[derive(Clone)]
pub struct View {
    pub(crate) broker: Broker,
    pub(crate) vhost: String,
}

macro_rules! views {
    ($engine:ident; $($(#[$doc:meta])* $variant:ident $method:ident($($argument:ident: $type:ty),*) -> $answer:ty = $body:expr;)*) => {
        #[derive(Clone, Debug, Serialize, Deserialize)]
        pub enum ViewQuery { $($variant { $($argument: $type),* }),* }

        #[derive(Debug, Serialize, Deserialize)]
        pub enum Answer { $($variant(Box<$answer>)),* }

        impl ViewQuery {
            fn answer(self, $engine: &mut Engine) -> Answer {
                match self { $(Self::$variant { $($argument),* } => Answer::$variant(Box::new($body))),* }
            }
        }

        impl View {$(
            $(#[$doc])*
            pub async fn $method(&self, $($argument: $type),*) -> Result<$answer, Error> {
                match self.broker.ask(&self.vhost, ViewQuery::$variant { $($argument),* }).await? {
                    Answer::$variant(answer) => Ok(*answer),
                    _ => Err(Error::Unavailable("the vhost answered another question".into())),
                }
            }
        )*}
    };
}

impl ViewQuery {
    pub(crate) async fn put_to(self, executor: &VhostExecutor) -> Result<Answer, Error> {
        let Self::Traces { query } = self else { return executor.run(|engine| self.answer(engine)).await };
        // A search may read the whole history, which no client should wait for.
        let search = executor.run(move |engine| engine.search_traces(&query)).await?;
        let traces = tokio::task::spawn_blocking(|| search.run()).await;
        Ok(Answer::Traces(traces.map_err(|error| Error::Unavailable(format!("the search failed: {error}")))?.into()))
    }
}

views! { engine;
    Totals totals() -> Totals = engine.totals();
    Queue queue(name: String) -> Option<QueueInfo> = engine.queue(&name);
    /// Those of the named queues that exist, or with `None` all of them.
    Queues queues(names: Option<Vec<String>>) -> Vec<QueueInfo> = match names {
        Some(names) => names.iter().filter_map(|name| engine.queue(name)).collect(),
        None => engine.queue_stats().iter().filter_map(|(name, _)| engine.queue(name)).collect(),
    };
    QueueStats queue_stats() -> Vec<(Arc<str>, QueueStats)> = engine.queue_stats();
    Exchanges exchanges() -> Vec<ExchangeInfo> = engine.exchanges();
    Exchange exchange(name: String) -> Option<ExchangeInfo> = engine.exchange(&name);
    Bindings bindings(source: Option<String>, destination: Option<Destination>) -> Vec<Binding> =
        engine.bindings(source.as_deref(), destination.as_ref());
    Policies policies() -> Vec<Policy> = engine.policies();
    Consumers consumers(queue: Option<String>) -> Vec<ConsumerInfo> = engine.consumers(queue.as_deref());
    Sessions sessions(client: Option<ClientId>) -> Vec<SessionInfo> = engine.sessions(client);
    Interceptors interceptors() -> Vec<InterceptorInfo> = engine.interceptors();
    Stages stages(interceptor: Option<String>, destination: Option<Destination>) -> Vec<StageInfo> =
        engine.stages(interceptor.as_deref(), destination.as_ref());
    State state(interceptor: String, destination: Destination, prefix: Bytes, after: Option<Bytes>, limit: usize)
        -> Vec<StateEntry> = engine.state(&interceptor, &destination, &prefix, after.as_deref(), limit);
    Traces traces(query: TraceQuery) -> Vec<Trace> = engine.traces(&query);
    Table table(interceptor: String, table: String, after: Option<String>, limit: usize) -> Vec<(String, String)> =
        engine.table(&interceptor, &table, after.as_deref(), limit);
    Diff diff(interceptor: String) -> Option<ShadowDiff> = engine.diff(&interceptor);
    Tap tap(span_ms: u64) -> () = engine.tap(span_ms);
}
