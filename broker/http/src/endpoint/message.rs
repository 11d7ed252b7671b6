//! From a request to its message, and from a reply to the response.

use super::soap::{self, Soap};
use crate::call::Query;
use crate::problem::{Problem, Result};
use axum::body::Body;
use axum::http::{HeaderMap, HeaderValue, header};
use axum::response::Response;
use bytes::Bytes;
use sluice_bridge::{HOPS, is_compression};
use sluice_engine::{TRACE_CONTEXT, TraceParent};
use sluice_message::{MAX_NAME_BYTES, Message, Property, Table, Value};
use sluice_runtime::{Endpoint, EndpointTarget};

const PROPERTIES: [(&str, Property); 3] = [
    ("Content-Type", Property::ContentType),
    ("Content-Encoding", Property::ContentEncoding),
    ("Idempotency-Key", Property::MessageId),
];
/// Who called.
const USER: &str = "x-http-user";

pub fn from_request(endpoint: &Endpoint, user: &str, given: &HeaderMap, query: &Query, body: Bytes) -> Result<Message> {
    let (exchange, routing_key) = match &endpoint.to {
        EndpointTarget::Queue(queue) => ("", queue.as_str()),
        EndpointTarget::Exchange { name, routing_key } => {
            (name.as_str(), routing_key.as_deref().or(query.text("routing_key")).unwrap_or_default())
        }
    };
    let mut message = Message::new(exchange, routing_key, body)?;
    message.set_persistent(true);
    for (name, property) in PROPERTIES {
        let Some(value) = joined(given, name).filter(|value| !value.is_empty()) else { continue };
        if value.len() > MAX_NAME_BYTES || str::from_utf8(&value).is_err() {
            return Err(Problem::bad(format!(
                "the header {name} must be UTF-8 text of at most {MAX_NAME_BYTES} bytes"
            )));
        }
        message.set_property(property, Some(&Value::String(value)))?;
    }
    let mut headers = Table::new().with(USER, user);
    if let Some(action) = joined(given, soap::ACTION).or_else(|| soap::action_in_content_type(given)) {
        headers.insert(soap::ACTION, Value::String(action));
    }
    if let Some(hops) = given.get(HOPS).and_then(|hops| hops.to_str().ok()?.parse().ok()) {
        headers.insert(HOPS, Value::I64(hops));
    }
    let is_traced = joined(given, TRACE_CONTEXT[0]).is_some_and(|parent| TraceParent::parse(&parent).is_some());
    for name in TRACE_CONTEXT.into_iter().filter(|_| is_traced).chain(endpoint.headers.iter().map(String::as_str)) {
        joined(given, name).into_iter().for_each(|value| headers.insert(name, Value::String(value)));
    }
    message.set_property(Property::Headers, Some(&headers.into()))?;
    Ok(message)
}

/// A header that repeats stands for a list.
fn joined(headers: &HeaderMap, name: &str) -> Option<Vec<u8>> {
    let values: Vec<_> = headers.get_all(name).iter().map(HeaderValue::as_bytes).collect();
    (!values.is_empty()).then(|| values.join(&b", "[..]))
}

/// A property that no header can hold is left out.
pub fn to_response(reply: &Message, soap: Option<Soap>) -> Response {
    let value = |property| {
        HeaderValue::from_bytes(reply.property(property)?.as_bytes()?).ok().filter(|value| !value.is_empty())
    };
    let unlabelled = HeaderValue::from_static(soap.map_or("application/octet-stream", Soap::content_type));
    let mut response = Response::new(Body::from(reply.shared_body()));
    response.headers_mut().insert(header::CONTENT_TYPE, value(Property::ContentType).unwrap_or(unlabelled));
    if let Some(coding) = value(Property::ContentEncoding).filter(|coding| is_compression(coding.as_bytes())) {
        response.headers_mut().insert(header::CONTENT_ENCODING, coding);
    }
    response
}
