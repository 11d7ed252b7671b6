//! Reads a deployed interceptor's settings as those of an `[[interceptor]]` table.

use crate::document::{Section, from_json};
use crate::interceptors::{check_name, read_settings};
use crate::plugin_secrets::{PlainText, PluginSecrets};
use sluice_engine::{InterceptorSpec, Limits, Module};
use sluice_runtime::{Builder, Endpoint, InterceptorSettings};
use sluice_sandbox::Sandbox;
use std::sync::Arc;

const KEYS: &[&str] =
    &["queues", "exchanges", "users", "config", "mode", "on_failure", "emit_to", "limits", "renamed_from"];

pub(crate) struct DeployedBuilder {
    pub sandbox: Sandbox,
    pub secrets: PluginSecrets,
}

impl Builder for DeployedBuilder {
    fn bundled(&self, plugin: &str) -> Result<Vec<u8>, String> {
        self.sandbox.bundled(plugin).map(|plugin| plugin.wasm().into()).map_err(|error| error.to_string())
    }

    fn compile(&self, name: &str, wasm: Vec<u8>) -> Result<Arc<dyn Module>, String> {
        let plugin = self.sandbox.load_bytes(&format!("of {name:?}"), wasm).map_err(|error| error.to_string())?;
        plugin.compile().map_err(|error| error.to_string())?;
        Ok(plugin)
    }

    fn interceptor(
        &self,
        name: &str,
        module: Arc<dyn Module>,
        settings: &InterceptorSettings,
    ) -> Result<InterceptorSpec, String> {
        let read = || {
            let name = check_name(&from_json("name", &name.into())?)?;
            let entry = Section::new(from_json("", &settings.clone().into())?, KEYS)?;
            read_settings(&entry, name, module, Limits::default(), &self.secrets, PlainText::Refused)
        };
        read().map_err(|error| error.to_string())
    }

    fn endpoint(&self, settings: &serde_json::Value) -> Result<Endpoint, String> {
        crate::endpoints::from_settings(settings).map_err(|error| error.to_string())
    }
}
