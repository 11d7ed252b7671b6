//! The real binary under load, through failed writes and through `kill -9`, which `SLUICE_CRASH_ROUNDS` repeats.

use futures_util::future::join_all;
use futures_util::stream::{FuturesOrdered, StreamExt};
use lapin::options::{BasicAckOptions, BasicPublishOptions};
use sluice_tests::*;
use std::cell::Cell;
use std::collections::VecDeque;

const PUBLISHERS: usize = 3;
/// A publisher's most unconfirmed messages.
const WINDOW: usize = 200;

/// Numbers its messages, and after a crash first sends again those that were not confirmed.
#[derive(Default)]
struct Publisher {
    name: usize,
    next: usize,
    unconfirmed: VecDeque<usize>,
    resent: usize,
}

impl Publisher {
    /// Sends new messages up to the number `end`. It returns when all are confirmed, or fails with the connection.
    async fn publish(&mut self, client: &Client, end: usize, confirms: &Cell<usize>) -> lapin::Result<()> {
        let mut waiting = FuturesOrdered::new();
        self.resent += self.unconfirmed.len();
        loop {
            while waiting.len() < self.unconfirmed.len() || (waiting.len() < WINDOW && self.next < end) {
                if waiting.len() == self.unconfirmed.len() {
                    self.unconfirmed.push_back(self.next);
                    self.next += 1;
                }
                let key = format!("{} {}", self.name, self.unconfirmed[waiting.len()]);
                let (body, properties) = (format!("{key:<500}"), persistent(&[("key", text(&key))]));
                let options = BasicPublishOptions::default();
                let sent = client.channel.basic_publish("".into(), "work".into(), options, body.as_bytes(), properties);
                waiting.push_back(sent.await?);
            }
            let Some(confirm) = waiting.next().await else { return Ok(()) };
            assert!(confirm?.is_ack());
            self.unconfirmed.pop_front();
            confirms.set(confirms.get() + 1);
        }
    }
}

async fn connect_all(sluice: &Sluice) -> Vec<Client> {
    join_all((0..PUBLISHERS).map(|_| sluice.client())).await
}

#[tokio::test]
async fn every_confirmed_message_is_there_exactly_once_after_many_kills() {
    let rounds = std::env::var("SLUICE_CRASH_ROUNDS").map_or(12, |rounds| rounds.parse().unwrap());
    let dedup = interceptor("dedup", r#"key = "header:key", until = "window", window = "7d""#);
    let mut sluice = Sluice::start(&dedup);
    sluice.client().await.declare("work", &[]).await;
    let mut publishers: Vec<_> = (0..PUBLISHERS).map(|name| Publisher { name, ..Publisher::default() }).collect();

    for round in 0..rounds {
        let (clients, confirms) = (connect_all(&sluice).await, Cell::new(0));
        let load = publishers.iter_mut().zip(&clients).map(|(one, client)| one.publish(client, usize::MAX, &confirms));
        let kill = async {
            while confirms.get() <= round * 379 % 1500 {
                tokio::time::sleep(std::time::Duration::from_millis(1)).await;
            }
            sluice.kill();
        };
        // What is still on its way when the broker dies counts as unconfirmed, and is sent again.
        in_time(async {
            tokio::select! {
                outcomes = join_all(load) => panic!("the publishers ended before the kill: {outcomes:?}"),
                () = kill => {}
            }
        })
        .await;
        sluice.launch();
    }
    let clients = connect_all(&sluice).await;
    for (publisher, client) in publishers.iter_mut().zip(&clients) {
        in_time(publisher.publish(client, 0, &Cell::new(0))).await.unwrap();
    }
    assert!(publishers.iter().any(|publisher| publisher.resent > 0), "no kill caught a publish on its way");

    let (client, total) = (&clients[0], publishers.iter().map(|publisher| publisher.next).sum::<usize>());
    assert_eq!(client.depth("work").await as usize, total);
    let (mut consumer, mut expected) = (client.subscribe("work", 1000).await, [0; PUBLISHERS]);
    for count in 1..=total {
        let delivery = next(&mut consumer).await;
        let name = usize::from(delivery.data[0] - b'0');
        assert_eq!(body(&delivery), format!("{:<500}", format!("{name} {}", expected[name])));
        expected[name] += 1;
        if count % 500 == 0 {
            client.channel.basic_ack(delivery.delivery_tag, BasicAckOptions { multiple: true }).await.unwrap();
        }
    }
    assert_eq!(Vec::from_iter(publishers.iter().map(|publisher| publisher.next)), expected);
    println!("{rounds} kills, {total} messages");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn after_a_failed_write_the_broker_recovers_by_itself_with_all_that_it_confirmed() {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
    let sluice = Sluice::start(&interceptor("dedup", r#"key = "header:key""#));
    let (client, pid) = (sluice.client().await, Pid::from_raw(sluice.pid() as i32));
    client.declare("work", &[]).await;
    let usual = getrlimit(Resource::Fsize);
    prlimit(pid, Resource::Fsize, Rlimit { current: Some(1 << 20), ..usual }).unwrap();
    let (mut publisher, confirms) = (Publisher::default(), Cell::new(0));
    in_time(publisher.publish(&client, usize::MAX, &confirms)).await.expect_err("the connection is closed");
    assert!(confirms.get() > 0);

    prlimit(pid, Resource::Fsize, usual).unwrap();
    eventually(async || Client::connect(&sluice.amqp_url()).await.is_ok(), true).await;
    let client = sluice.client().await;
    assert!(client.depth("work").await as usize >= confirms.get());
    in_time(publisher.publish(&client, 0, &confirms)).await.unwrap();
    assert_eq!(client.depth("work").await as usize, publisher.next);
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn windows_that_were_paged_out_drop_their_duplicates_before_and_after_a_crash() {
    const KEYS: u32 = 70_000;
    let mut sluice = Sluice::start(&interceptor("dedup", r#"key = "header:key", until = "window", window = "1d""#));
    // Every run sends the same keys, from the oldest on.
    let send = |sluice: &Sluice, count: u32| {
        let options = format!("--mode fill --queue work --size 16 --key-header key -n {count}");
        run(sluice_command().args(["bench", &sluice.amqp_url()]).args(options.split(' ')), "").success();
    };
    let paged_bytes = |sluice: &Sluice| -> u64 {
        let (open, stores) = (format!("/proc/{}/fd", sluice.pid()), sluice.data_dir().canonicalize().unwrap());
        let files = std::fs::read_dir(open).unwrap().flatten().map(|file| file.path());
        let unnamed = files.filter(|file| file.read_link().is_ok_and(|to| to.starts_with(&stores) && !to.exists()));
        unnamed.flat_map(|file| file.metadata()).map(|file| file.len()).sum()
    };
    send(&sluice, KEYS);
    for crashes in [false, true] {
        if crashes {
            sluice.crash();
        }
        assert!(paged_bytes(&sluice) >= 4_000 * 32);
        send(&sluice, 4_000);
        assert_eq!(sluice.client().await.depth("work").await, KEYS);
    }
    sluice.client().await.delete("work").await;
    wait_for("the pages to be freed", || (paged_bytes(&sluice) == 0).then_some(()));
}
