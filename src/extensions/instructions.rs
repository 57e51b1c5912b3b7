//! Loads instruction files: the person's own, then the repository's from its top down, and what each
//! imports. Of the repository's, only a trusted, unmarked file in a trusted workspace counts. A
//! nested one is loaded when a file tool first works beneath it.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use vouchsafe_broker::redact::Audience;
use vouchsafe_broker::{
    Broker, DefinitionDir, INSTRUCTIONS_TOOL, JournalError, Origin, Refusal, now,
};
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::paths::{resolve, without_dots};
use vouchsafe_common::sync::lock;
use vouchsafe_common::text::{as_text, utf8};
use vouchsafe_policy::{AbsPath, Trust, Verdict};

use super::imports::imports;
use crate::config::Dirs;
use crate::config::discovery::{instruction_files, matching};
use crate::history::Logged;

const MAX_INSTRUCTIONS: usize = 128 << 10;
/// Of one load, imports included.
const MAX_FILES: usize = 64;

pub struct Instructions {
    /// The person's configuration directory.
    own: DefinitionDir,
    /// The version of each file that was last looked at, by session. It stays locked during a load,
    /// so that threads take turns.
    visited: Mutex<Visited>,
    /// The marked files of which the person has been told.
    told: Mutex<BTreeSet<AbsPath>>,
}

type Visited = HashMap<(String, PathBuf), Option<(SystemTime, u64)>>;

impl Instructions {
    pub fn new(dirs: &Dirs) -> Self {
        let own = DefinitionDir { origin: Origin::User, root: dirs.config.clone() };
        Self { own, visited: Mutex::default(), told: Mutex::default() }
    }

    /// Loads the person's own file, which holds in every workspace.
    pub fn load_own(&self, broker: &Broker, cancel: &Cancel) -> Result<(), JournalError> {
        self.load_with_imports(broker, matching(&self.own.root, "AGENTS.md"), cancel)
    }

    /// Loads what applies to `directory`, unless it is loaded.
    pub fn load(
        &self,
        broker: &Broker,
        directory: &Path,
        cancel: &Cancel,
    ) -> Result<(), JournalError> {
        let log = broker.log();
        let authority = &log.state().authority;
        if !authority.trusts_workspace() {
            return Ok(());
        }
        let top = authority.checkout_in_reach().unwrap_or(&authority.ground.workspace);
        let within: Vec<_> = directory.ancestors().take_while(|it| top.contains(it)).collect();
        drop(log);
        let files = within.into_iter().rev().flat_map(instruction_files);
        self.load_with_imports(broker, files.collect(), cancel)
    }

    fn load_with_imports(
        &self,
        broker: &Broker,
        files: Vec<PathBuf>,
        cancel: &Cancel,
    ) -> Result<(), JournalError> {
        let visited = &mut lock(&self.visited);
        let mut pending = VecDeque::from(files);
        let mut seen = BTreeSet::new();
        while let Some(file) = pending.pop_front() {
            if !seen.insert(file.clone()) {
                continue;
            }
            let version = file.metadata().ok().and_then(|it| Some((it.modified().ok()?, it.len())));
            let key = (broker.log().state().id.clone(), file.clone());
            let is_own = self.own.root.contains(&file);
            if visited.get(&key) != Some(&version) {
                let is_settled = match is_own {
                    _ if seen.len() > MAX_FILES => {
                        let why = format!("at most {MAX_FILES} files are, with their imports");
                        leave_out(broker, &file, &why, cancel)?
                    }
                    true => self.load_own_file(broker, &file, cancel)?,
                    false => {
                        self.tell_if_marked(broker, &file, cancel)?;
                        load_file(broker, &file, cancel)?
                    }
                };
                visited.extend(is_settled.then_some((key, version)));
            }
            let origin = if is_own { AbsPath::new(&file) } else { resolve(&file) };
            let loaded =
                |origin: AbsPath| broker.log().state().instructions.get(origin.as_str()).cloned();
            let text = origin.ok().and_then(loaded).unwrap_or_default();
            for import in self.imported(broker, &file, &text).into_iter().rev() {
                pending.push_front(import);
            }
        }
        Ok(())
    }

    /// The person would otherwise take their instructions to be in force.
    fn tell_if_marked(
        &self,
        broker: &Broker,
        file: &Path,
        cancel: &Cancel,
    ) -> Result<(), JournalError> {
        let Ok(path) = AbsPath::new(file) else { return Ok(()) };
        let log = broker.log();
        let state = log.state();
        let is_left_out = state.authority.marks.contains_key(&path)
            && !state.instructions.contains_key(path.as_str());
        drop(log);
        if is_left_out && lock(&self.told).insert(path) {
            leave_out(
                broker,
                file,
                "it is marked until you accept it with /trust changes",
                cancel,
            )?;
        }
        Ok(())
    }

    /// The files that `text` imports. Whether one out of reach exists is not even looked at.
    fn imported(&self, broker: &Broker, file: &Path, text: &str) -> Vec<PathBuf> {
        let Some(Ok(directory)) = file.parent().map(AbsPath::new) else { return Vec::new() };
        let home = &broker.ground().home;
        let named = imports(text).into_iter().map(|it| without_dots(&directory.expand(it, home)));
        // Keys and logins lie in the configuration directory too.
        let is_own_text = |path: &PathBuf| {
            self.own.root.contains(file)
                && self.own.root.contains(path)
                && path.extension().is_some_and(|it| it.eq_ignore_ascii_case("md"))
        };
        named.filter(|it| (is_own_text(it) || is_in_reach(broker, it)) && it.is_file()).collect()
    }

    fn load_own_file(
        &self,
        broker: &Broker,
        file: &Path,
        cancel: &Cancel,
    ) -> Result<bool, JournalError> {
        let text = match broker.read_definition(&self.own, file) {
            Ok(text) if text.len() > MAX_INSTRUCTIONS => {
                return leave_out(broker, file, TOO_LONG, cancel);
            }
            Ok(text) => broker.masker().mask_text(text, Audience::Record),
            Err(why) => return leave_out(broker, file, &why.to_string(), cancel),
        };
        let origin = file.to_string_lossy();
        let mut log = broker.log();
        if log.state().instructions.get(&*origin) != Some(&text) {
            log.notify(&origin, &text)?;
        }
        Ok(true)
    }
}

const TOO_LONG: &str = "it has more than 128 KiB";

fn is_in_reach(broker: &Broker, path: &Path) -> bool {
    broker.log().state().authority.reach(now()).iter().any(|root| root.path.contains(path))
}

/// Tells the person why a file is not loaded.
fn leave_out(
    broker: &Broker,
    file: &Path,
    why: &str,
    cancel: &Cancel,
) -> Result<bool, JournalError> {
    let shown = broker.shown(file);
    let why = format!("{shown} is not loaded: {why}.");
    let call = broker.call(broker.next_operation(), INSTRUCTIONS_TOOL, shown, cancel);
    call.finish(Err(Refusal::Failed(why))).map(|()| true)
}

/// False if it should be looked at again even though it has not changed, since trust may have.
fn load_file(broker: &Broker, file: &Path, cancel: &Cancel) -> Result<bool, JournalError> {
    let shown = broker.shown(file);
    let call = broker.call(broker.next_operation(), INSTRUCTIONS_TOOL, shown.clone(), cancel);
    let Ok(found) = call.inspect(&file.to_string_lossy()) else { return Ok(false) };
    if call.met_untrusted_link() {
        return Ok(false);
    }
    if !is_in_reach(broker, &found.path) {
        return leave_out(broker, file, "it is a link out of the workspace", cancel);
    }
    let loaded = broker.log().state().instructions.get(found.path.as_str()).cloned();
    // A link can name any file, and a tainted conversation may have rewritten this one.
    if !found.is_plainly_trusted()
        || found.decision.verdict != Verdict::Allow
        || (loaded.is_some() && broker.log().state().authority.tainted())
    {
        return Ok(false);
    }
    let read = call.read(&file.to_string_lossy()).and_then(|permit| permit.read());
    let text = read.and_then(|read| {
        let why = match read.examine(|bytes| utf8(bytes).map(str::len)) {
            _ if read.label().trust() == Trust::Untrusted => "a command is changing it".to_owned(),
            Ok(0..=MAX_INSTRUCTIONS) => return Ok(read.map(|bytes| as_text(&bytes))),
            Ok(_) => TOO_LONG.to_owned(),
            Err(why) => why.to_string(),
        };
        Err(Refusal::Failed(format!("{shown} is not loaded: {why}.")))
    });
    match text {
        Ok(text) if text.examine(|it| Some(it) == loaded.as_ref()) => {
            call.finish(Ok(text.map(|_| Ok("Already loaded.".to_owned()))))?
        }
        text => call.finish_attaching(text, Ok("Loaded.".to_owned()))?,
    }
    Ok(true)
}
