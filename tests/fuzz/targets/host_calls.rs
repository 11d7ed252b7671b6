//! A plugin that makes any host calls in any hook, while a client works. The engine must not panic, and must be able
//! to recover from the log that it wrote.
#![no_main]

use libfuzzer_sys::arbitrary::{Arbitrary, Unstructured};
use sluice_abi::{Fact, Field, Hook, Host, Level, Number, Placement, Reach, Stop, Until, Verdict};
use sluice_engine::*;
use sluice_fuzz::Rig;
use sluice_message::{Message, Table};
use std::sync::{Arc, LazyLock, Mutex};

const NOW: u64 = 1 << 40;
const NAMES: [&str; 4] = ["a", "b", "", "amq.fanout"];

/// A host call: which one, and what its arguments are drawn from.
#[derive(Clone, Debug)]
struct Call(u8, [u8; 3], Vec<u8>);

/// The calls of each hook that is yet to run, from the back.
#[derive(Clone)]
struct Script(Arc<Mutex<Vec<Vec<Call>>>>);

impl Module for Script {
    fn manifest(&self) -> &Manifest {
        static MANIFEST: LazyLock<Manifest> = LazyLock::new(|| {
            let hooks = Hook::ALL.iter().map(|hook| hook.name().into()).collect();
            Manifest { abi: 1, name: "script".into(), hooks, ..Manifest::default() }
        });
        &MANIFEST
    }

    fn digest(&self) -> &str {
        "script"
    }

    fn instantiate(&self, _: &Limits) -> Result<Box<dyn Guest>, String> {
        Ok(Box::new(self.clone()))
    }
}

impl Guest for Script {
    fn call(&mut self, export: Export, _: u32, _: u64, host: &mut dyn Host) -> CallResult {
        let calls = matches!(export, Export::Hook(_)).then(|| self.0.lock().unwrap().pop()).flatten();
        let stopped = calls.unwrap_or_default().iter().try_for_each(|call| make(call, host)).is_err();
        CallResult { trap: stopped.then(|| "stopped".into()), ..CallResult::default() }
    }
}

fn pick<T: Copy>(all: &[T], choice: u8) -> T {
    all[usize::from(choice) % all.len()]
}

fn make(&Call(which, [a, b, c], ref bytes): &Call, host: &mut dyn Host) -> Result<(), Stop> {
    let number = pick(&[0, 1, 2, 3, 5, 1000, NOW as i64, NOW as i64 + 500, i64::MAX, i64::MIN, -1], b);
    let (name, handle, id) = (pick(&NAMES, c).as_bytes(), u32::from(c % 4), number as u64);
    match which % 37 {
        0 => Ok(host.number(pick(Number::ALL, a))).map(drop),
        1 => host.fact(pick(Fact::ALL, a)).map(drop),
        2 => host.decide(pick(Verdict::ALL, a), number),
        3 => host.reason(bytes),
        4 => {
            host.fail(name, bytes);
            host.log(pick(Level::ALL, a), bytes);
            host.random(&mut bytes.clone());
            Ok(())
        }
        5 => host.place(pick(Placement::ALL, a), number),
        6 => host.choose(handle),
        7 => host.message_get(handle, pick(Field::ALL, a), bytes).map(drop),
        8 => host.message_set(handle, pick(Field::ALL, a), pick(&NAMES, b).as_bytes(), bytes),
        9 => host.message_body(handle).map(drop),
        10 => host.message_set_body(handle, bytes),
        11 => host.message_new().map(drop),
        12 => host.message_copy(handle).map(drop),
        13 => host.emit(handle, pick(&NAMES, a).as_bytes(), pick(&NAMES, b).as_bytes()),
        14 | 15 => host.key_claim(name, pick(Until::ALL, a), id, u64::from(a / 64)).map(drop),
        16 => host.key_holder(name).map(drop),
        17 => host.key_release(name),
        18 => host.state_get(name).map(drop),
        19 => host.state_put(name, bytes, id),
        20 => host.state_delete(name),
        21 => host.state_next(name, bytes).map(drop),
        22 => host.timer_set(name, number),
        23 => host.timer_cancel(name),
        24 => host.queue_next(id).and_then(|_| host.queue_read(id)).map(drop),
        25 => host.queue_remove(id, a % 2 == 0).map(drop),
        26 => host.queue_reorder(u64::from(c % 6), pick(Placement::ALL, a), number).map(drop),
        27 => host.queue_release(id).map(drop),
        28 => host.queue_reoffer(),
        29 => host.queue_reoffer_key(name),
        30 => host.lane(name),
        31 => host.defer(pick(Reach::ALL, a), name),
        32 => host.keep(a % 2 == 0),
        33 => host.queue_rewrite(u64::from(a % 6), handle).map(drop),
        34 => host.queue_merge(u64::from(a % 6), u64::from(c % 6)).map(drop),
        35 => host.queue_is_pinned(id).map(drop),
        _ => host.count(bytes, id),
    }
}

fn declaration(name: &str) -> Request {
    let arguments = Table::new().with("x-dead-letter-exchange", "amq.fanout").with("x-max-length", 6);
    Request::DeclareQueue(QueueSpec { name: name.into(), durable: true, arguments, ..QueueSpec::default() }.into())
}

fn request(choice: u8) -> Request {
    let (queue, variant) = (NAMES[usize::from(choice >> 7)].to_owned(), choice >> 4 & 7);
    let mut message = Message::new(if variant == 0 { "amq.fanout" } else { "" }, &queue, "body").unwrap();
    message.set_persistent(variant != 1);
    let publish = Publish { message, mandatory: false, confirm: false };
    let settle = |outcome| Request::Settle(Settle { tag: DeliveryTag(0), multiple: true, outcome });
    match choice % 16 {
        0..4 => Request::Publish(publish),
        4 | 5 => Request::Get { queue, auto_ack: variant == 0 },
        6 | 7 => settle(pick(&[Outcome::Ack, Outcome::Reject, Outcome::Requeue], variant)),
        8 => Request::AddStep(0, Step::Publish(publish).into()),
        9 => Request::Commit(0),
        10 => Request::Subscribe(
            Subscribe { key: ConsumerKey(variant.into()), queue, prefetch: 2, ..Default::default() }.into(),
        ),
        11 => Request::Purge(queue),
        12 => Request::DeleteQueue { name: queue, if_unused: false, if_empty: false },
        13 => declaration(&queue),
        14 => {
            let (source, destination) = ("amq.fanout".into(), Destination::Queue(queue));
            Request::Bind(Binding { source, destination, routing_key: String::new(), arguments: Table::new() }.into())
        }
        _ => Request::Close,
    }
}

impl<'a> Arbitrary<'a> for Call {
    fn arbitrary(input: &mut Unstructured<'a>) -> libfuzzer_sys::arbitrary::Result<Self> {
        Ok(Self(input.arbitrary()?, input.arbitrary()?, input.arbitrary()?))
    }
}

libfuzzer_sys::fuzz_target!(|input: (u8, Vec<u8>, Vec<Vec<Call>>)| {
    let (settings, steps, calls) = input;
    let script = Script(Arc::default());
    let all = || vec!["*".to_owned()];
    let attachments = [Attach::Queues(all()), Attach::Queues(all()), Attach::Exchanges(all()), Attach::Users(all())];
    let chosen = attachments.into_iter().enumerate().filter(|(index, _)| *index == 0 || settings >> index & 1 == 1);
    let chain = Vec::from_iter(chosen.map(|(index, attach)| InterceptorSpec {
        on_failure: pick(&[OnFailure::Refuse, OnFailure::Park, OnFailure::Skip], settings >> 4),
        observe: index == 1 && settings & 1 == 1,
        emit_to: all(),
        ..InterceptorSpec::new(format!("script-{index}"), Arc::new(script.clone()), attach)
    }));
    let options = Options { cache_bytes: if settings < 128 { 1 << 20 } else { 0 }, ..Options::default() };
    let mut rig = Rig::new(Recovery::new(options.clone()).finish(chain.clone(), NOW).unwrap());
    NAMES[..2].iter().for_each(|name| drop(rig.request(declaration(name))));
    *script.0.lock().unwrap() = calls;
    for (time, step) in (NOW..).step_by(200).zip(steps) {
        rig.engine.set_time(time);
        rig.request(request(step));
    }
    rig.run(Command::Disconnect);
    let mut recovery = Recovery::new(options);
    rig.log.iter().for_each(|records| recovery.apply(records).unwrap());
    Rig::new(recovery.finish(chain, NOW).unwrap());
});
