//! The end of a bridge that messages go to.

use crate::fault::Fault;
use crate::parcel::{Id, Outcome, Parcel};
use futures_util::future::BoxFuture;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

pub trait Target: Send {
    /// How many parcels may be unsettled, unless the bridge's `prefetch` says otherwise.
    fn window(&self) -> u16;

    /// If it takes no id twice: those that it has taken, and was not yet told to forget.
    fn remembered(&self) -> Option<Vec<Id>> {
        None
    }

    /// Runs until it fails. It is dropped when the source fails, or the bridge is paused, changed or removed.
    fn carry(self: Box<Self>, inbox: Inbox) -> BoxFuture<'static, Fault>;
}

/// A target that does the same again and again.
pub trait Turns: Send + 'static {
    const WINDOW: u16;

    /// See [`Target::remembered`].
    fn remembered(&self) -> Option<Vec<Id>> {
        None
    }

    fn turn(&mut self, inbox: &mut Inbox) -> impl Future<Output = Result<(), Fault>> + Send;
}

impl<T: Turns> Target for T {
    fn window(&self) -> u16 {
        T::WINDOW
    }

    fn remembered(&self) -> Option<Vec<Id>> {
        Turns::remembered(self)
    }

    fn carry(mut self: Box<Self>, mut inbox: Inbox) -> BoxFuture<'static, Fault> {
        Box::pin(async move {
            loop {
                if let Err(fault) = self.turn(&mut inbox).await {
                    return fault;
                }
            }
        })
    }
}

/// From the source to the target.
pub enum Dispatch {
    /// Never empty.
    Parcels(Vec<Parcel>),
    /// The source has settled these for good, and will not give them again.
    Forget(Vec<Id>),
}

/// From the target to the source.
pub enum Receipt {
    Outcomes(Vec<(u64, Outcome)>),
    /// Why the target takes nothing for now, or `None` once it does again.
    Stalled(Option<String>),
}

/// The source's window bounds what waits here.
pub struct Inbox {
    dispatches: UnboundedReceiver<Dispatch>,
    pub receipts: Receipts,
    stalled: Option<String>,
}

impl Inbox {
    /// With the source's ends of it.
    pub fn new() -> (Self, UnboundedSender<Dispatch>, UnboundedReceiver<Receipt>) {
        let ((dispatch, dispatches), (receipts, received)) = (unbounded_channel(), unbounded_channel());
        (Self { dispatches, receipts: Receipts(receipts), stalled: None }, dispatch, received)
    }

    /// Says why the target takes nothing for now, or that it does again.
    pub fn stall(&mut self, reason: Option<String>) {
        if self.stalled != reason {
            self.stalled.clone_from(&reason);
            self.receipts.0.send(Receipt::Stalled(reason)).ok();
        }
    }

    /// For a target that remembers nothing. Cancel-safe.
    pub async fn next(&mut self) -> Vec<Parcel> {
        loop {
            if let Dispatch::Parcels(parcels) = self.next_dispatch().await {
                return parcels;
            }
        }
    }

    /// Cancel-safe. If the source has gone, it waits for the target to be dropped too.
    pub async fn next_dispatch(&mut self) -> Dispatch {
        match self.dispatches.recv().await {
            Some(dispatch) => dispatch,
            None => std::future::pending().await,
        }
    }
}

#[derive(Clone)]
pub struct Receipts(UnboundedSender<Receipt>);

impl Receipts {
    /// In any order.
    pub fn settle(&self, tag: u64, outcome: Outcome) {
        self.settle_all(vec![(tag, outcome)]);
    }

    /// Settles what `work` notes, even if it then fails.
    pub fn settle_with<T>(&self, work: impl FnOnce(&mut Vec<(u64, Outcome)>) -> T) -> T {
        let mut outcomes = Vec::new();
        let result = work(&mut outcomes);
        self.settle_all(outcomes);
        result
    }

    pub fn settle_all(&self, outcomes: Vec<(u64, Outcome)>) {
        if !outcomes.is_empty() {
            self.0.send(Receipt::Outcomes(outcomes)).ok();
        }
    }
}
