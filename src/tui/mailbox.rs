//! Everything that wakes the interface, other than a key.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use nix::sys::eventfd::{EfdFlags, EventFd};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGWINCH};
use signal_hook::iterator::Signals;

use super::draw::restore_terminal;
use super::setup::Found;
use crate::session::{Event, Sink};

pub enum Mail {
    Session(Event),
    Daemon(crate::daemon::Notice),
    Resized,
    /// Ctrl-C, while the terminal is lent.
    Interrupt,
    Suspend,
    /// The program was asked to end.
    Terminate,
    Models(Result<Vec<String>, String>),
    Servers(Vec<Found>),
    Probed(super::connections::Probed),
    Login(super::login::News),
    /// The list of files for `@` completion has been refreshed.
    Files(Vec<String>),
    Trial(Box<crate::views::audit::Trial>),
    Retention(crate::session::Notice),
    Warning(String),
}

#[derive(Clone)]
pub struct Post {
    sender: Sender<Mail>,
    bell: Arc<EventFd>,
}

impl Post {
    pub fn send(&self, mail: Mail) {
        // Neither fails while the interface is there to read it.
        let _ = self.sender.send(mail);
        let _ = self.bell.write(1);
    }

    pub fn sink(&self) -> Sink {
        let post = self.clone();
        Arc::new(move |event| post.send(Mail::Session(event)))
    }

    /// Does slow work on a thread of its own, and posts the result.
    pub fn later(&self, work: impl FnOnce() -> Option<Mail> + Send + 'static) {
        let post = self.clone();
        std::thread::spawn(move || work().map(|mail| post.send(mail)));
    }
}

pub struct Mailbox {
    pub post: Post,
    receiver: Receiver<Mail>,
}

impl Mailbox {
    pub fn open() -> io::Result<Self> {
        let (sender, receiver) = channel();
        let bell = Arc::new(EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?);
        let post = Post { sender, bell };
        let mut signals = Signals::new([SIGWINCH, SIGTERM, SIGHUP, SIGINT, SIGQUIT, SIGTSTP])?;
        let from_signals = post.clone();
        std::thread::spawn(move || {
            let mut ending = false;
            for signal in signals.forever() {
                match signal {
                    SIGWINCH => from_signals.send(Mail::Resized),
                    SIGTSTP => from_signals.send(Mail::Suspend),
                    // In raw mode no key sends these. While an editor or a `!` line has the
                    // terminal, they are meant for that program.
                    SIGINT | SIGQUIT
                        if !crossterm::terminal::is_raw_mode_enabled().unwrap_or(true) =>
                    {
                        from_signals.send(Mail::Interrupt)
                    }
                    _ if std::mem::replace(&mut ending, true) => {
                        restore_terminal();
                        let _ = signal_hook::low_level::emulate_default_handler(signal);
                    }
                    _ => from_signals.send(Mail::Terminate),
                }
            }
        });
        Ok(Self { post, receiver })
    }

    /// Readable when there is mail.
    pub fn bell(&self) -> BorrowedFd<'_> {
        self.post.bell.as_fd()
    }

    pub fn take_all(&self) -> Vec<Mail> {
        // Silenced first, so that mail that comes meanwhile rings it again.
        let _ = self.post.bell.read();
        self.receiver.try_iter().collect()
    }

    /// Drops the events of a session that failed as it opened, or they would pass for those of the
    /// one that goes on.
    pub fn drop_unopened(&self) {
        let mut opened = false;
        for mail in self.take_all() {
            opened |= matches!(mail, Mail::Session(Event::Opened(..)));
            if !(opened && matches!(mail, Mail::Session(_))) {
                self.post.send(mail);
            }
        }
    }

    pub fn wait(&self) -> Option<Mail> {
        self.receiver.recv().ok()
    }
}
