//! The console's login: by a password or a token, or by single sign-on.

use super::answer;
use crate::call::{Call, done};
use crate::guard;
use crate::limits::SESSION_LIFETIME;
use crate::problem::{Problem, Result};
use serde::Serialize;
use sluice_runtime::{Login, LoginError};
use utoipa::ToSchema;

#[derive(ToSchema)]
pub struct Credentials {
    user: String,
    /// Or an OAuth 2 token
    password: String,
}

#[derive(Serialize, ToSchema)]
pub struct Session {
    token: String,
    /// Seconds. One that rests on an OAuth 2 token lasts longer if that can be refreshed
    expires_in: u64,
}

#[derive(Serialize, ToSchema)]
pub struct SignOnOffer {
    /// The text of the button; null without single sign-on
    label: Option<String>,
}

#[derive(ToSchema)]
pub struct SignOnRequest {
    /// The console's address, as it is registered with the issuer
    redirect_uri: String,
}

#[derive(Serialize, ToSchema)]
pub struct SignOnStart {
    /// Where to send the browser
    url: String,
    /// It must come back with the code
    state: String,
    /// Keep it until then
    verifier: String,
}

#[derive(ToSchema)]
pub struct SignOnCode {
    redirect_uri: String,
    code: String,
    verifier: String,
}

pub async fn log_in(call: Call) -> Result {
    let fields = call.fields().await?;
    let given = Credentials { user: fields.text("user")?.into(), password: fields.text("password")?.into() };
    open(&call, guard::log_in(&call.api, &given.user, given.password.as_bytes(), &call.headers, &call.peer).await?)
}

fn open(call: &Call, login: Login) -> Result {
    let rights = guard::Rights::new(Some(login.clone()), call.broker().directory());
    // A token allows no more than its user's password does, but one that nothing would take is of no use.
    if !rights.directory.endpoints(&call.broker().settings()).iter().any(|endpoint| rights.may_call(endpoint)) {
        rights.admit(guard::Need::Viewer, None)?;
    }
    call.broker().audit(guard::stranger(login.user(), &call.peer).entry("user.authentication.success"));
    let left = login.expires_at().map_or(u64::MAX, |end| end.saturating_sub(crate::now_ms()) / 1000);
    answer(Session { token: call.api.sessions.open(login)?, expires_in: left.min(SESSION_LIFETIME.as_secs()) })
}

pub async fn log_out(call: Call) -> Result {
    if let Some(token) = guard::bearer(&call.headers) {
        call.api.sessions.close(token);
    }
    done()
}

pub async fn offer(call: Call) -> Result {
    let issuer = call.broker().settings().providers.oauth.clone();
    answer(SignOnOffer { label: issuer.and_then(|issuer| issuer.sign_on_label().map(String::from)) })
}

pub async fn begin(call: Call) -> Result {
    let request = SignOnRequest { redirect_uri: call.fields().await?.text("redirect_uri")?.into() };
    let issuer = call.broker().settings().providers.oauth.clone().filter(|issuer| issuer.sign_on_label().is_some());
    let issuer = issuer.ok_or_else(|| Problem::not_found("single sign-on is not set up"))?;
    let started = issuer.begin_sign_on(&request.redirect_uri).await.map_err(|error| refuse(&call, &error))?;
    answer(SignOnStart { url: started.url, state: started.state, verifier: started.verifier })
}

pub async fn finish(call: Call) -> Result {
    let fields = call.fields().await?;
    let [redirect_uri, code, verifier] =
        ["redirect_uri", "code", "verifier"].map(|it| fields.text(it).map(String::from));
    let given = SignOnCode { redirect_uri: redirect_uri?, code: code?, verifier: verifier? };
    let login = call.broker().finish_sign_on(&given.redirect_uri, &given.code, &given.verifier).await;
    open(&call, login.map_err(|error| refuse(&call, &error))?)
}

fn refuse(call: &Call, error: &LoginError) -> Problem {
    guard::refuse(&call.api, "", &call.peer, error, "the single sign-on was refused: the audit trail says why")
}
