//! Functions that the linker takes in place of the C library's. Outside the simulation they call those.
//!
//! Rust's standard library, tokio and parking_lot make all their threads, waits and readings of a clock through these.

use super::real::{self, real};
use super::scheduler::{self, Clocks, Futex, Process, current};
use libc::{c_int, c_long, c_uint, c_void, clockid_t, pthread_attr_t, pthread_t, timespec};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::{collections::BTreeSet, sync::Mutex, time::Duration};

type Routine = extern "C" fn(*mut c_void) -> *mut c_void;
type Create = unsafe extern "C" fn(*mut pthread_t, *const pthread_attr_t, Routine, *mut c_void) -> c_int;

/// Runs `work` as the simulation's first thread, which must end the real process.
pub fn start(seed: u64, work: impl FnOnce() + Send + 'static) {
    scheduler::seed(seed);
    let process = Process::new(None, Clocks { rate_percent: 100, monotonic: Duration::ZERO, wall: Duration::ZERO });
    let gate = scheduler::admit(process);
    gate.open();
    // A new thread, as this one has drawn the keys of its hash maps from the real system.
    let first = std::thread::spawn(move || {
        scheduler::enter(gate, process);
        work();
    });
    first.join().ok();
}

/// The threads whose routines have returned, and that nobody has joined.
static ENDED: Mutex<BTreeSet<pthread_t>> = Mutex::new(BTreeSet::new());

struct Start {
    gate: &'static real::Gate,
    process: Process,
    routine: Routine,
    argument: *mut c_void,
}

extern "C" fn run_thread(start: *mut c_void) -> *mut c_void {
    // SAFETY: `pthread_create` made the box for this thread alone.
    let Start { gate, process, routine, argument } = *unsafe { Box::from_raw(start.cast::<Start>()) };
    scheduler::enter(gate, process);
    routine(argument);
    // SAFETY: it has no conditions.
    ENDED.lock().unwrap().insert(unsafe { libc::pthread_self() });
    scheduler::leave()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: *mut pthread_t,
    attributes: *const pthread_attr_t,
    mut routine: Routine,
    mut argument: *mut c_void,
) -> c_int {
    if let Some(process) = current() {
        argument =
            Box::into_raw(Box::new(Start { gate: scheduler::admit(process), process, routine, argument })).cast();
        routine = run_thread;
    }
    // SAFETY: that is its type, and the routine gets the argument that it expects.
    let error = unsafe { real!(c"pthread_create" as Create)(thread, attributes, routine, argument) };
    assert!(error == 0 || current().is_none(), "the machine has no room for another thread");
    error
}

/// A simulated thread never exits, and has no result. Rust's own joins ask for none.
#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_join(thread: pthread_t, result: *mut *mut c_void) -> c_int {
    if current().is_some() {
        while !ENDED.lock().unwrap().remove(&thread) {
            scheduler::sleep(Duration::from_millis(1));
        }
        return 0;
    }
    // SAFETY: that is its type, and these are the caller's arguments.
    unsafe { real!(c"pthread_join" as unsafe extern "C" fn(pthread_t, *mut *mut c_void) -> c_int)(thread, result) }
}

/// The real one is variadic. On Linux, whole numbers are passed to such a function as to this one.
#[unsafe(no_mangle)]
unsafe extern "C" fn syscall(number: c_long, a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> c_long {
    use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};
    // SAFETY: each gets the caller's arguments, with the types that the kernel gives them.
    unsafe {
        match number {
            libc::SYS_futex if current().is_some() => {
                let word = AtomicU32::from_ptr(with_exposed_provenance_mut(a));
                futex(word, b as c_int, c as u32, with_exposed_provenance(d))
            }
            libc::SYS_getrandom => getrandom(with_exposed_provenance_mut(a), b, c as c_uint) as c_long,
            _ => real::syscall(number, [a, b, c, d, e, f]),
        }
    }
}

/// # Safety
/// For a wait, `timeout` must be null or valid.
unsafe fn futex(word: &AtomicU32, operation: c_int, value: u32, timeout: *const timespec) -> c_long {
    let (address, operation) = (word.as_ptr().addr(), operation & !libc::FUTEX_PRIVATE_FLAG);
    // parking_lot gives a span, and the standard library a time.
    let is_relative = match operation {
        libc::FUTEX_WAKE => return scheduler::wake(address, value as usize) as c_long,
        libc::FUTEX_WAIT => true,
        libc::FUTEX_WAIT_BITSET => false,
        _ => unimplemented!("the futex operation {operation} is not simulated"),
    };
    // SAFETY: the caller vouches for it.
    let timeout = unsafe { timeout.as_ref() }.map(duration);
    let timeout = timeout.map(|it| if is_relative { it } else { it.saturating_sub(scheduler::clocks().monotonic) });
    let error = match word.load(Relaxed) == value {
        false => libc::EAGAIN,
        true if scheduler::wait(Futex { address, hands_over: is_relative }, timeout) => return 0,
        true => libc::ETIMEDOUT,
    };
    // SAFETY: each thread has an `errno`.
    unsafe { *libc::__errno_location() = error };
    -1
}

fn duration(time: &timespec) -> Duration {
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(clock: clockid_t, out: *mut timespec) -> c_int {
    if current().is_none() {
        // SAFETY: that is its type, and these are the caller's arguments.
        return unsafe {
            real!(c"clock_gettime" as unsafe extern "C" fn(clockid_t, *mut timespec) -> c_int)(clock, out)
        };
    }
    let clocks = scheduler::clocks();
    let time = if clock == libc::CLOCK_REALTIME { clocks.wall } else { clocks.monotonic };
    // SAFETY: the caller gives room for it.
    unsafe { out.write(timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos().into() }) };
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clock_nanosleep(
    clock: clockid_t,
    flags: c_int,
    time: *const timespec,
    left: *mut timespec,
) -> c_int {
    type Sleep = unsafe extern "C" fn(clockid_t, c_int, *const timespec, *mut timespec) -> c_int;
    if current().is_none() {
        // SAFETY: that is its type, and these are the caller's arguments.
        return unsafe { real!(c"clock_nanosleep" as Sleep)(clock, flags, time, left) };
    }
    let past = if flags == libc::TIMER_ABSTIME { scheduler::clocks().monotonic } else { Duration::ZERO };
    // SAFETY: the caller gives a time.
    scheduler::sleep(duration(unsafe { &*time }).saturating_sub(past));
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nanosleep(span: *const timespec, left: *mut timespec) -> c_int {
    // SAFETY: these are the caller's arguments.
    match unsafe { clock_nanosleep(libc::CLOCK_MONOTONIC, 0, span, left) } {
        0 => 0,
        error => {
            // SAFETY: each thread has an `errno`.
            unsafe { *libc::__errno_location() = error };
            -1
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn sched_yield() -> c_int {
    if current().is_none() {
        // SAFETY: it takes no arguments.
        return unsafe { real::syscall(libc::SYS_sched_yield, [0; 6]) } as c_int;
    }
    scheduler::sleep(Duration::from_micros(10));
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn getrandom(out: *mut u8, length: usize, flags: c_uint) -> isize {
    if current().is_none() || length == 0 {
        let arguments = [out.expose_provenance(), length, flags as usize, 0, 0, 0];
        // SAFETY: these are the caller's arguments.
        return unsafe { real::syscall(libc::SYS_getrandom, arguments) } as isize;
    }
    let mut random = scheduler::random();
    // SAFETY: the caller gives room for that many bytes.
    (0..length).for_each(|place| unsafe { out.add(place).write(random.u8(..)) });
    length as isize
}

/// For folders, and files other than stores. They are real, so only the time that it takes is simulated.
#[unsafe(no_mangle)]
extern "C" fn fsync(file: c_int) -> c_int {
    if current().is_none() {
        // SAFETY: it takes no pointer.
        return unsafe { real::syscall(libc::SYS_fsync, [file as usize, 0, 0, 0, 0, 0]) } as c_int;
    }
    scheduler::sleep(Duration::from_millis(1));
    0
}

/// A simulated process that has ended closes no file, so its locks would stay.
#[unsafe(no_mangle)]
extern "C" fn flock(file: c_int, operation: c_int) -> c_int {
    match current() {
        Some(_) => 0,
        // SAFETY: it takes no pointer.
        None => unsafe { real::syscall(libc::SYS_flock, [file as usize, operation as usize, 0, 0, 0, 0]) as c_int },
    }
}
