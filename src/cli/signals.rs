//! Ending work cleanly on a signal.

use std::io;

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// From here on, these signals wait for [`Caught::on_first`].
pub fn catch() -> io::Result<Caught> {
    Signals::new([SIGINT, SIGTERM, SIGHUP]).map(Caught)
}

pub struct Caught(Signals);

impl Caught {
    /// A second signal ends the program, and with it the sandbox.
    pub fn on_first(mut self, stop: impl FnOnce() + Send + 'static) {
        std::thread::spawn(move || {
            let mut received = self.0.forever();
            received.next();
            stop();
            if let Some(signal) = received.next() {
                let _ = signal_hook::low_level::emulate_default_handler(signal);
            }
        });
    }
}
