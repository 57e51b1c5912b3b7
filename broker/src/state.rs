//! What one session's broker holds, and the two handles on it.

use std::collections::HashMap;
use std::ops::Deref;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, Weak};

use vouchsafe_common::disk::FileId;
use vouchsafe_common::env::Env;
use vouchsafe_common::sync::lock;
use vouchsafe_policy::{
    AbsPath, Action, Authority, CommandFacts, Decision, FileFacts, Ground, Protected, Request,
    Script, decide,
};
use vouchsafe_sandbox::{Confinement, Sandbox, Toolchains};

use crate::clock::now;
use crate::credentials::{Credentials, Definitions};
use crate::diagnosis::Diagnose;
use crate::dirs::Dirs;
use crate::host::Launcher;
use crate::person::grantor::{Consent, Grantor};
use crate::person::question::{Attendant, Person};
use crate::record::{Journal, Log, Record, process_operation};
use crate::redact::Masker;
use crate::refusal::JournalError;
use crate::running::commands::Commands;
use crate::workspace::Workspace;
use crate::workspace::marks::Marks;

/// What a broker is made from.
pub struct Parts {
    pub log: Log,
    pub sandbox: Sandbox,
    pub workspace: Workspace,
    pub env: Env,
    pub dirs: Dirs,
    /// Files that are protected for what they are, whatever their name: vouchsafe's own binary and
    /// the policy files in force.
    pub guarded: Vec<AbsPath>,
    pub person: Option<Box<dyn Person>>,
    pub diagnose: Diagnose,
    pub credentials: Definitions,
}

/// The handle that the agent, its tools and extensions get. With it they can ask for permits and
/// annotate the journal, and can neither grant nor answer anything.
pub struct Broker {
    /// For a job's thread, which `close` waits for.
    pub(crate) this: Weak<Self>,
    log: Mutex<Log>,
    pub(crate) masker: Arc<Masker>,
    pub(crate) ground: Ground,
    pub(crate) dirs: Dirs,
    pub(crate) env: Env,
    pub(crate) guarded: Vec<AbsPath>,
    pub(crate) workspace: Workspace,
    pub(crate) marks: Marks,
    pub(crate) credentials: Credentials,
    pub(crate) digests: Mutex<Digests>,
    pub(crate) attendant: Attendant,
    pub(crate) commands: Commands,
    pub(crate) diagnose: Diagnose,
}

/// The handle of whoever opened the session, and so speaks for its person. Every grant goes through
/// it, and nothing leads to it from a [`Broker`].
#[derive(Clone)]
pub struct Console(Arc<Broker>);

/// Each file's digest, with the size and change time that it had. No command can set the latter.
pub(crate) type Digests = HashMap<FileId, ((u64, i64, i64), String)>;

impl Deref for Console {
    type Target = Broker;

    fn deref(&self) -> &Broker {
        &self.0
    }
}

impl Console {
    pub fn open(parts: Parts) -> Self {
        let Parts { log, sandbox, workspace, env, dirs, guarded, person, diagnose, credentials } =
            parts;
        let ground = log.state().authority.ground.clone();
        Self(Arc::new_cyclic(|this| Broker {
            this: this.clone(),
            masker: Arc::clone(log.masker()),
            credentials: Credentials::new(credentials, &env, log.masker()),
            log: Mutex::new(log),
            marks: Marks::new(&dirs, &ground.workspace),
            commands: Commands::new(sandbox, &env, &ground),
            digests: Mutex::default(),
            attendant: Attendant::new(person),
            ground,
            dirs,
            env,
            guarded,
            workspace,
            diagnose,
        }))
    }

    /// For a person's order, which answers the question that it would raise.
    pub fn consent(&self, by: &Grantor) -> Consent {
        Consent(by.who())
    }

    /// No command is expected soon, so memory matters more than the next one's start.
    pub fn rest(&self) {
        self.commands.sandbox.rest();
    }

    /// Stops the jobs and extension processes, makes every record durable and ends the sandbox.
    pub fn close(self) -> Result<(), JournalError> {
        self.commands.end_all();
        let committed = self.log().close();
        // Closing a set of watches takes the kernel a while, so the holder is left to do it.
        if let Some(Broker { workspace, commands, .. }) = Arc::into_inner(self.0)
            && let Some(watches) = workspace.into_watch_fd()
        {
            commands.sandbox.adopt(watches);
        }
        committed
    }
}

impl Broker {
    pub fn journal(&self) -> Journal<'_> {
        Journal(self.log())
    }

    pub(crate) fn log(&self) -> MutexGuard<'_, Log> {
        lock(&self.log)
    }

    /// A copy, for work that must not keep the log locked.
    pub fn authority(&self) -> Authority {
        self.log().state().authority.clone()
    }

    /// Whether there is a person to ask.
    pub fn is_attended(&self) -> bool {
        self.attendant.is_present
    }

    pub fn ground(&self) -> &Ground {
        &self.ground
    }

    pub fn masker(&self) -> &Arc<Masker> {
        &self.masker
    }

    pub fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    pub(crate) fn toolchains(&self) -> &Toolchains {
        self.commands.toolchains.get()
    }

    /// Probes the sandbox and records what was found.
    pub fn probe(&self) -> Result<Confinement, JournalError> {
        let confinement = self.commands.sandbox.confinement();
        self.note_confinement(&confinement)?;
        Ok(confinement)
    }

    pub(crate) fn note_confinement(&self, confinement: &Confinement) -> Result<(), JournalError> {
        let mut log = self.log();
        if log.state().confinement.as_ref() == Some(confinement) {
            return Ok(());
        }
        log.append(Record::Confinement(confinement.clone()), &[])
    }

    /// Has the values in secret files masked from here on, wherever they turn up.
    pub fn learn_secrets(&self) {
        self.masker.add_from_files(self.workspace.new_secret_values());
    }

    pub fn next_operation(&self) -> String {
        format!("own{}", self.log().state().seq + 1)
    }

    /// What a resolved path's name and the workspace index say about it.
    pub(crate) fn facts(&self, path: AbsPath, identity: Option<FileId>) -> FileFacts {
        let known = self.workspace.classify(&path, identity);
        let mut facts = FileFacts::by_name(path);
        let guarded = self.guarded.contains(&facts.path).then_some(Protected::RunsCode);
        facts.secret |= known.secret;
        // By the same rules as a command's writes, and not by the name alone.
        facts.protected = known.protected.or(guarded);
        facts
    }

    /// What the policy's rules on words say of a command line that has no vouch.
    pub(crate) fn classify(&self, line: &str) -> CommandFacts {
        let script = Script::parse(line);
        CommandFacts::classify(&script, &self.log().state().authority.policy, None)
    }

    /// Starts programs outside the sandbox, with these variables.
    pub(crate) fn launcher(&self, env: Env) -> Launcher {
        Launcher::new(&self.dirs, env, self.log().state().authority.writable_roots(now()))
    }

    /// What would be decided now about a request of vouchsafe's own. It permits nothing.
    pub fn prospect(&self, action: Action) -> Decision {
        decide(&self.log().state().authority, &Request::new(now(), "", action))
    }

    pub fn shown(&self, path: &Path) -> String {
        vouchsafe_common::paths::shown(&self.ground.workspace, path)
    }

    pub fn next_process_operation(&self) -> String {
        process_operation(
            self.log().state().seq + 1,
            self.commands.processes_started.fetch_add(1, Relaxed),
        )
    }
}
