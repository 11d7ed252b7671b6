//! From a message to its request.

use super::response;
use crate::{fault::Fault, parcel::HOPS, parcel::Outcome, spec::End, tls};
use base64::prelude::{BASE64_STANDARD, Engine};
use sluice_connection::mapping::{self, JMS_BODY};
use sluice_engine::{TRACE_CONTEXT, TraceParent};
use sluice_message::{Message, Property};
use std::{path::Path, time::Duration};
use ureq::http::{HeaderMap, HeaderName, HeaderValue, Request, Uri, header};
use ureq::tls::{Certificate, ClientCert, PrivateKey, RootCerts, TlsConfig};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// A larger body waits for the service's leave. A refusal then arrives as one, and not as a connection that broke.
const EXPECT_BYTES: usize = 1 << 20;
const ANSWER_BYTES: u64 = 64 << 10;
/// A longer header of a trace's context is left out, lest the service refuse the message for it.
const CONTEXT_BYTES: usize = 2 << 10;
const IDEMPOTENCY_KEY: &str = "idempotency-key";
const SOAP_ACTION: &str = "SOAPAction";
const OWN_HEADERS: [&str; 6] = [IDEMPOTENCY_KEY, "content-length", "transfer-encoding", "connection", "expect", HOPS];

pub struct Service {
    agent: ureq::Agent,
    /// With no login.
    uri: Uri,
    headers: HeaderMap,
}

/// Whether a `content_encoding` means what HTTP's header does. Many AMQP clients put a charset there.
pub fn is_compression(coding: &[u8]) -> bool {
    matches!(coding, b"gzip" | b"deflate" | b"br" | b"zstd")
}

/// The end's `headers`, and its URL's login. No error shows a value.
pub fn fixed_headers(end: &End) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    if let Some(url) = end.url.as_ref().filter(|url| url.user().is_some() || url.password().is_some()) {
        let login = format!("{}:{}", url.user().unwrap_or_default(), url.password().unwrap_or_default());
        let value = HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(login)));
        headers.insert(header::AUTHORIZATION, value.map_err(|error| error.to_string())?);
    }
    for (name, value) in &end.headers {
        let known = HeaderName::try_from(name).map_err(|_| format!("{name:?} cannot name an HTTP header"))?;
        if OWN_HEADERS.contains(&known.as_str()) {
            return Err(format!("the bridge sets the header {name} itself"));
        }
        let value = HeaderValue::try_from(value.trim()).ok().filter(|value| value.to_str().is_ok());
        let value = value.ok_or_else(|| format!("the header {name} must be one line of ASCII"))?;
        if headers.try_insert(known, value).map_err(|error| error.to_string())?.is_some() {
            return Err(format!("the header {name} is given twice"));
        }
    }
    Ok(headers)
}

impl Service {
    pub fn new(end: &End) -> Result<Self, Fault> {
        let mut url = end.url.as_ref().ok_or_else(|| Fault::new("the end has no url"))?.reveal().clone();
        url.set_username("").and(url.set_password(None)).ok();
        let connections = end.concurrency.unwrap_or(1).into();
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None)
            .user_agent(concat!("Sluice/", env!("CARGO_PKG_VERSION")))
            .timeout_global(Some(end.timeout.map_or(DEFAULT_TIMEOUT, |span| span.0)))
            .max_idle_connections(connections)
            .max_idle_connections_per_host(connections)
            .tls_config(tls_config(end)?);
        Ok(Self {
            agent: config.build().into(),
            uri: url.as_str().parse()?,
            headers: fixed_headers(end).map_err(Fault)?,
        })
    }

    /// Blocks for the timeout at most.
    pub fn post(&self, key: &str, message: &Message) -> Outcome {
        let mut request = Request::new(message.body());
        (*request.method_mut(), *request.uri_mut()) = (ureq::http::Method::POST, self.uri.clone());
        match headers_of(key, message) {
            Ok(headers) => *request.headers_mut() = headers,
            Err(reason) => return Outcome::Refused(reason),
        }
        request.headers_mut().extend(self.headers.clone());
        match self.agent.run(request) {
            Ok(response) => response::judge(message, response),
            Err(error) => response::lost(&error),
        }
    }

    /// Likewise, where nothing but success matters of the answer.
    pub fn post_json(&self, body: &[u8]) -> Result<(), Fault> {
        let mut request = Request::post(&self.uri).header(header::CONTENT_TYPE, "application/json").body(body)?;
        request.headers_mut().extend(self.headers.clone());
        let mut response = self.agent.run(request).map_err(|error| Fault(response::why_lost(&error)))?;
        // A connection is used again only once its answer has been read.
        response.body_mut().with_config().limit(ANSWER_BYTES).read_to_vec().ok();
        if response.status().is_success() { Ok(()) } else { Err(Fault(format!("it answered {}", response.status()))) }
    }
}

fn headers_of(key: &str, message: &Message) -> Result<HeaderMap, String> {
    let property = |property| message.property(property).and_then(|it| it.as_bytes()).filter(|it| !it.is_empty());
    let is_text = message.header(JMS_BODY).and_then(|kind| kind.as_str()) == Some("text");
    let action = message.header(SOAP_ACTION).map(mapping::text);
    let hops = message.header(HOPS).map(mapping::text);
    let unlabelled = match (&action, is_text) {
        (Some(_), _) => "text/xml; charset=utf-8",
        (None, true) => "text/plain; charset=utf-8",
        (None, false) => "application/octet-stream",
    };
    let needed = [
        (IDEMPOTENCY_KEY, Some(key.as_bytes())),
        ("content-type", property(Property::ContentType).or(Some(unlabelled.as_bytes()))),
        ("content-encoding", property(Property::ContentEncoding).filter(|coding| is_compression(coding))),
        ("soapaction", action.as_deref().map(str::as_bytes)),
        (HOPS, hops.as_deref().map(str::as_bytes)),
        ("expect", (message.body().len() > EXPECT_BYTES).then_some(&b"100-continue"[..])),
    ];
    let fit = |bytes| HeaderValue::from_bytes(bytes).ok().filter(|value| value.to_str().is_ok());
    let mut headers = HeaderMap::new();
    for (name, bytes) in needed.into_iter().filter_map(|(name, bytes)| Some((name, bytes?))) {
        headers.insert(name, fit(bytes).ok_or_else(|| format!("its {name} is not one line of ASCII, as HTTP needs"))?);
    }
    for (name, id) in [("x-message-id", Property::MessageId), ("x-correlation-id", Property::CorrelationId)] {
        headers.extend(property(id).and_then(fit).map(|value| (HeaderName::from_static(name), value)));
    }
    for name in TRACE_CONTEXT.into_iter().filter(|_| TraceParent::of(message).is_some()) {
        let value = message.header(name).and_then(|value| value.as_bytes()).filter(|it| it.len() <= CONTEXT_BYTES);
        headers.extend(value.and_then(fit).map(|value| (HeaderName::from_static(name), value)));
    }
    Ok(headers)
}

fn tls_config(end: &End) -> Result<TlsConfig, Fault> {
    // The HTTP client panics on a key that it cannot use, so the files are tried first.
    let provider = tls::client_config(end)?.crypto_provider().clone();
    let read = |file: &Path| -> Result<Vec<_>, Fault> {
        Ok(sluice_net::certificates(file)?.iter().map(|der| Certificate::from_der(der).to_owned()).collect())
    };
    let mut config = TlsConfig::builder().unversioned_rustls_crypto_provider(provider);
    if let Some(file) = &end.ca_file {
        config = config.root_certs(RootCerts::new_with_certs(&read(file)?));
    }
    if let Some((certificate, key)) = end.cert_file.as_ref().zip(end.key_file.as_ref()) {
        let key = PrivateKey::from_pem(&std::fs::read(key)?)?;
        config = config.client_cert(Some(ClientCert::new_with_certs(&read(certificate)?, key)));
    }
    Ok(config.build())
}
