//! Runs a workload: prepares the queues, drives the workers, and sums up.

mod consumer;
mod links;
mod producer;
mod run;
mod worker;

use crate::client::{Client, PATIENCE, Target};
use crate::report::Usage;
use crate::workload::{DEFAULT_MESSAGES, OWN_QUEUE};
use crate::{Counts, Latency, Mode, Protocol, Report, Workload};
use anyhow::{Context, ensure};
use consumer::Consumer;
use mio::Waker;
use producer::Producer;
use run::{Latencies, Run};
use sluice_message::Table;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;
use worker::{Role, Worker};

/// Once all is sent, this long with no delivery means that the rest will not come.
const QUIET: Duration = Duration::from_secs(5);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

/// `progress` hears the time and the counts each second.
pub fn measure(workload: &Workload, progress: impl FnMut(Duration, Counts)) -> anyhow::Result<Report> {
    let target = Target::parse(&workload.url, &workload.tls)?;
    let mut client = Client::connect(&target)?;
    let messages = prepare_queues(&mut client, workload)?;
    let (mut workers, wakers) = connect_workers(&target, workload)?;

    let processes = [Some(std::process::id()), workload.pid];
    let usages = || processes.map(|pid| pid.and_then(Usage::of));
    let before = usages();
    ensure!(workload.pid.is_none() || before[1].is_some(), "cannot read the usage of the process that --pid names");
    let run = Run::start(workload, messages);
    let latencies = drive(&run, &mut workers, &wakers, progress)?;
    let report = sum_up(&run, &latencies, before, usages());

    workers.into_iter().try_for_each(|worker| worker.finish(workload.protocol))?;
    if workload.queue == OWN_QUEUE && workload.mode != Mode::Fill && !workload.keep {
        run.queues.iter().try_for_each(|queue| client.delete(queue))?;
    }
    client.close()?;
    Ok(report)
}

/// Returns how many messages the run is to move.
fn prepare_queues(client: &mut Client, workload: &Workload) -> anyhow::Result<u64> {
    let arguments = Table::from_iter(workload.arguments.iter().cloned());
    let sends = workload.mode != Mode::Drain;
    let mut waiting = 0;
    for queue in workload.queue_names() {
        if sends && workload.queue == OWN_QUEUE {
            client.delete(&queue)?;
        }
        let depth = client.declare(&queue, sends.then_some(&arguments));
        let depth = depth.with_context(|| format!("cannot use the queue {queue:?}"))?;
        let is_safe = depth == 0 || workload.mode != Mode::Flow;
        ensure!(is_safe, "the queue {queue:?} is not empty, and the run would consume its messages");
        waiting += u64::from(depth);
    }
    let messages = workload.messages.unwrap_or(if sends { DEFAULT_MESSAGES } else { waiting });
    ensure!(messages > 0, "there is nothing to drain: run with --mode fill first");
    Ok(messages)
}

fn connect_workers(target: &Target, workload: &Workload) -> anyhow::Result<(Vec<Worker>, Vec<Waker>)> {
    let producers = if workload.mode == Mode::Drain { 0 } else { workload.producers };
    let consumers = if workload.mode == Mode::Fill { 0 } else { workload.consumers };
    let threads = workload.threads.min(producers + consumers);
    let (mut workers, wakers): (Vec<_>, _) = (0..threads).map(|_| Worker::new()).collect::<Result<_, _>>()?;
    for index in 0..consumers + producers {
        let (mut client, window) = match workload.protocol {
            Protocol::Amqp091 => (Client::connect(target)?, None),
            Protocol::Amqp10 => Client::connect_amqp10(target).map(|(client, window)| (client, Some(window)))?,
        };
        let role = match index.checked_sub(consumers) {
            None => Role::Consumer(Consumer::new(&mut client, workload, index)?),
            Some(index) => Role::Producer(Producer::new(&mut client, window, workload, index)?),
        };
        workers[(index % threads) as usize].add(client, role)?;
    }
    Ok((workers, wakers))
}

fn drive(
    run: &Run,
    workers: &mut [Worker],
    wakers: &[Waker],
    progress: impl FnMut(Duration, Counts),
) -> anyhow::Result<Latencies> {
    let wake_all = || wakers.iter().for_each(|waker| waker.wake().expect("the workers' polls are open"));
    let watcher = thread::current();
    let call_off = || {
        run.is_over.store(true, Relaxed);
        wake_all();
        watcher.unpark();
    };
    thread::scope(|scope| {
        let work = |worker: &mut Worker| (worker.work(run), call_off()).0;
        let threads: Vec<_> = workers.iter_mut().map(|worker| scope.spawn(move || work(worker))).collect();
        if run.workload.mode != Mode::Drain {
            scope.spawn(|| keep_pace(run, wake_all));
        }
        let watched = watch(run, progress);
        call_off();
        let mut all = Latencies::new();
        for thread in threads {
            let latencies = thread.join().expect("a worker does not panic")?;
            all.confirm += latencies.confirm;
            all.delivery += latencies.delivery;
        }
        watched.map(|()| all)
    })
}

/// Wakes the workers as messages fall due. A poll's own timeout counts in whole milliseconds, which is too coarse.
fn keep_pace(run: &Run, wake_all: impl Fn()) {
    let mut serial = 0;
    while let Some(due_ns) = run.due_ns(serial).filter(|_| serial < run.messages && !run.is_over.load(Relaxed)) {
        thread::sleep(Duration::from_nanos(due_ns.saturating_sub(run.now_ns())));
        let now_ns = run.now_ns();
        while serial < run.messages && run.due_ns(serial) <= Some(now_ns) {
            serial += 1;
        }
        wake_all();
    }
}

/// Returns when the workers are done, or when nothing more is coming.
fn watch(run: &Run, mut progress: impl FnMut(Duration, Counts)) -> anyhow::Result<()> {
    loop {
        thread::park_timeout(PROGRESS_INTERVAL);
        let now = Duration::from_nanos(run.now_ns());
        let silence = now.saturating_sub(Duration::from_nanos(run.last_event_ns.load(Relaxed)));
        if run.is_over.load(Relaxed) || (run.has_sent_all() && silence > QUIET) {
            return Ok(());
        }
        ensure!(silence < PATIENCE, "the broker has been silent for {PATIENCE:?}, after {}", run.counts());
        progress(now, run.counts());
    }
}

/// The usages are the generator's and the broker's.
fn sum_up(run: &Run, latencies: &Latencies, before: [Option<Usage>; 2], after: [Option<Usage>; 2]) -> Report {
    let (counts, seconds) = (run.counts(), run.last_event_ns.load(Relaxed) as f64 / 1e9);
    let moved = if run.workload.mode == Mode::Drain { counts.received } else { counts.confirmed } as f64;
    let cpu_us = |process: usize| {
        let used = after[process]?.cpu.saturating_sub(before[process]?.cpu);
        (moved > 0.0).then(|| used.as_secs_f64() * 1e6 / moved)
    };
    Report {
        messages_per_second: if moved > 0.0 { moved / seconds } else { 0.0 },
        seconds,
        counts,
        missing: run.missing(),
        confirm_ms: Latency::of(&latencies.confirm),
        delivery_ms: Latency::of(&latencies.delivery),
        generator_cpu_us_per_message: cpu_us(0),
        broker_cpu_us_per_message: cpu_us(1),
        broker_memory_mib: after[1].map(|usage| usage.memory_bytes as f64 / f64::from(1 << 20)),
    }
}
