//! Receives messages, and acks them.

use super::links::{Receivers, body_of, put_accepted};
use super::run::{Latencies, Run};
use crate::client::Client;
use crate::client::frame::{CANCEL, CONSUME, DELIVER, Fields, Frame, QOS, long, put_ack, put_method, short};
use crate::{Mode, Protocol, Workload};
use anyhow::bail;
use sluice_amqp10::wire::Performative;
use sluice_message::Table;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Default)]
pub struct Consumer {
    /// What is being written, and what follows it.
    writing: Vec<u8>,
    next: Vec<u8>,
    /// The delivery that is arriving.
    tag: u64,
    bytes_left: u64,
    stamp: Option<(u64, u64)>,
    is_at_start: bool,
    /// Over AMQP 1.0.
    links: Option<Receivers>,
    /// The last whole delivery, and how many up to it have no ack yet.
    whole_tag: u64,
    unacked: u64,
}

impl Consumer {
    /// Its subscriptions are the first thing that it writes, so that nothing arrives before the clock starts.
    pub fn new(client: &mut Client, workload: &Workload, index: u64) -> anyhow::Result<Self> {
        if workload.protocol == Protocol::Amqp10 {
            return Ok(Self {
                links: Some(Receivers::attach(client, workload, index)?),
                is_at_start: true,
                ..Self::default()
            });
        }
        client.call(QOS, &[&[0; 4], &workload.prefetch.to_be_bytes(), &[0]])?;
        let arguments = long(&Table::from_iter(workload.consumer_arguments.iter().cloned()).to_bytes());
        let mut consumer = Self::default();
        for queue in &workload.queues_of(index) {
            put_method(&mut consumer.next, CONSUME, &[&[0, 0], &short(queue)?, &short("")?, &[0], &arguments]);
        }
        Ok(consumer)
    }

    pub fn batch(&self) -> &[u8] {
        &self.writing
    }

    /// Prepares the acks that are owed, and returns their size.
    pub fn prepare(&mut self, wants_more: bool) -> usize {
        self.ack();
        self.links.iter_mut().filter(|_| wants_more).for_each(|links| links.put_credit(&mut self.next));
        self.writing.clear();
        std::mem::swap(&mut self.writing, &mut self.next);
        self.writing.len()
    }

    fn ack(&mut self) {
        match (std::mem::take(&mut self.unacked), &self.links) {
            (0, _) => {}
            (count, None) => put_ack(&mut self.next, self.whole_tag, count > 1),
            (count, Some(_)) => {
                put_accepted(&mut self.next, (self.whole_tag + 1).wrapping_sub(count) as u32, self.whole_tag as u32)
            }
        }
    }

    pub fn receive(&mut self, frame: Frame, run: &Run, now_ns: u64, latencies: &mut Latencies) -> anyhow::Result<()> {
        match frame {
            Frame::Method(DELIVER, mut fields) => {
                fields.short()?;
                self.tag = fields.u64()?;
                return Ok(());
            }
            Frame::Method(CANCEL, _) => bail!("the broker cancelled a consumer: was its queue deleted?"),
            Frame::Method(..) | Frame::Heartbeat => return Ok(()),
            Frame::Header { body_bytes } => (self.bytes_left, self.stamp, self.is_at_start) = (body_bytes, None, true),
            Frame::Body(part) => {
                if std::mem::take(&mut self.is_at_start) {
                    self.stamp = stamp_of(part);
                }
                self.bytes_left = self.bytes_left.saturating_sub(part.len() as u64);
            }
        }
        if self.bytes_left == 0 {
            self.count(run, now_ns, latencies);
        }
        Ok(())
    }

    pub fn receive_amqp10(
        &mut self,
        performative: Performative,
        run: &Run,
        now_ns: u64,
        latencies: &mut Latencies,
    ) -> anyhow::Result<()> {
        let (Performative::Transfer(transfer), Some(links)) = (performative, &mut self.links) else { return Ok(()) };
        links.count(&transfer)?;
        if std::mem::replace(&mut self.is_at_start, !transfer.more) {
            (self.tag, self.stamp) = (transfer.id.unwrap_or(0).into(), stamp_of(body_of(transfer.payload)));
        }
        if !transfer.more {
            self.count(run, now_ns, latencies);
        }
        Ok(())
    }

    fn count(&mut self, run: &Run, now_ns: u64, latencies: &mut Latencies) {
        // A drain leaves the rest of a longer backlog unacked, so that it stays in the queue.
        if run.received.load(Relaxed) >= run.messages {
            return;
        }
        // Only a flow knows that the stamps are from this run.
        let stamp = self.stamp.filter(|_| run.workload.mode == Mode::Flow);
        if let Some((_, sent_ns)) = stamp {
            latencies.delivery.saturating_record(now_ns.saturating_sub(sent_ns) / 1000);
        }
        let is_new = stamp.is_none_or(|(serial, _)| run.is_new(serial));
        if is_new { &run.received } else { &run.repeated }.fetch_add(1, Relaxed);
        if run.last_event_ns.load(Relaxed) < now_ns {
            run.last_event_ns.fetch_max(now_ns, Relaxed);
        }
        (self.whole_tag, self.unacked) = (self.tag, self.unacked + 1);
        if self.unacked >= run.workload.ack_every {
            self.ack();
        }
    }
}

/// A body's serial number, and when it was sent.
#[inline]
fn stamp_of(body: &[u8]) -> Option<(u64, u64)> {
    let mut fields = Fields(body);
    Some((fields.u64().ok()?, fields.u64().ok()?))
}
