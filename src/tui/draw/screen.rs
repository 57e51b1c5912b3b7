//! Holds the real terminal, and gives it back however the program ends.

use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard};
use std::thread::{self, ThreadId};

use crossterm::terminal;
use ratatui::backend::CrosstermBackend;
use ratatui::layout::Rect;
use ratatui::{Frame, Terminal, TerminalOptions, Viewport};
use rustix::fd::AsFd;
use vouchsafe_common::sync::lock;

use super::Line;
use super::paint::{Mode, Narrowing, Painter};

/// Present while the terminal is ours. Every write holds the lock, so that no frame can follow
/// or interrupt a restoration.
static HOLD: Mutex<Option<Hold>> = Mutex::new(None);

struct Hold {
    thread: ThreadId,
    /// Removes what is now on the screen.
    erase: String,
}

fn hold() -> MutexGuard<'static, Option<Hold>> {
    lock(&HOLD)
}

/// Removes the live area and puts the terminal back as it was found. Any thread may call it, any
/// number of times. Frames are dropped from then on, until a [`Screen::suspend`] returns.
pub fn restore_terminal() {
    let mut hold = hold();
    if let Some(Hold { erase, .. }) = hold.take() {
        // If the terminal has gone, there is nothing to restore and nobody to tell.
        let _ = write(&format!("{erase}\x1b[?2004l\x1b[?25h"));
        let _ = terminal::disable_raw_mode();
    }
}

/// Goes round the line buffer of standard output, which would split a frame in two.
fn write(bytes: &str) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.flush()?;
    let mut left = bytes.as_bytes();
    while !left.is_empty() {
        left = &left[rustix::io::retry_on_intr(|| rustix::io::write(stdout.as_fd(), left))?..];
    }
    Ok(())
}

/// Not crossterm's `size`, which may run `tput`.
fn window() -> Option<(usize, usize)> {
    let size = terminal::window_size().ok().filter(|size| size.columns > 0 && size.rows > 0)?;
    Some((size.columns.into(), size.rows.into()))
}

/// Nearly every terminal reflows. The Linux console and xterm itself do not.
fn narrowing() -> Narrowing {
    let term = std::env::var("TERM").unwrap_or_default();
    let xterm = term.starts_with("xterm") && std::env::var_os("XTERM_VERSION").is_some();
    if xterm || term == "linux" { Narrowing::Clips } else { Narrowing::Reflows }
}

/// The terminal, in raw mode, for as long as this lives.
pub struct Screen {
    painter: Painter,
    /// From a call that could not report it; the next frame does.
    failure: Option<io::Error>,
}

impl Screen {
    pub fn open(mode: Mode) -> io::Result<Self> {
        static HOOK: std::sync::Once = std::sync::Once::new();
        HOOK.call_once(|| {
            let report = std::panic::take_hook();
            std::panic::set_hook(Box::new(move |panic| {
                // The interface outlives a panic on another thread, and still needs the terminal.
                if hold().as_ref().is_some_and(|hold| hold.thread == thread::current().id()) {
                    restore_terminal();
                }
                report(panic);
            }));
        });
        let painter = Painter::new(mode, narrowing(), window().unwrap_or((80, 24)));
        let mut screen = Self { painter, failure: None };
        screen.take()?;
        Ok(screen)
    }

    fn take(&mut self) -> io::Result<()> {
        self.painter.forget();
        self.measure();
        let mut hold = hold();
        terminal::enable_raw_mode()?;
        *hold = Some(Hold { thread: thread::current().id(), erase: self.painter.erase() });
        // A row of spaces wraps only if something left the cursor mid-row, and so saves that row.
        write(&format!("\x1b[?2004h{}\r\x1b[2K", " ".repeat(self.size().0)))
    }

    /// Columns and rows.
    pub fn size(&self) -> (usize, usize) {
        self.painter.size()
    }

    /// Prints `finished` into the scrollback and shows `live` beneath it. `cursor` is a column and
    /// a row of `live`; without one, the cursor is hidden.
    pub fn draw(
        &mut self,
        finished: &[Line],
        live: &[Line],
        cursor: Option<(usize, usize)>,
    ) -> io::Result<()> {
        self.measure();
        let bytes = self.painter.draw(finished, live, cursor);
        self.send(&bytes)
    }

    /// Draws on the alternate screen, until the next [`Self::draw`].
    pub fn overlay(&mut self, render: impl FnOnce(&mut Frame)) -> io::Result<()> {
        self.measure();
        let (columns, rows) = self.size();
        let side = |length| u16::try_from(length).unwrap_or(u16::MAX);
        let viewport = Viewport::Fixed(Rect::new(0, 0, side(columns), side(rows)));
        // ratatui only fills the cells: the painter is the one way out to the terminal.
        let backend = CrosstermBackend::new(io::sink());
        let mut canvas = Terminal::with_options(backend, TerminalOptions { viewport })?;
        render(&mut canvas.get_frame());
        let bytes = self.painter.overlay(canvas.current_buffer_mut());
        self.send(&bytes)
    }

    /// Takes up the window's size. Each frame does too, as it may come before the news of a resize.
    pub fn measure(&mut self) {
        if let Some((columns, rows)) = window() {
            self.painter.resized(columns, rows);
        }
    }

    /// Gives the terminal back while `action` runs.
    pub fn suspend<T>(&mut self, action: impl FnOnce() -> T) -> T {
        restore_terminal();
        let result = action();
        self.failure = self.take().err();
        result
    }

    /// Clears the window, and leaves the scrollback.
    pub fn clear(&mut self) -> io::Result<()> {
        let bytes = self.painter.clear();
        self.send(&bytes)
    }

    pub fn bell(&mut self) -> io::Result<()> {
        self.send("\x07")
    }

    fn send(&mut self, bytes: &str) -> io::Result<()> {
        self.failure.take().map_or(Ok(()), Err)?;
        let erase = self.painter.erase();
        hold().as_mut().map_or(Ok(()), |hold| {
            hold.erase = erase;
            write(bytes)
        })
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore_terminal();
    }
}
