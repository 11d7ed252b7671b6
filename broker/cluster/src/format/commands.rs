//! What a forwarded client asks of the leader's engine.

use super::layout::{enums, structs, wrappers};
use sluice_engine::*;

wrappers!(ClientId, SessionId, ConsumerKey, DeliveryTag, MessageId, Cursor);

enums! {
    Command {
        0 Connect(peer),
        1 Disconnect,
        2 SetAccess(access),
        3 Written(weight),
        4 Session(session, request),
        10 #[since(2)] Reconnect(peer),
        11 #[since(2)] Reopen(sessions),
    }
    Request {
        0 Publish(publish),
        1 Settle(settle),
        2 AckEach(tags),
        3 AddStep(transaction, step),
        4 Commit(transaction),
        5 Rollback(transaction),
        6 Sync,
        7 Close,
        8 Subscribe(subscribe),
        9 Unsubscribe(consumer),
        10 Get { queue, auto_ack },
        11 SharedPrefetch(count),
        12 Recover,
        13 DeclareQueue(spec),
        14 CheckQueue(name),
        15 DeleteQueue { name, if_unused, if_empty },
        16 Purge(name),
        17 DeclareExchange(spec),
        18 CheckExchange(name),
        19 DeleteExchange { name, if_unused },
        20 Bind(binding),
        21 Unbind(binding),
        22 ReadNotes(query),
        23 EnqueueRetained(kept),
        24 SetExpiry { queue, after_ms },
        25 Admin(operation),
        26 #[since(2)] Tolerate,
        27 #[since(2)] Credit(credit),
        28 #[since(2)] PassOver(tag),
        29 #[since(2)] Annotate(annotate),
        32 #[since(2)] Xa(request),
        40 #[since(2)] Jms(request),
    }
    Outcome { 0 Ack, 1 Reject, 2 Requeue, 3 #[since(2)] Release else Self::Requeue }
    Step { 0 Publish(publish), 1 Settle(settle), 2 Note(note) }
    Destination { 0 Queue(name), 1 Exchange(name), 2 User(name) }
    JmsRequest {
        0 ProvideQueue { name, answer },
        1 SwitchOn { queue, switch },
        2 ProvideScheduler,
        3 Watch { key, pattern },
        4 ClaimClientId { connection },
        5 Poison { tag, cause },
        6 Serial { queue },
        7 CountAttempt { tag },
    }
    Switch { 0 Delay, 1 Groups }
    NamedBy { 0 Client, 1 Broker, 2 Protocol }
    AdminRequest {
        0 SetPolicy(policy),
        1 DeletePolicy(name),
        2 Browse { queue, after, limit, selector },
        3 Bulk { queue, messages, action },
        4 Key { interceptor, destination, key, release },
        5 DropState { interceptor },
        6 ForceDeleteQueue(name),
        20 #[since(2)] Pause { interceptor, paused },
        21 #[since(2)] EditTable(edit),
        22 #[since(2)] Refuse { tag, reason },
        23 #[since(2)] Park { from, message, reason },
        40 #[since(2)] KeyOfParts { interceptor, destination, parts, release },
        41 #[since(2)] BrowseHeld { exchange, after, limit, selector },
        42 #[since(2)] BulkHeld { exchange, messages, action },
    }
    BulkAction { 0 Delete, 1 SetPriority(priority), 2 Release, 3 Move(queue), 4 Replay }
}

structs! {
    Peer { user, name, protocol, client_id, access }
    Access { configure, write, read, administrator, impersonator, #[since(2)] topics }
    TopicAccess { exchange, write, read }
    Publish { message, mandatory, confirm }
    Settle { tag, multiple, outcome }
    Annotate { tags, headers }
    TagRun { first, count }
    Note { queue, key, value, ttl_ms, with_message }
    EnqueueRetained { queue, notes, headers }
    TableEdit { interceptor, table, clear, rows }
    NoteQuery { queue, prefix, after, limit }
    Subscribe { key, tag, queue, auto_ack, exclusive, prefetch, browse, arguments, #[since(2)] credited }
    Credit { consumer, limit, drain }
    QueueSpec { name, durable, exclusive, auto_delete, arguments, named_by }
    ExchangeSpec { name, kind, durable, auto_delete, internal, arguments }
    Binding { source, destination, routing_key, arguments }
    Policy { name, pattern, apply_to, priority, definition }
}
