//! Keeps a vhost's replica ready to lead. With no new batch it has no timer and no thread.

use super::{Group, TICK};
use crate::storage::blocking;
use sluice_engine::Options;
use std::time::Duration;
use tokio::time::sleep;

/// A replica that has just led leaves the processor to its successor for this long.
const AFTER_LEADING: Duration = Duration::from_millis(200);
/// A later checkpoint may have replaced what could not be read.
const RETRY: Duration = Duration::from_secs(10);

impl Group {
    /// Runs for as long as the replica does.
    pub async fn stand_by(&self, options: impl Fn() -> Options) {
        let mut reported = String::new();
        loop {
            let (storage, options) = (self.storage.clone(), options());
            match blocking(move || storage.stand_by(options)).await {
                Ok(()) => {
                    reported.clear();
                    self.storage.fed.notified().await;
                    sleep(if self.storage.is_warm() { TICK } else { AFTER_LEADING }).await;
                }
                Err(error) => {
                    if reported != error.to_string() && self.failure().is_none() {
                        reported = error.to_string();
                        tracing::error!("this node cannot read its log of {}, so it cannot lead: {error}", self.name);
                    }
                    tokio::time::timeout(RETRY, self.storage.replaced()).await.ok();
                }
            }
        }
    }
}
