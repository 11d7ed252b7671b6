//! What a run is asked for.

use clap::ValueEnum;
use fastrand::Rng;
use sluice_cluster::simulation;
use sluice_engine::Module;
use std::sync::Arc;

pub struct Plan {
    pub seed: u64,
    /// With none, all.
    pub faults: Vec<Fault>,
    pub bug: Option<Bug>,
    pub trace: bool,
    pub dedup: Arc<dyn Module>,
}

impl Plan {
    /// The options that run this seed again.
    pub fn replay(&self) -> String {
        let faults = self.faults.iter().filter_map(|fault| option("faults", fault));
        let chosen: String = faults.chain(self.bug.and_then(|bug| option("bug", &bug))).collect();
        format!("--first {} --seeds 1 --trace{chosen}", self.seed)
    }
}

fn option(name: &str, value: &impl ValueEnum) -> Option<String> {
    Some(format!(" --{name} {}", value.to_possible_value()?.get_name()))
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Fault {
    /// A node's links, in both directions or in one
    CutOff,
    /// Between any two sides
    Partition,
    /// Any links, each in one direction
    CutLinks,
    /// They delay and lose what they carry
    BadLinks,
    ResetConnections,
    /// As by a signal: the clocks go on
    Pause,
    /// As a virtual machine is: the monotonic clock stands still
    Suspend,
    ClockJump,
    Kill,
    CleanStop,
    /// At one of the node's next writes or syncs
    PowerCut,
    /// A leader is killed, and a node loses power just after it has voted
    PowerCutAfterVote,
    PowerCutOfAll,
    SlowDisk,
    DiskError,
    Transfer,
    /// The node comes back empty, and joins as a new member
    LostDisk,
    /// The node is stopped, and bytes of a store change on its disk
    Damage,
    /// An operator removes the member. It joins again later, empty
    Removal,
    /// Clients fall silent, so that the next fault finds the groups at rest
    Lull,
}

impl Fault {
    pub fn draw(among: &[Self], random: &mut Rng) -> Self {
        let among = if among.is_empty() { Self::value_variants() } else { among };
        let lots: Vec<_> = among.iter().flat_map(|&fault| std::iter::repeat_n(fault, fault.weight())).collect();
        lots[random.usize(..lots.len())]
    }

    fn weight(self) -> usize {
        match self {
            Self::CutOff => 6,
            Self::PowerCut | Self::Transfer => 4,
            Self::Partition | Self::CutLinks | Self::BadLinks | Self::Kill | Self::PowerCutOfAll => 3,
            _ => 2,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Bug {
    /// A batch counts as committed once the leader has queued it
    ConfirmBeforeQuorum,
    /// What stores nothing is answered without asking a majority
    AnswerWithoutQuorum,
    /// A vote is granted before it is on disk
    VoteNotSynced,
    /// Entries are acknowledged before they are on disk
    AppendNotSynced,
    /// A standby is not told of new batches
    StandbyMissesBatches,
    /// dedup forgets its keys after a second
    KeysForgotten,
}

impl Bug {
    /// If the cluster's own code has it.
    pub fn in_cluster(self) -> Option<simulation::Bug> {
        match self {
            Self::ConfirmBeforeQuorum => Some(simulation::Bug::ConfirmBeforeQuorum),
            Self::AnswerWithoutQuorum => Some(simulation::Bug::AnswerWithoutQuorum),
            Self::VoteNotSynced => Some(simulation::Bug::VoteNotSynced),
            Self::AppendNotSynced => Some(simulation::Bug::AppendNotSynced),
            Self::StandbyMissesBatches => Some(simulation::Bug::StandbyMissesBatches),
            Self::KeysForgotten => None,
        }
    }
}
