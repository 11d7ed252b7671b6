//! How links begin and end.

use super::Session;
use super::link::{self, Inbound, Link, Outbound, Role, Source};
use super::outcome::Verdict;
use super::pending::Pending;
use crate::address::Address;
use crate::error::{Condition, Error};
use crate::limits::{ENVELOPE_BYTES, HANDLE_MAX};
use crate::shared::{Job, Shared};
use crate::terminus::{Attachment, Node};
use crate::wire::{Attach, Detach, code};
use sluice_engine::{ConsumerKey, Request, Subscribe};
use sluice_message::MAX_NAME_BYTES;
use std::mem;

impl Session {
    pub(super) fn attach(&mut self, attach: &Attach, shared: &mut Shared) -> Result<(), Error> {
        if attach.handle > HANDLE_MAX {
            return Err(Condition::Framing.with(format!("a link's handle may be at most {HANDLE_MAX}")));
        }
        if self.links.contains_key(&attach.handle) {
            return Err(Condition::HandleInUse.with(format!("a link has the handle {} already", attach.handle)));
        }
        let mut attachment = Box::new(Attachment::new(attach)?);
        match attachment.read(attach) {
            Ok(()) if matches!(attachment.node, Node::Dynamic | Node::Resumed | Node::At(_)) => {
                shared.job = Some((self.channel, Job::Attach(attachment)));
            }
            outcome => self.add_link(attachment, outcome, shared),
        }
        Ok(())
    }

    /// Goes on with a link whose node was looked for.
    pub fn add_link(&mut self, mut attachment: Box<Attachment>, found: Result<(), Error>, shared: &mut Shared) {
        let (handle, owned) = (attachment.handle, attachment.owned.take());
        if !self.is_open() {
            let doomed = owned.filter(|owned| !owned.is_durable).into_iter();
            return doomed
                .for_each(|it| shared.ask(Request::DeleteQueue { name: it.queue, if_unused: false, if_empty: false }));
        }
        let role = if found.is_ok() { role_of(&attachment) } else { Role::Refused };
        let (name, browses) = (attachment.name.clone(), attachment.copies);
        self.links.insert(handle, Link { name, role, owned, browses, is_detached: false, is_leaving: false });
        let queue = match &attachment.node {
            Node::At(Address::Queue { name, .. }) if found.is_ok() && attachment.is_receiver => name.clone(),
            _ => return self.answer_attach(&attachment, found, shared),
        };
        let subscribe = Subscribe {
            key: ConsumerKey(handle),
            tag: attachment.name[..attachment.name.floor_char_boundary(MAX_NAME_BYTES)].into(),
            queue,
            exclusive: attachment.is_exclusive,
            browse: attachment.copies,
            credited: true,
            arguments: mem::take(&mut attachment.filters.arguments),
            // Even a delivery that is sent settled is acknowledged only once it leaves, so that none is lost on its way.
            ..Subscribe::default()
        };
        self.ask(shared, Request::Subscribe(subscribe.into()), Pending::Subscribe(attachment));
    }

    pub(super) fn answer_attach(&mut self, attachment: &Attachment, outcome: Result<(), Error>, shared: &mut Shared) {
        let max_message_bytes = shared.max_body_bytes + ENVELOPE_BYTES;
        shared
            .output
            .frame(self.channel, code::ATTACH, |attach| attachment.answer(attach, outcome.is_ok(), max_message_bytes));
        match outcome {
            Ok(()) if attachment.is_receiver => {}
            Ok(()) => self.grant_credit(attachment.handle, shared),
            Err(error) => self.fail_link(attachment.handle, error, shared),
        }
    }

    /// Ends a link for a reason of the broker's. Its handle stays in use until the client has answered.
    pub(super) fn fail_link(&mut self, handle: u32, error: Error, shared: &mut Shared) {
        let Some(link) = self.links.get_mut(&handle).filter(|link| !link.is_detached) else { return };
        tracing::info!(connection = shared.name, link = ?link.name, "link closed: {:?}", error.to_string());
        link.is_detached = true;
        if !link.is_leaving {
            self.release_link(handle, false, Pending::Nothing, shared);
        }
        self.put_detach(handle, true, Some(&error), shared);
    }

    pub(super) fn detach(&mut self, detach: &Detach, shared: &mut Shared) -> Result<(), Error> {
        link::find(&mut self.links, detach.handle)?.is_leaving = true;
        self.release_link(
            detach.handle,
            detach.closed,
            Pending::Detach { handle: detach.handle, is_closed: detach.closed },
            shared,
        );
        Ok(())
    }

    /// The engine has answered all that was asked for this link.
    pub(super) fn remove_link(
        &mut self,
        handle: u32,
        is_closed: bool,
        outcome: Result<(), Error>,
        shared: &mut Shared,
    ) {
        if self.links.remove(&handle).is_some_and(|link| !link.is_detached) {
            self.put_detach(handle, is_closed, outcome.err().as_ref(), shared);
        }
    }

    /// Ends its consumer, gives back what it holds, and deletes the queue that was made for it.
    fn release_link(&mut self, handle: u32, is_for_good: bool, then: Pending, shared: &mut Shared) {
        let Some(link) = self.links.get_mut(&handle) else { return };
        let doomed = link.owned.take().filter(|owned| is_for_good || !owned.is_durable);
        let had_consumer = match mem::replace(&mut link.role, Role::Refused) {
            Role::Outbound(outbound) => matches!(outbound.source, Source::Consumer | Source::Browser),
            Role::Inbound(_) | Role::Refused => false,
        };
        if had_consumer {
            self.ask(shared, Request::Unsubscribe(ConsumerKey(handle)), Pending::Nothing);
            let held: Vec<_> = self.unsettled.iter().filter(|(_, it)| it.handle == handle).map(|(id, _)| *id).collect();
            held.into_iter().for_each(|id| self.conclude(id, Verdict::Released, shared));
        }
        self.drop_deliveries(|other| other == handle, shared);
        self.roll_back_all_of(handle, shared);
        let delete =
            doomed.map(|it| Request::DeleteQueue { name: it.queue, if_unused: it.is_durable, if_empty: false });
        self.ask(shared, delete.unwrap_or(Request::Sync), then);
    }

    fn put_detach(&self, handle: u32, is_closed: bool, error: Option<&Error>, shared: &mut Shared) {
        let frame_bytes = shared.output.frame_bytes;
        shared.output.frame(self.channel, code::DETACH, |detach| {
            detach.uint(handle).bool(is_closed);
            error.into_iter().for_each(|error| error.write(detach, frame_bytes));
        });
    }
}

fn role_of(attachment: &Attachment) -> Role {
    if !attachment.is_receiver {
        let count = attachment.delivery_count;
        return Role::Inbound(Inbound { node: attachment.node.clone(), count, granted_at: count, partial: None });
    }
    Role::Outbound(Outbound {
        source: match attachment.node {
            Node::Management => Source::Management(Default::default()),
            _ if attachment.copies => Source::Browser,
            _ => Source::Consumer,
        },
        spelling: attachment.spelling(),
        is_presettled: attachment.is_presettled(),
        rejects_undeliverable: attachment.has_rabbitmq_source(),
        max_message_bytes: attachment.max_message_bytes,
        count: 0,
        limit: 0,
        drain: false,
    })
}
