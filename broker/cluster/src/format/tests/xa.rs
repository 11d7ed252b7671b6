//! A value of each request and answer of XA transactions.

use super::Samples;
use sluice_engine::*;

pub(super) fn version_2(samples: &mut Samples) {
    let xid = || Xid { format: -2, global: "global".into(), branch: "branch".into() };
    let step = Step::Settle(Settle { tag: DeliveryTag(3), multiple: true, outcome: Outcome::Ack });
    let requests = [
        XaRequest::Start(xid()),
        XaRequest::AddStep(xid(), step),
        XaRequest::Check(xid()),
        XaRequest::Fail(xid(), "why".into()),
        XaRequest::Prepare(xid()),
        XaRequest::Commit { xid: xid(), one_phase: true },
        XaRequest::Rollback(xid()),
        XaRequest::Forget(xid()),
        XaRequest::Recover,
        XaRequest::List,
        XaRequest::Decide { xid: xid(), commit: true },
    ];
    samples.add("xa-request", requests.map(|request| Request::Xa(request.into())));
    let branches = [BranchState::Prepared, BranchState::HeuristicCommit, BranchState::HeuristicRollback].map(|state| {
        let (user, connection, queues) = ("ann".into(), "a -> b".into(), vec!["q".into()]);
        BranchInfo { xid: xid(), state, user, connection, prepared_at: 3, sends: 4, acks: 5, waiting: 6, queues }
    });
    let replies = [XaReply::Done, XaReply::ReadOnly, XaReply::Xids(vec![xid()]), XaReply::Branches(branches.into())];
    samples.add("xa-reply", replies.map(|reply| Reply::Xa(Box::new(Ok(reply)))));
    use XaErrorKind::*;
    let kinds = [RolledBack, HeuristicRollback, HeuristicCommit, Refused, Unknown, Invalid, Protocol, Duplicate, Limit];
    samples.add("xa-error", kinds.map(|kind| Reply::Xa(Box::new(Err(kind.with("why"))))));
    samples.add("xa-end", [Event::BranchEnded(BranchEnd { xid: xid(), returned: vec![DeliveryTag(3)] }.into())]);
    samples.add("xa-totals", [XaTotals { prepared: 1, heuristic: 2, waiting: 3, oldest_ms: 4 }]);
}
