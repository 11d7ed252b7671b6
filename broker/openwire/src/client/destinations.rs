//! Queues that are made on first use, and `DestinationInfo`.

use super::send::invalid_destination;
use super::{Client, SESSION};
use crate::exception::Exception;
use crate::limits::MAX_ENDPOINTS;
use crate::message::names;
use sluice_connection::Knowledge;
use sluice_connection::activemq::{self, Address};
use sluice_engine::{JMS_PRIORITY, JmsRequest, NamedBy, QueueSpec, Request};
use sluice_message::{MAX_NAME_BYTES, Table};

/// A queue that is this connection's alone, and ends with it.
pub(super) fn private_queue(name: &str) -> QueueSpec {
    let arguments = Table::new().with(JMS_PRIORITY, true);
    QueueSpec { name: name.into(), exclusive: true, arguments, named_by: NamedBy::Protocol, ..QueueSpec::default() }
}

pub(super) fn check_length(name: &str) -> Result<(), Exception> {
    let too_long = || invalid_destination(format!("the name {name:?} is longer than {MAX_NAME_BYTES} bytes"));
    if name.len() > MAX_NAME_BYTES { Err(too_long()) } else { Ok(()) }
}

impl Client {
    /// Makes the queue if it is missing. The broker's own, such as another protocol's reply queue, cannot be made.
    pub(super) async fn provide(&mut self, name: &str) -> Result<(), Exception> {
        check_length(name)?;
        if !name.starts_with("amq.") {
            self.ask(Request::Jms(JmsRequest::ProvideQueue { name: name.into(), answer: true }.into())).await?;
        }
        self.known_queues.learn(name);
        Ok(())
    }

    /// Only the first send to a queue waits for that. A later run of sends asks again, in case it has been deleted.
    #[inline]
    pub(super) async fn provide_target(&mut self, name: &str) -> Result<(), Exception> {
        match self.known_queues.of(name) {
            Knowledge::Exists => {}
            Knowledge::Existed => {
                let provide = JmsRequest::ProvideQueue { name: name.into(), answer: false };
                self.connection.request(SESSION, Request::Jms(provide.into()));
                self.known_queues.learn(name);
            }
            Knowledge::None => {
                activemq::check_send(name).map_err(invalid_destination)?;
                self.provide(name).await?;
            }
        }
        Ok(())
    }

    pub(super) async fn create(&mut self, address: Address<'_>) -> Result<(), Exception> {
        for member in address.members().map_err(invalid_destination)? {
            match member {
                Address::Queue(name) => {
                    activemq::check_send(name).map_err(invalid_destination)?;
                    self.provide(name).await?;
                }
                Address::Topic(_) => {}
                _ if self.temporaries.len() == MAX_ENDPOINTS => {
                    return Err(Exception::too_many(MAX_ENDPOINTS, "temporary destinations"));
                }
                Address::TemporaryQueue(_) | Address::TemporaryTopic(_) => {
                    let name = names::key_of(member);
                    check_length(&name)?;
                    self.ask(Request::DeclareQueue(private_queue(&name).into())).await?;
                    self.temporaries.insert(name.into());
                }
            }
        }
        Ok(())
    }

    /// A topic is only a name, so there is nothing to remove.
    pub(super) async fn destroy(&mut self, address: Address<'_>) -> Result<(), Exception> {
        for member in address.members().map_err(invalid_destination)? {
            let name = names::key_of(member).into_owned();
            match member {
                Address::Topic(_) => continue,
                Address::Queue(name) if activemq::is_queue_pattern(name) => {
                    return Err(invalid_destination(format!(
                        "the wildcard {name:?} cannot be removed: name the queue"
                    )));
                }
                _ => {}
            }
            self.ask(Request::DeleteQueue { name: name.clone(), if_unused: true, if_empty: false }).await?;
            self.temporaries.remove(&name);
            self.known_queues.doubt();
        }
        Ok(())
    }
}
