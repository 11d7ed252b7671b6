//! The plugins that an author's is tried beside.

use super::Args;
use crate::plugin::harness::{self, Target};
use anyhow::Result;
use sluice_engine::{Attach, Module};
use sluice_sandbox::{Plugin, Sandbox, bundled_names};
use sluice_testkit::tools::Site;
use std::path::Path;
use std::sync::Arc;

/// Each with the word that names it.
pub fn load(args: &Args, site: &Site, sandbox: &Sandbox) -> Result<Vec<(String, Arc<Plugin>)>> {
    let is_one_file = site.interceptors.len() == 1 && !bundled_names().any(|name| name == args.harness.chain[0]);
    let mut words = Vec::from_iter(args.beside.iter().map(String::as_str));
    words.extend((words.is_empty() && is_one_file).then_some("all"));
    let words = words.into_iter().flat_map(|word| match word {
        "all" => Vec::from_iter(bundled_names().map(str::to_owned)),
        "none" => Vec::new(),
        word => vec![word.to_owned()],
    });
    words.map(|word| Ok((word.clone(), sandbox.load(&word, Path::new(""))?))).collect()
}

/// The chain with the plugin after it, and before it. Where the two cannot share a destination there is one order.
pub fn pairs(site: &Site, plugin: Arc<Plugin>) -> Result<Vec<Site>> {
    let mut places = site.interceptors.iter().filter_map(|spec| match spec.attach {
        Attach::Queues(_) => Some(Target::Queue),
        Attach::Exchanges(_) => Some(Target::Exchange),
        Attach::Users(_) => Some(Target::User),
        // What a client switches on comes last in any case.
        Attach::OnRequest => None,
    });
    let shared = places.find(|target| target.takes(plugin.manifest()));
    let target = shared.unwrap_or_else(|| harness::suggested(plugin.manifest()));
    let mut other = harness::attached(site, plugin, target)?;
    if site.interceptors.iter().any(|spec| spec.name == other.name) {
        other.name = format!("other-{}", other.name);
    }
    let (own, other) = (&site.interceptors[..], &[other][..]);
    let orders = [[own, other], [other, own]].into_iter().take(if shared.is_some() { 2 } else { 1 });
    Ok(orders.map(|order| Site { interceptors: order.concat(), ..site.clone() }).collect())
}
