//! Sluice's config file, with the environment's overrides.
//!
//! A [`Loader`] reads the file into a [`Config`]. Every [`Error`] names the line at fault.

mod access;
mod blame;
mod bridges;
mod cluster;
mod deployed;
mod document;
mod endpoints;
mod error;
mod interceptors;
mod limits;
mod log;
mod login;
mod network;
mod plugin_secrets;
mod secret;
mod topology;
mod traces;
mod unique;

pub use document::parse_size;
pub use error::Error;
pub use log::{Log, LogFormat};
pub use network::{Listen, Protocol};

use document::{Data, Section, SpannedValue};
use sluice_engine::InterceptorSpec;
use sluice_net::TlsFiles;
use sluice_runtime::{Broker, Product, Settings};
use sluice_sandbox::Sandbox;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The format that this release reads. A file without `version` has the first.
const VERSION: i64 = 1;

const KEYS: &[&str] = &[
    "version",
    "data_dir",
    "announce_as",
    "listen",
    "tls",
    "websocket",
    "limits",
    "watermarks",
    "log",
    "history",
    "tracing",
    "audit",
    "oauth",
    "ldap",
    "cluster",
    "user",
    "vhost",
    "permission",
    "topic_permission",
    "queue",
    "exchange",
    "binding",
    "policy",
    "operator_policy",
    "bridge",
    "interceptor",
    "plugin",
    "secret",
    "endpoint",
];

/// The tables whose keys the environment can override.
const OVERRIDABLE: &[(&str, &[&str])] = &[
    ("listen", network::LISTEN_KEYS),
    ("tls", network::TLS_KEYS),
    ("websocket", network::WEBSOCKET_KEYS),
    ("limits", limits::LIMIT_KEYS),
    ("watermarks", limits::WATERMARK_KEYS),
    ("log", log::KEYS),
    ("history", traces::HISTORY_KEYS),
    ("audit", limits::AUDIT_KEYS),
    ("cluster", cluster::KEYS),
];

/// All that a broker is started from. Its modules are compiled.
#[derive(Clone)]
pub struct Config {
    pub settings: Settings,
    pub listeners: Vec<Listen>,
    pub tls: Option<TlsFiles>,
    pub websocket_origins: Vec<String>,
    pub connection_limits: sluice_net::Limits,
    pub log: Log,
    pub bridges: Vec<sluice_bridge::Bridge>,
    /// Where the spans of hooks go.
    pub collector: Option<sluice_bridge::Collector>,
    /// `None` on a single node.
    pub cluster: Option<sluice_cluster::ClusterSettings>,
    document: SpannedValue,
}

impl Config {
    /// Reads a file once, or with `None` takes the defaults. It writes nothing.
    pub fn load(file: Option<&Path>) -> Result<Self, Error> {
        Loader::new(file).load()
    }

    /// Has each plugin read its settings, and declares everything on engines in memory.
    pub fn check(&self) -> Result<(), Error> {
        Broker::check(&self.settings).map_err(|error| self.explain(error))
    }
}

/// Reads a config, as often as asked. Modules that have not changed are not compiled again.
pub struct Loader {
    file: Option<PathBuf>,
    data_dir: Option<PathBuf>,
    variables: Vec<(String, String)>,
    caches_modules: bool,
    sandbox: Option<Sandbox>,
}

impl Loader {
    /// With the overrides in this process's environment.
    pub fn new(file: Option<&Path>) -> Self {
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        let variables = std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect();
        Self { file: file.map(Into::into), data_dir: None, variables, caches_modules: false, sandbox: None }
    }

    /// Takes these variables instead of the process's.
    pub fn environment(self, variables: Vec<(String, String)>) -> Self {
        Self { variables, ..self }
    }

    /// A folder given here wins over the file's.
    pub fn data_dir(self, data_dir: Option<PathBuf>) -> Self {
        Self { data_dir, ..self }
    }

    /// Keeps compiled modules in the data folder, for the next start.
    pub fn cache_modules(self) -> Self {
        Self { caches_modules: true, ..self }
    }

    /// Loads the modules into this sandbox.
    pub fn sandbox(self, sandbox: Sandbox) -> Self {
        Self { sandbox: Some(sandbox), ..self }
    }

    /// Gives an interceptor that is in no file its config, with the secrets that the variables hold.
    pub fn configure(&self, spec: &mut InterceptorSpec, config: &serde_json::Value) -> Result<(), Error> {
        let secrets = plugin_secrets::PluginSecrets::of_variables(&self.variables);
        secrets.configure(spec, &document::from_json("config", config)?, plugin_secrets::PlainText::Hidden)
    }

    /// Only the `[cluster]` table, so it compiles no module.
    pub fn cluster(&self) -> Result<Option<sluice_cluster::ClusterSettings>, Error> {
        let folder = self.file.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        let root = Section::new(self.document()?, KEYS)?;
        cluster::read(&root, folder, &secret::Secrets { variables: &self.variables, folder })
    }

    fn document(&self) -> Result<SpannedValue, Error> {
        let mut document = match &self.file {
            Some(file) => document::read(file)?,
            None => document::parse("", "")?,
        };
        check_version(&document)?;
        document::override_from(&mut document, &self.variables, OVERRIDABLE)?;
        Ok(document)
    }

    /// Blocks while modules compile.
    pub fn load(&mut self) -> Result<Config, Error> {
        let root = Section::new(self.document()?, KEYS)?;
        let folder = self.file.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));

        let in_file = root.or("data_dir", |value| path(value, folder), folder.join("data"))?;
        let mut settings = Settings::new(self.data_dir.clone().unwrap_or(in_file));
        let (options, connection_limits) = limits::of_broker(&root)?;
        (settings.options, settings.watermarks) = (options, limits::watermarks(&root)?);
        let products = [("sluice", Product::Sluice), ("rabbitmq", Product::RabbitMq)];
        settings.announce_as = root.or("announce_as", |value| value.choice(&products), Product::Sluice)?;
        let tls = network::tls(&root, folder)?;
        let listeners = network::listeners(&root, tls.is_some())?;
        let (websocket_origins, log) = (network::websocket_origins(&root)?, log::read(&root)?);
        let secrets = secret::Secrets { variables: &self.variables, folder };
        let cluster = cluster::read(&root, folder, &secrets)?;
        access::read(&root, &secrets, &mut settings)?;
        (settings.providers, settings.audit_bytes) = (login::read(&root, &secrets)?, limits::audit_bytes(&root)?);
        let bridges = bridges::read(&root, &secrets)?;
        let collector = traces::collector(&root, &secrets)?;
        (settings.options.history, settings.options.spans) = (traces::history(&root)?, collector.is_some());
        settings.endpoints = endpoints::read(&root, &secrets)?;

        let cache = self.caches_modules.then(|| settings.data_dir.join("plugin-cache"));
        let sandbox = self.sandbox.get_or_insert_with(|| Sandbox::new(cache));
        let secrets = plugin_secrets::PluginSecrets::read(&root, &secrets)?;
        settings.interceptors = interceptors::read(&root, &interceptors::Modules { sandbox, folder }, &secrets)?;
        settings.builder = Some(Arc::new(deployed::DeployedBuilder { sandbox: sandbox.clone(), secrets }));
        topology::read(&root, &mut settings)?;
        Ok(Config {
            settings,
            listeners,
            tls,
            websocket_origins,
            connection_limits,
            log,
            bridges,
            collector,
            cluster,
            document: root.node,
        })
    }
}

/// Comes before all else, since another version may have other keys.
fn check_version(document: &SpannedValue) -> Result<(), Error> {
    let Some(value) = document.child("version") else { return Ok(()) };
    match value.integer(1..=i32::MAX.into())? {
        VERSION => Ok(()),
        other => Err(value.error(format!("the config has version {other}, but this Sluice reads version {VERSION}"))),
    }
}

/// A path in the file counts from the file's `folder`, and one in the environment from the working directory.
fn path(value: &SpannedValue, folder: &Path) -> Result<PathBuf, Error> {
    match &value.data {
        Data::Text(text) if !text.is_empty() => Ok(folder.join(text)),
        Data::Untyped(text) => Ok(text.into()),
        _ => Err(value.mismatch("a path")),
    }
}
