//! The calls of one chain's guests, from the broker's side: what one has asked for so far, and what it may ask.

use super::{About, Draft, Occasion, Stage};
use crate::exchange::Bound;
use crate::limits::{MAX_HANDLES, MAX_HEAD_BYTES, MAX_TEXT_BYTES};
use crate::node::{Node, NodeId};
use crate::staging::{Halt, Staged};
use crate::{Called, Engine, Export, Limits};
use sluice_abi::{Handle, Hook, Stop, Verdict};
use sluice_message::Message;
use std::fmt;
use std::sync::Arc;

/// What a call that succeeded asks for, beyond the changes that it staged.
pub struct Answer {
    pub verdict: Verdict,
    pub argument: i64,
    pub reason: String,
    pub edited: Option<Message>,
    pub priority: Option<u8>,
    /// Which came last: the placing of a priority, or an edit of the property.
    pub shows_priority: Option<bool>,
    pub rank: Option<i64>,
    pub routes: Vec<Arc<Bound>>,
    pub emits: u32,
}

impl Default for Answer {
    #[inline]
    fn default() -> Self {
        Self {
            verdict: Verdict::Pass,
            argument: 0,
            reason: String::new(),
            edited: None,
            priority: None,
            shows_priority: None,
            rank: None,
            routes: Vec::new(),
            emits: 0,
        }
    }
}

impl Answer {
    /// It passes the message as it is.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.verdict == Verdict::Pass && self.edited.is_none() && self.priority.is_none() && self.rank.is_none()
    }

    /// It is plain, and nothing else was set either.
    #[inline]
    pub fn is_blank(&self) -> bool {
        self.priority.is_none() && self.shows_priority.is_none() && self.has_nothing_else()
    }

    /// The priority that it gives, if that is all that it does.
    #[inline]
    pub fn lone_priority(&self) -> Option<u8> {
        self.priority.filter(|_| self.shows_priority == Some(true) && self.has_nothing_else())
    }

    #[inline]
    fn has_nothing_else(&self) -> bool {
        let is_untouched = self.verdict == Verdict::Pass && self.edited.is_none() && self.rank.is_none();
        is_untouched && (self.argument, self.emits, self.reason.len(), self.routes.len()) == (0, 0, 0, 0)
    }
}

/// Why a call failed.
pub struct Fault {
    /// The config key or argument that is to blame.
    pub setting: Option<String>,
    pub text: String,
}

impl fmt::Display for Fault {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.setting {
            Some(setting) if !self.text.contains(setting) => write!(formatter, "`{setting}`: {}", self.text),
            _ => formatter.write_str(&self.text),
        }
    }
}

pub struct Call<'a> {
    pub engine: &'a mut Engine,
    pub occasion: &'a Occasion<'a>,
    pub draft: &'a mut Draft,
    pub position: usize,
    pub interceptor: usize,
    pub scope: u16,
    /// False while the guest builds or drops a value, when it may only read its settings.
    in_hook: bool,
    pub answer: Answer,
    /// The messages with handles from 1.
    handles: Vec<Message>,
    pub fault: Option<Fault>,
    must_wait: bool,
    pub cost: u64,
    /// How much fuel the call may still earn by reading bodies, and what it has earned since the sandbox last asked.
    pub earnable: u64,
    pub earned: u64,
    /// The bytes that the last service returned.
    pub out: Vec<u8>,
}

/// A guest's text, cut to its limit.
pub fn text_of(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_TEXT_BYTES)]).into_owned()
}

impl Drop for Call<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.out.capacity() <= MAX_HEAD_BYTES {
            std::mem::swap(&mut self.engine.scratch, &mut self.out);
        }
    }
}

impl<'a> Call<'a> {
    #[inline(always)]
    pub fn new(engine: &'a mut Engine, occasion: &'a Occasion<'a>, draft: &'a mut Draft, in_hook: bool) -> Self {
        Self {
            out: std::mem::take(&mut engine.scratch),
            engine,
            occasion,
            draft,
            position: 0,
            interceptor: 0,
            scope: 0,
            in_hook,
            answer: Answer::default(),
            handles: Vec::new(),
            fault: None,
            must_wait: false,
            cost: 0,
            earnable: 0,
            earned: 0,
        }
    }

    /// Makes it the call of this stage.
    #[inline(always)]
    pub fn turn_to(&mut self, position: usize) -> &Stage {
        let stage = &self.engine.nodes[self.occasion.node].chain[position];
        (self.position, self.interceptor, self.scope) = (position, stage.interceptor, stage.scope);
        stage
    }

    #[inline(always)]
    pub fn run(&mut self, export: Export, slot: u32, fuel: u64) -> Called {
        let Some(mut guest) = self.engine.interceptors[self.interceptor].guest.take() else {
            return Called { trap: Some("the plugin has no instance".into()), ..Called::default() };
        };
        let called = guest.call(export, slot, fuel, self);
        let interceptor = &mut self.engine.interceptors[self.interceptor];
        interceptor.guest.get_or_insert(guest);
        if called.trap.is_some() {
            interceptor.discard_guest();
        }
        called
    }

    /// The guest returned, and left nothing but claims and staged changes.
    #[inline(always)]
    pub fn was_uneventful(&self, called: &Called) -> bool {
        let is_sound = called.trap.is_none() && self.fault.is_none() && !self.must_wait;
        is_sound && self.answer.is_blank() && self.handles.is_empty()
    }

    /// Returns the plugin's failure, if it failed.
    pub fn finish(&mut self, trap: Option<&str>) -> Staged<Option<Box<Fault>>> {
        self.handles.clear();
        if self.must_wait {
            return Err(Halt::Wait);
        }
        if self.occasion.hook == Hook::Publish && self.fault.is_none() && trap.is_none() {
            // The fault is kept in the call.
            let _ = self.check_reroute();
        }
        let trapped = || trap.map(|trap| Fault { setting: None, text: trap.into() });
        Ok(self.fault.take().or_else(trapped).map(Box::new))
    }

    /// A message that a plugin sends elsewhere is under the same rule as one that it emits.
    fn check_reroute(&mut self) -> Result<(), Stop> {
        let (Some(before), Some(after)) = (self.draft.edited.as_ref().or(self.occasion.message), &self.answer.edited)
        else {
            return Ok(());
        };
        if before.exchange() == after.exchange() {
            return Ok(());
        }
        let after = after.clone();
        self.check_target(after.exchange(), after.routing_key())
    }

    /// Checks that the interceptor may send to this address.
    pub fn check_target(&mut self, exchange: &str, routing_key: &str) -> Result<(), Stop> {
        let (kind, name, names) = match exchange {
            "" => ("queue", routing_key, &self.engine.queues),
            _ => ("exchange", exchange, &self.engine.exchanges),
        };
        let own = self.occasion.node;
        let is_own = |&target: &NodeId| {
            target == own
                || (own == self.engine.default_exchange && exchange.is_empty())
                || self.engine.nodes[target].incoming.iter().any(|bound| bound.source == own)
                || matches!(self.occasion.about, About::Binding(bound) if (bound.source, bound.target) == (own, target))
        };
        if self.engine.interceptors[self.interceptor].may_send_to(kind, name) || names.get(name).is_some_and(is_own) {
            return Ok(());
        }
        self.misuse(format!("it may not send to {kind} '{name}': add that to the interceptor's `emit_to`"))
    }

    /// Ends the call as a failure.
    #[cold]
    pub fn misuse<T>(&mut self, text: impl Into<String>) -> Result<T, Stop> {
        self.fault.get_or_insert(Fault { setting: None, text: text.into() });
        Err(Stop)
    }

    /// Runs a step of the engine, and ends the call if that has to wait.
    pub fn stage<T>(&mut self, step: impl FnOnce(&mut Engine, NodeId) -> Staged<T>) -> Result<T, Stop> {
        step(self.engine, self.occasion.node).map_err(|_| {
            self.must_wait = true;
            Stop
        })
    }

    /// Gives fuel for bytes that the guest has to work through, as its own message's body does.
    pub fn earn(&mut self, bytes: usize) {
        let fuel = self.limits().fuel_per_byte.saturating_mul(bytes as u64).min(self.earnable);
        self.earnable -= fuel;
        self.earned += fuel;
    }

    /// Checks that a service may be used now, and charges for it.
    #[inline]
    pub fn serve(&mut self, cost: usize) -> Result<(), Stop> {
        self.cost += cost as u64;
        if self.in_hook { Ok(()) } else { self.misuse("only a hook can use messages, keys, state or timers") }
    }

    #[inline]
    pub fn node(&self) -> &Node {
        &self.engine.nodes[self.occasion.node]
    }

    pub fn limits(&self) -> &Limits {
        &self.engine.interceptors[self.interceptor].spec.limits
    }

    pub fn observes(&self) -> bool {
        self.engine.interceptors[self.interceptor].spec.observe
    }

    /// The message with this handle, with all edits so far.
    #[inline]
    pub fn find(&self, handle: Handle) -> Option<&Message> {
        match handle.checked_sub(1) {
            None => self.answer.edited.as_ref().or(self.draft.edited.as_ref()).or(self.occasion.message),
            Some(index) => self.handles.get(index as usize),
        }
    }

    /// The priority that a plugin has given the hook's message, where that is what its consumer will see.
    pub fn shown_priority(&self) -> Option<u8> {
        let placed = self.answer.priority.or(self.draft.priority);
        placed.filter(|_| self.answer.shows_priority.unwrap_or(self.draft.shows_priority))
    }

    #[cold]
    pub fn no_message<T>(&mut self, handle: Handle) -> Result<T, Stop> {
        self.misuse(format!("there is no message with the handle {handle} in the {} hook", self.occasion.hook.name()))
    }

    pub fn copy_of(&mut self, handle: Handle) -> Result<Message, Stop> {
        self.find(handle).cloned().map_or_else(|| self.no_message(handle), Ok)
    }

    /// Changes a message, within the limits on its size.
    pub fn edit(
        &mut self,
        handle: Handle,
        change: impl FnOnce(&mut Message) -> Result<(), String>,
    ) -> Result<(), Stop> {
        let mut message = self.copy_of(handle)?;
        let (head_bytes, body_bytes) = (message.head().len(), message.body().len());
        change(&mut message).or_else(|text| self.misuse(text))?;
        self.serve(200 + message.head().len())?;
        if message.head().len() > MAX_HEAD_BYTES.max(head_bytes) {
            return self.misuse(format!("the message's properties would take more than {MAX_HEAD_BYTES} bytes"));
        }
        let most = self.engine.options.max_message_bytes;
        if message.body().len() > most.max(body_bytes) {
            return self.misuse(format!("the message's body would take more than {most} bytes"));
        }
        match handle.checked_sub(1) {
            None => self.answer.edited = Some(message),
            Some(index) => self.handles[index as usize] = message,
        }
        Ok(())
    }

    pub fn lend(&mut self, message: Message) -> Result<Handle, Stop> {
        self.serve(100)?;
        if self.handles.len() == MAX_HANDLES {
            return self.misuse(format!("one call may read, make or copy at most {MAX_HANDLES} messages"));
        }
        self.handles.push(message);
        Ok(self.handles.len() as Handle)
    }
}
