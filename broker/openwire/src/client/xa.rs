//! XA's commands. A branch is the engine's, since any connection may join it or decide it.

use super::acks::settlement;
use super::consumer::Staged;
use super::pending::{Pending, XaCommand};
use super::{Client, Response, SESSION};
use crate::exception::Exception;
use crate::wire::TransactionStep;
use bytes::Bytes;
use hashbrown::HashSet;
use sluice_connection::mapping::now_ms;
use sluice_engine::{
    BranchEnd, Outcome, Reply, Request, Step, XaError, XaErrorKind, XaReply, XaRequest, XaResult, Xid,
};

const XA_OK: i32 = 0;
const XA_RDONLY: i32 = 3;
const LOST: &str = "a connection that worked in it was lost";

pub(super) fn xid(format: i32, global: &[u8], branch: &[u8]) -> Xid {
    Xid { format, global: Bytes::copy_from_slice(global), branch: Bytes::copy_from_slice(branch) }
}

impl Client {
    /// A suspend comes as `End`, and a resume or a join as another `Begin`.
    pub(super) fn transact_xa(&mut self, asked: Option<i32>, xid: Xid, step: TransactionStep) -> Response {
        self.xa_since_ms.get_or_insert_with(|| now_ms().cast_signed());
        let is_replayed = self.is_replayed(&xid);
        let request = match step {
            // A replay has the sends but not the acks, and the branch may be committed. So it is never begun again.
            TransactionStep::Begin if is_replayed => {
                self.fail_branch(xid, LOST);
                return Response::Due;
            }
            TransactionStep::Begin => XaRequest::Start(xid),
            TransactionStep::End => XaRequest::Check(xid),
            TransactionStep::Prepare => XaRequest::Prepare(xid),
            TransactionStep::CommitOnePhase => XaRequest::Commit { xid, one_phase: true },
            TransactionStep::CommitTwoPhase => XaRequest::Commit { xid, one_phase: false },
            TransactionStep::Rollback => XaRequest::Rollback(xid),
            TransactionStep::Forget => XaRequest::Forget(xid),
            TransactionStep::Recover => XaRequest::Recover,
        };
        self.request(Request::Xa(request.into()), Pending::Xa(XaCommand { asked, step, is_replayed }));
        Response::Later
    }

    pub(super) fn recover(&mut self, asked: Option<i32>) -> Response {
        let command = XaCommand { asked, step: TransactionStep::Recover, is_replayed: false };
        self.request(Request::Xa(XaRequest::Recover.into()), Pending::Xa(command));
        Response::Later
    }

    /// Rolls it back, if it is open.
    pub(super) fn fail_branch(&mut self, xid: Xid, cause: &str) {
        self.connection.request(SESSION, Request::Xa(XaRequest::Fail(xid, cause.into()).into()));
    }

    /// A `Begin` wants no response, and its failure shows at the branch's next step.
    pub(super) fn answer_xa(&mut self, XaCommand { asked, step, is_replayed }: XaCommand, reply: Reply) {
        let Some(to) = asked else { return };
        let outcome = match reply {
            Reply::Xa(outcome) => *outcome,
            Reply::Refused(error) => Err(XaErrorKind::Refused.with(error.text)),
            _ => Ok(XaReply::Done),
        };
        let outcome = match outcome {
            // A client whose `end` fails forgets to roll its consumers back, and acks their messages in its next
            // branch. So a rollback is told only at the prepare or the commit.
            Err(_) if step == TransactionStep::End => Ok(XaReply::Done),
            Err(error) if is_replayed && error.kind == XaErrorKind::Unknown => outcome_of_gone(step, error),
            outcome => outcome,
        };
        match outcome {
            Err(error) => self.out().exception(asked, &Exception::xa(error.kind.code(), &error.text)),
            Ok(XaReply::Xids(xids)) => self.out().xids_response(to, &xids),
            Ok(reply) if step == TransactionStep::Prepare => {
                self.out().integer_response(to, if reply == XaReply::ReadOnly { XA_RDONLY } else { XA_OK })
            }
            Ok(_) => self.out().response(to),
        }
    }

    pub(super) fn stage_xa_acks(&mut self, xid: Xid, acks: Vec<Staged>) {
        self.note_branch(&xid);
        for ack in acks {
            let step = XaRequest::AddStep(xid.clone(), Step::Settle(settlement(ack.tag, Outcome::Ack)));
            self.connection.request(SESSION, Request::Xa(step.into()));
            self.branches.entry(xid.clone()).or_default().push(ack);
        }
    }

    pub(super) fn branch_ended(&mut self, BranchEnd { xid, mut returned }: BranchEnd) {
        returned.sort_unstable();
        let mut consumers = HashSet::new();
        for ack in self.branches.remove(&xid).unwrap_or_default() {
            if returned.binary_search(&ack.tag).is_ok() {
                self.unstage(ack);
                continue;
            }
            if let Some(consumer) = self.consumers.get_mut(&ack.consumer).filter(|_| consumers.insert(ack.consumer)) {
                consumer.note_decided(ack.tag);
            }
            self.forget_staged(ack);
        }
    }
}

/// For a replayed branch of which nothing is left. A prepared one ends only by its decision, so a decision that is
/// repeated has been carried out. Any other was lost with its connection.
fn outcome_of_gone(step: TransactionStep, unknown: XaError) -> XaResult {
    match step {
        TransactionStep::CommitTwoPhase | TransactionStep::Rollback => Ok(XaReply::Done),
        TransactionStep::Prepare | TransactionStep::CommitOnePhase => {
            Err(XaErrorKind::RolledBack.with(format!("the XA transaction was rolled back: {LOST}")))
        }
        _ => Err(unknown),
    }
}
