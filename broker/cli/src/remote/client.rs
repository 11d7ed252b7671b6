//! Where the broker is, and requests to it.

use super::output;
use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::{fmt, net::IpAddr, path::PathBuf, sync::Arc, time::Duration};
use ureq::Body;
use ureq::http::{HeaderMap, Method, Request, Response, Uri};
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[command(next_help_heading = "Broker")]
pub struct Server {
    #[command(flatten)]
    endpoint: Endpoint,
    /// Who to log in as
    #[arg(long, global = true, env = "SLUICE_USER", default_value = "guest")]
    user: String,
    /// The vhost to work in [default: /]
    #[arg(long, global = true, env = "SLUICE_VHOST")]
    vhost: Option<String>,
    /// Print JSON, for scripts
    #[arg(long, global = true)]
    pub json: bool,
}

/// For a command that has its own `--user`, `--vhost` and `--json`.
#[derive(clap::Args)]
#[command(next_help_heading = "Broker")]
pub struct Endpoint {
    /// The broker's HTTP address
    #[arg(long, global = true, env = "SLUICE_URL", default_value = "http://127.0.0.1:15672")]
    url: String,
    /// Prefer the variable: other users of a machine can see arguments
    #[arg(long, global = true, env = "SLUICE_PASSWORD", hide_env_values = true, default_value = "guest")]
    password: String,
    /// For https: trust these PEM certificates instead of the public ones
    #[arg(long, global = true, env = "SLUICE_CA_FILE", value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// For https: show this PEM client certificate
    #[arg(long, global = true, env = "SLUICE_CERT_FILE", value_name = "FILE")]
    cert_file: Option<PathBuf>,
    /// Its PEM private key [default: in the certificate's file]
    #[arg(long, global = true, env = "SLUICE_KEY_FILE", value_name = "FILE")]
    key_file: Option<PathBuf>,
}

impl Server {
    /// A broker that the options do not name.
    pub fn other(url: String, user: &str, password: &str, ca_file: Option<PathBuf>) -> Self {
        let endpoint = Endpoint { url, password: password.into(), ca_file, cert_file: None, key_file: None };
        Self { endpoint, user: user.into(), vhost: None, json: false }
    }

    pub fn vhost(&self) -> &str {
        self.named_vhost().unwrap_or("/")
    }

    pub fn named_vhost(&self) -> Option<&str> {
        self.vhost.as_deref()
    }

    /// The path of a list, for this vhost or for all.
    pub fn scope<'a>(&'a self, list: &[&'a str], all: bool) -> Vec<&'a str> {
        list.iter().copied().chain((!all).then(|| self.vhost())).collect()
    }

    pub fn client(&self) -> Result<Client> {
        self.endpoint.client(&self.user)
    }
}

impl Endpoint {
    pub fn client(&self, user: &str) -> Result<Client> {
        let uri = self.url.parse::<Uri>().ok().filter(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
        let uri = uri.context("--url must look like http://HOST:15672")?;
        ensure!(!self.url.contains('@'), "give the login with --user and SLUICE_PASSWORD, not in --url");
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_local = host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .proxy(ureq::Proxy::try_from_env().filter(|_| !is_local))
            .tls_config(self.tls()?);
        Ok(Client {
            agent: config.build().into(),
            url: self.url.trim_end_matches('/').into(),
            authorization: format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{}", self.password))),
        })
    }

    fn tls(&self) -> Result<TlsConfig> {
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, which rustls marks this way")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let config = TlsConfig::builder().unversioned_rustls_crypto_provider(provider).client_cert(self.identity()?);
        let Some(path) = &self.ca_file else { return Ok(config.build()) };
        let pem = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let certificate = |item| if let PemItem::Certificate(certificate) = item { Some(certificate) } else { None };
        let roots: Vec<_> = ureq::tls::parse_pem(&pem).flatten().filter_map(certificate).collect();
        ensure!(!roots.is_empty(), "{} holds no PEM certificate", path.display());
        Ok(config.root_certs(RootCerts::new_with_certs(&roots)).build())
    }

    fn identity(&self) -> Result<Option<ClientCert>> {
        let Some(cert_file) = &self.cert_file else {
            ensure!(self.key_file.is_none(), "--key-file needs --cert-file");
            return Ok(None);
        };
        // The HTTP client panics on a key that it cannot use, so the pair is tried first.
        let (chain, _) = sluice_bench::client_identity(cert_file, self.key_file.as_deref())?;
        let chain: Vec<_> = chain.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
        let key = PrivateKey::from_pem(&output::read(self.key_file.as_ref().unwrap_or(cert_file))?)?;
        Ok(Some(ClientCert::new_with_certs(&chain, key)))
    }
}

/// The broker did not answer, or said that it cannot for now.
#[derive(Debug)]
struct Unavailable(String);

impl fmt::Display for Unavailable {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Unavailable {}

/// Whether the same request may succeed after a restart or a failover.
pub fn is_passing(error: &anyhow::Error) -> bool {
    error.is::<Unavailable>()
}

/// A path is given as its parts after `/api/`, unescaped.
pub struct Client {
    agent: ureq::Agent,
    url: String,
    authorization: String,
}

pub struct Answer {
    pub headers: HeaderMap,
    /// Null if there was none.
    pub body: Value,
}

impl Client {
    pub fn get(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Value> {
        Ok(self.send(Method::GET, path, query, &[])?.body)
    }

    pub fn post(&self, path: &[&str], body: &Value) -> Result<Value> {
        Ok(self.send(Method::POST, path, &[], body.to_string().as_bytes())?.body)
    }

    pub fn put(&self, path: &[&str], body: &Value) -> Result<Value> {
        Ok(self.send(Method::PUT, path, &[], body.to_string().as_bytes())?.body)
    }

    pub fn delete(&self, path: &[&str], query: &[(&str, &str)]) -> Result<Answer> {
        self.send(Method::DELETE, path, query, &[])
    }

    /// Leaves out a parameter whose value is empty. Any status but 2xx is an error, with the broker's reason.
    pub fn send(&self, method: Method, path: &[&str], query: &[(&str, &str)], body: &[u8]) -> Result<Answer> {
        let mut response = self.start(method, path, query, body)?;
        Ok(Answer { body: self.json(&mut response)?, headers: response.into_parts().0.headers })
    }

    /// An answer that is not JSON, to be read as it comes.
    pub fn download(&self, path: &[&str]) -> Result<impl BufRead + use<>> {
        Ok(BufReader::new(self.start(Method::GET, path, &[], &[])?.into_body().into_reader()))
    }

    /// A POST whose answer stays open, and is read as it comes.
    pub fn open(&self, path: &[&str]) -> Result<impl BufRead + use<>> {
        let response = self.start(Method::POST, path, &[], b"{}")?;
        Ok(BufReader::new(response.into_body().into_reader()))
    }

    fn start(&self, method: Method, path: &[&str], query: &[(&str, &str)], body: &[u8]) -> Result<Response<Body>> {
        ensure!(path.iter().all(|part| !part.is_empty()), "a name cannot be empty");
        let escape = |text: &str| utf8_percent_encode(text, RESERVED).to_string();
        let path: Vec<_> = path.iter().map(|part| escape(part)).collect();
        let given = query.iter().filter(|(_, value)| !value.is_empty());
        let query: Vec<_> = given.map(|(name, value)| format!("{name}={}", escape(value))).collect();
        let mut request = Request::builder()
            .method(method)
            .uri(format!("{}/api/{}?{}", self.url, path.join("/"), query.join("&")))
            .header("authorization", &self.authorization)
            .header("content-type", "application/json");
        if body.len() > 1 << 20 {
            // A refusal then arrives as one, and not as a connection that broke during the upload.
            request = request.header("expect", "100-continue");
        }
        let mut response = self.agent.run(request.body(body)?).map_err(|error| self.unreachable(error))?;
        if response.status().is_success() {
            return Ok(response);
        }
        match self.json(&mut response)?["reason"].as_str() {
            Some(reason) if response.status() == 503 => Err(Unavailable(output::lines(reason)).into()),
            Some(reason) => bail!("{}", output::lines(reason)),
            None => Err(self.foreign(&response)),
        }
    }

    fn json(&self, response: &mut Response<Body>) -> Result<Value> {
        let bytes = response.body_mut().with_config().limit(u64::MAX).read_to_vec();
        let bytes = bytes.map_err(|error| self.unreachable(error))?;
        if bytes.is_empty() {
            Ok(Value::Null)
        } else {
            serde_json::from_slice(&bytes).map_err(|_| self.foreign(response))
        }
    }

    fn unreachable(&self, error: ureq::Error) -> anyhow::Error {
        Unavailable(format!("no answer from the broker at {}: {error}", self.url)).into()
    }

    fn foreign(&self, response: &Response<Body>) -> anyhow::Error {
        anyhow!("{} answered {}, and not as a broker's API does", self.url, response.status())
    }
}
