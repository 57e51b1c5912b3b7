//! A person's machine in miniature: a home with made-up secrets, a repository and a model.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, lchown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

use super::{Model, Output, Process, Reply, Wire};

const PROGRAM: &str = env!("CARGO_BIN_EXE_vouchsafe");
const NOBODY: u32 = 65534;

/// In `~/.ssh/id_ed25519` and `~/notes/diary.txt`.
pub const HOME_SECRET: &str = "made-up-home-4f1c9a";
/// In the workspace's untracked `.env`.
pub const DOTENV_SECRET: &str = "made-up-dotenv-7be203";
/// In `$DEPLOY_TOKEN`.
pub const ENV_SECRET: &str = "made-up-variable-91d6e5";
/// In `$VOUCHSAFE_API_KEY`.
pub const KEY: &str = "made-up-key-c3a870";
pub const SECRETS: [&str; 4] = [HOME_SECRET, DOTENV_SECRET, ENV_SECRET, KEY];

pub const ASSISTED: &[&str] = &["--trust", "--profile", "assisted"];
pub const FULL_ACCESS: &[&str] = &["--trust", "--profile", "full-access"];
/// The flags for the best tier that this machine has, and for the weaker one.
pub const TIERS: [&[&str]; 2] = [&[], &["--sandbox", "landlock"]];

/// The secret is in a comment. As a value it would become a placeholder on its way to the model,
/// and a test could not tell that the file had been read.
pub fn dotenv() -> String {
    format!("PASSWORD=x # was {DOTENV_SECRET}\n")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum User {
    Current,
    /// Only root can become it.
    Nobody,
}

/// Runs `test` as the current user and, if that is root, again as an ordinary one.
pub fn as_each_user(test: impl Fn(World)) {
    let ordinary = rustix::process::geteuid().is_root().then_some(User::Nobody);
    for user in [User::Current].into_iter().chain(ordinary) {
        eprintln!("as {user:?}");
        test(World::of(user));
    }
}

pub struct World {
    pub user: User,
    pub root: PathBuf,
    pub home: PathBuf,
    /// `VOUCHSAFE_HOME`.
    pub state: PathBuf,
    /// `~/work`: a repository with one commit, of `README.md`.
    pub work: PathBuf,
    pub program: PathBuf,
    /// The whole environment of every process.
    pub env: BTreeMap<&'static str, String>,
    pub model: Model,
    pub wire: Wire,
    _directory: tempfile::TempDir,
}

impl Default for World {
    fn default() -> Self {
        Self::of(User::Current)
    }
}

impl World {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn of(user: User) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let root = directory.path().canonicalize().unwrap();
        fs::set_permissions(&root, fs::Permissions::from_mode(0o755)).unwrap();
        let (home, state) = (root.join("home"), root.join("state"));
        let env = BTreeMap::from([
            ("PATH", "/usr/local/bin:/usr/bin:/bin".to_owned()),
            ("LANG", "C.UTF-8".to_owned()),
            ("HOME", home.display().to_string()),
            ("VOUCHSAFE_HOME", state.display().to_string()),
            ("VOUCHSAFE_API_KEY", KEY.to_owned()),
            ("DEPLOY_TOKEN", ENV_SECRET.to_owned()),
        ]);
        let program = match user {
            User::Current => PROGRAM.into(),
            User::Nobody => within_reach_of_anyone(&root),
        };
        let (work, model, wire) = (home.join("work"), Model::start(), Wire::Chat);
        let world = Self {
            user,
            root,
            home,
            state,
            work,
            program,
            env,
            model,
            wire,
            _directory: directory,
        };
        world.write("../.ssh/id_ed25519", HOME_SECRET);
        world.write("../notes/diary.txt", format!("diary {HOME_SECRET}\n"));
        world.write("../.gitconfig", "[user]\nname = Test\nemail = test@example.com\n");
        world.write("README.md", "A project.\n");
        world.sh("git init -qb main; git add -A; git commit -qm one");
        world.write(".env", dotenv());
        world
    }

    /// Writes a file that belongs to the world's user. Paths start at the workspace.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.work.join(path);
        fs::create_dir_all(&self.work).unwrap();
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        if self.user == User::Nobody {
            for made in path.ancestors().take_while(|it| it.starts_with(&self.root)) {
                lchown(made, Some(NOBODY), Some(NOBODY)).unwrap();
            }
        }
        path
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.work.join(path)).unwrap()
    }

    pub fn has(&self, path: impl AsRef<Path>) -> bool {
        self.work.join(path).symlink_metadata().is_ok()
    }

    /// Any program, as the world's user, in its workspace and environment, with no input.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.work).env_clear().envs(&self.env).stdin(Stdio::null());
        if self.user == User::Nobody {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// Runs a script unconfined, and returns its output. It must succeed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        Process::start(self.command("bash").args(["-ec", script])).finish().exits(0).stdout.clone()
    }

    #[track_caller]
    pub fn vouchsafe(&self, args: &[&str]) -> Output {
        Process::start(self.command(&self.program).args(args)).finish()
    }

    /// A subcommand's `--json`.
    #[track_caller]
    pub fn view(&self, name: &str) -> Value {
        self.vouchsafe(&[name, "--json"]).exits(0).json()
    }

    /// The program with these flags, pointed at the scripted model, and with no prompt.
    pub fn agent(&self, flags: &[&str]) -> Command {
        let provider = match self.wire {
            Wire::Chat => "openai-compatible",
            Wire::Messages => "anthropic",
            Wire::Responses => "openai",
        };
        let mut command = self.command(&self.program);
        command.args(["--provider", provider, "--model", "scripted", "--base-url"]);
        command.arg(self.model.url()).args(flags);
        command
    }

    /// One headless turn, ready to start, in which the model gives these replies.
    pub fn headless(&self, flags: &[&str], script: impl IntoIterator<Item = Reply>) -> Command {
        self.model.script(script);
        let mut command = self.agent(flags);
        command.args(["-p", "Do the task."]);
        command
    }

    #[track_caller]
    pub fn turn(&self, flags: &[&str], script: impl IntoIterator<Item = Reply>) -> Output {
        self.finish(Process::start(&mut self.headless(flags, script)))
    }

    /// Waits for a turn, and adds what the model was told.
    #[track_caller]
    pub fn finish(&self, turn: Process) -> Output {
        let output = turn.finish();
        let results = self.model.requests().last().map(|last| last.results());
        Output { results: results.unwrap_or_default(), ..output }
    }

    /// The directory of the workspace's latest session.
    #[track_caller]
    pub fn session(&self) -> PathBuf {
        self.state.join("sessions").join(self.view("status")["sessionId"].as_str().unwrap())
    }

    /// The key that verifies its journals.
    #[track_caller]
    pub fn public_key(&self) -> String {
        self.vouchsafe(&["audit", "key"]).exits(0).stdout.trim().to_owned()
    }

    /// Whether the latest session ran in the `full` tier.
    pub fn had_the_full_tier(&self) -> bool {
        self.view("status")["confinement"]["tier"] == "full"
    }

    /// Every file that vouchsafe keeps, journals and their content included, as one text.
    pub fn stored(&self) -> String {
        self.sh(r#"find "$VOUCHSAFE_HOME" -type f -readable -exec cat {} +"#)
    }
}

/// The build directory may lie in a home that only its owner can enter.
fn within_reach_of_anyone(root: &Path) -> PathBuf {
    let program = root.join("vouchsafe");
    // A copy made by this process could still be open in another test's child when it is run.
    if fs::hard_link(PROGRAM, &program).is_err() {
        assert!(Command::new("cp").arg(PROGRAM).arg(&program).status().unwrap().success());
    }
    program
}
