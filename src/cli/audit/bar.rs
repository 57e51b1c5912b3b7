//! The progress bar of `audit verify`.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use vouchsafe_broker::journal::Progress;

/// A shorter journal is done before a bar could be seen.
const WORTH_A_BAR: u64 = 16 << 20;
const WIDTH: usize = 20;
const HIDDEN: u64 = u64::MAX;

/// Holds the percentage that is on the screen.
#[derive(Debug)]
pub struct Bar(AtomicU64);

impl Bar {
    pub fn on_a_terminal() -> Option<Arc<dyn Progress>> {
        io::stderr().is_terminal().then(|| Arc::new(Self(AtomicU64::new(HIDDEN))) as _)
    }
}

impl Progress for Bar {
    fn reached(&self, read: u64, length: u64) {
        if length < WORTH_A_BAR {
            return;
        }
        let percent = read / length.div_ceil(100);
        if self.0.swap(percent, Ordering::Relaxed) != percent {
            let done = "#".repeat(percent as usize * WIDTH / 100);
            draw(&format!("Verifying [{done:WIDTH$}] {percent:2}%"));
        }
    }

    fn ended(&self) {
        if self.0.swap(HIDDEN, Ordering::Relaxed) != HIDDEN {
            draw("");
        }
    }
}

fn draw(line: &str) {
    let _ = io::stderr().write_all(format!("\r{line}\x1b[K").as_bytes());
}
