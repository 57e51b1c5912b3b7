//! Reads the terminal. This is the only place where a [`Typed`] is made.

mod decode;
#[cfg(any(test, feature = "fuzzing"))]
pub mod fuzz;

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use crossterm::event::KeyEvent;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use vouchsafe_broker::Grantor;

use self::decode::{Decoded, Decoder};

/// Bytes that arrive closer together than this may be one escape sequence, or one paste.
const BURST: Duration = Duration::from_millis(25);

/// Proof that a person pressed a key on this terminal.
#[derive(Debug)]
pub struct Typed(());

impl Typed {
    /// `what` is the command or key, for the journal.
    #[expect(clippy::disallowed_methods, reason = "speaks for a keystroke")]
    pub fn into_grantor(self, what: &str) -> Grantor {
        Grantor::keystroke(what)
    }
}

#[derive(Debug)]
pub struct Keystroke {
    event: KeyEvent,
    at: Instant,
}

impl Keystroke {
    pub fn event(&self) -> KeyEvent {
        self.event
    }

    /// When it was read.
    pub fn at(&self) -> Instant {
        self.at
    }

    pub fn into_typed(self) -> Typed {
        Typed(())
    }

    #[cfg(test)]
    pub(crate) fn for_test(event: KeyEvent) -> Self {
        Self { event, at: Instant::now() }
    }
}

#[derive(Debug)]
pub enum Input {
    Key(Keystroke),
    Paste(String),
}

impl Input {
    fn of(decoded: Decoded, at: Instant) -> Self {
        match decoded {
            Decoded::Key(event) => Self::Key(Keystroke { event, at }),
            Decoded::Paste(text) => Self::Paste(text),
        }
    }
}

pub(crate) struct Keyboard {
    decoder: Decoder,
    ready: VecDeque<Input>,
}

impl Keyboard {
    /// The terminal must be in raw mode, with bracketed paste on.
    pub fn open() -> Self {
        let mut keyboard = Self { decoder: Decoder::default(), ready: VecDeque::new() };
        keyboard.distrust_pending();
        keyboard
    }

    /// What arrived while the terminal was not marking pastes cannot be told from one.
    pub fn distrust_pending(&mut self) {
        // A terminal that has gone is reported by the next read.
        while wait(None, Some(Duration::ZERO)).unwrap_or(false) && self.read().is_ok() {}
        self.ready.extend(self.decoder.take_as_paste().map(Input::Paste));
    }

    /// `None` once `wake` is readable or the time is up. A hang-up is an error.
    pub fn next(
        &mut self,
        wake: BorrowedFd<'_>,
        timeout: Option<Duration>,
    ) -> io::Result<Option<Input>> {
        if self.ready.is_empty() && wait(Some(wake), timeout)? {
            let at = Instant::now();
            self.read()?;
            while self.decoder.may_continue() && wait(None, Some(BURST))? {
                self.read()?;
            }
            self.ready.extend(self.decoder.take().into_iter().map(|it| Input::of(it, at)));
        }
        Ok(self.ready.pop_front())
    }

    fn read(&mut self) -> io::Result<()> {
        let mut bytes = [0; 16 << 10];
        match rustix::io::retry_on_intr(|| rustix::io::read(io::stdin(), &mut bytes))? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            length => self.decoder.push(&bytes[..length]),
        }
        Ok(())
    }
}

/// Whether the terminal has something to read.
fn wait(wake: Option<BorrowedFd<'_>>, timeout: Option<Duration>) -> io::Result<bool> {
    let stdin = io::stdin();
    let watched = [stdin.as_fd()].into_iter().chain(wake);
    let mut fds: Vec<_> = watched.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    rustix::io::retry_on_intr(|| poll(&mut fds, timeout.as_ref()))?;
    Ok(!fds[0].revents().is_empty())
}

/// Keeps a key that was meant for the editor from answering a question that has just appeared.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Arming(Instant);

impl Arming {
    const PAUSE: Duration = Duration::from_millis(600);

    /// Starts the wait for a pause in typing.
    pub fn new(now: Instant) -> Self {
        Self(now + Self::PAUSE)
    }

    pub fn is_armed(self, now: Instant) -> bool {
        now >= self.0
    }

    pub fn armed_at(self) -> Instant {
        self.0
    }
}
