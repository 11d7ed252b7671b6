//! Requests whose replies a protocol needs before it can go on.

use crate::{buffers::Buffers, client::ClientConnection};
use bytes::Bytes;
use sluice_engine::limits::MAX_PAGE_ITEMS;
use sluice_engine::{Error, ErrorKind, Event, Note, NoteQuery, Reply, Request, SessionId, Step};
use sluice_runtime::{CloseReason, Signal};

/// Why a call has no reply.
#[derive(Debug)]
pub enum CallError {
    Refused(Error),
    Closed(CloseReason),
}

/// A step that sets or removes a note of a queue.
pub fn note(queue: &str, key: impl Into<Bytes>, value: Option<Bytes>) -> Step {
    Step::Note(Note { queue: Some(queue.into()), key: key.into(), value, ttl_ms: None, with_message: false })
}

/// The requests that apply these steps in one commit, on a session where no other transaction is open.
pub fn transaction(steps: impl IntoIterator<Item = Step>) -> impl Iterator<Item = Request> {
    steps.into_iter().map(|step| Request::AddStep(0, step.into())).chain([Request::Commit(0)])
}

fn is_found<T>(outcome: Result<T, CallError>) -> Result<bool, CallError> {
    match outcome {
        Err(CallError::Refused(error)) if error.kind == ErrorKind::NotFound => Ok(false),
        outcome => outcome.map(|_| true),
    }
}

/// Asks for a page of the notes with a prefix.
pub fn read_notes(queue: Option<&str>, prefix: &[u8], after: Option<Bytes>) -> Request {
    let (queue, prefix) = (queue.map(String::from), Bytes::copy_from_slice(prefix));
    Request::ReadNotes(NoteQuery { queue, prefix, after, limit: MAX_PAGE_ITEMS }.into())
}

impl<B: Buffers> ClientConnection<B> {
    /// Runs requests up to the first that fails, and returns the last reply. They have a session to themselves, so a
    /// failure costs nothing else. Other events wait for [`Self::next`].
    pub async fn call(&mut self, requests: impl IntoIterator<Item = Request>) -> Result<Reply, CallError> {
        let session = self.new_session();
        requests.into_iter().chain([Request::Close]).for_each(|request| self.request(session, request));
        let mut outcome = Ok(Reply::Done);
        self.wait(session, |event| {
            match event {
                Event::Reply(reply) => outcome = Ok(reply),
                Event::Failed(failure) => outcome = Err(CallError::Refused(failure.error)),
                Event::Closed => return true,
                _ => {}
            }
            false
        })
        .await?;
        outcome
    }

    /// Opens a session that lasts, with this request.
    pub async fn open(&mut self, request: Request) -> Result<SessionId, CallError> {
        let session = self.new_session();
        self.ask(session, request).await.map(|()| session)
    }

    pub async fn has_queue(&mut self, name: &str) -> Result<bool, CallError> {
        is_found(self.call([Request::CheckQueue(name.into())]).await)
    }

    /// [`Self::has_queue`] on a session that is kept for this, and so with no wait for other clients' commits.
    pub async fn probe_queue(&mut self, session: SessionId, name: &str) -> Result<bool, CallError> {
        is_found(self.ask(session, Request::CheckQueue(name.into())).await)
    }

    /// Waits for the answer to one request. The session stays open unless that fails.
    async fn ask(&mut self, session: SessionId, request: Request) -> Result<(), CallError> {
        self.request(session, request);
        let mut failed = None;
        self.wait(session, |event| match event {
            // Of an earlier failure.
            Event::Closed => false,
            Event::Failed(failure) => failed.replace(failure.error).is_none(),
            _ => true,
        })
        .await?;
        let Some(error) = failed else { return Ok(()) };
        self.request(session, Request::Close);
        Err(CallError::Refused(error))
    }

    /// The next page of the notes with a prefix. An empty one is the end.
    pub async fn notes_after(
        &mut self,
        queue: Option<&str>,
        prefix: &[u8],
        after: Option<Bytes>,
    ) -> Result<Vec<(Bytes, Bytes)>, CallError> {
        let reply = self.call([read_notes(queue, prefix, after)]).await?;
        Ok(if let Reply::Notes(page) = reply { page } else { Vec::new() })
    }

    /// All of a queue's notes with a prefix.
    pub async fn notes(&mut self, queue: &str, prefix: &[u8]) -> Result<Vec<(Bytes, Bytes)>, CallError> {
        let mut notes: Vec<(Bytes, Bytes)> = Vec::new();
        loop {
            let page = self.notes_after(Some(queue), prefix, notes.last().map(|(key, _)| key.clone())).await?;
            if page.is_empty() {
                return Ok(notes);
            }
            notes.extend(page);
        }
    }

    /// Shows the session's events to `is_last` until it says so, and defers all others.
    async fn wait(&mut self, session: SessionId, mut is_last: impl FnMut(Event) -> bool) -> Result<(), CallError> {
        self.send();
        let mut done = false;
        while !done {
            match self.link.recv().await {
                Signal::Events(events) => {
                    for (source, event) in events {
                        if source == session && !done {
                            done = is_last(event);
                        } else {
                            self.deferred.push((source, event));
                        }
                    }
                }
                Signal::Closed(reason) => return Err(CallError::Closed(reason)),
                Signal::Blocked(alarm) => self.deferred_block = Some(Some(alarm)),
                Signal::Unblocked => self.deferred_block = Some(None),
                Signal::Ready => {}
            }
        }
        // The socket was not read meanwhile.
        self.liveness.heard();
        Ok(())
    }
}
