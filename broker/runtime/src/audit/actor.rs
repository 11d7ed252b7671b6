//! On whose behalf the current task works.

use sluice_engine::{Actor, Peer};

tokio::task_local! {
    static ACTOR: Actor;
}

/// Runs `work`, and puts what it changes down to `actor`. A task that it spawns has no actor.
pub fn acting<F: Future>(actor: Actor, work: F) -> impl Future<Output = F::Output> {
    ACTOR.scope(actor, work)
}

/// Outside [`acting`], it is the config that changes things.
pub(crate) fn current_actor() -> Actor {
    ACTOR.try_with(Actor::clone).unwrap_or_else(|_| configuring(Actor::default()))
}

/// The config, as reloaded by this actor.
pub(crate) fn configuring(actor: Actor) -> Actor {
    Actor { protocol: "config".into(), ..actor }
}

/// Tells an engine who is behind an internal client.
pub(crate) fn attribute(peer: &mut Peer) {
    let Actor { user, protocol, connection } = current_actor();
    if peer.user.is_empty() {
        (peer.client_id, peer.protocol, peer.name) = (user, protocol, connection);
    } else if !connection.is_empty() {
        peer.name = connection;
    }
}
