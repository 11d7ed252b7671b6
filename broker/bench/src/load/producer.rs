//! Sends a share of the messages, and matches the confirms.
//!
//! The messages are encoded once, a batch of them in a row. To send, it writes over the few bytes that differ.

use super::links::Senders;
use super::run::{Latencies, Run};
use crate::client::frame::{ACK, Frame, NACK};
use crate::client::{Client, Layout, Outgoing};
use crate::workload::{STAMP_BYTES, Workload};
use anyhow::ensure;
use sluice_amqp10::wire::{Performative, code};
use sluice_message::Table;
use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::Relaxed;

/// Small enough to stay in the processor's cache.
const BATCH_BYTES: usize = 256 << 10;
const KEY_BYTES: usize = 16;
const ANSWERED: u64 = u64::MAX;

pub struct Producer {
    batch: Vec<u8>,
    message_bytes: usize,
    layout: Layout,
    /// Over AMQP 1.0.
    links: Option<Senders>,
    next_serial: u64,
    /// When each message was sent, from the one with `first_tag` on.
    sent_ns: VecDeque<u64>,
    first_tag: u64,
    unanswered: u64,
}

impl Producer {
    /// A client of AMQP 1.0 comes with its session's window.
    pub fn new(client: &mut Client, window: Option<u32>, workload: &Workload, index: u64) -> anyhow::Result<Self> {
        let mut headers = Table::from_iter(workload.headers.iter().cloned());
        if let Some(name) = &workload.key_header {
            // It must come last, where the layout can find it.
            headers.remove(name);
            headers.insert(name, "0".repeat(KEY_BYTES));
        }
        let mut body = vec![0; workload.size as usize];
        fastrand::Rng::with_seed(index).fill(&mut body);
        let (priority, queue) = (workload.priorities.map(|_| 0), &workload.queue_names()[0]);
        let message = Outgoing { queue, headers, transient: workload.transient, priority, body: &body };
        let (bytes, layout, links) = match window {
            Some(window) => {
                let (bytes, layout, starts) = client.encode_transfer(&message)?;
                (bytes, layout, Some(Senders::attach(client, workload, window, starts)?))
            }
            None => {
                client.ask_for_confirms()?;
                client.encode(&message).map(|(bytes, layout)| (bytes, layout, None))?
            }
        };
        Ok(Self {
            batch: bytes.repeat((BATCH_BYTES / bytes.len()).clamp(1, workload.window as usize)),
            message_bytes: bytes.len(),
            layout,
            links,
            next_serial: index,
            sent_ns: VecDeque::new(),
            first_tag: 1,
            unanswered: 0,
        })
    }

    pub fn batch(&self) -> &[u8] {
        &self.batch
    }

    /// Prepares the messages that may go now, and returns how much of the batch they take.
    pub fn prepare(&mut self, run: &Run) -> usize {
        let (now_ns, mut length) = (run.now_ns(), 0);
        while length < self.batch.len() && self.next_serial < run.messages && self.unanswered < run.workload.window {
            let sent_ns = run.due_ns(self.next_serial).unwrap_or(now_ns);
            let queue = (self.next_serial % run.workload.queues) as usize;
            if sent_ns > now_ns
                || self.links.as_mut().is_some_and(|links| !links.address(queue, &mut self.batch[length..]))
            {
                break;
            }
            self.personalise(run, length, sent_ns);
            self.sent_ns.push_back(sent_ns);
            self.unanswered += 1;
            self.next_serial += run.workload.producers;
            length += self.message_bytes;
        }
        length
    }

    fn personalise(&mut self, run: &Run, offset: usize, sent_ns: u64) {
        let Layout { queue_end, headers_end, priority, body } = self.layout;
        let (serial, workload, message) = (self.next_serial, run.workload, &mut self.batch[offset..]);
        let stamp = u128::from(serial) << 64 | u128::from(sent_ns);
        message[body..body + STAMP_BYTES].copy_from_slice(&stamp.to_be_bytes());
        if workload.queues > 1 && self.links.is_none() {
            let queue = run.queues[(serial % workload.queues) as usize].as_bytes();
            message[queue_end - queue.len()..queue_end].copy_from_slice(queue);
        }
        if workload.key_header.is_some() {
            let burst = serial / workload.key_burst;
            // An odd factor scatters the keys, as real ones are, and keeps them distinct.
            let key = workload.keys.map_or(burst, |keys| burst % keys).wrapping_mul(0x9E37_79B9_7F4A_7C15);
            for (place, digit) in message[headers_end - KEY_BYTES..headers_end].iter_mut().enumerate() {
                *digit = b"0123456789abcdef"[(key >> (4 * place)) as usize & 15];
            }
        }
        if let Some(priorities) = workload.priorities {
            message[priority] = (serial % priorities) as u8;
        }
    }

    pub fn receive(&mut self, frame: Frame, run: &Run, now_ns: u64, latencies: &mut Latencies) -> anyhow::Result<()> {
        let Frame::Method(method @ (ACK | NACK), mut fields) = frame else { return Ok(()) };
        let (tag, [flags]) = (fields.u64()?, fields.bytes()?);
        let multiple = flags & 1 == 1;
        let count = self.answer(if multiple { 0 } else { tag }..=tag, method == ACK, run, now_ns, latencies)?;
        ensure!(count > 0 || multiple, "the broker confirmed message {tag} twice");
        Ok(())
    }

    pub fn receive_amqp10(
        &mut self,
        performative: Performative,
        run: &Run,
        now_ns: u64,
        latencies: &mut Latencies,
    ) -> anyhow::Result<()> {
        match (performative, &mut self.links) {
            (Performative::Flow(flow), Some(links)) => links.take_flow(&flow),
            (Performative::Disposition(disposition), _) => {
                let is_accepted = matches!(disposition.state.composite(), Some((code::ACCEPTED, _)));
                let tags = u64::from(disposition.first) + 1..=u64::from(disposition.last) + 1;
                self.answer(tags, is_accepted, run, now_ns, latencies)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Returns how many of these had no answer yet.
    fn answer(
        &mut self,
        tags: RangeInclusive<u64>,
        is_ack: bool,
        run: &Run,
        now_ns: u64,
        latencies: &mut Latencies,
    ) -> anyhow::Result<u64> {
        let (first, last) = tags.into_inner();
        ensure!(
            first <= last && last < self.first_tag + self.sent_ns.len() as u64,
            "the broker confirmed a message that was not sent"
        );
        let [start, end] = [first, last + 1].map(|tag| tag.saturating_sub(self.first_tag) as usize);
        let mut count = 0;
        for sent_ns in self.sent_ns.range_mut(start..end).filter(|sent_ns| **sent_ns != ANSWERED) {
            latencies.confirm.saturating_record(now_ns.saturating_sub(*sent_ns) / 1000);
            *sent_ns = ANSWERED;
            count += 1;
        }
        while self.sent_ns.pop_front_if(|sent_ns| *sent_ns == ANSWERED).is_some() {
            self.first_tag += 1;
        }
        self.unanswered -= count;
        if is_ack { &run.confirmed } else { &run.nacked }.fetch_add(count, Relaxed);
        run.last_event_ns.fetch_max(now_ns, Relaxed);
        Ok(count)
    }
}
