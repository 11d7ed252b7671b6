//! What becomes of a request that fails on a tolerant session.

use super::dispatcher::Dispatcher;
use crate::api::{Error, Publish, Reply, Request};
use crate::model::SessionKey;

impl Dispatcher<'_> {
    /// Answers the request with its error, and leaves the session as it is. False if the session must fail instead.
    #[cold]
    pub fn refuse_request(&mut self, key: SessionKey, request: &Request, error: &Error) -> bool {
        match *request {
            _ if !self.sessions[key].is_tolerant => return false,
            Request::Publish(Publish { confirm: false, .. })
            | Request::Settle(_)
            | Request::AckEach(_)
            | Request::Annotate(_)
            | Request::PassOver(_) => return false,
            Request::AddStep(number, _) => {
                self.sessions.spoil(key, number, error.clone());
                return true;
            }
            Request::Commit(number) => {
                self.sessions.forget_spoiled(key, number);
                self.roll_back_transaction(key, number);
            }
            Request::Publish(_) => self.sessions.count_confirm(key, true),
            _ => {}
        }
        self.sessions.swap_progress(key, None);
        self.reply(key, Reply::Refused(Box::new(error.clone())));
        true
    }
}
