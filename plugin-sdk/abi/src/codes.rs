//! The numbers that cross the sandbox's wall. A released number never changes its meaning.

macro_rules! codes {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $code:literal $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(u8)]
        pub enum $name {
            $($(#[$variant_doc])* $variant = $code,)*
        }

        impl $name {
            /// Every value, by ascending code.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// The value with this code.
            pub const fn from_code(code: i64) -> Option<Self> {
                match code {
                    $($code => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// The name that manifests, logs and metrics use.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }

            /// The value with this name.
            pub fn from_name(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|value| value.name() == name)
            }
        }
    };
}

codes! {
    /// A moment at which the broker calls a plugin.
    Hook {
        /// Before routing: the sender's chain, then that of each exchange that the message passes.
        Publish = 0 "publish",
        /// Once for each queue that the message reaches.
        Enqueue = 1 "enqueue",
        /// Before a consumer or a get receives the message: the queue's chain, then the receiver's.
        Deliver = 2 "deliver",
        /// The receiver settled the message, or was lost. See [`Number::Settlement`].
        Settle = 3 "settle",
        /// The message left the queue. See [`Number::Removal`].
        Remove = 4 "remove",
        /// The message was waiting before this interceptor was attached or changed.
        Restore = 5 "restore",
        /// Once for each destination after a restart, before it serves.
        Recover = 6 "recover",
        /// The timer [`Fact::Timer`] is due.
        Timer = 7 "timer",
        /// The user connects. Only for interceptors on users.
        Connect = 8 "connect",
        /// The user's connection ended. Only for interceptors on users.
        Disconnect = 9 "disconnect",
        /// A queue or an exchange is made. See [`Fact::Subject`].
        Declare = 10 "declare",
        /// A queue or an exchange is deleted. See [`Fact::Subject`].
        Delete = 11 "delete",
        /// A binding is made, on the chains of both its ends. See [`Fact::Subject`].
        Bind = 12 "bind",
        /// A binding is removed. See [`Fact::Subject`].
        Unbind = 13 "unbind",
        /// A consumer starts. See [`Fact::Subject`].
        Subscribe = 14 "subscribe",
        /// A consumer ended. See [`Fact::Subject`].
        Unsubscribe = 15 "unsubscribe",
        /// Someone is about to look at the queue's messages without consuming them.
        Browse = 16 "browse",
        /// The user commits a transaction. Only for interceptors on users.
        Commit = 17 "commit",
        /// The user rolled a transaction back, or it was aborted. Only for interceptors on users.
        Rollback = 18 "rollback",
        /// The message has passed every enqueue hook, and is about to enter the queue: give it a rank or a lane.
        Place = 19 "place",
        /// An entry of state is of another version. See [`Fact::Subject`]. What the hook stores takes its place.
        Migrate = 20 "migrate",
    }
}

codes! {
    /// What a hook decides. A hook that decides nothing passes.
    Verdict {
        /// Go on. Every hook.
        Pass = 0 "pass",
        /// Discard the message; a sender sees success. Publish, enqueue and deliver.
        Drop = 1 "drop",
        /// Tell the client no. Publish, enqueue, connect, declare, delete, bind, unbind, subscribe, browse and commit.
        Refuse = 2 "refuse",
        /// Keep the message back until the time in the argument. Publish, enqueue, deliver, and settle of a requeue.
        Hold = 3 "hold",
        /// Send the message to the queue's dead-letter exchange, or else park it. Enqueue, deliver, and settle of a requeue.
        DeadLetter = 4 "dead-letter",
        /// Remove the message in the argument, and take its keys and its place. Enqueue.
        Replace = 5 "replace",
        /// Remove the message in the argument, take its keys, and join the tail. Enqueue.
        ReplaceAtTail = 6 "replace-at-tail",
        /// Not for this consumer. It is asked again once a consumer leaves, or after `queue_reoffer`. Deliver.
        PassOver = 7 "pass-over",
        /// Start again at the exchange and routing key that the message's fields now name. Publish.
        Reroute = 8 "reroute",
        /// Follow only the bindings given to `choose`. Publish, on an exchange.
        Route = 9 "route",
    }
}

codes! {
    /// A part of a message, other than its body.
    Field {
        /// Text.
        Exchange = 0 "exchange",
        /// Text.
        RoutingKey = 1 "routing_key",
        /// The header with the given name.
        Header = 2 "header",
        /// All headers, as a table. Read only.
        Headers = 3 "headers",
        /// The property with the given name: `content_type`, `content_encoding`, `delivery_mode`, `priority`,
        /// `correlation_id`, `reply_to`, `expiration`, `message_id`, `timestamp`, `type`, `user_id` or `app_id`.
        Property = 4 "property",
        /// The body's length in bytes. Read only.
        BodySize = 5 "body_size",
        /// Sixteen bytes that stand for the body in a key, so that a guest need not copy it in. Read only.
        BodyDigest = 6 "body_digest",
        /// The whole message as opaque bytes, to keep in state and to set on a new message later.
        Snapshot = 7 "snapshot",
    }
}

codes! {
    /// Something about the call that is not a number. A fact that does not apply is absent.
    Fact {
        /// The `config` table. Absent where a client switched the plugin on.
        Config = 0 "config",
        /// The arguments of the queue or exchange, as a table.
        Arguments = 1 "arguments",
        /// The name of the queue, exchange or user that the interceptor is attached to.
        Destination = 2 "destination",
        /// The vhost's name.
        Vhost = 3 "vhost",
        /// The interceptor's name.
        Interceptor = 4 "interceptor",
        /// The name of the user who sends, receives or asks.
        User = 5 "user",
        /// That user's connection, as a table of `name`, `protocol` and `client_id`.
        Connection = 6 "connection",
        /// What the hook is about, as a table. Declare and delete: `kind` (`queue` or `exchange`), `name`, `durable`,
        /// `temporary`, `arguments`. Bind and unbind: a binding. Subscribe and unsubscribe: `queue`, `tag`,
        /// `arguments`. Deliver and settle: `queue`, `tag`. Browse: `queue`. Migrate: the versions `from` and `to`, and
        /// the entry's `key` and `value`. Recover: `swapped`, if only the module or its config has changed.
        Subject = 7 "subject",
        /// The exchange's bindings, as a list of tables of `source`, `destination`, `kind`, `routing_key` and
        /// `arguments`, ordered by their content.
        Bindings = 8 "bindings",
        /// The name of the timer that is due, as bytes.
        Timer = 9 "timer",
        /// Sixteen bytes that a message in a queue keeps through dead-lettering, moves and replays.
        Identity = 10 "identity",
    }
}

codes! {
    /// Something about the call that is a number. One that does not apply is -1.
    Number {
        /// The vhost's time, for spans: milliseconds since 1970, unless the wall clock has been set. It never goes back.
        Now = 0 "now",
        /// The [`Attachment`].
        Attachment = 1 "attachment",
        /// The message's id in its queue, or at publish the id it has if it is held. Ids start at 1 and ascend.
        MessageId = 2 "message_id",
        /// How often the message was delivered and came back, but for the times that it came back untried.
        DeliveryCount = 3 "delivery_count",
        /// The priority that orders the message.
        Priority = 4 "priority",
        /// Its rank within that priority; the lowest goes first. By default, its arrival.
        Rank = 5 "rank",
        /// When it reached the queue.
        Arrival = 6 "arrival",
        /// How many messages wait in the queue, held ones included; on an exchange, how many are held.
        Depth = 7 "depth",
        /// The consumer's id, which no other consumer has until the broker restarts; 0 for a get.
        Consumer = 8 "consumer",
        /// How many consumers the queue has.
        Consumers = 9 "consumers",
        /// The [`Settlement`].
        Settlement = 10 "settlement",
        /// The [`Removal`].
        Removal = 11 "removal",
        /// Changes whenever [`Fact::Bindings`] does.
        BindingsVersion = 12 "bindings_version",
        /// Milliseconds since 1970 by the wall clock, which may jump either way.
        WallClock = 13 "wall_clock",
        /// At settle, 1 if the message comes back untried: its receiver closed cleanly or only looked, or the broker
        /// stops. A verdict then has no effect.
        Untried = 14 "untried",
        /// At publish, enqueue and place, the [`Cause`].
        Cause = 15 "cause",
        /// When it reached its first queue, before any dead-lettering, move or replay.
        FirstArrival = 16 "first_arrival",
        /// At place, the id of the waiting message whose place and ranks it takes.
        Replaces = 17 "replaces",
    }
}

codes! {
    /// What an interceptor is attached to.
    Attachment {
        /// A queue.
        Queue = 0 "queues",
        /// An exchange.
        Exchange = 1 "exchanges",
        /// A user.
        User = 2 "users",
    }
}

codes! {
    /// How long a key is held.
    Until {
        /// Until a consumer has the message, or it leaves the queue.
        Delivered = 0 "delivered",
        /// Until the message leaves the queue.
        Removed = 1 "removed",
        /// For a span of time.
        Elapsed = 2 "elapsed",
    }
}

codes! {
    /// A part of a message's place in its queue.
    Placement {
        /// 0 to 255; the highest goes first. The consumer sees it as the message's priority.
        Priority = 0 "priority",
        /// Any number; the lowest goes first. Each interceptor has its own, and the earlier in the chain counts first.
        Rank = 1 "rank",
        /// Milliseconds of waiting that raise it by one priority. Not for `queue_reorder`.
        Ageing = 2 "ageing",
        /// A time until which it is held, as by [`Verdict::Hold`], beside another verdict. Not for `queue_reorder`.
        Hold = 3 "hold",
    }
}

codes! {
    /// What a deliver hook's verdict is about, beyond its own message.
    Reach {
        /// All that wait on a key.
        Key = 0 "key",
        /// The whole queue.
        Queue = 1 "queue",
    }
}

codes! {
    /// Why a message arrives.
    Cause {
        /// A client sent it.
        Published = 0 "published",
        /// A plugin emitted it.
        Emitted = 1 "emitted",
        /// It was dead-lettered after a consumer rejected it.
        Rejected = 2 "rejected",
        /// It was dead-lettered when its time to live ended.
        Expired = 3 "expired",
        /// It was dead-lettered by a queue that was over its limit.
        Overflow = 4 "overflow",
        /// It was dead-lettered at a queue's delivery limit.
        DeliveryLimit = 5 "delivery-limit",
        /// A plugin dead-lettered it.
        DeadLettered = 6 "dead-lettered",
        /// An operator moved it.
        Moved = 7 "moved",
        /// An operator sent it back to where it was dead-lettered or parked from.
        Replayed = 8 "replayed",
    }
}

codes! {
    /// What a receiver did with a message.
    Settlement {
        /// It was acknowledged.
        Ack = 0 "ack",
        /// It was rejected, without a requeue.
        Reject = 1 "reject",
        /// It was given back.
        Requeue = 2 "requeue",
        /// The receiver went away, which gives it back too.
        Lost = 3 "lost",
    }
}

codes! {
    /// Why a message left its queue.
    Removal {
        /// A receiver acknowledged it, or took it without acknowledgements.
        Acked = 0 "acked",
        /// A receiver rejected it.
        Rejected = 1 "rejected",
        /// Its time to live ended.
        Expired = 2 "expired",
        /// The queue was over its limit.
        Overflow = 3 "overflow",
        /// The queue was purged.
        Purged = 4 "purged",
        /// The queue was deleted.
        QueueDeleted = 5 "queue-deleted",
        /// A newer message replaced it.
        Replaced = 6 "replaced",
        /// A plugin dropped it.
        Dropped = 7 "dropped",
        /// A plugin dead-lettered it.
        DeadLettered = 8 "dead-lettered",
        /// A plugin failed on it, and it was moved to `sluice.failed`.
        Parked = 9 "parked",
        /// It came back more often than the queue's delivery limit allows.
        DeliveryLimit = 10 "delivery-limit",
        /// An operator deleted it.
        Deleted = 11 "deleted",
        /// An operator moved it, or an exchange that held it routed it.
        Moved = 12 "moved",
        /// Its stored body failed its checksum.
        Damaged = 13 "damaged",
    }
}

codes! {
    /// The weight of a log line.
    Level {
        /// Detail, hidden by default.
        Debug = 0 "debug",
        /// Ordinary.
        Info = 1 "info",
        /// Worth a look.
        Warn = 2 "warn",
        /// Something failed.
        Error = 3 "error",
    }
}

codes! {
    /// The first byte of an encoded value. Numbers and lengths are little-endian, and lengths are `u32` byte counts.
    Tag {
        /// Nothing follows.
        Null = 0 "null",
        /// One byte follows: 0 or 1.
        Bool = 1 "bool",
        /// An `i64` follows.
        Int = 2 "int",
        /// An `f64` follows.
        Float = 3 "float",
        /// A length and that much UTF-8 follow.
        Text = 4 "text",
        /// A length and that many bytes follow.
        Bytes = 5 "bytes",
        /// An `i64` follows: seconds since 1970.
        Timestamp = 6 "timestamp",
        /// A length follows, and in that many bytes the values.
        List = 7 "list",
        /// A length follows, and in that many bytes the entries: each a length, a UTF-8 name, and a value.
        Table = 8 "table",
    }
}
