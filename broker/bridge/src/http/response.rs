//! From a response to what becomes of its message.

use super::soap;
use crate::parcel::Outcome;
use sluice_connection::mapping::{Draft, LONG_CORRELATION_ID, TOPIC_EXCHANGE, TOPIC_PREFIX};
use sluice_engine::TRACE_CONTEXT;
use sluice_message::{MAX_NAME_BYTES, Message, Property, Value};
use std::io::Read;
use std::time::{Duration, SystemTime};
use ureq::Body;
use ureq::http::response::Parts;
use ureq::http::{Response, StatusCode, header};

const MAX_REPLY_BYTES: usize = 16 << 20;
/// Of a response that nobody waits for: enough to find a fault in it.
const GLANCE_BYTES: usize = 64 << 10;
/// Of a response's body, in a reason.
const QUOTE_CHARS: usize = 300;
/// Well below the default `ack_timeout`, which would end the wait early.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(15 * 60);

pub fn why_lost(error: &ureq::Error) -> String {
    match error {
        // These may quote the URL, with the secrets in its query.
        ureq::Error::BadUri(_) | ureq::Error::RequireHttpsOnly(_) => "the url cannot be requested".into(),
        other => format!("no answer: {other}"),
    }
}

pub fn lost(error: &ureq::Error) -> Outcome {
    Outcome::Again { after: None, reason: why_lost(error) }
}

pub fn judge(request: &Message, response: Response<Body>) -> Outcome {
    let (head, reader) = response.into_parts();
    let reply_to = request.property(Property::ReplyTo).and_then(|it| it.as_str()).filter(|it| !it.is_empty());
    let (limit, mut body) = (if reply_to.is_some() { MAX_REPLY_BYTES } else { GLANCE_BYTES }, Vec::new());
    let read = reader.into_reader().take(limit as u64 + 1).read_to_end(&mut body);

    let (status, after) = (head.status, retry_after(&head, SystemTime::now()));
    let fault = soap::fault(&head.headers, &body[..body.len().min(GLANCE_BYTES)]);
    let reason = reason(status, fault.as_deref(), &body);
    let is_passing = status.is_server_error() || matches!(status.as_u16(), 408 | 429);
    // A fault is the service's answer, unless it comes with an express request to return.
    let is_put_off = matches!(status.as_u16(), 429 | 503) && head.headers.contains_key(header::RETRY_AFTER);
    if is_put_off || (is_passing && fault.is_none()) {
        return Outcome::Again { after, reason };
    }
    let Some(reply_to) = reply_to else {
        return if status.is_success() { Outcome::Taken } else { Outcome::Refused(reason) };
    };
    let is_answer = status.is_success() || fault.is_some();
    let reply = match read {
        Err(error) if is_answer => return lost(&error.into()),
        Err(_) => return Outcome::Refused(reason),
        Ok(length) if length > limit => Err(format!("its body is larger than {} MiB", limit >> 20)),
        Ok(_) => reply(request, reply_to, &head, fault.is_some(), &body),
    };
    match reply {
        Ok(reply) if is_answer => Outcome::Answered(reply),
        Ok(reply) => Outcome::Declined { reason, reply },
        Err(why) => Outcome::Refused(format!("the service answered {status}, which cannot be a reply: {why}")),
    }
}

fn reason(status: StatusCode, fault: Option<&str>, body: &[u8]) -> String {
    let start = String::from_utf8_lossy(&body[..body.len().min(4 * QUOTE_CHARS)]);
    let words =
        fault.unwrap_or(&start).split(|it: char| it.is_whitespace() || it.is_control()).filter(|it| !it.is_empty());
    let quote: String = words.collect::<Vec<_>>().join(" ").chars().take(QUOTE_CHARS).collect();
    match status.as_u16() {
        // Such an answer may repeat the login.
        401 | 403 | 407 => format!("the service answered {status}"),
        300..=399 => format!("the service answered {status}, and redirects are not followed"),
        _ if fault.is_some() => format!("the service answered {status} with a SOAP fault: {quote}"),
        _ if quote.is_empty() => format!("the service answered {status}"),
        _ => format!("the service answered {status}: {quote}"),
    }
}

/// Seconds, or a date. A date counts from the response's own, since the two clocks may differ.
fn retry_after(head: &Parts, now: SystemTime) -> Option<Duration> {
    let text = |name| Some(head.headers.get(name)?.to_str().ok()?.trim());
    let (given, date) = (text(header::RETRY_AFTER)?, |text| httpdate::parse_http_date(text).ok());
    let pause = match !given.is_empty() && given.bytes().all(|byte| byte.is_ascii_digit()) {
        true => given.parse().map_or(Duration::MAX, Duration::from_secs),
        false => date(given)?.duration_since(text(header::DATE).and_then(date).unwrap_or(now)).ok()?,
    };
    Some(pause.min(MAX_RETRY_AFTER)).filter(|pause| !pause.is_zero())
}

fn reply(request: &Message, reply_to: &str, head: &Parts, is_fault: bool, body: &[u8]) -> Result<Message, String> {
    let mut draft = Draft::default();
    draft.persistent = request.is_persistent();
    for (name, property) in
        [(header::CONTENT_TYPE, Property::ContentType), (header::CONTENT_ENCODING, Property::ContentEncoding)]
    {
        if let Some(text) =
            head.headers.get(name).and_then(|it| it.to_str().ok()).filter(|it| it.len() <= MAX_NAME_BYTES)
        {
            draft.set(property, text);
        }
    }
    let long_id = request.header(LONG_CORRELATION_ID).map(|id| id.decode());
    // With neither, JMS requesters expect their message's id.
    let fallback = || request.property(Property::MessageId).filter(|_| long_id.is_none());
    if let Some(id) = request.property(Property::CorrelationId).or_else(fallback) {
        draft.set(Property::CorrelationId, id.decode());
    }
    let headers = [
        ("x-http-status", Some(Value::I32(head.status.as_u16().into()))),
        ("x-soap-fault", is_fault.then_some(Value::Bool(true))),
        (LONG_CORRELATION_ID, long_id),
    ];
    let context = TRACE_CONTEXT.map(|name| (name, request.header(name).map(|value| value.decode())));
    for (name, value) in headers.into_iter().chain(context).filter_map(|(name, value)| Some((name, value?))) {
        draft.add_header(name, value).map_err(|error| error.to_string())?;
    }
    match reply_to.strip_prefix(TOPIC_PREFIX) {
        Some(key) => draft.finish(TOPIC_EXCHANGE, key, body),
        None => draft.finish("", reply_to, body),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_is_bounded() {
        let now = httpdate::parse_http_date("Sun, 06 Nov 1994 08:00:00 GMT").unwrap();
        let seconds = |headers: &[(&str, &str)]| {
            let response = headers.iter().fold(Response::builder(), |it, (name, value)| it.header(*name, *value));
            retry_after(&response.body(()).unwrap().into_parts().0, now).map(|pause| pause.as_secs())
        };
        let later = ("retry-after", "Sun, 06 Nov 1994 08:01:00 GMT");
        assert_eq!(seconds(&[later]), Some(60));
        assert_eq!(seconds(&[later, ("date", "Sun, 06 Nov 1994 08:00:55 GMT")]), Some(5));
        assert_eq!(seconds(&[later, ("date", "Sun, 06 Nov 1994 09:00:00 GMT")]), None);
        for (given, expected) in
            [("7", Some(7)), ("0", None), ("-1", None), ("soon", None), (&"9".repeat(30), Some(900))]
        {
            assert_eq!(seconds(&[("retry-after", given)]), expected, "{given}");
        }
    }
}
