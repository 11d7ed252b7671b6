//! Logging in.

use super::{Directory, User, listed::GUEST};
use crate::LoginError;
use crate::provider::{Identity, Provider, ProviderKind};
use sluice_engine::{Access, Millis};
use sluice_message::MAX_NAME_BYTES;
use std::{fmt, net::IpAddr, sync::Arc};
use tokio::sync::OnceCell;

/// What events say in place of a user where there was none. This is RabbitMQ's word.
pub(crate) const NOBODY: &str = "rmq-internal";

/// Proof that a user logged in.
#[derive(Clone, Debug)]
pub struct Login {
    pub(super) user: Arc<User>,
    stamp: Option<u64>,
    /// For a user who is not in the directory.
    pub(crate) outside: Option<Arc<Outside>>,
}

/// What a provider said at one time.
pub(crate) struct Outside {
    pub kind: ProviderKind,
    pub provider: Arc<dyn Provider>,
    pub identity: Identity,
    /// The outcome of its review, which all who hold it share: a refresh token may be good for one use.
    pub successor: OnceCell<Result<Login, LoginError>>,
}

impl fmt::Debug for Outside {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.kind.fmt(formatter)
    }
}

impl Login {
    pub fn user(&self) -> &str {
        &self.user.name
    }

    /// As they were at the login.
    pub fn tags(&self) -> &[String] {
        &self.user.tags
    }

    pub fn has_tag(&self, tag: &str) -> bool {
        self.tags().iter().any(|own| own == tag)
    }

    /// Whether only a client on this machine may use it, and so none that a proxy speaks for.
    pub fn is_local_only(&self) -> bool {
        self.user() == GUEST
    }

    /// When its token ends.
    pub fn expires_at(&self) -> Option<Millis> {
        self.outside.as_ref()?.identity.expires_at
    }

    pub(crate) fn has_expired(&self, now: Millis) -> bool {
        self.expires_at().is_some_and(|end| end <= now)
    }

    /// Its rights in a vhost. Those of a user from outside never come from the directory.
    pub fn access(&self, directory: &Directory, vhost: &str) -> Option<Access> {
        let Some(outside) = &self.outside else { return directory.access(self.user(), vhost) };
        let access = (outside.identity.grants)(vhost).filter(|_| !directory.has_name(self.user()))?;
        directory.vhost(vhost)?;
        Some(Access {
            administrator: self.has_tag("administrator"),
            impersonator: self.has_tag("impersonator"),
            ..access
        })
    }
}

impl Directory {
    /// Logs in a user whose identity is proven, or is about to be.
    pub(crate) fn log_in(&self, name: &str, peer: IpAddr) -> Result<Login, LoginError> {
        let login = self.login_of(name).ok_or(LoginError::Credentials)?;
        if login.is_local_only() && !peer.to_canonical().is_loopback() {
            return Err(LoginError::LoopbackOnly);
        }
        Ok(login)
    }

    /// Logs in a user for whom a provider vouches.
    pub(crate) fn log_in_outsider(
        &self,
        kind: ProviderKind,
        provider: Arc<dyn Provider>,
        identity: Identity,
    ) -> Result<Login, LoginError> {
        let name = &identity.name;
        // The empty name is the broker's own.
        if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains(char::is_control) {
            let text = format!("a user's name takes 1 to {MAX_NAME_BYTES} bytes, and no control characters");
            return Err(LoginError::Refused(text));
        }
        if self.has_name(name) {
            return Err(LoginError::Refused(format!("the name {name:?} belongs to a local user")));
        }
        let user = Arc::new(User { name: name.clone(), tags: identity.tags.clone(), ..User::default() });
        let outside = Outside { kind, provider, identity, successor: OnceCell::new() };
        Ok(Login { user, stamp: None, outside: Some(Arc::new(outside)) })
    }

    /// Whether no user from outside may have this name.
    pub(crate) fn has_name(&self, name: &str) -> bool {
        let lower = name.to_lowercase();
        [GUEST, NOBODY].contains(&&*lower) || self.user(name).or(self.user(&lower)).is_some()
    }

    pub(crate) fn refresh(&self, old: &Login) -> Option<Login> {
        if old.outside.is_some() {
            return (!self.has_name(old.user())).then(|| old.clone());
        }
        self.login_of(old.user()).filter(|new| new.stamp == old.stamp && new.user.password == old.user.password)
    }

    fn login_of(&self, name: &str) -> Option<Login> {
        Some(Login { user: Arc::new(self.user(name)?.clone()), stamp: self.stamps.get(name).copied(), outside: None })
    }
}
