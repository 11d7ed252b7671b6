//! Declaring, binding, purging and deleting.

use super::{Channel, DIRECT_REPLY_TO, Detail, Shared, random_name, unimplemented_method};
use crate::exception::{Code, Exception};
use crate::wire::{BindFields, Method, MethodId};
use sluice_engine::{Binding, Destination, ExchangeSpec, NamedBy, QueueSpec, Request};

impl Channel {
    pub(super) fn topology(&mut self, id: MethodId, method: Method, shared: &mut Shared) -> Result<(), Exception> {
        let (request, no_wait) = match method {
            Method::ExchangeDeclare { name: "", passive: true, .. } => {
                return Err(Code::AccessRefused.with("operation not permitted on the default exchange"));
            }
            Method::ExchangeDeclare { name, passive: true, no_wait, .. } => {
                (Request::CheckExchange(one_line(name)), no_wait)
            }
            Method::ExchangeDeclare { name, kind, durable, auto_delete, internal, no_wait, arguments, .. } => {
                let (name, kind) = (one_line(name), kind.into());
                let spec = ExchangeSpec { name, kind, durable, auto_delete, internal, arguments };
                (Request::DeclareExchange(Box::new(spec)), no_wait)
            }
            Method::ExchangeDelete { name, if_unused, no_wait } => {
                (Request::DeleteExchange { name: one_line(name), if_unused }, no_wait)
            }
            Method::QueueDeclare { name, passive, durable, exclusive, auto_delete, no_wait, arguments } => {
                let (name, named_by) = match one_line(name) {
                    name if name.is_empty() && !passive => (random_name("amq.gen-")?, NamedBy::Broker),
                    name => (name, NamedBy::Client),
                };
                let spec = QueueSpec { name, durable, exclusive, auto_delete, arguments, named_by };
                self.declare_queue(spec, passive, no_wait, shared);
                return Ok(());
            }
            Method::QueuePurge { name, no_wait } => (Request::Purge(self.queue_or_last(name)?), no_wait),
            Method::QueueDelete { name, if_unused, if_empty, no_wait } => {
                (Request::DeleteQueue { name: one_line(&self.queue_or_last(name)?), if_unused, if_empty }, no_wait)
            }
            Method::Binding(fields) => {
                let (no_wait, binding) = (fields.no_wait, Box::new(self.binding(id, fields)?));
                let binds = matches!(id, MethodId::QUEUE_BIND | MethodId::EXCHANGE_BIND);
                (if binds { Request::Bind(binding) } else { Request::Unbind(binding) }, no_wait)
            }
            _ => return Err(unimplemented_method()),
        };
        self.ask(shared, request, id, no_wait, Detail::None);
        Ok(())
    }

    fn declare_queue(&mut self, spec: QueueSpec, passive: bool, no_wait: bool, shared: &mut Shared) {
        let name = spec.name.clone();
        self.last_queue.clone_from(&name);
        // Declaring a reply queue only asks whether its consumer is still there.
        let (request, detail) = match name.strip_prefix(DIRECT_REPLY_TO) {
            Some("") => (Request::Sync, Detail::ReplyQueue(name)),
            Some(_) => (Request::CheckQueue(spec.name), Detail::ReplyQueue(name)),
            None if passive => (Request::CheckQueue(spec.name), Detail::Queue(name)),
            None => (Request::DeclareQueue(Box::new(spec)), Detail::Queue(name)),
        };
        self.ask(shared, request, MethodId::QUEUE_DECLARE, no_wait, detail);
    }

    fn binding(&self, id: MethodId, fields: BindFields) -> Result<Binding, Exception> {
        let BindFields { destination, source, mut routing_key, arguments, .. } = fields;
        let destination = if id.class == MethodId::QUEUE_BIND.class {
            if destination.is_empty() && routing_key.is_empty() {
                routing_key = &self.last_queue;
            }
            Destination::Queue(one_line(&self.queue_or_last(destination)?))
        } else {
            Destination::Exchange(one_line(destination))
        };
        Ok(Binding { source: one_line(source), destination, routing_key: routing_key.into(), arguments })
    }
}

/// RabbitMQ drops line breaks from the names that it declares, binds and deletes.
fn one_line(name: &str) -> String {
    name.replace(['\r', '\n'], "")
}
