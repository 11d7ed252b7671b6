//! From a socket to a handler: HTTP's framing, the guard, and the limits on a request.

use crate::call::{Call, Query};
use crate::fields::check_name;
use crate::limits::{HEAD_BYTES, HEAD_TIMEOUT, LINGER};
use crate::problem::{Problem, Result};
use crate::{Api, audited, body, console, endpoint, guard, management::health, route::Route, routes};
use axum::body::HttpBody;
use axum::extract::{FromRequestParts, RawPathParams, Request};
use axum::http::{HeaderValue, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, get, on};
use axum::{Router, middleware};
use futures_util::{FutureExt, TryFutureExt};
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use sluice_net::{Connection, Peer};
use std::{collections::HashMap, sync::Arc};

const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

pub fn router(api: &Arc<Api>) -> Router {
    let add = |router: Router, route: &'static Route| {
        let api = api.clone();
        let method = MethodFilter::try_from(route.method.clone()).expect("the routes use standard methods");
        router.route(route.path, on(method, move |request: Request| answer(api, route, request)))
    };
    routes::all()
        .fold(console::router().merge(endpoint::router(api)), add)
        .fallback(async || Problem::not_found("no such route"))
        .method_not_allowed_fallback(async |method: Method| {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", format!("this route takes no {method}"))
        })
        .layer(middleware::map_response(protect))
}

pub async fn serve(router: Router, connection: Connection) {
    converse(router, connection, true).await;
}

/// For a client that lacks a required certificate: one request, within the time for a handshake, and only the liveness
/// probe gets its answer.
pub async fn serve_liveness(connection: Connection) {
    let reason = "this broker requires a client certificate; the sluice command takes --cert-file and --key-file";
    let refuse = move || async move { Problem::new(StatusCode::FORBIDDEN, "certificate_required", reason) };
    let router = Router::new().route("/health/live", get(async || health::alive()).fallback(refuse)).fallback(refuse);
    let deadline = connection.handshake_deadline;
    tokio::time::timeout_at(deadline, converse(router.layer(middleware::map_response(protect)), connection, false))
        .await
        .ok();
}

async fn converse(router: Router, connection: Connection, keep_alive: bool) {
    let Connection { mut stream, peer, shutdown, .. } = connection;
    let (peer, router) = (Arc::new(peer), TowerToHyperService::new(router));
    let service = service_fn(move |mut request: Request<hyper::body::Incoming>| {
        request.extensions_mut().insert(peer.clone());
        if let Some(uri) = normalise(request.uri()) {
            *request.uri_mut() = uri;
        }
        let has_body = !request.body().is_end_stream();
        router.call(request).map_ok(move |mut response| {
            // A refused request's body may be unread, and then no request can follow it.
            if has_body && !response.status().is_success() {
                response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
            response
        })
    });
    let mut builder = hyper::server::conn::http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(HEAD_BYTES).keep_alive(keep_alive);
    let mut requests = Box::pin(builder.serve_connection(TokioIo::new(&mut stream), service));
    let outcome = match shutdown.run_until_cancelled(&mut requests).await {
        Some(outcome) => outcome,
        None => {
            requests.as_mut().graceful_shutdown();
            requests.as_mut().await
        }
    };
    drop(requests);
    if let Err(error) = outcome {
        tracing::debug!(%error, "an HTTP connection ended");
    }
    // Closing on unread bytes resets the connection, and a client that is still sending would never see its answer.
    let mut nowhere = tokio::io::sink();
    shutdown.run_until_cancelled(tokio::time::timeout(LINGER, tokio::io::copy(&mut stream, &mut nowhere))).await;
}

/// RabbitMQ ignores a last slash, and takes an empty name for the default exchange.
fn normalise(uri: &Uri) -> Option<Uri> {
    let rest = uri.path().strip_prefix("/api/")?;
    let mut path = rest.strip_suffix('/').unwrap_or(rest).to_owned();
    if path.starts_with("exchanges/") {
        path = path.replacen("//", "/amq.default/", 1);
    }
    (path != rest).then(|| format!("/api/{path}?{}", uri.query().unwrap_or_default()).parse().ok())?
}

async fn protect(mut response: Response) -> Response {
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(CONTENT_POLICY));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    response
}

async fn answer(api: Arc<Api>, route: &'static Route, request: Request) -> Response {
    // A challenge would make a browser put its own dialog over the console's.
    let challenge = guard::bearer(request.headers()).is_none() && route.need != guard::Need::Nobody;
    let problem = match run(api, route, request).await {
        Ok(response) => return response,
        Err(problem) => problem,
    };
    let challenge = challenge && problem.status == StatusCode::UNAUTHORIZED;
    let mut response = problem.into_response();
    if challenge {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static(guard::CHALLENGE));
    }
    response
}

async fn run(api: Arc<Api>, route: &'static Route, request: Request) -> Result {
    let (mut head, body) = request.into_parts();
    let peer = head.extensions.remove::<Arc<Peer>>().ok_or_else(|| Problem::internal("the request has no peer"))?;
    let rights = guard::identify(&api, route.need, &head.headers, &peer).await?;

    let raw = RawPathParams::from_request_parts(&mut head, &()).await.map_err(|e| Problem::bad(e.body_text()))?;
    let parameters: HashMap<_, _> = raw.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    rights.admit(route.need, parameters.get("vhost").map(String::as_str).filter(|_| !route.creates_vhost()))?;
    // A binding's key is an escaped name, and so may be longer than one.
    parameters.iter().filter(|(what, _)| *what != "props").try_for_each(|(what, name)| check_name(what, name))?;
    let query = axum::extract::Query::try_from_uri(&head.uri).map_err(|error| Problem::bad(error.body_text()))?;
    let mut upload = api.broker.upload();
    let body = body::read(body, route.body_bytes(&api.broker), &mut upload).await?;
    upload.finish();

    let call = Call { api, rights, peer, headers: head.headers, parameters, query: Query(query.0), body };
    let work = audited::handle(route, call);
    match route.method {
        Method::GET => work.await,
        // A change runs to its end, even if the client hangs up.
        _ => tokio::spawn(work.inspect(move |_| drop(upload))).await.map_err(Problem::internal)?,
    }
}
