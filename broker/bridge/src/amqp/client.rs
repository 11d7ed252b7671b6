//! The connection and its channel.

use super::{CHANNEL, events::Decoder, handshake, requests};
use crate::{address::Address, fault::Fault, spec::End, wire::Wire};
use bytes::Buf;
use sluice_amqp::output::Output;
use sluice_amqp::wire::{Frame, MethodId};
use sluice_engine::{Event, Request};
use sluice_message::Message;
use std::io::IoSlice;

/// What is around the properties in their frame.
const HEADER_OVERHEAD: usize = 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Plain,
    Confirms,
    Transactions,
}

pub struct Client {
    wire: Wire,
    output: Output,
    decoder: Decoder,
    frame_max: u32,
    mode: Mode,
    /// It is reported after the events that came before it.
    fault: Option<Fault>,
}

impl Client {
    /// With another Sluice the channel has transactions, and with any other broker the mode that is given.
    pub async fn open(end: &End, address: &Address, identity: &str, otherwise: Mode) -> Result<Self, Fault> {
        let mut wire = Wire::open(end, address).await?;
        let handshake::Agreed { frame_max, is_sluice } = handshake::run(&mut wire, end, address, identity).await?;
        let mode = if is_sluice { Mode::Transactions } else { otherwise };
        let (output, decoder) = (Output::new(frame_max), Decoder::default());
        let mut client = Self { wire, output, decoder, frame_max, mode, fault: None };
        client.decoder.has_ids = is_sluice;
        client.open_channel();
        Ok(client)
    }

    pub fn is_sluice(&self) -> bool {
        self.mode == Mode::Transactions
    }

    pub fn blocked(&self) -> Option<&str> {
        self.decoder.blocked.as_deref()
    }

    /// Properties cannot be split over frames.
    pub fn can_carry(&self, message: &Message) -> bool {
        message.encoded_properties().len() + HEADER_OVERHEAD <= self.frame_max as usize
    }

    fn open_channel(&mut self) {
        self.decoder.for_next_channel();
        self.output.method(CHANNEL, MethodId::CHANNEL_OPEN, |put| put.text(""));
        match self.mode {
            Mode::Plain => {}
            Mode::Confirms => self.output.method(CHANNEL, MethodId::CONFIRM_SELECT, |put| put.u8(0)),
            Mode::Transactions => self.output.bare(CHANNEL, MethodId::TX_SELECT),
        }
    }

    /// After [`Event::Failed`]. The far side ignores all that was sent in between.
    pub fn start_afresh(&mut self) {
        self.output.bare(CHANNEL, MethodId::CHANNEL_CLOSE_OK);
        self.open_channel();
    }

    pub fn send(&mut self, request: &Request) {
        if matches!(request, Request::Publish(_)) {
            self.decoder.confirms.push_back(None);
        }
        requests::write(&mut self.output, request);
    }

    fn hand_over(&mut self) {
        while !self.output.is_empty() {
            let (mut slices, before) = ([IoSlice::new(&[]); 16], self.wire.output.len());
            let used = self.output.slices(&mut slices);
            slices[..used].iter().for_each(|slice| self.wire.output.extend_from_slice(slice));
            self.output.advance(self.wire.output.len() - before);
        }
    }

    /// There may be no events. Cancel-safe.
    pub async fn next(&mut self, may_read: bool) -> Result<Vec<Event>, Fault> {
        self.fault.take().map_or(Ok(()), Err)?;
        self.hand_over();
        self.wire.exchange(may_read).await?;
        let mut events = Vec::new();
        self.fault = self.decode(&mut events).err();
        Ok(events)
    }

    fn decode(&mut self, events: &mut Vec<Event>) -> Result<(), Fault> {
        let mut rest = &self.wire.input[..];
        while let Some(frame) = Frame::take(&mut rest, self.frame_max)? {
            self.decoder.frame(frame, events)?;
        }
        let used = self.wire.input.len() - rest.len();
        self.wire.input.advance(used);
        Ok(())
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.hand_over();
    }
}
