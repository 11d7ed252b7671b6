//! `/in/NAME`: a request becomes a message, and the answer says what became of it.

mod message;
mod soap;
mod wsdl;

use crate::call::Query;
use crate::problem::{Problem, Result};
use crate::{Api, body, guard};
use axum::Router;
use axum::extract::{Path, Request};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use sluice_engine::ErrorKind;
use sluice_message::Message;
use sluice_net::Peer;
use sluice_runtime::{Endpoint, EndpointTarget, Error, Published, Submission};
use soap::Soap;
use std::{sync::Arc, time::Duration};
use tokio::time::{Instant, timeout_at};

/// In seconds.
const RETRY_AFTER: &str = "5";

pub fn router(api: &Arc<Api>) -> Router {
    let api = api.clone();
    Router::new().route("/in/{name}", any(move |Path(name): Path<String>, request: Request| answer(api, name, request)))
}

async fn answer(api: Arc<Api>, name: String, request: Request) -> Response {
    let endpoint = api.broker.directory().endpoint(&api.broker.settings(), &name);
    let is_call = request.method() == Method::POST;
    let tally = endpoint.as_ref().filter(|_| is_call).map(|_| api.calls.begin(&name));
    let mut soap = Soap::of_headers(request.headers());
    let outcome = run(&api, &name, endpoint.as_deref(), request, &mut soap).await;
    if let Some(tally) = tally {
        tally.end(&outcome);
    }
    outcome.unwrap_or_else(|problem| refuse(problem, soap))
}

fn refuse(problem: Problem, soap: Option<Soap>) -> Response {
    let extra = match problem.status {
        StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, guard::CHALLENGE)),
        StatusCode::METHOD_NOT_ALLOWED => Some((header::ALLOW, "POST")),
        StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, RETRY_AFTER)),
        _ => None,
    };
    let mut response = match soap {
        Some(soap) => soap.fault(&problem),
        None => problem.into_response(),
    };
    response.headers_mut().extend(extra.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

async fn run(api: &Api, name: &str, endpoint: Option<&Endpoint>, request: Request, soap: &mut Option<Soap>) -> Result {
    let (mut head, body) = request.into_parts();
    let peer = head.extensions.remove::<Arc<Peer>>().ok_or_else(|| Problem::internal("the request has no peer"))?;
    // First, so that a stranger does not learn which endpoints exist.
    let rights = guard::identify_caller(api, endpoint, &head.headers, &peer).await?;
    let endpoint = endpoint.ok_or_else(|| Problem::missing("endpoint", name))?;
    if !rights.may_call(endpoint) {
        return Err(forbidden(format!("user '{}' may not write to the target of endpoint '{name}'", rights.user())));
    }
    let query = axum::extract::Query::try_from_uri(&head.uri).map_err(|error| Problem::bad(error.body_text()))?;
    let query = Query(query.0);
    match head.method {
        Method::POST => {}
        Method::GET | Method::HEAD if query.0.keys().any(|key| key.eq_ignore_ascii_case("wsdl")) => {
            return wsdl::serve(endpoint, &head.headers, &peer);
        }
        _ => return Err(Problem::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", "an endpoint takes POST")),
    }
    if rights.directory.is_endpoint_paused(name) {
        return Err(Problem::unavailable(format!("endpoint '{name}' is paused")));
    }

    let mut upload = api.broker.upload();
    let limit = api.broker.max_message_bytes().min(endpoint.message_bytes.unwrap_or(usize::MAX));
    let body = body::read(body, limit, &mut upload).await?;
    upload.finish();
    *soap = soap.or_else(|| Soap::of_envelope(&body));
    let message = message::from_request(endpoint, rights.user(), &head.headers, &query, body)?;

    let span = Duration::from_millis(endpoint.timeout_ms);
    let deadline = Instant::now() + span;
    let submitted = timeout_at(deadline, api.broker.submit(endpoint, rights.login()?, message)).await;
    let unconfirmed = |_| late(format!("the message was not confirmed within {span:?}, and may or may not be stored"));
    let submission = submitted.map_err(unconfirmed)?.map_err(failure)?;
    drop(upload);
    check_taken(endpoint, &submission.published)?;
    if !endpoint.reply {
        return Ok(StatusCode::ACCEPTED.into_response());
    }
    Ok(message::to_response(&reply(submission, deadline, span).await?, *soap))
}

fn check_taken(endpoint: &Endpoint, published: &Published) -> Result<()> {
    let refusal = |code, reason: &str| Problem::new(StatusCode::UNPROCESSABLE_ENTITY, code, reason);
    match (published, &endpoint.to) {
        (Published::Routed, _) => Ok(()),
        (Published::Nacked(reason), _) if published.is_overflow() => Err(Problem::unavailable(reason)),
        (Published::Nacked(reason), _) => Err(refusal("rejected", reason)),
        (Published::Unroutable, EndpointTarget::Exchange { routing_key: None, .. }) => {
            Err(refusal("unroutable", "no queue is bound for this routing key"))
        }
        (Published::Unroutable, _) => Err(Problem::unavailable("no queue takes this endpoint's messages")),
    }
}

/// The message is stored by now, so no failure may be a 503, which asks the caller to send it again.
async fn reply(submission: Submission, deadline: Instant, span: Duration) -> Result<Message> {
    match timeout_at(deadline, submission.reply()).await {
        Ok(Ok(reply)) => Ok(reply),
        Ok(Err(error)) => Err(late(format!("the message was accepted, but its reply cannot come: {error}"))),
        Err(_) => Err(late(format!("the message was accepted, but no reply came within {span:?}"))),
    }
}

fn failure(error: Error) -> Problem {
    let reason = error.to_string();
    match error {
        Error::NoAccess { .. } => forbidden(reason),
        Error::Refused(refusal) if refusal.kind == ErrorKind::AccessRefused => forbidden(reason),
        Error::Refused(refusal) if refusal.kind == ErrorKind::PreconditionFailed => Problem::bad(reason),
        // A missing vhost or exchange is for the operator to mend, and the same request will then do.
        _ => Problem::unavailable(reason),
    }
}

fn forbidden(reason: String) -> Problem {
    Problem { status: StatusCode::FORBIDDEN, ..Problem::denied(reason) }
}

fn late(reason: String) -> Problem {
    Problem::new(StatusCode::GATEWAY_TIMEOUT, "timeout", reason)
}
