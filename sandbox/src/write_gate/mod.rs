//! The write gate: each change that a command makes to the person's files is judged before it is
//! made, and nothing is repaired afterwards.
//!
//! The gate runs in a command's supervisor, which resolves each call to an [`Entry`] during a
//! [`Turn`]. The gate then:
//!
//! 1. classifies the path (`site`), by the [`Protection`] that file tools go by too;
//! 2. if its content matters, judges that (`judge`), asking the broker where it must (`channel`);
//! 3. notes the path in the command's ledger, and keeps what would be lost (`tracker`, `store`);
//! 4. makes the call (`open`, `names`, `rename`, `alter`).
//!
//! `ending` settles what is still open when the command's processes are gone. It needs no broker,
//! so it also runs when vouchsafe is killed.

mod alter;
mod arrivals;
mod authorship;
mod channel;
mod checkout;
mod content;
mod credentials;
mod drafts;
mod ending;
mod entry;
mod fence;
mod first_checkout;
mod fixtures;
mod from_scratch;
mod git_state;
mod hard_links;
mod invocation;
mod judge;
mod known_settings;
pub mod ledger;
mod masked_objects;
mod names;
mod open;
mod operation;
mod other_writers;
mod packages;
mod parking;
mod progress;
mod protection;
mod ref_logs;
mod relocation;
mod remasking;
mod rename;
mod repository;
mod restoration;
mod rules;
mod site;
mod staging;
mod steps;
mod store;
mod substitutes;
mod sweeper;
mod tally;
mod terms;
mod tool_settings;
mod tracker;
mod turn;
mod visit;
mod withdrawal;
mod worktrees;

use std::collections::{HashMap, HashSet};
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, RwLock, Weak};

pub use authorship::Authorship;
pub use channel::{Appeal, Order, Write};
pub use credentials::original_of;
pub use drafts::Draft;
pub use ending::{Ending, recover};
pub use entry::{Attribute, Entry, Found, Node};
pub use fence::Fence;
pub use judge::Proposal;
pub use open::Opened;
pub use protection::{BYTECODE, Protection, Target, is_package_dir};
pub use remasking::{Masking, Remasked, Wanted};
pub use repository::{authorship_in, is_commands_credential};
pub use staging::{StagedEntry, StagedFile, Staging};
pub use store::{Store, replace_with_copy};
pub use substitutes::Substitute;
pub use tally::Tally;
pub use terms::{StateDirs, Substituted, Terms};
pub use tool_settings::{
    NAMING_PROGRAMS, is_judged_by_its_settings, programs_named_in, runs_nothing_new,
};
pub use turn::{Actor, Outcome, Sharing, Stop, Turn, take_shared_turn};
use vouchsafe_common::disk::{self, Identity};
use vouchsafe_common::paths::is_within;
use vouchsafe_common::sync::lock;

use crate::gitfiles::masked::holds_objects;

/// What a gate needs of the supervisor that it runs in.
pub struct Setting<'a> {
    /// The places where the command has only files of its own.
    pub private: Vec<PathBuf>,
    /// Where the host's root is now. It need not stay there.
    pub host_root: &'a Path,
    pub broker: UnixStream,
    /// Whether nobody has a file open for writing. `None` where that cannot be told.
    pub is_closed: fn(BorrowedFd) -> Option<bool>,
    /// What is masked from the start.
    pub masked: Vec<PathBuf>,
    pub masking: Box<dyn Masking>,
}

/// One command's gate.
pub struct Gate {
    this: Weak<Self>,
    terms: Terms,
    private: Vec<PathBuf>,
    /// It starts as the terms give it, and only grows.
    protection: RwLock<Protection>,
    new_worktrees: rules::NewWorktrees,
    turns: turn::Turns,
    store: Store,
    channel: channel::Channel,
    tracker: Mutex<tracker::Tracker>,
    verdicts: Mutex<judge::Verdicts>,
    may_pass_fence: OnceLock<bool>,
    repositories: Mutex<repository::Repositories>,
    /// Locked before `tracker`.
    operations: Mutex<operation::Operations>,
    hard_links: Mutex<hard_links::Names>,
    drafts: drafts::Drafts,
    sweeper: sweeper::Sweeper,
    masking: Box<dyn Masking>,
    /// The masked files that hold git's objects.
    masked_objects: Mutex<Vec<PathBuf>>,
    masked_in_worktrees: worktrees::MaskedInWorktrees,
    substitutes: Mutex<HashMap<PathBuf, substitutes::Versions>>,
    /// By the clock that files are stamped with.
    began: i64,
    /// The git directories that it has made.
    from_scratch: Mutex<HashSet<Identity>>,
    /// The passwords that the command has given to git.
    own_credentials: Mutex<HashSet<Vec<u8>>>,
    /// Whether the command may bind a socket without the gate's seeing it.
    sockets_unseen: std::sync::atomic::AtomicBool,
}

impl Gate {
    pub fn open(mut terms: Terms, setting: Setting) -> io::Result<Arc<Self>> {
        let Setting { private, host_root, broker, is_closed, masked, masking } = setting;
        let (masked_objects, masked) = masked.into_iter().partition(|it| holds_objects(it));
        let store = Store::for_command(&terms, host_root)?;
        let repositories = repository::Repositories::open(&terms, host_root)?;
        let turns = turn::Turns::on(repositories.dir())?;
        let protection = RwLock::new(std::mem::take(&mut terms.protection));
        let substitutes = Mutex::new(substitutes::at_the_start(&terms.substituted));
        Ok(Arc::new_cyclic(|this| Self {
            this: this.clone(),
            terms,
            private,
            protection,
            new_worktrees: rules::NewWorktrees::default(),
            turns,
            store,
            channel: channel::Channel::new(broker),
            tracker: Mutex::default(),
            verdicts: Mutex::default(),
            may_pass_fence: OnceLock::new(),
            repositories: Mutex::new(repositories),
            operations: Mutex::default(),
            hard_links: Mutex::default(),
            drafts: drafts::Drafts::default(),
            sweeper: sweeper::Sweeper::new(is_closed),
            masking,
            masked_objects: Mutex::new(masked_objects),
            masked_in_worktrees: worktrees::MaskedInWorktrees::among(masked),
            substitutes,
            began: disk::file_clock(),
            from_scratch: Mutex::default(),
            own_credentials: Mutex::default(),
            sockets_unseen: false.into(),
        }))
    }

    /// Whether writes at this path are the gate's business. Elsewhere a command has only its own
    /// files.
    pub fn covers(&self, path: &Path) -> bool {
        self.terms.roots.iter().any(|root| is_within(path, root))
    }

    /// Call this before the command starts, if its calls to `bind` may not all be supervised.
    pub fn expect_unseen_sockets(&self) {
        self.sockets_unseen.store(true, std::sync::atomic::Ordering::Relaxed);
    }

    /// Call this when a thread of the command exits or starts a program.
    pub fn note_end_of_program(&self, thread: i32) {
        self.finish_operations_of(thread);
        self.settle_few_files();
    }

    pub fn note_killed_hook(&self) {
        self.note(ledger::Note::HookKilled);
    }

    pub fn note_listener(&self) {
        self.note(ledger::Note::Listens);
    }

    pub fn note_nested_sandbox(&self) {
        self.note(ledger::Note::NestedSandbox);
    }

    /// Adds to the command's account. If the ledger cannot be written, the broker has been told.
    fn note(&self, note: ledger::Note) {
        let mut tracker = lock(&self.tracker);
        tracker.note(note);
        let _ = self.flush(&mut tracker);
    }

    /// Puts the ledger on disk. No change may be made until this has succeeded.
    fn flush(&self, tracker: &mut tracker::Tracker) -> io::Result<()> {
        tracker.ledger.flush(&self.store).inspect_err(|error| self.channel.report_unrecorded(error))
    }
}
