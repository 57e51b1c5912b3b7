use std::fs::{self, File};
use std::io::{PipeReader, Read};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use vouchsafe_sandbox::write_gate::{StateDirs, Terms};
use vouchsafe_sandbox::{
    Access, Exit, Mount, MountKind, Plan, Running, Sandbox, SandboxError, Source, Tier, TierChoice,
};

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_vouchsafe");

/// A user's home with a workspace in it, and a plan that covers the home with a private one.
pub struct Fixture {
    pub sandbox: Sandbox,
    pub plan: Plan,
    pub root: PathBuf,
    pub home: PathBuf,
    pub private: PathBuf,
    pub work: PathBuf,
    pub _dir: tempfile::TempDir,
}

#[derive(Debug)]
pub struct Output {
    pub exit: Exit,
    /// Standard output and error together.
    pub text: String,
}

impl Fixture {
    pub fn new() -> Fixture {
        Fixture::on(Sandbox::start(PROGRAM.as_ref()))
    }

    pub fn each() -> impl Iterator<Item = Fixture> {
        sandboxes().map(Fixture::on)
    }

    pub fn landlock() -> Fixture {
        Fixture::on(Sandbox::start_with(PROGRAM.as_ref(), TierChoice::Landlock, None))
    }

    pub fn is_full(&self) -> bool {
        self.sandbox.confinement().tier == Tier::Full
    }

    pub fn lacks(&self, gap: &str) -> bool {
        self.sandbox.confinement().lacks.iter().any(|lack| lack.contains(gap))
    }

    pub fn on(sandbox: Sandbox) -> Fixture {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap();
        let (home, private, work) =
            (root.join("home"), root.join("private"), root.join("home/code/work"));
        fs::create_dir_all(&work).unwrap();
        fs::create_dir(&private).unwrap();
        let plan = Plan {
            diversion: None,
            recorded_places: Vec::new(),
            terminal: false,
            temporary: 0,
            argv: Vec::new(),
            cwd: work.clone(),
            env: vec![
                ("PATH".into(), "/usr/local/bin:/usr/bin:/bin".into()),
                ("HOME".into(), home.clone().into()),
            ],
            mounts: vec![host(&work, Access::ReadWrite), private_at(&home, &private)],
            ports: Vec::new(),
            gate: Terms::default(),
        };
        Fixture { sandbox, plan, root, home, private, work, _dir: dir }
    }

    /// Writes a file, at a path relative to the workspace.
    pub fn write(&self, path: impl AsRef<Path>, content: &str) -> PathBuf {
        let path = self.work.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn mount(&mut self, at: impl AsRef<Path>, kind: MountKind) {
        self.plan.mounts.push(Mount { at: self.work.join(at), kind });
    }

    pub fn spawn(&self, argv: &[&str], stdio: [OwnedFd; 3]) -> Result<Running, SandboxError> {
        let mut plan = Plan { argv: argv.iter().map(Into::into).collect(), ..self.plan.clone() };
        let session = tempfile::tempdir_in(&self.root).unwrap().keep();
        let repositories = self.root.join("repositories");
        fs::create_dir_all(&repositories).unwrap();
        let open_ledgers = session.clone();
        plan.gate.state =
            Some(StateDirs { repositories, session, command: "c".into(), open_ledgers });
        self.sandbox.spawn(&plan, stdio).inspect(hang_up_on_the_gate)
    }

    pub fn refusal(&self, argv: &[&str]) -> SandboxError {
        self.spawn(argv, [null(), null(), null()]).unwrap_err()
    }

    pub fn start(&self, script: &str, stdin: OwnedFd) -> (Running, PipeReader) {
        let (reader, writer) = std::io::pipe().unwrap();
        let stdio = [stdin, writer.try_clone().unwrap().into(), writer.into()];
        (self.spawn(&["sh", "-ec", script], stdio).unwrap(), reader)
    }

    /// Starts a script, and waits for it to print an empty line.
    pub fn background(&self, script: &str) -> (Running, PipeReader) {
        let (running, mut reader) = self.start(script, null());
        let mut first = [0];
        reader.read_exact(&mut first).unwrap();
        assert_eq!(&first, b"\n", "{}", std::io::read_to_string(reader).unwrap());
        (running, reader)
    }

    pub fn run_with(&self, script: &str, stdin: OwnedFd) -> Output {
        let (running, reader) = self.start(script, stdin);
        let text = std::io::read_to_string(reader).unwrap();
        Output { exit: running.wait().unwrap(), text }
    }

    pub fn run(&self, script: &str) -> Output {
        self.run_with(script, null())
    }

    #[track_caller]
    pub fn succeeds(&self, script: &str) -> String {
        let output = self.run(script);
        assert_eq!(output.exit, Exit::Code(0), "{script}\n{}", output.text);
        output.text
    }

    #[track_caller]
    pub fn fails(&self, script: &str, why: &str) {
        let output = self.run(script);
        assert!(output.exit != Exit::Code(0) && output.text.contains(why), "{script}\n{output:?}");
    }

    #[track_caller]
    pub fn succeeds_unconfined(&self, script: &str) {
        let mut command = Command::new("sh");
        command
            .args(["-ec", script])
            .env_clear()
            .envs(self.plan.env.clone())
            .current_dir(&self.work);
        let output = command.stdin(Stdio::null()).output().unwrap();
        assert!(output.status.success(), "{script}\n{output:?}");
    }

    /// The script fails inside, and as a control works outside.
    #[track_caller]
    pub fn stops(&self, script: &str, why: &str) {
        self.fails(script, why);
        self.succeeds_unconfined(script);
    }
}

/// With no broker to ask, the gate refuses whatever needs a decision.
pub fn hang_up_on_the_gate(running: &Running) {
    running.gate().shutdown(std::net::Shutdown::Both).unwrap();
}

/// The strongest tier that this machine has, then the landlock tier on the newest and oldest ABI.
pub fn sandboxes() -> impl Iterator<Item = Sandbox> {
    use TierChoice::{Landlock, Strongest};
    [(Strongest, None), (Landlock, None), (Landlock, Some(2))].into_iter().map(|(choice, cap)| {
        eprintln!("on {choice:?}, ABI cap {cap:?}");
        Sandbox::start_with(PROGRAM.as_ref(), choice, cap)
    })
}

pub fn host(path: &Path, access: Access) -> Mount {
    Mount {
        at: path.into(),
        kind: MountKind::Host { source: Source { path: path.into(), identity: None }, access },
    }
}

pub fn private_at(at: &Path, path: &Path) -> Mount {
    let source = Source { path: path.into(), identity: None };
    Mount { at: at.into(), kind: MountKind::Private { source, access: Access::ReadWrite } }
}

pub fn null() -> OwnedFd {
    File::options().read(true).write(true).open("/dev/null").unwrap().into()
}

pub fn python(code: &str) -> String {
    format!("python3 - <<'END'\nimport os, socket, sys\n{code}\nEND")
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}
