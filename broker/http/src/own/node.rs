//! What an administrator asks of the node.

use crate::call::{Call, done};
use crate::fields::wrong;
use crate::problem::{Problem, Result};
use sluice_runtime::DamagedMessages;
use std::path::Path;
use utoipa::ToSchema;

/// If some messages are damaged, the backup has all the others, and the answer is a 500 that names them.
#[derive(ToSchema)]
pub struct Backup {
    /// A missing or empty folder on the broker's machine
    path: String,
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
