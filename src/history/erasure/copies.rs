//! What the state directory holds of a session outside its journal: lines of the editor's history,
//! files kept for undo, and the files that version 0.1.0 withheld from the workspace.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

use serde::ser::SerializeStruct;
use serde::{Serialize, Serializer};
use vouchsafe_broker::journal::{ContentReader, Reading, Store};
use vouchsafe_broker::workspace::Aftermath;
use vouchsafe_common::disk;
use vouchsafe_common::text::{Inert, count};

use super::{Left, Text};
use crate::config::{EnteredLine, EnteredLines, text_of_runs, workspace_id};
use crate::history::{Record, load, part};

const WITHHELD: &str = "withheld";

/// Each has the session that it belongs to, if that is known.
#[derive(Default)]
pub struct Copies {
    files: BTreeMap<PathBuf, Option<String>>,
    /// By a workspace's state directory and the line as it is stored.
    lines: BTreeMap<(PathBuf, String), Option<String>>,
}

fn stored(line: &EnteredLine) -> String {
    serde_json::to_string(line).unwrap_or_default()
}

#[expect(clippy::disallowed_methods, reason = "erases from the state directory")]
fn children(dir: &Path) -> Vec<PathBuf> {
    disk::list(dir).unwrap_or_default().into_iter().map(|(name, _)| dir.join(name)).collect()
}

impl Copies {
    pub fn add_session(
        &mut self,
        store: &Store,
        id: &str,
        reading: &Reading,
        content: &ContentReader,
    ) {
        let mut state = None;
        let mut entered = HashSet::new();
        let mut withheld = Vec::new();
        for entry in &reading.entries {
            let is_wanted = |name: &str| {
                entry.kind == "prompt" || [part::SUMMARY, part::CHANGES].contains(&name)
            };
            let Some(line) = load(entry, content, is_wanted) else { continue };
            if let Record::Session(header) = &line.record {
                let name = workspace_id(&header.ground.workspace);
                state = Some(store.state_dir().join("workspaces").join(name));
            }
            entered
                .extend([part::TEXT, part::SUMMARY].map(|it| line.text(it)).into_iter().flatten());
            let account = line.json::<Aftermath>(part::CHANGES).unwrap_or_default();
            withheld.extend(account.withheld.into_iter().filter_map(|it| it.kept_at));
        }
        let Some(state) = state else { return };
        // By name alone, so that no record can have a file removed from anywhere else.
        let withheld =
            withheld.iter().filter_map(|it| Some(state.join(WITHHELD).join(it.file_name()?)));
        self.files
            .extend(withheld.filter(|it| disk::exists(it)).map(|it| (it, Some(id.to_owned()))));
        self.add_lines(&state, Some(id), |line| match line {
            EnteredLine::InSession { session, .. } => session == id,
            // A shell line and a slash command are recorded without their first sign or word.
            EnteredLine::Bare(runs) => {
                let text = text_of_runs(runs);
                let argument = text.strip_prefix('/').and_then(|it| Some(it.split_once(' ')?.1));
                let forms = [Some(text.as_str()), text.strip_prefix('!'), argument];
                forms
                    .into_iter()
                    .flatten()
                    .any(|it| entered.contains(it) || entered.contains(it.trim()))
            }
        });
    }

    pub fn add_all(&mut self, store: &Store) {
        for state in children(&store.state_dir().join("workspaces")) {
            children(&state.join(WITHHELD))
                .into_iter()
                .for_each(|it| _ = self.files.entry(it).or_default());
            self.add_lines(&state, None, |_| true);
        }
    }

    /// Gives the other files that hold the text, but for the content that is going to be erased.
    pub fn add_holding(&mut self, store: &Store, text: &Text, left: &[Left]) -> Vec<PathBuf> {
        let top = store.state_dir();
        let mut histories = Vec::new();
        for state in children(&top.join("workspaces")) {
            self.add_lines(&state, None, |line| text.is_in(text_of_runs(line.runs()).as_bytes()));
            histories.push(EnteredLines::of(&state).path().to_owned());
        }
        let is_doomed = |file: &Path| {
            let is_of = |it: &Left| file.with_file_name("").ends_with(&it.session_id);
            file.ends_with("content.pack") && !left.iter().any(is_of)
        };
        let mut others = Vec::new();
        for file in text
            .files_in(top, |it| !is_doomed(it) && !histories.iter().any(|history| history == it))
        {
            let names: Vec<_> =
                file.strip_prefix(top).unwrap_or(&file).iter().map(|it| it.to_str()).collect();
            match names[..] {
                [Some("gate"), Some("sessions"), Some(id), _, _]
                    if store.glance(id).is_ok_and(|it| !it.is_open()) =>
                {
                    drop(self.files.insert(file, None))
                }
                [Some("workspaces"), _, Some(WITHHELD), _] => drop(self.files.insert(file, None)),
                _ => others.push(file),
            }
        }
        others
    }

    fn add_lines(
        &mut self,
        state: &Path,
        owner: Option<&str>,
        wanted: impl Fn(&EnteredLine) -> bool,
    ) {
        for line in EnteredLines::of(state).all().iter().filter(|it| wanted(it)) {
            self.lines.entry((state.to_owned(), stored(line))).or_insert(owner.map(str::to_owned));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.lines.is_empty()
    }

    pub fn keep_only(&mut self, wanted: impl Fn(Option<&String>) -> bool) {
        self.files.retain(|_, owner| wanted(owner.as_ref()));
        self.lines.retain(|_, owner| wanted(owner.as_ref()));
    }

    /// Removes those whose owner is `wanted`. It can be repeated.
    #[expect(clippy::disallowed_methods, reason = "erases from the state directory")]
    pub fn remove(&self, wanted: impl Fn(Option<&String>) -> bool) -> io::Result<()> {
        for (file, _) in self.files.iter().filter(|(_, owner)| wanted(owner.as_ref())) {
            fs::remove_file(file)
                .or_else(|error| if disk::is_gone(&error) { Ok(()) } else { Err(error) })?;
        }
        let mut by_workspace = BTreeMap::<_, HashSet<_>>::new();
        for ((state, line), _) in self.lines.iter().filter(|(_, owner)| wanted(owner.as_ref())) {
            by_workspace.entry(state).or_default().insert(line);
        }
        for (state, lines) in by_workspace {
            EnteredLines::of(state).remove(|line| lines.contains(&stored(line)))?;
        }
        Ok(())
    }
}

impl Serialize for Copies {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut fields = to.serialize_struct("Copies", 2)?;
        fields.serialize_field(
            "files",
            &Vec::from_iter(self.files.keys().map(|it| it.to_string_lossy())),
        )?;
        fields.serialize_field("historyLines", &self.lines.len())?;
        fields.end()
    }
}

impl fmt::Display for Copies {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.files
            .keys()
            .try_for_each(|it| writeln!(to, "{}", Inert::line(&it.to_string_lossy())))?;
        match self.lines.len() {
            0 => Ok(()),
            lines => writeln!(to, "{} of the editor's history", count(lines, "line")),
        }
    }
}
