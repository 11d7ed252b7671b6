//! What tags and permissions allow. The tags mean what they mean in RabbitMQ.

use crate::problem::{Problem, Result};
use sluice_engine::{Access, Destination, FAILED_QUEUE, Pattern};
use sluice_runtime::{ConnectionInfo, Directory, Endpoint, Login};
use std::sync::Arc;

/// What a route asks of its caller. The vhost is the one in the route's path, if it has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Nobody,
    /// Any of the four tags; and a permission in the vhost, or the right to monitor.
    Viewer,
    /// Any of the four tags, and a permission in the vhost.
    Member,
    /// An administrator, or a policymaker with a permission in the vhost.
    Policymaker,
    Monitor,
    Administrator,
}

impl Need {
    pub fn name(self) -> &'static str {
        match self {
            Self::Nobody => "nobody",
            Self::Viewer => "viewer",
            Self::Member => "member",
            Self::Policymaker => "policymaker",
            Self::Monitor => "monitor",
            Self::Administrator => "administrator",
        }
    }
}

/// A request's user, and the directory as it was when the request came.
pub struct Rights {
    login: Option<Login>,
    pub directory: Arc<Directory>,
}

impl Rights {
    pub fn new(login: Option<Login>, directory: Arc<Directory>) -> Self {
        Self { login, directory }
    }

    pub fn login(&self) -> Result<&Login> {
        self.login.as_ref().ok_or_else(|| Problem::anonymous("this route needs a login"))
    }

    pub fn user(&self) -> &str {
        self.login.as_ref().map_or("", Login::user)
    }

    fn has_any(&self, tags: &[&str]) -> bool {
        self.login.as_ref().is_some_and(|login| tags.iter().any(|tag| login.has_tag(tag)))
    }

    pub fn is_administrator(&self) -> bool {
        self.has_any(&["administrator"])
    }

    pub fn is_monitor(&self) -> bool {
        self.has_any(&["administrator", "monitoring"])
    }

    fn is_member(&self, vhost: &str) -> bool {
        self.access(vhost).is_some()
    }

    fn access(&self, vhost: &str) -> Option<Access> {
        self.login.as_ref()?.access(&self.directory, vhost)
    }

    pub fn may_call(&self, endpoint: &Endpoint) -> bool {
        self.login.as_ref().is_some_and(|login| self.directory.may_call(login, endpoint))
    }

    pub fn admit(&self, need: Need, vhost: Option<&str>) -> Result<()> {
        let (tags, sees_all): (&[&str], _) = match need {
            Need::Nobody => return Ok(()),
            Need::Viewer | Need::Member => (
                &["management", "policymaker", "monitoring", "administrator"],
                need == Need::Viewer && self.is_monitor(),
            ),
            Need::Policymaker => (&["policymaker", "administrator"], self.is_administrator()),
            Need::Monitor => (&["monitoring", "administrator"], true),
            Need::Administrator => (&["administrator"], true),
        };
        if !self.has_any(tags) {
            return Err(Problem::denied(format!("user '{}' needs the tag {}", self.user(), tags.join(" or "))));
        }
        let Some(vhost) = vhost else { return Ok(()) };
        // Only those who may list every vhost learn whether one exists.
        if self.is_monitor() && self.directory.vhost(vhost).is_none() {
            return Err(Problem::missing("vhost", vhost));
        }
        let refusal = || Problem::denied(format!("user '{}' has no permission in vhost '{vhost}'", self.user()));
        (sees_all || self.is_member(vhost)).then_some(()).ok_or_else(refusal)
    }

    pub fn visible_vhosts(&self) -> Vec<String> {
        let visible = self.directory.vhosts().filter(|vhost| self.is_monitor() || self.is_member(&vhost.name));
        visible.map(|vhost| vhost.name.clone()).collect()
    }

    pub fn sees_connection(&self, connection: &ConnectionInfo) -> bool {
        self.is_monitor() || connection.user == self.user()
    }

    pub fn readable(&self, vhost: &str) -> Readable {
        let read = self.access(vhost).map(|access| access.read).filter(|read| !read.is_empty());
        Readable {
            names: read.and_then(|read| Pattern::new(&read).ok()),
            user: self.user().into(),
            administrator: self.is_administrator(),
        }
    }
}

/// Whose traces, keys, state and log lines a user may see. They quote messages, so they take the right to read.
pub struct Readable {
    /// `None` if the user may read nothing.
    names: Option<Pattern>,
    user: String,
    administrator: bool,
}

impl Readable {
    pub fn contains(&self, destination: &Destination) -> bool {
        let name = match destination {
            Destination::User(user) => return self.administrator || *user == self.user,
            Destination::Queue(name) if name == FAILED_QUEUE && !self.administrator => return false,
            Destination::Exchange(name) if name.is_empty() => "amq.default",
            other => other.name(),
        };
        self.names.as_ref().is_some_and(|names| names.matches(name))
    }

    pub fn require(&self, destination: &Destination) -> Result<()> {
        let (kind, name) = (destination.kind(), destination.name());
        let refusal = || Problem::denied(format!("user '{}' may not read {kind} '{name}'", self.user));
        self.contains(destination).then_some(()).ok_or_else(refusal)
    }
}
