//! A line on standard error for work that takes more than a second.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

pub struct Progress {
    next: Instant,
    /// On a terminal each line takes the place of the last.
    in_place: bool,
}

impl Progress {
    pub fn new() -> Self {
        Self { next: Instant::now() + Duration::from_secs(1), in_place: io::stderr().is_terminal() }
    }

    pub fn show(&mut self, line: impl FnOnce() -> String) {
        if Instant::now() < self.next {
            return;
        }
        let (erase, end, pause_ms) = if self.in_place { ("\r\x1b[K", "", 200) } else { ("", "\n", 5000) };
        self.next = Instant::now() + Duration::from_millis(pause_ms);
        write!(io::stderr(), "{erase}{}{end}", line()).ok();
    }

    /// Makes way for other output.
    pub fn clear(&self) {
        if self.in_place {
            write!(io::stderr(), "\r\x1b[K").ok();
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}
