//! What a user may do, and the look-ups that check it.

use crate::node::{DEFAULT_EXCHANGE, NodeId};
use crate::pattern::Pattern;
use crate::{Access, ClientId, Engine, Error, ErrorKind, NamedBy};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Right {
    Configure,
    Write,
    Read,
}

enum Names {
    None,
    All,
    /// With the name that it last allowed, since a publisher asks for the same again and again.
    Matching(Pattern, Option<String>),
}

pub struct Rights {
    names: [Names; 3],
    pub administrator: bool,
    pub impersonator: bool,
}

impl Rights {
    pub fn new(access: &Access) -> Self {
        let names = [&access.configure, &access.write, &access.read].map(|pattern| match pattern.as_str() {
            "" => Names::None,
            ".*" => Names::All,
            pattern => Pattern::new(pattern).map_or(Names::None, |regex| Names::Matching(regex, None)),
        });
        Self { names, administrator: access.administrator, impersonator: access.impersonator }
    }

    #[inline]
    pub fn allow(&mut self, right: Right, name: &str) -> bool {
        match &mut self.names[right as usize] {
            Names::None => false,
            Names::All => true,
            Names::Matching(_, Some(last)) if last == name => true,
            Names::Matching(regex, last) => regex.matches(name) && !last.insert(name.into()).is_empty(),
        }
    }
}

impl Engine {
    /// A queue or an exchange as errors name it.
    pub(crate) fn label(&self, kind: &str, name: &str) -> String {
        format!("{kind} '{name}' in vhost '{}'", self.options.vhost)
    }

    pub(crate) fn allows(&mut self, client: ClientId, right: Right, name: &str) -> bool {
        let name = if name.is_empty() { DEFAULT_EXCHANGE } else { name };
        self.clients.get_mut(&client).is_some_and(|client| client.rights.allow(right, name))
    }

    #[inline]
    pub(crate) fn check_right(&mut self, client: ClientId, right: Right, kind: &str, name: &str) -> Result<(), Error> {
        if self.allows(client, right, name) { Ok(()) } else { Err(self.refusal(client, right, kind, name)) }
    }

    #[cold]
    fn refusal(&self, client: ClientId, right: Right, kind: &str, name: &str) -> Error {
        let right = ["configure", "write", "read"][right as usize];
        let user = self.clients.get(&client).map_or("", |client| &client.identity.user);
        let label = self.label(kind, if name.is_empty() && kind == "exchange" { DEFAULT_EXCHANGE } else { name });
        ErrorKind::AccessRefused.with(format!("{right} access to {label} refused for user '{user}'"))
    }

    #[cold]
    pub(crate) fn not_found(&self, kind: &str, name: &str) -> Error {
        ErrorKind::NotFound.with(format!("no {}", self.label(kind, name)))
    }

    #[cold]
    pub(crate) fn locked(&self, name: &str) -> Error {
        ErrorKind::ResourceLocked.with(format!(
            "cannot obtain exclusive access to locked {}. It could be originally declared on another connection or \
             the exclusive property value does not match that of the original declaration.",
            self.label("queue", name)
        ))
    }

    /// The queue, if there is one, once the client is found to have the right to it and not to be locked out.
    pub(crate) fn find_queue(&mut self, client: ClientId, right: Right, name: &str) -> Result<Option<NodeId>, Error> {
        let id = self.permitted_queue(client, right, name)?;
        id.map_or(Ok(()), |id| self.check_not_locked(client, id)).map(|()| id)
    }

    pub(crate) fn check_not_locked(&self, client: ClientId, id: NodeId) -> Result<(), Error> {
        let owner = self.nodes[id].as_queue().and_then(|queue| queue.owner);
        if owner.is_some_and(|owner| owner != client) { Err(self.locked(&self.nodes[id].name)) } else { Ok(()) }
    }

    /// [`Self::find_queue`], whoever owns it.
    pub(crate) fn permitted_queue(
        &mut self,
        client: ClientId,
        right: Right,
        name: &str,
    ) -> Result<Option<NodeId>, Error> {
        let id = self.queues.get(name).copied();
        let queue = id.map(|id| self.nodes[id].queue());
        let owner = queue.and_then(|queue| queue.owner);
        if owner != Some(client) || queue.is_none_or(|queue| queue.spec.named_by != NamedBy::Protocol) {
            self.check_right(client, right, "queue", name)?;
        }
        if id == Some(self.failed) && !self.clients.get(&client).is_some_and(|client| client.rights.administrator) {
            return Err(self.refusal(client, right, "queue", name));
        }
        Ok(id)
    }

    /// [`Self::find_queue`], for a queue that must exist.
    pub(crate) fn queue_for(&mut self, client: ClientId, right: Right, name: &str) -> Result<NodeId, Error> {
        self.find_queue(client, right, name)?.ok_or_else(|| self.not_found("queue", name))
    }

    #[inline]
    pub(crate) fn exchange_named(&self, name: &str) -> Result<NodeId, Error> {
        if name.is_empty() {
            return Ok(self.default_exchange);
        }
        self.exchanges.get(name).copied().ok_or_else(|| self.not_found("exchange", name))
    }
}
