//! W3C trace context, and the spans and times of hooks.

use crate::plugins::*;
use crate::rig::*;
use sluice_abi::{Hook, Stop, Verdict};
use sluice_engine::*;
use sluice_message::{Message, Table};

fn traced(body: &str, flags: &str) -> Message {
    let mut message = persistent("q", body);
    let parent = format!("00-{:032x}-{:016x}-{flags}", 7, 8);
    message.set_header("traceparent", Some(&parent.as_str().into())).unwrap();
    message.set_header("tracestate", Some(&"vendor=1".into())).unwrap();
    message
}

#[test]
fn a_message_that_a_hook_makes_is_in_the_trace_of_the_hooks_own() {
    let mut rig = Rig::with(vec![on("herald", &[Hook::Enqueue], |_, host| match &body(host)?[..] {
        b"" => Ok(()),
        _ => host.message_new().and_then(|made| host.emit(made, b"", b"q")),
    })]);
    for sent in [traced("a", "00"), traced("a", "invalid"), persistent("q", "a")] {
        rig.publish(sent.clone());
        let [_, made] = [(); 2].map(|()| rig.get("q", true).unwrap().to_message());
        let is_valid = TraceParent::of(&sent).is_some();
        for name in TRACE_CONTEXT {
            let text = |message: &Message| message.header(name).map(|value| value.decode());
            assert_eq!(text(&made), text(&sent).filter(|_| is_valid));
        }
    }
}

#[test]
fn only_sampled_messages_leave_spans_and_every_call_is_timed() {
    let judge = slow("judge", 7_000, &[Hook::Enqueue], |_, host| match &body(host)?[..] {
        b"drop" => host.decide(Verdict::Drop, 0),
        b"trap" => Err(Stop),
        _ => Ok(()),
    });
    for spans in [false, true] {
        let mut rig = Rig::empty(Options { spans, ..Options::default() }, vec![judge.clone()]);
        rig.declare("q", Table::new());
        for (body, flags) in [("pass", "01"), ("drop", "01"), ("pass", "00"), ("trap", "01")] {
            rig.publish(traced(body, flags));
        }
        let verdicts: Vec<_> = rig.engine.take_spans().into_iter().map(|span| span.verdict).collect();
        let expected = [Ok(Verdict::Pass), Ok(Verdict::Drop), Err("trap".into())];
        assert_eq!(verdicts, if spans { &expected[..] } else { &[] });
        let times = rig.engine.interceptors()[0].times;
        assert_eq!((Histogram::BOUNDS_NS[2], times.counts[2], times.count(), times.sum_ns), (10_000, 4, 4, 28_000));
    }
}
