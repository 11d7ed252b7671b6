//! Carries out the requests to `/management`, with the client's own rights.

use super::Client;
use crate::address::GENERATED_PREFIX;
use crate::error::{Condition, Error};
use crate::management::{Operation, Response, digest};
use sluice_connection::{renew, unique_name};
use sluice_engine::{Binding, NamedBy, Reply, Request};

impl Client {
    pub(super) async fn manage(&mut self, operation: Operation) -> Result<Response, Error> {
        let request = match operation {
            Operation::GetQueue(name) => {
                self.ask(Request::CheckQueue(name.clone())).await?;
                return self.describe_queue(name, false).await;
            }
            Operation::PutQueue(mut spec) => {
                if spec.name.is_empty() {
                    (spec.name, spec.named_by) = (format!("{GENERATED_PREFIX}{}", unique_name()), NamedBy::Broker);
                }
                let name = spec.name.clone();
                let is_new = self.ask(Request::CheckQueue(name.clone())).await.is_err();
                self.ask(Request::DeclareQueue(spec.into())).await?;
                return self.describe_queue(name, is_new).await;
            }
            Operation::GetBindings(like) => return self.bindings_like(like).await.map(Response::Bindings),
            Operation::Renew(token) => {
                let peer = self.connection.socket.peer.clone();
                let outcome = renew(&self.broker, &peer, self.connection.link(), &token).await;
                return outcome
                    .map(|()| Response::Done)
                    .map_err(|_| Condition::UnauthorizedAccess.with("the token was refused"));
            }
            Operation::Purge(name) => Request::Purge(name),
            Operation::DeleteQueue(name) => Request::DeleteQueue { name, if_unused: false, if_empty: false },
            Operation::PutExchange(spec) => Request::DeclareExchange(spec.into()),
            Operation::DeleteExchange(name) => Request::DeleteExchange { name, if_unused: false },
            Operation::Bind(binding) => Request::Bind(binding.into()),
            Operation::Unbind(like, wanted) => {
                match self.bindings_like(like).await?.into_iter().find(|binding| digest(&binding.arguments) == wanted) {
                    Some(binding) => Request::Unbind(binding.into()),
                    None => return Ok(Response::Done),
                }
            }
        };
        Ok(if let Reply::Count(count) = self.ask(request).await? { Response::Count(count) } else { Response::Done })
    }

    async fn describe_queue(&mut self, name: String, is_new: bool) -> Result<Response, Error> {
        let info = self.broker.view(&self.vhost).queue(name).await?;
        let info = Box::new(info.ok_or_else(|| Condition::NotFound.with("the queue was deleted"))?);
        let mut groups = self.broker.cluster_status().into_iter().flat_map(|status| status.groups);
        let (leader, replicas) = match groups.find(|group| group.vhost.as_ref() == Some(&self.vhost)) {
            Some(group) => (group.leader.unwrap_or_default(), group.replicas.into_iter().map(|it| it.member).collect()),
            None => (self.broker.node_name(), vec![self.broker.node_name()]),
        };
        Ok(Response::Queue { info, is_new, vhost: self.vhost.clone(), leader, replicas })
    }

    async fn bindings_like(
        &mut self,
        Binding { source, destination, routing_key, .. }: Binding,
    ) -> Result<Vec<Binding>, Error> {
        if !self.access().allows_read(&source) {
            return Err(self.refusal("read", &source));
        }
        let mut bindings = self.broker.view(&self.vhost).bindings(Some(source), Some(destination)).await?;
        bindings.retain(|binding| binding.routing_key == routing_key);
        Ok(bindings)
    }
}
