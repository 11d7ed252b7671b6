//! A copy of the data folder, made while the broker serves.

use super::blocking;
use crate::{Broker, DamagedMessages, DataDir, Error, SetupError, read_through, vhost::VhostHandle};
use sluice_store::{Finding, Inspection};
use std::io::{self, Read};
use std::path::Path;
use tokio::runtime::Handle;

impl Broker {
    /// Writes a data folder at `target`, which must be missing or empty, while the broker serves. Each vhost is
    /// copied as of one commit. `progress` hears a vhost's name, and the bytes done and in all of its copy.
    ///
    /// Returns the messages that the copy lacks, for each vhost that has damaged ones. It has all the others.
    pub async fn backup(
        &self,
        target: &Path,
        mut progress: impl FnMut(&str, u64, u64) + Send + 'static,
    ) -> Result<Vec<DamagedMessages>, SetupError> {
        let (directory, handles) = {
            let _adopting = self.0.adopting.lock().await;
            (self.directory(), self.handles())
        };
        for digest in directory.module_digests() {
            // A member may not have fetched it yet.
            self.module(digest).await.ok();
        }
        let (target, broker) = (target.to_owned(), self.clone());
        blocking(move || {
            if std::fs::read_dir(&target).is_ok_and(|mut files| files.next().is_some()) {
                return Err(SetupError::data(&target, "a backup needs a folder that is missing or empty"));
            }
            let copy = DataDir::lock(&target)?;
            for lost in broker.0.data_dir.check_modules(&directory, Some(&copy))? {
                if lost.is_current {
                    return Err(lost.error);
                }
                tracing::warn!("the backup lacks a version that is not current: {}", lost.error);
            }
            let mut lacking = Vec::new();
            for handle in &handles {
                let path = copy.store_file(handle.id);
                copy_store(&broker, handle, &path, |done, all| progress(&handle.name, done, all))?;
                // The copy's state might be in a format that its directory's version cannot read.
                if broker.directory().deployments_of(handle.id).wanted() != directory.deployments_of(handle.id).wanted()
                {
                    return Err(handle.data_error("an interceptor was deployed during the backup: make another"));
                }
                lacking.extend(Some(check_copy(&handle.name, &path)?).filter(|damaged| damaged.count > 0));
            }
            broker.0.trail.copy_to(&target).map_err(|error| SetupError::data(&target, error))?;
            // Last, so that a copy that was cut short is never taken for a whole one.
            copy.write_directory(&directory).map(|()| lacking)
        })
        .await
    }
}

fn copy_store(
    broker: &Broker,
    handle: &VhostHandle,
    path: &Path,
    mut progress: impl FnMut(u64, u64),
) -> Result<(), SetupError> {
    let reader = match &broker.0.cluster {
        Some(cluster) if !cluster.has_replica(handle.id) => {
            let fetching = broker.0.stopping.run_until_cancelled(cluster.fetch_store(handle.id, path.into()));
            let fetched = Handle::current().block_on(fetching).ok_or_else(Error::stopping)?;
            return fetched.map_err(|error| handle.data_error(format!("its leader gave no copy: {error}")));
        }
        Some(cluster) => cluster.reader(handle.id),
        None => handle.reader.lock().clone().ok_or("its store is not open".into()),
    };
    let (reader, stopping) = (reader.map_err(|why| handle.data_error(why))?, &broker.0.stopping);
    let snapshot = reader.snapshot().map_err(|error| handle.data_error(error))?;
    let (estimate, mut done) = (reader.sizes().disk_bytes, 0);
    let watched = Watched(snapshot, |bytes| {
        done += bytes as u64;
        progress(done, estimate.max(done + 1));
        if stopping.is_cancelled() { Err(io::Error::other("the broker is stopping")) } else { Ok(()) }
    });
    sluice_store::restore(watched, path, &[]).map_err(|error| SetupError::data(path, error))?;
    progress(done, done);
    Ok(())
}

/// A snapshot passes over what it cannot read, so only the copy's own log can say what is missing.
fn check_copy(vhost: &str, path: &Path) -> Result<DamagedMessages, SetupError> {
    let failed = |error| SetupError::data(path, error);
    let mut inspection = Inspection::open(path).map_err(failed)?;
    let recovery = read_through(&mut inspection, vhost, |_| {}).map_err(failed)?;
    let findings = inspection.finish().map_err(failed)?;
    match findings.damage.iter().find(|finding| !matches!(finding, Finding::LostContents(_))) {
        Some(finding) => Err(SetupError::data(path, finding)),
        None => Ok(DamagedMessages::find(vhost, &recovery, &findings)),
    }
}

/// Reports each read to a function, which may end the reading.
struct Watched<R, F>(R, F);

impl<R: Read, F: FnMut(usize) -> io::Result<()>> Read for Watched<R, F> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let bytes = self.0.read(out)?;
        self.1(bytes).map(|()| bytes)
    }
}
