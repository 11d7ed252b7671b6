//! Tells a SOAP caller from others, and words its errors as faults.

use crate::problem::Problem;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use quick_xml::escape::escape;
use quick_xml::events::Event;
use quick_xml::name::{Namespace, ResolveResult};

pub const ACTION: &str = "SOAPAction";
/// How far into a body its envelope may begin.
const PROLOGUE_BYTES: usize = 8 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Soap {
    V1_1,
    V1_2,
}

impl Soap {
    /// Clients of 1.2 may send `SOAPAction` too, and with attachments name their type in a parameter.
    pub fn of_headers(headers: &HeaderMap) -> Option<Self> {
        match content_type(headers).to_ascii_lowercase().contains("application/soap+xml") {
            true => Some(Self::V1_2),
            false => headers.contains_key(ACTION).then_some(Self::V1_1),
        }
    }

    pub fn of_envelope(body: &[u8]) -> Option<Self> {
        let start = String::from_utf8_lossy(&body[..body.len().min(PROLOGUE_BYTES)]);
        let mut reader = quick_xml::NsReader::from_str(&start);
        loop {
            match reader.read_resolved_event().ok()? {
                (ResolveResult::Bound(Namespace(namespace)), Event::Start(_)) => {
                    return [Self::V1_1, Self::V1_2].into_iter().find(|version| version.namespace() == namespace);
                }
                (_, Event::Start(_) | Event::Eof) => return None,
                _ => {}
            }
        }
    }

    fn namespace(self) -> &'static str {
        match self {
            Self::V1_1 => "http://schemas.xmlsoap.org/soap/envelope/",
            Self::V1_2 => "http://www.w3.org/2003/05/soap-envelope",
        }
    }

    pub fn content_type(self) -> &'static str {
        match self {
            Self::V1_1 => "text/xml; charset=utf-8",
            Self::V1_2 => "application/soap+xml; charset=utf-8",
        }
    }

    /// SOAP clients look for a fault only under the statuses that their version names. A challenge and a request to
    /// come back later are HTTP's own, and keep theirs.
    pub fn fault(self, problem: &Problem) -> Response {
        let is_callers = problem.status.is_client_error();
        let status = match problem.status {
            StatusCode::UNAUTHORIZED | StatusCode::SERVICE_UNAVAILABLE => problem.status,
            _ if is_callers && self == Self::V1_2 => StatusCode::BAD_REQUEST,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        let reason = escape(problem.reason.replace(is_foreign_to_xml, "\u{fffd}"));
        let detail = format!(r#"<status xmlns="urn:sluice:endpoint">{}</status>"#, problem.status.as_u16());
        let fault = match self {
            Self::V1_1 => {
                let code = if is_callers { "Client" } else { "Server" };
                format!(
                    "<faultcode>soap:{code}</faultcode><faultstring>{reason}</faultstring><detail>{detail}</detail>"
                )
            }
            Self::V1_2 => format!(
                "<soap:Code><soap:Value>soap:{}</soap:Value></soap:Code>\
                 <soap:Reason><soap:Text xml:lang=\"en\">{reason}</soap:Text></soap:Reason>\
                 <soap:Detail>{detail}</soap:Detail>",
                if is_callers { "Sender" } else { "Receiver" }
            ),
        };
        let envelope = format!(
            "<?xml version=\"1.0\" encoding=\"utf-8\"?>\n<soap:Envelope xmlns:soap=\"{}\">\
             <soap:Body><soap:Fault>{fault}</soap:Fault></soap:Body></soap:Envelope>\n",
            self.namespace()
        );
        (status, [(header::CONTENT_TYPE, self.content_type())], envelope).into_response()
    }
}

fn is_foreign_to_xml(character: char) -> bool {
    matches!(character, ..' ' | '\u{fffe}' | '\u{ffff}') && !"\t\n\r".contains(character)
}

fn content_type(headers: &HeaderMap) -> &str {
    headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// Where SOAP 1.2 has its action. It is quoted, as 1.1's header is.
pub fn action_in_content_type(headers: &HeaderMap) -> Option<Vec<u8>> {
    Soap::of_headers(headers)?;
    let mut is_quoted = false;
    let mut parameters = content_type(headers).split(|character| {
        is_quoted ^= character == '"';
        character == ';' && !is_quoted
    });
    parameters.find_map(|parameter| {
        let (name, value) = parameter.split_once('=')?;
        name.trim().eq_ignore_ascii_case("action").then(|| format!("\"{}\"", value.trim().trim_matches('"')).into())
    })
}
