//! One seed: the cluster forms, goes through its faults, is repaired, and is audited.

use crate::audit::audit;
use crate::client::Vhost;
use crate::cluster::{Cluster, World, create_vhost};
use crate::disks::Disks;
use crate::plan::{Bug, Plan};
use crate::report::{self, Outcome, count, note, promise};
use crate::setup::Setup;
use crate::{faults, network, os};
use sluice_cluster::simulation::{self, Fact, Simulation};
use sluice_engine::Time;
use sluice_net::Stream;
use sluice_runtime::member::Pending;
use std::{io, path::Path};
use tokio::sync::mpsc::UnboundedReceiver;

const ROUNDS: usize = 6;

pub fn in_own_process(plan: Plan) -> Outcome {
    // In memory if it can be: no seed needs its folders on a disk.
    let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).expect("there is room for a folder");
    let path = folder.path().to_owned();
    let (written, status) = os::forked(|parent| {
        report::begin(parent, plan.trace);
        os::start(plan.seed, move || run(plan, &path));
    })
    .expect("a process starts");
    let died = |_| Outcome { failure: Some(format!("its process ended with {status}")), ..Outcome::default() };
    serde_json::from_slice(&written).unwrap_or_else(died)
}

fn run(plan: Plan, folder: &Path) {
    // A linker may leave the C library's own in place, and then no seed would replay.
    let (began, before) = (std::time::Instant::now(), os::draws());
    sluice_runtime::member::random::<1>();
    promise!(began.elapsed().as_micros() == 0 && os::draws() > before, "clocks or randomness are not simulated");
    let mut random = os::random();
    let setup = Setup::new(plan, folder, &mut random);
    note(format_args!("{setup}"));
    count(&format!("clusters of {}", setup.nodes));
    let world = Box::leak(Box::new(World {
        disks: Disks::new(setup.tuning),
        replicas: Default::default(),
        vhosts: setup.vhosts.iter().map(|name| Vhost::new(name)).collect(),
        traffic: Default::default(),
        setup,
    }));
    take_over(world);
    let mut cluster = Cluster::new(world, random);
    // Otherwise the faults begin while it forms.
    match cluster.random.u8(..5) > 0 {
        true => cluster.repair(),
        false => {
            (0..world.setup.nodes).for_each(|node| cluster.boot(node));
            for vhost in &world.vhosts[1..] {
                cluster.node(0).map(|node| node.run(|broker| create_vhost(broker, vhost.name)));
            }
            os::sleep(world.setup.election_timeout.mul_f64(cluster.random.f64()));
        }
    }
    (0..ROUNDS).for_each(|_| faults::round(&mut cluster));
    cluster.repair();
    cluster.end_traffic();
    world.vhosts.iter().for_each(|vhost| audit(&cluster, vhost));
    report::finish();
}

/// Fills the broker's seams.
fn take_over(world: &'static World) {
    sluice_cluster::simulation::SIMULATION.get_or_init(|| world);
    sluice_store::simulation::DISKS.get_or_init(|| &world.disks);
    sluice_runtime::simulation::CLOCKS.get_or_init(|| {
        || {
            let clocks = os::clocks();
            Time { monotonic: clocks.since_boot.as_millis() as u64, wall: clocks.wall.as_millis() as u64 }
        }
    });
}

impl Simulation for World {
    fn connect(&self, address: &str) -> Pending<io::Result<Stream>> {
        Box::pin(network::connect(address.into()))
    }

    fn listen(&self) -> UnboundedReceiver<Stream> {
        network::listen()
    }

    fn kept_entries(&self) -> usize {
        self.setup.kept_entries
    }

    fn witness(&self, store: &Path, fact: Fact<'_>) {
        self.replicas.lock().witness(store, fact);
    }

    fn bug(&self) -> Option<simulation::Bug> {
        self.setup.plan.bug.and_then(Bug::in_cluster)
    }
}
