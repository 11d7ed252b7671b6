//! Where plugins are tried out: a user who sends to an exchange, and a queue behind it, in an engine of their own.

use crate::probe::{Probe, Sightings, stated};
use crate::{Json, Refused, TestBroker, TestPlugin, json};
use sluice_engine::{Destination, InterceptorSpec, Request};
use sluice_message::Table;
use std::sync::Arc;

#[doc(hidden)]
pub type Rows = Vec<(String, String)>;

#[derive(Clone)]
#[doc(hidden)]
pub struct Site {
    pub interceptors: Vec<InterceptorSpec>,
    pub user: String,
    pub queue: String,
    pub queue_arguments: Json,
    /// Empty for the default exchange.
    pub exchange: String,
    pub exchange_type: String,
    pub exchange_arguments: Json,
    /// What a config declares beside these: first policies, then exchanges and queues, then bindings.
    pub surroundings: Vec<Request>,
    /// The operator's tables by name, each with its rows.
    pub tables: Vec<(String, Rows)>,
}

impl Default for Site {
    fn default() -> Self {
        Self {
            interceptors: Vec::new(),
            user: "guest".into(),
            queue: "test".into(),
            queue_arguments: json!({}),
            exchange: "test".into(),
            exchange_type: "fanout".into(),
            exchange_arguments: json!({}),
            surroundings: Vec::new(),
            tables: Vec::new(),
        }
    }
}

fn cannot(what: &str) -> impl FnOnce(Refused) -> Refused {
    move |refused| Refused::of(format!("cannot {what}: {refused}"))
}

#[doc(hidden)]
impl Site {
    /// The interceptors, each under a probe.
    pub(crate) fn probed(&self, sightings: &Sightings) -> Vec<TestPlugin> {
        let probed = |spec: &InterceptorSpec| {
            let (inner, interceptor, sightings) = (spec.module.clone(), spec.name.clone(), sightings.clone());
            let module = Arc::new(Probe { inner, interceptor, states_invariants: !stated(spec).is_empty(), sightings });
            TestPlugin(InterceptorSpec { module, ..spec.clone() })
        };
        self.interceptors.iter().map(probed).collect()
    }

    /// A fresh broker with the exchange and the queue, not yet bound.
    pub fn start(&self, sightings: &Sightings) -> Result<TestBroker, Refused> {
        let broker = self.declare(sightings)?;
        if self.chains_in(&broker).is_empty() {
            return Err(Refused::of("no interceptor is attached there; name its place with --queue or --exchange"));
        }
        Ok(broker)
    }

    fn declare(&self, sightings: &Sightings) -> Result<TestBroker, Refused> {
        let mut broker = TestBroker::try_with(self.probed(sightings))?.quiet();
        broker.log_in(&self.user).map_err(cannot("connect"))?;
        for (table, rows) in &self.tables {
            let rows = Vec::from_iter(rows.iter().cloned().map(|(key, value)| (key, Some(value))));
            broker.edit_table(table, &rows).map_err(cannot("fill the table"))?;
        }
        if !self.exchange.is_empty() && broker.engine().exchange(&self.exchange).is_none() {
            let declared =
                broker.declare_exchange(&self.exchange, &self.exchange_type, self.exchange_arguments.clone());
            declared.map_err(cannot("declare the exchange"))?;
        }
        broker.declare_queue(&self.queue, self.queue_arguments.clone()).map_err(cannot("declare the queue"))?;
        // A plugin may refuse any of these to this user.
        self.surroundings.iter().for_each(|request| _ = broker.ask(request.clone()));
        Ok(broker)
    }

    /// The interceptors that a message meets here, by destination.
    pub fn chains(&self) -> Result<Vec<(Destination, Vec<String>)>, Refused> {
        Ok(self.chains_in(&self.declare(&Sightings::default())?))
    }

    fn chains_in(&self, broker: &TestBroker) -> Vec<(Destination, Vec<String>)> {
        let way = [
            Destination::User(self.user.clone()),
            Destination::Exchange(self.exchange.clone()),
            Destination::Queue(self.queue.clone()),
        ];
        let chain = |destination| {
            let stages = broker.engine().stages(None, Some(&destination));
            (destination, Vec::from_iter(stages.into_iter().map(|stage| stage.interceptor)))
        };
        way.into_iter().map(chain).filter(|(_, chain)| !chain.is_empty()).collect()
    }

    /// As in: `dedup, delay on the queue "orders"`.
    pub fn describe(&self) -> Result<String, Refused> {
        let part = |(destination, chain): (Destination, Vec<String>)| {
            let place = match destination {
                Destination::User(name) => format!("the user {name:?}"),
                Destination::Exchange(name) => format!("the exchange {name:?}"),
                Destination::Queue(name) => format!("the queue {name:?}"),
            };
            format!("{} on {place}", chain.join(", "))
        };
        Ok(Vec::from_iter(self.chains()?.into_iter().map(part)).join("; then "))
    }

    /// The config of every interceptor on a message's way, and the destinations' arguments.
    pub(crate) fn settings(&self) -> Result<Json, Refused> {
        let names = Vec::from_iter(self.chains()?.into_iter().flat_map(|(_, chain)| chain));
        let specs = self.interceptors.iter().filter(|spec| names.contains(&spec.name));
        let configs = Json::from_iter(specs.filter_map(|spec| spec.config.as_ref()).map(Table::to_json));
        Ok(json!([configs, self.queue_arguments, self.exchange_arguments]))
    }
}
