//! A hook's part in its message's distributed trace.

use super::call::{Call, Fault};
use crate::api::{HookSpan, TRACE_CONTEXT, TraceParent};
use crate::limits::MAX_WAITING_SPANS;
use sluice_message::Message;

impl Call<'_, '_> {
    /// Leaves a span for a call that has ended, if spans are exported.
    #[inline(always)]
    pub(super) fn note_span(&mut self, elapsed_ns: u64, fault: Option<&Fault>) {
        if self.here.op.spans.is_some() {
            self.add_span(elapsed_ns, fault);
        }
    }

    #[inline(never)]
    fn add_span(&mut self, elapsed_ns: u64, fault: Option<&Fault>) {
        let (context, here) = (self.context, &mut *self.here);
        // A shadow decides nothing, and what is tried is run again.
        if let Some(parent) = context.message.and_then(TraceParent::of).filter(|parent| parent.sampled)
            && here.chain.is_logged(self.scope)
            && !here.op.is_trial()
            && let Some(spans) = here.op.spans.as_mut().filter(|spans| spans.len() <= MAX_WAITING_SPANS)
        {
            spans.push(HookSpan {
                parent,
                interceptor: self.interceptor.name.clone(),
                hook: context.hook,
                destination: here.declared.to_destination(),
                message: context.id,
                verdict: fault.map_or(Ok(self.host.result.verdict), |fault| Err(fault.to_string())),
                elapsed_ns,
            });
        }
    }

    /// Puts a message that the hook makes into the trace of the hook's own.
    pub(super) fn pass_on_trace_context(&self, made: &mut Message) {
        let Some(own) = self.find(0).filter(|own| TraceParent::of(own).is_some()) else { return };
        for name in TRACE_CONTEXT {
            let copied = made.set_header(name, own.header(name).map(|value| value.decode()).as_ref());
            debug_assert!(copied.is_ok(), "what was a header fits into one");
        }
    }
}
