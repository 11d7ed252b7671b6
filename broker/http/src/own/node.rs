//! The console's login, and what an administrator asks of the node.

use super::answer;
use crate::call::{Call, done};
use crate::fields::wrong;
use crate::guard;
use crate::limits::SESSION_LIFETIME;
use crate::problem::{Problem, Result};
use serde::Serialize;
use sluice_runtime::DamagedMessages;
use std::path::Path;
use utoipa::ToSchema;

#[derive(ToSchema)]
pub struct Credentials {
    user: String,
    password: String,
}

#[derive(Serialize, ToSchema)]
pub struct Session {
    token: String,
    /// Seconds
    expires_in: u64,
}

/// If some messages are damaged, the backup has all the others, and the answer is a 500 that names them.
#[derive(ToSchema)]
pub struct Backup {
    /// A missing or empty folder on the broker's machine
    path: String,
}

pub async fn log_in(call: Call) -> Result {
    let fields = call.fields().await?;
    let given = Credentials { user: fields.text("user")?.into(), password: fields.text("password")?.into() };
    let login = guard::log_in(&call.api, &given.user, given.password.as_bytes(), &call.headers, &call.peer).await?;
    let (directory, settings) = (call.broker().directory(), call.broker().settings());
    // A token allows no more than its user's password does, but one that nothing would take is of no use.
    if !directory.endpoints(&settings).iter().any(|endpoint| directory.may_call(login.user(), endpoint)) {
        guard::Rights::new(Some(login.clone()), directory).admit(guard::Need::Viewer, None)?;
    }
    answer(Session { token: call.api.sessions.open(login)?, expires_in: SESSION_LIFETIME.as_secs() })
}

pub async fn log_out(call: Call) -> Result {
    if let Some(token) = guard::bearer(&call.headers) {
        call.api.sessions.close(token);
    }
    done()
}

pub async fn reload(call: Call) -> Result {
    call.broker().request_reload().await.map_err(Problem::bad)?;
    done()
}

pub async fn backup(call: Call) -> Result {
    let backup = Backup { path: call.fields().await?.text("path")?.into() };
    let target = Path::new(&backup.path);
    if !target.is_absolute() {
        return Err(wrong("path", "an absolute path on the broker's machine"));
    }
    let lacking = call.broker().backup(target, |_, _, _| {}).await.map_err(|error| Problem::bad(error.to_string()))?;
    if lacking.is_empty() {
        return done();
    }
    let count: u64 = lacking.iter().map(|damaged| damaged.count).sum();
    tracing::error!(?target, count, "a backup lacks damaged messages");
    let mut reason = format!("the backup in {target:?} lacks {count} damaged messages, and has all the others:");
    reason.extend(lacking.iter().flat_map(DamagedMessages::lines).map(|line| format!("\n  {line}")));
    Err(Problem { code: "damaged", ..Problem::internal(reason) })
}
