//! Plugins as the engine sees them: a manifest, and something to call.

use super::Secrets;
use serde::{Deserialize, Serialize};
use sluice_abi::{Hook, Host};
use sluice_message::Table;
use std::sync::Arc;

/// A plugin's code.
pub trait Module: Send + Sync {
    fn manifest(&self) -> &Manifest;
    /// Differs whenever the code does.
    fn digest(&self) -> &str;
    /// A fresh instance. The engine makes one for each interceptor when it is first needed, and again after a trap.
    fn instantiate(&self, limits: &Limits) -> Result<Box<dyn Guest>, String>;
}

/// An instance of a module.
pub trait Guest: Send {
    /// Runs an export for the destination in `slot`, on at most `fuel`.
    fn call(&mut self, export: Export, slot: u32, fuel: u64, host: &mut dyn Host) -> CallResult;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Export {
    Configure,
    Forget,
    Hook(Hook),
}

/// How a call ended.
// The two numbers are kept apart. Side by side they would be read as one, which stalls until both writes are done.
#[repr(C)]
#[derive(Clone, Debug, Default)]
pub struct CallResult {
    pub fuel: u64,
    /// Why the guest did not return, also after a [`Stop`](sluice_abi::Stop). It is then never called again.
    pub trap: Option<String>,
    /// Real time, which may be an estimate. The engine has no clock of its own to share its time out by.
    pub elapsed_ns: u64,
    /// The guest returned, but only on its reserve of fuel, which is for what it sets up on first use. The caller takes
    /// the call's effects back, and at once makes it again. That call has no reserve.
    pub warmed_up: bool,
}

/// What a module says of itself. Fields that this version does not know are ignored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Manifest {
    pub abi: u32,
    pub name: String,
    pub version: String,
    pub description: String,
    /// A JSON Schema of the `config` table.
    pub config: serde_json::Value,
    /// The names of the hooks that it exports.
    pub hooks: Vec<String>,
    /// Those of them that read bodies. Their fuel grows with the body's size.
    pub reads_body: Vec<String>,
    /// Any of `queues`, `exchanges` and `users`; empty for all three.
    pub attaches: Vec<String>,
    /// A queue with one of these arguments, unless it is `false`, switches the plugin on.
    pub queue_arguments: Vec<String>,
    /// An exchange of one of these types switches the plugin on.
    pub exchange_types: Vec<ExchangeType>,
    /// What only one interceptor of a chain can do, in words: "chooses the consumer".
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sole: Vec<String>,
    /// The format of its state. State of another version is migrated before the module serves.
    #[serde(skip_serializing_if = "is_zero")]
    pub state_version: u32,
    /// What its state holds, for people to read. The first whose key fits counts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub state: Vec<StateShape>,
    /// The operator's tables that it reads.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tables: Vec<String>,
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StateShape {
    /// A pattern, in which `*` matches any characters.
    pub key: String,
    /// How the values under such keys are laid out. The ABI's page lists the shapes.
    pub value: serde_json::Value,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ExchangeType {
    pub name: String,
    /// How it routes unless the plugin chooses: `direct`, `fanout`, `topic` or `headers`; or `argument:NAME` for
    /// the one of those that the exchange's argument `NAME` gives.
    pub routes_as: String,
}

/// A module with its settings, ready to attach.
#[derive(Clone)]
pub struct InterceptorSpec {
    /// Unique in the vhost. By convention, one that clients switch on is `auto:` and the plugin's name.
    pub name: String,
    pub module: Arc<dyn Module>,
    pub attach: Attach,
    /// `None` only with [`Attach::OnRequest`].
    pub config: Option<Table>,
    /// What of the config must never be shown.
    pub secrets: Secrets,
    pub on_failure: OnFailure,
    /// Verdicts, edits and emits are traced but not applied.
    pub observe: bool,
    pub limits: Limits,
    /// Where else it may send: `queue:PATTERN`, `exchange:PATTERN`, or a bare pattern for both.
    pub emit_to: Vec<String>,
    /// Takes over the state of the interceptor that had this name.
    pub renamed_from: Option<String>,
    /// The version before this one. If a start finds the state still in that one's format, that one serves until the
    /// state is migrated, and goes on if that fails.
    pub previous: Option<Arc<InterceptorSpec>>,
    /// Runs beside it, wherever it is attached and under its name, and decides nothing.
    pub shadow: Option<Arc<InterceptorSpec>>,
    /// State of another version is dropped, not migrated.
    pub discard_state: bool,
    /// It has passed [`check_interceptor`](crate::check_interceptor), so the vhost's thread need not run that.
    pub checked: bool,
}

impl InterceptorSpec {
    /// With an empty config, and defaults for the rest.
    pub fn new(name: impl Into<String>, module: Arc<dyn Module>, attach: Attach) -> Self {
        Self {
            name: name.into(),
            module,
            config: (attach != Attach::OnRequest).then(Table::new),
            secrets: Secrets::default(),
            attach,
            on_failure: OnFailure::default(),
            observe: false,
            limits: Limits::default(),
            emit_to: Vec::new(),
            renamed_from: None,
            previous: None,
            shadow: None,
            discard_state: false,
            checked: false,
        }
    }

    /// The version of the format in which it keeps its state.
    pub fn state_version(&self) -> u32 {
        self.module.manifest().state_version
    }

    /// Whether an instance of the one would do for the other.
    pub(crate) fn runs_as(&self, other: &Self) -> bool {
        self.module.digest() == other.module.digest()
            && (&self.config, &self.limits, self.observe) == (&other.config, &other.limits, other.observe)
    }

    pub(crate) fn error(&self, setting: Option<String>, text: String) -> SettingError {
        SettingError { interceptor: self.name.clone(), setting, text }
    }
}

/// How far the latest set of interceptors is from serving.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rollout {
    Done,
    /// So many entries of state have been migrated for it.
    Preparing {
        done: u64,
        total: u64,
    },
    /// The set before it goes on, with its state whole.
    Failed(SettingError),
}

/// Where an interceptor runs. In a pattern, `*` matches any characters. The default exchange is `amq.default`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Attach {
    Queues(Vec<String>),
    Exchanges(Vec<String>),
    Users(Vec<String>),
    /// Wherever a client asks, by a queue argument or an exchange type of the manifest.
    OnRequest,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnFailure {
    #[default]
    Refuse,
    Park,
    Skip,
}

/// What one interceptor may use.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    /// For each call.
    pub fuel: u64,
    /// Added for each byte of the body, in a hook that reads bodies.
    pub fuel_per_byte: u64,
    /// The most for any call, and what building a destination's value gets.
    pub max_fuel: u64,
    pub memory_bytes: usize,
    /// State and timers, for each destination.
    pub state_bytes: usize,
    /// Messages emitted by one call.
    pub emits: u32,
    /// How many emits deep a message may be.
    pub emit_depth: u32,
    pub logs_per_second: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            fuel: 2_000_000,
            fuel_per_byte: 1_000,
            max_fuel: 500_000_000,
            memory_bytes: 64 << 20,
            state_bytes: 64 << 20,
            emits: 64,
            emit_depth: 8,
            logs_per_second: 20,
        }
    }
}

/// An interceptor that cannot run with its settings.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("interceptor \"{interceptor}\": {text}")]
pub struct SettingError {
    pub interceptor: String,
    /// The key within `config` that is at fault, with dots between the levels, if the plugin named one.
    pub setting: Option<String>,
    pub text: String,
}
