//! `AGENTS.md`, else `CLAUDE.md`, as instructions. Only a trusted, unmarked file in a trusted
//! workspace counts. A nested one is loaded when a file tool first works beneath it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

use vouchsafe_broker::{Broker, INSTRUCTIONS_TOOL, JournalError, Refusal};
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::sync::lock;
use vouchsafe_common::text::{as_text, utf8};
use vouchsafe_policy::{Trust, Verdict};

use crate::config::discovery::instruction_file;
use crate::history::Logged;

const MAX_INSTRUCTIONS: usize = 128 << 10;

#[derive(Default)]
pub struct Instructions {
    /// The version of each file that was last looked at, by session. It stays locked during a load,
    /// so that threads take turns.
    visited: Mutex<Visited>,
}

type Visited = HashMap<(String, PathBuf), Option<(SystemTime, u64)>>;

impl Instructions {
    /// Loads what applies to `directory`, from the workspace's root down, unless it is loaded.
    pub fn load(
        &self,
        broker: &Broker,
        directory: &Path,
        cancel: &Cancel,
    ) -> Result<(), JournalError> {
        let workspace = &broker.ground().workspace;
        if !broker.log().state().authority.trusts_workspace() {
            return Ok(());
        }
        let visited = &mut lock(&self.visited);
        let within: Vec<_> =
            directory.ancestors().take_while(|it| workspace.contains(it)).collect();
        let mut files = within.into_iter().rev().filter_map(instruction_file);
        files.try_for_each(|file| load_file(broker, visited, &file, cancel))
    }
}

fn load_file(
    broker: &Broker,
    visited: &mut Visited,
    file: &Path,
    cancel: &Cancel,
) -> Result<(), JournalError> {
    let version = file.metadata().ok().and_then(|it| Some((it.modified().ok()?, it.len())));
    let key = (broker.log().state().id.clone(), file.to_owned());
    if visited.get(&key) == Some(&version) {
        return Ok(());
    }
    let shown = broker.shown(file);
    let call = broker.call(broker.next_operation(), INSTRUCTIONS_TOOL, shown.clone(), cancel);
    let Ok(found) = call.inspect(&file.to_string_lossy()) else { return Ok(()) };
    if call.met_untrusted_link() {
        return Ok(());
    }
    if !broker.ground().workspace.contains(&found.path) {
        visited.insert(key, version);
        let why = format!("{shown} is not loaded: it is a link out of the workspace.");
        return call.finish(Err(Refusal::Failed(why)));
    }
    let loaded = broker.log().state().instructions.get(found.path.as_str()).cloned();
    // A link can name any file, and a tainted conversation may have rewritten this one.
    if !found.is_plainly_trusted()
        || found.decision.verdict != Verdict::Allow
        || (loaded.is_some() && broker.log().state().authority.tainted())
    {
        return Ok(());
    }
    visited.insert(key, version);
    let read = call.read(&file.to_string_lossy()).and_then(|permit| permit.read());
    let text = read.and_then(|read| {
        let why = match read.examine(|bytes| utf8(bytes).map(str::len)) {
            _ if read.label().trust() == Trust::Untrusted => "a command is changing it".to_owned(),
            Ok(0..=MAX_INSTRUCTIONS) => return Ok(read.map(|bytes| as_text(&bytes))),
            Ok(_) => "it has more than 128 KiB".to_owned(),
            Err(why) => why.to_string(),
        };
        Err(Refusal::Failed(format!("{shown} is not loaded: {why}.")))
    });
    match text {
        Ok(text) if text.examine(|it| Some(it) == loaded.as_ref()) => {
            call.finish(Ok(text.map(|_| Ok("Already loaded.".to_owned()))))
        }
        text => call.finish_attaching(text, Ok("Loaded.".to_owned())),
    }
}
