//! Where `run` and `check` try plugins out: an exchange and a queue behind it, in an engine of their own.

use super::printable;
use super::probe::{Probe, Sightings};
use crate::remote::output;
use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Value as Json, json};
use sluice_engine::{Attach, InterceptorSpec, Manifest, Module};
use sluice_message::Table;
use sluice_sandbox::Sandbox;
use sluice_testkit::{TestBroker, TestPlugin};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The user who sends and receives.
const USER: &str = "guest";

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The chain: bundled names or .wasm files, each perhaps followed by its config, as in: dedup '{ key = "body" }'
    #[arg(value_name = "PLUGIN", required_unless_present = "config", conflicts_with = "config")]
    chain: Vec<String>,
    /// Take the interceptors of a broker's config file instead
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The vhost of that file to take them from
    #[arg(long, default_value = "/", requires = "config")]
    vhost: String,
    /// What to attach the chain to [default: what each plugin's manifest suggests]
    #[arg(long, value_enum, conflicts_with = "config")]
    on: Option<Target>,
    /// The queue's name
    #[arg(long, default_value = "test", value_name = "NAME")]
    queue: String,
    /// The queue's arguments, as in: '{ x-max-length = 10 }'
    #[arg(long, default_value = "{}", value_name = "TABLE", value_parser = parse_table)]
    queue_arguments: Json,
    /// The name of the exchange that messages are sent to
    #[arg(long, default_value = "test", value_name = "NAME")]
    exchange: String,
    /// The exchange's type, which may be one that a plugin brings
    #[arg(long, default_value = "fanout", value_name = "TYPE")]
    exchange_type: String,
    /// The exchange's arguments
    #[arg(long, default_value = "{}", value_name = "TABLE", value_parser = parse_table)]
    exchange_arguments: Json,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Target {
    Queue,
    Exchange,
    User,
}

pub struct Harness {
    pub interceptors: Vec<InterceptorSpec>,
    pub queue: String,
    pub queue_arguments: Json,
    pub exchange: String,
    exchange_type: String,
    exchange_arguments: Json,
}

/// An inline table as the config file has it, or a JSON object.
fn parse_table(text: &str) -> Result<Json> {
    let json = match (serde_json::from_str(text), text.trim().parse::<toml::Value>()) {
        (Ok(json), _) => json,
        (_, Ok(value)) => serde_json::to_value(value)?,
        (_, Err(error)) => bail!("{text} is not a table such as {{ key = \"body\" }}: {}", error.message()),
    };
    to_table(&json).map(|_| json)
}

fn to_table(json: &Json) -> Result<Table> {
    Ok(Table::from_json(json.as_object().context("expected a table, such as { key = \"body\" }")?)?)
}

impl Args {
    /// Loads and compiles the plugins.
    pub fn load(self) -> Result<Harness> {
        let interceptors = match &self.config {
            Some(file) => sluice_config::Config::load(Some(file))?.settings.interceptors_of(&self.vhost),
            None => self.listed(&Sandbox::new(None))?,
        };
        let Self { queue, queue_arguments, exchange, exchange_type, exchange_arguments, .. } = self;
        Ok(Harness { interceptors, queue, queue_arguments, exchange, exchange_type, exchange_arguments })
    }

    fn listed(&self, sandbox: &Sandbox) -> Result<Vec<InterceptorSpec>> {
        let mut interceptors = Vec::<InterceptorSpec>::new();
        let mut words = self.chain.iter().peekable();
        while let Some(word) = words.next() {
            let plugin = sandbox.load(word, Path::new(""))?;
            plugin.compile()?;
            let config = words.next_if(|word| word.trim_start().starts_with('{'));
            let config = config.map(|text| to_table(&parse_table(text)?)).transpose()?;
            let mut spec = self.attach(plugin, config)?;
            if interceptors.iter().any(|earlier| earlier.name == spec.name) {
                spec.name = format!("{}-{}", spec.name, interceptors.len() + 1);
            }
            interceptors.push(spec);
        }
        Ok(interceptors)
    }

    fn attach(&self, module: Arc<dyn Module>, config: Option<Table>) -> Result<InterceptorSpec> {
        let manifest = module.manifest();
        let requested = manifest.exchange_types.iter().any(|kind| kind.name == self.exchange_type)
            || manifest.queue_arguments.iter().any(|name| self.queue_arguments.get(name).is_some());
        let attach = match self.on.unwrap_or_else(|| suggested(manifest)) {
            _ if requested && config.is_none() => Attach::OnRequest,
            // `check` adds queues, whose names start with the first one's.
            Target::Queue => Attach::Queues(vec![format!("{}*", self.queue)]),
            Target::Exchange => Attach::Exchanges(vec![self.exchange.clone()]),
            Target::User => Attach::Users(vec![USER.into()]),
        };
        let mut spec = InterceptorSpec::new(manifest.name.clone(), module.clone(), attach);
        spec.emit_to = vec!["*".into()];
        match (config, manifest.config["examples"].get(0)) {
            (Some(config), _) => spec.config = Some(config),
            (None, Some(example)) if spec.attach != Attach::OnRequest => {
                output::warn(&format!(
                    "{} has no config, so it takes its manifest's example: {}",
                    spec.name,
                    printable(&example.to_string())
                ));
                spec.config = Some(to_table(example)?);
            }
            (None, _) => {}
        }
        Ok(spec)
    }
}

/// The first place that the manifest allows, and where one of its hooks runs.
fn suggested(manifest: &Manifest) -> Target {
    let allows = |kind: &str| manifest.attaches.is_empty() || manifest.attaches.iter().any(|allowed| allowed == kind);
    let has_any = |hooks: &[&str]| manifest.hooks.iter().any(|hook| hooks.contains(&hook.as_str()));
    let wanted = [
        ("queues", Target::Queue, has_any(&["enqueue", "remove", "restore"])),
        ("users", Target::User, has_any(&["connect", "disconnect", "commit", "rollback"])),
        ("exchanges", Target::Exchange, has_any(&["publish"])),
    ];
    let allowed = Vec::from_iter(wanted.into_iter().filter(|(kind, ..)| allows(kind)));
    let fallback = allowed.iter().find(|(kind, ..)| *kind != "users").or(allowed.first());
    allowed.iter().find(|(.., fits)| *fits).or(fallback).map_or(Target::Queue, |(_, target, _)| *target)
}

impl Harness {
    /// The interceptors, each under a probe.
    pub fn chain(&self, sightings: &Sightings) -> Vec<TestPlugin> {
        let probed = |spec: &InterceptorSpec| {
            let (inner, interceptor, sightings) = (spec.module.clone(), spec.name.clone(), sightings.clone());
            let module = Arc::new(Probe { inner, interceptor, sightings });
            TestPlugin::from_spec(InterceptorSpec { module, ..spec.clone() })
        };
        self.interceptors.iter().map(probed).collect()
    }

    /// A fresh broker with the exchange and the queue, not yet bound.
    pub fn start(&self, sightings: &Sightings) -> Result<TestBroker> {
        let mut broker = TestBroker::try_with(self.chain(sightings))?.quiet();
        broker.log_in(USER).context("cannot connect")?;
        if broker.engine().exchange(&self.exchange).is_none() {
            let declared =
                broker.declare_exchange(&self.exchange, &self.exchange_type, self.exchange_arguments.clone());
            declared.context("cannot declare the exchange")?;
        }
        broker.declare_queue(&self.queue, self.queue_arguments.clone()).context("cannot declare the queue")?;
        let idle = broker.engine().stages(None, None).is_empty();
        let no_chain = || anyhow!("no interceptor is attached there; name its place with --queue or --exchange");
        if idle { Err(no_chain()) } else { Ok(broker) }
    }

    /// The config of every interceptor, and the destinations' arguments.
    pub fn settings(&self) -> Json {
        let configs =
            Json::from_iter(self.interceptors.iter().filter_map(|spec| spec.config.as_ref()).map(Table::to_json));
        json!([configs, self.queue_arguments, self.exchange_arguments])
    }
}
