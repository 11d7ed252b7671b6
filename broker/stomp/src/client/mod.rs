//! A connected client: its frames become requests, and the engine's events become frames.

mod deliver;
mod queue;
mod send;
mod subscribe;
mod topic;
mod transaction;
mod wildcard;

use crate::error::Error;
use crate::frame::{Decoder, Frame, Writer};
use crate::handshake::{self, Negotiated};
use deliver::Consumer;
use sluice_connection::{ClientConnection, Input, KnownQueues};
use sluice_engine::{ConsumerKey, DeliveryTag, During, Event, Request, SessionId};
use sluice_runtime::CloseReason;
use std::collections::{BTreeMap, HashMap, VecDeque};
use transaction::Transaction;
use wildcard::Wildcard;

/// Transactions span subscriptions, and any failure ends a STOMP connection, so one session serves for all.
const SESSION: SessionId = SessionId(1);

/// What to do when a request is answered.
#[derive(Default)]
struct Pending {
    receipt: Option<String>,
    /// The receipt is only for naming the frame in an error: a later request of that frame sends it.
    partial: bool,
    ends: Option<ConsumerKey>,
}

/// The last frame, which waits until all earlier ones are answered.
struct FinalFrame {
    error: Option<Error>,
    receipt: Option<String>,
}

pub(crate) struct Client {
    connection: ClientConnection,
    decoder: Decoder,
    negotiated: Negotiated,
    /// The receipts of publishes that await their confirms, oldest first.
    confirms: VecDeque<Option<String>>,
    replies: VecDeque<Pending>,
    final_frame: Option<FinalFrame>,
    /// The queue that a message did not find. The answer that comes next is for the frame at fault.
    missing_queue: Option<String>,
    /// The engine refused something, so no later frame gets a receipt.
    has_failed: bool,

    /// A consumer for each queue that a subscription reads, and a watch for each wildcard.
    subscriptions: HashMap<String, Vec<ConsumerKey>>,
    wildcards: HashMap<ConsumerKey, Wildcard>,
    /// Those of `subscriptions`, and those that are ending.
    consumers: HashMap<ConsumerKey, Consumer>,
    /// Consumers and transactions are numbered from one counter.
    last_number: u32,
    unsettled: BTreeMap<DeliveryTag, ConsumerKey>,
    last_tag: DeliveryTag,
    transactions: HashMap<String, Transaction>,
    known_queues: KnownQueues,
    /// From the client's names to the broker's.
    temporary_queues: HashMap<String, String>,
}

impl Client {
    pub fn new(connection: ClientConnection, negotiated: Negotiated, max_body_bytes: usize) -> Self {
        Self {
            connection,
            decoder: Decoder::new(negotiated.version, max_body_bytes),
            negotiated,
            confirms: VecDeque::new(),
            replies: VecDeque::new(),
            final_frame: None,
            missing_queue: None,
            has_failed: false,
            subscriptions: HashMap::new(),
            wildcards: HashMap::new(),
            consumers: HashMap::new(),
            last_number: 0,
            unsettled: BTreeMap::new(),
            last_tag: DeliveryTag(0),
            transactions: HashMap::new(),
            known_queues: KnownQueues::default(),
            temporary_queues: HashMap::new(),
        }
    }

    pub async fn run(mut self) {
        self.read_frames().await;
        let FinalFrame { error, receipt } = loop {
            match self.connection.next(self.final_frame.is_none()).await {
                Input::Bytes => self.read_frames().await,
                Input::Events(events) => {
                    if let Some(final_frame) = events.into_iter().find_map(|(_, event)| self.event(event)) {
                        break final_frame;
                    }
                }
                Input::Written | Input::Blocked(_) | Input::Unwritable(_) | Input::Stopping => {}
                Input::Idle => {
                    self.connection.output().bytes.extend_from_slice(b"\n");
                    self.connection.output().end_frame();
                }
                // It may have closed only its sending half, and still wait for receipts.
                Input::Gone(_) => self.leave(None, None),
                Input::Silent => break FinalFrame { error: Some("heart-beats were missed".into()), receipt: None },
                Input::Closed(reason) => {
                    // No message can be the cause of that.
                    if reason == CloseReason::Shutdown {
                        self.connection.request(SESSION, Request::Close);
                    }
                    break FinalFrame { error: Some(reason.to_string().into()), receipt: None };
                }
            }
        };
        match error {
            Some(error) => error.write(&mut self.connection.socket, self.negotiated.version, receipt.as_deref()),
            None => self.write_receipt(receipt),
        }
        self.connection.close().await;
    }

    async fn read_frames(&mut self) {
        if self.confirms.is_empty() {
            self.known_queues.doubt();
        }
        while self.final_frame.is_none() {
            match self.decoder.decode(self.connection.input()) {
                Ok(Some(mut frame)) => {
                    handshake::trim(&mut frame, self.negotiated.version);
                    if let Err(error) = self.frame(&frame).await {
                        self.leave(Some(error), receipt(&frame));
                    }
                }
                Ok(None) => return,
                Err(text) => self.leave(Some(text.into()), None),
            }
        }
    }

    async fn frame(&mut self, frame: &Frame) -> Result<(), Error> {
        match &*frame.command {
            "SEND" => self.send(frame).await,
            "SUBSCRIBE" => self.subscribe(frame).await,
            "UNSUBSCRIBE" => self.unsubscribe(frame),
            "ACK" | "NACK" => self.settle(frame),
            "BEGIN" => self.begin(frame),
            "COMMIT" | "ABORT" => self.end_transaction(frame).await,
            "DISCONNECT" => {
                // What the client has not acked goes back untried. After any other end it counts as lost.
                self.ask(Request::Sync, Pending::default());
                self.connection.request(SESSION, Request::Close);
                self.await_end(FinalFrame { error: None, receipt: receipt(frame) });
                Ok(())
            }
            "CONNECT" | "STOMP" => Err("already connected".into()),
            other => Err(format!("unknown command {other:?}").into()),
        }
    }

    fn leave(&mut self, error: Option<Error>, receipt: Option<String>) {
        self.ask(Request::Sync, Pending::default());
        self.await_end(FinalFrame { error, receipt });
    }

    fn await_end(&mut self, last: FinalFrame) {
        self.connection.disconnect();
        self.final_frame = Some(last);
    }

    /// Returns the final frame once the connection is over. An ERROR too waits for that, and so follows the deliveries
    /// that were on their way: with `ack:auto` they have left their queues.
    fn event(&mut self, event: Event) -> Option<FinalFrame> {
        match event {
            Event::Delivered(key, delivery) => self.deliver(key, &delivery),
            Event::Disconnected => return self.final_frame.take(),
            _ if self.has_failed => {}
            _ => {
                let error = self.answer(event)?;
                self.has_failed = true;
                self.await_end(error);
            }
        }
        None
    }

    /// Returns the ERROR, if the event is a failure.
    fn answer(&mut self, event: Event) -> Option<FinalFrame> {
        let fail = |text: String, receipt| Some(FinalFrame { error: Some(Error(text)), receipt });
        if let Some(queue) = self.missing_queue.take_if(|_| matches!(event, Event::Confirmed(_) | Event::Reply(_))) {
            let receipt = match event {
                Event::Confirmed(_) => self.confirms.pop_front().flatten(),
                _ => self.replies.pop_front().and_then(|pending| pending.receipt),
            };
            return fail(format!("no queue {queue:?}"), receipt);
        }
        match event {
            Event::Confirmed(count) => {
                for _ in 0..count {
                    let receipt = self.confirms.pop_front().flatten();
                    self.write_receipt(receipt);
                }
            }
            Event::Reply(_) => {
                let pending = self.replies.pop_front()?;
                pending.ends.into_iter().for_each(|key| self.forget_consumer(key));
                self.write_receipt(pending.receipt.filter(|_| !pending.partial));
            }
            Event::ConsumerEnded(key) => return self.consumer_ended(key).err().and_then(|error| fail(error.0, None)),
            Event::Watched(watched) => self.follow_wildcard(*watched),
            Event::Nacked(reason) => return fail(format!("refused: {reason}"), self.confirms.pop_front().flatten()),
            Event::Returned(message) => self.missing_queue = Some(message.routing_key().into()),
            Event::Failed(failure) => {
                let receipt = match failure.during {
                    During::Publish if !self.confirms.is_empty() => self.confirms.pop_front().flatten(),
                    // A SEND in a transaction has no confirm.
                    During::Request | During::Publish => self.replies.pop_front().and_then(|pending| pending.receipt),
                    During::Settle(_) | During::Waiting => None,
                };
                return fail(failure.error.text, receipt);
            }
            Event::Delivered(..) | Event::Drained(..) | Event::Disconnected | Event::Closed => {}
            Event::BranchEnded(_) | Event::Mark(_) => {}
        }
        None
    }

    fn ask(&mut self, request: Request, pending: Pending) {
        self.connection.request(SESSION, request);
        self.replies.push_back(pending);
    }

    /// A request that a frame needs on the way to its last.
    fn prepare(&mut self, request: Request, frame: &Frame) {
        self.ask(request, Pending { receipt: receipt(frame), partial: true, ends: None });
    }

    /// A frame's last request.
    fn conclude(&mut self, request: Request, frame: &Frame) {
        self.ask(request, Pending { receipt: receipt(frame), ..Pending::default() });
    }

    /// Ends a frame whose requests have no reply. Its receipt, if it wants one, waits until they are on disk.
    fn sync(&mut self, frame: &Frame) {
        if frame.header("receipt").is_some() {
            self.conclude(Request::Sync, frame);
        }
    }

    fn write_receipt(&mut self, receipt: Option<String>) {
        if let Some(id) = receipt {
            let output = self.connection.output();
            Writer::new(&mut output.bytes, self.negotiated.version, "RECEIPT").header("receipt-id", &id).end();
            output.end_frame();
        }
    }

    fn next_number(&mut self) -> u32 {
        self.last_number = self.last_number.wrapping_add(1);
        self.last_number
    }
}

fn receipt(frame: &Frame) -> Option<String> {
    frame.header("receipt").map(String::from)
}
