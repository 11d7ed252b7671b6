//! Questions about a vhost, and its leader's answers.

use super::codec::{Decoder, Encoder, Format, invalid, unsupported};
use super::layout::{enums, structs};
use sluice_engine::*;
use sluice_runtime::member::{Answer, ViewQuery};
use std::io;

enums! {
    ViewQuery {
        0 Totals {},
        1 Queue { name },
        2 Queues { names },
        3 QueueStats {},
        4 Exchanges {},
        5 Exchange { name },
        6 Bindings { source, destination },
        7 Policies {},
        8 Consumers { queue },
        9 Sessions { client },
        10 Interceptors {},
        11 Stages { interceptor, destination },
        12 State { interceptor, destination, prefix, after, limit },
        13 Traces { query },
        14 Tap { span_ms },
        20 #[since(2)] Table { interceptor, table, after, limit },
        21 #[since(2)] Diff { interceptor },
    }
    Answer {
        0 Totals(totals),
        1 Queue(queue),
        2 Queues(queues),
        3 QueueStats(stats),
        4 Exchanges(exchanges),
        5 Exchange(exchange),
        6 Bindings(bindings),
        7 Policies(policies),
        8 Consumers(consumers),
        9 Sessions(sessions),
        10 Interceptors(interceptors),
        11 Stages(stages),
        12 State(entries),
        13 Traces(traces),
        14 Tap(nothing),
        20 #[since(2)] Table(rows),
        21 #[since(2)] Diff(diff),
    }
    Attach { 0 Queues(patterns), 1 Exchanges(patterns), 2 Users(patterns), 3 OnRequest }
    QueueKind { 0 Classic, 1 Quorum, 2 Stream }
    OnFailure { 0 Refuse, 1 Park, 2 Skip }
}

structs! {
    QueueCounters { enqueued, delivered, redelivered, requeued, dropped, refused, removed as ByCode<14> }
    Depth { ready, unacked, held, waiting_bytes, unacked_bytes }
    Totals {
        queues, exchanges, clients, sessions, consumers, keys, published, confirmed, nacked, unroutable, cached_bytes,
        depth, flow, #[optional_since(2)] xa, #[optional_since(2)] stored_bytes, #[optional_since(2)] history_bytes,
        #[optional_since(2)] returned, #[optional_since(2)] auto_acked,
    }
    QueueStats { depth, flow, consumers, #[optional_since(2)] oldest_ms, #[optional_since(2)] kind }
    Histogram { counts as ByCode<0>, sum_ns }
    QueueInfo { spec, kind, owner, policy, restoring, stats, chain, groups, #[optional_since(2)] operator_policy }
    ExchangeInfo { spec, policy, published_in, published_out, held, chain }
    ConsumerInfo { client, session, tag, queue, auto_ack, exclusive, active, prefetch, unacked, arguments }
    SessionInfo { client, session, consumers, unacked, shared_prefetch, confirms, uncommitted, published, delivered }
    StageStats { calls, failures, fuel, elapsed_ns, edits, emits, verdicts as ByCode<10> }
    StageInfo {
        interceptor, destination, attached, observe, stats, keys, state_entries, state_bytes, timers,
        #[optional_since(2)] state_version,
    }
    InterceptorInfo {
        name, manifest, digest, attach, config, on_failure, observe, limits, emit_to, destinations, stats, counters,
        log, paused, held_back, tables, times,
    }
    // Also part of the fingerprint of the chains, so a new limit takes `#[since]`, with its default.
    Limits { fuel, fuel_per_byte, max_fuel, memory_bytes, state_bytes, emits, emit_depth, logs_per_second }
    LogLine { at, level, interceptor, destination, text }
    ShadowDiff { digest, version, ready, error, compared, differing, skipped, failures, kinds, log }
    Difference { hook, current, shadow, count, samples }
    DiffSample { destination, message, at, routing_key, body, current, shadow }
    StateEntry { key, value, expires }
    Trace { number, at, destination, interceptor, hook, verdict, message, message_id, other, observed, text }
    TraceQuery { after, limit, destination, interceptor, message, everything, #[since(2)] key }
}

/// A count for each code of the ABI. Version 1 has this many. Later ones say how many follow, so a new code needs no
/// new version.
struct ByCode<const FIRST: usize>;

impl<const FIRST: usize> ByCode<FIRST> {
    fn encode(counts: &[u64], out: &mut Encoder) {
        let counts = if out.has(2) { counts } else { &counts[..FIRST] };
        if out.has(2) {
            counts.len().encode(out);
        }
        counts.iter().for_each(|count| count.encode(out));
    }

    fn decode<const N: usize>(input: &mut Decoder) -> io::Result<[u64; N]> {
        let mut counts = [0; N];
        for code in 0..input.since(2, || FIRST)? {
            let count = input.number()?;
            counts.get_mut(code).into_iter().for_each(|known| *known = count);
        }
        Ok(counts)
    }
}

/// Version 1 wrote a manifest's JSON Schema without its types, so that nobody can read it.
const MANIFEST: &str = "way to list interceptors for another node";

/// As JSON, which is how a module declares it.
impl Format for Manifest {
    fn encode(&self, out: &mut Encoder) {
        match serde_json::to_vec(self) {
            Ok(json) if out.has(2) => out.bytes(&json),
            _ => out.refuse(MANIFEST),
        }
    }

    fn decode(input: &mut Decoder) -> io::Result<Self> {
        if !input.has(2) {
            return Err(unsupported(MANIFEST));
        }
        serde_json::from_slice(input.bytes()?).map_err(invalid)
    }
}
