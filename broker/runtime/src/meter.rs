//! Counts the connections and channels that users and vhosts have on this node.

use crate::{Limit, Tenant};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::{Arc, Weak};
use tokio::sync::Mutex as AsyncMutex;

/// What is counted, and for whom.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Quota {
    pub tenant: Tenant,
    pub limit: Limit,
}

/// One node's part of a quota.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub held: u64,
    /// What it will hold too, unless the other members' answers leave no room.
    pub wanted: u64,
}

#[derive(Default)]
pub(crate) struct Meters(Mutex<Table>);

#[derive(Default)]
struct Table {
    meters: HashMap<Quota, Weak<Meter>>,
    /// The size at which those that nobody uses are swept out.
    sweep_at: usize,
}

impl Meters {
    pub(crate) fn of(&self, quota: &Quota) -> Arc<Meter> {
        let mut table = self.0.lock();
        if let Some(meter) = table.meters.get(quota).and_then(Weak::upgrade) {
            return meter;
        }
        if table.meters.len() >= table.sweep_at {
            table.meters.retain(|_, meter| meter.strong_count() > 0);
            table.sweep_at = 2 * table.meters.len() + 64;
        }
        let meter = Arc::new(Meter { quota: quota.clone(), counts: Mutex::default(), turn: AsyncMutex::default() });
        table.meters.insert(quota.clone(), Arc::downgrade(&meter));
        meter
    }
}

pub(crate) struct Meter {
    pub quota: Quota,
    counts: Mutex<Counts>,
    /// Held by whoever asks for more under a limit.
    pub turn: AsyncMutex<()>,
}

#[derive(Default)]
struct Counts {
    usage: Usage,
    /// How many shares have each name. They count as one, since the latest connection takes the others' place.
    named: HashMap<Arc<str>, u64>,
}

impl Meter {
    pub(crate) fn usage(&self, except: Option<&str>) -> Usage {
        let counts = self.counts.lock();
        let own = except.is_some_and(|name| counts.named.contains_key(name));
        Usage { held: counts.usage.held - u64::from(own), ..counts.usage }
    }

    /// Shows other members that this node is about to take so much, until the guard is dropped. It needs the turn.
    pub(crate) fn want(&self, amount: u64) -> Wanted<'_> {
        self.counts.lock().usage.wanted = amount;
        Wanted(self)
    }
}

pub(crate) struct Wanted<'a>(&'a Meter);

impl Drop for Wanted<'_> {
    fn drop(&mut self) {
        self.0.counts.lock().usage.wanted = 0;
    }
}

/// What one connection holds of a quota, until it is dropped.
pub(crate) struct Share {
    pub meter: Arc<Meter>,
    /// One with a name holds 1 at most.
    pub name: Option<Arc<str>>,
    amount: u64,
}

impl Share {
    pub(crate) fn new(meter: Arc<Meter>, name: Option<Arc<str>>) -> Self {
        Self { meter, name, amount: 0 }
    }

    pub(crate) fn amount(&self) -> u64 {
        self.amount
    }

    pub(crate) fn set(&mut self, amount: u64) {
        let (mut before, mut after) = (std::mem::replace(&mut self.amount, amount), amount);
        let mut counts = self.meter.counts.lock();
        if let Some(name) = &self.name {
            let shares = counts.named.remove(name).unwrap_or(0);
            let left = shares + after - before;
            counts.named.extend((left > 0).then(|| (name.clone(), left)));
            (before, after) = (shares.min(1), left.min(1));
        }
        counts.usage.held = counts.usage.held + after - before;
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.set(0);
    }
}
