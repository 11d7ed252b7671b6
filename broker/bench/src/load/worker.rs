//! One thread's connections, driven by their readiness.

use super::consumer::Consumer;
use super::producer::Producer;
use super::run::{Latencies, Run};
use crate::Protocol;
use crate::client::{Client, Socket, amqp10};
use mio::{Events, Interest, Poll, Token, Waker, unix::SourceFd};
use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

const WAKE: Token = Token(usize::MAX);

pub enum Role {
    Producer(Producer),
    Consumer(Consumer),
}

impl Role {
    fn batch(&self) -> &[u8] {
        match self {
            Self::Producer(producer) => producer.batch(),
            Self::Consumer(consumer) => consumer.batch(),
        }
    }
}

struct Connection {
    client: Client,
    role: Role,
    /// What is left to write of the role's batch.
    unwritten: Range<usize>,
    readable: bool,
    writable: bool,
}

pub struct Worker {
    poll: Poll,
    connections: Vec<Connection>,
}

impl Worker {
    /// The waker makes it look at the clock, and at whether the run is over.
    pub fn new() -> io::Result<(Self, Waker)> {
        let poll = Poll::new()?;
        let waker = Waker::new(poll.registry(), WAKE)?;
        Ok((Self { poll, connections: Vec::new() }, waker))
    }

    pub fn add(&mut self, client: Client, role: Role) -> io::Result<()> {
        let (tcp, token) = (client.socket.tcp(), Token(self.connections.len()));
        tcp.set_nonblocking(true)?;
        let both = Interest::READABLE | Interest::WRITABLE;
        self.poll.registry().register(&mut SourceFd(&tcp.as_raw_fd()), token, both)?;
        self.connections.push(Connection { client, role, unwritten: 0..0, readable: true, writable: true });
        Ok(())
    }

    /// Works until all has arrived, or the run is called off.
    pub fn work(&mut self, run: &Run) -> anyhow::Result<Latencies> {
        let (mut events, mut latencies) = (Events::with_capacity(256), Latencies::new());
        while !run.is_over.load(Relaxed) {
            let mut has_more = false;
            for connection in &mut self.connections {
                has_more |= connection.read(run, &mut latencies)?;
                has_more |= connection.write(run)?;
            }
            if run.has_sent_all() && run.missing() == 0 {
                break;
            }
            tolerate(self.poll.poll(&mut events, has_more.then_some(Duration::ZERO)))?;
            for event in &events {
                if let Some(connection) = self.connections.get_mut(event.token().0) {
                    // TLS may have to write before it can read, so any event may unblock a read.
                    let is_tls = matches!(connection.client.socket, Socket::Tls(_));
                    connection.readable |= is_tls || event.is_readable() || event.is_error() || event.is_read_closed();
                    connection.writable = true;
                }
            }
        }
        Ok(latencies)
    }

    /// Sends the last acks, and closes.
    pub fn finish(self, protocol: Protocol) -> anyhow::Result<()> {
        for Connection { mut client, mut role, unwritten, .. } in self.connections {
            client.socket.tcp().set_nonblocking(false)?;
            client.write(&role.batch()[unwritten])?;
            if let Role::Consumer(consumer) = &mut role {
                consumer.prepare(false);
                client.write(consumer.batch())?;
            }
            if protocol == Protocol::Amqp10 { client.close_amqp10() } else { client.close() }?;
        }
        Ok(())
    }
}

impl Connection {
    /// Reads once. True if there may be more.
    fn read(&mut self, run: &Run, latencies: &mut Latencies) -> anyhow::Result<bool> {
        if !self.readable {
            return Ok(false);
        }
        let Client { socket, inbox, .. } = &mut self.client;
        // A short read has emptied a plain socket, which saves the call that would say so.
        self.readable = tolerate(inbox.fill(socket))?.is_some_and(|full| full || matches!(socket, Socket::Tls(_)));
        let now_ns = run.now_ns();
        if run.workload.protocol == Protocol::Amqp10 {
            amqp10::for_each(inbox, |performative| match &mut self.role {
                Role::Producer(producer) => producer.receive_amqp10(performative, run, now_ns, latencies),
                Role::Consumer(consumer) => consumer.receive_amqp10(performative, run, now_ns, latencies),
            })?;
            return Ok(self.readable);
        }
        while let Some(size) = inbox.whole_frame()? {
            match &mut self.role {
                Role::Producer(producer) => producer.receive(inbox.take(size)?, run, now_ns, latencies)?,
                Role::Consumer(consumer) => consumer.receive(inbox.take(size)?, run, now_ns, latencies)?,
            }
        }
        Ok(self.readable)
    }

    /// Writes once. True if there may be more.
    fn write(&mut self, run: &Run) -> io::Result<bool> {
        if self.writable && (!self.unwritten.is_empty() || self.prepare(run)) {
            let written = tolerate(self.client.socket.write(&self.role.batch()[self.unwritten.clone()]))?;
            self.unwritten.start += written.unwrap_or(0);
            self.writable = written.is_some();
        }
        self.writable = self.writable && tolerate(self.client.socket.flush())?.is_some();
        Ok(self.writable && (!self.unwritten.is_empty() || self.prepare(run)))
    }

    /// Takes the role's next batch, once the last is written. False if it has nothing to send.
    fn prepare(&mut self, run: &Run) -> bool {
        self.unwritten = 0..match &mut self.role {
            Role::Producer(producer) => producer.prepare(run),
            Role::Consumer(consumer) => consumer.prepare(run.received.load(Relaxed) < run.messages),
        };
        !self.unwritten.is_empty()
    }
}

/// `None` where the call must be tried again later.
fn tolerate<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => Ok(None),
        other => other.map(Some),
    }
}
