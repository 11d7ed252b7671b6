//! An open AMQP 1.0 connection on a real engine, from the client's frames to the broker's.
#![no_main]

use sluice_amqp10::limits::FRAME_MIN;
use sluice_amqp10::wire::{Frame, Performative, Writer, code, put_frame};
use sluice_engine::{Options, QueueSpec, Recovery, Request};
use sluice_fuzz::Rig;

/// A session whose links send to `q`, receive from it, coordinate, relay, and go to and from `/management`.
fn opening() -> Vec<u8> {
    let mut bytes = Vec::new();
    put_frame(&mut bytes, 0, code::BEGIN, |begin| _ = begin.null().uint(0).uint(4).uint(4), &[]);
    let (queue, management) = ("/queues/q", "/management");
    let links = [
        (code::TARGET, queue),
        (code::SOURCE, queue),
        (code::COORDINATOR, ""),
        (code::TARGET, ""),
        (code::TARGET, management),
        (code::SOURCE, management),
    ];
    for ((kind, address), handle) in links.into_iter().zip(0..) {
        let fields = |attach: &mut Writer| {
            attach.string("link").uint(handle).bool(kind == code::SOURCE).nulls(2 + usize::from(kind != code::SOURCE));
            attach.described(kind).list(|terminus| _ = terminus.string(address));
        };
        put_frame(&mut bytes, 0, code::ATTACH, fields, &[]);
    }
    bytes
}

// A frame is a performative, its fields and a payload, without the sizes that a fuzzer would rarely get right. A field
// is a small number, a flag, null, or any bytes.
libfuzzer_sys::fuzz_target!(|input: (u8, Vec<(u8, Vec<(u8, &[u8])>, &[u8])>, &[u8])| {
    let (size, frames, tail) = input;
    let mut bytes = opening();
    for (kind, fields, payload) in frames {
        let put = |list: &mut Writer, &(choice, encoded): &(u8, &[u8])| match choice % 4 {
            0 => _ = list.uint((choice / 4 % 8).into()),
            1 => _ = list.bool(choice > 127),
            2 => _ = list.null(),
            _ => _ = list.encoded(encoded),
        };
        let fill = |list: &mut Writer| fields.iter().for_each(|field| put(list, field));
        put_frame(&mut bytes, (kind / 240).into(), code::BEGIN + kind % 8, fill, &[payload]);
    }
    bytes.extend(tail);

    let mut rig = Rig::new(Recovery::new(Options::default()).finish(Vec::new(), 1).unwrap());
    rig.request(Request::DeclareQueue(QueueSpec { name: "q".into(), ..QueueSpec::default() }.into()));
    rig.request(Request::Close);
    let answers = sluice_amqp10::offline::converse(bytes.chunks(usize::from(size) + 1), |commands| {
        commands.into_iter().flat_map(|command| rig.run_for_sessions(command)).collect()
    });
    let mut rest = &answers[..];
    while !rest.is_empty() {
        Performative::parse(Frame::take(&mut rest, FRAME_MIN).unwrap().unwrap().body).unwrap();
    }
});
