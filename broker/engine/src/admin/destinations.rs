//! What declaring and deleting have in common for queues and exchanges: the limit, and the hooks that may refuse.

use crate::api::{ClientId, ErrorKind};
use crate::flow::{Dispatcher, Router};
use crate::interceptor::{HookContext, HookSubject};
use crate::limits::MAX_DESTINATIONS;
use crate::model::{DestinationId, Identity};
use crate::op::OpResult;
use crate::topology::DestinationKind;
use sluice_abi::{Attachment, Hook};

/// Makes a queue or an exchange for a client, unless a plugin does not take its arguments or refuses it.
pub fn declare(
    router: &mut Router<'_>,
    actor: &Identity,
    name: &str,
    kind: DestinationKind,
    stored: bool,
) -> OpResult<DestinationId> {
    if router.topology.count(Attachment::Queue).max(router.topology.count(Attachment::Exchange)) >= MAX_DESTINATIONS {
        let text = format!("a vhost may have at most {MAX_DESTINATIONS} queues, and as many exchanges");
        return Err(ErrorKind::PreconditionFailed.with(text).into());
    }
    if kind.is_counted_queue() && !actor.user.is_empty() {
        router.topology.check_queue_limit(name)?;
    }
    let id = router.create(name, kind, stored);
    let outcome = match router.interceptors.check_chain(router.op, router.topology, router.queues, id) {
        Ok(()) => authorize(router, actor, Hook::Declare, id),
        Err((interceptor, fault)) => {
            let text = format!("invalid arg for {}: {interceptor}: {fault}", router.topology.label_of(id));
            Err(ErrorKind::PreconditionFailed.with(text).into())
        }
    };
    if outcome.is_err() {
        router.unregister(id);
        router.destroy(id);
    } else {
        router.note_destination(Some(actor), id, true);
    }
    outcome.map(|()| id)
}

/// Deletes a destination at a client's request, unless a plugin refuses.
pub fn delete(flow: &mut Dispatcher<'_>, client: ClientId, id: DestinationId) -> OpResult {
    let actor = flow.sessions.identity_of(client)?;
    authorize(&mut flow.router, &actor, Hook::Delete, id)?;
    flow.delete(id, Some(&actor));
    Ok(())
}

fn authorize(router: &mut Router<'_>, actor: &Identity, hook: Hook, id: DestinationId) -> OpResult {
    let subject = router.topology[id].describe();
    router.authorize(HookContext::new(hook, id).about(HookSubject::Table(&subject)), actor, &[id])
}
