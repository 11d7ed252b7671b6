//! How a deployed module and its settings become an interceptor.

use crate::{Endpoint, deployments::InterceptorSettings};
use sluice_engine::{InterceptorSpec, Module};
use std::sync::Arc;

/// Reads a deployed interceptor as the config reads one of its own, with this node's secrets. An error is text for the
/// operator.
pub trait Builder: Send + Sync {
    /// The module of a plugin that is built into the binary.
    fn bundled(&self, plugin: &str) -> Result<Vec<u8>, String>;
    /// Validates and compiles the module of the interceptor with this name. It blocks.
    fn compile(&self, name: &str, wasm: Vec<u8>) -> Result<Arc<dyn Module>, String>;
    fn interceptor(
        &self,
        name: &str,
        module: Arc<dyn Module>,
        settings: &InterceptorSettings,
    ) -> Result<InterceptorSpec, String>;
    /// An endpoint, from the keys of an `[[endpoint]]` table.
    fn endpoint(&self, settings: &serde_json::Value) -> Result<Endpoint, String>;
}
