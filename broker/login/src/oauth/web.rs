//! Requests to the issuer.

use super::settings::OAuthSettings;
use serde::de::DeserializeOwned;
use sluice_runtime::LoginError;
use std::time::Duration;
use tokio::sync::{Semaphore, oneshot};
use ureq::http::{Request, request::Builder};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use url::{Host, Url};

const MAX_ANSWER_BYTES: u64 = 1 << 20;
/// Trades of codes and refresh tokens at one time. Strangers can start them, so they have their own line.
const MAX_POSTS: usize = 8;

pub(super) struct Web {
    agent: ureq::Agent,
    allow_plaintext: bool,
    timeout: Duration,
    posts: Semaphore,
}

/// Whoever can change what the issuer says can log in as anybody, so it must come over TLS or from this machine.
pub fn check_url(text: &str, allow_plaintext: bool) -> Result<Url, String> {
    let url = Url::parse(text).map_err(|error| format!("it is no URL: {error}"))?;
    let is_here = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    };
    match url.scheme() {
        _ if !url.username().is_empty() || url.password().is_some() => Err("it may have no user or password".into()),
        "https" => Ok(url),
        "http" if is_here || allow_plaintext => Ok(url),
        "http" => Err("it needs https, unless `allow_plaintext` is true".into()),
        _ => Err("it must begin with https://".into()),
    }
}

pub(super) fn unavailable(url: &str, cause: impl std::fmt::Display) -> LoginError {
    LoginError::Unavailable(format!("cannot use {url}: {cause}"))
}

impl Web {
    pub(super) fn new(settings: &OAuthSettings) -> Result<Self, String> {
        let trusting = sluice_net::client_config(settings.ca_file.as_deref(), None).map_err(|it| it.to_string())?;
        let mut tls = TlsConfig::builder().unversioned_rustls_crypto_provider(trusting.crypto_provider().clone());
        if let Some(file) = &settings.ca_file {
            let roots = sluice_net::certificates(file).map_err(|error| error.to_string())?;
            let roots: Vec<_> = roots.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
            tls = tls.root_certs(RootCerts::new_with_certs(&roots));
        }
        let OAuthSettings { allow_plaintext, timeout, .. } = *settings;
        // Requests are rare, and an idle connection may have been closed by the time of the next.
        let config = ureq::Agent::config_builder().max_idle_connections(0).timeout_global(Some(timeout));
        let config = config.http_status_as_error(false).max_redirects(0).proxy(None).tls_config(tls.build());
        Ok(Self { agent: config.build().into(), allow_plaintext, timeout, posts: Semaphore::new(MAX_POSTS) })
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, url: &str) -> Result<T, LoginError> {
        match self.run(url, Request::get(url), String::new()).await? {
            (200, body) => serde_json::from_slice(&body).map_err(|error| unavailable(url, error)),
            (status, _) => Err(unavailable(url, format!("it answered {status}"))),
        }
    }

    /// The status and the body of the answer to a form.
    pub(super) async fn post(
        &self,
        url: &str,
        login: Option<String>,
        form: String,
    ) -> Result<(u16, Vec<u8>), LoginError> {
        let turn = tokio::time::timeout(self.timeout, self.posts.acquire()).await;
        let _turn = turn.map_err(|_| unavailable(url, "too many requests are waiting for it"))?;
        let request = Request::post(url).header("content-type", "application/x-www-form-urlencoded");
        self.run(url, login.into_iter().fold(request, |request, it| request.header("authorization", it)), form).await
    }

    /// On a thread of its own, so that a slow issuer takes none from the pool that checks local passwords.
    async fn run(&self, url: &str, request: Builder, body: String) -> Result<(u16, Vec<u8>), LoginError> {
        check_url(url, self.allow_plaintext).map_err(|cause| unavailable(url, cause))?;
        let (agent, (done, outcome)) = (self.agent.clone(), oneshot::channel());
        let exchange = move || -> Result<_, ureq::Error> {
            let request = request.header("accept", "application/json");
            let mut answer =
                if body.is_empty() { agent.run(request.body(())?) } else { agent.run(request.body(body)?) }?;
            Ok((answer.status().as_u16(), answer.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_vec()?))
        };
        let thread = std::thread::Builder::new().name("oauth".into());
        thread.spawn(move || drop(done.send(exchange()))).map_err(|error| unavailable(url, error))?;
        outcome.await.map_err(|error| unavailable(url, error))?.map_err(|error| unavailable(url, error))
    }
}
