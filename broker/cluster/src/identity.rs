//! `cluster.json`: which cluster a data folder belongs to, and as which member.

use crate::ids::NodeId;
use serde::{Deserialize, Serialize};
use sluice_engine::FeatureLevel;
use sluice_runtime::{DataDir, SetupError, member::replace_file};
use std::path::{Path, PathBuf};
use std::{fs, io};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// Random, so that two clusters with one secret still never mix.
    pub cluster: String,
    pub node: NodeId,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    /// The cluster's feature level, so that an older Sluice refuses the folder before it opens a store.
    format: u32,
    #[serde(flatten)]
    content: T,
}

impl Identity {
    /// With the feature level that the cluster has at least.
    pub fn read(data_dir: &DataDir) -> Result<Option<(Self, FeatureLevel)>, SetupError> {
        let file = data_dir.member_file();
        let json = match fs::read(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other.map_err(|error| at(&file, error))?,
        };
        let damaged = |error| at(&file, format!("it is damaged: {error}"));
        let Stored { format, content: () } = serde_json::from_slice(&json).map_err(damaged)?;
        let FeatureLevel(newest) = FeatureLevel::NEWEST;
        if format > newest {
            return Err(at(
                &file,
                format!("it has format {format}, and this Sluice reads up to {newest}: use a newer Sluice"),
            ));
        }
        serde_json::from_slice(&json)
            .map(|stored: Stored<Self>| Some((stored.content, FeatureLevel(format))))
            .map_err(damaged)
    }

    pub fn write(&self, data_dir: &DataDir, level: FeatureLevel) -> Result<(), SetupError> {
        let (file, json) =
            (data_dir.member_file(), serde_json::to_vec_pretty(&Stored { format: level.0, content: self }));
        json.map_err(io::Error::other).and_then(|json| replace_file(&file, &json)).map_err(|error| at(&file, error))
    }
}

/// The store of the registry's group.
pub fn registry_file(data_dir: &DataDir) -> PathBuf {
    data_dir.path().join("cluster.redb")
}

pub fn at(path: &Path, text: impl ToString) -> SetupError {
    SetupError::Data { path: path.into(), text: text.to_string() }
}
