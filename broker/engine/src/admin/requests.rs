//! What operators ask for.

use super::{activity, browse, bulk, policies, queues};
use crate::api::{AdminRequest, ClientId, Destination, ErrorKind, KeyInfo, Reply};
use crate::flow::{Dispatcher, Router};
use crate::interceptor::key_forms;
use crate::model::{NEVER, SessionKey, digest};
use crate::op::{Interrupt, OpResult};
use crate::session::Right;

pub fn serve(flow: &mut Dispatcher<'_>, session: SessionKey, request: &AdminRequest) -> OpResult<Reply> {
    // The config sets its policies again with each start and reload.
    let is_idle = match request {
        AdminRequest::SetPolicy(policy) => flow.router.topology.policy(&policy.name) == Some(policy),
        AdminRequest::DeletePolicy(name) => flow.router.topology.policy(name).is_none(),
        _ => false,
    };
    let reply = carry_out(flow, session, request)?;
    if let Some((event, name, details)) = activity::describe(request, &reply).filter(|_| !is_idle) {
        flow.router.note(event, &flow.sessions[session].identity, name, details);
    }
    Ok(reply)
}

fn carry_out(flow: &mut Dispatcher<'_>, session: SessionKey, request: &AdminRequest) -> OpResult<Reply> {
    let client = flow.sessions[session].client;
    Ok(match request {
        AdminRequest::SetPolicy(policy) => policies::set(&mut flow.router, policy).map(|()| Reply::Done)?,
        AdminRequest::DeletePolicy(name) => Reply::Count(policies::delete(&mut flow.router, name).into()),
        AdminRequest::Browse { queue, after, limit, selector } => {
            let queue = flow.sessions.admin_queue(flow.router.topology, client, queue)?;
            browse::page(flow, client, queue, after.as_ref(), *limit, selector.as_deref())?
        }
        AdminRequest::BrowseHeld { exchange, after, limit, selector } => {
            let exchange = flow.sessions.admin_exchange(flow.router.topology, client, exchange)?;
            browse::page(flow, client, exchange, after.as_ref(), *limit, selector.as_deref())?
        }
        AdminRequest::Bulk { queue, messages, action } => {
            let queue = flow.sessions.admin_queue(flow.router.topology, client, queue)?;
            Reply::Bulk(Box::new(bulk::apply(flow, session, queue, messages.as_deref(), action)?))
        }
        AdminRequest::BulkHeld { exchange, messages, action } => {
            let exchange = flow.sessions.admin_exchange(flow.router.topology, client, exchange)?;
            // The right to read an exchange gives copies. This takes the message from every queue that is bound.
            let name = flow.router.topology[exchange].name.text.clone();
            flow.sessions.check_right(flow.router.topology, client, Right::Configure, "exchange", &name)?;
            Reply::Bulk(Box::new(bulk::apply(flow, session, exchange, messages.as_deref(), action)?))
        }
        AdminRequest::Key { interceptor, destination, key, release } => {
            Reply::Key(look_up_key(flow, client, interceptor, destination, &[key], *release)?)
        }
        AdminRequest::KeyOfParts { interceptor, destination, parts, release } => {
            let forms = key_forms(flow.router.interceptors.secret(), parts);
            Reply::Key(look_up_key(flow, client, interceptor, destination, &forms, *release)?)
        }
        AdminRequest::DropState { interceptor } => Reply::Count(drop_state(&mut flow.router, interceptor)?),
        AdminRequest::ForceDeleteQueue(name) => Reply::Count(queues::force_delete(flow, client, name)?),
        AdminRequest::Pause { interceptor, paused } => {
            pause(&mut flow.router, interceptor, *paused).map(|()| Reply::Done)?
        }
        AdminRequest::EditTable(edit) => Reply::Count(flow.router.edit_table(edit)?),
        AdminRequest::Refuse { tag, reason } => flow.refuse_delivery(session, *tag, reason).map(|()| Reply::Done)?,
        AdminRequest::Park { from, message, reason } => {
            flow.router.park_outsider(from, message, reason).map(|()| Reply::Done)?
        }
    })
}

fn pause(router: &mut Router<'_>, interceptor: &str, paused: bool) -> OpResult {
    let missing = || ErrorKind::NotFound.with(format!("no interceptor '{interceptor}'"));
    let text = if router.interceptors.named(interceptor).ok_or_else(missing)?.cannot_migrate && !paused {
        format!("interceptor '{interceptor}' cannot read its state: run a version that can, or discard the state")
    } else if !router.op.records.may_hold_back() {
        "no interceptor can be paused until the whole cluster is upgraded".into()
    } else {
        router.pause(interceptor, paused);
        return Ok(());
    };
    Err(ErrorKind::PreconditionFailed.with(text).into())
}

/// The first of the keys that is held.
fn look_up_key(
    Dispatcher { router, sessions }: &mut Dispatcher<'_>,
    client: ClientId,
    interceptor: &str,
    destination: &Destination,
    keys: &[impl AsRef<[u8]>],
    release: bool,
) -> OpResult<Option<KeyInfo>> {
    let (topology, right) = (&*router.topology, if release { Right::Configure } else { Right::Read });
    sessions.check_right(topology, client, right, destination.kind(), destination.name())?;
    let id = topology.find(destination).ok_or_else(|| topology.not_found(destination.kind(), destination.name()))?;
    let missing = || ErrorKind::NotFound.with(format!("no interceptor '{interceptor}' on {}", topology.label_of(id)));
    let (scope, kept) = router.interceptors[id].scope_named(interceptor).ok_or_else(missing)?;
    let holder = |key: &[u8]| kept.keys.holder(digest(router.interceptors.secret(), key), router.op.now());
    let Some(key) = keys.iter().map(AsRef::as_ref).find_map(holder) else { return Ok(None) };
    if release {
        router.at_once(id, |here| here.free_key(scope, key));
    }
    let expires = Some(key.expires()).filter(|time| *time != NEVER).map(|time| router.op.clock.to_wall(time));
    Ok(Some(KeyInfo { holder: key.holder(), until: key.until().name().into(), expires }))
}

/// Returns the number of destinations that had some.
fn drop_state(router: &mut Router<'_>, interceptor: &str) -> OpResult<u64> {
    if router.interceptors.named(interceptor).is_some() {
        let text = format!("interceptor '{interceptor}' is running: remove it first, or take it out of the config");
        return Err(ErrorKind::PreconditionFailed.with(text).into());
    }
    let mut ids = router.topology.ids();
    ids.retain(|id| router.interceptors[*id].scope_named(interceptor).is_some());
    // Its holds may still be being released.
    if ids.iter().any(|id| router.interceptors[*id].is_busy()) {
        return Err(Interrupt::Wait);
    }
    router.hand_on_tables(interceptor, None);
    Ok(ids.into_iter().filter(|id| router.at(*id).drop_scopes(|scope| *scope.name == *interceptor)).count() as u64)
}
