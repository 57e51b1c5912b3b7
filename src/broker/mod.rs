//! The one gate. A request is resolved to a handle, decided, put to a person if need be, and
//! recorded; only then does its [`Permit`] exist, and only a permit can have an effect.

#![expect(clippy::disallowed_methods, clippy::disallowed_types, reason = "performs the effects")]

mod attachment;
mod call;
mod changes;
mod check;
mod command;
mod control;
mod delegate;
mod denial;
mod export;
mod file;
mod free_space;
mod gate;
mod grant;
mod guest;
mod guest_approval;
mod guest_run;
mod homes;
mod hook;
mod instructions;
mod jobs;
mod label;
mod marks;
mod memory;
mod mention;
mod net;
mod net_command;
mod net_fetch;
mod person;
mod plan;
mod plugin;
mod plugin_git;
mod provenance;
mod quarantine;
mod question;
mod reference;
mod rehearsal;
mod rewind;
mod search;
mod server;
mod shelves;
mod side;
mod skill;
mod target;
mod unconfined;
mod undo;
mod vouch;
mod vouch_files;
mod watch;
mod writes;

use std::sync::{Arc, Mutex, MutexGuard, Weak};

use vouchsafe_common::sync::lock;
use vouchsafe_common::text::some_of;
use vouchsafe_policy::{AbsPath, Authority, Ground};
use vouchsafe_sandbox::{Confinement, Sandbox};

use crate::config::{Dirs, Env};
use crate::history::{Log, Record};
use crate::kept::Keeper;
use crate::redact::Masker;
use crate::workspace::Workspace;
use crate::workspace::marks::Marks;
pub use call::{Call, Refusal};
pub use command::{Command, Finished};
pub use delegate::Delegation;
pub(crate) use export::Document;
pub use file::{MAX_FILE, Read, Write};
pub use gate::Permit;
pub use grant::{Grant, GrantError, Grantor, Lifetime};
pub use guest::{Admitted, GUEST_TOOL, Guest};
pub use guest_approval::Pending;
pub use guest_run::{GuestHandle, MAX_GUEST_OUTPUT, Ran, Resident};
pub use jobs::{Background, JobInput, JobOrder, JobView};
pub use label::Labelled;
pub use memory::NoteOrder;
pub use mention::Mention;
pub use net_fetch::{MAX_PAGE, Page, Url};
pub(crate) use plugin::{Errand, Wish};
pub use question::{Answer, Detail, Offer, Person, Question};
pub use reference::{Piped, Reveal};
pub use rehearsal::Rehearsal;
pub use rewind::{Preview, Rewinding};
pub use search::{Entry, EntryKind, Found, Search};
pub use server::{Connection, Hosting, SERVER_TOOL, host_of_server};
pub use shelves::{DefinitionFile, Shelf};
pub use skill::SkillFile;
pub use unconfined::Unconfined;
pub use undo::{Direction, OnEdit};
pub use watch::{Limit, MAX_OUTPUT, Streams, Tap};

pub use crate::config::Origin;

/// The journal could not be written, so nothing more may happen.
pub type JournalError = vouchsafe_journal::Error;

/// What a broker is made from.
pub(crate) struct Parts {
    pub log: Log,
    pub sandbox: Sandbox,
    pub workspace: Workspace,
    pub marks: Marks,
    pub env: Env,
    pub dirs: Dirs,
    pub keeper: Keeper,
    /// Files that are protected for what they are, whatever their name: vouchsafe's own binary and
    /// the policy files in force.
    pub guarded: Vec<AbsPath>,
    pub person: Option<Box<dyn Person>>,
}

pub struct Broker {
    /// For a job's thread, which `close` waits for.
    this: Weak<Self>,
    jobs: Mutex<Vec<Arc<jobs::Job>>>,
    guests: guest_run::Guests,
    running: Mutex<control::Commands>,
    /// See [`Self::take_turn`].
    changing: Mutex<()>,
    /// Held while instruction files are loaded, which threads do one at a time.
    loading: Mutex<()>,
    masks_told: Mutex<denial::Told>,
    log: Mutex<Log>,
    pub(crate) masker: Arc<Masker>,
    ground: Ground,
    sandbox: Sandbox,
    workspace: Workspace,
    marks: Marks,
    digests: Mutex<vouch::Digests>,
    plugin_stamps: Mutex<crate::config::plugins::Stamps>,
    env: Env,
    dirs: Dirs,
    keeper: Keeper,
    homes: homes::Homes,
    guarded: Vec<AbsPath>,
    /// Locked while a question is open, so that concurrent calls ask one at a time.
    person: Mutex<Option<Box<dyn Person>>>,
    /// Whether there is a person at all.
    is_attended: bool,
    network: net_command::Shared,
    toolchains: plan::Found,
    instructions: Mutex<instructions::Visited>,
}

impl Broker {
    pub(crate) fn new(parts: Parts) -> Arc<Self> {
        let Parts { log, sandbox, workspace, marks, env, dirs, keeper, guarded, person } = parts;
        let ground = log.state().authority.ground.clone();
        let toolchains = plan::Found::start(env.clone(), ground.clone());
        Arc::new_cyclic(|this| Self {
            this: this.clone(),
            jobs: Mutex::default(),
            guests: guest_run::Guests::default(),
            running: Mutex::default(),
            changing: Mutex::default(),
            loading: Mutex::default(),
            masks_told: Mutex::default(),
            ground,
            masker: Arc::clone(log.masker()),
            log: Mutex::new(log),
            sandbox,
            workspace,
            marks,
            digests: Mutex::default(),
            plugin_stamps: Mutex::default(),
            env,
            dirs,
            keeper,
            instructions: Mutex::default(),
            homes: homes::Homes::default(),
            guarded,
            is_attended: person.is_some(),
            person: Mutex::new(person),
            network: net_command::Shared::default(),
            toolchains,
        })
    }

    pub(crate) fn log(&self) -> MutexGuard<'_, Log> {
        lock(&self.log)
    }

    /// A copy, for work that must not keep the log locked.
    fn authority(&self) -> Authority {
        self.log().state().authority.clone()
    }

    pub(crate) fn rest(&self) {
        self.sandbox.rest();
    }

    /// Probes the sandbox and records what was found.
    pub(crate) fn probe(&self) -> Result<Confinement, JournalError> {
        let confinement = self.sandbox.confinement();
        self.note_confinement(&confinement)?;
        Ok(confinement)
    }

    fn note_confinement(&self, confinement: &Confinement) -> Result<(), JournalError> {
        let mut log = self.log();
        if log.state().confinement.as_ref() == Some(confinement) {
            return Ok(());
        }
        log.append(Record::Confinement(confinement.clone()), &[])
    }

    /// Stops the jobs and guests, makes every record durable and ends the sandbox.
    pub(crate) fn close(self: Arc<Self>) -> Result<(), JournalError> {
        self.stop_jobs();
        self.stop_guests();
        let committed = self.log().commit();
        if let Some(Self { workspace, sandbox, .. }) = Arc::into_inner(self)
            && let Some(watches) = workspace.into_watch_fd()
        {
            sandbox.adopt(watches);
        }
        committed
    }
}

/// Milliseconds since the Unix epoch.
pub fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}
