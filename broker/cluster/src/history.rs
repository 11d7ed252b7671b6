//! `history.json`: what a member remembers of itself and of the others, outside Raft.
//!
//! A member's *generation* rises while it stores votes and entries, and the others remember the highest that they have
//! seen. A folder with a lower one is an old copy, which has forgotten what it promised.

use crate::{identity::at, ids::NodeId};
use serde::{Deserialize, Serialize};
use sluice_runtime::{DataDir, SetupError, member::replace_file};
use std::{collections::BTreeMap, fs, io, path::PathBuf};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct History {
    /// It is on disk before any other member hears of it.
    pub generation: u64,
    pub seen: BTreeMap<NodeId, u64>,
    /// Which of its `peers` this node is.
    pub address: Option<String>,
    /// Its cluster was started with `--force`, so it does not give way to the one before.
    pub forced: bool,
    /// Why this folder must not serve again.
    pub disowned: Option<String>,
}

impl History {
    pub fn file(data_dir: &DataDir) -> PathBuf {
        data_dir.path().join("history.json")
    }

    pub fn read(data_dir: &DataDir) -> Result<Self, SetupError> {
        let file = Self::file(data_dir);
        match fs::read(&file) {
            Ok(json) => serde_json::from_slice(&json).map_err(|error| at(&file, format!("it is damaged: {error}"))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(at(&file, error)),
        }
    }

    pub fn write(&self, data_dir: &DataDir) -> Result<(), SetupError> {
        let (file, json) = (Self::file(data_dir), serde_json::to_vec_pretty(self).map_err(io::Error::other));
        json.and_then(|json| replace_file(&file, &json)).map_err(|error| at(&file, error))
    }

    pub fn seen(&self, node: NodeId) -> u64 {
        self.seen.get(&node).copied().unwrap_or(0)
    }
}
