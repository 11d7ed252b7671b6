//! Calls a guest that has no place in the chain, for a shadow or a migration, and copies state for them.

use super::call::{Fault, HookResult};
use super::chain::{Stage, StateCopy};
use super::changes::HookChange;
use super::context::{HookContext, HookSubject};
use super::destination::DestinationMut;
use super::effects::ChainEffects;
use super::invoke::Invoked;
use super::table::Pool;
use crate::collections::{Item, ShortBytes};
use crate::model::{MapId, NEVER};
use crate::op::{OpResult, Slice};
use crate::topology::Topology;
use sluice_abi::Hook;
use sluice_message::{Table, Value};
use std::ops::Bound;

/// How much of a key an error shows.
const SHOWN_KEY_BYTES: usize = 64;
/// An entry counts as one more step for each this many bytes.
const STEP_BYTES: usize = 512;

impl Pool {
    /// The stage's interceptor only observes. The call uses up none of the operation's allowances and leaves no trace,
    /// and unless it succeeds it changes nothing.
    pub(super) fn call_aside(
        &mut self,
        here: &mut DestinationMut<'_>,
        topology: &Topology,
        stage: &mut Stage,
        context: &HookContext<'_>,
        effects: &mut ChainEffects,
    ) -> OpResult<Result<HookResult, Box<Fault>>> {
        let (savepoint, mark, used) = (here.op.savepoint(), effects.mark(), here.op.budget.set_aside());
        let position = here.chain.stages.len();
        here.chain.stages.push(*stage);
        let has_value = self.all[stage.interceptor.0].has_value(stage.slot, here.id);
        let slot = if has_value { Ok(stage.slot) } else { self.configure(here, topology, position) };
        let mut call = self.call(here, topology, position, context, effects);
        let invoked = loop {
            match slot.as_ref().map(|slot| call.invoke(position, *slot)) {
                Ok(Ok(Invoked::WarmedUp)) => {
                    call.here.roll_back(savepoint);
                    call.effects.truncate(mark);
                }
                Ok(invoked) => break invoked,
                Err(fault) => break Ok(Invoked::Failed(Box::new(fault.clone()))),
            }
        };
        let outcome = invoked.map(|invoked| match invoked {
            Invoked::Failed(fault) => Err(fault),
            _ => {
                let mut result = std::mem::take(&mut call.host.result);
                call.coerce_verdict(&mut result);
                Ok(result)
            }
        });
        if !matches!(outcome, Ok(Ok(_))) {
            here.roll_back(savepoint);
            effects.truncate(mark);
        }
        *stage = here.chain.stages.remove(position);
        here.op.take_steps(savepoint);
        here.op.budget.take_up(used);
        outcome
    }

    /// Copies entries, and then those that have changed meanwhile, until the slice is spent. True once none is left.
    pub(super) fn copy_state(
        &mut self,
        here: &mut DestinationMut<'_>,
        topology: &Topology,
        copy: &mut StateCopy,
        slice: Slice,
    ) -> Result<bool, String> {
        while here.op.budget.spend(slice).is_ok() {
            let (source, now) = (here.chain.scope_mut(copy.from), here.op.now());
            let from = copy.after.as_deref().map_or(Bound::Unbounded, Bound::Excluded);
            let next = source.state.scan(&[], from, now).next().map(|(key, _)| key.clone());
            let key = match next {
                Some(key) => copy.after.insert(key).clone(),
                None => match source.changed.as_mut().and_then(|changed| changed.pop_first()) {
                    Some(key) => key,
                    None => {
                        copy.migrator.iter().for_each(|it| self.all[it.interceptor.0].free_slot(it.slot, here.id));
                        return Ok(true);
                    }
                },
            };
            let item = source.state.get(&key, now).cloned();
            here.op.budget.charge_steps(1 + item.as_ref().map_or(0, |item| item.value.len() / STEP_BYTES));
            copy.entries += 1;
            self.copy_entry(here, topology, copy, key, item)?;
        }
        Ok(false)
    }

    fn copy_entry(
        &mut self,
        here: &mut DestinationMut<'_>,
        topology: &Topology,
        copy: &mut StateCopy,
        key: ShortBytes,
        item: Option<Item>,
    ) -> Result<(), String> {
        let (map, (from, to)) = (MapId::State(copy.to), copy.versions);
        let (Some(stage), Some(item)) = (&mut copy.migrator, &item) else {
            here.put_item(map, key, item);
            return Ok(());
        };
        let subject = Table::new().with("from", i64::from(from)).with("to", i64::from(to));
        let subject = subject.with("key", Value::Bytes(key.to_vec())).with("value", Value::Bytes(item.value.to_vec()));
        let context = HookContext::new(Hook::Migrate, here.id).about(HookSubject::Table(&subject));
        let mut effects = ChainEffects::default();
        let why = match self.call_aside(here, topology, stage, &context, &mut effects) {
            Ok(Ok(_)) => {
                inherit_expiry(here, map, &effects, item);
                return Ok(());
            }
            Ok(Err(fault)) => fault.to_string(),
            Err(_) => "the migrate hook cannot read waiting messages".into(),
        };
        let key = self.all[stage.interceptor.0].spec.secrets.hide_start(&key, SHOWN_KEY_BYTES);
        Err(format!(
            "its state in {} cannot be migrated from version {from} to {to}, at the key \"{}\": {why}",
            topology.label_of(here.id),
            key[..key.len().min(SHOWN_KEY_BYTES)].escape_ascii(),
        ))
    }
}

/// What a migrate hook has put with no time to live ends when the entry that it was given would have.
fn inherit_expiry(here: &mut DestinationMut<'_>, map: MapId, effects: &ChainEffects, old: &Item) {
    for staged in effects.changes().iter().filter(|_| old.expires != NEVER) {
        if let HookChange::Item(changed, key, _) = &staged.change
            && *changed == map
            && let Some(new) = here.map(map).get(key, 0).filter(|new| new.expires == NEVER)
        {
            here.put_item(map, key.clone(), Some(Item { value: new.value.clone(), expires: old.expires }));
        }
    }
}
