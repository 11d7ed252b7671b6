//! What AMQP 1.0 adds to a producer and a consumer: a link for each queue, with its credit, and the session's window.

use crate::client::Client;
use crate::client::amqp10::{TRANSFER_FIELDS, WINDOW};
use crate::workload::Workload;
use anyhow::{Context, ensure};
use sluice_amqp10::wire::{Flow, Performative, Raw, Transfer, code, put_frame};

/// What stands for a prefetch without a limit.
const AMPLE_CREDIT: u32 = 1 << 20;

/// How much has been sent, and how much may be.
#[derive(Clone, Copy, Default)]
struct Allowance {
    count: u32,
    limit: u32,
}

impl Allowance {
    fn allows(self, more: usize) -> bool {
        self.limit.wrapping_sub(self.count).cast_signed() >= more as i32
    }
}

pub struct Senders {
    links: Vec<Allowance>,
    frames: Allowance,
    next_id: u32,
    /// Where a message's frames begin.
    starts: Vec<usize>,
}

impl Senders {
    /// Returns once each link has credit.
    pub fn attach(client: &mut Client, workload: &Workload, window: u32, starts: Vec<usize>) -> anyhow::Result<Self> {
        ensure!(
            starts.len() as u64 <= u64::from(window / 2),
            "a message takes too many frames for the broker's window"
        );
        let frames = Allowance { count: 0, limit: window.min(WINDOW) };
        let mut senders =
            Self { links: vec![Allowance::default(); workload.queues as usize], frames, next_id: 0, starts };
        for (queue, handle) in workload.queue_names().iter().zip(0..) {
            client.attach(handle, queue, None)?;
            client.wait_for(|performative| {
                let Performative::Flow(flow) = performative else { return None };
                senders.take_flow(&flow);
                (flow.handle == Some(handle)).then_some(())
            })?;
        }
        Ok(senders)
    }

    pub fn take_flow(&mut self, flow: &Flow) {
        self.frames.limit = flow.next_incoming_id.wrapping_add(flow.incoming_window.min(WINDOW));
        if let Some(link) = flow.handle.and_then(|handle| self.links.get_mut(handle as usize)) {
            link.limit = flow.delivery_count.unwrap_or(0).wrapping_add(flow.link_credit.unwrap_or(0).min(WINDOW));
        }
    }

    /// Numbers a message's frames for this link. False if it may not go yet.
    #[inline]
    pub fn address(&mut self, handle: usize, message: &mut [u8]) -> bool {
        let link = &mut self.links[handle];
        if !link.allows(1) || !self.frames.allows(self.starts.len()) {
            return false;
        }
        for start in &self.starts {
            for (offset, number) in TRANSFER_FIELDS.into_iter().zip([handle as u32, self.next_id, self.next_id]) {
                message[start + offset..][..4].copy_from_slice(&number.to_be_bytes());
            }
        }
        (link.count, self.next_id) = (link.count.wrapping_add(1), self.next_id + 1);
        self.frames.count = self.frames.count.wrapping_add(self.starts.len() as u32);
        true
    }
}

pub struct Receivers {
    /// The deliveries of each link so far.
    counts: Vec<u32>,
    /// Those whose credit is to be filled up, each once.
    owed: Vec<u32>,
    is_owed: Vec<bool>,
    credit: u32,
    frames: u32,
}

impl Receivers {
    /// They get their first credit with [`Self::put_credit`], so that nothing arrives before the clock starts.
    pub fn attach(client: &mut Client, workload: &Workload, index: u64) -> anyhow::Result<Self> {
        let queues = workload.queues_of(index);
        for (queue, handle) in queues.iter().zip(0..) {
            client.attach(handle, queue, Some(&workload.consumer_arguments))?;
            client
                .wait_for(|it| matches!(it, Performative::Attach(attach) if !attach.source.is_null()).then_some(()))?;
        }
        let (count, credit) =
            (queues.len(), if workload.prefetch == 0 { AMPLE_CREDIT } else { workload.prefetch.into() });
        Ok(Self {
            counts: vec![0; count],
            owed: (0..count as u32).collect(),
            is_owed: vec![true; count],
            credit,
            frames: 0,
        })
    }

    #[inline]
    pub fn count(&mut self, transfer: &Transfer) -> anyhow::Result<()> {
        self.frames = self.frames.wrapping_add(1);
        let count = self.counts.get_mut(transfer.handle as usize).context("the broker sent a message on no link")?;
        *count = count.wrapping_add((!transfer.more).into());
        if !transfer.more && !std::mem::replace(&mut self.is_owed[transfer.handle as usize], true) {
            self.owed.push(transfer.handle);
        }
        Ok(())
    }

    /// Goes after the outcomes of all that has arrived, so that credit bounds the unsettled as a prefetch does.
    pub fn put_credit(&mut self, out: &mut Vec<u8>) {
        for handle in self.owed.drain(..) {
            self.is_owed[handle as usize] = false;
            let fields = [self.frames, WINDOW, 0, WINDOW, handle, self.counts[handle as usize], self.credit];
            put_frame(out, 0, code::FLOW, |flow| fields.into_iter().for_each(|field| _ = flow.uint(field)), &[]);
        }
    }
}

#[inline]
pub fn put_accepted(out: &mut Vec<u8>, first: u32, last: u32) {
    put_frame(
        out,
        0,
        code::DISPOSITION,
        |it| _ = it.bool(true).uint(first).uint(last).bool(true).unit(code::ACCEPTED),
        &[],
    );
}

/// As much of the first data section as a delivery's first frame has.
#[inline]
pub fn body_of(mut sections: &[u8]) -> &[u8] {
    loop {
        if let [0x00, 0x53, code::DATA, 0xa0, _, body @ ..] | [0x00, 0x53, code::DATA, 0xb0, _, _, _, _, body @ ..] =
            sections
        {
            return body;
        }
        if Raw::take(&mut sections).is_err() {
            return &[];
        }
    }
}
