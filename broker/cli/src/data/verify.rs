//! `sluice data verify` and `sluice data salvage`.

use super::folder::{self, Folder, Inspected, NewFolder};
use crate::remote::output;
use anyhow::{Context, Result, ensure};
use sluice_runtime::DataDir;
use sluice_store::{Error, Finding, Findings, Store};
use std::path::{Path, PathBuf};

/// The findings that are printed for one vhost. The rest are counted.
const MOST_FINDINGS: usize = 50;
const ELSEWHERE: &str = "only other members of the cluster store it";

#[derive(clap::Args)]
pub struct VerifyArgs {
    #[command(flatten)]
    folder: Folder,
}

#[derive(clap::Args)]
pub struct SalvageArgs {
    /// The new data folder, which must be missing or empty
    to: PathBuf,
    #[command(flatten)]
    folder: Folder,
}

pub fn verify(args: VerifyArgs) -> Result<()> {
    let source = folder::open(&args.folder.path()?)?;
    let Summary { is_sound, .. } = report_all(&source, None)?;
    ensure!(is_sound, "the data is damaged; `sluice data salvage NEW_FOLDER` copies what is still good");
    Ok(())
}

pub fn salvage(args: SalvageArgs) -> Result<()> {
    let source = folder::open(&args.folder.path()?)?;
    source.read_directory()?;
    let copy = NewFolder::create(&args.to)?;
    let Summary { has_loss, .. } = report_all(&source, Some(&copy))?;
    copy.finish(&source)?;
    output::say(&format!("all that is good is in {0}; serve it with --data-dir {0}", args.to.display()))?;
    ensure!(!has_loss, "the copy lacks what is named above as damaged");
    Ok(())
}

pub struct Summary {
    pub is_sound: bool,
    /// Whether a copy lacks something: a message, a piece of the log, or a whole store.
    pub has_loss: bool,
}

pub fn report_all(source: &DataDir, copy: Option<&NewFolder>) -> Result<Summary> {
    let mut summary = Summary { is_sound: true, has_loss: false };
    for (vhost, store) in source.stores()? {
        let is_elsewhere = DataDir::is_elsewhere(&store);
        if is_elsewhere && copy.is_none() {
            output::say(&format!("vhost {vhost:?}: {ELSEWHERE}"))?;
            continue;
        }
        let inspected = match folder::inspect(&vhost, &store, copy) {
            Err(Error::Damaged(text)) => unreadable(text, &store, copy),
            Err(Error::Io(_)) if is_elsewhere => unreadable(ELSEWHERE.into(), &store, copy),
            Err(Error::Io(_)) if !store.exists() => unreadable("the file is missing".into(), &store, copy),
            other => other,
        };
        let Inspected { findings, damaged, unplaced, is_lost } =
            inspected.with_context(|| store.display().to_string())?;
        summary.is_sound &= findings.damage.is_empty();
        summary.has_loss |= damaged.count > 0 || findings.lost_log() || is_lost;
        report(&vhost, &store, &findings)?;
        damaged.lines().try_for_each(|line| output::say(&format!("  {line}")))?;
        if let Some(file) = copy.filter(|_| unplaced > 0).map(|copy| copy.unplaced_file(&store)) {
            let file = file.display();
            output::say(&format!(
                "  {unplaced} messages whose queue is unknown are in {file}, for `sluice data import`"
            ))?;
        }
    }
    for lost in source.check_modules(&source.read_directory()?, copy.map(NewFolder::data_dir))? {
        let matters = if lost.is_current { "DAMAGED" } else { "a version that is not current is lost" };
        output::say(&format!("{matters}: {}", lost.error))?;
        summary.is_sound &= !lost.is_current;
        summary.has_loss |= lost.is_current;
    }
    Ok(summary)
}

/// Nothing can be had from this store, so the vhost starts empty in the copy.
fn unreadable(why: String, store: &Path, copy: Option<&NewFolder>) -> sluice_store::Result<Inspected> {
    if let Some(copy) = copy {
        Store::open(&copy.store_file(store))?.close()?;
    }
    let findings = Findings { damage: vec![Finding::Structure(why)], ..Findings::default() };
    Ok(Inspected { findings, is_lost: true, ..Inspected::default() })
}

fn report(vhost: &str, store: &Path, findings: &Findings) -> Result<()> {
    let Findings { damage, good_contents, lost_contents } = findings;
    let state =
        if damage.is_empty() { "sound".into() } else { format!("DAMAGED, {lost_contents} messages unreadable") };
    output::say(&format!("vhost {vhost:?} ({}): {state}, {good_contents} messages good", store.display()))?;
    // Damaged messages are named by their queues instead.
    let damage: Vec<_> = damage.iter().filter(|finding| !matches!(finding, Finding::LostContents(_))).collect();
    for finding in damage.iter().take(MOST_FINDINGS) {
        output::say(&format!("  {}", output::line(&finding.to_string())))?;
    }
    if damage.len() > MOST_FINDINGS {
        output::say(&format!("  and {} more", damage.len() - MOST_FINDINGS))?;
    }
    Ok(())
}
