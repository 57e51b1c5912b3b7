//! `AGENTS.md`, else `CLAUDE.md`, as instructions. Only a trusted, unmarked file in a trusted
//! workspace counts. A nested one is loaded when a file tool first works beneath it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::text::{as_text, utf8};
use vouchsafe_policy::{Action, Trust, Verdict};

use super::{Broker, JournalError, Refusal, lock};

pub(super) const TOOL: &str = "instructions";
const NAMES: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];
const MAX_INSTRUCTIONS: usize = 128 << 10;

/// The version of each instruction file that was last looked at.
pub(super) type Visited = HashMap<PathBuf, Option<(SystemTime, u64)>>;

impl Broker {
    /// Loads what applies to `directory`, from the workspace's root down, unless it is loaded.
    pub(crate) fn load_instructions(
        &self,
        directory: &Path,
        cancel: &Cancel,
    ) -> Result<(), JournalError> {
        let workspace = &self.ground.workspace;
        if !self.log().state().authority.trusts_workspace() {
            return Ok(());
        }
        let _alone = lock(&self.loading);
        let within: Vec<_> =
            directory.ancestors().take_while(|it| workspace.contains(it)).collect();
        within.into_iter().rev().filter_map(find).try_for_each(|file| self.load(&file, cancel))
    }

    fn load(&self, file: &Path, cancel: &Cancel) -> Result<(), JournalError> {
        let version = file.metadata().ok().and_then(|it| Some((it.modified().ok()?, it.len())));
        if lock(&self.instructions).get(file) == Some(&version) {
            return Ok(());
        }
        let shown = self.shown(file);
        let call = self.call(self.next_operation(), TOOL, shown.clone(), cancel);
        let Ok((facts, _)) = call.find(&file.to_string_lossy()) else { return Ok(()) };
        if !lock(&call.quoted).is_empty() {
            return Ok(());
        }
        if !self.ground.workspace.contains(&facts.path) {
            lock(&self.instructions).insert(file.to_owned(), version);
            let why = format!("{shown} is not loaded: it is a link out of the workspace.");
            return call.finish(Err(Refusal::Failed(why)));
        }
        let loaded = self.log().state().instructions.get(facts.path.as_str()).cloned();
        // A link can name any file, and a tainted conversation may have rewritten this one.
        if facts.secret
            || !self.sources_of_file(&facts.path).is_empty()
            || self.prospect(Action::Read(facts)).verdict != Verdict::Allow
            || (loaded.is_some() && self.log().state().authority.tainted())
        {
            return Ok(());
        }
        lock(&self.instructions).insert(file.to_owned(), version);
        let read = call.read(&file.to_string_lossy()).and_then(|permit| permit.read());
        let text = read.and_then(|read| {
            let why = match utf8(&read.value).map(str::len) {
                _ if read.label.trust() == Trust::Untrusted => {
                    "a command is changing it".to_owned()
                }
                Ok(0..=MAX_INSTRUCTIONS) => return Ok(read.map(|bytes| as_text(&bytes))),
                Ok(_) => "it has more than 128 KiB".to_owned(),
                Err(why) => why,
            };
            Err(Refusal::Failed(format!("{shown} is not loaded: {why}.")))
        });
        match text {
            Ok(text) if Some(&text.value) == loaded.as_ref() => {
                call.finish(Ok(text.map(|_| Ok("Already loaded.".to_owned()))))
            }
            text => self.finish_with_attachment(call, text, Ok("Loaded.".to_owned())),
        }
    }
}

/// The directory's instruction file, in any letter case.
fn find(directory: &Path) -> Option<PathBuf> {
    let mut names: Vec<_> = directory.read_dir().ok()?.flatten().map(|it| it.file_name()).collect();
    names.retain(|name| NAMES.iter().any(|known| name.eq_ignore_ascii_case(known)));
    names.sort_by_key(|name| (name.to_ascii_uppercase(), name.clone()));
    names.first().map(|name| directory.join(name))
}
