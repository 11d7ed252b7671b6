//! The requests and answers of XA transactions, which version 2 adds.

use super::layout::{enums, structs};
use sluice_engine::*;

enums! {
    XaRequest {
        0 Start(xid),
        1 AddStep(xid, step),
        2 Check(xid),
        3 Fail(xid, reason),
        4 Prepare(xid),
        5 Commit { xid, one_phase },
        6 Rollback(xid),
        7 Forget(xid),
        8 Recover,
        9 List,
        10 Decide { xid, commit },
    }
    XaReply { 0 Done, 1 ReadOnly, 2 Xids(xids), 3 Branches(branches) }
    XaErrorKind {
        0 RolledBack,
        1 HeuristicRollback,
        2 HeuristicCommit,
        3 Refused,
        4 Unknown,
        5 Invalid,
        6 Protocol,
        7 Duplicate,
        8 Limit,
    }
    BranchState { 0 Prepared, 1 HeuristicCommit, 2 HeuristicRollback }
}

structs! {
    Xid { format, global, branch }
    XaError { kind, text }
    BranchEnd { xid, returned }
    BranchInfo { xid, state, user, connection, prepared_at, sends, acks, waiting, queues }
    XaTotals { prepared, heuristic, waiting, oldest_ms }
}
