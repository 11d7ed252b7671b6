//! An HTTP or SOAP service as the target: each message is a POST.

mod request;
mod response;
mod soap;

pub use request::{Service, fixed_headers, is_compression};

use crate::fault::Fault;
use crate::parcel::{Outcome, Parcel};
use crate::spec::End;
use crate::target::{Inbox, Target};
use futures_util::future::BoxFuture;
use futures_util::stream::{FuturesUnordered, StreamExt};
use std::{collections::VecDeque, sync::Arc};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};

pub struct HttpTarget {
    service: Arc<Service>,
    concurrency: u16,
}

impl HttpTarget {
    pub fn open(end: &End) -> Result<Self, Fault> {
        Ok(Self { service: Arc::new(Service::new(end)?), concurrency: end.concurrency.unwrap_or(1) })
    }
}

impl Target for HttpTarget {
    fn window(&self) -> u16 {
        self.concurrency
    }

    fn carry(self: Box<Self>, mut inbox: Inbox) -> BoxFuture<'static, Fault> {
        Box::pin(async move {
            let (mut waiting, mut open, receipts) = (VecDeque::new(), FuturesUnordered::new(), inbox.receipts.clone());
            // `Retry-After` speaks for the service, so it holds back the other messages too.
            let mut not_before = None;
            loop {
                while not_before.is_none()
                    && open.len() < self.concurrency.into()
                    && let Some(parcel) = waiting.pop_front()
                {
                    open.push(post(self.service.clone(), parcel));
                }
                tokio::select! {
                    parcels = inbox.next() => waiting.extend(parcels),
                    () = sleep_until(not_before.unwrap_or_else(Instant::now)), if not_before.is_some() => not_before = None,
                    Some(posted) = open.next() => match posted {
                        Ok((tag, outcome)) => {
                            if let Outcome::Again { after: Some(pause), .. } = outcome {
                                not_before = not_before.max(Some(Instant::now() + pause));
                            }
                            receipts.settle(tag, outcome);
                        }
                        Err(fault) => return fault,
                    },
                }
            }
        })
    }
}

/// On a thread of its own, and not the runtime's pool for blocking work, where slow services would keep logins waiting.
async fn post(service: Arc<Service>, parcel: Parcel) -> Result<(u64, Outcome), Fault> {
    let Parcel { tag, id, message } = parcel;
    let key = id.ok_or_else(|| Fault::new("an HTTP target needs a local queue as its source"))?.to_string();
    let (done, outcome) = oneshot::channel();
    let work = move || drop(done.send(service.post(&key, &message)));
    std::thread::Builder::new().name("bridge-http".into()).spawn(work)?;
    Ok((tag, outcome.await?))
}
