//! What `[oauth]` says.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};
use url::Url;

pub struct OAuthSettings {
    /// Exactly as tokens have it in `iss`.
    pub issuer: String,
    /// One of a token's `aud`.
    pub audience: String,
    /// In place of the one that the issuer's metadata names.
    pub jwks_url: Option<Url>,
    pub ca_file: Option<PathBuf>,
    /// Whether hosts other than this one may be asked without TLS.
    pub allow_plaintext: bool,
    /// Other scopes are not the broker's.
    pub scope_prefix: String,
    /// The claims that hold scopes, beside `scope`. A dot leads into an object.
    pub scope_claims: Vec<String>,
    /// Scopes, without the prefix, that a word among a token's scopes stands for.
    pub scope_aliases: BTreeMap<String, Vec<String>>,
    /// The first of these that a token has is the user's name.
    pub username_claims: Vec<String>,
    /// How long the issuer's keys are used without asking for them again.
    pub key_lifetime: Duration,
    pub timeout: Duration,
    pub console: Option<ConsoleClient>,
}

/// The console, as the issuer knows it.
pub struct ConsoleClient {
    pub id: String,
    pub secret: Option<String>,
    /// What it asks for.
    pub scopes: Vec<String>,
    /// Further parameters of its requests, such as `resource` or `audience`.
    pub parameters: Vec<(String, String)>,
    pub label: String,
}
