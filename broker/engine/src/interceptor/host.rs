//! The services behind a guest's imports. Each costs fuel: about one unit for each nanosecond that it takes.

use super::call::{Call, Fault, text_of};
use super::changes::HookChange;
use super::effects::Claim;
use super::fields::{PRIORITY, set_field};
use super::key_forms::describe_key;
use super::services::{CHANGE, LOOK, SEND};
use super::values;
use super::verdict::is_allowed;
use crate::api::MessageId;
use crate::limits::{MAX_CLAIMS, MAX_COUNTERS, MAX_EMITS_PER_MESSAGE, MAX_TEXT_BYTES};
use crate::model::{Lineage, MapId, NEVER, ScopedKey, State};
use crate::op::{Reoffer, TraceKind};
use bytes::Bytes;
use siphasher::sip128::SipHasher24;
use sluice_abi::{Fact, Field, Handle, Hook, Host, Level, Number, Placement, Reach, Stop, Until, Verdict};
use sluice_message::{MAX_NAME_BYTES, Message};
use std::ops::Bound;

impl Host for Call<'_, '_> {
    fn number(&mut self, which: Number) -> i64 {
        self.number_of(which).unwrap_or(-1)
    }

    fn fact(&mut self, which: Fact) -> Result<Option<&[u8]>, Stop> {
        let bindings =
            self.here.declared.as_exchange().filter(|_| which == Fact::Bindings).map_or(0, |it| it.bindings.len());
        self.cost += (LOOK * (1 + bindings)) as u64;
        self.reply(|call, out| call.write_fact(which, out))
    }

    fn decide(&mut self, verdict: Verdict, argument: i64) -> Result<(), Stop> {
        self.serve(0)?;
        let hook = self.context.hook;
        if !is_allowed(verdict, hook) || (verdict == Verdict::Route && self.here.declared.as_exchange().is_none()) {
            return self.misuse(format!("this {} hook cannot give the verdict {}", hook.name(), verdict.name()));
        }
        (self.host.result.verdict, self.host.result.argument) = (verdict, argument);
        Ok(())
    }

    fn reason(&mut self, text: &[u8]) -> Result<(), Stop> {
        self.cost += LOOK as u64;
        self.host.result.reason = self.shown(text);
        Ok(())
    }

    fn fail(&mut self, setting: &[u8], text: &[u8]) {
        let fault = Fault { setting: (!setting.is_empty()).then(|| self.shown(setting)), text: self.shown(text) };
        self.host.fault.get_or_insert(fault);
    }

    fn place(&mut self, what: Placement, value: i64) -> Result<(), Stop> {
        match (what, self.context.hook) {
            (Placement::Priority, Hook::Enqueue) => {
                (self.host.result.priority, self.host.result.shows_priority) = (Some(self.priority(value)?), Some(true))
            }
            (Placement::Rank, Hook::Enqueue | Hook::Place) => {
                self.become_ranker()?;
                self.host.result.rank = Some(value);
            }
            (Placement::Ageing, _) if value <= 0 => return self.misuse("the span of ageing must be longer than zero"),
            (Placement::Ageing, Hook::Enqueue | Hook::Place | Hook::Restore) => {
                self.host.result.more.get_or_insert_default().ageing_ms = Some(value as u64)
            }
            (Placement::Hold, Hook::Enqueue) => self.host.result.more.get_or_insert_default().hold = Some(value),
            (_, hook) => {
                return self.misuse(format!("the {} hook cannot set its message's {}", hook.name(), what.name()));
            }
        }
        Ok(())
    }

    fn lane(&mut self, key: &[u8]) -> Result<(), Stop> {
        let digest = self.key(key)?;
        if !matches!(self.context.hook, Hook::Enqueue | Hook::Place | Hook::Restore) {
            return self.misuse("only the enqueue, place and restore hooks put their message in a lane");
        }
        self.host.result.more.get_or_insert_default().lane = Some(digest);
        Ok(())
    }

    fn defer(&mut self, reach: Reach, key: &[u8]) -> Result<(), Stop> {
        let digest = self.key(key)?;
        if self.context.hook != Hook::Deliver || !self.here.declared.is_queue() {
            return self.misuse("only the deliver hook of a queue can make a key or the queue wait");
        }
        self.host.result.more.get_or_insert_default().deferral = Some((reach, digest));
        Ok(())
    }

    fn keep(&mut self, regardless: bool) -> Result<(), Stop> {
        self.regardless = regardless;
        self.serve(0)
    }

    fn choose(&mut self, binding: u32) -> Result<(), Stop> {
        self.serve(LOOK)?;
        if self.context.hook != Hook::Publish || self.here.declared.as_exchange().is_none() {
            return self.misuse("only the publish hook of an exchange chooses bindings");
        }
        match self.here.declared.exchange().nth(binding as usize) {
            Some(bound) => self.host.result.routes.push(bound.clone()),
            None => return self.misuse(format!("the exchange has no binding with the index {binding}")),
        }
        Ok(())
    }

    fn message_get(&mut self, message: Handle, field: Field, name: &[u8]) -> Result<Option<&[u8]>, Stop> {
        if (message, field) == (0, Field::Header)
            && let Some(own) =
                self.host.result.edited.as_ref().or(self.effects.edited.as_ref()).or(self.context.message)
        {
            // The usual request, which can do without the rest.
            self.host.out.clear();
            let found = own.header(name).map(|value| values::put_raw(&mut self.host.out, value));
            self.cost += (own.head().len() / 8 + self.host.out.len() / 4) as u64;
            return Ok(found.map(|()| &self.host.out[..]));
        }
        self.any_field(message, field, name)
    }

    fn message_set(&mut self, message: Handle, field: Field, name: &[u8], value: &[u8]) -> Result<(), Stop> {
        self.serve(if field == Field::Snapshot { value.len() / 4 } else { value.len() })?;
        if (message, field, name) == (0, Field::Property, PRIORITY) {
            self.host.result.shows_priority = Some(false);
        }
        self.edit(message, |message| set_field(message, field, name, value))
    }

    fn message_body(&mut self, message: Handle) -> Result<&[u8], Stop> {
        let Some(found) = self.find(message) else { return self.no_message(message) };
        self.cost += (found.body().len() / 8) as u64;
        self.find(message).map(Message::body).ok_or(Stop)
    }

    fn message_set_body(&mut self, message: Handle, body: &[u8]) -> Result<(), Stop> {
        self.serve(body.len() / 2)?;
        self.edit(message, |message| {
            message.set_body(Bytes::copy_from_slice(body));
            Ok(())
        })
    }

    fn message_new(&mut self) -> Result<Handle, Stop> {
        let mut message = Message::new("", "", Bytes::new()).or_else(|error| self.misuse(error.to_string()))?;
        message.set_persistent(true);
        self.pass_on_trace_context(&mut message);
        self.lend(message)
    }

    fn message_copy(&mut self, message: Handle) -> Result<Handle, Stop> {
        let copy = self.copy_of(message)?;
        self.lend(copy)
    }

    fn emit(&mut self, message: Handle, exchange: &[u8], routing_key: &[u8]) -> Result<(), Stop> {
        let mut message = self.copy_of(message)?;
        self.serve(SEND + message.size() / 8)?;
        let name = |bytes| str::from_utf8(bytes).ok().filter(|name| name.len() <= MAX_NAME_BYTES);
        let (Some(exchange), Some(routing_key)) = (name(exchange), name(routing_key)) else {
            return self.misuse(format!("an exchange or a routing key is UTF-8 of at most {MAX_NAME_BYTES} bytes"));
        };
        self.check_target(exchange, routing_key)?;
        let (limits, lineage) =
            (self.limits(), Lineage { emits: self.context.lineage.emits + 1, ..self.context.lineage });
        if self.host.result.emits >= limits.emits {
            return self.misuse(format!("one call may emit at most {} messages", limits.emits));
        }
        if lineage.emits > limits.emit_depth {
            return self.misuse(format!("emitted messages may cause others at most {} deep", limits.emit_depth));
        }
        if !self.here.op.budget.take_emit() {
            return self.misuse(format!("one message may cause at most {MAX_EMITS_PER_MESSAGE} emits"));
        }
        // One that goes straight to a queue keeps its address, if it has one.
        if !exchange.is_empty() || (message.exchange(), message.routing_key()) == ("", "") {
            message.set_address(exchange, routing_key).or_else(|error| self.misuse(error.to_string()))?;
        }
        self.host.result.emits += 1;
        let queue = exchange.is_empty().then(|| routing_key.to_owned());
        let to =
            queue.as_ref().map_or_else(|| format!("to exchange '{exchange}'"), |queue| format!("to queue '{queue}'"));
        self.report(TraceKind::Emit, MessageId::NONE, to);
        let lineage = Lineage { cascade: self.here.op.budget.new_cascade(), ..lineage };
        self.act(HookChange::Emit(queue, message, lineage))
    }

    fn key_claim(&mut self, key: &[u8], until: Until, span_ms: u64, max_keys: u64) -> Result<u64, Stop> {
        let digest = self.key(key)?;
        if !matches!(self.context.hook, Hook::Publish | Hook::Enqueue | Hook::Restore) {
            return self.misuse("only the publish, enqueue and restore hooks claim keys");
        }
        if self.is_keyless() {
            return Ok(0);
        }
        if let Some(claim) = self.drafted(digest) {
            return Ok(claim.holder.0);
        }
        if self.effects.claims.len() == MAX_CLAIMS {
            return self.misuse(format!("a message may claim at most {MAX_CLAIMS} keys"));
        }
        let (scope, held) = (self.scope, self.here.chain.scope(self.scope).keys.find(digest));
        let (holder, span_ms) = self.contest(held, digest, span_ms);
        if holder == self.context.id {
            return Ok(0);
        }
        if holder != MessageId::NONE && !self.here.declared.is_queue() {
            self.host.result.more.get_or_insert_default().taken_key.get_or_insert_with(|| describe_key(key));
        }
        let is_vacant = held.is_none();
        self.effects.claims.push(Claim { scope, digest, until, span_ms, max_keys, holder, is_vacant, steals: false });
        Ok(holder.0)
    }

    fn key_holder(&mut self, key: &[u8]) -> Result<u64, Stop> {
        let digest = self.key(key)?;
        if self.is_keyless() {
            return Ok(0);
        }
        let is_own = self.drafted(digest).is_some_and(|claim| !claim.is_contested());
        Ok(if is_own { self.context.id } else { self.holder(digest) }.0)
    }

    fn key_release(&mut self, key: &[u8]) -> Result<(), Stop> {
        let (digest, scope) = (self.key(key)?, self.scope);
        self.serve(CHANGE)?;
        self.effects.claims.retain(|claim| claim.scope != scope || claim.digest != digest);
        let superseded = self.effects.rare.iter_mut().flat_map(|rare| &mut rare.superseded);
        for (keys, _) in superseded.filter_map(|it| it.merged.as_mut()) {
            keys.retain(|key| *key != ScopedKey(scope, digest));
        }
        self.change(HookChange::FreeKey(digest))
    }

    fn state_get(&mut self, key: &[u8]) -> Result<Option<&[u8]>, Stop> {
        self.serve(LOOK)?;
        let value = self.here.chain.scope(self.scope).state.get(key, self.here.op.now()).map(|item| &item.value[..]);
        let bytes = value.map_or(0, <[u8]>::len);
        let fuel = self.fuel_for(bytes);
        (self.earnable, self.earned) = (self.earnable - fuel, self.earned + fuel);
        self.cost += bytes as u64 / 8;
        Ok(value)
    }

    fn state_put(&mut self, key: &[u8], value: &[u8], ttl_ms: u64) -> Result<(), Stop> {
        let expires = if ttl_ms == 0 { NEVER } else { self.here.op.now().saturating_add(ttl_ms) };
        self.store(MapId::State(self.scope), key, value, expires)
    }

    fn state_delete(&mut self, key: &[u8]) -> Result<(), Stop> {
        self.unstore(MapId::State(self.scope), key)
    }

    fn state_next(&mut self, prefix: &[u8], from: &[u8]) -> Result<Option<&[u8]>, Stop> {
        self.serve(LOOK)?;
        self.reply(|call, out| {
            let state = &call.here.chain.scope(call.scope).state;
            state
                .scan(prefix, Bound::Included(from), call.here.op.now())
                .next()
                .map(|(key, _)| out.extend_from_slice(key))
        })
    }

    fn table_get(&mut self, table: &[u8], key: &[u8]) -> Result<Option<&[u8]>, Stop> {
        self.serve(LOOK + key.len() / 4)?;
        let value = self.host.tables.get(&self.interceptor.name, table, key);
        self.cost += value.map_or(0, |value| value.len() as u64 / 8);
        Ok(value)
    }

    fn table_next(&mut self, table: &[u8], from: &[u8]) -> Result<Option<&[u8]>, Stop> {
        self.serve(LOOK + from.len() / 4)?;
        Ok(self.host.tables.next(&self.interceptor.name, table, from))
    }

    fn timer_set(&mut self, name: &[u8], due: i64) -> Result<(), Stop> {
        // A timer that set itself for now would never let the engine rest.
        let earliest = self.here.op.now().max(1) + u64::from(self.context.hook == Hook::Timer);
        self.store(MapId::Timers(self.scope), name, &[], (due.max(0) as u64).max(earliest))
    }

    fn timer_cancel(&mut self, name: &[u8]) -> Result<(), Stop> {
        self.unstore(MapId::Timers(self.scope), name)
    }

    fn queue_next(&mut self, after: u64) -> Result<u64, Stop> {
        let next = MessageId(after).next();
        if self.meant_by(next.0) != next {
            return self.serve(LOOK).map(|()| next.0);
        }
        let mut skipped = 0;
        let later = self.here.index().starting_at(next);
        let next =
            later.inspect(|_| skipped += 1).find(|(_, queued)| queued.state != State::Unacked).map(|found| found.0.0);
        self.serve(LOOK + skipped)?;
        Ok(next.unwrap_or(0))
    }

    fn queue_read(&mut self, id: u64) -> Result<Option<Handle>, Stop> {
        self.serve(LOOK)?;
        let (named, id) = (MessageId(id), self.meant_by(id));
        // Several ids may name one whole, which a hook that merges must not take for several messages.
        let is_repeat = id != named && self.host.read.contains(&id) && !self.host.read.contains(&named);
        let Some(queued) = self.here.index().get_waiting(id).filter(|_| !is_repeat) else { return Ok(None) };
        let Some(message) = self.or_wait(|here| here.read(id, &queued))? else { return Ok(None) };
        self.earn(message.body().len());
        self.host.read.push(id);
        self.host.read.extend((named != id).then_some(named));
        self.lend(message).map(Some)
    }

    fn queue_remove(&mut self, id: u64, dead_letter: bool) -> Result<bool, Stop> {
        let (id, lineage) = (self.meant_by(id), self.context.lineage);
        if dead_letter {
            return self.alter(id, HookChange::DeadLetter(id, self.context.hook, lineage));
        }
        let Some(queued) = self.reach(id)? else {
            // One that an earlier stage has merged into the newcomer is back if this stage stops that.
            let is_merged =
                self.effects.superseded().iter().any(|it| it.id == id && it.by != self.scope && it.merged.is_some());
            return if is_merged { self.act(HookChange::Remove(id, lineage)).map(|()| true) } else { Ok(false) };
        };
        if self.must_spare(id) {
            return Ok(false);
        }
        self.supersede(id, &queued);
        self.act(HookChange::Remove(id, lineage)).map(|()| true)
    }

    fn queue_reorder(&mut self, id: u64, what: Placement, value: i64) -> Result<bool, Stop> {
        let change = match what {
            Placement::Priority => HookChange::SetPriority(MessageId(id), self.priority(value)?),
            Placement::Rank => self.become_ranker().map(|()| HookChange::SetRank(MessageId(id), value))?,
            Placement::Ageing | Placement::Hold => {
                return self.misuse(format!("only a hook's own message is given its {}", what.name()));
            }
        };
        self.alter(MessageId(id), change)
    }

    fn queue_release(&mut self, id: u64) -> Result<bool, Stop> {
        let (named, id) = (MessageId(id), self.meant_by(id));
        // An observer's holds were never applied.
        let is_held = self.reach(id)?.is_some() && (self.observes() || self.here.is_held_by(id, self.scope));
        if is_held { self.act(HookChange::Release(named)).map(|()| true) } else { Ok(false) }
    }

    fn queue_reoffer(&mut self) -> Result<(), Stop> {
        self.reoffer(Reoffer::Scope(self.scope))
    }

    fn queue_reoffer_key(&mut self, key: &[u8]) -> Result<(), Stop> {
        let digest = self.key(key)?;
        self.reoffer(Reoffer::Key(ScopedKey(self.scope, digest)))
    }

    fn queue_rewrite(&mut self, id: u64, message: Handle) -> Result<bool, Stop> {
        let (named, id, message) = (MessageId(id), self.meant_by(id), self.copy_of(message)?);
        self.serve(message.size() / 8)?;
        if !self.may_rewrite(id)? {
            return Ok(false);
        }
        // It is one message from now on, which goes by this id alone.
        let pins = self.here.index().details(id).map(|details| details.pins.clone()).unwrap_or_default();
        for pin in pins.into_iter().filter(|pin| named != id && pin.1 != named) {
            self.act(HookChange::Release(pin.1))?;
        }
        self.act(HookChange::Rewrite(id, message)).map(|()| true)
    }

    fn queue_merge(&mut self, id: u64, into: u64) -> Result<bool, Stop> {
        let (id, into, lineage) = (self.meant_by(id), self.meant_by(into), self.context.lineage);
        let may_merge = id != into && self.may_rewrite(id)? && self.may_rewrite(into)?;
        self.serve(LOOK * self.here.index().details(into).map_or(0, |details| details.lanes.len()))?;
        if may_merge { self.act(HookChange::Merge { id, into, lineage }).map(|()| true) } else { Ok(false) }
    }

    fn queue_is_pinned(&mut self, id: u64) -> Result<bool, Stop> {
        self.serve(LOOK)?;
        let id = self.meant_by(id);
        Ok(self.here.index().get(id).is_some_and(|queued| self.here.is_pinned(id, &queued, self.scope)))
    }

    fn log(&mut self, level: Level, text: &[u8]) {
        self.cost += LOOK as u64;
        let secrets = self.interceptor.spec.secrets.clone();
        let shown = || text_of(&secrets.hide_start(text, MAX_TEXT_BYTES));
        self.interceptor.log(self.here.op, &self.here.declared.name, true, level, shown);
    }

    fn count(&mut self, name: &[u8], amount: u64) -> Result<(), Stop> {
        self.cost += (LOOK + name.len()) as u64;
        self.check_name("a counter's name", name)?;
        let (name, amount) = (String::from_utf8_lossy(name), if self.here.op.is_trial() { 0 } else { amount });
        let counters = &mut self.interceptor.history.counters;
        if let Some(count) = counters.get_mut(&*name) {
            *count = count.saturating_add(amount);
        } else if counters.len() < MAX_COUNTERS {
            counters.insert(name.into_owned(), amount);
        } else {
            return self.misuse(format!("an interceptor may have at most {MAX_COUNTERS} counters"));
        }
        Ok(())
    }

    fn random(&mut self, buffer: &mut [u8]) {
        self.cost += (LOOK + 2 * buffer.len()) as u64;
        for chunk in buffer.chunks_mut(16) {
            self.host.random_blocks += 1;
            let block = SipHasher24::new_with_key(&self.host.random_key).hash(&self.host.random_blocks.to_le_bytes());
            chunk.copy_from_slice(&block.as_bytes()[..chunk.len()]);
        }
    }

    fn trapped(&mut self, functions: &mut dyn Iterator<Item = String>) {
        if !self.must_wait {
            let line = || text_of(format!("backtrace: {}", Vec::from_iter(functions).join(" < ")).as_bytes());
            self.interceptor.log(self.here.op, &self.here.declared.name, true, Level::Error, line);
        }
    }

    fn take_cost(&mut self) -> i64 {
        (std::mem::take(&mut self.cost) as i64).saturating_sub_unsigned(std::mem::take(&mut self.earned))
    }
}
