//! Deployed interceptors: their versions, and the changes between them.

use super::answer;
use crate::call::{Call, blocking, done};
use crate::fields::{Fields, wrong};
use crate::message_json::decode;
use crate::problem::{Problem, Result};
use serde::Serialize;
use serde_json::Value;
use sluice_runtime::{Broker, Code, Deploy, Deployer, Deployments, InterceptorSettings, Position};
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
pub struct Deployment {
    name: String,
    vhost: String,
    /// The number of the version that serves; null while the first is on its way
    current: Option<u32>,
    shadow: Option<u32>,
    /// A change is under way
    changing: bool,
    /// The config file lists this name, so its interceptor runs and this one does not
    overridden: bool,
    /// The vhost's configured and deployed interceptors, in the order in which they run
    chain: Vec<String>,
    /// Oldest first
    versions: Vec<DeployedVersion>,
}

#[derive(Serialize, ToSchema)]
struct DeployedVersion {
    number: u32,
    /// `current`, `shadow`, `pending`, `failed` or `kept`
    status: &'static str,
    /// Why the latest attempt to run it failed
    failure: Option<String>,
    plugin: String,
    plugin_version: String,
    state_version: u32,
    /// The module's SHA-256
    digest: String,
    /// As in the request, with what it took over from the version before
    #[schema(value_type = Object)]
    settings: InterceptorSettings,
    /// The version to which a rollback from this one returns
    replaced: Option<u32>,
    /// Milliseconds since 1970
    deployed_at: u64,
    deployed_by: String,
}

impl Deployment {
    fn find(broker: &Broker, vhost: &str, deployments: &Deployments, name: &str) -> Option<Self> {
        let [settled, wanted] =
            [&deployments.settled, deployments.wanted()].map(|all| all.iter().find(|it| it.name == name));
        let (current, shadow) = (settled.map(|it| it.current), settled.and_then(|it| it.shadow));
        let show = |version: &sluice_runtime::Version| DeployedVersion {
            status: match Some(version.number) {
                number if number == current => "current",
                number if number == shadow => "shadow",
                number if wanted.is_some_and(|it| [Some(it.current), it.shadow].contains(&number)) => "pending",
                _ if version.failure.is_some() => "failed",
                _ => "kept",
            },
            number: version.number,
            failure: version.failure.clone(),
            plugin: version.plugin.clone(),
            plugin_version: version.plugin_version.clone(),
            state_version: version.state_version,
            digest: version.digest.clone(),
            settings: version.settings.clone(),
            replaced: version.replaced,
            deployed_at: version.deployed_at,
            deployed_by: version.deployed_by.clone(),
        };
        Some(Self {
            versions: wanted.or(settled)?.versions.iter().map(show).collect(),
            name: name.into(),
            vhost: vhost.into(),
            current,
            shadow,
            changing: deployments.pending.as_ref().is_some_and(|pending| pending.name == name),
            overridden: broker.settings().configured_names(vhost).contains(&name),
            chain: broker.chain_order(vhost, &deployments.settled),
        })
    }
}

/// Beside these it takes the keys of the config's `[[interceptor]]`: one of `queues`, `exchanges` and `users`, and
/// `config`, `mode`, `on_failure`, `emit_to`, `limits` and `renamed_from`. One that is left out stays as in the
/// current version, and a null resets it.
#[derive(ToSchema)]
pub struct DeployRequest {
    /// A .wasm file, in base64. With neither this nor `plugin`, the current version's module
    module: Option<String>,
    /// A bundled plugin's name
    plugin: Option<String>,
    /// Run it beside the current version, and let it decide nothing
    #[schema(required = false)]
    shadow: bool,
    /// Its place in the chain: at most one of `first`, `last`, `before` and `after`
    #[schema(required = false)]
    first: bool,
    #[schema(required = false)]
    last: bool,
    before: Option<String>,
    after: Option<String>,
    /// Drop state that is in another format, and do not migrate it
    #[schema(required = false)]
    discard_state: bool,
}

impl DeployRequest {
    const KEYS: [&str; 8] = ["module", "plugin", "shadow", "first", "last", "before", "after", "discard_state"];

    fn read(fields: &Fields) -> Result<Self> {
        let text = |name| fields.optional_text(name).map(|text| text.map(String::from));
        Ok(Self {
            module: text("module")?,
            plugin: text("plugin")?,
            shadow: fields.flag("shadow", false)?,
            first: fields.flag("first", false)?,
            last: fields.flag("last", false)?,
            before: text("before")?,
            after: text("after")?,
            discard_state: fields.flag("discard_state", false)?,
        })
    }

    fn into_deploy(self, settings: InterceptorSettings, user: String) -> Result<Deploy> {
        let module = match (self.module, self.plugin) {
            (Some(_), Some(_)) => return Err(Problem::bad("`module` and `plugin` do not go together")),
            (Some(text), None) => Some(Code::Wasm(decode(&text, Some("base64"), "module")?)),
            (None, plugin) => plugin.map(Code::Bundled),
        };
        let ends = [self.first.then_some(Position::First), self.last.then_some(Position::Last)];
        let beside = [self.before.map(Position::Before), self.after.map(Position::After)];
        let mut positions = ends.into_iter().chain(beside).flatten();
        let (position, None) = (positions.next(), positions.next()) else {
            return Err(Problem::bad("give at most one of `first`, `last`, `before` and `after`"));
        };
        Ok(Deploy { module, settings, shadow: self.shadow, position, discard_state: self.discard_state, user })
    }
}

#[derive(ToSchema)]
pub struct Promotion {
    /// Drop state that is in another format, and do not migrate it
    #[schema(required = false)]
    discard_state: bool,
}

#[derive(ToSchema)]
pub struct Rollback {
    /// A version's number; by default the one that the current version replaced
    to: Option<u32>,
    /// Drop state that is in another format, and do not migrate it
    #[schema(required = false)]
    discard_state: bool,
}

fn deployer(call: &Call) -> Deployer<'_> {
    call.broker().deployer(call.vhost(), call.path("interceptor"))
}

pub(super) fn find(call: &Call) -> Result<sluice_runtime::Deployment> {
    let (directory, name) = (call.broker().directory(), call.path("interceptor"));
    let found = directory.deployments(call.vhost()).all().find(|deployment| deployment.name == name).cloned();
    found.ok_or_else(|| not_deployed(call))
}

fn not_deployed(call: &Call) -> Problem {
    let name = call.path("interceptor");
    match call.broker().settings().configured_names(call.vhost()).contains(&name) {
        true => Problem::not_found(format!("interceptor {name:?} is not deployed, but set in the config file")),
        false => Problem::not_found(format!("no interceptor {name:?} is deployed")),
    }
}

pub async fn list(call: Call) -> Result {
    let (directory, mut all) = (call.broker().directory(), Vec::<Deployment>::new());
    for vhost in call.vhosts() {
        let deployments = directory.deployments(&vhost);
        for name in deployments.all().map(|deployment| &deployment.name) {
            if all.iter().all(|listed| (&listed.vhost, &listed.name) != (&vhost, name)) {
                all.extend(Deployment::find(call.broker(), &vhost, deployments, name));
            }
        }
    }
    answer(all)
}

pub async fn get(call: Call) -> Result {
    let (directory, vhost) = (call.broker().directory(), call.vhost());
    let found = Deployment::find(call.broker(), vhost, directory.deployments(vhost), call.path("interceptor"));
    answer(found.ok_or_else(|| not_deployed(&call))?)
}

pub async fn deploy(call: Call) -> Result {
    let (mut fields, user) = (call.fields().await?, call.rights.login()?.user().to_owned());
    let reading = blocking(move || {
        let request = DeployRequest::read(&fields)?;
        fields.0.retain(|key, _| !DeployRequest::KEYS.contains(&key.as_str()));
        request.into_deploy(fields.0, user)
    });
    deployer(&call).deploy(reading.await??).await?;
    get(call).await
}

/// A key with a slip in it must not pass for one that was left out.
pub(super) async fn only(call: &Call, keys: &[&str]) -> Result<Fields> {
    let fields = call.fields().await?;
    match fields.0.iter().find(|(key, value)| !keys.contains(&key.as_str()) && **value != Value::Null) {
        Some((key, _)) => Err(wrong(key, &format!("left out: the keys are `{}`", keys.join("`, `")))),
        None => Ok(fields),
    }
}

pub async fn promote(call: Call) -> Result {
    let request = Promotion { discard_state: only(&call, &["discard_state"]).await?.flag("discard_state", false)? };
    deployer(&call).promote(request.discard_state).await?;
    get(call).await
}

pub async fn roll_back(call: Call) -> Result {
    let fields = only(&call, &["to", "discard_state"]).await?;
    let request = Rollback { to: fields.number("to")?, discard_state: fields.flag("discard_state", false)? };
    deployer(&call).roll_back(request.to, request.discard_state).await?;
    get(call).await
}

pub async fn remove_shadow(call: Call) -> Result {
    deployer(&call).remove_shadow().await?;
    done()
}

pub async fn remove(call: Call) -> Result {
    deployer(&call).remove().await?;
    done()
}
