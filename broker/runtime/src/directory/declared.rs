//! What one member's config changes in a cluster, whose other members may have a newer config or an older.
//!
//! A member declares only what has changed in its own config since it last did. What it has stopped listing goes once
//! most members have.

use super::{Directory, Permission, User, Vhost};
use super::{listed::Declared, topology::Mention};
use crate::{OperatorPolicy, Settings, SetupError, TopicPermission};
use std::collections::BTreeMap;

trait Entry: Clone {
    fn key(&self) -> [&str; 3];
    /// `self` is as a config lists it.
    fn is_same(&self, stored: &Self) -> bool;
    fn of(declared: &Declared) -> &[Self];
}

macro_rules! entries {
    ($($type:ty, $list:ident, $same:path, |$it:ident| $key:expr;)*) => {$(
        impl Entry for $type {
            fn key(&self) -> [&str; 3] {
                let $it = self;
                $key
            }

            fn is_same(&self, stored: &Self) -> bool {
                $same(self, stored)
            }

            fn of(declared: &Declared) -> &[Self] {
                &declared.$list
            }
        }
    )*};
}

entries! {
    User, users, User::is_same_as, |user| [&user.name, "", ""];
    Vhost, vhosts, PartialEq::eq, |vhost| [&vhost.name, "", ""];
    Permission, permissions, PartialEq::eq, |permission| [&permission.user, &permission.vhost, ""];
    TopicPermission, topic_permissions, PartialEq::eq, |it| [&it.user, &it.vhost, &it.exchange];
    OperatorPolicy, operator_policies, PartialEq::eq, |policy| [&policy.vhost, &policy.name, ""];
    (String, String), policies, PartialEq::eq, |policy| [&policy.0, &policy.1, ""];
    Mention, topology, PartialEq::eq, |mention| [&mention.0, &mention.1, ""];
}

fn by_key<T: Entry>(entries: &[T]) -> BTreeMap<[&str; 3], &T> {
    entries.iter().map(|entry| (entry.key(), entry)).collect()
}

/// What this member and the others declared last. `None` for one that never has.
struct Members<'a> {
    own: Option<&'a Declared>,
    others: Vec<Option<&'a Declared>>,
}

impl Members<'_> {
    /// What the cluster lists from now on, and what to remember of this member. `current` is what it has listed so far.
    fn merge<T: Entry>(&self, listed: &[T], current: &[T]) -> (Vec<T>, Vec<T>) {
        let (before, mut current) = (self.own.map(|own| by_key(T::of(own))), by_key(current));
        let others: Vec<_> = self.others.iter().map(|other| other.map(|other| by_key(T::of(other)))).collect();
        let (mut merged, mut remembered) = (Vec::new(), Vec::new());
        for entry in listed {
            let (key, stored) = (entry.key(), current.remove(&entry.key()));
            let unchanged = before.as_ref().and_then(|before| before.get(&key).copied()).filter(|it| entry.is_same(it));
            let is_anothers = |stored: &T| {
                others.iter().flatten().any(|other| other.get(&key).is_some_and(|theirs| theirs.is_same(stored)))
            };
            let is_news = if before.is_some() { unchanged.is_none() } else { !stored.is_some_and(is_anothers) };
            merged.extend(if is_news { Some(entry) } else { stored }.cloned());
            // A password's hash gets a new salt with each start, which is no change.
            remembered.push(stored.filter(|it| entry.is_same(it)).or(unchanged).unwrap_or(entry).clone());
        }
        for (key, stored) in current {
            let listing = others.iter().filter(|other| other.as_ref().is_none_or(|it| it.contains_key(&key))).count();
            let has_dropped = before.as_ref().is_some_and(|before| before.contains_key(&key));
            if listing > 0 && !(has_dropped && 2 * listing <= others.len()) {
                merged.push(stored.clone());
            }
        }
        (merged, remembered)
    }
}

impl Directory {
    /// [`Directory::with_listed`] for one member of a cluster.
    pub(crate) fn with_listed_by(&self, settings: &Settings, own: &str, others: &[&str]) -> Result<Self, SetupError> {
        let (listed, declared) = (&self.listed, |name: &str| self.listed.members.get(name));
        let members = Members { own: declared(own), others: others.iter().map(|name| declared(name)).collect() };
        let (mut merged, mut remembered) = (settings.clone(), Declared::default());

        let users: Vec<_> = listed.users.iter().filter_map(|name| self.user(name)).cloned().collect();
        (merged.users, remembered.users) = members.merge(&settings.users, &users);
        let vhosts: Vec<_> = listed.vhosts.iter().filter_map(|name| self.vhost(name)).cloned().collect();
        (merged.vhosts, remembered.vhosts) = members.merge(&settings.vhosts, &vhosts);
        let permissions = listed.permissions.iter().filter_map(|(user, vhost)| self.permission(user, vhost));
        (merged.permissions, remembered.permissions) =
            members.merge(&settings.permissions, &permissions.cloned().collect::<Vec<_>>());
        let topics = listed.topic_permissions.iter().filter_map(|key| self.topic_permissions.get(key));
        (merged.topic_permissions, remembered.topic_permissions) =
            members.merge(&settings.topic_permissions, &topics.cloned().collect::<Vec<_>>());
        let policies = listed.operator_policies.iter().filter_map(|key| self.operator_policies.get(key));
        (merged.operator_policies, remembered.operator_policies) =
            members.merge(&settings.operator_policies, &policies.cloned().collect::<Vec<_>>());
        let (staying, named) = (by_key(&merged.users), by_key(&settings.users));
        let stays = |user: &str| {
            let key = [user, "", ""];
            staying.contains_key(&key) || !(listed.users.contains(user) || named.contains_key(&key))
        };
        merged.permissions.retain(|permission| stays(&permission.user));
        merged.topic_permissions.retain(|permission| stays(&permission.user));
        let policies: Vec<_> = settings.policies.iter().map(|it| (it.vhost.clone(), it.item.name.clone())).collect();
        let kept_policies;
        (kept_policies, remembered.policies) = members.merge(&policies, &Vec::from_iter(listed.policies.clone()));
        let mut topology;
        (topology, remembered.topology) = members.merge(&Mention::all_in(settings), &listed.topology);
        topology.sort();
        // One that the others have dropped, and an operator has then deleted.
        let is_gone = |vhost: &str| self.vhost(vhost).is_none() && self.has_superseded(own, &Mention::of_vhost(vhost));
        merged.forget_vhosts(is_gone);

        let mut next = self.with_listed(&merged)?;
        (next.listed.policies, next.listed.topology) = (kept_policies.into_iter().collect(), topology);
        let kept = others.iter().filter_map(|name| Some((name.to_string(), declared(name)?.clone())));
        next.listed.members = kept.chain([(own.into(), remembered)]).collect();
        Ok(next)
    }
}

#[cfg(test)]
mod tests {
    use crate::{Change, Directory, InVhost, PasswordHash, Permission, Settings, User};
    use sluice_engine::{Policy, QueueSpec};

    /// A member starts, with a config that lists these users and passwords.
    fn start(directory: &mut Directory, member: &str, users: &[(&str, &str)]) {
        let mut settings = Settings::new("unused");
        for &(name, password) in users {
            settings.users.push(User {
                name: name.into(),
                password: Some(PasswordHash::quick(password)),
                ..User::default()
            });
            settings.permissions.push(Permission { user: name.into(), vhost: "/".into(), ..Permission::default() });
        }
        declare(directory, member, &settings);
    }

    fn declare(directory: &mut Directory, member: &str, settings: &Settings) {
        let others: Vec<_> = ["a", "b", "c"].into_iter().filter(|other| *other != member).collect();
        let next = directory.with_listed_by(settings, member, &others).unwrap();
        *directory = Directory::from_json(&next.to_json()).unwrap();
    }

    fn all_with(users: &[(&str, &str)]) -> Directory {
        let mut directory = Directory::default();
        ["a", "b", "c"].into_iter().for_each(|member| start(&mut directory, member, users));
        directory
    }

    fn logs_in(directory: &Directory, name: &str, password: &str) -> bool {
        let hash = directory.user(name).and_then(|user| user.password.as_ref());
        hash.is_some_and(|hash| hash.verify(password.as_bytes())) && directory.permission(name, "/").is_some()
    }

    #[test]
    fn a_restart_with_an_unchanged_config_undoes_nothing() {
        let mut directory = all_with(&[("ann", "old")]);
        start(&mut directory, "a", &[("ann", "new"), ("bob", "his")]);
        let before = directory.clone();
        start(&mut directory, "b", &[("ann", "old")]);
        start(&mut directory, "c", &[("ann", "old")]);
        assert!(logs_in(&directory, "ann", "new") && logs_in(&directory, "bob", "his"));
        assert_eq!(directory, before);
    }

    #[test]
    fn a_user_goes_once_most_members_have_dropped_it_and_does_not_come_back() {
        let (both, one) = ([("ann", "hers"), ("bob", "his")], [("ann", "hers")]);
        let mut directory = all_with(&both);
        start(&mut directory, "a", &one);
        assert!(logs_in(&directory, "bob", "his"));
        start(&mut directory, "b", &one);
        assert!(directory.user("bob").is_none());
        start(&mut directory, "c", &both);
        assert!(directory.user("bob").is_none() && logs_in(&directory, "ann", "hers"));
    }

    #[test]
    fn a_new_member_with_an_older_config_undoes_nothing() {
        let mut directory = Directory::default();
        start(&mut directory, "a", &[("ann", "new"), ("bob", "his")]);
        start(&mut directory, "b", &[("ann", "old")]);
        assert!(logs_in(&directory, "ann", "new") && logs_in(&directory, "bob", "his"));
    }

    /// A queue, and a policy with this priority, in the vhost `shop`.
    fn shop(priority: i64) -> Settings {
        let mut settings = Settings::new("unused");
        let policy = Policy { name: "caps".into(), priority, ..Policy::default() };
        settings.policies.push(InVhost { vhost: "shop".into(), item: policy });
        settings.queues.push(InVhost { vhost: "shop".into(), item: QueueSpec::default() });
        settings
    }

    /// How many entries the member would declare, which must not depend on whether it has declared its settings.
    fn restart(directory: &mut Directory, member: &str, settings: &Settings) -> usize {
        let before = directory.declarations_by(settings, member, "shop").len();
        declare(directory, member, settings);
        assert_eq!(directory.declarations_by(settings, member, "shop").len(), before);
        before
    }

    #[test]
    fn a_member_leaves_out_what_another_has_changed_since() {
        let (mut directory, old, new) = (Directory::default(), shop(1), shop(2));
        let starts = [("a", &old), ("b", &old), ("a", &new), ("b", &old), ("c", &old), ("a", &new), ("b", &new)];
        assert_eq!(starts.map(|(member, settings)| restart(&mut directory, member, settings)), [2, 2, 2, 1, 1, 2, 2]);
    }

    #[test]
    fn a_member_brings_back_no_policy_queue_or_vhost_that_most_have_dropped() {
        let (mut directory, none) = (Directory::default(), Settings::new("unused"));
        ["a", "b", "c"].into_iter().for_each(|member| declare(&mut directory, member, &shop(1)));
        ["a", "b"].into_iter().for_each(|member| declare(&mut directory, member, &none));
        assert_eq!(restart(&mut directory, "c", &shop(1)), 0);
        assert!(directory.listed.policies.is_empty());
        directory.apply(Change::DeleteVhost("shop".into())).unwrap();
        declare(&mut directory, "c", &shop(1));
        assert!(directory.vhost("shop").is_none());
    }
}
