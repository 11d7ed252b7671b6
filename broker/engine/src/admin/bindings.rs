//! Binding and unbinding.

use super::events;
use crate::api::{Binding, ClientId, Destination, Error, ErrorKind};
use crate::flow::Dispatcher;
use crate::interceptor::{HookContext, HookSubject};
use crate::limits::MAX_BINDINGS;
use crate::op::OpResult;
use crate::rabbitmq::check_not_default;
use crate::session::{Right, Sessions, check_not_locked};
use crate::topology::{ResolvedBinding, Topology};
use sluice_abi::Hook;
use sluice_message::MAX_NAME_BYTES;
use std::sync::Arc;

pub fn bind(flow: &mut Dispatcher<'_>, client: ClientId, binding: &Binding) -> OpResult {
    let topology = &*flow.router.topology;
    let resolved = resolve(topology, flow.sessions, client, binding)?;
    check_not_locked(topology, client, resolved.target)?;
    let bindings = &topology[resolved.source].exchange().bindings;
    if bindings.contains(&resolved) {
        return Ok(());
    }
    // A binding must not lead a user around their topic permission.
    if let Destination::Exchange(name) = &binding.destination {
        flow.sessions.check_topic(topology, client, Right::Write, name, None)?;
    }
    if bindings.len() >= MAX_BINDINGS || binding.routing_key.len() > MAX_NAME_BYTES {
        let text = format!("an exchange takes {MAX_BINDINGS} bindings, with keys of up to {MAX_NAME_BYTES} bytes");
        return Err(ErrorKind::PreconditionFailed.with(text).into());
    }
    change(flow, client, &resolved, Hook::Bind)
}

/// A binding that is not there is not an error, even if one of its ends is missing too.
pub fn unbind(flow: &mut Dispatcher<'_>, client: ClientId, binding: &Binding) -> OpResult {
    let topology = &*flow.router.topology;
    let resolved = match resolve(topology, flow.sessions, client, binding) {
        Ok(resolved) if topology[resolved.target].incoming.contains(&resolved) => resolved,
        Err(error) if error.kind == ErrorKind::AccessRefused => return Err(error.into()),
        _ => return Ok(()),
    };
    check_not_locked(topology, client, resolved.target)?;
    change(flow, client, &resolved, Hook::Unbind)?;
    flow.router.consider_auto_delete(resolved.source);
    Ok(())
}

fn change(flow: &mut Dispatcher<'_>, client: ClientId, binding: &Arc<ResolvedBinding>, hook: Hook) -> OpResult {
    let (actor, ends) = (flow.sessions.identity_of(client)?, [binding.source, binding.target]);
    let context = HookContext::new(hook, binding.source).about(HookSubject::Binding(binding));
    flow.router.authorize(context, &actor, &ends[usize::from(binding.source == binding.target)..])?;
    flow.router.topology.set_binding(&mut flow.router.op.records, binding, hook == Hook::Bind);
    flow.router.note_binding(Some(&actor), binding, hook == Hook::Bind);
    Ok(())
}

fn resolve(
    topology: &Topology,
    sessions: &mut Sessions,
    client: ClientId,
    binding: &Binding,
) -> Result<Arc<ResolvedBinding>, Error> {
    events::check_binding(topology, sessions, client, binding)?;
    let target = match &binding.destination {
        Destination::Queue(name) => sessions.permitted_queue(topology, client, Right::Write, name)?,
        Destination::Exchange(name) => {
            check_not_default(name)?;
            sessions.check_right(topology, client, Right::Write, "exchange", name)?;
            topology.find(&binding.destination)
        }
        Destination::User(_) => return Err(ErrorKind::NotAllowed.with("a binding leads to a queue or an exchange")),
    };
    check_not_default(&binding.source)?;
    sessions.check_right(topology, client, Right::Read, "exchange", &binding.source)?;
    let source = topology.exchange_named(&binding.source)?;
    sessions.check_topic(topology, client, Right::Read, &binding.source, Some(&binding.routing_key))?;
    let target = target.ok_or_else(|| topology.not_found(binding.destination.kind(), binding.destination.name()))?;
    if target == topology.failed() {
        topology.check_not_built_in(target)?;
    }
    ResolvedBinding::new(binding.clone(), source, target, topology[source].exchange().routing).map(Arc::new)
}
