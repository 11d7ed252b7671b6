//! Carries one client's commands to the leader, and its events back, on a connection of their own.
//!
//! Both ends always read. The leader gives credit for commands only while its engine has room, so back-pressure still
//! runs to the client's socket, and reports of written deliveries pass a publisher that is blocked.

use super::connection::PeerConnection;
use crate::format::peer::{FromLeader, ToLeader};
use sluice_engine::Event;
use sluice_runtime::member::{PendingInput, Relay, weigh};
use sluice_runtime::{CloseReason, Link, Signal};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{io, time::Duration};
use tokio::sync::Notify;

/// Credit for less is not worth a frame: the link stops sending only at several times as much.
const CREDIT_BYTES: usize = 128 << 10;
/// How long a link that was told to close may still send.
const CLOSING: Duration = Duration::from_secs(2);

/// On the client's node, until the link or the leader goes.
pub async fn relay(connection: PeerConnection, relay: &Relay, can_reconnect: bool) -> io::Result<()> {
    let (mut from_leader, mut to_leader) = connection.split();
    let up = async {
        loop {
            let input = relay.input().await;
            if input.written > 0 || !input.commands.is_empty() {
                let PendingInput { written, commands, heard, .. } = input;
                to_leader.send(&Some(ToLeader { written, commands, heard })).await?;
            }
            if input.dropped || input.left {
                // The leader closes first. A reset from this end could cost it commands that it has not read.
                to_leader.send(&None::<ToLeader>).await?;
                if !input.dropped {
                    while !relay.input().await.dropped {}
                }
                tokio::time::sleep(CLOSING).await;
                return Ok(());
            }
        }
    };
    let down = async {
        loop {
            match from_leader.receive().await? {
                FromLeader::Events(events) => relay.deliver(events),
                FromLeader::Credit(weight) => relay.credit(weight),
                FromLeader::Blocked(alarm) => relay.set_blocked(alarm),
                // The client's own node is not the one that stops.
                FromLeader::Closed(CloseReason::Shutdown) if !can_reconnect => {
                    relay.close(CloseReason::Unavailable("the vhost is moving to another node".into()))
                }
                FromLeader::Closed(reason) => relay.close(reason),
            }
        }
    };
    let dismissed = async {
        relay.closed().await;
        tokio::time::sleep(CLOSING).await;
    };
    tokio::select! {
        outcome = up => outcome.inspect_err(|error: &io::Error| {
            if error.kind() == io::ErrorKind::Unsupported {
                relay.close(CloseReason::Unavailable(error.to_string()));
            }
        }),
        outcome = down => outcome,
        () = dismissed => Ok(()),
    }
}

/// On the leader, until the client or the engine goes. A client that can reconnect hears of its disconnection too.
pub async fn attend(connection: PeerConnection, link: Link, can_reconnect: bool) -> io::Result<()> {
    let (mut from_client, mut to_client) = connection.split();
    let (owed, much_owed) = (AtomicUsize::new(0), Notify::new());
    let disconnected = Notify::new();
    let up = async {
        while let Some(ToLeader { written, mut commands, heard }) = from_client.receive().await? {
            link.heard(heard);
            let weight = commands.iter().map(weigh).sum();
            if written > 0 {
                link.written(written);
            }
            link.send(&mut commands);
            if owed.fetch_add(weight, Relaxed) + weight >= CREDIT_BYTES {
                much_owed.notify_one();
            }
        }
        if can_reconnect {
            link.leave();
            tokio::select! {
                () = disconnected.notified() => {}
                _ = from_client.receive::<Option<ToLeader>>() => {}
            }
        }
        Ok(())
    };
    let down = async {
        let reason = loop {
            let signal = tokio::select! {
                signal = link.recv() => signal,
                () = much_owed.notified() => Signal::Ready,
            };
            match signal {
                Signal::Events(events) => {
                    let is_last = matches!(events.last(), Some((_, Event::Disconnected)));
                    match to_client.send(&FromLeader::Events(events)).await {
                        Err(error) if error.kind() == io::ErrorKind::Unsupported => {
                            break CloseReason::Unavailable(error.to_string());
                        }
                        outcome => outcome?,
                    }
                    if is_last {
                        disconnected.notify_one();
                    }
                }
                Signal::Blocked(alarm) => to_client.send(&FromLeader::Blocked(Some(alarm))).await?,
                Signal::Unblocked => to_client.send(&FromLeader::Blocked(None)).await?,
                Signal::Ready => {}
                Signal::Closed(reason) => break reason,
            }
            if owed.load(Relaxed) >= CREDIT_BYTES && link.can_send() {
                to_client.send(&FromLeader::Credit(owed.swap(0, Relaxed))).await?;
            }
        };
        to_client.send(&FromLeader::Closed(reason)).await?;
        tokio::time::sleep(CLOSING).await;
        Ok(())
    };
    tokio::select! {
        outcome = up => outcome,
        outcome = down => outcome,
    }
}
