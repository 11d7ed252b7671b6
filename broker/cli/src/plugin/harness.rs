//! The arguments of `run` and `check` that choose a chain, and the place to try it out.

use super::{printable, rows};
use crate::remote::output;
use anyhow::{Context, Result, bail};
use clap::{ArgGroup, ValueEnum};
use serde_json::Value as Json;
use sluice_config::Loader;
use sluice_engine::{Attach, InterceptorSpec, Manifest, Module};
use sluice_message::Table;
use sluice_sandbox::Sandbox;
use sluice_testkit::tools::{Rows, Site};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// What a config calls the exchange that has no name.
pub const DEFAULT_EXCHANGE: &str = "amq.default";

#[derive(Clone, Default, clap::Args)]
#[group(skip)]
#[command(group(ArgGroup::new("in a vhost").multiple(true)))]
pub struct Args {
    /// The chain: bundled names or .wasm files, each perhaps followed by its config, as in: dedup '{ key = "body" }'
    #[arg(value_name = "PLUGIN", required_unless_present = "config", conflicts_with = "config")]
    pub chain: Vec<String>,
    /// Take the interceptors of a broker's config file instead
    #[arg(long, value_name = "FILE", group = "in a vhost")]
    pub config: Option<PathBuf>,
    /// The vhost of that file to take them from [default: /]
    #[arg(long, requires = "in a vhost")]
    pub vhost: Option<String>,
    /// What to attach the chain to [default: what each plugin's manifest suggests]
    #[arg(long, value_enum, conflicts_with = "config")]
    pub on: Option<Target>,
    /// The queue's name [default: test]
    #[arg(long, value_name = "NAME")]
    pub queue: Option<String>,
    /// The queue's arguments, as in: '{ x-max-length = 10 }'
    #[arg(long, value_name = "TABLE", value_parser = parse_table)]
    pub queue_arguments: Option<Json>,
    /// The name of the exchange that messages are sent to [default: test]
    #[arg(long, value_name = "NAME")]
    pub exchange: Option<String>,
    /// The exchange's type, which may be one that a plugin brings [default: fanout]
    #[arg(long, value_name = "TYPE")]
    pub exchange_type: Option<String>,
    /// The exchange's arguments
    #[arg(long, value_name = "TABLE", value_parser = parse_table)]
    pub exchange_arguments: Option<Json>,
    /// The user who sends and receives [default: guest]
    #[arg(long, value_name = "NAME")]
    pub user: Option<String>,
    /// Fill a table that the plugins read, from a file as `sluice plugin table load` takes it
    #[arg(long = "table", value_name = "NAME=FILE")]
    pub tables: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Target {
    Queue,
    Exchange,
    User,
}

/// An inline table as the config file has it, or a JSON object.
pub fn parse_table(text: &str) -> Result<Json> {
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
    pub fn load(&self, sandbox: &Sandbox) -> Result<Site> {
        let site = self.place(Site::default());
        let interceptors = match &self.config {
            Some(file) => {
                Loader::new(Some(file)).sandbox(sandbox.clone()).load()?.settings.interceptors_of(self.vhost())
            }
            None => self.listed(&site, sandbox)?,
        };
        Ok(Site { interceptors, tables: self.read_tables()?, ..site })
    }

    pub fn read_tables(&self) -> Result<Vec<(String, Rows)>> {
        let table = |given: &String| {
            let (name, file) = given.split_once('=').context("--table takes NAME=FILE")?;
            let rows = rows::read(file.as_ref())?.into_iter().map(|(key, value)| (key, output::text(&value)));
            Ok((name.into(), rows.collect()))
        };
        self.tables.iter().map(table).collect()
    }

    pub fn vhost(&self) -> &str {
        self.vhost.as_deref().unwrap_or("/")
    }

    /// The site, but for what these arguments say.
    pub fn place(&self, site: Site) -> Site {
        let given = self.clone();
        Site {
            user: given.user.unwrap_or(site.user),
            queue: given.queue.unwrap_or(site.queue),
            queue_arguments: given.queue_arguments.unwrap_or(site.queue_arguments),
            exchange: Some(given.exchange.unwrap_or(site.exchange))
                .filter(|name| name != DEFAULT_EXCHANGE)
                .unwrap_or_default(),
            exchange_type: given.exchange_type.unwrap_or(site.exchange_type),
            exchange_arguments: given.exchange_arguments.unwrap_or(site.exchange_arguments),
            ..site
        }
    }

    /// These arguments, as they would be typed.
    pub fn words(&self) -> Vec<String> {
        let options = [
            ("--config", self.config.as_ref().map(|file| file.display().to_string())),
            ("--vhost", self.vhost.clone()),
            ("--on", self.on.and_then(|target| target.to_possible_value()).map(|value| value.get_name().into())),
            ("--user", self.user.clone()),
            ("--exchange", self.exchange.clone()),
            ("--exchange-type", self.exchange_type.clone()),
            ("--exchange-arguments", self.exchange_arguments.as_ref().map(Json::to_string)),
            ("--queue", self.queue.clone()),
            ("--queue-arguments", self.queue_arguments.as_ref().map(Json::to_string)),
        ];
        let options = options.into_iter().filter_map(|(name, value)| Some(option(name, value?)));
        let tables = self.tables.iter().map(|table| option("--table", table.clone()));
        self.chain.iter().cloned().chain(options.chain(tables).flatten()).collect()
    }

    fn listed(&self, site: &Site, sandbox: &Sandbox) -> Result<Vec<InterceptorSpec>> {
        let mut interceptors = Vec::<InterceptorSpec>::new();
        let mut words = self.chain.iter().peekable();
        while let Some(word) = words.next() {
            let plugin = sandbox.load(word, Path::new(""))?;
            plugin.compile()?;
            let config = words.next_if(|word| word.trim_start().starts_with('{'));
            let config = config.map(|text| parse_table(text)).transpose()?;
            let mut spec = self.attach(site, plugin, config)?;
            if interceptors.iter().any(|earlier| earlier.name == spec.name) {
                spec.name = format!("{}-{}", spec.name, interceptors.len() + 1);
            }
            interceptors.push(spec);
        }
        Ok(interceptors)
    }

    fn attach(&self, site: &Site, module: Arc<dyn Module>, config: Option<Json>) -> Result<InterceptorSpec> {
        let manifest = module.manifest();
        let requested = manifest.exchange_types.iter().any(|kind| kind.name == site.exchange_type)
            || manifest.queue_arguments.iter().any(|name| site.queue_arguments.get(name).is_some());
        if requested && config.is_none() {
            return Ok(free_to_emit(module, Attach::OnRequest));
        }
        let mut spec = attached(site, module.clone(), self.on.unwrap_or_else(|| suggested(manifest)))?;
        match (config, manifest.config["examples"].get(0)) {
            (Some(config), _) => Loader::new(None).configure(&mut spec, &config)?,
            (None, Some(example)) => output::warn(&format!(
                "{} has no config, so it takes its manifest's example: {}",
                spec.name,
                printable(&example.to_string())
            )),
            (None, None) => {}
        }
        Ok(spec)
    }
}

/// An option with its value, in a form that a leading dash does not spoil.
pub fn option(name: &str, value: String) -> Vec<String> {
    if value.starts_with('-') { vec![format!("{name}={value}")] } else { vec![name.into(), value] }
}

fn free_to_emit(module: Arc<dyn Module>, attach: Attach) -> InterceptorSpec {
    InterceptorSpec {
        emit_to: vec!["*".into()],
        ..InterceptorSpec::new(module.manifest().name.clone(), module, attach)
    }
}

/// The module at a part of the site, with its manifest's example as its config.
pub fn attached(site: &Site, module: Arc<dyn Module>, target: Target) -> Result<InterceptorSpec> {
    let attach = match target {
        // `check` adds queues, whose names start with the first one's.
        Target::Queue => Attach::Queues(vec![format!("{}*", site.queue)]),
        Target::Exchange if site.exchange.is_empty() => Attach::Exchanges(vec![DEFAULT_EXCHANGE.into()]),
        Target::Exchange => Attach::Exchanges(vec![site.exchange.clone()]),
        Target::User => Attach::Users(vec![site.user.clone()]),
    };
    let example = module.manifest().config["examples"].get(0).map(to_table).transpose()?;
    Ok(InterceptorSpec { config: Some(example.unwrap_or_default()), ..free_to_emit(module, attach) })
}

impl Target {
    pub fn takes(self, manifest: &Manifest) -> bool {
        let kind = match self {
            Self::Queue => "queues",
            Self::Exchange => "exchanges",
            Self::User => "users",
        };
        manifest.attaches.is_empty() || manifest.attaches.iter().any(|allowed| allowed == kind)
    }
}

/// The first place that the manifest allows, and where one of its hooks runs.
pub fn suggested(manifest: &Manifest) -> Target {
    let has_any = |hooks: &[&str]| manifest.hooks.iter().any(|hook| hooks.contains(&hook.as_str()));
    let wanted = [
        (Target::Queue, has_any(&["enqueue", "place", "remove", "restore"])),
        (Target::User, has_any(&["connect", "disconnect", "commit", "rollback"])),
        (Target::Exchange, has_any(&["publish"])),
    ];
    let allowed = Vec::from_iter(wanted.into_iter().filter(|(target, _)| target.takes(manifest)));
    let fallback = allowed.iter().find(|(target, _)| *target != Target::User).or(allowed.first());
    allowed.iter().find(|(_, fits)| *fits).or(fallback).map_or(Target::Queue, |(target, _)| *target)
}
