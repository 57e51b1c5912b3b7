//! A shell that stays alive between scripts, so that a test can work beside a running command.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::thread::{self, JoinHandle};

use super::process::PATIENCE;

/// Ends each script's output.
const END: u8 = 0x1e;

/// Killed when dropped.
pub struct Shell {
    child: Child,
    input: Option<ChildStdin>,
    replies: Receiver<String>,
    errors: Option<JoinHandle<String>>,
}

impl Shell {
    /// `bash` must be a shell that reads its commands from standard input.
    pub fn start(bash: &mut Command) -> Self {
        bash.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = bash.spawn().unwrap();
        let output = BufReader::new(child.stdout.take().unwrap());
        let (sender, replies) = channel();
        thread::spawn(move || {
            for reply in output.split(END).map_while(Result::ok) {
                let _ = sender.send(String::from_utf8_lossy(&reply).into_owned());
            }
        });
        let errors = child.stderr.take().unwrap();
        let errors = Some(thread::spawn(|| std::io::read_to_string(errors).unwrap()));
        let mut shell = Self { input: child.stdin.take(), child, replies, errors };
        shell.run("true");
        shell
    }

    /// Starts a script, which stops at its first failure.
    pub fn send(&mut self, script: &str) {
        self.try_send(script).unwrap();
    }

    fn try_send(&mut self, script: &str) -> std::io::Result<()> {
        let line = format!("(set -e\n{script}\n) </dev/null 2>&1; printf '\\n%s\\036' $?\n");
        self.input.as_mut().unwrap().write_all(line.as_bytes())
    }

    /// The status and the output of the script that was sent.
    #[track_caller]
    pub fn receive(&mut self) -> (i32, String) {
        self.try_receive().expect("the shell answers")
    }

    fn try_receive(&mut self) -> Option<(i32, String)> {
        let reply = self.replies.recv_timeout(PATIENCE).ok()?;
        let (output, status) = reply.rsplit_once('\n')?;
        Some((status.parse().ok()?, output.to_owned()))
    }

    #[track_caller]
    pub fn attempt(&mut self, script: &str) -> (i32, String) {
        self.send(script);
        self.receive()
    }

    /// `None` if the shell has been stopped.
    pub fn try_attempt(&mut self, script: &str) -> Option<(i32, String)> {
        self.try_send(script).ok()?;
        self.try_receive()
    }

    /// The script must succeed.
    #[track_caller]
    pub fn run(&mut self, script: &str) -> String {
        let (status, output) = self.attempt(script);
        assert_eq!(status, 0, "{script}\n{output}");
        output
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Lets it end, and gives what was written to its standard error.
    pub fn finish(mut self) -> String {
        self.input = None;
        super::eventually("the shell ends", || self.child.try_wait().unwrap().is_some());
        self.errors.take().unwrap().join().unwrap()
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
