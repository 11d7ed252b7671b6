//! What a broker needs of those who vouch for users from outside: a token issuer, and an LDAP directory.

use crate::LoginError;
use sluice_engine::{Access, Millis};
use std::{pin::Pin, sync::Arc};

/// What a provider will say. It must come within a bounded time.
pub type Verdict<'a, T = Identity> = Pin<Box<dyn Future<Output = Result<T, LoginError>> + Send + 'a>>;
/// A user's rights in the vhost of this name, if it has any. The broker adds what its tags grant.
pub type Grants = Arc<dyn Fn(&str) -> Option<Access> + Send + Sync>;

/// A user for whom a provider vouches.
#[derive(Clone)]
pub struct Identity {
    pub name: String,
    pub tags: Vec<String>,
    pub grants: Grants,
    /// When its connections and sessions end, unless it has been renewed.
    pub expires_at: Option<Millis>,
    /// When to ask the provider again. The broker also asks after each reload.
    pub review_at: Option<Millis>,
    /// What the provider needs for that. It is never stored or shown.
    pub proof: Arc<str>,
}

pub trait Provider: Send + Sync {
    fn log_in<'a>(&'a self, user: &'a str, secret: &'a [u8]) -> Verdict<'a>;
    /// The identity as it is now. The proof may be from a provider of this kind that had other settings.
    fn review<'a>(&'a self, proof: &'a str) -> Verdict<'a>;
    /// One line for the operator.
    fn describe(&self) -> String;
}

/// A provider of tokens, which may also sign users on in a browser.
pub trait Issuer: Provider {
    /// The text of the console's button, if it has one.
    fn sign_on_label(&self) -> Option<&str>;
    fn begin_sign_on<'a>(&'a self, redirect_uri: &'a str) -> Verdict<'a, SignOn>;
    fn finish_sign_on<'a>(&'a self, redirect_uri: &'a str, code: &'a str, verifier: &'a str) -> Verdict<'a>;
}

/// The start of an authorization code flow. The browser goes to `url`, and keeps the rest until it is back.
pub struct SignOn {
    pub url: String,
    pub state: String,
    pub verifier: String,
}

#[derive(Clone, Default)]
pub struct Providers {
    pub oauth: Option<Arc<dyn Issuer>>,
    pub ldap: Option<Arc<dyn Provider>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ProviderKind {
    OAuth,
    Ldap,
}

impl Providers {
    pub(crate) fn of(&self, kind: ProviderKind) -> Option<Arc<dyn Provider>> {
        match kind {
            ProviderKind::OAuth => self.oauth.clone().map(|issuer| issuer as _),
            ProviderKind::Ldap => self.ldap.clone(),
        }
    }
}

/// Whether it has the form of a signed JSON Web Token: three parts, of which the first is an object in base64.
pub fn is_token(secret: &[u8]) -> bool {
    let is_part_of_one = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_=.".contains(byte);
    // A brace, and then a quote, a space or a line break.
    [b"eyJ", b"eyA", b"ewo", b"ew0"].iter().any(|start| secret.starts_with(*start))
        && secret.trim_ascii_end().iter().all(is_part_of_one)
        && secret.iter().filter(|byte| **byte == b'.').count() == 2
}
