//! Writes a definitions file, of the broker or of one vhost.

use super::{OWN_HASH, arguments};
use crate::call::{Call, blocking, ok};
use crate::management::overview::{RABBITMQ_VERSION, VERSION};
use crate::management::{bindings, exchanges, merge, parameters, permissions, policies, queues};
use crate::management::{topic_permissions, users, vhosts};
use crate::own::bridges;
use crate::problem::Result;
use serde_json::{Value, json};
use sluice_bridge::Origin;
use sluice_engine::{Destination, FAILED_QUEUE, QueueInfo};
use sluice_runtime::User;
use std::collections::HashSet;

#[derive(Default)]
struct Topology {
    policies: Vec<Value>,
    queues: Vec<Value>,
    exchanges: Vec<Value>,
    bindings: Vec<Value>,
}

impl Topology {
    /// Leaves out what no file can declare: what is built in, and what belongs to one connection.
    async fn add(&mut self, call: &Call, vhost: &str) -> Result<()> {
        let view = call.broker().view(vhost);
        for policy in view.policies().await? {
            self.policies.push(arguments::write(policies::to_json(vhost, &policy), "definition", &policy.definition));
        }

        let mut kept = view.queues(None).await?;
        kept.retain(|info| {
            !info.spec.exclusive && !info.spec.name.starts_with("amq.") && info.spec.name != FAILED_QUEUE
        });
        self.queues.extend(kept.iter().map(|info| queue(vhost, info)));

        let declared = view.exchanges().await?.into_iter().map(|info| info.spec);
        let declared = declared.filter(|spec| !spec.name.is_empty() && !spec.name.starts_with("amq."));
        self.exchanges.extend(
            declared.map(|spec| arguments::write(exchanges::definition(vhost, &spec), "arguments", &spec.arguments)),
        );

        let kept: HashSet<_> = kept.iter().map(|info| &info.spec.name).collect();
        let mut found = view.bindings(None, None).await?;
        found.retain(|binding| !matches!(&binding.destination, Destination::Queue(name) if !kept.contains(name)));
        self.bindings.extend(
            found.iter().map(|it| arguments::write(bindings::definition(vhost, it), "arguments", &it.arguments)),
        );
        Ok(())
    }
}

/// With its type among the arguments, so that no vhost's default changes it.
fn queue(vhost: &str, info: &QueueInfo) -> Value {
    let table = info.spec.arguments.clone().with("x-queue-type", &*info.kind);
    arguments::write(queues::definition(vhost, info), "arguments", &table)
}

fn user(user: &User) -> Value {
    match user.password.as_ref().filter(|hash| !hash.is_portable()) {
        Some(hash) => {
            merge(users::to_json(&User { password: None, ..user.clone() }), json!({ OWN_HASH: hash.to_string() }))
        }
        None => users::to_json(user),
    }
}

/// It fails if a vhost is down: a file with a part missing would pass for a whole one.
pub async fn export(call: Call) -> Result {
    let mut topology = Topology::default();
    for vhost in call.vhosts() {
        topology.add(&call, &vhost).await?;
    }
    let (directory, is_one_vhost) = (&call.rights.directory, call.parameters.contains_key("vhost"));
    let scope = match is_one_vhost {
        true => json!({ "rabbitmq_definition_format": "single_virtual_host", "original_vhost_name": call.vhost() }),
        false => json!({
            "rabbitmq_definition_format": "cluster",
            "users": directory.users().map(user).collect::<Value>(),
            "vhosts": directory.vhosts().map(vhosts::definition).collect::<Value>(),
            "permissions": directory.permissions().map(permissions::to_json).collect::<Value>(),
            "topic_permissions": directory.topic_permissions().map(topic_permissions::to_json).collect::<Value>(),
            "global_parameters": [],
        }),
    };
    let versions = json!({
        "rabbit_version": RABBITMQ_VERSION, "rabbitmq_version": RABBITMQ_VERSION,
        "product_name": "Sluice", "product_version": VERSION,
    });
    let (mut file, Topology { policies, queues, exchanges, bindings }) = (merge(versions, scope), topology);
    let definitions = bridges::definitions(&call);
    let parameters = parameters::all(&call);
    let added: Vec<_> =
        definitions.iter().filter(|it| it.origin == Origin::Api).map(|it| bridges::to_json(&it.bridge)).collect();
    let own = (!added.is_empty()).then_some(("bridges", added));
    let sections = [("policies", policies), ("queues", queues), ("exchanges", exchanges), ("bindings", bindings)];
    for (section, mut items) in sections.into_iter().chain([("parameters", parameters)]).chain(own) {
        if is_one_vhost {
            items.iter_mut().filter_map(Value::as_object_mut).for_each(|item| drop(item.remove("vhost")));
        }
        file[section] = items.into();
    }
    blocking(move || ok(file)).await?
}
