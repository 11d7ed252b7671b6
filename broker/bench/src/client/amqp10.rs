//! The same client over AMQP 1.0, with one session.

use super::frame::{Inbox, MAX_FRAME_BYTES};
use super::{Client, Layout, Outgoing, PATIENCE, Target};
use anyhow::{Context, bail, ensure};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use sluice_amqp10::wire::{AMQP_HEADER, Frame, Performative, Raw, SASL_HEADER, Writer, code, put_frame};
use sluice_amqp10::{put_table, put_value};
use sluice_message::Value;

/// The client's own windows, which it never uses up.
pub const WINDOW: u32 = i32::MAX as u32;
/// Where a transfer's frame has its handle, its delivery's id and its tag, each in four bytes.
pub const TRANSFER_FIELDS: [usize; 3] = [21, 26, 32];
const TRANSFER_BYTES: usize = 43;

/// The next frame's body, if all of it is here.
#[inline]
fn take_body(inbox: &mut Inbox) -> anyhow::Result<Option<&[u8]>> {
    let size = Frame::size(inbox.unread(), MAX_FRAME_BYTES).context("the peer does not speak AMQP 1.0")?;
    if inbox.unread().len() < size {
        return Ok(None);
    }
    Ok(Frame::take(&mut inbox.take_bytes(size), size)?.map(|frame| frame.body))
}

/// Passes on all whole frames. An error from the broker is an error.
#[inline]
pub fn for_each(inbox: &mut Inbox, mut take: impl FnMut(Performative) -> anyhow::Result<()>) -> anyhow::Result<()> {
    while let Some(body) = take_body(inbox)? {
        if !body.is_empty() {
            take(parse(body)?)?;
        }
    }
    Ok(())
}

#[inline]
fn parse(body: &[u8]) -> anyhow::Result<Performative<'_>> {
    let performative = Performative::parse(body)?;
    let error = match &performative {
        Performative::Detach(detach) => detach.error,
        Performative::End(error) | Performative::Close(error) => *error,
        _ => return Ok(performative),
    };
    let Some((_, fields)) = error.composite() else { return Ok(performative) };
    let [condition, text] = fields.fields()?.map(|field: Raw| field.text().ok().flatten().unwrap_or_default());
    bail!("the broker refused with {condition}: {text:?}")
}

impl Client {
    /// Also returns how many frames the broker takes before it says more.
    pub(crate) fn connect_amqp10(target: &Target) -> anyhow::Result<(Self, u32)> {
        let mut client = Self::dial(target)?;
        client.authenticate(target).with_context(|| format!("cannot log in as {:?}", target.user))?;
        client.exchange_headers(AMQP_HEADER)?;
        let vhost = format!("vhost:{}", target.vhost);
        client
            .perform(code::OPEN, |open| _ = open.string("sluice bench").string(&vhost).uint(MAX_FRAME_BYTES as u32))?;
        let offered =
            client.wait_for(|it| if let Performative::Open(open) = it { Some(open.max_frame_bytes) } else { None })?;
        client.frame_max = (offered as usize).clamp(512, MAX_FRAME_BYTES);
        client.perform(code::BEGIN, |begin| _ = begin.null().uint(0).uint(WINDOW).uint(WINDOW))?;
        let window = client
            .wait_for(|it| if let Performative::Begin(begin) = it { Some(begin.incoming_window) } else { None })?;
        client.set_patience(PATIENCE)?;
        Ok((client, window))
    }

    fn authenticate(&mut self, target: &Target) -> anyhow::Result<()> {
        self.exchange_headers(SASL_HEADER)?;
        self.next_body()?;
        let response = format!("\0{}\0{}", target.user, target.password);
        self.perform(code::SASL_INIT, |init| _ = init.symbol("PLAIN").binary(response.as_bytes()))?;
        let outcome = self.next_body()?;
        let [code] = Raw::parse(&outcome)?.composite().context("the broker sent no outcome")?.1.fields()?;
        ensure!(code.number()? == Some(0u8), "the broker refused the password");
        Ok(())
    }

    fn exchange_headers(&mut self, header: [u8; 8]) -> anyhow::Result<()> {
        self.write(&header)?;
        while self.inbox.unread().len() < header.len() {
            self.read()?;
        }
        ensure!(self.inbox.take_bytes(header.len()) == header, "the peer does not speak AMQP 1.0");
        Ok(())
    }

    /// A receiver has a consumer's arguments. The broker's answer is left to the caller.
    pub(crate) fn attach(
        &mut self,
        handle: u32,
        queue: &str,
        receiver: Option<&[(String, Value)]>,
    ) -> anyhow::Result<()> {
        let address = format!("/queues/{}", utf8_percent_encode(queue, NON_ALPHANUMERIC));
        let filters = receiver.unwrap_or_default().iter().map(|(name, value)| match &**name {
            "x-stream-offset" => Ok(("rabbitmq:stream-offset-spec", value)),
            "x-selector" => Ok(("apache.org:selector-filter:string", value)),
            _ => bail!("AMQP 1.0 has no filter for the consumer argument {name:?}"),
        });
        let filters: Vec<_> = filters.collect::<Result<_, _>>()?;
        let put_filters = |map: &mut Writer| {
            filters.iter().for_each(|(name, value)| put_value(map.symbol(name).named(name), value));
        };
        self.perform(code::ATTACH, |attach| {
            attach.string(&format!("link-{handle}")).uint(handle).bool(receiver.is_some()).ubyte(0).ubyte(0);
            if receiver.is_some() {
                attach.described(code::SOURCE).list(|source| _ = source.string(&address).nulls(6).map(put_filters));
                attach.unit(code::TARGET);
            } else {
                attach
                    .unit(code::SOURCE)
                    .described(code::TARGET)
                    .list(|target| _ = target.string(&address))
                    .nulls(2)
                    .uint(0);
            }
        })
    }

    /// The frames of one delivery, and where each begins. The layout's `queue_end` means nothing.
    pub(crate) fn encode_transfer(&self, message: &Outgoing) -> anyhow::Result<(Vec<u8>, Layout, Vec<usize>)> {
        let mut sections = Writer::collect(|writer| {
            writer
                .described(code::HEADER)
                .list(|header| _ = header.bool(!message.transient).ubyte(message.priority.unwrap_or(4)));
        });
        let priority = TRANSFER_BYTES + sections.len() - 1;
        if !message.headers.is_empty() {
            put_table(Writer::new(&mut sections).described(code::APPLICATION_PROPERTIES), &message.headers);
        }
        let headers_end = TRANSFER_BYTES + sections.len();
        Writer::new(&mut sections).described(code::DATA).binary(message.body);
        let body = TRANSFER_BYTES + sections.len() - message.body.len();
        ensure!(body + crate::workload::STAMP_BYTES <= self.frame_max, "the headers do not fit in a frame");
        let (mut out, mut starts, mut parts) =
            (Vec::new(), Vec::new(), sections.chunks(self.frame_max - TRANSFER_BYTES).peekable());
        while let Some(part) = parts.next() {
            starts.push(out.len());
            let more = parts.peek().is_some();
            put_frame(
                &mut out,
                0,
                code::TRANSFER,
                |it| _ = it.uint(0).uint(0).binary(&[0; 4]).uint(0).bool(false).bool(more),
                &[part],
            );
        }
        Ok((out, Layout { queue_end: 0, headers_end, priority, body }, starts))
    }

    /// Returns once the broker has handled all that was sent.
    pub(crate) fn close_amqp10(mut self) -> anyhow::Result<()> {
        self.perform(code::END, |_| {})?;
        self.wait_for(|it| matches!(it, Performative::End(_)).then_some(()))?;
        self.perform(code::CLOSE, |_| {})?;
        self.wait_for(|it| matches!(it, Performative::Close(_)).then_some(()))
    }

    fn perform(&mut self, code: u8, fields: impl FnOnce(&mut Writer)) -> anyhow::Result<()> {
        let mut out = Vec::new();
        put_frame(&mut out, 0, code, fields, &[]);
        self.write(&out)
    }

    /// Skips the frames of which `pick` makes nothing.
    pub(crate) fn wait_for<T>(&mut self, mut pick: impl FnMut(Performative) -> Option<T>) -> anyhow::Result<T> {
        loop {
            if let Some(picked) = pick(parse(&self.next_body()?)?) {
                return Ok(picked);
            }
        }
    }

    fn next_body(&mut self) -> anyhow::Result<Vec<u8>> {
        loop {
            match take_body(&mut self.inbox)? {
                Some([]) => {}
                Some(body) => return Ok(body.to_vec()),
                None => self.read()?,
            }
        }
    }
}
