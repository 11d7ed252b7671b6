//! The queues that a connection has seen, so that a run of sends asks after its queue only once.

use hashbrown::HashMap;

const MAX_KNOWN_QUEUES: usize = 1_024;

pub enum Knowledge {
    None,
    /// Before this run of frames. It may have been deleted since.
    Existed,
    Exists,
}

#[derive(Default)]
pub struct KnownQueues {
    /// With the run in which each was last seen.
    names: HashMap<String, u64>,
    run: u64,
}

impl KnownQueues {
    pub fn of(&self, name: &str) -> Knowledge {
        match self.names.get(name) {
            None => Knowledge::None,
            Some(run) if *run == self.run => Knowledge::Exists,
            Some(_) => Knowledge::Existed,
        }
    }

    pub fn learn(&mut self, name: &str) {
        if let Some(run) = self.names.get_mut(name) {
            *run = self.run;
            return;
        }
        if self.names.len() == MAX_KNOWN_QUEUES {
            self.clear();
        }
        self.names.insert(name.into(), self.run);
    }

    /// Starts a new run.
    pub fn doubt(&mut self) {
        self.run += 1;
    }

    pub fn clear(&mut self) {
        self.names.clear();
    }
}
