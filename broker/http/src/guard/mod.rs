//! Who is asking, and whether they may.

mod rights;
mod sessions;
mod site;

pub use rights::{Need, Rights};
pub use sessions::Sessions;

use crate::Api;
use crate::problem::{Problem, Result};
use axum::http::{HeaderMap, header};
use base64::prelude::{BASE64_STANDARD, Engine};
use sluice_net::Peer;
use sluice_runtime::{Endpoint, Login, LoginError, Stranger};

pub const CHALLENGE: &str = "Basic realm=\"Sluice\", charset=\"UTF-8\"";

/// Logs the request in, unless the route is open to anybody.
pub async fn identify(api: &Api, need: Need, headers: &HeaderMap, peer: &Peer) -> Result<Rights> {
    site::check(headers)?;
    let login = match (need, bearer(headers)) {
        (Need::Nobody, _) => None,
        (_, Some(token)) if api.broker.takes_as_token(token.as_bytes()) => {
            Some(log_in(api, "", token.as_bytes(), headers, peer).await?)
        }
        (_, Some(token)) => Some(resume(api, token, headers, peer).await?),
        (_, None) => {
            let (user, password) = basic(headers).ok_or_else(|| Problem::anonymous("this route needs a login"))?;
            Some(log_in(api, &user, &password, headers, peer).await?)
        }
    };
    Ok(Rights::new(login, api.broker.directory()))
}

/// Logs in the caller of an endpoint, who may also show one of that endpoint's own tokens.
pub async fn identify_caller(
    api: &Api,
    endpoint: Option<&Endpoint>,
    headers: &HeaderMap,
    peer: &Peer,
) -> Result<Rights> {
    let shown = endpoint.zip(bearer(headers));
    let owner =
        shown.and_then(|(endpoint, token)| endpoint.tokens.iter().find(|(_, hash)| hash.verify(token.as_bytes())));
    let Some((user, _)) = owner else { return identify(api, Need::Viewer, headers, peer).await };
    site::check(headers)?;
    let login = api.broker.authenticate_certificate(user, peer.address.ip());
    let login = login.map_err(|_| Problem::anonymous("this token's user cannot log in"))?;
    if login.is_local_only() {
        check_local(api, headers, peer)?;
    }
    Ok(Rights::new(Some(login), api.broker.directory()))
}

async fn resume(api: &Api, token: &str, headers: &HeaderMap, peer: &Peer) -> Result<Login> {
    const ENDED: &str = "the session has ended: log in again";
    let Some(login) = api.sessions.find(token) else {
        return Err(refuse(api, "", peer, &LoginError::Refused("no session or endpoint has this token".into()), ENDED));
    };
    let login = api.broker.refresh(&login).await.ok_or_else(|| Problem::anonymous(ENDED))?;
    api.sessions.update(token, &login);
    if login.is_local_only() {
        check_local(api, headers, peer)?;
    }
    Ok(login)
}

pub async fn log_in(api: &Api, user: &str, password: &[u8], headers: &HeaderMap, peer: &Peer) -> Result<Login> {
    let is_token = api.broker.takes_as_token(password);
    // First, so that the answer says nothing about the password.
    if user == "guest" && !is_token {
        check_local(api, headers, peer)?;
    }
    let told = if is_token { "the token was refused" } else { "wrong user name or password" };
    api.broker
        .authenticate(user, password, peer.address.ip())
        .await
        .map_err(|error| refuse(api, user, peer, &error, told))
}

/// Records a failed login. The client is only `told` this.
pub fn refuse(api: &Api, user: &str, peer: &Peer, error: &LoginError, told: &str) -> Problem {
    api.broker.audit_refusal(stranger(user, peer), &error.to_string());
    match error {
        LoginError::Unavailable(_) => Problem::unavailable(LoginError::UNAVAILABLE),
        _ => Problem::anonymous(told),
    }
}

pub fn stranger<'a>(user: &'a str, peer: &Peer) -> Stranger<'a> {
    Stranger { user, protocol: "http", peer: peer.address, local: peer.local }
}

fn check_local(api: &Api, headers: &HeaderMap, peer: &Peer) -> Result<()> {
    let rule = if !peer.is_loopback() {
        "guest can log in only from loopback"
    } else if sluice_net::is_forwarded(headers) {
        "guest cannot log in through a proxy"
    } else if !site::is_addressed_directly(headers) {
        // Any page can point its own name at 127.0.0.1, and knows guest's password. It cannot forge `Host`.
        "guest can log in only at localhost or a loopback address"
    } else {
        return Ok(());
    };
    Err(refuse(api, "guest", peer, &LoginError::Refused(rule.into()), rule))
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    credentials(headers, "bearer")
}

fn basic(headers: &HeaderMap) -> Option<(String, Vec<u8>)> {
    let pair = BASE64_STANDARD.decode(credentials(headers, "basic")?).ok()?;
    let colon = pair.iter().position(|byte| *byte == b':')?;
    Some((String::from_utf8(pair[..colon].to_vec()).ok()?, pair[colon + 1..].to_vec()))
}

fn credentials<'a>(headers: &'a HeaderMap, scheme: &str) -> Option<&'a str> {
    let (given, rest) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    given.eq_ignore_ascii_case(scheme).then(|| rest.trim())
}
