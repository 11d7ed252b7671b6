//! The threads that all of a node's engines share.

use std::{io, time::Instant};
use tokio::runtime::{Builder, Handle, Runtime};

/// Plugins run on these stacks.
const STACK_BYTES: usize = 4 << 20;
/// Out of reach, since an engine that waited for a thread would wait for another vhost's disk.
const MAX_THREADS: usize = 1 << 20;

pub(crate) struct Pool {
    /// Only its blocking threads are used. `None` once it is dropped.
    threads: Option<Runtime>,
    timers: Handle,
}

impl Pool {
    /// Call it on the broker's runtime, which keeps the time.
    pub(crate) fn new() -> io::Result<Self> {
        let mut builder = Builder::new_current_thread();
        builder.thread_name("engine").thread_stack_size(STACK_BYTES).max_blocking_threads(MAX_THREADS);
        Ok(Self { threads: Some(builder.build()?), timers: Handle::current() })
    }

    /// On a thread of its own.
    pub(super) fn run(&self, work: impl FnOnce() + Send + 'static) {
        if let Some(threads) = &self.threads {
            threads.spawn_blocking(work);
        }
    }

    /// `wake` must not block.
    pub(super) fn at(&self, time: Instant, wake: impl FnOnce() + Send + 'static) {
        self.timers.spawn(async move {
            tokio::time::sleep_until(time.into()).await;
            wake();
        });
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // A runtime that is simply dropped waits for its threads, and this may be one of them.
        self.threads.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
