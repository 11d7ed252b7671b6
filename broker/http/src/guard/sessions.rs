//! The console's logins. Each is a bearer token and not a cookie, so that no browser sends it unasked.

use crate::limits::{SESSION_LIFETIME, SESSIONS_PER_USER};
use crate::problem::{Problem, Result};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use sluice_runtime::Login;
use std::{collections::HashMap, time::Instant};

/// By the token's hash, so that the time of a look-up says nothing about any token.
#[derive(Default)]
pub struct Sessions(Mutex<HashMap<Vec<u8>, Session>>);

struct Session {
    login: Login,
    opened: Instant,
    used: Instant,
}

impl Sessions {
    /// Returns the new session's token.
    pub fn open(&self, login: Login) -> Result<String> {
        let mut secret = [0; 32];
        getrandom::fill(&mut secret).map_err(Problem::internal)?;
        let token = BASE64_URL_SAFE_NO_PAD.encode(secret);

        let mut sessions = self.0.lock();
        sessions.retain(|_, session| session.opened.elapsed() < SESSION_LIFETIME);
        let own = || sessions.iter().filter(|(_, session)| session.login.user() == login.user());
        if own().count() >= SESSIONS_PER_USER
            && let Some(stalest) = own().min_by_key(|(_, session)| session.used).map(|(key, _)| key.clone())
        {
            sessions.remove(&stalest);
        }
        sessions.insert(key(&token), Session { login, opened: Instant::now(), used: Instant::now() });
        Ok(token)
    }

    pub fn find(&self, token: &str) -> Option<Login> {
        let mut sessions = self.0.lock();
        let session = sessions.get_mut(&key(token)).filter(|session| session.opened.elapsed() < SESSION_LIFETIME)?;
        session.used = Instant::now();
        Some(session.login.clone())
    }

    /// Keeps what a provider has said since.
    pub fn update(&self, token: &str, login: &Login) {
        self.0.lock().entry(key(token)).and_modify(|session| session.login = login.clone());
    }

    pub fn close(&self, token: &str) {
        self.0.lock().remove(&key(token));
    }
}

fn key(token: &str) -> Vec<u8> {
    digest(&SHA256, token.as_bytes()).as_ref().to_vec()
}
