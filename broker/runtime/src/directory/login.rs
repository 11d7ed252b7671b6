//! Logging in.

use super::{Directory, User, listed::GUEST};
use crate::LoginError;
use std::{net::IpAddr, sync::Arc};

/// Proof that a user logged in.
#[derive(Clone, Debug)]
pub struct Login {
    pub(super) user: Arc<User>,
    stamp: Option<u64>,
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

    pub(crate) fn refresh(&self, old: &Login) -> Option<Login> {
        self.login_of(old.user()).filter(|new| new.stamp == old.stamp && new.user.password == old.user.password)
    }

    fn login_of(&self, name: &str) -> Option<Login> {
        Some(Login { user: Arc::new(self.user(name)?.clone()), stamp: self.stamps.get(name).copied() })
    }
}
