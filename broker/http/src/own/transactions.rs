//! XA transactions that are in doubt, and an administrator's decision on one.

use super::answer;
use crate::call::{Call, done};
use crate::fields::wrong;
use crate::problem::{Problem, Result};
use serde::Serialize;
use sluice_engine::{BranchInfo, BranchState, Reply, Request, XaErrorKind, XaReply, XaRequest, Xid};
use utoipa::ToSchema;

/// One branch of an XA transaction.
#[derive(Serialize, ToSchema)]
pub struct Transaction {
    vhost: String,
    /// The format in decimal, then the global id and the branch's in hex, with colons between them
    xid: String,
    state: TransactionState,
    user: String,
    /// The name of the connection that began it
    connection: String,
    /// Milliseconds since 1970
    prepared_at: u64,
    /// How many messages it sends
    sends: u64,
    /// How many deliveries it settles
    acks: u64,
    /// How many other messages wait for its keys
    waiting: u64,
    /// Up to eight of the queues that it works on
    queues: Vec<String>,
}

/// A heuristic outcome is an administrator's, and is listed until it is forgotten.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum TransactionState {
    Prepared,
    HeuristicCommit,
    HeuristicRollback,
}

impl Transaction {
    fn new(vhost: &str, branch: BranchInfo) -> Self {
        let BranchInfo { xid, state, user, connection, prepared_at, sends, acks, waiting, queues } = branch;
        let state = match state {
            BranchState::Prepared => TransactionState::Prepared,
            BranchState::HeuristicCommit => TransactionState::HeuristicCommit,
            BranchState::HeuristicRollback => TransactionState::HeuristicRollback,
        };
        let (vhost, xid) = (vhost.into(), xid.to_string());
        Self { vhost, xid, state, user, connection, prepared_at, sends, acks, waiting, queues }
    }
}

#[derive(ToSchema)]
pub struct TransactionDecision<'a> {
    /// `commit` or `rollback`
    outcome: &'a str,
}

/// The tag allows it, whatever the user's rights on names.
async fn ask(call: &Call, vhost: &str, request: XaRequest) -> Result<XaReply> {
    let mut client = call.broker().internal_client(None, vhost).await?;
    let Reply::Xa(answer) = client.call(Request::Xa(Box::new(request))).await? else {
        return Err(Problem::internal("the engine sent no answer"));
    };
    answer.map_err(|error| match error.kind {
        XaErrorKind::Unknown => Problem::not_found(error.text),
        _ => Problem::bad(error.text),
    })
}

fn xid_in(call: &Call) -> Result<Xid> {
    call.path("xid").parse::<Xid>().map_err(Problem::bad)
}

pub async fn list(call: Call) -> Result {
    let mut all = Vec::new();
    for vhost in call.vhosts() {
        match ask(&call, &vhost, XaRequest::List).await {
            Ok(XaReply::Branches(branches)) => all.extend(branches.into_iter().map(|it| Transaction::new(&vhost, it))),
            Err(problem) if call.parameters.contains_key("vhost") => return Err(problem),
            _ => {}
        }
    }
    answer(all)
}

pub async fn decide(call: Call) -> Result {
    let (xid, fields) = (xid_in(&call)?, call.fields().await?);
    let decision = TransactionDecision { outcome: fields.text("outcome")? };
    let commit = match decision.outcome {
        "commit" => true,
        "rollback" => false,
        _ => return Err(wrong("outcome", "commit or rollback")),
    };
    ask(&call, call.vhost(), XaRequest::Decide { xid: xid.clone(), commit }).await?;
    let (user, vhost, outcome) = (call.rights.user(), call.vhost(), decision.outcome);
    tracing::warn!(user, vhost, %xid, outcome, "an administrator decided an XA transaction");
    done()
}

pub async fn forget(call: Call) -> Result {
    ask(&call, call.vhost(), XaRequest::Forget(xid_in(&call)?)).await?;
    done()
}
