//! The machines, as the simulation's own thread starts, ends and asks them.

use crate::client::Vhost;
use crate::disks::Disks;
use crate::network;
use crate::node::{Answer, Node};
use crate::os::{self, Clocks};
use crate::replicas::Replicas;
use crate::report::{fail, note};
use crate::setup::{Setup, address, permission};
use crate::workload::{Role, Traffic, Worker};
use fastrand::Rng;
use parking_lot::Mutex;
use sluice_cluster::Admin;
use sluice_runtime::{Broker, Change};
use sluice_sim::disk::Fault;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// A cluster that is rid of its faults must do what it is asked within this.
const PATIENCE: Duration = Duration::from_secs(60);
const START_OF_TIME: Duration = Duration::from_secs(1_800_000_000);
const YEAR: Duration = Duration::from_secs(365 * 86_400);

/// What outlasts the nodes' processes.
pub struct World {
    pub setup: Setup,
    pub disks: Disks,
    pub replicas: Mutex<Replicas>,
    pub vhosts: Vec<Vhost>,
    pub traffic: Traffic,
}

pub struct Cluster {
    pub world: &'static World,
    pub random: Rng,
    /// `None` for one that is down.
    machines: Vec<Option<Machine>>,
    /// A member that an operator has tried to remove.
    pub leaving: Option<usize>,
    /// No disk was wiped, and no member removed, since all were last seen to vote.
    pub is_whole: bool,
    pub has_had_damage: bool,
    pub paused_until: Duration,
}

struct Machine {
    node: Node,
    workers: Vec<Answer<()>>,
}

impl Cluster {
    pub fn new(world: &'static World, random: Rng) -> Self {
        let machines = (0..world.setup.nodes).map(|_| None).collect();
        Self {
            world,
            random,
            machines,
            leaving: None,
            is_whole: false,
            has_had_damage: false,
            paused_until: Duration::ZERO,
        }
    }

    pub fn node(&self, node: usize) -> Option<&Node> {
        self.machines[node].as_ref().map(|machine| &machine.node)
    }

    /// Starts a machine that is down, with clocks that may be wrong.
    pub fn boot(&mut self, index: usize) {
        if self.node(index).is_some_and(|node| node.process.has_ended()) {
            self.crash(index, Fault::Kill);
        }
        if self.node(index).is_some() {
            return;
        }
        let rate_percent = match self.random.u8(..8) {
            0 => self.random.u64(60..160),
            _ => self.random.u64(98..=102),
        };
        let wall = if self.random.u8(..4) == 0 { self.wrong_date() } else { START_OF_TIME };
        let clocks = Clocks { rate_percent, monotonic: Duration::from_secs(self.random.u64(60..1 << 24)), wall };
        note(format_args!("n{index} boots with {clocks:?}"));
        network::power_on(index);
        let World { setup, vhosts, traffic, .. } = self.world;
        let (node, mut workers) = (Node::start(setup, index, clocks), Vec::new());
        let pace = setup.election_timeout * (setup.nodes * vhosts.len()) as u32 / 4;
        for (vhost, role) in vhosts.iter().flat_map(|vhost| [(vhost, Role::Publisher), (vhost, Role::Consumer)]) {
            let random = self.random.fork();
            workers.push(node.run(move |broker| Worker { role, broker, vhost, traffic, pace, random }.work()));
        }
        self.machines[index] = Some(Machine { node, workers });
    }

    pub fn wrong_date(&mut self) -> Duration {
        let error = YEAR.mul_f64(self.random.f64().powi(8));
        if self.random.bool() { START_OF_TIME + error } else { START_OF_TIME - error }
    }

    /// With a power cut or a kill. A power cut also strikes a machine whose process has gone before.
    pub fn crash(&mut self, node: usize, fault: Fault) {
        if let Some(machine) = self.machines[node].take() {
            machine.node.process.end();
        }
        self.world.disks.strike(node, fault);
        network::end_process(node, fault != Fault::PowerCut);
    }

    /// As by SIGTERM. One that is still starting goes on.
    pub fn stop(&mut self, index: usize) {
        let Some(node) = self.node(index).filter(|node| node.has_started()) else { return };
        self.await_answer(&node.run(|broker| async move { broker.stop().await.is_ok() }), index, "stop");
        self.crash(index, Fault::Kill);
    }

    pub fn wipe(&mut self, node: usize) {
        self.crash(node, Fault::PowerCut);
        note(format_args!("n{node} gets an empty disk"));
        std::fs::remove_dir_all(self.world.setup.data_dir(node)).expect("it has had a folder");
        self.world.replicas.lock().forget(node);
        self.is_whole = false;
    }

    /// A node that says it leads the vhost, of those that answer at once.
    pub fn leader(&self, vhost: &'static str) -> Option<usize> {
        let ask = |node| Some((node, self.node(node)?.run(move |broker| async move { broker.leads(vhost) })));
        let answers: Vec<_> = (0..self.machines.len()).filter_map(ask).collect();
        os::sleep(Duration::from_millis(1));
        answers.into_iter().find_map(|(node, leads)| leads.take()?.then_some(node))
    }

    /// Runs `sluice cluster` on a node's machine.
    pub fn admin(&self, node: usize) -> Admin {
        Admin::new(&self.world.setup.cluster_settings(node), Some(&address(node))).expect("it needs no files")
    }

    /// Runs a task on a node of a cluster without faults, again and again until it succeeds.
    pub fn insist<T, Work>(&self, node: usize, what: &str, work: impl Fn(Broker) -> Work + Clone + Send + 'static) -> T
    where
        T: Send + 'static,
        Work: Future<Output = Result<T, String>> + Send + 'static,
    {
        let (deadline, mut why) = (os::now() + PATIENCE, "there is no answer".to_owned());
        loop {
            let answer = self.node(node).expect("all are up").run(work.clone());
            if !wait_until(deadline, || answer.is_ready()) {
                fail(format_args!("no progress: n{node} cannot {what}: {why}"));
            }
            match answer.take() {
                Some(Ok(value)) => return value,
                Some(Err(error)) => why = error,
                None => {}
            }
            os::sleep(Duration::from_millis(100));
        }
    }

    fn await_answer<T>(&self, answer: &Answer<T>, node: usize, what: &str) {
        let has_ended = || self.node(node).is_none_or(|node| node.process.has_ended());
        if !wait_until(os::now() + PATIENCE, || answer.is_ready() || has_ended()) {
            fail(format_args!("no progress: n{node} does not {what}"));
        }
    }

    pub fn mend_disks(&self) {
        (0..self.machines.len()).for_each(|node| self.world.disks.mend(node));
    }

    /// Ends every fault, and waits until each node is ready and has its votes.
    pub fn repair(&mut self) {
        note(format_args!("all is repaired"));
        network::heal();
        self.mend_disks();
        if let Some(node) = self.leaving.take() {
            // A command that has yet to run would remove the member that takes this one's name.
            os::sleep(self.paused_until.saturating_sub(os::now()) + Duration::from_millis(50));
            self.wipe(node);
        }
        let (nodes, deadline) = (self.machines.len(), os::now() + PATIENCE);
        let has_started = |cluster: &mut Self, node| {
            cluster.boot(node);
            cluster.node(node).is_some_and(Node::has_started)
        };
        if !wait_until(deadline, || (0..nodes).filter(|&node| has_started(self, node)).count() == nodes) {
            fail("no progress: a node does not start");
        }
        for vhost in &self.world.vhosts[1..] {
            self.insist(0, "create a vhost", |broker| create_vhost(broker, vhost.name));
        }
        let groups = 1 + self.world.vhosts.len();
        for node in 0..nodes {
            self.insist(
                node,
                "find its cluster whole",
                move |broker| async move { check_whole(&broker, nodes, groups) },
            );
        }
        self.world.vhosts.iter().for_each(|vhost| vhost.is_replicated.store(true, Relaxed));
        self.is_whole = true;
    }

    pub fn end_traffic(&self) {
        self.world.traffic.is_over.store(true, Relaxed);
        for (node, machine) in self.machines.iter().enumerate() {
            let workers = machine.iter().flat_map(|machine| &machine.workers);
            workers.for_each(|worker| self.await_answer(worker, node, "answer a client, nor close its connection"));
        }
    }
}

/// It looks often at first. False if the deadline came.
pub fn wait_until(deadline: Duration, mut holds: impl FnMut() -> bool) -> bool {
    let began = os::now();
    while os::now() < deadline {
        if holds() {
            return true;
        }
        os::sleep(((os::now() - began) / 8).clamp(Duration::from_millis(1), Duration::from_millis(20)));
    }
    false
}

pub async fn create_vhost(broker: Broker, name: &str) -> Result<(), String> {
    let vhost = sluice_runtime::Vhost { name: name.into(), ..Default::default() };
    let changes = vec![Change::PutVhost(vhost), Change::PutPermission(permission(name))];
    broker.change(changes).await.map_err(|error| error.to_string())
}

fn check_whole(broker: &Broker, nodes: usize, groups: usize) -> Result<(), String> {
    broker.readiness()?;
    let status = broker.cluster_status().unwrap_or_default();
    let is_whole = status.members.iter().filter(|member| member.reachable).count() == nodes
        && status.groups.len() == groups
        && status.groups.iter().all(|group| {
            group.leader.is_some()
                && group.replicas.len() >= 3
                && group.replicas.iter().all(|it| it.voter && !it.leaving && it.lag.is_some_and(|lag| lag < 8))
        });
    is_whole.then_some(()).ok_or_else(|| format!("{status:?}"))
}
