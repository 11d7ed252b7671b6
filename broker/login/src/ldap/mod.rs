//! Logins by a directory's passwords, with the rights of the user's groups.

mod names;
mod session;
mod settings;
mod transport;

pub use names::check_filter;
pub use settings::{LdapSettings, UserLookup};

use crate::scope::{self, Scope};
use session::{Member, Session};
use sluice_runtime::member::now;
use sluice_runtime::{Identity, LoginError, Provider, Verdict};
use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tokio::{sync::Semaphore, time::timeout};
use tokio_rustls::TlsConnector;
use url::Url;

/// Connections to the directory at one time.
const MAX_CONNECTIONS: usize = 32;
/// A name, and likewise a password.
const MAX_TEXT_BYTES: usize = 1 << 10;

pub struct Ldap(Arc<Directory>);

struct Directory {
    settings: LdapSettings,
    tls: TlsConnector,
    connections: Semaphore,
    /// The server that answered last is asked first.
    preferred: AtomicUsize,
}

impl Ldap {
    /// It asks the directory nothing until a user comes.
    pub fn new(settings: LdapSettings) -> Result<Self, String> {
        let tls = sluice_net::client_config(settings.ca_file.as_deref(), None).map_err(|error| error.to_string())?;
        let connections = Semaphore::new(MAX_CONNECTIONS);
        Ok(Self(Arc::new(Directory { settings, tls: Arc::new(tls).into(), connections, preferred: 0.into() })))
    }

    /// In a task of its own, since the client library panics on an answer that is malformed.
    async fn find(&self, user: &str, password: Option<&str>) -> Result<Member, LoginError> {
        let (directory, user, password) = (self.0.clone(), user.to_owned(), password.map(String::from));
        let asking = tokio::spawn(async move { directory.find(&user, password.as_deref()).await });
        asking.await.map_err(|_| LoginError::Unavailable("the directory's answer is malformed".into()))?
    }

    fn identify(&self, member: Member) -> Result<Identity, LoginError> {
        let (settings, own) =
            (&self.0.settings, HashSet::<_>::from_iter(member.groups.iter().map(|it| names::normal_form(it))));
        let texts = settings.groups.iter().filter(|(dn, _)| own.contains(&names::normal_form(dn))).flat_map(|it| &it.1);
        let variable = |name: &str| (name == "username").then(|| member.name.clone());
        let scopes: Vec<_> = texts.filter_map(|text| Scope::parse(text, &variable).ok()).collect();
        if scopes.is_empty() {
            return Err(LoginError::Refused("the user is in none of the groups that have rights".into()));
        }
        let (tags, grants) = scope::grant(scopes)?;
        // The same moment for all, so that the connections of one user share a question.
        let span = settings.recheck.as_millis() as u64;
        let review_at = Some((now() / span + 1) * span);
        let proof = serde_json::to_string(&member).map_err(|error| LoginError::Refused(error.to_string()))?.into();
        Ok(Identity { name: member.name, tags, grants, expires_at: None, review_at, proof })
    }
}

impl Directory {
    async fn find(&self, user: &str, password: Option<&str>) -> Result<Member, LoginError> {
        let (LdapSettings { urls, timeout: patience, .. }, mut causes) = (&self.settings, Vec::new());
        let turn = timeout(*patience, self.connections.acquire()).await;
        let _turn =
            turn.map_err(|_| LoginError::Unavailable("too many logins are waiting for the directory".into()))?;
        for (index, url) in urls.iter().enumerate().cycle().skip(self.preferred.load(Relaxed)).take(urls.len()) {
            match timeout(*patience, self.ask(url, user, password)).await {
                Ok(Err(LoginError::Unavailable(cause))) => causes.push(format!("cannot use {url}: {cause}")),
                Err(_) => causes.push(format!("{url} did not answer in time")),
                Ok(verdict) => {
                    self.preferred.store(index, Relaxed);
                    return verdict;
                }
            }
        }
        Err(LoginError::Unavailable(causes.join("; ")))
    }

    async fn ask(&self, url: &Url, user: &str, password: Option<&str>) -> Result<Member, LoginError> {
        let opening =
            async { transport::client(transport::connect(url, &self.tls, self.settings.allow_plaintext).await?).await };
        let (ldap, carrying) = opening.await.map_err(|error| LoginError::Unavailable(error.to_string()))?;
        let mut session = Session { ldap, settings: &self.settings };
        let asking = async move {
            let verdict = session.find(user, password).await;
            session.ldap.unbind().await.ok();
            verdict
        };
        // The connection ends with the session, and both are dropped if the time runs out.
        tokio::join!(asking, carrying).0
    }
}

impl Provider for Ldap {
    fn log_in<'a>(&'a self, user: &'a str, password: &'a [u8]) -> Verdict<'a> {
        Box::pin(async move {
            // To a directory, an empty password is an anonymous login, which succeeds. One may also end it at a NUL.
            let is_sound = |text: &&str| (1..=MAX_TEXT_BYTES).contains(&text.len()) && !text.contains('\0');
            let password = str::from_utf8(password).ok().filter(is_sound).filter(|_| is_sound(&user));
            self.identify(self.find(user, Some(password.ok_or(LoginError::Credentials)?)).await?)
        })
    }

    fn review<'a>(&'a self, proof: &'a str) -> Verdict<'a> {
        Box::pin(async move {
            let member: Member = serde_json::from_str(proof).map_err(|error| LoginError::Refused(error.to_string()))?;
            match &self.0.settings {
                // Only the user could read its entry, and its password is not kept.
                LdapSettings { users: UserLookup::Dn(_), account: None, .. } => self.identify(member),
                _ => self.identify(self.find(&member.typed, None).await?),
            }
        })
    }

    fn describe(&self) -> String {
        let LdapSettings { urls, groups, allow_plaintext, .. } = &self.0.settings;
        let is_plain = *allow_plaintext && urls.iter().any(|url| url.scheme() == "ldap");
        let (urls, how) =
            (Vec::from_iter(urls.iter().map(Url::as_str)).join(", "), if is_plain { "WITHOUT" } else { "over" });
        format!("checks passwords at {urls} {how} TLS, and gives rights to {} of its groups", groups.len())
    }
}
