//! What a seed's cluster is configured with. All is small, so that a short run spills, checkpoints and trims its logs.

use crate::layout::{self, USER, VHOSTS};
use crate::plan::{Bug, Plan};
use fastrand::Rng;
use sluice_cluster::ClusterSettings;
use sluice_engine::Options;
use sluice_runtime::{Interceptor, Permission, Settings, User};
use sluice_store::Tuning;
use std::path::{Path, PathBuf};
use std::{fmt, time::Duration};

pub const MOST_NODES: usize = 5;

pub struct Setup {
    pub plan: Plan,
    pub nodes: usize,
    /// The first is in the config. An operator creates a second.
    pub vhosts: &'static [&'static str],
    pub election_timeout: Duration,
    pub kept_entries: usize,
    pub tuning: Tuning,
    /// With none, a node's tasks all run on one thread.
    pub workers: usize,
    options: Options,
    folder: PathBuf,
}

impl Setup {
    pub fn new(plan: Plan, folder: &Path, random: &mut Rng) -> Self {
        let mut pick = |choices: [usize; 4]| choices[random.usize(..4)];
        Self {
            nodes: if plan.seed % 3 == 2 { MOST_NODES } else { 3 },
            vhosts: &VHOSTS[..pick([1, 1, 1, 2])],
            election_timeout: Duration::from_millis(pick([500, 1_000, 1_000, 1_000]) as u64),
            kept_entries: pick([2, 8, 32, 20_000]),
            tuning: Tuning {
                journal_bytes: pick([32 << 10, 128 << 10, 256 << 10, 256 << 10]) as u64,
                recent_bytes: pick([16 << 10, 64 << 10, 256 << 10, 256 << 10]),
                small_commit_bytes: 8 << 10,
                slack_bytes: 256 << 10,
            },
            workers: pick([0, 0, 0, 2]),
            options: Options {
                cache_bytes: pick([2 << 10, 16 << 10, 4 << 20, 4 << 20]),
                checkpoint_slack_bytes: pick([200, 200, 4 << 10, 1 << 20]) as u64,
                ..Options::default()
            },
            folder: folder.into(),
            plan,
        }
    }

    pub fn data_dir(&self, node: usize) -> PathBuf {
        self.folder.join(name(node))
    }

    pub fn settings(&self, node: usize) -> Settings {
        let window = if self.plan.bug == Some(Bug::KeysForgotten) { "1s" } else { "36500d" };
        let chains = layout::interceptors(&self.plan.dedup, window);
        Settings {
            options: self.options.clone(),
            users: vec![User { name: USER.into(), ..User::default() }],
            permissions: vec![permission(VHOSTS[0])],
            interceptors: chains.into_iter().map(|spec| Interceptor { vhost: None, spec }).collect(),
            ..Settings::new(self.data_dir(node))
        }
    }

    /// The nodes form their cluster by themselves.
    pub fn cluster_settings(&self, node: usize) -> ClusterSettings {
        ClusterSettings {
            name: name(node),
            listen: ([0; 4], ClusterSettings::DEFAULT_PORT).into(),
            advertise: None,
            peers: (0..self.nodes).map(address).collect(),
            secret: "the simulated cluster's secret".into(),
            tls: None,
            election_timeout: self.election_timeout,
        }
    }
}

impl fmt::Display for Setup {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { nodes, vhosts, election_timeout, kept_entries, tuning, workers, options, .. } = self;
        write!(formatter, "{nodes} nodes with {workers} workers, {vhosts:?}, elections after {election_timeout:?}, ")?;
        write!(formatter, "{kept_entries} entries kept, {} bytes cached, {tuning:?}", options.cache_bytes)
    }
}

pub fn name(node: usize) -> String {
    format!("n{node}")
}

pub fn address(node: usize) -> String {
    format!("{}:{}", name(node), ClusterSettings::DEFAULT_PORT)
}

pub fn permission(vhost: &str) -> Permission {
    let [configure, write, read] = [".*"; 3].map(String::from);
    Permission { user: USER.into(), vhost: vhost.into(), configure, write, read }
}
