//! Requests that the engine answers. Confirms and replies come in one order.

use super::pending::Pending;
use super::{Client, End, SESSION};
use crate::exception::{Class, Exception};
use sluice_engine::{Error, ErrorKind, Reply, Request};

/// The engine says this of whatever fails in a commit.
fn cause(mut error: Error) -> Error {
    if let Some(text) = error.text.strip_prefix("transaction aborted: ") {
        error.text = text.into();
    }
    error
}

impl Client {
    #[inline]
    pub(super) fn request(&mut self, request: Request, pending: Pending) {
        self.connection.request(SESSION, request);
        self.pending.push_back(pending);
    }

    /// Waits for a reply. Events are dealt with meanwhile, but no command is read.
    pub(super) async fn ask(&mut self, request: Request) -> Result<Reply, Error> {
        self.request(request, Pending::Asked);
        while self.end.is_none() {
            let input = self.connection.next(false).await;
            self.input(input);
            match self.answer.take() {
                Some(Reply::Refused(error)) => return Err(*error),
                Some(reply) => return Ok(reply),
                None => {}
            }
        }
        Err(ErrorKind::NotAllowed.with("the connection is closed"))
    }

    #[inline]
    pub(super) fn answered(&mut self, reply: Reply) {
        let missing_queue = self.missing_queue.take();
        let outcome = |reply| match (reply, missing_queue) {
            (Reply::Refused(error), _) => Err(Exception::from(cause(*error))),
            (_, Some(queue)) => Err(Class::InvalidDestination.with(format!("no queue {queue:?}"))),
            _ => Ok(()),
        };
        match self.pending.pop_front() {
            None | Some(Pending::Ignored) => {}
            Some(Pending::Asked) => self.answer = Some(reply),
            Some(Pending::Command(asked)) => self.respond(asked, outcome(reply)),
            Some(Pending::Send(receipt)) => self.conclude_send(receipt, outcome(reply)),
            Some(Pending::Commit(asked, acks)) => self.committed(asked, acks, outcome(reply)),
            Some(Pending::Xa(command)) => self.answer_xa(command, reply),
            Some(Pending::Noted(xid)) => outcome(reply).unwrap_or_else(|cause| self.fail_branch(*xid, &cause.text)),
            Some(Pending::Origin(key)) => {
                if let (Some(feed), Reply::Count(serial)) = (self.feeds.get_mut(&key), reply) {
                    feed.set_origin(serial);
                }
            }
            Some(Pending::Feed(key)) => self.feed_started(key, outcome(reply)),
        }
    }

    /// An error that nobody waits for is still told. A command that the connection's end cut short gets no response,
    /// so that a `failover:` client repeats it.
    #[inline]
    pub(super) fn respond(&mut self, asked: Option<i32>, outcome: Result<(), Exception>) {
        match (asked, outcome) {
            _ if self.end == Some(End::Over) => {}
            (Some(asked), Ok(())) => self.out().response(asked),
            (None, Ok(())) => {}
            (asked, Err(exception)) => self.out().exception(asked, &exception),
        }
    }
}
