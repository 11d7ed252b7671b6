//! The services behind a guest's imports. Each costs fuel: about one unit for each nanosecond that it takes.

use super::call::{Call, Fault, text_of};
use super::fields::{PRIORITY, set_field};
use super::services::{CHANGE, LOOK, SEND, is_allowed};
use super::{Blame, Claim, Held, Lineage, digest, values};
use crate::flow::FollowUp;
use crate::limits::{MAX_CLAIMS, MAX_COUNTERS, MAX_EMITS_PER_MESSAGE};
use crate::node::{Entry, NEVER, ShelfId, State};
use crate::traces::What;
use bytes::Bytes;
use sluice_abi::{Fact, Field, Handle, Hook, Host, Level, Number, Placement, Removal, Stop, Until, Verdict};
use sluice_message::{MAX_NAME_BYTES, Message};
use std::ops::Bound;

impl Host for Call<'_> {
    fn number(&mut self, which: Number) -> i64 {
        self.number_of(which).unwrap_or(-1)
    }

    fn fact(&mut self, which: Fact) -> Result<Option<&[u8]>, Stop> {
        let bindings = self.node().as_exchange().filter(|_| which == Fact::Bindings).map_or(0, |it| it.bindings.len());
        self.cost += (LOOK * (1 + bindings)) as u64;
        self.reply(|call, out| call.write_fact(which, out))
    }

    fn decide(&mut self, verdict: Verdict, argument: i64) -> Result<(), Stop> {
        self.serve(0)?;
        let hook = self.occasion.hook;
        if !is_allowed(verdict, hook) || (verdict == Verdict::Route && self.node().as_exchange().is_none()) {
            return self.misuse(format!("this {} hook cannot give the verdict {}", hook.name(), verdict.name()));
        }
        (self.answer.verdict, self.answer.argument) = (verdict, argument);
        Ok(())
    }

    fn reason(&mut self, text: &[u8]) -> Result<(), Stop> {
        self.cost += LOOK as u64;
        self.answer.reason = text_of(text);
        Ok(())
    }

    fn fail(&mut self, setting: &[u8], text: &[u8]) {
        self.fault.get_or_insert_with(|| Fault {
            setting: (!setting.is_empty()).then(|| text_of(setting)),
            text: text_of(text),
        });
    }

    fn place(&mut self, what: Placement, value: i64) -> Result<(), Stop> {
        match what {
            _ if self.occasion.hook != Hook::Enqueue => return self.misuse("only the enqueue hook places its message"),
            Placement::Priority => {
                (self.answer.priority, self.answer.shows_priority) = (Some(self.priority(value)?), Some(true))
            }
            Placement::Rank => self.answer.rank = Some(value),
        }
        Ok(())
    }

    fn choose(&mut self, binding: u32) -> Result<(), Stop> {
        self.serve(LOOK)?;
        if self.occasion.hook != Hook::Publish || self.node().as_exchange().is_none() {
            return self.misuse("only the publish hook of an exchange chooses bindings");
        }
        match self.engine.nodes[self.occasion.node].exchange_mut().nth(binding as usize) {
            Some(bound) => self.answer.routes.push(bound.clone()),
            None => return self.misuse(format!("the exchange has no binding with the index {binding}")),
        }
        Ok(())
    }

    fn message_get(&mut self, message: Handle, field: Field, name: &[u8]) -> Result<Option<&[u8]>, Stop> {
        if (message, field) == (0, Field::Header)
            && let Some(own) = self.answer.edited.as_ref().or(self.draft.edited.as_ref()).or(self.occasion.message)
        {
            // The usual request, which can do without the rest.
            self.out.clear();
            let found = own.header(name).map(|value| values::put_raw(&mut self.out, value));
            self.cost += (own.head().len() / 8 + self.out.len() / 4) as u64;
            return Ok(found.map(|()| &self.out[..]));
        }
        self.any_field(message, field, name)
    }

    fn message_set(&mut self, message: Handle, field: Field, name: &[u8], value: &[u8]) -> Result<(), Stop> {
        self.serve(if field == Field::Snapshot { value.len() / 4 } else { value.len() })?;
        if (message, field, name) == (0, Field::Property, PRIORITY) {
            self.answer.shows_priority = Some(false);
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
            (self.limits(), Lineage { emits: self.occasion.lineage.emits + 1, ..self.occasion.lineage });
        if self.answer.emits >= limits.emits {
            return self.misuse(format!("one call may emit at most {} messages", limits.emits));
        }
        if lineage.emits > limits.emit_depth {
            return self.misuse(format!("emitted messages may cause others at most {} deep", limits.emit_depth));
        }
        if !self.engine.op.budget.take_emit() {
            return self.misuse(format!("one message may cause at most {MAX_EMITS_PER_MESSAGE} emits"));
        }
        // One that goes straight to a queue keeps its address, if it has one.
        if !exchange.is_empty() || (message.exchange(), message.routing_key()) == ("", "") {
            message.set_address(exchange, routing_key).or_else(|error| self.misuse(error.to_string()))?;
        }
        self.answer.emits += 1;
        let queue = exchange.is_empty().then(|| routing_key.to_owned());
        let to =
            queue.as_ref().map_or_else(|| format!("to exchange '{exchange}'"), |queue| format!("to queue '{queue}'"));
        self.engine.report(self.occasion, self.position, What::Emit, 0, to);
        if !self.observes() {
            let lineage = Lineage { cascade: self.engine.op.budget.new_cascade(), ..lineage };
            self.engine.op.follow_ups.push_back(FollowUp::Emit { queue, message, lineage });
        }
        Ok(())
    }

    fn key_claim(&mut self, key: &[u8], until: Until, span_ms: u64, max_keys: u64) -> Result<u64, Stop> {
        let digest = self.key(key)?;
        if !matches!(self.occasion.hook, Hook::Publish | Hook::Enqueue | Hook::Restore) {
            return self.misuse("only the publish, enqueue and restore hooks claim keys");
        }
        if let Some(claim) = self.drafted(digest) {
            return Ok(claim.holder);
        }
        if self.draft.claims.len() == MAX_CLAIMS {
            return self.misuse(format!("a message may claim at most {MAX_CLAIMS} keys"));
        }
        let (scope, held) = (self.scope, self.node().scope(self.scope).keys.find(digest));
        let holder = held.filter(|held| held.expires() > self.engine.now).map_or(0, Held::holder);
        if holder == self.occasion.id {
            return Ok(0);
        }
        let is_vacant = held.is_none();
        self.draft.claims.push(Claim { scope, digest, until, span_ms, max_keys, holder, is_vacant, steals: false });
        Ok(holder)
    }

    fn key_holder(&mut self, key: &[u8]) -> Result<u64, Stop> {
        let digest = self.key(key)?;
        let is_own = self.drafted(digest).is_some_and(|claim| claim.holder == 0);
        Ok(if is_own { self.occasion.id } else { self.holder(digest) })
    }

    fn key_release(&mut self, key: &[u8]) -> Result<(), Stop> {
        let (digest, scope) = (self.key(key)?, self.scope);
        self.serve(CHANGE)?;
        self.draft.claims.retain(|claim| claim.scope != scope || claim.digest != digest);
        if let Some(held) = self.node().scope(scope).keys.find(digest) {
            self.engine.free_key(self.occasion.node, scope, held);
        }
        Ok(())
    }

    fn state_get(&mut self, key: &[u8]) -> Result<Option<&[u8]>, Stop> {
        self.serve(LOOK)?;
        if self.earnable > 0 {
            self.earn(self.node().scope(self.scope).state.get(key, self.engine.now).map_or(0, |item| item.value.len()));
        }
        let node = &self.engine.nodes[self.occasion.node];
        let value = node.scope(self.scope).state.get(key, self.engine.now).map(|item| &item.value[..]);
        self.cost += value.map_or(0, |value| value.len() as u64 / 8);
        Ok(value)
    }

    fn state_put(&mut self, key: &[u8], value: &[u8], ttl_ms: u64) -> Result<(), Stop> {
        let expires = if ttl_ms == 0 { NEVER } else { self.engine.now.saturating_add(ttl_ms) };
        self.store(ShelfId::State(self.scope), key, value, expires)
    }

    fn state_delete(&mut self, key: &[u8]) -> Result<(), Stop> {
        self.unstore(ShelfId::State(self.scope), key)
    }

    fn state_next(&mut self, prefix: &[u8], from: &[u8]) -> Result<Option<&[u8]>, Stop> {
        self.serve(LOOK)?;
        self.reply(|call, out| {
            let state = &call.node().scope(call.scope).state;
            state.scan(prefix, Bound::Included(from), call.engine.now).next().map(|(key, _)| out.extend_from_slice(key))
        })
    }

    fn timer_set(&mut self, name: &[u8], due: i64) -> Result<(), Stop> {
        // A timer that set itself for now would never let the engine rest.
        let earliest = self.engine.now.max(1) + u64::from(self.occasion.hook == Hook::Timer);
        self.store(ShelfId::Timers(self.scope), name, &[], (due.max(0) as u64).max(earliest))
    }

    fn timer_cancel(&mut self, name: &[u8]) -> Result<(), Stop> {
        self.unstore(ShelfId::Timers(self.scope), name)
    }

    fn queue_next(&mut self, after: u64) -> Result<u64, Stop> {
        let mut skipped = 0;
        let later = self.node().messages.starting_at(after.saturating_add(1));
        let next =
            later.inspect(|_| skipped += 1).find(|(_, entry)| entry.state != State::Unacked).map(|found| found.0);
        self.serve(LOOK + skipped)?;
        Ok(next.unwrap_or(0))
    }

    fn queue_read(&mut self, id: u64) -> Result<Option<Handle>, Stop> {
        self.serve(LOOK)?;
        let Some(entry) = self.node().messages.get_waiting(id) else { return Ok(None) };
        let Some(message) = self.stage(|engine, node| engine.read(node, id, &entry))? else { return Ok(None) };
        self.earn(message.body().len());
        self.lend(message).map(Some)
    }

    fn queue_remove(&mut self, id: u64, dead_letter: bool) -> Result<bool, Stop> {
        let (hook, lineage) = (self.occasion.hook, self.occasion.lineage);
        self.alter(
            id,
            |_| true,
            |call, _| {
                let name = call.engine.interceptors[call.interceptor].name.clone();
                call.stage(|engine, node| {
                    if dead_letter {
                        let blame =
                            Blame { interceptor: Some(name.clone()), hook, text: format!("dead-lettered by {name}") };
                        engine.condemn(node, id, Box::new(blame), lineage)?;
                    } else {
                        engine.remove(node, id, Removal::Dropped, lineage)?;
                    }
                    engine.op.steps.last_mut().into_iter().for_each(|step| step.interceptor = Some(name.clone()));
                    Ok(())
                })
            },
        )
    }

    fn queue_reorder(&mut self, id: u64, what: Placement, value: i64) -> Result<bool, Stop> {
        self.alter(
            id,
            |_| true,
            |call, entry| {
                let entry = match what {
                    Placement::Priority => Entry { priority: call.priority(value)?, shows_priority: true, ..entry },
                    Placement::Rank => Entry { rank: value, ..entry },
                };
                call.engine.save_entry(call.occasion.node, id, entry);
                Ok(())
            },
        )
    }

    fn queue_release(&mut self, id: u64) -> Result<bool, Stop> {
        self.alter(
            id,
            |entry| entry.state == State::Held,
            |call, entry| {
                call.engine.end_hold(call.occasion.node, id, entry);
                Ok(())
            },
        )
    }

    fn queue_reoffer(&mut self) -> Result<(), Stop> {
        self.serve(CHANGE)?;
        // At deliver, the same message would come straight back to the hook that asked.
        if self.occasion.hook == Hook::Deliver {
            return self.misuse("the deliver hook cannot have messages offered again");
        }
        if !self.observes() {
            self.engine.op.follow_ups.push_back(FollowUp::Reoffer(self.occasion.node));
        }
        Ok(())
    }

    fn log(&mut self, level: Level, text: &[u8]) {
        self.cost += LOOK as u64;
        self.engine.log(self.interceptor, self.occasion.node, true, level, || text_of(text));
    }

    fn count(&mut self, name: &[u8], amount: u64) -> Result<(), Stop> {
        self.cost += (LOOK + name.len()) as u64;
        self.check_name("a counter's name", name)?;
        let name = String::from_utf8_lossy(name);
        let counters = &mut self.engine.interceptors[self.interceptor].history.counters;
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
        // A key of its own: in a new vhost the seed is also the secret of the keys' digests.
        let key = self.engine.options.seed.map(|byte| !byte);
        for chunk in buffer.chunks_mut(16) {
            self.engine.random_blocks += 1;
            let block = digest(&key, &self.engine.random_blocks.to_le_bytes()).to_bytes();
            chunk.copy_from_slice(&block[..chunk.len()]);
        }
    }

    fn take_cost(&mut self) -> i64 {
        (std::mem::take(&mut self.cost) as i64).saturating_sub_unsigned(std::mem::take(&mut self.earned))
    }
}
