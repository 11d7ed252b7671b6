//! Who checks a login, and what keeps the logins of users from outside current.

use crate::directory::Outside;
use crate::provider::{Identity, Provider, ProviderKind, is_token};
use crate::{Broker, CloseReason, Link, Login, LoginError, clock, link::ConnectionRecord};
use sluice_engine::Millis;
use std::collections::{HashMap, HashSet};
use std::{net::IpAddr, sync::Arc, time::Duration};

/// How often connections are checked for logins that have expired or are due for a review.
const TICK: Duration = Duration::from_millis(500);
/// How long a login stands as it is, after its provider could not be asked.
const REVIEW_RETRY_MS: Millis = 10_000;

impl Broker {
    /// Checks a password or a token. A local user's password never leaves the broker, and a token never goes to LDAP.
    /// For a local user the verdict is remembered, so only the first try with each password is slow.
    pub async fn authenticate(&self, user: &str, secret: &[u8], peer: IpAddr) -> Result<Login, LoginError> {
        if self.takes_as_token(secret) {
            return self.ask_provider(ProviderKind::OAuth, user, secret).await;
        }
        let directory = self.directory();
        if !directory.has_name(user) && !is_token(secret) {
            return self.ask_provider(ProviderKind::Ldap, user, secret).await;
        }
        let login = directory.log_in(user, peer)?;
        self.0.verifier.verify(&login, secret, peer).await.then_some(login).ok_or(LoginError::Credentials)
    }

    /// Whether [`Broker::authenticate`] goes by this secret alone, whatever user comes with it.
    pub fn takes_as_token(&self, secret: &[u8]) -> bool {
        is_token(secret) && self.settings().providers.oauth.is_some()
    }

    /// Logs in the user that a client certificate names. TLS must have verified it.
    pub fn authenticate_certificate(&self, name: &str, peer: IpAddr) -> Result<Login, LoginError> {
        self.directory().log_in(name, peer)
    }

    /// Logs in a user whom the issuer has sent back with a code.
    pub async fn finish_sign_on(&self, redirect_uri: &str, code: &str, verifier: &str) -> Result<Login, LoginError> {
        let issuer = self.settings().providers.oauth.clone().ok_or(LoginError::Credentials)?;
        let identity = issuer.finish_sign_on(redirect_uri, code, verifier).await?;
        self.directory().log_in_outsider(ProviderKind::OAuth, issuer, identity)
    }

    /// Renews a login that a session stands for. `None` if its user has since been deleted, changed password or lost a
    /// tag; or, for one from outside, if its provider vouches for it no longer.
    pub async fn refresh(&self, login: &Login) -> Option<Login> {
        let login = self.reviewed(login).await.ok().filter(|login| !login.has_expired(clock::now()))?;
        self.directory().refresh(&login)
    }

    /// Gives a connection the rights and the lifetime of a new token or password, which must be the same user's. A local
    /// user has nothing to renew.
    pub async fn renew(&self, link: &Link, secret: &[u8]) -> Result<(), LoginError> {
        let Some(kind) = link.record.outsider().and_then(|login| Some(login.outside?.kind)) else { return Ok(()) };
        if kind == ProviderKind::Ldap && is_token(secret) {
            return Err(LoginError::Credentials);
        }
        let login = self.ask_provider(kind, &link.record.user, secret).await?;
        if login.user() != link.record.user {
            return Err(LoginError::Refused(format!("the new secret is that of user {:?}", login.user())));
        }
        link.record.outsider.iter().for_each(|own| *own.lock() = login.clone());
        link.record.follow(|| self.directory());
        Ok(())
    }

    async fn ask_provider(&self, kind: ProviderKind, user: &str, secret: &[u8]) -> Result<Login, LoginError> {
        let provider = self.settings().providers.of(kind).ok_or(LoginError::Credentials)?;
        let identity = provider.log_in(user, secret).await?;
        self.directory().log_in_outsider(kind, provider, identity)
    }

    /// Whether its time has come, or the config has been reloaded since.
    fn is_due(&self, outside: &Outside) -> bool {
        outside.identity.review_at.is_some_and(|time| time <= clock::now())
            || self.settings().providers.of(outside.kind).is_none_or(|now| !Arc::ptr_eq(&now, &outside.provider))
    }

    /// The login, or what has taken its place.
    async fn reviewed(&self, mut login: &Login) -> Result<Login, LoginError> {
        // A request that was slow may have put an old login back in its session.
        while let Some(successor) = login.outside.as_ref().and_then(|outside| outside.successor.get()) {
            login = successor.as_ref().map_err(Clone::clone)?;
        }
        let Some(outside) = login.outside.as_ref().filter(|outside| self.is_due(outside)) else {
            return Ok(login.clone());
        };
        let review = async || {
            let provider = self.provider_of(outside)?;
            let verdict = provider.review(&outside.identity.proof).await;
            self.succeed(outside, provider, verdict)
        };
        outside.successor.get_or_init(review).await.clone()
    }

    fn provider_of(&self, outside: &Outside) -> Result<Arc<dyn Provider>, LoginError> {
        let gone = || LoginError::Refused("the config no longer has its provider".into());
        self.settings().providers.of(outside.kind).ok_or_else(gone)
    }

    /// While the provider cannot be asked, those who are in stay in.
    fn succeed(
        &self,
        Outside { kind, identity: old, .. }: &Outside,
        provider: Arc<dyn Provider>,
        verdict: Result<Identity, LoginError>,
    ) -> Result<Login, LoginError> {
        let identity = match verdict {
            Ok(new) if new.name != old.name => return Err(LoginError::Refused("the user's name has changed".into())),
            Err(LoginError::Unavailable(_)) => {
                Identity { review_at: Some(clock::now() + REVIEW_RETRY_MS), ..old.clone() }
            }
            other => other?,
        };
        self.directory().log_in_outsider(*kind, provider, identity)
    }

    /// Runs until the broker stops. A slow provider delays no expiry.
    pub(super) async fn watch_outsiders(self) {
        let expiring = async {
            loop {
                let (outsiders, now) = (self.next_outsiders().await, clock::now());
                let expired = outsiders.iter().filter(|record| record.outsider().is_some_and(|it| it.has_expired(now)));
                expired.for_each(|record| record.buffer.close(CloseReason::Expired));
            }
        };
        let reviewing = async {
            loop {
                self.review_connections(self.next_outsiders().await).await;
            }
        };
        tokio::join!(expiring, reviewing);
    }

    async fn next_outsiders(&self) -> Vec<Arc<ConnectionRecord>> {
        tokio::time::sleep(TICK).await;
        self.0.connections.outsiders()
    }

    /// A fleet with one user costs one question, and a provider that is down one wait.
    async fn review_connections(&self, records: Vec<Arc<ConnectionRecord>>) {
        let (mut verdicts, mut silent) = (HashMap::new(), HashSet::new());
        // An internal client lasts no longer than its request.
        for record in records.iter().filter(|record| record.spec.is_some()) {
            let Some(outside) = record.outsider().and_then(|it| it.outside).filter(|it| self.is_due(it)) else {
                continue;
            };
            let next = async {
                let (provider, key) = (self.provider_of(&outside)?, (outside.kind, outside.identity.proof.clone()));
                let verdict = match verdicts.get(&key).cloned() {
                    Some(verdict) => verdict,
                    None if silent.contains(&outside.kind) => Err(LoginError::Unavailable(String::new())),
                    None => provider.review(&key.1).await,
                };
                if let Err(LoginError::Unavailable(why)) = &verdict
                    && silent.insert(outside.kind)
                {
                    tracing::warn!("logins stand as they are until they can be reviewed: {why:?}");
                }
                verdicts.insert(key, verdict.clone());
                self.succeed(&outside, provider, verdict)
            };
            self.apply_review(record, &outside, next.await);
        }
    }

    fn apply_review(&self, record: &ConnectionRecord, reviewed: &Arc<Outside>, next: Result<Login, LoginError>) {
        let Some(mut own) = record.outsider.as_ref().map(|own| own.lock()) else { return };
        // The client may have renewed it meanwhile.
        if !own.outside.as_ref().is_some_and(|outside| Arc::ptr_eq(outside, reviewed)) {
            return;
        }
        let outcome = next.map(|login| *own = login);
        drop(own);
        match outcome {
            Ok(()) => record.follow(|| self.directory()),
            Err(error) => {
                tracing::info!(connection = record.name, user = record.user, "closing: {:?}", error.to_string());
                record.buffer.close(CloseReason::Revoked);
            }
        }
    }
}
