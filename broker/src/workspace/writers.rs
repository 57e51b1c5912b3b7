//! Tells whether a running command wrote a secret file, before any account says so.
//!
//! A test may write a key and read it back while a job runs. That is no secret of the person's, so it
//! must not stop the job. Each command's gate is told to mask the file, and answers if it is its own.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use vouchsafe_common::disk::{self, Stamp};
use vouchsafe_common::sync::lock;

use super::api::Reach;
use super::command_masks::CommandMasks;
use super::{Post, State};

/// A file that no gate has claimed by then is taken for the person's.
const PATIENCE: Duration = Duration::from_secs(2);

/// The commands whose accounts are not closed, by the numbers of their guards.
#[derive(Default)]
pub struct Writers(BTreeMap<u64, Writer>);

struct Writer {
    knows_no_secret: bool,
    reach: Reach,
    masks: Arc<Mutex<CommandMasks>>,
    /// The versions that its gate has called its own.
    claims: HashMap<PathBuf, Stamp>,
}

/// The secret files that one command may have read, each with when that was found.
#[derive(Default)]
pub struct Doubts(BTreeMap<PathBuf, Instant>);

enum Author {
    /// It holds nothing that the reader may not know.
    Agent,
    Another,
    /// A command that could have written it has yet to say.
    Undecided,
}

impl Writers {
    pub fn add(&mut self, number: u64, post: &Post, knows_no_secret: bool) {
        let writer = Writer {
            knows_no_secret,
            reach: post.reach.clone(),
            masks: Arc::clone(&post.masks),
            claims: HashMap::new(),
        };
        self.0.insert(number, writer);
    }

    pub fn remove(&mut self, number: u64) {
        self.0.remove(&number);
    }

    pub fn note_claim(&mut self, number: u64, path: &Path, version: Stamp) {
        if let Some(writer) = self.0.get_mut(&number) {
            writer.claims.insert(path.to_owned(), version);
        }
    }
}

impl Doubts {
    pub fn add(&mut self, path: &Path) {
        self.0.entry(path.to_owned()).or_insert_with(Instant::now);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Drops those that the agent wrote, and gives one that it did not, if that is known by now.
    pub(super) fn resolve(&mut self, state: &State, reader: u64) -> Option<PathBuf> {
        let mut found = None;
        self.0.retain(|path, since| {
            match state.author_of(path, reader) {
                Author::Agent => {}
                Author::Undecided if since.elapsed() < PATIENCE => return true,
                Author::Undecided | Author::Another => found = Some(path.clone()),
            }
            false
        });
        found
    }
}

impl State {
    fn author_of(&self, path: &Path, reader: u64) -> Author {
        if self.facts.hidden.contains(path) {
            return Author::Another;
        }
        let file = disk::stat(path);
        let writers = || self.writers.0.iter();
        let claims_it = |writer: &Writer| {
            let claim = writer.claims.get(path);
            claim.is_some_and(|version| file.is_none_or(|it| it.stamp() == *version))
        };
        let may_yet_claim_it = |writer: &Writer| {
            writer.reach.sees(path) && !file.is_some_and(|it| lock(&writer.masks).cover_file(&it))
        };
        if file.is_some_and(|it| self.authored.has(&it))
            || writers()
                .any(|(number, it)| (*number == reader || it.knows_no_secret) && claims_it(it))
        {
            Author::Agent
        } else if writers()
            .any(|(number, it)| *number != reader && it.knows_no_secret && may_yet_claim_it(it))
        {
            // No gate can claim a file that is gone so soon, as a test's are.
            if file.is_some() { Author::Undecided } else { Author::Agent }
        } else {
            Author::Another
        }
    }
}
