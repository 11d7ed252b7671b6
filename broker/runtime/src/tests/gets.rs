//! Gets that are sent without waiting for their answers.

use super::*;

const MESSAGES: usize = 12;

/// A link that has asked for every message, each of 1 MiB.
async fn pipelined(running: &Running, auto_ack: bool) -> Link {
    for _ in 0..MESSAGES {
        running.send(&"x".repeat(1 << 20)).await;
    }
    let link = running.connect().await;
    link.send(&mut vec![Command::Session(SESSION, get(auto_ack)); MESSAGES]);
    link
}

#[tokio::test]
async fn reports_of_writes_pass_a_get_that_waits_for_them() {
    let running = Running::start().await;
    let (link, mut count) = (pipelined(&running, true).await, 0);
    while count < MESSAGES {
        for event in next_events(&link).await {
            let Event::Reply(Reply::Got(Some(got), _)) = event else { panic!("expected a message, got {event:?}") };
            link.written(got.weight());
            count += 1;
        }
    }
}

#[tokio::test]
async fn a_client_whose_gets_wait_can_leave_and_be_closed() {
    for is_closed in [false, true] {
        let running = Running::start().await;
        let link = pipelined(&running, false).await;
        next_events(&link).await;
        let buffer = link.record.buffer.clone();
        let _kept =
            is_closed.then_some(link).inspect(|link| assert!(running.broker.close_connection(link.id(), "bye")));
        in_time(buffer.released()).await;
        assert_eq!(running.drain().await.len(), MESSAGES);
    }
}
