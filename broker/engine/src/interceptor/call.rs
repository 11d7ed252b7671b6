//! One call of a guest, from the broker's side: what it may reach, and what it has asked for so far.

use super::context::{HookContext, HookSubject};
use super::destination::DestinationMut;
use super::effects::ChainEffects;
use super::instance::Interceptor;
use super::tables::Tables;
use crate::api::{CallResult, Limits, MessageId, Options};
use crate::limits::{MAX_HANDLES, MAX_HEAD_BYTES, MAX_TEXT_BYTES};
use crate::model::{DestinationId, Digest, ScopeId};
use crate::op::{Interrupt, OpResult};
use crate::topology::{ResolvedBinding, Topology};
use sluice_abi::{Attachment, Handle, Hook, Reach, Stop, Verdict};
use sluice_message::Message;
use std::fmt;
use std::sync::Arc;

/// What a call that succeeded asks for, beyond the changes that it staged.
#[derive(Clone)]
pub struct HookResult {
    pub verdict: Verdict,
    pub argument: i64,
    pub reason: String,
    pub edited: Option<Message>,
    pub priority: Option<u8>,
    /// Which came last: the placing of a priority, or an edit of the property.
    pub shows_priority: Option<bool>,
    pub rank: Option<i64>,
    pub more: Option<Box<RareResult>>,
    pub routes: Vec<Arc<ResolvedBinding>>,
    pub emits: u32,
}

#[derive(Clone, Default)]
pub struct RareResult {
    pub lane: Option<Digest>,
    pub ageing_ms: Option<u64>,
    /// Beside another verdict.
    pub hold: Option<i64>,
    pub deferral: Option<(Reach, Digest)>,
    /// The first key that it found taken, in words, where there is no holder to look at.
    pub taken_key: Option<String>,
}

impl Default for HookResult {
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
            more: None,
            routes: Vec::new(),
            emits: 0,
        }
    }
}

impl HookResult {
    /// It passes the message as it is.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.verdict == Verdict::Pass
            && self.edited.is_none()
            && self.priority.is_none()
            && self.rank.is_none()
            && self.more.is_none()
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
        is_untouched
            && self.more.is_none()
            && (self.argument, self.emits, self.reason.len(), self.routes.len()) == (0, 0, 0, 0)
    }
}

/// Why a call failed.
#[derive(Clone)]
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

/// What all calls share. Their buffers are kept here, to spare each an allocation.
pub struct HostState {
    pub secret: [u8; 16],
    /// It is never stored, so nothing on disk tells what a plugin drew.
    pub random_key: [u8; 16],
    pub random_blocks: u64,
    /// How often a guest has built a value or warmed up.
    pub set_ups: u64,
    max_message_bytes: usize,
    pub result: HookResult,
    /// The messages with handles from 1.
    handles: Vec<Message>,
    /// The waiting messages that are among them.
    pub read: Vec<MessageId>,
    pub fault: Option<Fault>,
    /// The bytes that the last service returned.
    pub out: Vec<u8>,
    pub tables: Tables,
}

impl HostState {
    pub fn new(options: &Options) -> Self {
        Self {
            secret: options.seed,
            random_key: std::array::from_fn(|at| !options.seed[at] ^ options.entropy[at]),
            random_blocks: 0,
            set_ups: 0,
            max_message_bytes: options.max_message_bytes,
            result: HookResult::default(),
            handles: Vec::new(),
            read: Vec::new(),
            fault: None,
            out: Vec::new(),
            tables: Tables::default(),
        }
    }
}

/// It can change the operation, its own destination and its own interceptor, and read the topology.
pub struct Call<'a, 'd> {
    pub here: &'a mut DestinationMut<'d>,
    pub topology: &'a Topology,
    pub interceptor: &'a mut Interceptor,
    pub host: &'a mut HostState,
    pub context: &'a HookContext<'a>,
    pub effects: &'a mut ChainEffects,
    pub scope: ScopeId,
    /// False while the guest builds or drops a value, when it may only read its settings.
    pub in_hook: bool,
    pub must_wait: bool,
    /// Its changes stand even if a later stage stops the message.
    pub regardless: bool,
    pub cost: u64,
    /// How much fuel the call may still earn by reading bodies, and what it has earned since the sandbox last asked.
    pub earnable: u64,
    pub earned: u64,
}

/// A guest's text, cut to its limit.
pub fn text_of(bytes: &[u8]) -> String {
    String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_TEXT_BYTES)]).into_owned()
}

impl Call<'_, '_> {
    /// The guest returned, and left nothing but claims and staged changes.
    #[inline(always)]
    pub fn was_uneventful(&self, called: &CallResult) -> bool {
        let is_sound = called.trap.is_none() && self.host.fault.is_none() && !self.must_wait && !called.warmed_up;
        is_sound
            && self.host.result.is_blank()
            && self.host.handles.is_empty()
            && self.host.out.capacity() <= MAX_HEAD_BYTES
    }

    /// Returns the plugin's failure, if it failed. Only a call that succeeded leaves its result.
    pub fn finish(&mut self, trap: Option<&str>) -> OpResult<Option<Box<Fault>>> {
        self.host.handles.clear();
        self.host.read.clear();
        if self.host.out.capacity() > MAX_HEAD_BYTES {
            self.host.out = Vec::new();
        }
        if self.context.hook == Hook::Publish && !self.must_wait && self.host.fault.is_none() && trap.is_none() {
            // The fault is kept in the call.
            let _ = self.check_reroute();
        }
        let fault = self.host.fault.take().or_else(|| trap.map(|trap| Fault { setting: None, text: trap.into() }));
        if self.must_wait || fault.is_some() || !self.in_hook {
            self.host.result = HookResult::default();
        }
        if self.must_wait { Err(Interrupt::Wait) } else { Ok(fault.map(Box::new)) }
    }

    /// The guest's text as people may see it.
    pub fn shown(&self, text: &[u8]) -> String {
        text_of(&self.interceptor.spec.secrets.hide_start(text, MAX_TEXT_BYTES))
    }

    /// A message that a plugin sends elsewhere is under the same rule as one that it emits.
    fn check_reroute(&mut self) -> Result<(), Stop> {
        let before = self.effects.edited.as_ref().or(self.context.message);
        match before
            .zip(self.host.result.edited.as_ref())
            .filter(|(before, after)| before.exchange() != after.exchange())
        {
            Some((_, after)) => {
                let after = after.clone();
                self.check_target(after.exchange(), after.routing_key())
            }
            None => Ok(()),
        }
    }

    /// Checks that the interceptor may send to this address.
    pub fn check_target(&mut self, exchange: &str, routing_key: &str) -> Result<(), Stop> {
        let (kind, attachment, name) = match exchange {
            "" => ("queue", Attachment::Queue, routing_key),
            _ => ("exchange", Attachment::Exchange, exchange),
        };
        let (own, topology) = (self.here.id, self.topology);
        let is_own = |target: DestinationId| {
            target == own
                || (own == topology.default_exchange() && exchange.is_empty())
                || topology[target].incoming.iter().any(|binding| binding.source == own)
                || matches!(self.context.subject, HookSubject::Binding(it) if (it.source, it.target) == (own, target))
        };
        if self.interceptor.may_send_to(kind, name) || topology.named(attachment, name).is_some_and(is_own) {
            return Ok(());
        }
        self.misuse(format!("it may not send to {kind} '{name}': add that to the interceptor's `emit_to`"))
    }

    /// Ends the call as a failure.
    #[cold]
    pub fn misuse<T>(&mut self, text: impl Into<String>) -> Result<T, Stop> {
        let text = self.interceptor.spec.secrets.hide(text.into());
        self.host.fault.get_or_insert(Fault { setting: None, text });
        Err(Stop)
    }

    /// Runs a step at the destination, and ends the call if that has to wait.
    pub fn or_wait<T>(&mut self, step: impl FnOnce(&mut DestinationMut<'_>) -> OpResult<T>) -> Result<T, Stop> {
        step(self.here).map_err(|_| {
            self.must_wait = true;
            Stop
        })
    }

    /// Gives fuel for bytes that the guest has to work through, as its own message's body does.
    pub fn earn(&mut self, bytes: usize) {
        let fuel = self.fuel_for(bytes);
        self.earnable -= fuel;
        self.earned += fuel;
    }

    pub fn fuel_for(&self, bytes: usize) -> u64 {
        self.limits().fuel_per_byte.saturating_mul(bytes as u64).min(self.earnable)
    }

    /// Checks that a service may be used now, and charges for it.
    #[inline]
    pub fn serve(&mut self, cost: usize) -> Result<(), Stop> {
        self.cost += cost as u64;
        if self.in_hook { Ok(()) } else { self.misuse("only a hook can use messages, keys, state or timers") }
    }

    pub fn limits(&self) -> &Limits {
        &self.interceptor.spec.limits
    }

    pub fn observes(&self) -> bool {
        self.interceptor.spec.observe
    }

    /// The message with this handle, with all edits so far.
    #[inline]
    pub fn find(&self, handle: Handle) -> Option<&Message> {
        match handle.checked_sub(1) {
            None => self.host.result.edited.as_ref().or(self.effects.edited.as_ref()).or(self.context.message),
            Some(index) => self.host.handles.get(index as usize),
        }
    }

    /// The priority that a plugin has given the hook's message, where that is what its consumer will see.
    pub fn shown_priority(&self) -> Option<u8> {
        let placed = self.host.result.priority.or(self.effects.priority);
        placed.filter(|_| self.host.result.shows_priority.unwrap_or(self.effects.shows_priority))
    }

    #[cold]
    pub fn no_message<T>(&mut self, handle: Handle) -> Result<T, Stop> {
        self.misuse(format!("there is no message with the handle {handle} in the {} hook", self.context.hook.name()))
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
        let most = self.host.max_message_bytes;
        if message.body().len() > most.max(body_bytes) {
            return self.misuse(format!("the message's body would take more than {most} bytes"));
        }
        match handle.checked_sub(1) {
            None => self.host.result.edited = Some(message),
            Some(index) => self.host.handles[index as usize] = message,
        }
        Ok(())
    }

    pub fn lend(&mut self, message: Message) -> Result<Handle, Stop> {
        self.serve(100)?;
        if self.host.handles.len() == MAX_HANDLES {
            return self.misuse(format!("one call may read, make or copy at most {MAX_HANDLES} messages"));
        }
        self.host.handles.push(message);
        Ok(self.host.handles.len() as Handle)
    }
}
