//! The program on a pseudo-terminal, seen through a terminal emulator.

use std::fs::File;
use std::io::{Read, Write};
use std::process::{Child, Command, ExitStatus};
use std::sync::{Arc, Mutex};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::pty::{Winsize, openpty};
use nix::sys::termios::{LocalFlags, tcgetattr};
use rustix::process::{Pid, Signal, kill_process};

use super::{Reply, World, eventually};

/// Killed when dropped.
pub struct Terminal {
    child: Child,
    master: File,
    seen: Arc<Mutex<Seen>>,
}

struct Seen {
    emulator: vt100::Parser,
    bytes: Vec<u8>,
}

impl World {
    /// The interface, past its set-up, with a model that gives these replies.
    pub fn terminal(&self, flags: &[&str], script: impl IntoIterator<Item = Reply>) -> Terminal {
        self.model.script(script);
        self.sh(r#"mkdir -p "$VOUCHSAFE_HOME"; touch "$VOUCHSAFE_HOME/config.toml""#);
        let terminal = self.on_terminal(&self.agent(flags), 120, 40);
        terminal.shows("sandbox ");
        terminal
    }

    /// Any of this world's commands, with the terminal as its controlling one.
    pub fn on_terminal(&self, command: &Command, columns: u16, rows: u16) -> Terminal {
        let size = Winsize { ws_col: columns, ws_row: rows, ws_xpixel: 0, ws_ypixel: 0 };
        let pty = openpty(&size, None).unwrap();
        for end in [&pty.master, &pty.slave] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).unwrap();
        }
        let (master, slave) = (File::from(pty.master), || pty.slave.try_clone().unwrap());
        let mut leader = self.command("setsid");
        leader.arg("--ctty").arg(command.get_program()).args(command.get_args());
        leader.env("TERM", "xterm-256color").stdin(slave()).stdout(slave()).stderr(slave());
        let emulator = vt100::Parser::new(side(rows), side(columns), 50_000);
        let seen = Arc::new(Mutex::new(Seen { emulator, bytes: Vec::new() }));
        let (mut reader, shared) = (master.try_clone().unwrap(), Arc::clone(&seen));
        std::thread::spawn(move || {
            let mut bytes = [0; 1 << 14];
            while let Ok(length @ 1..) = reader.read(&mut bytes) {
                let mut seen = shared.lock().unwrap();
                seen.emulator.process(&bytes[..length]);
                seen.bytes.extend(&bytes[..length]);
            }
        });
        Terminal { child: leader.spawn().unwrap(), master, seen }
    }
}

/// Prints the screen if the test is failing.
impl Drop for Terminal {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The terminal showed:\n{}", self.text());
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Terminal {
    pub fn keys(&self, keys: &str) -> &Self {
        (&self.master).write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn enter(&self, line: &str) -> &Self {
        self.keys(line).keys("\r")
    }

    pub fn paste(&self, text: &str) -> &Self {
        self.keys(&format!("\x1b[200~{text}\x1b[201~"))
    }

    /// Waits for a question that contains `about` to take answers, gives one, and sees it taken.
    #[track_caller]
    pub fn answer(&self, about: &str, key: &str) -> &Self {
        let armed = || ["┃ Press ", "█ Press "].iter().any(|it| self.window().contains(it));
        eventually(about, || armed() && self.text().contains(about));
        let before = self.text();
        self.keys(key);
        eventually("the answer is taken", || self.text() != before);
        self
    }

    /// What is in the window now.
    pub fn window(&self) -> String {
        rows(self.seen.lock().unwrap().emulator.screen()).join("\n")
    }

    /// The scrollback, then the window.
    pub fn text(&self) -> String {
        let mut seen = self.seen.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let (screen, mut all) = (seen.emulator.screen_mut(), Vec::new());
        screen.set_scrollback(usize::MAX);
        while let back @ 1.. = screen.scrollback() {
            let page: Vec<_> = rows(screen).into_iter().take(back).collect();
            screen.set_scrollback(back - page.len());
            all.extend(page);
        }
        all.extend(rows(screen));
        all.join("\n")
    }

    /// Every byte that the program wrote.
    pub fn raw(&self) -> String {
        String::from_utf8_lossy(&self.seen.lock().unwrap().bytes).into_owned()
    }

    /// Waits for the text to appear, however its words are wrapped.
    #[track_caller]
    pub fn shows(&self, text: &str) -> &Self {
        self.shows_times(text, 1)
    }

    #[track_caller]
    pub fn shows_times(&self, text: &str, times: usize) -> &Self {
        eventually(text, || self.count(text) >= times);
        self
    }

    pub fn count(&self, text: &str) -> usize {
        let squeezed = |text: &str| text.replace([' ', '\n', '│', '┃', '↪'], "");
        squeezed(&self.text()).matches(&squeezed(text)).count()
    }

    /// Waits until no turn is running and the editor is back.
    #[track_caller]
    pub fn idles(&self) -> &Self {
        let idle = |window: String| window.contains("──\n>") && !window.contains("esc interrupts");
        eventually("it is idle", || idle(self.window()));
        self
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        self.seen.lock().unwrap().emulator.screen_mut().set_size(side(rows), side(columns));
        let size =
            rustix::termios::Winsize { ws_col: columns, ws_row: rows, ws_xpixel: 0, ws_ypixel: 0 };
        rustix::termios::tcsetwinsize(&self.master, size).unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn is_raw(&self) -> bool {
        let marks_pastes = self.seen.lock().unwrap().emulator.screen().bracketed_paste();
        marks_pastes || !tcgetattr(&self.master).unwrap().local_flags.contains(LocalFlags::ICANON)
    }

    #[track_caller]
    pub fn ends(&mut self) -> ExitStatus {
        eventually("the program ends", || self.child.try_wait().unwrap().is_some());
        self.child.wait().unwrap()
    }

    #[track_caller]
    pub fn quit(&mut self) {
        self.idles().keys("\x15").enter("/exit");
        assert!(self.ends().success());
    }
}

fn side(length: u16) -> std::num::NonZeroU16 {
    length.try_into().unwrap()
}

fn rows(screen: &vt100::Screen) -> Vec<String> {
    screen.rows(0, screen.size().1.get()).map(|row| row.trim_end().to_owned()).collect()
}
