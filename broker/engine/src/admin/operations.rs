//! What operators ask for.

use crate::client::{Right, SessionKey};
use crate::node::NEVER;
use crate::plugin::digest;
use crate::staging::Staged;
use crate::{ClientId, Destination, Engine, ErrorKind, KeyInfo, MessageId, Operation, Reply};

impl Engine {
    pub(crate) fn operate(&mut self, key: SessionKey, operation: &Operation) -> Staged<Reply> {
        let client = self.sessions[key].client;
        Ok(match operation {
            Operation::SetPolicy(policy) => self.set_policy(policy).map(|()| Reply::Done)?,
            Operation::DeletePolicy(name) => Reply::Count(self.delete_policy(name).into()),
            Operation::Browse { queue, after, limit, selector } => {
                self.browse(client, queue, after.as_ref(), *limit, selector.as_deref())?
            }
            Operation::Surgery { queue, messages, action } => {
                Reply::Bulk(Box::new(self.surgery(key, queue, messages.as_deref(), action)?))
            }
            Operation::Key { interceptor, destination, key, release } => {
                Reply::Key(self.look_up_key(client, interceptor, destination, key, *release)?)
            }
            Operation::DropState { interceptor } => Reply::Count(self.drop_state(interceptor)?),
            Operation::ForceDeleteQueue(name) => {
                self.check_right(client, Right::Configure, "queue", name)?;
                let id = self.queues.get(name.as_str()).copied();
                Reply::Count(id.map_or(Ok(0), |id| self.delete_found_queue(client, id))?)
            }
        })
    }

    /// A queue that an operator looks into or works on. Unlike a consumer, they may reach another's exclusive one.
    pub(super) fn patient(&mut self, client: ClientId, name: &str) -> Staged<crate::node::NodeId> {
        match self.queue_for(client, Right::Read, name) {
            Err(error) if error.kind == ErrorKind::ResourceLocked => Ok(*self.queues.get(name).ok_or(error)?),
            found => Ok(found?),
        }
    }

    fn look_up_key(
        &mut self,
        client: ClientId,
        interceptor: &str,
        destination: &Destination,
        key: &[u8],
        release: bool,
    ) -> Staged<Option<KeyInfo>> {
        let (kind, name) = (destination.kind(), destination.name());
        self.check_right(client, if release { Right::Configure } else { Right::Read }, kind, name)?;
        let node = self.at(destination).ok_or_else(|| self.not_found(kind, name))?;
        let missing =
            || ErrorKind::NotFound.with(format!("no interceptor '{interceptor}' on {}", self.label(kind, name)));
        let (index, scope) = self.nodes[node].scope_named(interceptor).ok_or_else(missing)?;
        let Some(held) = scope.keys.holder(digest(&self.secret, key), self.now) else { return Ok(None) };
        if release {
            self.at_once(|engine| engine.free_key(node, index, held));
        }
        let expires = Some(held.expires()).filter(|time| *time != NEVER).map(|time| self.clock.to_wall(time));
        Ok(Some(KeyInfo { holder: MessageId(held.holder()), until: held.until().name().into(), expires }))
    }

    /// Returns the number of destinations that had some.
    fn drop_state(&mut self, interceptor: &str) -> Staged<u64> {
        if self.interceptors.iter().any(|running| running.spec.name == interceptor) {
            let text = format!("interceptor '{interceptor}' is running: take it out of the config first");
            return Err(ErrorKind::PreconditionFailed.with(text).into());
        }
        let mut nodes = self.nodes.ids();
        nodes.retain(|node| self.nodes[*node].scope_named(interceptor).is_some());
        // Its holds may still be being released.
        if nodes.iter().any(|node| self.nodes[*node].preparing.is_some()) {
            return Err(crate::staging::Halt::Wait);
        }
        Ok(nodes.into_iter().filter(|node| self.drop_scopes(*node, |scope| *scope.name == *interceptor)).count() as u64)
    }
}
