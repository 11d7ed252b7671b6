//! One deployed interceptor: its versions, and which of them run.

use crate::Error;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sluice_engine::{ErrorKind, Millis};

/// The oldest go first, but none that runs or that a rollback would return to.
const MAX_VERSIONS: usize = 10;
const ATTACHMENTS: [&str; 3] = ["queues", "exchanges", "users"];

/// The keys of an `[[interceptor]]` table, but for its name, plugin and vhost. A secret is only named.
pub type InterceptorSettings = Map<String, Value>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deployment {
    pub name: String,
    /// The config's interceptors that run after it.
    pub(crate) precedes: Vec<String>,
    pub current: u32,
    pub shadow: Option<u32>,
    /// Oldest first.
    pub versions: Vec<Version>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    pub number: u32,
    /// The module's SHA-256, in hexadecimal.
    pub digest: String,
    /// These three are from its manifest.
    pub plugin: String,
    pub plugin_version: String,
    pub state_version: u32,
    pub settings: InterceptorSettings,
    pub deployed_at: Millis,
    pub deployed_by: String,
    /// The version that was current before it, to which a rollback returns.
    pub replaced: Option<u32>,
    /// Why the latest attempt to run it failed.
    pub failure: Option<String>,
}

impl Version {
    fn runs_as(&self, other: &Self) -> bool {
        (&self.digest, &self.settings) == (&other.digest, &other.settings)
    }

    /// Its settings with these in place of its own. A null takes one away.
    pub(crate) fn settings_with(&self, given: &InterceptorSettings) -> InterceptorSettings {
        let is_attachment = |key: &str| ATTACHMENTS.contains(&key);
        let moves = given.iter().any(|(key, value)| is_attachment(key) && !value.is_null());
        let mut settings = self.settings.clone();
        settings.retain(|key, _| !(moves && is_attachment(key)));
        settings.extend(given.clone());
        settings.retain(|_, value| !value.is_null());
        settings
    }
}

impl Deployment {
    pub(crate) fn new(name: &str, version: Version) -> Self {
        let versions = vec![Version { number: 1, ..version }];
        Self { name: name.into(), precedes: Vec::new(), current: 1, shadow: None, versions }
    }

    pub fn version(&self, number: u32) -> Option<&Version> {
        self.versions.iter().find(|version| version.number == number)
    }

    /// The current version, and then the shadow.
    pub(crate) fn running(&self) -> impl Iterator<Item = &Version> {
        [self.current].into_iter().chain(self.shadow).filter_map(|number| self.version(number))
    }

    /// The version that is current or the shadow, and was not `before`.
    pub(crate) fn newly_running(&self, before: Option<&Self>) -> Option<&Version> {
        let Some(before) = before.filter(|before| before.current == self.current) else {
            return self.version(self.current);
        };
        self.version(self.shadow.filter(|_| self.shadow != before.shadow)?)
    }

    /// Deploying what is current already changes nothing, and deploying the shadow promotes it.
    pub(crate) fn deploy(&mut self, version: Version) {
        let running = self.running().find(|running| running.runs_as(&version)).map(|running| running.number);
        let number = running.unwrap_or_else(|| self.add(version));
        if number != self.current {
            self.advance_to(number);
        }
        self.forget_oldest();
    }

    pub(crate) fn deploy_shadow(&mut self, version: Version) {
        if !self.shadow.and_then(|number| self.version(number)).is_some_and(|shadow| shadow.runs_as(&version)) {
            self.shadow = Some(self.add(version));
        }
        self.forget_oldest();
    }

    pub(crate) fn promote(&mut self) -> Result<(), Error> {
        self.take_shadow().map(|shadow| self.advance_to(shadow))
    }

    pub(crate) fn take_shadow(&mut self) -> Result<u32, Error> {
        let missing = ErrorKind::NotFound.with(format!("interceptor {:?} has no shadow", self.name));
        self.shadow.take().ok_or(missing.into())
    }

    pub(crate) fn roll_back(&mut self, to: Option<u32>) -> Result<(), Error> {
        let name = &self.name;
        let first = || Error::invalid(format!("version {} of {name:?} replaced no other", self.current));
        let number = to.or(self.version(self.current).and_then(|current| current.replaced)).ok_or_else(first)?;
        if self.version(number).is_none() {
            let kept: Vec<_> = self.versions.iter().map(|version| version.number).collect();
            return Err(Error::invalid(format!("version {number} of {name:?} is not kept; these are: {kept:?}")));
        }
        if !self.has_replaced(number) {
            self.advance_to(number);
        }
        self.switch_to(number);
        Ok(())
    }

    /// Whether it is the current version, or one that rollbacks would reach.
    fn has_replaced(&self, number: u32) -> bool {
        let earlier = std::iter::successors(Some(self.current), |later| self.version(*later)?.replaced);
        earlier.take(MAX_VERSIONS).any(|earlier| earlier == number)
    }

    /// The change to `tried` failed. What it was to run is kept, with the reason. A rollback that fails is no fault of
    /// the version that it was to return to.
    pub(super) fn note_failure(&mut self, tried: &Self, why: &str) {
        let Some(mut failed) = tried.newly_running(Some(self)).filter(|it| !self.has_replaced(it.number)).cloned()
        else {
            return;
        };
        failed.replaced = self.version(failed.number).and_then(|known| known.replaced);
        failed.failure = Some(why.into());
        match self.versions.iter_mut().find(|known| known.number == failed.number) {
            Some(known) => *known = failed,
            None => self.versions.push(failed),
        }
        self.forget_oldest();
    }

    fn add(&mut self, version: Version) -> u32 {
        let number = self.versions.last().map_or(1, |last| last.number + 1);
        self.versions.push(Version { number, ..version });
        number
    }

    fn advance_to(&mut self, number: u32) {
        let replaced = Some(self.current);
        self.versions.iter_mut().filter(|it| it.number == number).for_each(|it| it.replaced = replaced);
        self.switch_to(number);
    }

    fn switch_to(&mut self, number: u32) {
        self.versions.iter_mut().filter(|it| it.number == number).for_each(|it| it.failure = None);
        self.shadow.take_if(|shadow| *shadow == number);
        self.current = number;
    }

    fn forget_oldest(&mut self) {
        let needed = [Some(self.current), self.shadow, self.version(self.current).and_then(|it| it.replaced)];
        while self.versions.len() > MAX_VERSIONS
            && let Some(oldest) = self.versions.iter().position(|version| !needed.contains(&Some(version.number)))
        {
            self.versions.remove(oldest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn module(digest: impl ToString) -> Version {
        Version { digest: digest.to_string(), ..Version::default() }
    }

    #[test]
    fn a_rollback_passes_over_versions_that_were_rolled_back_or_never_served() {
        let mut deployment = Deployment::new("once", module("good"));
        deployment.deploy(module("bad"));
        deployment.roll_back(None).unwrap();
        deployment.deploy_shadow(module("only tried"));
        deployment.deploy(module("newest"));
        deployment.roll_back(None).unwrap();
        assert_eq!((deployment.current, deployment.shadow), (1, Some(3)));
        assert!(deployment.roll_back(None).is_err());
    }

    #[test]
    fn rollbacks_retrace_the_order_in_which_versions_served_and_a_refused_one_blames_none() {
        let mut deployment = Deployment::new("once", module("first"));
        deployment.deploy_shadow(module("promoted last"));
        deployment.deploy(module("second"));
        deployment.promote().unwrap();
        for expected in [3, 1] {
            let mut tried = deployment.clone();
            tried.roll_back(None).unwrap();
            assert_eq!(tried.current, expected);
            deployment.note_failure(&tried, "the state cannot be migrated back");
            assert!(deployment.versions.iter().all(|version| version.failure.is_none()));
            deployment = tried;
        }
        assert!(deployment.roll_back(None).is_err());
    }

    #[test]
    fn many_shadows_push_out_neither_the_current_version_nor_the_one_before() {
        let mut deployment = Deployment::new("once", module("first"));
        deployment.deploy(module("second"));
        (0..30).for_each(|shadow| deployment.deploy_shadow(module(shadow)));
        let kept: Vec<_> = deployment.versions.iter().map(|version| version.number).collect();
        assert_eq!(kept, [1, 2, 25, 26, 27, 28, 29, 30, 31, 32]);
    }

    #[test]
    fn settings_that_are_left_out_stay() {
        let settings = |json: Value| json.as_object().unwrap().clone();
        let old = settings(json!({ "queues": ["a"], "config": { "key": "body" }, "mode": "observe" }));
        let new =
            Version { settings: old, ..module("") }.settings_with(&settings(json!({ "users": "*", "mode": null })));
        assert_eq!(new, settings(json!({ "users": "*", "config": { "key": "body" } })));
    }
}
