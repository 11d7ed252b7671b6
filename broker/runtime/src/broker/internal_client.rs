//! Requests and replies, one at a time.

use crate::{Alarm, Broker, Error, Link, Login, Signal};
use sluice_engine::{Access, Command, Event, Publish, QueueSpec, Reply, Request, SessionId, Settle};
use sluice_message::Message;

const SESSION: SessionId = SessionId(1);

/// A client with one session, for the HTTP API and the broker itself. It is not listed among the connections.
///
/// Dropping it disconnects, which requeues what it got and did not settle; so does a failed call, after which the
/// client can be used again. Drop it if one of its futures was cancelled.
pub struct InternalClient {
    broker: Broker,
    /// `None` for the broker itself.
    login: Option<Login>,
    vhost: String,
    link: Option<Link>,
}

/// What became of a publish.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Published {
    Routed,
    Unroutable,
    Nacked(String),
}

impl Published {
    /// Whether a full queue refused it, and so may take it later.
    pub fn is_overflow(&self) -> bool {
        matches!(self, Self::Nacked(reason) if sluice_engine::Error::says_full(reason))
    }
}

impl InternalClient {
    pub(crate) fn new(broker: Broker, login: Option<Login>, link: Link) -> Self {
        Self { broker, login, vhost: link.record.vhost.clone(), link: Some(link) }
    }

    /// Any request that has a reply, but `Subscribe`.
    pub async fn call(&mut self, request: Request) -> Result<Reply, Error> {
        use Request::{AddStep, Close, Publish, Settle, Subscribe};
        if matches!(request, Publish(_) | Settle(_) | AddStep(..) | Close | Subscribe(_)) {
            return Err(Error::invalid("a call needs a request that has one reply"));
        }
        let mut replies = Vec::new();
        self.call_all(vec![request], &mut replies).await?;
        Ok(replies.pop().unwrap_or(Reply::Done))
    }

    /// Waits for the confirm. During an alarm it fails with [`Error::Unavailable`].
    pub async fn publish(&mut self, message: Message) -> Result<Published, Error> {
        let outcome = self.publish_all(vec![message]).await?.pop();
        outcome.ok_or_else(|| Error::Unavailable("the publish was not answered".into()))
    }

    /// [`InternalClient::publish`] for many, which share their commits.
    pub async fn publish_all(&mut self, messages: Vec<Message>) -> Result<Vec<Published>, Error> {
        let (count, mut outcomes, mut returned) = (messages.len(), Vec::new(), false);
        // A confirm may count several publishes. The reply to a request in between shows whose a return is.
        let publish = |message| [Request::Publish(Publish { message, mandatory: true, confirm: true }), Request::Sync];
        let mut replies = 0;
        let hear = |event| {
            match event {
                Event::Returned(_) => returned = true,
                Event::Confirmed(_) => outcomes.push(if returned { Published::Unroutable } else { Published::Routed }),
                Event::Nacked(why) => outcomes.push(Published::Nacked(why)),
                Event::Reply(_) => (returned, replies) = (false, replies + 1),
                _ => {}
            }
            replies == count
        };
        self.exchange(messages.into_iter().flat_map(publish).collect(), hear).await?;
        Ok(outcomes)
    }

    /// Settles what `Get` brought, and waits until that is on disk.
    pub async fn settle(&mut self, settle: Settle) -> Result<(), Error> {
        self.exchange(vec![Request::Settle(settle), Request::Sync], |event| matches!(event, Event::Reply(_))).await
    }

    /// Declares these queues as durable, and leaves as they are those that exist with other settings.
    pub async fn declare_missing<'a>(mut self, queues: impl IntoIterator<Item = &'a str>) -> Result<(), Error> {
        let spec = |name: &str| QueueSpec { name: name.into(), durable: true, ..QueueSpec::default() };
        let mut requests: Vec<_> = queues.into_iter().map(|name| Request::DeclareQueue(Box::new(spec(name)))).collect();
        let mut awaited = requests.len();
        if awaited > 0 {
            requests.insert(0, Request::Tolerate);
        }
        let hear = |event| {
            awaited -= usize::from(matches!(event, Event::Reply(_)));
            awaited == 0
        };
        self.exchange(requests, hear).await
    }

    /// Holds until the user's rights change, or a call fails.
    pub(super) fn set_access(&self, access: Access) {
        if let Some(link) = &self.link {
            link.send_one(Command::SetAccess(Box::new(access)));
        }
    }

    /// Sends the requests together. After an error, `replies` has those before the one that failed.
    pub(crate) async fn call_all(&mut self, requests: Vec<Request>, replies: &mut Vec<Reply>) -> Result<(), Error> {
        let count = requests.len();
        let hear = |event| {
            if let Event::Reply(reply) = event {
                replies.push(reply);
            }
            replies.len() == count
        };
        self.exchange(requests, hear).await
    }

    /// Sends the requests, and passes events to `hear` until it returns true.
    pub(super) async fn exchange(
        &mut self,
        requests: Vec<Request>,
        mut hear: impl FnMut(Event) -> bool,
    ) -> Result<(), Error> {
        let link = match self.link.take() {
            Some(link) => link,
            None => self.broker.open(self.login.as_ref(), &self.vhost, None).await?,
        };
        let mut done = requests.is_empty();
        link.send(&mut requests.into_iter().map(|request| Command::Session(SESSION, request)).collect());
        while !done {
            for (_, event) in next_events(&link).await? {
                match &event {
                    Event::Failed(failure) => return Err(failure.error.clone().into()),
                    Event::Reply(Reply::Got(Some(delivery), _)) => link.written(delivery.weight()),
                    _ => {}
                }
                done |= hear(event);
            }
        }
        self.link = Some(link);
        Ok(())
    }
}

async fn next_events(link: &Link) -> Result<Vec<(SessionId, Event)>, Error> {
    let blocked = |alarm: Alarm| Error::Unavailable(format!("publishers are blocked: the broker is {alarm}"));
    loop {
        match link.recv().await {
            Signal::Events(events) => return Ok(events),
            Signal::Blocked(alarm) => return Err(blocked(alarm)),
            Signal::Closed(reason) => return Err(Error::Unavailable(reason.to_string())),
            Signal::Ready | Signal::Unblocked => {}
        }
    }
}
