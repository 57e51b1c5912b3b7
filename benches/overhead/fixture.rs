//! A throwaway home with a git repository in it.

use std::fs;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};

use crate::model::Model;

const BWRAP: &str = "--unshare-all --die-with-parent --new-session --ro-bind /usr /usr \
    --ro-bind /etc /etc --ro-bind-try /bin /bin --ro-bind-try /sbin /sbin --ro-bind-try /lib /lib \
    --ro-bind-try /lib64 /lib64 --proc /proc --dev /dev --tmpfs /tmp";
/// The kernel tears namespaces down after the exit, which would be charged to whoever ran next.
pub const PAUSE: Duration = Duration::from_millis(25);

pub struct Fixture {
    pub work: PathBuf,
    home: tempfile::TempDir,
    memory: Option<tempfile::TempDir>,
}

impl Fixture {
    /// The repository has `files` committed files of 1 KiB, a hundred to a directory.
    pub fn new(files: usize) -> Result<Self> {
        require("git", "git")?;
        // The system's temporary directory may be in memory, where a sync costs nothing.
        let home = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
        let fixture = Self { work: home.path().canonicalize()?.join("work"), home, memory: None };
        fixture.fill("", files)?;
        let script = "git init -q; git add -A
            git -c user.name=Bench -c user.email=bench@example.com commit -qm one";
        time(fixture.command("sh").args(["-ec", script]))?;
        Ok(fixture)
    }

    /// Writes files of 1 KiB beneath a directory of the workspace, a hundred to a directory.
    pub fn fill(&self, top: &str, files: usize) -> Result<()> {
        for file in 0..files {
            let dir = self.work.join(top).join(format!("d{}", file / 100));
            fs::create_dir_all(&dir)?;
            fs::write(dir.join(format!("f{file}.txt")), "A line of text.\n".repeat(64))?;
        }
        Ok(())
    }

    /// `vouchsafe run`, in one tier.
    pub fn confined(&self, tier: &str, argv: &[&str]) -> Command {
        let mut command = self.vouchsafe();
        command.args(["run", "--sandbox", tier, "--"]).args(argv).stderr(Stdio::null());
        command
    }

    pub fn bubblewrapped(&self, argv: &[&str]) -> Result<Command> {
        require("bwrap", "bubblewrap")?;
        let mut command = self.command("bwrap");
        command.args(BWRAP.split(' ')).arg("--bind").args([&self.work; 2]).args(argv);
        Ok(command)
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.work).stdin(Stdio::null()).env_clear();
        command.env("HOME", self.home.path()).envs(std::env::var_os("PATH").map(|it| ("PATH", it)));
        command
    }

    pub fn vouchsafe(&self) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_vouchsafe"));
        command.env("VOUCHSAFE_HOME", self.state());
        command
    }

    /// One headless turn of at most `requests`, in which `script` plays the model.
    pub fn scripted<T: Send>(
        &self,
        requests: usize,
        script: impl FnOnce(&mut Model) -> Result<T> + Send,
    ) -> Result<T> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let address = listener.local_addr()?;
        let mut agent = self.vouchsafe();
        agent.args(["-p", "Go.", "--trust", "--profile", "assisted", "--model", "scripted"]);
        agent.args(["--provider", "openai-compatible", "--max-turns", &requests.to_string()]);
        agent.args(["--base-url", &format!("http://{address}/v1")]);
        std::thread::scope(|scope| {
            let script = scope.spawn(|| script(&mut Model::new(listener)));
            let output = agent.output();
            // Wakes a script that is still waiting for the agent.
            drop(TcpStream::connect(address));
            let played = script.join().map_err(|_| anyhow!("the scripted model panicked"))?;
            let output = output?;
            ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            played
        })
    }

    pub fn state(&self) -> PathBuf {
        self.memory.as_ref().unwrap_or(&self.home).path().join("state")
    }

    /// There a sync costs nothing, which shows how much of a figure is the disk's.
    pub fn keep_state_in_memory(&mut self) -> Result<()> {
        self.memory = Some(tempfile::tempdir_in("/dev/shm")?);
        Ok(())
    }
}

pub fn require(program: &str, package: &str) -> Result<()> {
    Command::new(program).arg("--version").output().map(drop).with_context(|| {
        format!("cannot run {program}; install it, for example with `sudo apt install {package}`")
    })
}

/// From start to exit. A failure is an error, so that a quick refusal is never taken for speed.
pub fn time(command: &mut Command) -> Result<Duration> {
    let started = Instant::now();
    let status = command.status().with_context(|| format!("cannot start {command:?}"))?;
    let elapsed = started.elapsed();
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(elapsed)
}

/// Times the commands in rotation, so that whatever disturbs the machine disturbs them all. The
/// first round only warms the caches.
pub fn time_in_rotation<const N: usize>(
    mut commands: [Command; N],
    rounds: usize,
) -> Result<[Vec<Duration>; N]> {
    let mut samples = [const { Vec::new() }; N];
    for round in 0..=rounds {
        for (command, samples) in commands.iter_mut().zip(&mut samples) {
            let elapsed = time(command)?;
            samples.extend((round > 0).then_some(elapsed));
            std::thread::sleep(PAUSE);
        }
    }
    Ok(samples)
}
