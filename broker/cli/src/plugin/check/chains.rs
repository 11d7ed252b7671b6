//! The distinct chains that a config makes, each with a place at which to try it.

use super::names;
use crate::plugin::harness::{self, DEFAULT_EXCHANGE};
use anyhow::{Context, Result, ensure};
use sluice_engine::{AdminRequest, Attach, Destination, ExchangeSpec, FAILED_QUEUE, QueueSpec, Request};
use sluice_runtime::{InVhost, Settings};
use sluice_testkit::tools::{Sightings, Site};
use std::collections::BTreeSet;

const BUILT_IN_EXCHANGES: [&str; 6] =
    [DEFAULT_EXCHANGE, "amq.direct", "amq.fanout", "amq.topic", "amq.headers", "amq.match"];

/// Each comes with the arguments that choose it alone. If those that were given name a place, it is the only one.
pub fn of(settings: &Settings, given: &harness::Args) -> Result<Vec<(harness::Args, Site)>> {
    if given.queue.is_some() || given.exchange.is_some() || given.user.is_some() {
        let site = site_at(settings, given);
        site.start(&Sightings::default())?;
        return Ok(vec![(given.clone(), site)]);
    }
    let (mut seen, mut sites) = (BTreeSet::new(), Vec::new());
    for vhost in given.vhost.as_deref().map_or_else(|| vhosts(settings), |vhost| BTreeSet::from([vhost])) {
        for place in places(settings, &harness::Args { vhost: Some(vhost.into()), ..given.clone() })? {
            let site = site_at(settings, &place);
            let chains = site.chains().with_context(|| format!("at {}", place.words().join(" ")))?;
            let kinds = Vec::from_iter(chains.iter().map(|(at, chain)| (std::mem::discriminant(at), chain)));
            // Two vhosts may each have an interceptor of one name.
            let is_local = |name: &String| {
                settings.interceptors.iter().any(|it| it.spec.name == *name && it.vhost.as_deref() == Some(vhost))
            };
            let owner = chains.iter().any(|(_, chain)| chain.iter().any(is_local)).then_some(vhost);
            let has_exchange = chains.iter().any(|(at, _)| matches!(at, Destination::Exchange(_)));
            let exchange = has_exchange.then_some((&site.exchange_type, &site.exchange_arguments));
            let has_queue = chains.iter().any(|(at, _)| matches!(at, Destination::Queue(_)));
            let queue = has_queue.then_some(&site.queue_arguments);
            if !chains.is_empty() && seen.insert(format!("{:?}", (owner, kinds, exchange, queue))) {
                sites.push((place, site));
            }
        }
    }
    ensure!(!sites.is_empty(), "the config attaches no interceptor, so there is no chain to check");
    Ok(sites)
}

fn vhosts(settings: &Settings) -> BTreeSet<&str> {
    let of_interceptors = settings.interceptors.iter().filter_map(|it| it.vhost.as_deref());
    let of_queues = settings.queues.iter().map(|it| it.vhost.as_str());
    of_interceptors.chain(of_queues).chain(settings.exchanges.iter().map(|it| it.vhost.as_str())).chain(["/"]).collect()
}

fn within<'a, T>(list: &'a [InVhost<T>], vhost: &'a str) -> impl Iterator<Item = &'a T> {
    list.iter().filter(move |it| it.vhost == vhost).map(|it| &it.item)
}

/// What the config lists, what its patterns can match, and each way that its bindings make to a queue.
fn places(settings: &Settings, given: &harness::Args) -> Result<Vec<harness::Args>> {
    let vhost = given.vhost();
    let interceptors = settings.interceptors_of(vhost);
    let (mut on_queues, mut on_exchanges, mut on_users) = (Vec::new(), Vec::new(), Vec::new());
    for spec in &interceptors {
        match &spec.attach {
            Attach::Queues(patterns) => on_queues.push(&patterns[..]),
            Attach::Exchanges(patterns) => on_exchanges.push(&patterns[..]),
            Attach::Users(patterns) => on_users.push(&patterns[..]),
            Attach::OnRequest => {}
        }
    }
    let is_free = |name: &String| !name.starts_with("amq.") && name != FAILED_QUEUE;
    let queues = within(&settings.queues, vhost).map(|queue| queue.name.clone()).chain(names::examples(&on_queues)?);
    let exchanges = within(&settings.exchanges, vhost).map(|exchange| exchange.name.clone());
    let exchanges = exchanges.chain(names::examples(&on_exchanges)?).filter(is_free);
    let is_named =
        |name: &&str| on_exchanges.iter().copied().flatten().any(|it| it != "*" && sluice_engine::fits(it, name));
    let exchanges = exchanges.chain(BUILT_IN_EXCHANGES.into_iter().filter(is_named).map(str::to_owned));

    let mut places =
        Vec::from_iter(queues.filter(is_free).map(|name| harness::Args { queue: Some(name), ..given.clone() }));
    places.extend(exchanges.map(|name| harness::Args { exchange: Some(name), ..given.clone() }));
    places.extend(
        names::examples(&on_users)?.into_iter().map(|name| harness::Args { user: Some(name), ..given.clone() }),
    );
    for binding in within(&settings.bindings, vhost) {
        if let Destination::Queue(queue) = &binding.destination {
            places.push(harness::Args {
                exchange: Some(binding.source.clone()),
                queue: Some(queue.clone()),
                ..given.clone()
            });
        }
    }
    // A queue argument or an exchange type that was given may switch a plugin on where no pattern reaches.
    places.push(harness::Args { queue: Some(Site::default().queue), ..given.clone() });
    Ok(places)
}

/// The queue and the exchange are as the config lists them, and the rest of its vhost is around them.
fn site_at(settings: &Settings, place: &harness::Args) -> Site {
    let (vhost, mut site) = (place.vhost(), place.place(Site::default()));
    site.interceptors = settings.interceptors_of(vhost);
    let policies = within(&settings.policies, vhost).cloned().map(AdminRequest::SetPolicy);
    site.surroundings.extend(policies.map(|policy| Request::Admin(Box::new(policy))));
    for exchange in within(&settings.exchanges, vhost) {
        if exchange.name == site.exchange {
            (site.exchange_type, site.exchange_arguments) = (exchange.kind.clone(), exchange.arguments.to_json());
        } else {
            let lasting = ExchangeSpec { durable: true, auto_delete: false, ..exchange.clone() };
            site.surroundings.push(Request::DeclareExchange(Box::new(lasting)));
        }
    }
    for queue in within(&settings.queues, vhost) {
        if queue.name == site.queue {
            site.queue_arguments = queue.arguments.to_json();
        } else {
            let lasting = QueueSpec { durable: true, auto_delete: false, ..queue.clone() };
            site.surroundings.push(Request::DeclareQueue(Box::new(lasting)));
        }
    }
    site.surroundings.extend(within(&settings.bindings, vhost).map(|binding| Request::Bind(Box::new(binding.clone()))));
    place.place(site)
}
