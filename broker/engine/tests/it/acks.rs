//! Acks that are joined into one command do what they would have done one by one.

use crate::rig::*;
use sluice_engine::*;
use sluice_message::Table;

fn joined(acks: impl IntoIterator<Item = (u32, u64)>) -> Vec<Command> {
    let mut commands = Vec::new();
    for (session, tag) in acks {
        let settle = Settle { tag: DeliveryTag(tag), multiple: false, outcome: Outcome::Ack };
        Command::join(&mut commands, SessionId(session), settle);
    }
    commands
}

/// Five messages, all with session 1.
fn lent() -> Rig {
    let mut rig = Rig::with(Vec::new());
    rig.send(&["1", "2", "3", "4", "5"]);
    rig.subscribe(1, Table::new());
    assert_eq!(rig.received(1).len(), 5);
    rig
}

#[test]
fn only_acks_of_one_session_that_follow_each_other_are_joined() {
    assert_eq!(joined([(1, 1), (1, 2), (1, 3)]).len(), 1);
    assert_eq!(joined([(1, 1), (2, 2), (2, 4), (2, 4), (2, u64::MAX), (2, 0)]).len(), 6);
    assert_eq!(joined((1..=1_000).map(|tag| (1, tag))).len(), 32);
}

#[test]
fn a_run_of_acks_leaves_the_deliveries_before_and_after_it() {
    let mut rig = lent();
    joined([(1, 2), (1, 3), (1, 4)]).into_iter().for_each(|command| rig.command(command));
    rig.crash();
    assert_eq!(rig.drain("q"), ["1", "5"]);
}

#[test]
fn an_unknown_tag_in_a_run_fails_the_session_after_the_acks_before_it() {
    let mut rig = lent();
    joined([(1, 3), (1, 1), (1, 2), (1, 3), (1, 4)]).into_iter().for_each(|command| rig.command(command));
    let [Event::Failed(failure)] = &rig.events(1)[..] else { panic!("the session did not fail") };
    assert_eq!((&*failure.error.text, failure.during), ("unknown delivery tag 3", During::Settle(Outcome::Ack)));
    assert_eq!(rig.drain("q"), ["4", "5"]);
}
