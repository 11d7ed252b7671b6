//! XA's commands. A branch is the engine's, since any connection may join it or decide it.

use super::acks::settlement;
use super::answers::Pending;
use super::consumer::Staged;
use super::{Client, Response, SESSION};
use crate::exception::Exception;
use crate::wire::TransactionStep;
use bytes::Bytes;
use sluice_engine::{BranchEnd, Outcome, Reply, Request, Step, XaErrorKind, XaReply, XaRequest, Xid};

const XA_OK: i32 = 0;
const XA_RDONLY: i32 = 3;

pub(super) fn xid(format: i32, global: &[u8], branch: &[u8]) -> Xid {
    Xid { format, global: Bytes::copy_from_slice(global), branch: Bytes::copy_from_slice(branch) }
}

impl Client {
    /// A suspend comes as `End`, and a resume or a join as another `Begin`.
    pub(super) fn transact_xa(&mut self, asked: Option<i32>, xid: Xid, step: TransactionStep) -> Response {
        let request = match step {
            TransactionStep::Begin => XaRequest::Start(xid),
            TransactionStep::End => XaRequest::Check(xid),
            TransactionStep::Prepare => XaRequest::Prepare(xid),
            TransactionStep::CommitOnePhase => XaRequest::Commit { xid, one_phase: true },
            TransactionStep::CommitTwoPhase => XaRequest::Commit { xid, one_phase: false },
            TransactionStep::Rollback => XaRequest::Rollback(xid),
            TransactionStep::Forget => XaRequest::Forget(xid),
            TransactionStep::Recover => XaRequest::Recover,
        };
        self.request(Request::Xa(request.into()), Pending::Xa(asked, step));
        Response::Later
    }

    pub(super) fn recover(&mut self, asked: Option<i32>) -> Response {
        self.request(Request::Xa(XaRequest::Recover.into()), Pending::Xa(asked, TransactionStep::Recover));
        Response::Later
    }

    /// What a `failover:` client replays wants no response, and its failure shows at the branch's next step.
    pub(super) fn answer_xa(&mut self, asked: Option<i32>, step: TransactionStep, reply: Reply) {
        let Some(to) = asked else { return };
        let outcome = match reply {
            Reply::Xa(outcome) => *outcome,
            Reply::Refused(error) => Err(XaErrorKind::Refused.with(error.text)),
            _ => Ok(XaReply::Done),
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
        for ack in acks {
            let step = XaRequest::AddStep(xid.clone(), Step::Settle(settlement(ack.tag, Outcome::Ack)));
            self.connection.request(SESSION, Request::Xa(step.into()));
            self.branches.entry(xid.clone()).or_default().push(ack);
        }
    }

    pub(super) fn branch_ended(&mut self, BranchEnd { xid, mut returned }: BranchEnd) {
        returned.sort_unstable();
        for ack in self.branches.remove(&xid).unwrap_or_default() {
            if returned.binary_search(&ack.tag).is_ok() { self.unstage(ack) } else { self.forget_staged(ack) }
        }
    }
}
