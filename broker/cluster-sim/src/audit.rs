//! The end of a seed: each replica leads in turn, and must show the same messages and hold the same keys.

use crate::client::{Client, Lost, Vhost};
use crate::cluster::Cluster;
use crate::layout::{Queue, Sent, UNIQUE_KEYS};
use crate::model::Picture;
use crate::report::{count, note, promise};
use crate::setup::name;
use sluice_engine::{AdminRequest, MessageState, Reply, Request};
use sluice_runtime::Broker;
use std::sync::Arc;

pub fn audit(cluster: &Cluster, vhost: &'static Vhost) {
    let mut before = None;
    for node in 0..cluster.world.setup.nodes {
        let admin = Arc::new(cluster.admin(node));
        let lead_and_look = move |broker: Broker| {
            let admin = admin.clone();
            async move {
                if !has_replica(&broker, vhost, node) {
                    return Ok(None);
                }
                admin.transfer(Some(vhost.name.into()), Some(name(node))).await.map_err(|error| error.to_string())?;
                let picture = look(&mut Client::connect(&broker, vhost).await?).await?;
                broker.leads(vhost.name).then_some(Some(picture)).ok_or_else(|| "it does not lead".to_owned())
            }
        };
        note(format_args!("n{node} is audited for {}", vhost.name));
        let Some(found) = cluster.insist(node, "lead and list the queues", lead_and_look) else { continue };
        promise!(before.is_none_or(|before| before == found), "replicas disagree: n{node} has other messages");
        before = Some(cluster.insist(node, "take messages", move |broker| try_keys(broker, vhost)));
        count("replicas audited");
    }
    promise!(before.is_some(), "no node has a replica of {}", vhost.name);
}

fn has_replica(broker: &Broker, vhost: &Vhost, node: usize) -> bool {
    let groups = broker.cluster_status().unwrap_or_default().groups;
    let own = groups.iter().filter(|group| group.vhost.as_deref() == Some(vhost.name));
    own.flat_map(|group| &group.replicas).any(|replica| replica.member == name(node))
}

/// Every key is sent again, so one that this replica lacks would admit a second message.
async fn try_keys(broker: Broker, vhost: &'static Vhost) -> Result<Picture, Lost> {
    let mut client = Client::connect(&broker, vhost).await?;
    let mut messages = vhost.model.lock().send_all_again();
    messages.extend((0..UNIQUE_KEYS).map(|key| (Queue::Unique, vhost.model.lock().message(key))));
    client.publish(messages).await?.then_some(()).ok_or("a publish is refused")?;
    let mut keys: Vec<_> = list(&mut client, Queue::Unique).await?.iter().map(|sent| sent.key).collect();
    keys.sort_unstable();
    promise!(keys.iter().copied().eq(0..UNIQUE_KEYS), "each key was sent, and Unique has the keys {keys:?}");
    // The next replica must have freed these keys, and still hold the others.
    for _ in 0..UNIQUE_KEYS / 2 {
        let got = client.call(Request::Get { queue: Queue::Unique.name(), auto_ack: true }).await?;
        promise!(matches!(got, Reply::Got(Some(_), _)), "a message that is ready is not delivered");
    }
    look(&mut client).await
}

async fn look(client: &mut Client) -> Result<Picture, Lost> {
    let (ledger, mut work) = (list(client, Queue::Ledger).await?, list(client, Queue::Work).await?);
    work.sort_unstable();
    let picture =
        Picture { ledger, plain: list(client, Queue::Plain).await?, work, done: list(client, Queue::Done).await? };
    client.vhost.model.lock().check(&picture);
    Ok(picture)
}

/// A delivery has a damaged body repaired, and browsing does not. The messages go back when the client does.
async fn deliver_all(client: &mut Client, queue: Queue) -> Result<(), Lost> {
    while let Reply::Got(Some(delivery), _) = client.call(Request::Get { queue: queue.name(), auto_ack: false }).await?
    {
        Sent::of(delivery.parts().0);
    }
    Ok(())
}

async fn list(client: &mut Client, queue: Queue) -> Result<Vec<Sent>, Lost> {
    let (mut found, mut after) = (Vec::new(), None);
    loop {
        let browse = AdminRequest::Browse { queue: queue.name(), after, limit: 500, selector: None };
        let Reply::Page(page, next) = client.call(Request::Admin(browse.into())).await? else {
            return Err("browsing gives no page".into());
        };
        for browsed in page {
            if browsed.state == MessageState::Damaged {
                return deliver_all(client, queue).await.and(Err(format!("a message of {queue:?} is damaged")));
            }
            // What a consumer held when its node went must come back by itself.
            if browsed.state != MessageState::Ready {
                return Err(format!("a message of {queue:?} is {:?}", browsed.state));
            }
            found.push(Sent::of(&browsed.message));
        }
        after = next;
        if after.is_none() {
            return Ok(found);
        }
    }
}
