//! Looks up what a client names, and checks its right to that.

use super::rights::Right;
use super::table::Sessions;
use crate::api::{ClientId, Error, ErrorKind, NamedBy};
use crate::model::DestinationId;
use crate::rabbitmq::DEFAULT_EXCHANGE;
use crate::topology::Topology;

#[cold]
pub fn locked(topology: &Topology, queue: DestinationId) -> Error {
    ErrorKind::ResourceLocked.with(format!(
        "cannot obtain exclusive access to locked {}. It could be originally declared on another connection or the \
         exclusive property value does not match that of the original declaration.",
        topology.label_of(queue)
    ))
}

/// Checks that it is not another client's exclusive queue.
pub fn check_not_locked(topology: &Topology, client: ClientId, id: DestinationId) -> Result<(), Error> {
    let owner = topology[id].as_queue().and_then(|queue| queue.owner);
    if owner.is_some_and(|owner| owner != client) { Err(locked(topology, id)) } else { Ok(()) }
}

impl Sessions {
    #[inline]
    pub fn allows(&mut self, client: ClientId, right: Right, name: &str) -> bool {
        let name = if name.is_empty() { DEFAULT_EXCHANGE } else { name };
        self.clients.get_mut(&client).is_some_and(|client| client.rights.allow(right, name))
    }

    pub fn is_administrator(&self, client: ClientId) -> bool {
        self.client(client).is_some_and(|client| client.rights.administrator)
    }

    #[inline]
    pub fn check_right(
        &mut self,
        topology: &Topology,
        client: ClientId,
        right: Right,
        kind: &str,
        name: &str,
    ) -> Result<(), Error> {
        if self.allows(client, right, name) { Ok(()) } else { Err(self.refusal(topology, client, right, kind, name)) }
    }

    #[cold]
    fn refusal(&self, topology: &Topology, client: ClientId, right: Right, kind: &str, name: &str) -> Error {
        let right = right.name();
        let user = self.client(client).map_or("", |client| &client.identity.user);
        let label = topology.label(kind, if name.is_empty() && kind == "exchange" { DEFAULT_EXCHANGE } else { name });
        ErrorKind::AccessRefused.with(format!("{right} access to {label} refused for user '{user}'"))
    }

    /// The queue, if there is one and whoever owns it, once the client is found to have the right to it.
    pub fn permitted_queue(
        &mut self,
        topology: &Topology,
        client: ClientId,
        right: Right,
        name: &str,
    ) -> Result<Option<DestinationId>, Error> {
        let id = topology.queue_named(name);
        let queue = id.map(|id| topology[id].queue());
        if !queue.is_some_and(|queue| queue.owner == Some(client) && queue.spec.named_by == NamedBy::Protocol) {
            self.check_right(topology, client, right, "queue", name)?;
        }
        if id == Some(topology.failed()) && !self.is_administrator(client) {
            return Err(self.refusal(topology, client, right, "queue", name));
        }
        Ok(id)
    }

    /// [`Self::permitted_queue`], which the client is not locked out of.
    pub fn find_queue(
        &mut self,
        topology: &Topology,
        client: ClientId,
        right: Right,
        name: &str,
    ) -> Result<Option<DestinationId>, Error> {
        let id = self.permitted_queue(topology, client, right, name)?;
        id.map_or(Ok(()), |id| check_not_locked(topology, client, id)).map(|()| id)
    }

    /// [`Self::find_queue`], for a queue that must exist.
    pub fn queue_for(
        &mut self,
        topology: &Topology,
        client: ClientId,
        right: Right,
        name: &str,
    ) -> Result<DestinationId, Error> {
        self.find_queue(topology, client, right, name)?.ok_or_else(|| topology.not_found("queue", name))
    }

    /// A queue that an operator looks into or works on. Unlike a consumer, they may reach another's exclusive one.
    pub fn admin_queue(&mut self, topology: &Topology, client: ClientId, name: &str) -> Result<DestinationId, Error> {
        self.permitted_queue(topology, client, Right::Read, name)?.ok_or_else(|| topology.not_found("queue", name))
    }

    /// An exchange whose held messages an operator looks at or works on.
    pub fn admin_exchange(
        &mut self,
        topology: &Topology,
        client: ClientId,
        name: &str,
    ) -> Result<DestinationId, Error> {
        self.check_right(topology, client, Right::Read, "exchange", name)?;
        self.check_topic(topology, client, Right::Read, name, None)?;
        topology.exchange_named(name)
    }
}
