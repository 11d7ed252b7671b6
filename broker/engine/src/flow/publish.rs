//! A client's publish: what is checked, and what the client is told.

use super::hidden::{conceal, mark_foreign_history};
use super::route::has_copies;
use super::{Fate, Origin};
use crate::client::{Identity, Right, SessionKey};
use crate::limits::MAX_TTL_MS;
use crate::node::NodeId;
use crate::staging::{Halt, Staged};
use crate::{BatchNumber, ClientId, Engine, ErrorKind, Event, Publish};
use sluice_abi::Hook;
use sluice_message::{Message, Property};

/// A message's own time to live, or the text that is not one.
#[inline]
pub fn expiration(message: &Message) -> Result<Option<u64>, String> {
    let Some(text) = message.property(Property::Expiration).and_then(|value| value.as_bytes()) else { return Ok(None) };
    let span = str::from_utf8(text).ok().and_then(|text| text.parse().ok()).filter(|span| *span <= MAX_TTL_MS);
    span.map(Some).ok_or_else(|| String::from_utf8_lossy(text).into_owned())
}

impl Engine {
    #[inline]
    pub(crate) fn publish(&mut self, key: SessionKey, client: ClientId, publish: &Publish) -> Staged {
        let exchange = self.check_publish(client, &publish.message)?;
        let mut fate = Fate::default();
        self.as_client_of(key, |engine, sender| {
            engine.atomically(|engine| engine.submit(sender, exchange, &publish.message, &mut fate))
        })?;
        self.report_routing(key, publish, &fate);
        if publish.confirm {
            self.sessions[key].confirms = true;
            *if fate.refusal.is_some() { &mut self.totals.nacked } else { &mut self.totals.confirmed } += 1;
            let event = fate.refusal.map_or(Event::Confirmed(1), |blame| Event::Nacked(blame.text));
            self.post(key, self.operation_gate(), event);
        }
        Ok(())
    }

    /// Counts a publish that stands, and returns its message if that was asked for.
    #[inline]
    pub(crate) fn report_routing(&mut self, key: SessionKey, publish: &Publish, fate: &Fate) {
        self.sessions[key].published += 1;
        self.totals.published += 1;
        if fate.is_unroutable() {
            self.totals.unroutable += 1;
            if publish.mandatory {
                let mut message = publish.message.clone();
                conceal(&mut message);
                self.post(key, BatchNumber(0), Event::Returned(message));
            }
        }
    }

    /// Returns the message's exchange.
    #[inline(always)]
    pub(crate) fn check_publish(&mut self, client: ClientId, message: &Message) -> Staged<NodeId> {
        let name = message.exchange();
        self.check_right(client, Right::Write, "exchange", name)?;
        let exchange = self.exchange_named(name)?;
        if self.nodes[exchange].exchange().spec.internal {
            let text = format!("cannot publish to internal {}", self.label("exchange", name));
            return Err(ErrorKind::AccessRefused.with(text).into());
        }
        let invalid = |text| Halt::from(ErrorKind::PreconditionFailed.with(text));
        if let Some(claimed) = message.property(Property::UserId).and_then(|user| user.as_bytes())
            && let Some(client) = self.clients.get(&client)
            && claimed != client.identity.user.as_bytes()
            && !client.rights.impersonator
        {
            let (claimed, user) = (String::from_utf8_lossy(claimed), &client.identity.user);
            return Err(invalid(format!("user_id property set to '{claimed}' but authenticated user was '{user}'")));
        }
        expiration(message).map_err(|text| invalid(format!("invalid expiration '{text}': expected milliseconds")))?;
        if !has_copies(message) {
            return Ok(exchange);
        }
        match message.headers().find(|(name, value)| matches!(*name, b"CC" | b"BCC") && !value.is_array()) {
            Some((name, _)) => {
                Err(invalid(format!("invalid message: the header {} is not an array", name.escape_ascii())))
            }
            None => Ok(exchange),
        }
    }

    /// Sends a checked message on its way, through its sender's chain first.
    #[inline]
    pub(crate) fn submit(&mut self, sender: &Identity, exchange: NodeId, message: &Message, fate: &mut Fate) -> Staged {
        let origin = Origin { sender: Some(sender), attended: true, ..Origin::default() };
        let first = self.user_with(Hook::Publish, sender).unwrap_or(exchange);
        self.route(first, mark_foreign_history(message).as_ref().unwrap_or(message), origin, fate)
    }
}
