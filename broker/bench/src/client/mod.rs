//! A small blocking AMQP 0-9-1 client with one channel.

pub(crate) mod amqp10;
pub(crate) mod frame;
mod target;

pub(crate) use target::Socket;
pub use target::{Target, client_identity};

use anyhow::{Context, bail, ensure};
use frame::*;
use sluice_message::Table;
use std::io::{ErrorKind, Write};
use std::time::Duration;

/// How long the broker may stay silent while something is expected of it.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);
const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(20);

/// A message for the default exchange.
#[derive(Default)]
pub struct Outgoing<'a> {
    pub queue: &'a str,
    pub headers: Table,
    pub transient: bool,
    pub priority: Option<u8>,
    pub body: &'a [u8],
}

/// Where the parts of an encoded message are.
pub(crate) struct Layout {
    pub queue_end: usize,
    pub headers_end: usize,
    pub priority: usize,
    pub body: usize,
}

pub struct Client {
    pub(crate) socket: Socket,
    pub(crate) inbox: Inbox,
    frame_max: usize,
    confirming: bool,
}

impl Client {
    pub fn connect(target: &Target) -> anyhow::Result<Self> {
        let mut client = Self::dial(target)?;
        client.log_in(target).with_context(|| format!("cannot log in as {:?}", target.user))?;
        client.set_patience(PATIENCE)?;
        client.call(CHANNEL_OPEN, &[&[0]])?;
        Ok(client)
    }

    fn dial(target: &Target) -> anyhow::Result<Self> {
        let client =
            Self { socket: target.dial()?, inbox: Inbox::new(), frame_max: MAX_FRAME_BYTES, confirming: false };
        client.set_patience(HANDSHAKE_PATIENCE)?;
        Ok(client)
    }

    fn set_patience(&self, patience: Duration) -> std::io::Result<()> {
        self.socket.tcp().set_read_timeout(Some(patience))?;
        self.socket.tcp().set_write_timeout(Some(patience))
    }

    fn log_in(&mut self, target: &Target) -> anyhow::Result<()> {
        self.write(b"AMQP\0\0\x09\x01")?;
        self.expect(&[START])?;
        let capabilities = Table::new().with("authentication_failure_close", true).with("consumer_cancel_notify", true);
        let properties = Table::new().with("product", "sluice bench").with("capabilities", capabilities);
        let response = long(format!("\0{}\0{}", target.user, target.password).as_bytes());
        self.send(START_OK, &[&long(&properties.to_bytes()), &short("PLAIN")?, &response, &short("en_US")?])?;
        let [_, _, a, b, c, d] = Fields(&self.expect(&[TUNE])?.1).bytes()?;
        match u32::from_be_bytes([a, b, c, d]) as usize {
            0 => {}
            offered => self.frame_max = offered.clamp(4096, MAX_FRAME_BYTES),
        }
        self.send(TUNE_OK, &[&[0, 1], &(self.frame_max as u32).to_be_bytes(), &[0, 0]])?;
        self.call(OPEN, &[&short(&target.vhost)?, &[0, 0]]).map(drop)
    }

    /// Declares a durable queue, or with no arguments looks for one. Returns how many messages wait.
    pub fn declare(&mut self, queue: &str, arguments: Option<&Table>) -> anyhow::Result<u32> {
        let (flags, table) = arguments.map_or((0b01, Vec::new()), |arguments| (0b10, arguments.to_bytes()));
        let reply = self.call(QUEUE_DECLARE, &[&[0, 0], &short(queue)?, &[flags], &long(&table)])?;
        let mut fields = Fields(&reply);
        fields.short()?;
        fields.bytes().map(u32::from_be_bytes)
    }

    pub fn delete(&mut self, queue: &str) -> anyhow::Result<()> {
        self.call(QUEUE_DELETE, &[&[0, 0], &short(queue)?, &[0]]).map(drop)
    }

    /// Waits for the confirm. False for a nack.
    pub fn publish(&mut self, message: &Outgoing) -> anyhow::Result<bool> {
        self.ask_for_confirms()?;
        self.write(&self.encode(message)?.0)?;
        Ok(self.expect(&[ACK, NACK])?.0 == ACK)
    }

    /// Takes the next message, acks it, and returns its body.
    pub fn receive(&mut self, queue: &str) -> anyhow::Result<Option<Vec<u8>>> {
        self.send(GET, &[&[0, 0], &short(queue)?, &[0]])?;
        let (GET_OK, reply) = self.expect(&[GET_OK, GET_EMPTY])? else { return Ok(None) };
        let (mut body, mut size) = (Vec::new(), None);
        while size.is_none_or(|size| (body.len() as u64) < size) {
            match self.next_frame()? {
                Frame::Header { body_bytes } => size = Some(body_bytes),
                Frame::Body(part) => body.extend_from_slice(part),
                Frame::Method(..) | Frame::Heartbeat => {}
            }
        }
        self.send(ACK, &[&Fields(&reply).bytes::<8>()?, &[0]])?;
        Ok(Some(body))
    }

    /// Returns once the broker has handled all that was sent.
    pub fn close(mut self) -> anyhow::Result<()> {
        let normal: &[&[u8]] = &[&[0, 200], &[0; 5]];
        self.call(CHANNEL_CLOSE, normal)?;
        self.call(CLOSE, normal).map(drop)
    }

    pub(crate) fn ask_for_confirms(&mut self) -> anyhow::Result<()> {
        if !std::mem::replace(&mut self.confirming, true) {
            self.call(CONFIRM_SELECT, &[&[0]])?;
        }
        Ok(())
    }

    pub(crate) fn encode(&self, message: &Outgoing) -> anyhow::Result<(Vec<u8>, Layout)> {
        let mut out = Vec::new();
        put_method(&mut out, PUBLISH, &[&[0, 0, 0], &short(message.queue)?, &[0]]);
        let (queue_end, header_start) = (out.len() - 2, out.len());
        let headers = if message.headers.is_empty() { Vec::new() } else { long(&message.headers.to_bytes()) };
        let flags = 0x10 | u8::from(!headers.is_empty()) << 5 | u8::from(message.priority.is_some()) << 3;
        let (size, mode) = ((message.body.len() as u64).to_be_bytes(), if message.transient { 1 } else { 2 });
        let priority = message.priority.as_slice();
        put_frame(&mut out, HEADER, 1, &[0, PUBLISH.0, 0, 0], &[&size, &[flags, 0], &headers, &[mode], priority]);
        ensure!(out.len() - header_start <= self.frame_max, "the headers do not fit in a frame");
        let properties_end = out.len() - 1;
        let headers_end = properties_end - 1 - priority.len();
        let layout = Layout { queue_end, headers_end, priority: properties_end - 1, body: out.len() + PREFIX_BYTES };
        for part in message.body.chunks(self.frame_max - OVERHEAD_BYTES) {
            put_frame(&mut out, BODY, 1, part, &[]);
        }
        Ok((out, layout))
    }

    /// Returns the fields of the reply, whose number follows the method's.
    pub(crate) fn call(&mut self, method: Method, fields: &[&[u8]]) -> anyhow::Result<Vec<u8>> {
        self.send(method, fields)?;
        Ok(self.expect(&[(method.0, method.1 + 1)])?.1)
    }

    fn send(&mut self, method: Method, fields: &[&[u8]]) -> anyhow::Result<()> {
        let mut out = Vec::new();
        put_method(&mut out, method, fields);
        self.write(&out)
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> anyhow::Result<()> {
        self.socket.write_all(bytes).and_then(|()| self.socket.flush()).context("cannot send to the broker")
    }

    /// Skips all other frames.
    fn expect(&mut self, methods: &[Method]) -> anyhow::Result<(Method, Vec<u8>)> {
        loop {
            if let Frame::Method(method, fields) = self.next_frame()?
                && methods.contains(&method)
            {
                return Ok((method, fields.0.to_vec()));
            }
        }
    }

    fn next_frame(&mut self) -> anyhow::Result<Frame<'_>> {
        loop {
            if let Some(size) = self.inbox.whole_frame()? {
                return self.inbox.take(size);
            }
            self.read()?;
        }
    }

    fn read(&mut self) -> anyhow::Result<()> {
        match self.inbox.fill(&mut self.socket) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => bail!("the broker does not answer"),
            Err(error) if error.kind() != ErrorKind::Interrupted => Err(error.into()),
            _ => Ok(()),
        }
    }
}
