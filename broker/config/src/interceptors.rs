//! `[[interceptor]]` and `[[plugin]]`.

use crate::document::{Section, SpannedValue};
use crate::plugin_secrets::{PlainText, PluginSecrets};
use crate::unique::read_unique;
use crate::{Error, limits};
use sluice_engine::{Attach, InterceptorSpec, Limits, Manifest, Module, OnFailure};
use sluice_runtime::Interceptor;
use sluice_sandbox::{Plugin, Sandbox};
use std::{path::Path, sync::Arc};

/// Starts the name of an interceptor that clients switch on.
pub(crate) const AUTO: &str = "auto:";

const PLUGIN_KEYS: &[&str] = &["module", "on_request", "on_failure", "emit_to", "limits"];
const INTERCEPTOR_KEYS: &[&str] = &[
    "name",
    "plugin",
    "vhost",
    "queues",
    "exchanges",
    "users",
    "config",
    "mode",
    "on_failure",
    "emit_to",
    "limits",
    "renamed_from",
];
const ON_FAILURE: &[(&str, OnFailure)] =
    &[("refuse", OnFailure::Refuse), ("park", OnFailure::Park), ("skip", OnFailure::Skip)];

/// Where modules come from.
pub(crate) struct Modules<'a> {
    pub sandbox: &'a Sandbox,
    pub folder: &'a Path,
}

impl Modules<'_> {
    fn load(&self, value: &SpannedValue) -> Result<Arc<Plugin>, Error> {
        self.sandbox.load(&value.text()?, self.folder).map_err(|error| value.error(error))
    }
}

/// What a `[[plugin]]` table says, or would by default.
struct Offer {
    spec: InterceptorSpec,
    on_request: bool,
    /// `None` for a bundled plugin that has no table.
    entry: Option<SpannedValue>,
}

/// The configured interceptors in the order of the file, then those that clients switch on.
pub(crate) fn read(root: &Section, modules: &Modules, secrets: &PluginSecrets) -> Result<Vec<Interceptor>, Error> {
    let offers = offers(root, modules)?;
    let entries = root.entries("interceptor", INTERCEPTOR_KEYS)?;
    let identity = |it: &Interceptor| (it.vhost.clone(), it.spec.name.clone());
    let mut chain = read_unique(&entries, |entry| interceptor(entry, modules, &offers, secrets), identity)?;
    for (entry, one) in entries.iter().zip(&chain) {
        refuse_shared_state(entry, one, &chain)?;
    }
    let requestable = offers.into_iter().filter(|offer| offer.on_request);
    chain.extend(requestable.map(|offer| Interceptor { vhost: None, spec: offer.spec }));
    Ok(chain)
}

/// State goes by name, so within a vhost no two interceptors may lay claim to one.
fn refuse_shared_state(entry: &Section, one: &Interceptor, chain: &[Interceptor]) -> Result<(), Error> {
    for other in chain.iter().filter(|other| one.vhost.is_none() || other.vhost.is_none() || one.vhost == other.vhost) {
        if one.vhost.is_some() && other.vhost.is_none() && one.spec.name == other.spec.name {
            return Err(entry.node.error("an interceptor for every vhost has the same name"));
        }
        if one.spec.renamed_from.as_ref() == Some(&other.spec.name) {
            return Err(entry.required("renamed_from")?.error("`renamed_from` names an interceptor that is listed"));
        }
    }
    Ok(())
}

fn offers(root: &Section, modules: &Modules) -> Result<Vec<Offer>, Error> {
    let entries = root.entries("plugin", PLUGIN_KEYS)?;
    let mut offers = read_unique(&entries, |entry| offer(entry, modules), |offer| offer.spec.name.clone())?;
    for plugin in modules.sandbox.all_bundled().map_err(|error| Error::new("", error))? {
        let default = Offer::new(plugin);
        if offers.iter().all(|offer| offer.spec.name != default.spec.name) {
            offers.push(default);
        }
    }
    refuse_shared_types(&offers)?;
    // The order must not depend on which plugins have a table.
    offers.sort_by(|a, b| a.spec.name.cmp(&b.spec.name));
    Ok(offers)
}

impl Offer {
    fn new(plugin: Arc<Plugin>) -> Self {
        let Manifest { name, queue_arguments, exchange_types, .. } = plugin.manifest();
        let on_request = !queue_arguments.is_empty() || !exchange_types.is_empty();
        Self { on_request, entry: None, spec: InterceptorSpec::new(format!("{AUTO}{name}"), plugin, Attach::OnRequest) }
    }
}

fn offer(entry: &Section, modules: &Modules) -> Result<Offer, Error> {
    let module = entry.required("module")?;
    let plugin = modules.load(module)?;
    plugin.compile().map_err(|error| module.error(error))?;
    let mut offer = Offer::new(plugin);
    if let Some(value) = entry.get("on_request") {
        if value.flag()? && !offer.on_request {
            return Err(value.error("its manifest names no queue argument or exchange type that would switch it on"));
        }
        offer.on_request = value.flag()?;
    }
    read_bounds(entry, &mut offer.spec)?;
    Ok(Offer { entry: Some(entry.node.clone()), ..offer })
}

/// The listed plugins come first in `offers`, so a clash is blamed on one that has a line.
fn refuse_shared_types(offers: &[Offer]) -> Result<(), Error> {
    let active: Vec<_> = offers.iter().filter(|offer| offer.on_request).collect();
    for (index, offer) in active.iter().enumerate() {
        let Some(entry) = &offer.entry else { break };
        for kind in &offer.spec.module.manifest().exchange_types {
            let mut others = active[index + 1..].iter().map(|other| other.spec.module.manifest());
            if let Some(other) = others.find(|other| other.exchange_types.iter().any(|it| it.name == kind.name)) {
                let text = format!("the plugin {:?} also has the exchange type {:?}", other.name, kind.name);
                return Err(entry.error(text).hint("give one of them `on_request = false`"));
            }
        }
    }
    Ok(())
}

fn interceptor(
    entry: &Section,
    modules: &Modules,
    offers: &[Offer],
    secrets: &PluginSecrets,
) -> Result<Interceptor, Error> {
    let name = check_name(entry.required("name")?)?;
    let module = entry.required("plugin")?;
    let plugin = modules.load(module)?;
    let offer = offers.iter().find(|offer| offer.spec.module.digest() == plugin.digest());
    let limits = offer.map_or_else(Limits::default, |offer| offer.spec.limits.clone());
    let spec = read_settings(entry, name, plugin.clone(), limits, secrets, PlainText::Hidden)?;
    plugin.compile().map_err(|error| module.error(error))?;
    Ok(Interceptor { vhost: Some(entry.vhost()?).filter(|vhost| vhost != "*"), spec })
}

pub(crate) fn check_name(name: &SpannedValue) -> Result<String, Error> {
    if name.name()?.starts_with(AUTO) {
        return Err(name.error(format!("names that start with {AUTO:?} are for plugins that clients switch on")));
    }
    name.name()
}

/// All that a configured and a deployed interceptor have in common. `limits` are those that the entry leaves out.
pub(crate) fn read_settings(
    entry: &Section,
    name: String,
    module: Arc<dyn Module>,
    limits: Limits,
    secrets: &PluginSecrets,
    plain: PlainText,
) -> Result<InterceptorSpec, Error> {
    let attach = attachment(entry, module.manifest())?;
    let mut spec = InterceptorSpec { limits, ..InterceptorSpec::new(name, module, attach) };
    read_bounds(entry, &mut spec)?;
    entry.optional("config", |config| secrets.configure(&mut spec, config, plain))?;
    spec.observe = entry.or("mode", |value| value.choice(&[("apply", false), ("observe", true)]), false)?;
    spec.renamed_from = entry.optional("renamed_from", SpannedValue::name)?;
    Ok(spec)
}

fn read_bounds(entry: &Section, spec: &mut InterceptorSpec) -> Result<(), Error> {
    spec.on_failure = entry.or("on_failure", |value| value.choice(ON_FAILURE), OnFailure::default())?;
    spec.emit_to = entry.or("emit_to", |list| list.items().iter().map(emit_pattern).collect(), Vec::new())?;
    spec.limits = limits::of_plugin(entry, &spec.limits)?;
    Ok(())
}

/// A name may hold a colon, so only a prefix that is nearly `queue` or `exchange` is taken for a mistake.
fn emit_pattern(value: &SpannedValue) -> Result<String, Error> {
    let pattern = value.text()?;
    let Some((prefix, rest)) = pattern.split_once(':') else { return Ok(pattern) };
    match ["queue", "exchange"].iter().find(|kind| strsim::osa_distance(prefix, kind) == 1) {
        Some(kind) => {
            let error = value.error(format!("unknown prefix {prefix:?} in `emit_to`"));
            Err(error.hint(format!("did you mean {:?}?", format!("{kind}:{rest}"))))
        }
        None => Ok(pattern),
    }
}

fn attachment(entry: &Section, manifest: &Manifest) -> Result<Attach, Error> {
    let value = entry.exactly_one(&["queues", "exchanges", "users"])?;
    if !manifest.attaches.is_empty() && !manifest.attaches.contains(&value.key) {
        let error = value.error(format!("the plugin {:?} does not attach to {}", manifest.name, value.key));
        return Err(error.hint(format!("use `{}`", manifest.attaches.join("` or `"))));
    }
    let patterns = names(value)?;
    match value.key.as_str() {
        _ if patterns.is_empty() => Err(value.error(format!("`{}` is empty", value.key)).hint("\"*\" matches all")),
        "queues" => Ok(Attach::Queues(patterns)),
        "exchanges" => Ok(Attach::Exchanges(patterns)),
        _ => Ok(Attach::Users(patterns)),
    }
}

fn names(value: &SpannedValue) -> Result<Vec<String>, Error> {
    value.items().iter().map(SpannedValue::name).collect()
}
