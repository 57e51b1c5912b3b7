//! Takes from one journal the changes that bear on some files, and who made each.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Serialize;
use vouchsafe_broker::JournalError;
use vouchsafe_broker::journal::{ContentReader, Entry, Hash};
use vouchsafe_broker::workspace::{Aftermath, Changed, Images, Version};
use vouchsafe_common::text::clip;
use vouchsafe_policy::Action;

use super::lineage::MOVED_BETWEEN_FILES;
use super::project::{Places, Project};
use super::text::{MUCH_TEXT, Text};
use crate::history::{
    Header, JobMark, Line, Record, Ruling, Timeline, WORKTREE_TOOL, call_of, part,
};
use crate::views::Stored;
use crate::views::audit::Found;
use crate::views::audit::conditions::Model;
use crate::views::audit::without_job_suffix;
use crate::views::audit::words::Narrator;
use crate::views::transcript::decider;

/// A file that shares no line of this many letters and digits with one that is asked about is
/// taken to have given it none.
const TELLING: u8 = 8;
/// Each line of the JSON repeats its prompt and its call.
const MAX_QUOTED: usize = 1_000;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Author {
    #[serde(skip)]
    pub session: String,
    /// That of the call's decision.
    pub sequence: u64,
    pub time: Timestamp,
    pub user: String,
    pub machine: String,
    #[serde(flatten)]
    pub model: Option<Model>,
    pub prompt: Option<String>,
    pub call: String,
    /// As `activity` has it, and the same in words.
    pub decided_by: String,
    pub approval: String,
}

/// A session of the project that may have made changes of which its journal does not tell.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Gap {
    pub session_id: String,
    pub why: Doubt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
pub enum Doubt {
    #[error("its journal fails verification, or is not at hand")]
    Damaged,
    #[error("the text of a change was erased, left out of the bundle or never kept")]
    NoContent,
    #[error("a command ran outside the sandbox")]
    Unconfined,
    #[error("a command has no outcome")]
    Unfinished,
    #[error("it could not tell a job's changes from the person's")]
    Unattributed,
    #[error("it wrote such lines in a project that is not known to be this one")]
    Alike,
}

pub struct Write {
    pub author: Author,
    /// Its place among the others.
    pub order: Timestamp,
    /// When its call was decided.
    pub began: Timestamp,
    /// The record of the prompt that began its turn.
    pub prompt: Option<u64>,
    /// No two are of one path.
    pub files: Vec<FileChange>,
}

pub struct FileChange {
    /// From the project's top.
    pub path: PathBuf,
    /// The one that it was renamed from.
    pub from: Option<PathBuf>,
    pub before: Text,
    pub after: Text,
    pub manner: Manner,
}

#[derive(Clone, Copy)]
pub enum Manner {
    Written,
    CheckedOut,
    /// By an undo or a redo, or by applying a worktree.
    Restored,
    /// It is in a commit or the index and no file was seen to hold it, or was renamed from a file whose text is unknown.
    Unseen,
}

/// A session's own change to a file that is asked about, be that text or not.
pub struct Touch {
    pub session: String,
    pub began: Timestamp,
    pub path: PathBuf,
    pub before: Option<Version>,
    pub after: Option<Version>,
}

#[derive(Default)]
pub struct Harvest {
    pub touches: Vec<Touch>,
    pub writes: Vec<Write>,
    pub gaps: Vec<Gap>,
    /// Each with whether it was only rebased, amended or the like.
    pub commits: Vec<(String, bool)>,
}

/// The files that are asked about.
pub struct Sought<'a> {
    project: &'a Project<'a>,
    /// Each with the keys of its lines.
    paths: HashMap<&'a Path, foldhash::HashSet<u64>>,
    /// Those that are no text, or are gone.
    others: HashSet<&'a Path>,
    digests: HashSet<Hash>,
    telling_lines: foldhash::HashSet<u64>,
}

/// A call that was permitted.
#[derive(Clone)]
struct Decided<'a> {
    entry: &'a Entry,
    ruling: &'a Ruling,
    prompt: Option<&'a Entry>,
}

/// Goes through one session.
struct Gatherer<'a> {
    sought: &'a Sought<'a>,
    found: &'a Found,
    header: &'a Header,
    content: ContentReader,
    places: Places,
    narrator: Narrator,
    prompt: Option<&'a Entry>,
    requests: HashMap<&'a str, &'a Record>,
    decided: HashMap<&'a str, Decided<'a>>,
    running: HashSet<&'a str>,
    /// The jobs and servers, and the commands whose changes come in several records.
    lasting: HashSet<&'a str>,
    texts: HashMap<Hash, Option<Text>>,
    doubts: BTreeSet<Doubt>,
    harvest: Harvest,
}

impl<'a> Sought<'a> {
    pub fn new(project: &'a Project<'a>, files: &[(&'a Path, &Text)], others: &[&'a Path]) -> Self {
        let telling_lines = |text: &'_ Text| -> Vec<u64> {
            let weight: usize = text.lines.iter().map(|it| usize::from(it.weight)).sum();
            // A short file may have been renamed, and have no other lines to be known by.
            let least = if weight < 2 * MOVED_BETWEEN_FILES { 1 } else { TELLING };
            let lines = text.keys.iter().zip(text.lines.iter());
            lines.filter(|(_, it)| it.weight >= least).map(|(key, _)| *key).collect()
        };
        Self {
            project,
            others: others.iter().copied().collect(),
            paths: files
                .iter()
                .map(|(path, text)| (*path, text.keys.iter().copied().collect()))
                .collect(),
            digests: files.iter().filter_map(|(_, text)| text.digest).collect(),
            telling_lines: files.iter().flat_map(|(_, text)| telling_lines(text)).collect(),
        }
    }

    fn is_related_to(&self, text: &Text) -> bool {
        text.digest.is_some_and(|it| self.digests.contains(&it))
            || text.keys.iter().any(|it| self.telling_lines.contains(it))
    }

    /// Whether a file that is asked about may be the one at `path`, and has some of what a change
    /// added there. Many projects have a file of one name and a short line in common.
    fn has_some_of(&self, path: &Path, before: &Text, after: &Text) -> bool {
        let is_new = Vec::from_iter(after.lines_not_in(before));
        let weight_of = |is_wanted: &dyn Fn(u64, u8, bool) -> bool| -> usize {
            let lines = after.keys.iter().zip(after.lines.iter()).zip(&is_new);
            let wanted =
                lines.filter(|((key, line), is_new)| is_wanted(**key, line.weight, **is_new));
            wanted.map(|((_, line), _)| usize::from(line.weight)).sum()
        };
        self.paths.iter().any(|(inner, keys)| {
            let has = |key| keys.contains(&key);
            let telling = weight_of(&|key, weight, is_new| is_new && weight >= TELLING && has(key));
            if !path.ends_with(inner) {
                return telling >= MOVED_BETWEEN_FILES;
            }
            let shared = weight_of(&|key, _, _| has(key));
            let is_likely_it = path.starts_with(self.project.top)
                || 2 * shared > weight_of(&|_, _, _| true)
                || self.project.is_shallow && shared >= MUCH_TEXT;
            telling >= MUCH_TEXT
                || is_likely_it && weight_of(&|key, _, is_new| is_new && has(key)) > 0
        })
    }

    pub fn gather(&self, found: &Found) -> Result<Harvest, JournalError> {
        let stored = Stored::read_parts(&found.store, &found.id, |_, name| name == part::VOUCH)?;
        let gap = |why| Gap { session_id: found.id.clone(), why };
        let content = found.store.content(&found.id)?;
        let placed = stored
            .header()
            .map(|it| (it, self.project.places_for(it, &stored, &commits_of(&stored, &content))));
        let may_matter =
            placed.as_ref().is_none_or(|(header, places)| places.were_in_reach(header, &stored));
        let Some((header, places)) = placed.filter(|_| stored.damage.is_empty()) else {
            return Ok(Harvest {
                gaps: Vec::from_iter(may_matter.then(|| gap(Doubt::Damaged))),
                ..Harvest::default()
            });
        };
        let mut gatherer = Gatherer {
            sought: self,
            found,
            header,
            content,
            places,
            narrator: Narrator::default(),
            prompt: None,
            requests: HashMap::new(),
            decided: HashMap::new(),
            running: HashSet::new(),
            lasting: HashSet::new(),
            texts: HashMap::new(),
            doubts: BTreeSet::new(),
            harvest: Harvest::default(),
        };
        let inherited = stored.inherited();
        for (entry, line) in stored.lines() {
            gatherer.narrator.follow(line);
            if !inherited.contains(&line.seq) || entry.kind == "prompt" {
                gatherer.follow(entry, line);
            }
        }
        let Gatherer { doubts, running, harvest, .. } = gatherer;
        let doubts = doubts.into_iter().chain((!running.is_empty()).then_some(Doubt::Unfinished));
        let doubts = doubts.filter(|it| *it == Doubt::Alike || may_matter);
        Ok(Harvest { gaps: doubts.map(gap).collect(), ..harvest })
    }
}

impl<'a> Gatherer<'a> {
    fn doubt(&mut self, why: Doubt) {
        self.doubts.insert(why);
    }

    fn follow(&mut self, entry: &'a Entry, line: &'a Line) {
        match &line.record {
            Record::Prompt {} => self.prompt = Some(entry),
            Record::Request { operation, .. } => {
                self.requests.insert(operation, &line.record);
            }
            Record::Decision(ruling) if ruling.permits() && ruling.within().is_none() => {
                match ruling.request.action {
                    Action::OutsideSandbox(_) => self.doubt(Doubt::Unconfined),
                    Action::ExtensionProcess(ref process) if !process.is_hook() => {
                        self.lasting.insert(&ruling.operation);
                    }
                    Action::Command(_) => {
                        self.running.insert(&ruling.operation);
                    }
                    _ => {}
                }
                self.decided
                    .insert(&ruling.operation, Decided { entry, ruling, prompt: self.prompt });
            }
            Record::Outcome(outcome) => {
                let call = without_job_suffix(&outcome.operation);
                self.lasting.extend(outcome.facts.job.is_some().then_some(call));
                if !matches!(outcome.facts.job, Some(JobMark::Started(_))) {
                    self.running.remove(call);
                }
                if let Some(command) = &outcome.facts.command {
                    let made = command
                        .commits
                        .iter()
                        .map(|id| (id.clone(), command.rewritten.contains(id)));
                    self.harvest.commits.extend(made);
                }
                let is_another_file = outcome
                    .facts
                    .file
                    .as_ref()
                    .is_some_and(|it| !self.is_sought(it.as_ref(), entry.time));
                self.add(call, entry, !is_another_file);
            }
            Record::Changes { operation, .. } => {
                let call = without_job_suffix(operation);
                self.lasting.insert(call);
                self.add(call, entry, true);
            }
            _ => {}
        }
    }

    fn is_sought(&self, path: &Path, time: Timestamp) -> bool {
        self.places.locate(path, time).is_some_and(|it| self.sought.paths.contains_key(it))
    }

    fn read(&self, entry: &Entry, name: &str) -> Option<Vec<u8>> {
        self.content.get(entry.content.get(name)?).ok()
    }

    /// `may_be_sought` is what the chain alone says of the files that it changed.
    fn add(&mut self, call: &str, entry: &Entry, may_be_sought: bool) {
        if !entry.content.contains_key(part::CHANGES) {
            return;
        }
        let Some(account) = account_of(entry, &self.content) else {
            return self.doubts.extend(may_be_sought.then_some(Doubt::NoContent));
        };
        if account.unlisted() > 0
            || account.staged_unknown
            || account.changed_unshown.iter().any(|it| self.is_sought(&it.path, entry.time))
        {
            self.doubt(Doubt::NoContent);
        }
        let staged: HashSet<_> = account.stages.iter().map(|it| &it.path).collect();
        let whole = account.changed.iter().filter(|it| !staged.contains(&it.path));
        let unseen = account.committed_unseen.iter().map(|it| (it, true));
        let changes = unseen.chain(whole.chain(&account.stages).map(|it| (it, false)));
        let (changes, elsewhere): (Vec<_>, Vec<_>) =
            changes.partition(|(it, _)| self.places.locate(&it.path, entry.time).is_some());
        // A shallow clone lacks the commits by which a session would be known for its own, and the
        // file may have had another name.
        let is_named_alike = |it: &&Changed| {
            self.sought.project.is_shallow
                || self.sought.paths.keys().any(|path| it.path.ends_with(path))
        };
        let namesakes: Vec<_> =
            elsewhere.into_iter().map(|it| it.0).filter(is_named_alike).collect();
        if changes.is_empty() && namesakes.is_empty() {
            return;
        }
        for (digest, bytes) in Images::unpack(&self.read(entry, part::IMAGES).unwrap_or_default()) {
            self.texts.entry(digest).or_insert_with(|| Text::new(digest, bytes));
        }
        let is_alike = |it: &&Changed| {
            let sides = self.text(it.before).zip(self.text(it.after));
            sides.is_some_and(|(before, after)| self.sought.has_some_of(&it.path, &before, &after))
        };
        if namesakes.iter().any(is_alike) {
            self.doubt(Doubt::Alike);
        }
        let Some(decided) = self.decided.get(call).cloned() else { return };
        let restoring = [Timeline::UNDO, Timeline::REDO, WORKTREE_TOOL];
        let is_restored = restoring.contains(&decided.ruling.request.tool.as_str());
        let is_anybodys = account.unattributed || account.background;
        let has_text = |it: &&Changed| it.before.is_some() && self.text(it.before).is_some();
        let known: HashSet<_> =
            changes.iter().map(|it| it.0).filter(has_text).map(|it| &*it.path).collect();
        let has_moved_head = account.may_have_moved_head();
        let committed: HashSet<_> = account.committed_checkouts.iter().collect();
        let mut files = Vec::new();
        for (changed, is_unseen) in changes {
            let is_sought = self.is_sought(&changed.path, entry.time);
            let manner = match () {
                () if is_unseen => Manner::Unseen,
                () if is_restored => Manner::Restored,
                () if changed.by_git => Manner::CheckedOut,
                () if changed.from.as_ref().is_some_and(|it| !known.contains(Path::new(it))) => {
                    Manner::Unseen
                }
                () => Manner::Written,
            };
            // `git checkout OLD -- FILE` is its own doing, and so is a revert. What a switch or a merge brings is not.
            let is_brought = changed.by_git && has_moved_head && !committed.contains(&changed.path);
            if !(is_anybodys || is_restored || is_brought) {
                self.note_touch(changed, entry.time, decided.entry.time);
            }
            // A file that has left the index keeps its lines.
            if is_unseen && changed.after.is_none() {
                continue;
            }
            match self.file_change(changed, entry.time, manner) {
                Some(_) if is_anybodys && is_sought => self.doubt(Doubt::Unattributed),
                Some(_) if is_anybodys => {}
                Some(file)
                    if is_sought
                        || [&file.before, &file.after]
                            .iter()
                            .any(|it| self.sought.is_related_to(it)) =>
                {
                    files.push(file);
                }
                None if is_sought => self.doubt(Doubt::NoContent),
                Some(_) | None => {}
            }
        }
        // A call's outcome is recorded after those of the hooks that followed it.
        let is_lasting = self.lasting.contains(call);
        let order = if is_lasting { entry.time } else { decided.entry.time };
        for files in in_rounds(files) {
            let author = self.author(&decided, entry.time);
            self.harvest.writes.push(Write {
                author,
                order,
                began: decided.entry.time,
                prompt: decided.prompt.map(|it| it.seq),
                files,
            });
        }
    }

    fn note_touch(&mut self, changed: &Changed, time: Timestamp, began: Timestamp) {
        let Some(path) = self.places.locate(&changed.path, time) else { return };
        let is_other = self.sought.others.contains(path);
        if changed.effect().is_none() || !is_other && !self.sought.paths.contains_key(path) {
            return;
        }
        // A large or secret file has no digest by which to know it.
        if is_other && changed.after.is_some_and(|it| it.digest().is_none()) {
            self.doubt(Doubt::NoContent);
        }
        let Changed { before, after, .. } = *changed;
        let session = self.found.id.clone();
        self.harvest.touches.push(Touch { session, began, path: path.to_owned(), before, after });
    }

    fn text(&self, side: Option<Version>) -> Option<Text> {
        match side {
            None | Some(Version::Directory { .. } | Version::Link { .. }) => Some(Text::default()),
            Some(version) => self.texts.get(&version.digest()?)?.clone(),
        }
    }

    /// `None` unless the text of both sides is at hand.
    fn file_change(
        &self,
        changed: &Changed,
        time: Timestamp,
        manner: Manner,
    ) -> Option<FileChange> {
        let path = self.places.locate(&changed.path, time)?.to_owned();
        let from = changed.from.as_ref().and_then(|it| self.places.locate(it.as_ref(), time));
        Some(FileChange {
            path,
            from: from.map(Path::to_owned),
            before: self.text(changed.before)?,
            after: self.text(changed.after)?,
            manner,
        })
    }

    fn author(&self, Decided { entry, ruling, prompt }: &Decided, time: Timestamp) -> Author {
        let quote = |entry: &Entry, name| match self.read(entry, name) {
            Some(bytes) => clip(&String::from_utf8_lossy(&bytes), MAX_QUOTED),
            None => "(erased)".to_owned(),
        };
        let model = call_of(&ruling.operation)
            .and_then(|(request, _)| Model::of(self.requests.get(request)?));
        Author {
            session: self.found.id.clone(),
            sequence: entry.seq,
            time,
            user: self.header.user.clone(),
            machine: self.found.machine.clone().unwrap_or_else(|| self.header.host.clone()),
            model,
            prompt: prompt.map(|it| quote(it, part::TEXT)),
            call: format!("{} {}", ruling.request.tool, quote(entry, part::SUMMARY)),
            decided_by: decider(ruling),
            approval: self.narrator.decider(ruling),
        }
    }
}

/// Those that a session made, each with its repository if the account of that is at hand.
fn commits_of(stored: &Stored, content: &ContentReader) -> Vec<(String, Option<PathBuf>)> {
    let mut commits = Vec::new();
    for (entry, line) in stored.lines() {
        let Record::Outcome(outcome) = &line.record else { continue };
        let Some(command) = outcome.facts.command.as_ref().filter(|it| !it.commits.is_empty())
        else {
            continue;
        };
        let account = account_of(entry, content).unwrap_or_default();
        let repository =
            |id: &String| Some(account.commits.iter().find(|it| it.id == *id)?.repository.clone());
        commits.extend(command.commits.iter().map(|id| (id.clone(), repository(id))));
    }
    commits
}

fn account_of(entry: &Entry, content: &ContentReader) -> Option<Aftermath> {
    serde_json::from_slice(&content.get(entry.content.get(part::CHANGES)?).ok()?).ok()
}

/// The first change to each path, then the second to each, and so on.
fn in_rounds(files: Vec<FileChange>) -> Vec<Vec<FileChange>> {
    let mut rounds = Vec::<Vec<_>>::new();
    let mut seen = HashMap::<_, usize>::new();
    for file in files {
        let round = *seen.entry(file.path.clone()).and_modify(|it| *it += 1).or_default();
        rounds.resize_with(rounds.len().max(round + 1), Vec::new);
        rounds[round].push(file);
    }
    rounds
}
