//! W3C trace context, and the spans of hooks.

use super::{Destination, MessageId};
use sluice_abi::{Hook, Verdict};
use sluice_message::Message;
use std::sync::Arc;

/// The headers that carry a trace's context. The second means nothing without the first.
pub const TRACE_CONTEXT: [&str; 2] = ["traceparent", "tracestate"];

/// What a `traceparent` says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TraceParent {
    pub trace: u128,
    pub span: u64,
    pub sampled: bool,
}

impl TraceParent {
    pub fn of(message: &Message) -> Option<Self> {
        Self::parse(message.header(TRACE_CONTEXT[0])?.as_bytes()?)
    }

    /// `None` unless it is valid. A later version than 0 may have more fields.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let mut fields = text.split(|byte| *byte == b'-');
        let mut hex = |digits: usize| {
            let is_hex = |field: &&[u8]| field.iter().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
            let field = fields.next().filter(|field| field.len() == digits).filter(is_hex)?;
            u128::from_str_radix(str::from_utf8(field).ok()?, 16).ok()
        };
        let (version, trace, span, flags) = (hex(2)?, hex(32)?, hex(16)? as u64, hex(2)?);
        let is_valid = version != 0xff && (version != 0 || fields.next().is_none()) && trace != 0 && span != 0;
        is_valid.then_some(Self { trace, span, sampled: flags & 1 != 0 })
    }
}

/// A hook's call for a message whose trace is sampled.
#[derive(Clone, Debug)]
pub struct HookSpan {
    pub parent: TraceParent,
    pub interceptor: Arc<str>,
    pub hook: Hook,
    pub destination: Destination,
    /// The id that the message has or would have.
    pub message: MessageId,
    /// Or why the call failed.
    pub verdict: Result<Verdict, String>,
    /// It may be an estimate.
    pub elapsed_ns: u64,
}

#[cfg(test)]
mod tests {
    use super::TraceParent;

    #[test]
    fn only_a_valid_traceparent_is_read() {
        let (trace, span) = ("4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7");
        let parse = |text: String| TraceParent::parse(text.as_bytes());
        let expected = TraceParent { trace: 0x4bf92f3577b34da6a3ce929d0e0e4736, span: 0xf067aa0ba902b7, sampled: true };
        assert_eq!(parse(format!("00-{trace}-{span}-01")), Some(expected));
        assert_eq!(parse(format!("cc-{trace}-{span}-02-more")), Some(TraceParent { sampled: false, ..expected }));
        for invalid in [
            format!("00-{trace}-{span}-01-more"),
            format!("ff-{trace}-{span}-01"),
            format!("00-{}-{span}-01", trace.to_uppercase()),
            format!("00-{:032}-{span}-01", 0),
            format!("00-{trace}-{:016}-01", 0),
            format!("00-{trace}-{span}-+1"),
            format!("00-{trace}-{span}"),
        ] {
            assert_eq!(parse(invalid.clone()), None, "{invalid}");
        }
    }
}
