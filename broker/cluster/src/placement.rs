//! Which members should have a replica of each vhost, and which should lead it.
//!
//! Members are balanced by their number of replicas, and as little moves as that allows.

use crate::ids::{GroupId, NodeId};
use sluice_runtime::Vhost;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Placement {
    /// How many members it should have. A cluster may have fewer.
    pub replicas: u32,
    pub members: BTreeSet<NodeId>,
    /// It leads first, or takes over when it gets its replica.
    pub home: NodeId,
}

impl Placement {
    /// On one member, until the others have joined.
    pub fn on(founder: NodeId) -> Self {
        Self { replicas: Vhost::DEFAULT_REPLICAS, members: [founder].into(), home: founder }
    }

    pub fn replace(&mut self, old: NodeId, new: NodeId) {
        if self.members.remove(&old) {
            self.members.insert(new);
        }
        if self.home == old {
            self.home = new;
        }
    }
}

pub type Placements = BTreeMap<GroupId, Placement>;

/// The members to place replicas on.
#[derive(Clone, Debug, Default)]
pub struct Roster {
    /// All that are not being removed.
    pub staying: BTreeSet<NodeId>,
    /// Those of them that can take a replica now.
    pub able: BTreeSet<NodeId>,
}

#[derive(Default)]
struct Tally(BTreeMap<NodeId, usize>);

impl Tally {
    fn of(nodes: impl Iterator<Item = NodeId>) -> Self {
        let mut tally = Self::default();
        nodes.for_each(|node| tally.add(node));
        tally
    }

    fn get(&self, node: NodeId) -> usize {
        self.0.get(&node).copied().unwrap_or(0)
    }

    fn add(&mut self, node: NodeId) {
        *self.0.entry(node).or_default() += 1;
    }

    fn take(&mut self, node: NodeId) {
        self.0.entry(node).and_modify(|count| *count -= 1);
    }
}

pub struct Plan<'a> {
    roster: &'a Roster,
    placements: Placements,
    replicas: Tally,
    homes: Tally,
}

impl<'a> Plan<'a> {
    pub fn new(placements: Placements, roster: &'a Roster) -> Self {
        let replicas = Tally::of(placements.values().flat_map(|placement| placement.members.iter().copied()));
        let homes = Tally::of(placements.values().map(|placement| placement.home));
        Self { roster, placements, replicas, homes }
    }

    /// Places a new vhost. It gets members that are down only if there are too few others.
    pub fn add(&mut self, replicas: Option<u32>) -> Placement {
        let mut placement = Placement { replicas: replicas.unwrap_or(Vhost::DEFAULT_REPLICAS), ..Placement::default() };
        self.fill(&mut placement, &self.roster.staying);
        placement.home = self.least_leading(&placement.members);
        self.homes.add(placement.home);
        placement
    }

    /// The placements that must change. A vhost that asks for no number keeps more than the default, if it has more.
    pub fn revise(mut self, asked: impl Fn(GroupId) -> Option<u32>) -> Placements {
        let before = std::mem::take(&mut self.placements);
        let mut after = before.clone();
        for (&group, placement) in &mut after {
            placement.replicas = asked(group).unwrap_or(placement.replicas.max(Vhost::DEFAULT_REPLICAS));
            self.resize(placement);
        }
        while self.level(&mut after).is_some() {}
        for placement in after.values_mut().filter(|placement| !placement.members.contains(&placement.home)) {
            self.set_home(placement, self.least_leading(&placement.members));
        }
        while self.share_lead(&before, &mut after).is_some() {}
        after.retain(|group, placement| before[group] != *placement);
        after
    }

    fn resize(&mut self, placement: &mut Placement) {
        let Roster { staying, able } = self.roster;
        if able.is_empty() && placement.members.is_disjoint(staying) {
            return;
        }
        placement.members.extract_if(.., |node| !staying.contains(node)).for_each(|node| self.replicas.take(node));
        let home = placement.home;
        while placement.members.len() > placement.replicas as usize
            && let Some(&spare) = (placement.members.iter())
                .max_by_key(|&&node| (!able.contains(&node), node != home, self.replicas.get(node)))
        {
            placement.members.remove(&spare);
            self.replicas.take(spare);
        }
        self.fill(placement, able);
    }

    fn fill(&mut self, placement: &mut Placement, candidates: &BTreeSet<NodeId>) {
        while placement.members.len() < placement.replicas as usize {
            // The first will lead. Others that lead few are kept for the next vhosts.
            let sign = if placement.members.is_empty() { 1 } else { -1 };
            let burden = |&&node: &&NodeId| {
                (!self.roster.able.contains(&node), self.replicas.get(node), sign * self.homes.get(node) as isize)
            };
            let Some(&new) = candidates.difference(&placement.members).min_by_key(burden) else { return };
            placement.members.insert(new);
            self.replicas.add(new);
        }
    }

    /// Moves one replica from the member with most to the one with fewest, unless they are level. A lead goes with it if
    /// that evens the leads out.
    fn level(&mut self, placements: &mut Placements) -> Option<()> {
        let able = &self.roster.able;
        let from = *able.iter().max_by_key(|&&node| self.replicas.get(node))?;
        let to = *able.iter().min_by_key(|&&node| self.replicas.get(node))?;
        if self.replicas.get(from) <= self.replicas.get(to) + 1 {
            return None;
        }
        let can_move =
            |members: &BTreeSet<_>| members.contains(&from) && !members.contains(&to) && members.is_subset(able);
        let movable = placements.values_mut().filter(|placement| can_move(&placement.members));
        let surplus = |home| self.homes.get(home).saturating_sub(self.homes.get(to) + 1);
        let placement = movable.max_by_key(|placement| (surplus(placement.home), placement.home != from))?;
        if surplus(placement.home) > 0 {
            self.set_home(placement, to);
        }
        placement.members.remove(&from);
        placement.members.insert(to);
        self.replicas.take(from);
        self.replicas.add(to);
        Some(())
    }

    /// Gives one vhost's lead to a member that is new to it, if that member leads fewer.
    fn share_lead(&mut self, before: &Placements, after: &mut Placements) -> Option<()> {
        let options = before.values().zip(after.iter()).flat_map(|(old, (&group, new))| {
            new.members.difference(&old.members).map(move |&newcomer| (group, new.home, newcomer))
        });
        let gains = options.filter(|&(_, home, newcomer)| self.homes.get(home) > self.homes.get(newcomer) + 1);
        let (group, _, newcomer) =
            gains.max_by_key(|&(_, home, newcomer)| (self.homes.get(home), Reverse(self.homes.get(newcomer))))?;
        self.set_home(after.get_mut(&group)?, newcomer);
        Some(())
    }

    fn least_leading(&self, members: &BTreeSet<NodeId>) -> NodeId {
        let burden = |node: &NodeId| (!self.roster.able.contains(node), self.homes.get(*node));
        members.iter().copied().min_by_key(burden).unwrap_or_default()
    }

    fn set_home(&mut self, placement: &mut Placement, home: NodeId) {
        self.homes.take(std::mem::replace(&mut placement.home, home));
        self.homes.add(home);
    }
}

/// A vhost's leader, and the members that could take over.
pub struct Lead {
    pub leader: NodeId,
    pub fit: BTreeSet<NodeId>,
}

/// Changes leaders until they are as even as they can be.
pub fn spread(leads: &mut [Lead]) {
    let mut led = Tally::of(leads.iter().map(|lead| lead.leader));
    while let Some(moves) = led.0.keys().find_map(|&busy| relief(busy, leads, &led)) {
        for (index, to) in moves {
            led.take(std::mem::replace(&mut leads[index].leader, to));
            led.add(to);
        }
    }
}

/// The shortest chain of moves by which `busy` leads one vhost less, and a member with two fewer one more.
fn relief(busy: NodeId, leads: &[Lead], led: &Tally) -> Option<Vec<(usize, NodeId)>> {
    let (mut reached, mut next) = (vec![(busy, Vec::new())], 0);
    while let Some((from, moves)) = reached.get(next).cloned() {
        let own = leads.iter().enumerate().rev().filter(|(_, lead)| lead.leader == from);
        for (index, to) in own.flat_map(|(index, lead)| lead.fit.iter().map(move |&to| (index, to))) {
            if reached.iter().all(|(node, _)| *node != to) {
                let moves = [&moves[..], &[(index, to)]].concat();
                if led.get(to) + 1 < led.get(busy) {
                    return Some(moves);
                }
                reached.push((to, moves));
            }
        }
        next += 1;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::{Lead, NodeId, Placement, Placements, Plan, Roster, spread};
    use std::{collections::BTreeSet, ops::RangeInclusive};

    fn roster(members: RangeInclusive<NodeId>) -> Roster {
        Roster { staying: members.clone().collect(), able: members.collect() }
    }

    fn created(count: u64, roster: &Roster) -> Placements {
        let mut plan = Plan::new(Placements::new(), roster);
        (1..=count).map(|group| (group, plan.add(None))).collect()
    }

    /// Returns how many replicas must be copied.
    fn revise(placements: &mut Placements, roster: &Roster, asked: Option<u32>) -> usize {
        let changes = Plan::new(placements.clone(), roster).revise(|_| asked);
        let copies =
            changes.iter().map(|(group, new)| new.members.difference(&placements[group].members).count()).sum();
        placements.extend(changes);
        assert_eq!(Plan::new(placements.clone(), roster).revise(|_| asked), Placements::new(), "it comes to rest");
        assert!(placements.values().all(|placement| placement.members.contains(&placement.home)));
        copies
    }

    /// The least and the most that a member has.
    fn range(placements: &Placements, roster: &Roster, has: fn(&Placement, NodeId) -> bool) -> (usize, usize) {
        let counts = || roster.staying.iter().map(|&node| placements.values().filter(|it| has(it, node)).count());
        (counts().min().unwrap(), counts().max().unwrap())
    }

    fn replicas(placements: &Placements, roster: &Roster) -> (usize, usize) {
        range(placements, roster, |placement, node| placement.members.contains(&node))
    }

    fn homes(placements: &Placements, roster: &Roster) -> (usize, usize) {
        range(placements, roster, |placement, node| placement.home == node)
    }

    #[test]
    fn each_of_nine_members_has_a_third_of_new_vhosts_and_leads_a_ninth() {
        let nine = roster(1..=9);
        let mut placements = created(90, &nine);
        assert_eq!((replicas(&placements, &nine), homes(&placements, &nine)), ((30, 30), (10, 10)));
        assert_eq!(revise(&mut placements, &nine, None), 0);
    }

    #[test]
    fn a_member_that_joins_gets_its_share_and_nothing_else_moves() {
        let mut placements = created(90, &roster(1..=1));
        for last in 2..=9 {
            let (roster, share) = (roster(1..=last), 90 * 3.min(last as usize) / last as usize);
            assert_eq!(revise(&mut placements, &roster, None), share);
            let ((fewest, most), (least_led, most_led)) = (replicas(&placements, &roster), homes(&placements, &roster));
            assert!(most - fewest <= 1 && most_led - least_led <= 2, "{last}: {fewest}-{most}, {least_led}-{most_led}");
        }
    }

    #[test]
    fn the_replicas_of_a_removed_member_move_and_those_of_one_that_is_down_stay() {
        let mut placements = created(20, &roster(1..=5));
        assert_eq!(revise(&mut placements, &Roster { able: (1..=4).collect(), ..roster(1..=5) }, None), 0);
        let four = roster(1..=4);
        revise(&mut placements, &four, None);
        assert_eq!(replicas(&placements, &four), (15, 15));
        assert!(placements.values().all(|placement| placement.members.len() == 3));
    }

    #[test]
    fn a_new_vhost_avoids_members_that_are_down_while_there_are_others() {
        let one_down = |last| Roster { able: (2..=last).collect(), ..roster(1..=last) };
        assert!(created(9, &one_down(4)).values().all(|placement| !placement.members.contains(&1)));
        assert!(created(9, &one_down(3)).values().all(|placement| placement.members.len() == 3 && placement.home != 1));
    }

    #[test]
    fn a_vhost_on_five_members_stays_on_five_until_it_asks_for_fewer() {
        let everywhere = Placement { replicas: 5, members: (1..=5).collect(), home: 1 };
        let mut placements: Placements = (1..=5).map(|group| (group, everywhere.clone())).collect();
        for roster in [roster(1..=5), roster(2..=5), roster(2..=6)] {
            revise(&mut placements, &roster, None);
            assert!(placements.values().all(|placement| placement.members == roster.staying));
        }
        revise(&mut placements, &roster(2..=6), Some(3));
        assert_eq!(replicas(&placements, &roster(2..=6)), (3, 3));
    }

    #[test]
    fn leaders_are_spread_through_members_in_between() {
        let lead = |leader, fit: &[NodeId]| Lead { leader, fit: BTreeSet::from_iter(fit.iter().copied()) };
        let mut leads = [lead(1, &[1, 2]), lead(1, &[1, 2]), lead(2, &[2, 3]), lead(4, &[3, 4])];
        spread(&mut leads);
        assert_eq!(leads.map(|lead| lead.leader), [1, 2, 3, 4]);
    }
}
