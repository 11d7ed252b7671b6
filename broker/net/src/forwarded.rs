//! Whether an HTTP request came through a proxy, which makes every client look local.

use tokio_tungstenite::tungstenite::http::HeaderMap;

/// What proxies and tunnels add, besides `X-Forwarded-*`.
const HEADERS: [&str; 8] = [
    "forwarded",
    "via",
    "x-real-ip",
    "x-client-ip",
    "true-client-ip",
    "cf-connecting-ip",
    "x-envoy-external-address",
    "x-original-forwarded-for",
];

/// A client can add these headers too, so the answer may only take rights away.
pub fn is_forwarded(headers: &HeaderMap) -> bool {
    headers.keys().any(|name| name.as_str().starts_with("x-forwarded-") || HEADERS.contains(&name.as_str()))
}
