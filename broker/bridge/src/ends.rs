//! Opens the ends that a definition names.

use crate::address::Protocol;
use crate::amqp::{Client, Mode};
use crate::lineup::Record;
use crate::mqtt::{MqttSource, MqttTarget};
use crate::queue::{self, QueueSource, Reading};
use crate::spec::{Bridge, End};
use crate::stomp::{StompSource, StompTarget};
use crate::{fault::Fault, home::Home, http::HttpTarget, local::Local, parcel::Id, session::Session};
use crate::{source::Source, table::TableSource, target::Target};
use sluice_runtime::Broker;
use xxhash_rust::xxh3::xxh3_64;

/// The two ends of a bridge may be on one broker, where they must not take over from each other.
#[derive(Clone, Copy)]
enum Side {
    From,
    To,
}

impl Side {
    fn name(self, identity: &str) -> String {
        format!("{identity}/{}", ["from", "to"][self as usize])
    }
}

async fn open_session(broker: &Broker, bridge: &Bridge, identity: &str, side: Side) -> Result<Session, Fault> {
    let (end, mode) = [(&bridge.from, Mode::Plain), (&bridge.to, Mode::Confirms)][side as usize];
    Ok(match &end.url {
        None => Local::open(broker, bridge.vhost_of(end), &side.name(identity)).await?.into(),
        Some(address) => Client::open(end, address, &side.name(identity), mode).await?.into(),
    })
}

/// Short and plain enough for every broker. Another topic is another subscription.
fn client_id(identity: &str, side: Side, end: &End) -> String {
    format!("sluice{:016x}", xxh3_64(format!("{:?}", (side.name(identity), &end.topic)).as_bytes()))
}

/// Declares the local queues that are missing, so that senders find them even while the far side is down.
pub async fn provide_local_queues(broker: &Broker, bridge: &Bridge) -> Result<(), Fault> {
    for end in [&bridge.from, &bridge.to].into_iter().filter(|end| end.url.is_none() && end.queue.is_some()) {
        let name = format!("{} ({})", bridge.name, sluice_connection::unique_name());
        let local = Local::open(broker, bridge.vhost_of(end), &name).await?;
        queue::provide(&mut local.into(), end).await.map_err(|fault| fault.at(end))?;
    }
    Ok(())
}

pub async fn open_target(
    broker: &Broker,
    bridge: &Bridge,
    identity: &str,
    record: Record,
) -> Result<Box<dyn Target>, Fault> {
    let end = &bridge.to;
    Ok(match end.url.as_ref().map(|address| (address.protocol, address)) {
        None | Some((Protocol::Amqp, _)) => {
            queue::open_target(open_session(broker, bridge, identity, Side::To).await?, end).await?
        }
        Some((Protocol::Stomp, address)) => Box::new(StompTarget::open(end, address, record).await?),
        Some((Protocol::Mqtt, address)) => {
            Box::new(MqttTarget::open(end, address, &client_id(identity, Side::To, end), record).await?)
        }
        Some((Protocol::Http, _)) => Box::new(HttpTarget::open(end)?),
        Some((Protocol::Postgres | Protocol::Mysql, _)) => return Err(Fault::new("it is no target")),
    })
}

pub async fn open_source(
    broker: &Broker,
    bridge: &Bridge,
    home: &mut Home,
    window: u16,
    remembered: &[Id],
) -> Result<Box<dyn Source>, Fault> {
    let (end, client_id) = (&bridge.from, client_id(&home.identity, Side::From, &bridge.from));
    Ok(match end.url.as_ref().map(|address| (address.protocol, address)) {
        None | Some((Protocol::Amqp, _)) => {
            let mut session = open_session(broker, bridge, &home.identity, Side::From).await?;
            queue::provide(&mut session, end).await?;
            let (position, name) = (home.position().await?, format!("bridge {}", home.identity));
            Box::new(QueueSource::open(session, end, Reading { name: &name, window, position }).await?)
        }
        Some((Protocol::Stomp, address)) => Box::new(StompSource::open(end, address, &client_id, window).await?),
        Some((Protocol::Mqtt, address)) => Box::new(MqttSource::open(end, address, &client_id, window).await?),
        Some((Protocol::Postgres | Protocol::Mysql, address)) => {
            Box::new(TableSource::open(end, address, window, remembered.into()).await?)
        }
        Some((Protocol::Http, _)) => return Err(Fault::new("it is no source")),
    })
}
