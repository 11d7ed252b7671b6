//! Passes messages from an open source to an open target, and settles each once the target has answered.

use crate::flights::Flights;
use crate::limits::{DRAIN_TIMEOUT, IN_FLIGHT_BYTES, MAX_HOPS, STALL_TIMEOUT};
use crate::parcel::{HOPS, Id, Outcome, Parcel};
use crate::source::{News, Source};
use crate::target::{Dispatch, Receipt};
use crate::{fault::Fault, home::Home, pauses::Pauses, report::Reporter};
use sluice_engine::Outcome as Settlement;
use sluice_message::{Message, Value};
use sluice_runtime::Broker;
use std::{collections::BTreeMap, collections::BTreeSet, mem, time::Duration};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

const TIDY_EVERY: Duration = Duration::from_secs(5);

/// A target that runs in its own task.
pub struct Carrier {
    pub dispatches: UnboundedSender<Dispatch>,
    pub receipts: UnboundedReceiver<Receipt>,
    pub task: AbortOnDropHandle<Fault>,
    /// See [`Target::remembered`](crate::target::Target::remembered).
    pub remembered: Option<Vec<Id>>,
}

pub struct Relay {
    broker: Broker,
    reporter: Reporter,
    home: Home,
    source: Box<dyn Source>,
    target: Carrier,
    flights: Flights,
    /// What is to be tried again, by time and tag.
    later: BTreeSet<(Instant, u64)>,
    /// By tag: why a message is refused, once its reply is on disk.
    declined: BTreeMap<u64, String>,
    pauses: Pauses,
    stalled: Option<(Instant, String)>,
    tidy_at: Instant,
    /// It takes no more, and ends once all is settled.
    is_ending: bool,
}

impl Relay {
    pub fn new(broker: Broker, reporter: Reporter, mut home: Home, source: Box<dyn Source>, target: Carrier) -> Self {
        home.begin();
        let (flights, later, pauses) = (Flights::default(), BTreeSet::new(), Pauses::for_failures());
        let tidy_at = Instant::now() + TIDY_EVERY;
        Self {
            broker,
            reporter,
            home,
            source,
            target,
            flights,
            later,
            declined: BTreeMap::new(),
            pauses,
            stalled: None,
            tidy_at,
            is_ending: false,
        }
    }

    /// Until it is stopped or fails. Either way it first settles what the target has taken, so that only a crash or a
    /// lost connection makes duplicates.
    pub async fn run(mut self, stop: &CancellationToken) -> Result<(), Fault> {
        let fault = loop {
            if let Some(Err(fault)) = stop.run_until_cancelled(self.wait()).await.map(|heard| self.act(heard?)) {
                break Some(fault);
            }
            if stop.is_cancelled() {
                break None;
            }
            self.look_around().await?;
        };
        if fault.as_ref().is_none_or(|_| self.is_ending) {
            timeout(DRAIN_TIMEOUT, self.drain(fault.is_none())).await.ok();
        }
        fault.map_or(Ok(()), Err)
    }

    async fn drain(&mut self, has_target: bool) -> Result<(), Fault> {
        self.is_ending = true;
        loop {
            let awaits_target = has_target && self.stalled.is_none() && self.flights.count > self.later.len() as u64;
            if !awaits_target && self.target.receipts.is_empty() && self.source.is_at_rest() && self.home.is_at_rest() {
                return Ok(());
            }
            let heard = self.wait().await?;
            self.act(heard)?;
        }
    }

    /// Cancel-safe.
    async fn wait(&mut self) -> Result<Heard, Fault> {
        let wake_at = self.later.first().map_or(self.tidy_at, |(at, _)| self.tidy_at.min(*at));
        let bridge = &self.reporter.bridge;
        tokio::select! {
            news = self.source.next(self.flights.bytes < IN_FLIGHT_BYTES) => {
                news.map(Heard::News).map_err(|fault| fault.at(&bridge.from))
            }
            Some(receipt) = self.target.receipts.recv() => Ok(Heard::Receipt(receipt)),
            tags = self.home.next() => tags.map(Heard::Kept),
            () = sleep_until(wake_at), if !self.is_ending => Ok(Heard::Nothing),
            fault = &mut self.target.task, if !self.is_ending => {
                self.is_ending = true;
                Err(fault.unwrap_or_else(Fault::from).at(&bridge.to))
            }
        }
    }

    fn act(&mut self, heard: Heard) -> Result<(), Fault> {
        match heard {
            Heard::News(news) => self.take(news).map_err(|fault| fault.at(&self.reporter.bridge.from))?,
            Heard::Receipt(receipt) => {
                self.hear(receipt);
                while let Ok(receipt) = self.target.receipts.try_recv() {
                    self.hear(receipt);
                }
            }
            Heard::Kept(tags) => tags.into_iter().for_each(|tag| match self.declined.remove(&tag) {
                Some(reason) => self.refuse(tag, &reason),
                None => self.finish(tag),
            }),
            Heard::Nothing => {}
        }
        if let Some((tag, ids)) = self.flights.end_run() {
            self.source.ack_through(tag, ids);
        }
        self.reporter.status.lock().in_flight = self.flights.count;
        Ok(())
    }

    fn take(&mut self, news: Vec<News>) -> Result<(), Fault> {
        let mut parcels = Vec::with_capacity(news.len());
        let largest = if self.reporter.bridge.to.url.is_none() { self.broker.max_message_bytes() } else { usize::MAX };
        for item in news {
            match item {
                News::Parcel(_) | News::Unreadable { .. } if self.is_ending => {}
                News::Parcel(Parcel { tag, id, message }) => {
                    self.flights.begin(tag, id.clone(), message.clone())?;
                    match self.prepare(message, largest) {
                        Ok(message) => parcels.push(Parcel { tag, id, message }),
                        Err(reason) => self.refuse(tag, &reason),
                    }
                }
                News::Unreadable { tag, message, reason } => {
                    self.flights.begin(tag, None, message)?;
                    self.refuse(tag, &reason);
                }
                News::Settled(ids) => self.dispatch(Dispatch::Forget(ids)),
                News::Backlog(count) => self.reporter.status.lock().backlog = Some(count),
                News::Position(position) => self.home.keep_position(position),
            }
        }
        if !parcels.is_empty() {
            self.dispatch(Dispatch::Parcels(parcels));
        }
        Ok(())
    }

    fn dispatch(&self, dispatch: Dispatch) {
        // If the target has ended, its task says why.
        self.target.dispatches.send(dispatch).ok();
    }

    /// Counts the hop. An error is a refusal for good.
    fn prepare(&self, mut message: Message, largest: usize) -> Result<Message, String> {
        if message.body().len() > largest {
            return Err(format!("its body is larger than {largest} bytes"));
        }
        // Nothing leads into a table, so no cycle goes through one.
        if self.reporter.bridge.from.table.is_some() {
            return Ok(message);
        }
        // STOMP and MQTT have only text.
        let hops = message.header(HOPS).and_then(|hops| hops.as_i64().or_else(|| hops.as_str()?.parse().ok()));
        match hops.unwrap_or(0).max(0) {
            MAX_HOPS.. => Err(format!("it has crossed {MAX_HOPS} bridges, which may be a cycle")),
            hops => {
                message.set_header(HOPS, Some(&Value::I64(hops + 1))).map(|()| message).map_err(|it| it.to_string())
            }
        }
    }

    fn hear(&mut self, receipt: Receipt) {
        let outcomes = match receipt {
            Receipt::Outcomes(outcomes) => outcomes,
            Receipt::Stalled(reason) => {
                let reason = reason.map(|reason| Fault(reason).at(&self.reporter.bridge.to).0);
                // A queue that is about full stalls and goes on many times a second. That is only slow.
                self.stalled = reason.map(|reason| (Instant::now(), reason));
                self.tidy_at = self.tidy_at.min(Instant::now() + Duration::from_secs(1));
                return;
            }
        };
        let mut moved = 0;
        for (tag, outcome) in outcomes {
            moved += u64::from(matches!(outcome, Outcome::Taken | Outcome::Answered(_)));
            match outcome {
                Outcome::Taken => self.finish(tag),
                Outcome::Answered(reply) => self.home.reply(tag, reply),
                Outcome::Refused(reason) => self.refuse(tag, &reason),
                Outcome::Declined { reason, reply } => {
                    self.declined.insert(tag, reason);
                    self.home.reply(tag, reply);
                }
                Outcome::Again { after, reason } => {
                    self.reporter.waiting(&Fault(reason).at(&self.reporter.bridge.to).0);
                    self.later.insert((Instant::now() + after.unwrap_or_else(|| self.pauses.next()), tag));
                }
            }
        }
        if moved > 0 {
            self.pauses.reset();
            self.reporter.running();
            let mut status = self.reporter.status.lock();
            status.moved += moved;
            status.backlog = status.backlog.map(|backlog| backlog.saturating_sub(moved));
        }
    }

    /// A target that remembers ids is told of them in order. With any other, a slow message holds up no ack.
    fn finish(&mut self, tag: u64) {
        match self.source.one_by_one().filter(|_| self.target.remembered.is_none()) {
            Some(queue) => self.flights.end(tag).into_iter().for_each(|_| queue.settle(tag, Settlement::Ack)),
            None => self.flights.get(tag).into_iter().for_each(|flight| flight.is_done = true),
        }
    }

    fn refuse(&mut self, tag: u64, reason: &str) {
        let reason = self.reporter.refused(reason);
        if let Some(queue) = self.source.one_by_one() {
            self.flights.end(tag).into_iter().for_each(|_| queue.refuse(tag, reason.clone()));
        } else if let Some(flight) = self.flights.get(tag) {
            self.home.park(tag, flight.message.clone(), reason);
        }
    }

    /// Does what is due.
    async fn look_around(&mut self) -> Result<(), Fault> {
        let now = Instant::now();
        while let Some(&(at, tag)) = self.later.first().filter(|(at, _)| *at <= now) {
            self.later.remove(&(at, tag));
            self.try_again(tag).await?;
        }
        if now < self.tidy_at {
            return Ok(());
        }
        self.tidy_at = now + TIDY_EVERY;
        match &self.stalled {
            Some((since, reason)) if now - *since > STALL_TIMEOUT => Err(Fault(reason.clone())),
            Some((since, reason)) if now - *since > Duration::from_millis(500) => {
                self.reporter.waiting(reason);
                Ok(())
            }
            _ => self.forget_leftovers().await,
        }
    }

    async fn try_again(&mut self, tag: u64) -> Result<(), Fault> {
        if self.source.one_by_one().is_none() {
            let Some(flight) = self.flights.get(tag) else { return Ok(()) };
            let (id, message) = (flight.id.clone(), flight.message.clone());
            let message = self.prepare(message, usize::MAX).map_err(Fault)?;
            self.dispatch(Dispatch::Parcels(vec![Parcel { tag, id, message }]));
            return Ok(());
        }
        // Only where somebody asked to have attempts counted: a delivery limit must not end the wait for a target.
        let settlement = if self.is_retried_by_its_queue().await? { Settlement::Requeue } else { Settlement::Release };
        if let Some((queue, _)) = self.source.one_by_one().zip(self.flights.end(tag)) {
            queue.settle(tag, settlement);
        }
        Ok(())
    }

    fn own_queue(&self) -> (sluice_runtime::View, String) {
        let bridge = &self.reporter.bridge;
        (self.broker.view(bridge.vhost_of(&bridge.from)), bridge.from.queue.clone().unwrap_or_default())
    }

    async fn is_retried_by_its_queue(&mut self) -> Result<bool, Fault> {
        let (view, name) = self.own_queue();
        let chain = view.queue(name).await?.map(|queue| queue.chain).unwrap_or_default();
        Ok(!chain.is_empty()
            && view.interceptors().await?.iter().any(|it| it.manifest.name == "retry" && chain.contains(&it.name)))
    }

    /// A connection may end between an ack and the word of it to the target. An empty queue shows that they all went.
    async fn forget_leftovers(&mut self) -> Result<(), Fault> {
        if self.target.remembered.as_ref().is_none_or(Vec::is_empty) || self.source.one_by_one().is_none() {
            return Ok(());
        }
        let (view, name) = self.own_queue();
        let depth = view.queue(name).await?.map(|queue| queue.stats.depth);
        if depth.is_some_and(|depth| depth.ready + depth.unacked + depth.held == 0)
            && let Some((queue, ids)) = self.source.one_by_one().zip(self.target.remembered.as_mut())
        {
            queue.vouch_for(mem::take(ids));
        }
        Ok(())
    }
}

enum Heard {
    News(Vec<News>),
    Receipt(Receipt),
    /// From home.
    Kept(Vec<u64>),
    Nothing,
}
