//! Sessions that outlive their failed requests.

use crate::rig::*;
use sluice_engine::*;
use sluice_message::{Message, Table};

fn tolerant_consumer() -> Rig {
    let mut rig = Rig::with(Vec::new());
    rig.request(1, Request::Tolerate);
    rig.subscribe(1, Table::new());
    rig.events(1);
    rig
}

fn astray() -> Publish {
    publish(Message::new("missing", "q", "astray").unwrap())
}

fn is_not_found(event: &Event) -> bool {
    matches!(event, Event::Reply(Reply::Refused(error)) if error.kind == ErrorKind::NotFound)
}

#[test]
fn a_refusal_takes_the_place_of_the_answer_and_spares_the_consumers() {
    let mut rig = tolerant_consumer();
    rig.request(1, Request::CheckQueue("missing".into()));
    rig.request(1, Request::Publish(astray()));
    assert_eq!(Vec::from_iter(rig.events(1).iter().map(is_not_found)), [true, true]);
    rig.send(&["a"]);
    assert_eq!(rig.received(1), ["a"]);
}

#[test]
fn a_failed_step_spoils_its_transaction_and_no_later_one() {
    let mut rig = tolerant_consumer();
    rig.send(&["a"]);
    let ack = Step::Settle(Settle { tag: rig.deliveries(1)[0].tag, multiple: false, outcome: Outcome::Ack });
    let sent = |body| Step::Publish(publish(persistent("q", body)));
    for step in [ack.clone(), sent("before"), Step::Publish(astray()), sent("after")] {
        rig.request(1, Request::AddStep(7, step.into()));
    }
    rig.request(1, Request::Commit(7));
    assert_eq!(Vec::from_iter(rig.events(1).iter().map(is_not_found)), [true]);
    [ack, sent("again")].into_iter().for_each(|step| rig.request(1, Request::AddStep(7, step.into())));
    rig.request(1, Request::Commit(7));
    assert_eq!(rig.received(1), ["again"]);
    assert_eq!(rig.engine.totals().depth.unacked, 1);
}
