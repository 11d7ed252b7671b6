//! What goes wrong. Faults overlap, and half of them are aimed at a leader.

use crate::cluster::{Cluster, wait_until};
use crate::network;
use crate::os;
use crate::plan::Fault;
use crate::report::{count, note};
use crate::setup::name;
use sluice_sim::disk::Fault::{Kill, PowerCut};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// Longer than a group takes to come to rest.
const LULL: Duration = Duration::from_millis(3_500);

/// One fault, some time with it, and the end of some of the faults so far.
pub fn round(cluster: &mut Cluster) {
    let fault = Fault::draw(&cluster.world.setup.plan.faults, &mut cluster.random);
    let (nodes, vhosts) = (cluster.world.setup.nodes, cluster.world.setup.vhosts);
    let vhost = vhosts[cluster.random.usize(..vhosts.len())];
    let leader = cluster.random.bool().then(|| cluster.leader(vhost)).flatten();
    let target = leader.unwrap_or_else(|| cluster.random.usize(..nodes));
    note(format_args!("FAULT {fault:?}, at n{target}{}", if leader.is_some() { ", a leader" } else { "" }));
    count(&format!("faults: {fault:?}"));
    inflict(cluster, fault, target, vhost);
    if matches!(fault, Fault::Lull) {
        return;
    }
    os::sleep(span(cluster, 4));
    if cluster.random.u8(..4) > 0 {
        note(format_args!("the network and the disks are mended"));
        network::heal();
        cluster.mend_disks();
    }
    for node in 0..nodes {
        if cluster.random.u8(..5) > 0 {
            cluster.boot(node);
        }
    }
    os::sleep(span(cluster, 4));
}

/// Mostly short, and up to this many election timeouts.
fn span(cluster: &mut Cluster, timeouts: u32) -> Duration {
    (cluster.world.setup.election_timeout * timeouts).mul_f64(cluster.random.f64().powi(2))
}

fn inflict(cluster: &mut Cluster, fault: Fault, target: usize, vhost: &'static str) {
    let (world, bits) = (cluster.world, cluster.random.u64(..));
    let (nodes, process) = (world.setup.nodes, cluster.node(target).map(|node| node.process));
    let (bit, soon) = (|place: usize| bits >> place & 1 == 1, os::now() + world.setup.election_timeout);
    let cut = |is_hit: &dyn Fn(usize, usize) -> bool| network::impair(nodes, is_hit, |link| link.is_cut = true);
    match fault {
        Fault::CutOff => cut(&|from, to| (from == target && bits % 4 != 0) || (to == target && bits % 4 != 1)),
        Fault::Partition => cut(&|from, to| (from == target || bit(from)) != (to == target || bit(to))),
        Fault::CutLinks => cut(&|from, to| bit(from * nodes + to) && bit(32 + from * nodes + to)),
        Fault::BadLinks => {
            let (jitter, loss_percent) = (span(cluster, 1), cluster.random.u8(..15));
            let is_hit = |from, to| bit(from * nodes + to);
            network::impair(nodes, is_hit, |link| (link.jitter, link.loss_percent) = (jitter, loss_percent));
        }
        Fault::ResetConnections => network::reset(target, || bit(0) || cluster.random.bool()),
        Fault::Pause | Fault::Suspend => {
            let span = span(cluster, 8);
            let end = process.map(|process| process.pause(span, matches!(fault, Fault::Suspend)));
            cluster.paused_until = cluster.paused_until.max(end.unwrap_or_default());
        }
        Fault::ClockJump => process.into_iter().for_each(|it| os::set_wall_clock(it, cluster.wrong_date())),
        Fault::Kill => cluster.crash(target, Kill),
        Fault::CleanStop => cluster.stop(target),
        // Damage to the last commit before a crash looks like a torn write, so the stop must be clean. And with two
        // damaged disks a majority might have lost an entry.
        Fault::Damage if !cluster.has_had_damage => {
            cluster.repair();
            cluster.stop(target);
            let store = world.setup.data_dir(target).join(if bits % 4 == 0 { "cluster.redb" } else { "vhosts/1.redb" });
            cluster.has_had_damage = world.disks.damage(target, &store).is_ok();
            cluster.is_whole = false;
        }
        Fault::Damage => {}
        Fault::PowerCut => {
            world.disks.set_fuse(target, cluster.random.u32(..12));
            wait_until(soon, || process.is_none_or(os::Process::has_ended));
            cluster.crash(target, PowerCut);
        }
        Fault::PowerCutAfterVote => {
            world.replicas.lock().last_voter = None;
            cluster.crash(target, Kill);
            wait_until(soon, || world.replicas.lock().last_voter.is_some());
            os::sleep(Duration::from_micros(cluster.random.u64(..4_000)));
            let voter = world.replicas.lock().last_voter;
            voter.into_iter().for_each(|voter| cluster.crash(voter, PowerCut));
        }
        Fault::PowerCutOfAll => {
            world.disks.set_fuse(target, cluster.random.u32(..12));
            wait_until(soon, || process.is_none_or(os::Process::has_ended));
            (0..nodes).for_each(|node| cluster.crash(node, PowerCut));
        }
        Fault::SlowDisk => world.disks.slow_down(target, span(cluster, 2)),
        Fault::DiskError => world.disks.plan_error(target, cluster.random.u32(..12)),
        Fault::Transfer => {
            let (admin, to) = (cluster.admin(target), name(cluster.random.usize(..nodes)));
            let transfer = move |_| async move {
                let outcome = admin.transfer(Some(vhost.into()), Some(to)).await;
                note(format_args!("a transfer ends with {outcome:?}"));
            };
            cluster.node(target).map(|node| node.run(transfer));
        }
        // Losing a second disk before the first is replaced may lose messages, as it may in any Raft group.
        Fault::LostDisk | Fault::Removal if !cluster.is_whole => {
            cluster.repair();
            inflict(cluster, fault, target, vhost);
        }
        Fault::LostDisk => cluster.wipe(target),
        Fault::Removal => {
            let asked = cluster.random.usize(..nodes);
            let admin = cluster.admin(asked);
            let remove = move |_| async move {
                let outcome = admin.remove(&name(target)).await;
                note(format_args!("a removal ends with {outcome:?}"));
            };
            // A node that has not started would ask when the member has already joined again.
            cluster.node(asked).filter(|node| node.has_started()).map(|node| node.run(remove));
            (cluster.leaving, cluster.is_whole) = (Some(target), false);
        }
        Fault::Lull => {
            world.traffic.is_lulled.store(true, Relaxed);
            os::sleep(LULL);
            world.traffic.is_lulled.store(false, Relaxed);
        }
    }
}
