//! Finds or makes the node of a link. A receiver's is always a queue: a subscriber's own is bound to its topic.

use super::Client;
use crate::address::{self, Address, GENERATED_PREFIX};
use crate::error::{Condition, Error};
use crate::terminus::{Attachment, Node, Owned, VOLATILE_QUEUE};
use sluice_connection::mapping::{DIRECT_REPLY_TO, TOPIC_EXCHANGE, TOPIC_PREFIX, classic_by_default, escape};
use sluice_connection::unique_name;
use sluice_engine::{Binding, Destination, JmsRequest, NamedBy, QueueSpec, Request};
use sluice_message::Table;

const SUBSCRIPTION_PREFIX: &str = "amqp-subscription-";
/// Qpid JMS adds to a subscription's name, after this, what makes the link's name unique.
const NAME_END: char = '|';

impl Client {
    pub(super) async fn find_node(&mut self, link: &mut Attachment) -> Result<(), Error> {
        let name = match link.node.clone() {
            Node::At(address) if !link.is_receiver => return self.check_target(&address).await,
            Node::Dynamic if link.is_topic() && !link.is_receiver => {
                let key = format!("{GENERATED_PREFIX}{}", unique_name());
                (link.address, link.node) = (Some(format!("{TOPIC_PREFIX}{key}")), Node::At(Address::Topic(key)));
                return Ok(());
            }
            Node::Dynamic => {
                let prefix = if link.has(VOLATILE_QUEUE) { &format!("{DIRECT_REPLY_TO}.") } else { GENERATED_PREFIX };
                let name = self.private_queue(prefix, link).await?;
                link.address = Some(address::of_queue(&name));
                name
            }
            Node::Resumed => self.resume_subscription(link).await?,
            Node::At(Address::Queue { name, is_made: true }) => self.provide_queue(&name).await.map(|()| name)?,
            Node::At(Address::Queue { name, .. }) => name,
            Node::At(address) => self.subscribe(&address, link).await?,
            Node::Coordinator | Node::Management | Node::Relay => return Ok(()),
        };
        link.node = Node::At(Address::Queue { name, is_made: false });
        Ok(())
    }

    async fn check_target(&mut self, address: &Address) -> Result<(), Error> {
        let exchange = Some(address.route().0).filter(|name| !name.is_empty()).unwrap_or("amq.default");
        if !self.access().allows_write(exchange) {
            return Err(self.refusal("write", exchange));
        }
        let check = match address {
            Address::Queue { name, is_made: true } => return self.provide_queue(name).await,
            Address::Queue { name, .. } => Request::CheckQueue(name.clone()),
            _ => Request::CheckExchange(exchange.into()),
        };
        match self.ask(check).await {
            // Anyone may send to another's exclusive queue.
            Err(error) if error.condition != Condition::ResourceLocked => Err(error),
            _ => Ok(()),
        }
    }

    async fn provide_queue(&mut self, name: &str) -> Result<(), Error> {
        self.ask(Request::Jms(JmsRequest::ProvideQueue { name: name.into(), answer: true }.into())).await.map(drop)
    }

    /// Makes a queue that goes with the link.
    async fn private_queue(&mut self, prefix: &str, link: &mut Attachment) -> Result<String, Error> {
        let name = format!("{prefix}{}", unique_name());
        let spec =
            QueueSpec { name: name.clone(), exclusive: true, named_by: NamedBy::Protocol, ..QueueSpec::default() };
        self.ask(Request::DeclareQueue(spec.into())).await?;
        link.owned = Some(Owned { queue: name.clone(), is_durable: false });
        Ok(name)
    }

    /// Returns the subscriber's queue.
    async fn subscribe(&mut self, address: &Address, link: &mut Attachment) -> Result<String, Error> {
        let is_named = link.is_durable || link.has("shared");
        let name =
            if is_named { self.subscription_name(link) } else { self.private_queue(SUBSCRIPTION_PREFIX, link).await? };
        let (exchange, key) = address.route();
        let words = key
            .unwrap_or_default()
            .split('.')
            .map(|word| if word == ">" && exchange == TOPIC_EXCHANGE { "#" } else { word });
        let mut binding = Binding {
            source: exchange.into(),
            destination: Destination::Queue(name.clone()),
            routing_key: Vec::from_iter(words).join("."),
            arguments: link.filters.take_for_binding(&self.container),
        };
        binding.arguments.sort();
        if is_named {
            self.bind_named(&name, binding, link).await?;
        } else {
            self.ask(Request::Bind(binding.into())).await?;
        }
        Ok(name)
    }

    /// As in JMS, a subscription begins anew when its topic or its selector changes, which it cannot while it is in use.
    async fn bind_named(&mut self, name: &str, binding: Binding, link: &mut Attachment) -> Result<(), Error> {
        let delete = |if_empty| Request::DeleteQueue { name: name.into(), if_unused: true, if_empty };
        let spec = QueueSpec {
            name: name.into(),
            durable: link.is_durable,
            auto_delete: !link.is_durable,
            arguments: classic_by_default(Table::new()),
            ..QueueSpec::default()
        };
        let earlier = self.bindings_of(name).await?;
        self.ask(Request::DeclareQueue(spec.clone().into())).await?;
        let is_changed = !earlier.is_empty() && !earlier.contains(&binding);
        if is_changed {
            // A change that would be refused must not cost the messages, so it is tried on a queue of no importance.
            let trial = Destination::Queue(self.private_queue(SUBSCRIPTION_PREFIX, link).await?);
            self.ask(Request::Bind(Binding { destination: trial.clone(), ..binding.clone() }.into())).await?;
            self.ask(Request::DeleteQueue { name: trial.name().into(), if_unused: false, if_empty: false }).await?;
            link.owned = None;
            self.ask(delete(false)).await?;
            self.ask(Request::DeclareQueue(spec.into())).await?;
        }
        if let Err(error) = self.ask(Request::Bind(binding.into())).await {
            if earlier.is_empty() {
                self.ask(delete(true)).await.ok();
            }
            return Err(error);
        }
        link.is_exclusive = !link.has("shared");
        link.owned = link.is_durable.then(|| Owned { queue: name.into(), is_durable: true });
        Ok(())
    }

    /// A link with no source asks for the durable subscription of its name, mostly in order to end it.
    async fn resume_subscription(&mut self, link: &mut Attachment) -> Result<String, Error> {
        let name = self.subscription_name(link);
        let missing = || Condition::NotFound.with(format!("there is no durable subscription {:?}", link.name));
        let Binding { source, routing_key, .. } = self.bindings_of(&name).await?.pop().ok_or_else(missing)?;
        link.address = Some(match &*source {
            TOPIC_EXCHANGE => format!("{TOPIC_PREFIX}{}", escape(&routing_key)),
            _ => format!("/exchanges/{}/{}", address::encode(&source), address::encode(&routing_key)),
        });
        link.owned = Some(Owned { queue: name.clone(), is_durable: true });
        Ok(name)
    }

    /// The first dot or `@` parts the container from the name, and says whether it is durable, so no two can collide.
    fn subscription_name(&self, link: &Attachment) -> String {
        let container = if link.has("global") { "" } else { &self.container };
        let container = container.replace('%', "%25").replace('.', "%2E").replace('@', "%40");
        let name = link.name.split_once(NAME_END).filter(|_| link.has("shared")).map_or(&*link.name, |(name, _)| name);
        format!("{SUBSCRIPTION_PREFIX}{container}{}{name}", if link.is_durable { '.' } else { '@' })
    }

    /// But for the default exchange's.
    async fn bindings_of(&mut self, queue: &str) -> Result<Vec<Binding>, Error> {
        let mut bindings = self.broker.view(&self.vhost).bindings(None, Some(Destination::Queue(queue.into()))).await?;
        bindings.retain(|binding| !binding.source.is_empty());
        bindings.iter_mut().for_each(|binding| binding.arguments.sort());
        Ok(bindings)
    }
}
