//! A link's life: its end, its limits, and alarms.

use super::*;

#[tokio::test]
async fn dropping_a_link_runs_what_it_sent_and_requeues_what_it_held() {
    let running = Running::start().await;
    running.send("held").await;
    let link = running.connect().await;
    link.send(&mut vec![Command::Session(SESSION, get(false)), publish("last")]);
    drop(link);
    eventually(async || running.broker.view("/").totals().await.unwrap().clients == 0).await;
    assert_eq!(running.drain().await, ["held", "last"]);
    let status = running.broker.status();
    assert_eq!((status.connections, status.connections_opened, status.connections_closed), (0, 1, 1));
}

#[tokio::test]
async fn an_alarm_blocks_publishers_but_not_consumers() {
    let mut running = Running::start().await;
    running.send("early").await;
    running.reload(|settings| settings.watermarks.disk_free_bytes = u64::MAX).await.unwrap();
    let link = running.connect().await;
    link.send_one(publish("late"));
    assert!(matches!(in_time(link.recv()).await, Signal::Blocked(Alarm::Disk)));
    assert!(!link.can_send() && running.broker.connections()[0].blocked);
    assert!(matches!(running.internal_client().await.publish(job("refused")).await, Err(Error::Unavailable(_))));
    assert_eq!(running.drain().await, ["early"]);

    running.reload(|settings| settings.watermarks.disk_free_bytes = 0).await.unwrap();
    eventually(async || running.broker.view("/").totals().await.unwrap().depth.ready > 0).await;
    assert_eq!(running.drain().await, ["late"]);
    while !matches!(in_time(link.recv()).await, Signal::Unblocked) {}
}

#[tokio::test]
async fn a_blocked_link_that_goes_gives_back_what_it_held() {
    let mut running = Running::start().await;
    running.send("held").await;
    running.reload(|settings| settings.watermarks.memory_bytes = Some(1)).await.unwrap();
    running.connect().await.send(&mut vec![Command::Session(SESSION, get(false)), publish("never confirmed")]);
    eventually(async || running.broker.view("/").totals().await.unwrap().clients == 0).await;
    assert_eq!(running.drain().await, ["held"]);
}

#[tokio::test]
async fn a_link_that_does_not_take_its_events_must_stop_sending() {
    let running = Running::start().await;
    let (link, check) = (running.connect().await, || Command::Session(SESSION, Request::CheckQueue("jobs".into())));
    link.send(&mut (0..5000).map(|_| check()).chain([publish("last")]).collect());
    eventually(async || running.broker.view("/").totals().await.unwrap().confirmed == 1).await;
    eventually(async || !link.can_send()).await;
    running.send("others go on").await;
    eventually(async || link.try_recv().is_none() && link.can_send()).await;
}

#[tokio::test]
async fn a_take_over_waits_until_the_earlier_connection_is_gone() {
    let running = Running::start().await;
    let spec = |protocol: &str| ConnectionSpec {
        protocol: protocol.into(),
        client_id: "meter".into(),
        take_over: true,
        ..Default::default()
    };
    let claim = Command::Session(
        SESSION,
        Request::DeclareQueue(Box::new(QueueSpec { exclusive: true, durable: false, ..queue("own") })),
    );
    let first = running.connect_as("guest", spec("MQTT 3-1-1")).await.unwrap();
    first.send_one(claim.clone());
    next_events(&first).await;

    // The first link is never dropped, as if its task were stuck.
    let second = running.connect_as("guest", spec("MQTT 5-0")).await.unwrap();
    assert_eq!(first.closed().await, CloseReason::TakenOver);
    second.send_one(claim);
    assert!(matches!(next_events(&second).await[..], [Event::Reply(Reply::Queue { .. })]));
}

#[tokio::test]
async fn a_stop_commits_a_closing_links_last_words() {
    let mut running = Running::start().await;
    let link = running.connect().await;
    let closing = tokio::spawn(async move {
        assert_eq!(link.closed().await, CloseReason::Shutdown);
        link.send_one(publish("will"));
    });
    running.restart().await;
    closing.await.unwrap();
    assert_eq!(running.drain().await, ["will"]);
}

#[tokio::test]
async fn a_caller_tells_each_publish_its_fate_and_survives_a_refusal() {
    let running = Running::start().await;
    let (mut client, stray) = (running.internal_client().await, Message::new("", "nowhere", "").unwrap());
    assert!(matches!(client.call(Request::CheckQueue("nowhere".into())).await, Err(Error::Refused(_))));
    let outcomes = client.publish_all(vec![job("a"), stray.clone(), job("b"), stray]).await.unwrap();
    assert_eq!(outcomes, [Published::Routed, Published::Unroutable, Published::Routed, Published::Unroutable]);
}

#[tokio::test]
async fn a_link_is_closed_when_its_engine_stops_to_hand_the_vhost_over() {
    let running = Running::start().await;
    let link = running.connect().await;
    running.broker.handle("/").unwrap().executor().unwrap().post(crate::vhost::DriverMessage::Stop);
    assert_eq!(in_time(link.closed()).await, CloseReason::Shutdown);
}
