//! Gives the program a private terminal in place of the person's, and copies between the two. The
//! program never holds the real one, so it cannot read an answer or outlast its turn there.

use std::io::{self, IsTerminal};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use nix::sys::eventfd::{EfdFlags, EventFd};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, FdFlags, fcntl_setfd, read, retry_on_intr, write};
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{self, LocalModes, OptionalActions, OutputModes, SpecialCodeIndex, Termios};
use vouchsafe_broker::{Answer, Question};

use super::prompt;
use super::screen::Screen;

pub enum Notice {
    Question(Box<Question>, Sender<Answer>),
    /// It was resized, or another program has had it.
    TerminalChanged,
    Ended,
}

#[derive(Clone)]
pub struct Post(Sender<Notice>, Arc<EventFd>);

pub struct Pending(Post, Option<Notice>);

impl Post {
    pub fn send(&self, notice: Notice) {
        // A relay that has ended has no use for it.
        let _ = self.0.send(notice);
        let _ = self.1.write(1);
    }

    pub fn on_drop(self, notice: Notice) -> Pending {
        Pending(self, Some(notice))
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.1.take().into_iter().for_each(|notice| self.0.send(notice));
    }
}

pub struct Relay {
    /// The person's terminal, and its modes as they were found.
    real: BorrowedFd<'static>,
    found: Termios,
    master: OwnedFd,
    screen: Screen,
    /// Whether keys are ours to read.
    reads: bool,
    /// Not in a pipeline, where other programs share the terminal and need its modes left alone.
    raw: bool,
    /// Its input is not the terminal, but it may be a pager, which takes its keys from there.
    may_page: bool,
    post: Post,
    notices: Receiver<Notice>,
}

impl Relay {
    /// With the program's standard streams. There is no relay if none of ours is a terminal.
    pub fn open() -> io::Result<(Option<Self>, [OwnedFd; 3])> {
        let streams = |private: Option<BorrowedFd<'_>>| {
            let own = |it: BorrowedFd<'_>| {
                private.filter(|_| it.is_terminal()).unwrap_or(it).try_clone_to_owned()
            };
            io::Result::Ok([own(stdin())?, own(stdout())?, own(stderr())?])
        };
        let Some(real) = [stdout(), stderr(), stdin()].into_iter().find(IsTerminal::is_terminal)
        else {
            return Ok((None, streams(None)?));
        };
        let pty = nix::pty::openpty(None, None)?;
        [&pty.master, &pty.slave]
            .into_iter()
            .try_for_each(|end| fcntl_setfd(end, FdFlags::CLOEXEC))?;
        rustix::io::ioctl_fionbio(&pty.master, true)?;
        let in_background =
            termios::tcgetpgrp(real).is_ok_and(|it| it != rustix::process::getpgrp());
        let reads = stdin().is_terminal() && !in_background;
        let found = termios::tcgetattr(real)?;
        let raw = reads && stdout().is_terminal();
        let mut modes = found.clone();
        if !raw {
            // The real terminal does these already.
            modes.local_modes.remove(LocalModes::ECHO);
            modes.output_modes.remove(OutputModes::OPOST);
        }
        termios::tcsetattr(&pty.slave, OptionalActions::Now, &modes)?;
        termios::tcsetwinsize(&pty.slave, termios::tcgetwinsize(real)?)?;
        let (sender, notices) = channel();
        let post = Post(
            sender,
            Arc::new(EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?),
        );
        let stdio = streams(Some(pty.slave.as_fd()))?;
        let master = pty.master;
        let may_page = !reads && !in_background && stdout().is_terminal();
        let screen = Screen::default();
        Ok((Some(Self { real, found, master, screen, reads, raw, may_page, post, notices }), stdio))
    }

    pub fn post(&self) -> Post {
        self.post.clone()
    }

    pub fn can_ask(&self) -> bool {
        self.reads
    }

    /// Returns at [`Notice::Ended`], or when the terminal has gone.
    pub fn serve(mut self) {
        // Closing the private terminal then hangs the program up, as the real one would have.
        let _ = self.copy();
        let _ = self.set_raw(false);
    }

    fn set_raw(&self, raw: bool) -> io::Result<()> {
        let mut modes = self.found.clone();
        if raw {
            modes.make_raw();
        }
        if self.may_page {
            // The private terminal was told to leave these to the real one.
            modes.output_modes = self.found.output_modes;
        }
        if self.reads {
            termios::tcsetattr(self.real, OptionalActions::Now, &modes)?;
        }
        Ok(())
    }

    fn copy(&mut self) -> io::Result<()> {
        if self.raw {
            self.set_raw(true)?;
        }
        let mut keys = Vec::new();
        let mut open = true;
        let mut buffer = [0; 1 << 14];
        let mut waiting = None;
        loop {
            let sending = if keys.is_empty() { PollFlags::empty() } else { PollFlags::OUT };
            let mut watched = vec![PollFd::new(&*self.post.1, PollFlags::IN)];
            watched.extend(open.then(|| PollFd::new(&self.master, PollFlags::IN | sending)));
            let reading = open && self.reads && keys.is_empty();
            let keyboard = if self.may_page { self.real } else { stdin() };
            watched.extend(reading.then(|| PollFd::from_borrowed_fd(keyboard, PollFlags::IN)));
            retry_on_intr(|| poll(&mut watched, None))?;
            if watched.get(2).is_some_and(|it| !it.revents().is_empty()) {
                match read(keyboard, &mut buffer)? {
                    0 if self.raw || watched[2].revents().contains(PollFlags::HUP) => return Ok(()),
                    0 => keys.push(self.found.special_codes[SpecialCodeIndex::VEOF]),
                    length => keys.extend(&buffer[..length]),
                }
            }
            keys.drain(..write(&self.master, &keys).unwrap_or(0));
            open = open && self.show(&mut buffer)?.is_some();
            if self.may_page && !self.reads && open && self.awaits_keys() {
                self.reads = true;
                self.raw = true;
                self.set_raw(true)?;
            }
            let _ = self.post.1.read();
            while let Ok(notice) = self.notices.try_recv() {
                match notice {
                    Notice::TerminalChanged => {
                        termios::tcsetwinsize(&self.master, termios::tcgetwinsize(self.real)?)?;
                        if self.raw {
                            self.set_raw(true)?;
                        }
                    }
                    Notice::Question(question, answer) => waiting = Some((question, answer)),
                    Notice::Ended => {
                        while self.show(&mut buffer)?.is_some_and(|length| length > 0) {}
                        return Ok(());
                    }
                }
            }
            if let Some((question, answer)) = &waiting {
                self.show(&mut buffer)?;
                self.set_raw(true)?;
                let mut show = |text: &str| self.write_all(text.as_bytes());
                let given = prompt::ask(question, &mut show, self.post.1.as_fd())?;
                self.set_raw(self.raw)?;
                // With no answer, a notice is waiting, and the question is put again after it.
                if let Some(given) = given {
                    let _ = answer.send(given);
                    waiting = None;
                }
            }
        }
    }

    fn awaits_keys(&self) -> bool {
        termios::tcgetattr(&self.master)
            .is_ok_and(|it| !it.local_modes.contains(LocalModes::ICANON))
    }

    /// Copies what the program has written. `None` once it has closed its terminal.
    fn show(&mut self, buffer: &mut [u8]) -> io::Result<Option<usize>> {
        match read(&self.master, &mut *buffer) {
            Ok(length @ 1..) => {
                let drawn = self.screen.filter(&buffer[..length]);
                self.write_all(&drawn).map(|()| Some(length))
            }
            Err(Errno::AGAIN | Errno::INTR) => Ok(Some(0)),
            _ => Ok(None),
        }
    }

    fn write_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            bytes = &bytes[retry_on_intr(|| write(self.real, bytes))?..];
        }
        Ok(())
    }
}
