//! Rounds of faults under load, judged by the history checker. `FAULT_ROUNDS` and `FAULT_SEED` give a longer run.

use super::network::Cut;
use super::workload::{CONFIG, Workload};
use super::{Cluster, NAMES};
use rustix::process::Signal;
use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    Pause,
    Isolate,
    /// The node's bytes go out, but none come in.
    Deafen,
    /// Bytes come in, but none go out.
    Mute,
    /// It cannot open connections, though it takes them.
    NoDialling,
    /// Only the link to one other member is cut.
    Bridge,
    WipeDisk,
    KillAll,
    Restart,
    Transfer,
}

use Fault::*;
const FAULTS: [Fault; 11] =
    [Kill, Pause, Deafen, WipeDisk, KillAll, Transfer, Restart, Isolate, Mute, NoDialling, Bridge];
/// The first of them, each on the leader.
const SHORT_ROUNDS: usize = 8;

impl Cluster {
    /// Returns with the fault mended. Wherever a majority is left, publishing must resume while it lasts.
    fn suffer(&mut self, fault: Fault, victim: usize, workload: &Workload) {
        let others = [(victim + 1) % 3, (victim + 2) % 3];
        match fault {
            Transfer => {}
            Bridge => workload.excuse(&[victim, others[0]]),
            KillAll => workload.excuse(&[0, 1, 2]),
            _ => workload.excuse(&[victim]),
        }
        match fault {
            Kill | WipeDisk => self.nodes[victim].kill(),
            Pause => self.nodes[victim].signal(Signal::STOP),
            Isolate => self.network.isolate(victim),
            Deafen => self.network.cut(others.map(|other| Cut::Bytes(other, victim))),
            Mute => self.network.cut(others.map(|other| Cut::Bytes(victim, other))),
            NoDialling => self.network.cut(others.map(|other| Cut::Dialling(victim, other))),
            Bridge => self.network.cut([Cut::Bytes(victim, others[0]), Cut::Bytes(others[0], victim)]),
            Restart => self.nodes[victim].stop(),
            Transfer => self.insist(victim, &["transfer", NAMES[others[0]]]),
            KillAll => {
                self.nodes.iter().for_each(|node| node.signal(Signal::KILL));
                self.nodes.iter_mut().for_each(|node| _ = node.wait());
                self.nodes.iter_mut().for_each(|node| node.launch());
            }
        }
        workload.wait_for_progress(1);
        match fault {
            Kill | Restart => self.nodes[victim].launch(),
            Pause => self.nodes[victim].signal(Signal::CONT),
            WipeDisk => {
                std::fs::remove_dir_all(self.nodes[victim].data_dir()).unwrap();
                self.join(victim, others[0]);
                self.wait_for_voters(others[0], &NAMES[..3]);
            }
            _ => self.network.heal(),
        }
    }

    fn load(&self) -> Workload {
        let workload = Workload::start((0..3).map(|node| self.url(node)).collect());
        workload.wait_for_all();
        workload
    }
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().expect("a number"))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn nothing_is_lost_or_doubled_and_no_healthy_node_drops_a_client_through_faults() {
    let (rounds, seed) =
        (setting("FAULT_ROUNDS").map_or(SHORT_ROUNDS, |rounds| rounds as usize), setting("FAULT_SEED").unwrap_or(1));
    let (mut cluster, mut random) = (Cluster::start(CONFIG), fastrand::Rng::with_seed(seed));
    let workload = cluster.load();
    for round in 0..rounds {
        let scripted = FAULTS.get(round).copied();
        let fault = scripted.or(random.choice(FAULTS)).unwrap();
        let role = if scripted.is_some() || random.u8(..4) > 0 { 0 } else { random.usize(1..3) };
        std::thread::sleep(Duration::from_millis(random.u64(..200)));
        let (victim, began) = (cluster.roles()[role], Instant::now());
        cluster.suffer(fault, victim, &workload);
        workload.wait_for_all();
        let (name, role) = (NAMES[victim], if role == 0 { "leader" } else { "follower" });
        println!(
            "round {round}: {fault:?} on the {role} {name} took {:.1?}; {} confirmed",
            began.elapsed(),
            workload.confirmed()
        );
        assert_eq!(workload.disturbances(), [""; 0], "with the seed {seed}");
    }
    let history = workload.finish().await;
    assert_eq!(history.violations(), [""; 0], "with the seed {seed}");
    assert_eq!(history.kept.len(), history.sent.len());
}

/// Only a debug build of the broker can have the bug.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[cfg_attr(not(debug_assertions), ignore)]
async fn a_planted_early_confirm_is_caught() {
    // A long lease, so that even on a slow machine the leader takes publishes after it is cut off.
    let mut cluster = Cluster::prepare(3, &format!("election_timeout = \"2s\"\n{CONFIG}"));
    cluster.nodes.iter_mut().for_each(|node| node.set_env("SLUICE_PLANT_EARLY_CONFIRM", "1"));
    cluster.form();
    let (workload, [leader, follower, _]) = (cluster.load(), cluster.roles());
    cluster.network.isolate(leader);
    sluice_tests::wait_for("another leader", || (cluster.leaders(follower)[0] != leader).then_some(()));
    cluster.network.heal();
    workload.wait_for_progress(3);
    let violations = workload.finish().await.violations();
    assert!(violations.iter().any(|violation| violation.starts_with("confirmed but lost")), "{violations:?}");
}
