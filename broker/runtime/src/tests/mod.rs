//! The runtime with real engines and stores, driven as a protocol would.

mod access;
mod commits;
mod gets;
mod links;
mod on_request;
mod settings;
mod turns;

use crate::*;
use sluice_engine::{Command, Event, Publish, QueueSpec, Reply, Request, SessionId};
use sluice_message::Message;
use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;
use tempfile::TempDir;

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
const SESSION: SessionId = SessionId(1);

/// A broker with the durable queue `jobs`.
struct Running {
    broker: Broker,
    settings: Settings,
    folder: TempDir,
}

impl Running {
    async fn start() -> Self {
        Self::with(|_| {}).await
    }

    async fn with(adjust: impl FnOnce(&mut Settings)) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut settings = Settings::new(folder.path().join("data"));
        settings.watermarks.disk_free_bytes = 0;
        settings.queues.push(in_root(queue("jobs")));
        adjust(&mut settings);
        Self { broker: Broker::start(settings.clone()).await.unwrap(), settings, folder }
    }

    async fn restart(&mut self) {
        self.broker.stop().await.unwrap();
        self.broker = Broker::start(self.settings.clone()).await.unwrap();
    }

    async fn reload(&mut self, adjust: impl FnOnce(&mut Settings)) -> Result<(), SetupError> {
        let mut settings = self.settings.clone();
        adjust(&mut settings);
        self.broker.reload(settings.clone()).await.map(|()| self.settings = settings)
    }

    async fn connect_as(&self, user: &str, spec: ConnectionSpec) -> Result<Link, Error> {
        let login = self.broker.authenticate_certificate(user, LOOPBACK).unwrap();
        in_time(self.broker.connect(&login, "/", spec)).await
    }

    async fn connect(&self) -> Link {
        self.connect_as("guest", ConnectionSpec::default()).await.unwrap()
    }

    async fn internal_client(&self) -> InternalClient {
        in_time(self.broker.internal_client(None, "/")).await.unwrap()
    }

    async fn send(&self, body: &str) {
        assert_eq!(in_time(self.internal_client().await.publish(job(body))).await, Ok(Published::Routed));
    }

    async fn drain(&self) -> Vec<String> {
        let (mut client, mut bodies) = (self.internal_client().await, Vec::new());
        while let Reply::Got(Some(got), _) = in_time(client.call(get(true))).await.unwrap() {
            bodies.push(String::from_utf8_lossy(got.to_message().body()).into());
        }
        bodies
    }
}

fn in_root<T>(item: T) -> InVhost<T> {
    InVhost { vhost: "/".into(), item }
}

fn queue(name: &str) -> QueueSpec {
    QueueSpec { name: name.into(), durable: true, ..QueueSpec::default() }
}

fn job(body: &str) -> Message {
    let mut message = Message::new("", "jobs", body.to_owned()).unwrap();
    message.set_persistent(true);
    message
}

fn publish(body: &str) -> Command {
    Command::Session(SESSION, Request::Publish(Publish { message: job(body), mandatory: false, confirm: true }))
}

fn get(auto_ack: bool) -> Request {
    Request::Get { queue: "jobs".into(), auto_ack }
}

async fn in_time<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), work).await.expect("timed out")
}

async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    in_time(async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    })
    .await;
}

async fn next_events(link: &Link) -> Vec<Event> {
    loop {
        match in_time(link.recv()).await {
            Signal::Events(events) => return events.into_iter().map(|(_, event)| event).collect(),
            Signal::Ready => {}
            other => panic!("expected events, got {other:?}"),
        }
    }
}

async fn confirms(link: &Link, mut count: u32) {
    while count > 0 {
        for event in next_events(link).await {
            let Event::Confirmed(more) = event else { panic!("expected a confirm, got {event:?}") };
            count -= more;
        }
    }
}
