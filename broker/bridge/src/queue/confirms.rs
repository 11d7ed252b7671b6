//! Another AMQP broker as the target, with publisher confirms.

use super::route::{Route, UNROUTABLE};
use crate::parcel::{Outcome, Parcel};
use crate::target::{Inbox, Turns};
use crate::{fault::Fault, pauses::Pauses, session::Session};
use sluice_engine::{ErrorKind, Event, Request};
use sluice_message::{Message, Property, Value};
use std::{collections::VecDeque, mem};
use tokio::time::{Instant, sleep_until};

/// So many go one at a time after a nack, so that none overtakes another while the queue is about full.
const CAREFUL_MESSAGES: usize = 1_000;

pub struct Confirms {
    session: Session,
    route: Route,
    waiting: VecDeque<Parcel>,
    sent: VecDeque<Sent>,
    /// They go again, first, once all that was sent is answered.
    nacked: Vec<Parcel>,
    /// So many go one at a time.
    singles: usize,
    is_full: bool,
    resume_at: Option<Instant>,
    pauses: Pauses,
}

struct Sent {
    parcel: Parcel,
    /// As it was published.
    message: Message,
    is_returned: bool,
}

impl Confirms {
    pub fn new(session: Session, route: Route) -> Self {
        let (waiting, sent, nacked, pauses) = (VecDeque::new(), VecDeque::new(), Vec::new(), Pauses::for_room());
        Self { session, route, waiting, sent, nacked, singles: 0, is_full: false, resume_at: None, pauses }
    }

    fn send(&mut self, outcomes: &mut Vec<(u64, Outcome)>) {
        if !self.nacked.is_empty() && self.sent.is_empty() {
            self.nacked.drain(..).rev().for_each(|parcel| self.waiting.push_front(parcel));
            self.resume_at = Some(Instant::now() + self.pauses.next());
        }
        while self.resume_at.is_none()
            && (self.singles == 0 || self.sent.is_empty())
            && let Some(parcel) = self.waiting.pop_front()
        {
            match self.route.publish(&parcel.message, &self.session) {
                Ok(publish) => {
                    self.sent.push_back(Sent { parcel, message: publish.message.clone(), is_returned: false });
                    self.session.send(Request::Publish(publish));
                    self.singles = self.singles.saturating_sub(1);
                }
                Err(reason) => outcomes.push((parcel.tag, Outcome::Refused(reason))),
            }
        }
    }

    fn hear(&mut self, event: Event, outcomes: &mut Vec<(u64, Outcome)>) -> Result<(), Fault> {
        match event {
            Event::Confirmed(_) => {
                let Some(Sent { parcel, is_returned, .. }) = self.sent.pop_front() else { return Ok(()) };
                outcomes
                    .push((parcel.tag, if is_returned { Outcome::Refused(UNROUTABLE.into()) } else { Outcome::Taken }));
                self.is_full = false;
                self.pauses.reset();
            }
            Event::Nacked(_) => {
                self.nacked.extend(self.sent.pop_front().map(|sent| sent.parcel));
                (self.singles, self.is_full) = (CAREFUL_MESSAGES, true);
            }
            Event::Returned(_) if self.route.is_to_queue => return Err(Fault::new("the queue has gone")),
            Event::Returned(returned) => {
                let found = self.sent.iter_mut().find(|sent| !sent.is_returned && is_same(&sent.message, &returned));
                found.ok_or_else(|| Fault::new("it returned a message that it was not sent"))?.is_returned = true;
            }
            Event::Failed(failure) if failure.error.kind == ErrorKind::PreconditionFailed && !self.sent.is_empty() => {
                self.session.start_afresh();
                // It does not say which message it refuses.
                if self.sent.len() == 1 {
                    outcomes.push((self.sent[0].parcel.tag, Outcome::Refused(failure.error.text)));
                    self.sent.clear();
                }
                self.singles = self.singles.max(self.sent.len() + 1);
                self.sent.drain(..).rev().for_each(|sent| self.waiting.push_front(sent.parcel));
            }
            Event::Failed(failure) => return Err(failure.error.into()),
            _ => {}
        }
        Ok(())
    }
}

/// A return has no number, and the far side may have added headers to it, or put them in another order.
fn is_same(sent: &Message, returned: &Message) -> bool {
    let is_kept = |name: &[u8], value: Value| returned.header(name).is_some_and(|it| it.decode().is_equivalent(&value));
    let id = |message: &Message| message.property(Property::MessageId).map(|id| id.decode());
    (sent.routing_key(), sent.body()) == (returned.routing_key(), returned.body())
        && id(sent) == id(returned)
        && sent.headers().all(|(name, value)| name == b"BCC" || is_kept(name, value.decode()))
}

impl Turns for Confirms {
    const WINDOW: u16 = 1_000;

    async fn turn(&mut self, inbox: &mut Inbox) -> Result<(), Fault> {
        let mut outcomes = Vec::new();
        self.send(&mut outcomes);
        inbox.receipts.settle_all(mem::take(&mut outcomes));
        tokio::select! {
            events = self.session.next(true) => {
                let heard = events?.into_iter().try_for_each(|event| self.hear(event, &mut outcomes));
                inbox.receipts.settle_all(outcomes);
                heard?;
                let full = self.is_full.then(|| "it answers with nacks, as a full queue does".into());
                inbox.stall(self.session.blocked().or(full));
            }
            parcels = inbox.next() => self.waiting.extend(parcels),
            () = sleep_until(self.resume_at.unwrap_or_else(Instant::now)), if self.resume_at.is_some() => {
                self.resume_at = None;
            }
        }
        Ok(())
    }
}
