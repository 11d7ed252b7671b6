//! The hooks.

use crate::prelude::*;

/// An example of one hook.
macro_rules! hook {
    ($($line:literal)*) => {
        concat!(
            "\n```\n# use sluice_sdk::prelude::*;\n# #[derive(Config)] struct Plugin {}\n",
            "# #[interceptor] impl Interceptor for Plugin {\n", $($line, "\n",)* "# }\n```"
        )
    };
}

/// A plugin's hooks. Implement those that you need, under [`#[interceptor]`](macro@crate::interceptor): the broker
/// calls no other.
///
/// There is one `Self` for each destination, read from the config. The broker may rebuild it at any time, and may
/// discard a call's effects and run it again, so its fields are only settings and caches. What must last goes in
/// [keys](Destination::claim), [state](Destination::state) and [timers](Destination::set_timer).
///
/// ```
/// # use sluice_sdk::prelude::*;
/// /// Drops empty messages.
/// #[derive(Config)]
/// struct NotEmpty {}
///
/// #[interceptor]
/// impl Interceptor for NotEmpty {
///     fn on_enqueue(&mut self, message: &mut Message, _: &mut Queue) -> Result<Enqueue> {
///         Ok(if message.body_size() == 0 { Enqueue::Drop } else { Enqueue::Pass })
///     }
/// }
/// ```
#[allow(unused_variables)]
pub trait Interceptor: Config + Send + 'static {
    /// Checks the settings against each other and the destination, and prepares what the hooks need. An error
    /// refuses the config, or the client's declare.
    #[doc = hook!(
        "fn setup(&mut self, setup: &Setup) -> Result<()> {"
        "    if setup.attachment() != Attachment::Queue {"
        r#"        return Err(Error::new("this plugin is for queues"));"#
        "    }"
        "    Ok(())"
        "}"
    )]
    fn setup(&mut self, setup: &Setup) -> Result<()> {
        Ok(())
    }

    /// Before routing: on the sender's chain, then on that of each exchange that the message passes.
    #[doc = hook!(
        "fn on_publish(&mut self, message: &mut Message, exchange: &mut Exchange) -> Result<Publish> {"
        r#"    Ok(if message.header("tenant").is_some() { Publish::Pass } else { Publish::Refuse })"#
        "}"
    )]
    fn on_publish(&mut self, message: &mut Message, exchange: &mut Exchange) -> Result<Publish> {
        Ok(Publish::Pass)
    }

    /// Once for each queue that a message reaches: published, dead-lettered, emitted or moved, but not requeued.
    #[doc = hook!(
        "fn on_enqueue(&mut self, message: &mut Message, queue: &mut Queue) -> Result<Enqueue> {"
        "    Ok(Enqueue::Hold(queue.now() + Duration::from_secs(5)))"
        "}"
    )]
    fn on_enqueue(&mut self, message: &mut Message, queue: &mut Queue) -> Result<Enqueue> {
        Ok(Enqueue::Pass)
    }

    /// A message has passed every `on_enqueue` of the chain, and is about to enter the queue. Its fields and its priority
    /// are final, wherever this interceptor stands, so this is where to give it a rank or a lane. Edits do not last.
    #[doc = hook!(
        "fn on_place(&mut self, message: &mut Message, queue: &mut Queue) -> Result<()> {"
        "    message.set_lane(message.routing_key());"
        "    Ok(())"
        "}"
    )]
    fn on_place(&mut self, message: &mut Message, queue: &mut Queue) -> Result<()> {
        Ok(())
    }

    /// Before a consumer or a get receives a message. Edits change only the outgoing copy.
    #[doc = hook!(
        "fn on_deliver(&mut self, message: &mut Message, queue: &mut Queue) -> Result<Deliver> {"
        r#"    message.set_header("still-waiting", queue.depth() as i64);"#
        "    Ok(Deliver::Pass)"
        "}"
    )]
    fn on_deliver(&mut self, message: &mut Message, queue: &mut Queue) -> Result<Deliver> {
        Ok(Deliver::Pass)
    }

    /// The receiver acknowledged, rejected or requeued a message, or was lost.
    #[doc = hook!(
        "fn on_settle(&mut self, message: &Message, how: Settlement, queue: &mut Queue) -> Result<Settle> {"
        "    Ok(if how == Settlement::Lost { Settle::DeadLetter } else { Settle::Pass })"
        "}"
    )]
    fn on_settle(&mut self, message: &Message, how: Settlement, queue: &mut Queue) -> Result<Settle> {
        Ok(Settle::Pass)
    }

    /// A message left the queue. The broker frees its keys.
    #[doc = hook!(
        "fn on_remove(&mut self, message: &Message, why: Removal, queue: &mut Queue) -> Result<()> {"
        "    queue.count(why.name(), 1);"
        "    Ok(())"
        "}"
    )]
    fn on_remove(&mut self, message: &Message, why: Removal, queue: &mut Queue) -> Result<()> {
        Ok(())
    }

    /// For each message that was there before the interceptor was attached or changed, oldest first: claim its keys,
    /// and set its lane and its ageing.
    #[doc = hook!(
        "fn on_restore(&mut self, message: &Message, queue: &mut Queue) -> Result<()> {"
        "    queue.take_over(message.routing_key(), Until::Removed);"
        "    Ok(())"
        "}"
    )]
    fn on_restore(&mut self, message: &Message, queue: &mut Queue) -> Result<()> {
        Ok(())
    }

    /// After a restart, a failover or a [swap](Destination::was_swapped), or when attached again to state that it left,
    /// before the destination serves: mend state that counted consumers or messages that are gone.
    #[doc = hook!(
        "fn on_recover(&mut self, destination: &mut Destination) -> Result<()> {"
        r#"    destination.state().delete("leader");"#
        "    Ok(())"
        "}"
    )]
    fn on_recover(&mut self, destination: &mut Destination) -> Result<()> {
        Ok(())
    }

    /// Brings one entry of state up from a lower `state_version`. The broker calls it for every entry, while the old
    /// module goes on serving. If any call fails, the old module stays, with its state whole.
    ///
    /// ```
    /// # use sluice_sdk::prelude::*;
    /// # #[derive(Config)] struct Plugin {}
    /// #[interceptor(state_version = 1)]
    /// impl Interceptor for Plugin {
    ///     /// Version 0 kept a count for each sender. This one keeps their bytes too.
    ///     fn on_migrate(&mut self, entry: &OldEntry) -> Result<Migrated> {
    ///         Ok(if entry.starts_with(("sent",)) { entry.with(&(entry.value::<u64>()?, 0_u64)) } else { entry.unchanged() })
    ///     }
    ///
    ///     fn on_revert(&mut self, entry: &OldEntry) -> Result<Migrated> {
    ///         Ok(if entry.starts_with(("sent",)) { entry.with(&entry.value::<(u64, u64)>()?.0) } else { entry.unchanged() })
    ///     }
    /// }
    /// ```
    fn on_migrate(&mut self, entry: &OldEntry) -> Result<Migrated> {
        Err(unwritten("on_migrate", entry))
    }

    /// The way back from [`on_migrate`](Self::on_migrate), when this module is rolled back to one with a lower
    /// `state_version`. Without it, such a rollback must discard the state.
    fn on_revert(&mut self, entry: &OldEntry) -> Result<Migrated> {
        Err(unwritten("on_revert", entry))
    }

    /// A [timer](Destination::set_timer) is due. If the call fails, it is tried again later.
    #[doc = hook!(
        "fn on_timer(&mut self, name: &[u8], destination: &mut Destination) -> Result<()> {"
        r#"    destination.emit(&Message::new(name), "", "alarms");"#
        "    Ok(())"
        "}"
    )]
    fn on_timer(&mut self, name: &[u8], destination: &mut Destination) -> Result<()> {
        Ok(())
    }

    /// The user connects. Only on users.
    #[doc = hook!(
        "fn on_connect(&mut self, client: &Client, user: &mut Destination) -> Result<Permit> {"
        "    Ok(if client.client_id().is_empty() { Permit::Refuse } else { Permit::Pass })"
        "}"
    )]
    fn on_connect(&mut self, client: &Client, user: &mut Destination) -> Result<Permit> {
        Ok(Permit::Pass)
    }

    /// One of the user's connections ended. Only on users.
    #[doc = hook!(
        "fn on_disconnect(&mut self, client: &Client, user: &mut Destination) -> Result<()> {"
        r#"    user.state().put("last-seen", &user.now());"#
        "    Ok(())"
        "}"
    )]
    fn on_disconnect(&mut self, client: &Client, user: &mut Destination) -> Result<()> {
        Ok(())
    }

    /// A queue or an exchange is being made.
    #[doc = hook!(
        "fn on_declare(&mut self, declaration: &Declaration, destination: &mut Destination) -> Result<Permit> {"
        "    Ok(if declaration.is_durable() { Permit::Pass } else { Permit::Refuse })"
        "}"
    )]
    fn on_declare(&mut self, declaration: &Declaration, destination: &mut Destination) -> Result<Permit> {
        Ok(Permit::Pass)
    }

    /// A queue or an exchange is being deleted.
    #[doc = hook!(
        "fn on_delete(&mut self, declaration: &Declaration, destination: &mut Destination) -> Result<Permit> {"
        "    Ok(if destination.depth() == 0 { Permit::Pass } else { Permit::Refuse })"
        "}"
    )]
    fn on_delete(&mut self, declaration: &Declaration, destination: &mut Destination) -> Result<Permit> {
        Ok(Permit::Pass)
    }

    /// A binding is being made. The chains of both its ends run.
    #[doc = hook!(
        "fn on_bind(&mut self, binding: &Binding, destination: &mut Destination) -> Result<Permit> {"
        r##"    Ok(if binding.routing_key() == "#" { Permit::Refuse } else { Permit::Pass })"##
        "}"
    )]
    fn on_bind(&mut self, binding: &Binding, destination: &mut Destination) -> Result<Permit> {
        Ok(Permit::Pass)
    }

    /// A binding is being removed.
    #[doc = hook!(
        "fn on_unbind(&mut self, binding: &Binding, destination: &mut Destination) -> Result<Permit> {"
        r#"    Ok(if binding.destination() == "audit" { Permit::Refuse } else { Permit::Pass })"#
        "}"
    )]
    fn on_unbind(&mut self, binding: &Binding, destination: &mut Destination) -> Result<Permit> {
        Ok(Permit::Pass)
    }

    /// A consumer is starting.
    #[doc = hook!(
        "fn on_subscribe(&mut self, consumer: &Consumer, queue: &mut Queue) -> Result<Permit> {"
        r#"    Ok(if consumer.argument("x-team").is_some() { Permit::Pass } else { Permit::Refuse })"#
        "}"
    )]
    fn on_subscribe(&mut self, consumer: &Consumer, queue: &mut Queue) -> Result<Permit> {
        Ok(Permit::Pass)
    }

    /// A consumer ended.
    #[doc = hook!(
        "fn on_unsubscribe(&mut self, consumer: &Consumer, queue: &mut Queue) -> Result<()> {"
        r#"    queue.log(Level::Info, format!("{} left", consumer.tag()));"#
        "    Ok(())"
        "}"
    )]
    fn on_unsubscribe(&mut self, consumer: &Consumer, queue: &mut Queue) -> Result<()> {
        Ok(())
    }

    /// Someone is about to look at the messages of the queue with this name, without consuming them.
    #[doc = hook!(
        "fn on_browse(&mut self, name: &str, queue: &mut Queue) -> Result<Permit> {"
        r#"    Ok(Permit::Refuse.because("these messages hold personal data"))"#
        "}"
    )]
    fn on_browse(&mut self, name: &str, queue: &mut Queue) -> Result<Permit> {
        Ok(Permit::Pass)
    }

    /// The user commits a transaction. Only on users.
    #[doc = hook!(
        "fn on_commit(&mut self, user: &mut Destination) -> Result<Permit> {"
        r#"    Ok(if user.state().get("frozen") == Some(true) { Permit::Refuse } else { Permit::Pass })"#
        "}"
    )]
    fn on_commit(&mut self, user: &mut Destination) -> Result<Permit> {
        Ok(Permit::Pass)
    }

    /// The user rolled a transaction back, or it was aborted. Only on users.
    #[doc = hook!(
        "fn on_rollback(&mut self, user: &mut Destination) -> Result<()> {"
        r#"    user.count("rollbacks", 1);"#
        "    Ok(())"
        "}"
    )]
    fn on_rollback(&mut self, user: &mut Destination) -> Result<()> {
        Ok(())
    }
}

fn unwritten(hook: &str, entry: &OldEntry) -> Error {
    let (from, to) = (entry.version(), entry.target_version());
    Error::new(format!("the plugin has no `{hook}` to take its state from version {from} to {to}"))
}
