//! Interceptors, and the chains that they make.

use super::{answer, destination::Destination};
use crate::call::{Call, done};
use crate::problem::{Problem, Result};
use serde::Serialize;
use serde_json::Value;
use sluice_abi::Verdict;
use sluice_engine::limits::MAX_PAGE_ITEMS;
use sluice_engine::{AdminRequest, Attach, InterceptorInfo, Limits, LogLine, OnFailure, StageInfo, StageStats};
use sluice_runtime::Broker;
use std::{cmp::Reverse, collections::BTreeMap};
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
struct Stats {
    calls: u64,
    failures: u64,
    fuel: u64,
    elapsed_ns: u64,
    edits: u64,
    emits: u64,
    verdicts: BTreeMap<&'static str, u64>,
}

impl From<&StageStats> for Stats {
    fn from(&StageStats { calls, failures, fuel, elapsed_ns, edits, emits, verdicts }: &StageStats) -> Self {
        let verdicts = Verdict::ALL.iter().map(|verdict| (verdict.name(), verdicts[*verdict as usize])).collect();
        Self { calls, failures, fuel, elapsed_ns, edits, emits, verdicts }
    }
}

/// An interceptor at one destination.
#[derive(Serialize, ToSchema)]
struct Stage {
    interceptor: String,
    destination: Destination,
    /// False where only its state is left
    attached: bool,
    observe: bool,
    stats: Stats,
    keys: u64,
    /// The format that its state is in
    state_version: u32,
    state_entries: u64,
    state_bytes: u64,
    timers: u64,
}

impl From<&StageInfo> for Stage {
    fn from(stage: &StageInfo) -> Self {
        let StageInfo { attached, observe, keys, state_version, state_entries, state_bytes, timers, .. } = *stage;
        let (interceptor, destination) = (stage.interceptor.clone(), (&stage.destination).into());
        let stats = (&stage.stats).into();
        Self {
            interceptor,
            destination,
            attached,
            observe,
            stats,
            keys,
            state_version,
            state_entries,
            state_bytes,
            timers,
        }
    }
}

/// A chain lists its stages in the order in which they run.
#[derive(Serialize, ToSchema)]
pub struct ChainStage {
    #[serde(flatten)]
    stage: Stage,
    plugin: Option<PluginHooks>,
    paused: bool,
}

#[derive(Serialize, ToSchema)]
struct PluginHooks {
    name: String,
    hooks: Vec<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Interceptor {
    name: String,
    vhost: String,
    /// `config`, `deployed`, or `client` for one that clients switch on
    source: &'static str,
    /// The number of a deployed one's current version
    version: Option<u32>,
    paused: bool,
    /// Messages that wait in front of it, while it is paused or its state is prepared
    held_back: u64,
    attach: Attachment,
    plugin: Plugin,
    /// `refuse`, `park` or `skip`
    #[schema(value_type = String)]
    on_failure: OnFailure,
    observe: bool,
    destinations: u64,
    stats: Stats,
    /// The plugin's own
    counters: BTreeMap<String, u64>,
}

#[derive(Serialize, ToSchema)]
struct Attachment {
    /// `queues`, `exchanges`, `users` or `on_request`
    kind: &'static str,
    patterns: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct Plugin {
    name: String,
    version: String,
    description: String,
    digest: String,
    hooks: Vec<String>,
    queue_arguments: Vec<String>,
    exchange_types: Vec<String>,
}

impl Interceptor {
    fn new(broker: &Broker, vhost: &str, info: InterceptorInfo) -> Self {
        let directory = broker.directory();
        let (source, version) = match directory.deployments(vhost).all().find(|it| it.name == info.name) {
            _ if info.attach == Attach::OnRequest => ("client", None),
            Some(it) if !broker.settings().configured_names(vhost).contains(&&*it.name) => {
                ("deployed", Some(it.current))
            }
            _ => ("config", None),
        };
        let (kind, patterns) = match info.attach {
            Attach::Queues(patterns) => ("queues", patterns),
            Attach::Exchanges(patterns) => ("exchanges", patterns),
            Attach::Users(patterns) => ("users", patterns),
            Attach::OnRequest => ("on_request", Vec::new()),
        };
        let manifest = info.manifest;
        Self {
            name: info.name,
            vhost: vhost.into(),
            source,
            version,
            paused: info.paused,
            held_back: info.held_back,
            attach: Attachment { kind, patterns },
            plugin: Plugin {
                name: manifest.name,
                version: manifest.version,
                description: manifest.description,
                digest: info.digest,
                hooks: manifest.hooks,
                queue_arguments: manifest.queue_arguments,
                exchange_types: manifest.exchange_types.into_iter().map(|kind| kind.name).collect(),
            },
            on_failure: info.on_failure,
            observe: info.observe,
            destinations: info.destinations,
            stats: (&info.stats).into(),
            counters: info.counters.into_iter().collect(),
        }
    }
}

#[derive(Serialize, ToSchema)]
pub struct InterceptorDetails {
    /// Only for administrators
    #[schema(value_type = Option<Object>)]
    config: Option<Value>,
    /// A JSON Schema
    config_schema: Value,
    #[schema(value_type = BTreeMap<String, u64>)]
    limits: Limits,
    emit_to: Vec<String>,
    /// The busiest 1,000
    stages: Vec<Stage>,
    log: Vec<LogEntry>,
    #[serde(flatten)]
    interceptor: Interceptor,
}

#[derive(Serialize, ToSchema)]
pub(super) struct LogEntry {
    /// Milliseconds since 1970
    at: u64,
    level: String,
    destination: Option<Destination>,
    text: String,
}

impl From<&LogLine> for LogEntry {
    fn from(line: &LogLine) -> Self {
        let destination = line.destination.as_ref().map(Into::into);
        Self { at: line.at, level: line.level.clone(), destination, text: line.text.clone() }
    }
}

/// The path's interceptor.
pub(super) async fn find(call: &Call) -> Result<InterceptorInfo> {
    let name = call.path("interceptor");
    let info = call.view().interceptors().await?.into_iter().find(|info| info.name == name);
    info.ok_or_else(|| Problem::missing("interceptor", name))
}

pub async fn list(call: Call) -> Result {
    let all = call.gather(async |view| view.interceptors().await).await?.into_iter();
    let broker = call.broker();
    let all = all.flat_map(|(vhost, infos)| infos.into_iter().map(move |info| Interceptor::new(broker, &vhost, info)));
    answer(all.collect::<Vec<_>>())
}

pub async fn get(call: Call) -> Result {
    let (info, readable) = (find(&call).await?, call.rights.readable(call.vhost()));
    let mut stages = call.view().stages(Some(info.name.clone()), None).await?;
    stages.sort_by_key(|stage| Reverse(stage.stats.calls));

    let is_administrator = call.rights.is_administrator();
    let may_read = |line: &&LogLine| line.destination.as_ref().map_or(is_administrator, |at| readable.contains(at));
    answer(InterceptorDetails {
        // An operator may have put secrets there.
        config: info.config.as_ref().filter(|_| is_administrator).map(|config| config.to_json()),
        config_schema: info.manifest.config.clone(),
        limits: info.limits.clone(),
        emit_to: info.emit_to.clone(),
        stages: stages.iter().take(MAX_PAGE_ITEMS).map(Into::into).collect(),
        log: info.log.iter().filter(may_read).map(Into::into).collect(),
        interceptor: Interceptor::new(call.broker(), call.vhost(), info),
    })
}

async fn set_paused(call: &Call, paused: bool) -> Result {
    call.admin_as_broker(AdminRequest::Pause { interceptor: call.path("interceptor").into(), paused }).await?;
    done()
}

pub async fn pause(call: Call) -> Result {
    set_paused(&call, true).await
}

pub async fn resume(call: Call) -> Result {
    set_paused(&call, false).await
}

pub async fn chain(call: Call) -> Result {
    let stages = call.view().stages(None, Some(call.destination()?)).await?;
    let interceptors = if stages.is_empty() { Vec::new() } else { call.view().interceptors().await? };
    let show = |stage: &StageInfo| {
        let info = interceptors.iter().find(|info| info.name == stage.interceptor);
        let plugin = info.map(|it| PluginHooks { name: it.manifest.name.clone(), hooks: it.manifest.hooks.clone() });
        ChainStage { stage: stage.into(), plugin, paused: info.is_some_and(|it| it.paused) }
    };
    answer(stages.iter().map(show).collect::<Vec<_>>())
}
