//! A real process for each seed, so that no seed meets what an earlier one left in a static, or its threads.

use std::io::{self, PipeWriter, Read};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};

/// A seed that takes this much is caught in a loop.
const MOST_CPU_SECONDS: u64 = 300;

/// hashbrown seeds its maps from the addresses of code and stacks. So this starts the program again without their
/// randomisation, where the system allows that. Call it before any thread starts.
pub fn fix_addresses() {
    // SAFETY: none of these takes a pointer.
    let was_random = unsafe {
        // One heap, which keeps its pages, is faster here too.
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_MAX, 0);
        libc::mallopt(libc::M_TRIM_THRESHOLD, i32::MAX);
        libc::mallopt(libc::M_TOP_PAD, 16 << 20);
        let persona = libc::personality(0xffff_ffff);
        persona & libc::ADDR_NO_RANDOMIZE == 0 && libc::personality((persona | libc::ADDR_NO_RANDOMIZE) as _) >= 0
    };
    if was_random && let Ok(program) = std::env::current_exe() {
        drop(Command::new(program).args(std::env::args_os().skip(1)).exec());
    }
    // The first map seeds all others, and the main thread's stack moves with the length of the command line.
    std::thread::spawn(|| drop(hashbrown::HashSet::<u8>::new())).join().ok();
}

/// Returns what `work` wrote, and how its process ended.
pub fn forked(work: impl FnOnce(PipeWriter)) -> io::Result<(Vec<u8>, ExitStatus)> {
    let (mut reader, writer) = io::pipe()?;
    // SAFETY: the only other threads are the plugin compiler's. They are idle, and the child uses nothing of theirs.
    let child = unsafe { libc::fork() };
    if child < 0 {
        return Err(io::Error::last_os_error());
    }
    if child == 0 {
        tune();
        work(writer);
        exit();
    }
    drop(writer);
    let (mut written, mut status) = (Vec::new(), 0);
    reader.read_to_end(&mut written)?;
    // SAFETY: there is room for the status.
    unsafe { libc::waitpid(child, &mut status, 0) };
    Ok((written, ExitStatus::from_raw(status)))
}

/// Ends the process, with no destructor.
pub fn exit() -> ! {
    // SAFETY: it has no conditions.
    unsafe { libc::_exit(0) }
}

/// Threads that take turns are several times as fast on one core.
fn tune() {
    // SAFETY: an empty set is all zeros, and each pointer is to a value that lives.
    unsafe {
        let mut cores: libc::cpu_set_t = std::mem::zeroed();
        libc::CPU_SET(libc::sched_getcpu().max(0) as usize, &mut cores);
        libc::sched_setaffinity(0, size_of_val(&cores), &cores);
        libc::setrlimit(libc::RLIMIT_CPU, &libc::rlimit { rlim_cur: MOST_CPU_SECONDS, rlim_max: MOST_CPU_SECONDS });
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
    }
}
