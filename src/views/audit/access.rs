//! Which files' text each call of a session had, or may have had.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde::Serialize;
use vouchsafe_broker::INSTRUCTIONS_TOOL;
use vouchsafe_broker::workspace::Opened;
use vouchsafe_common::paths::overlap;
use vouchsafe_policy::{AbsPath, Action, Authority, Layer, LayerKind, Rule};
use vouchsafe_sandbox::is_system_path;
use vouchsafe_sandbox::write_gate::is_package_dir;

use crate::history::{
    JobMark, Label, Line, Outcome, PIPED, Protocol, Record, Ruling, Status, WORKTREE_TOOL, part,
};
use crate::views::audit::other_projects::Namesakes;
use crate::views::audit::without_job_suffix;

/// These tools give names, and no file's text.
const LISTING_TOOLS: [&str; 2] = ["list_dir", "glob"];
const SEARCH_TOOL: &str = "grep";
pub const ATTACH_TOOL: &str = "attach";
const DEFINITION_DIRS: [&str; 5] = ["skills", "agents", ".agents", ".claude", ".vouchsafe"];

/// How a call came by a file's text, the surest way first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, thiserror::Error)]
#[serde(into = "String")]
pub enum Access {
    #[error("read it")]
    Read,
    #[error("read it through a hard link")]
    ReadLinked,
    #[error("brought in its text")]
    Copied,
    #[error("found text in it")]
    Searched,
    #[error("may have had it: it had a file of that path in another project")]
    Namesake,
    #[error("may have read it: it was opened while the command ran")]
    Opened,
    #[error("may have had its text under another name")]
    Renamed,
    #[error("may have read it: a file that it had has a hard link out of sight")]
    Linked,
    #[error("may have read it: it ran git, whose history may hold it")]
    History,
    #[error("may have read it: opens are not watched there")]
    Unwatched,
    #[error("may have read it: it ran outside the sandbox")]
    Unconfined,
    #[error("may have held its text, which came from outside")]
    Supplied,
    #[error("may have held its description")]
    Described,
    #[error("may have read it: what it opened is unknown")]
    Unknown,
}

impl From<Access> for String {
    fn from(access: Access) -> Self {
        access.to_string()
    }
}

impl Access {
    pub fn is_certain(self) -> bool {
        matches!(self, Self::Read | Self::ReadLinked | Self::Copied | Self::Searched)
    }
}

/// The files that a question is about.
#[derive(Clone, Copy)]
pub enum Files<'a> {
    Beneath(&'a Path),
    CoveredBy(&'a Rule),
    /// Each is a file, and there may be thousands.
    Among(&'a BTreeSet<PathBuf>),
    Namesakes(Namesakes<'a>),
}

impl Files<'_> {
    pub fn include(self, path: &Path) -> bool {
        match self {
            Self::Beneath(top) => path.starts_with(top),
            Self::Among(files) => files.contains(path),
            Self::Namesakes(files) => files.include(path),
            Self::CoveredBy(rule) => !rule.names_its_object() || rule.covers_path(path),
        }
    }

    pub fn may_lie_in(self, dir: &Path) -> bool {
        self.include(dir)
            || match self {
                Self::Beneath(top) => top.starts_with(dir),
                Self::Among(files) => {
                    files.range(dir.to_owned()..).next().is_some_and(|it| it.starts_with(dir))
                }
                Self::Namesakes(files) => files.may_lie_in(dir),
                Self::CoveredBy(rule) => rule.may_cover_beneath(dir),
            }
    }

    /// Whether git may have been run where one is in the history, if this file was opened.
    fn may_be_in_history(self, opened: &Path) -> bool {
        checkout_of_head(opened).is_some_and(|top| match self {
            Self::Namesakes(files) => files.may_be_in_history(opened),
            _ => self.may_lie_in(top),
        })
    }

    fn are_listed_in(self, list: &Opened) -> bool {
        list.files.iter().chain(&list.other_names).any(|it| self.include(it.as_ref()))
    }

    /// Whether one may be a name that a listed file has, and that was not found.
    fn may_be_linked_from(self, list: &Opened) -> bool {
        let top = match self {
            Self::Beneath(top) => Some(top),
            // The name that was asked about answers for these.
            Self::Among(_) | Self::Namesakes(_) => return false,
            Self::CoveredBy(rule) => rule.fixed_start(),
        };
        let was_searched = |top: &Path| list.linked_beyond.iter().any(|it| top.starts_with(it));
        !list.linked_beyond.is_empty() && !top.is_some_and(was_searched)
    }

    /// Whether their path, or their rule's pattern, passes this test.
    fn are_named(self, test: impl Fn(&Path) -> bool) -> bool {
        match self {
            Self::Beneath(top) => test(top),
            Self::Among(files) => files.iter().any(|it| test(it)),
            Self::Namesakes(_) => false,
            Self::CoveredBy(rule) => rule.pattern().is_some_and(test),
        }
    }
}

/// What one call could see.
enum Sight {
    /// `names` is `None` if it had hard links, and those are not in the journal at hand.
    File {
        path: AbsPath,
        names: Option<Opened>,
    },
    /// A skill's file, or an editor's copy of one. `None` if the journal does not say which.
    Copy(Option<AbsPath>),
    /// Text that was piped in or that an editor gave, from who knows where.
    Supplied,
    /// The system prompt, which describes the skills and the agents.
    Instructions,
    /// `matched` is `None` if that is not in the journal at hand.
    Search {
        root: AbsPath,
        matched: Option<Opened>,
    },
    Command {
        reach: Vec<AbsPath>,
        opened: Option<Opened>,
    },
    Unconfined,
}

pub struct Call {
    pub operation: String,
    /// That of its decision.
    pub seq: u64,
    /// What it brought in stays in the conversation when that is rewound.
    pub is_for_instructions: bool,
    sight: Sight,
}

/// The permitted calls of a session that can read.
#[derive(Default)]
pub struct Calls {
    calls: Vec<Option<Call>>,
    /// The position of each that has yet to end.
    open: HashMap<String, usize>,
    is_in_an_editor: bool,
}

impl Calls {
    /// `authority` is as it was before the line, which must have its `opened` part.
    pub fn follow(&mut self, authority: &Authority, line: &Line) {
        match &line.record {
            Record::Decision(ruling) if ruling.permits() && ruling.within().is_none() => {
                let Some(sight) = sight_of(authority, ruling) else { return };
                self.open.insert(ruling.operation.clone(), self.calls.len());
                self.add(ruling.operation.clone(), line, sight);
            }
            Record::Client(client) => self.is_in_an_editor = client.protocol == Protocol::Acp,
            Record::Instructions {} => {
                self.add(format!("seq{}", line.seq), line, Sight::Instructions)
            }
            Record::Attachment { label, instructions: false, .. } => {
                self.add_attachment(format!("seq{}", line.seq), line, label);
            }
            // Under quarantine, an attachment is the outcome of a call that had no decision.
            Record::Outcome(outcome)
                if outcome.tool == ATTACH_TOOL && !self.open.contains_key(&outcome.operation) =>
            {
                self.add_attachment(outcome.operation.clone(), line, &outcome.label);
            }
            // A job's opens are known at its end.
            Record::Outcome(outcome) if !matches!(outcome.facts.job, Some(JobMark::Started(_))) => {
                self.end(outcome, line);
            }
            _ => {}
        }
    }

    fn add(&mut self, operation: String, line: &Line, sight: Sight) {
        let is_for_instructions = match &line.record {
            Record::Decision(ruling) => ruling.request.tool == INSTRUCTIONS_TOOL,
            other => matches!(other, Record::Instructions {}),
        };
        self.calls.push(Some(Call { operation, seq: line.seq, is_for_instructions, sight }));
    }

    fn add_attachment(&mut self, operation: String, line: &Line, label: &Label) {
        // Version 0.1.0 did not record which file an editor's text was from.
        let is_supplied = label.origin == PIPED || self.is_in_an_editor && *label != Label::own();
        match &label.copy_of {
            Some(file) => self.add(operation, line, Sight::Copy(Some(file.clone()))),
            None if is_supplied => self.add(operation, line, Sight::Supplied),
            None => {}
        }
    }

    fn end(&mut self, outcome: &Outcome, line: &Line) {
        let operation = without_job_suffix(&outcome.operation);
        let Some(call) = self.open.remove(operation).map(|at| &mut self.calls[at]) else { return };
        let is_done = outcome.status == Status::Done;
        match call.as_mut().map(|it| &mut it.sight) {
            // It could not be opened.
            Some(Sight::File { .. }) if !is_done && outcome.facts.file.is_none() => *call = None,
            Some(Sight::File { names, .. }) if outcome.facts.linked => {
                *names = line.json(part::OPENED)
            }
            Some(Sight::File { names: Some(names), .. }) => {
                names.ids.extend(outcome.facts.file_id.clone())
            }
            Some(Sight::Search { .. } | Sight::Copy(_)) if !is_done => *call = None,
            Some(Sight::Copy(file)) => file.clone_from(&outcome.label.copy_of),
            Some(Sight::Search { matched: listed, .. } | Sight::Command { opened: listed, .. }) => {
                *listed = line.json(part::OPENED);
            }
            _ => {}
        }
    }

    pub fn unfinished_commands(&self) -> impl Iterator<Item = &Call> {
        let open = self.open.values().filter_map(|at| self.calls[*at].as_ref());
        open.filter(|it| it.is_a_command())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Call> {
        self.calls.iter().flatten()
    }
}

fn sight_of(authority: &Authority, Ruling { request, .. }: &Ruling) -> Option<Sight> {
    let tool = request.tool.as_str();
    let command = |reach| Sight::Command { reach, opened: None };
    Some(match &request.action {
        Action::Read(_) if LISTING_TOOLS.contains(&tool) => return None,
        Action::Read(file) if tool == SEARCH_TOOL => {
            Sight::Search { root: file.path.clone(), matched: None }
        }
        Action::Read(file) => {
            Sight::File { path: file.path.clone(), names: Some(Opened::default()) }
        }
        // Its output goes to no model.
        Action::Command(_) if tool == WORKTREE_TOOL => return None,
        Action::Command(_) => {
            command(authority.reach(request.at).into_iter().map(|it| it.path).collect())
        }
        Action::ExtensionProcess(process) => {
            command(process.grants.iter().filter_map(|it| it.path().cloned()).collect())
        }
        Action::Skill { .. } => Sight::Copy(None),
        Action::OutsideSandbox(_) | Action::Shell(_) => Sight::Unconfined,
        _ => return None,
    })
}

impl Call {
    fn listed(&self) -> Option<&Opened> {
        match &self.sight {
            Sight::File { names: list, .. }
            | Sight::Search { matched: list, .. }
            | Sight::Command { opened: list, .. } => list.as_ref(),
            _ => None,
        }
    }

    pub fn is_a_command(&self) -> bool {
        matches!(self.sight, Sight::Command { .. })
    }

    /// Whether it is a command or a search that had some of this directory in view.
    pub fn reaches(&self, dir: &Path) -> bool {
        match &self.sight {
            Sight::Command { reach, .. } => reach.iter().any(|root| overlap(root, dir)),
            Sight::Search { root, .. } => overlap(root, dir),
            _ => false,
        }
    }

    /// Whether it had a file with one of these ids, under whatever name.
    pub fn had_any_of(&self, ids: &HashSet<String>) -> bool {
        self.listed().is_some_and(|list| list.ids.iter().any(|it| ids.contains(it)))
    }

    /// `None` if it cannot have had the text of any of them.
    pub fn access_to(&self, files: Files) -> Option<Access> {
        let is_linked = || self.listed().is_some_and(|it| files.may_be_linked_from(it));
        self.access_by_name(files).or_else(|| is_linked().then_some(Access::Linked))
    }

    fn access_by_name(&self, files: Files) -> Option<Access> {
        let is_listed = |list: &Opened| files.are_listed_in(list);
        let is_in_doubt =
            |list: &Opened| list.directories.iter().any(|it| files.may_lie_in(it.as_ref()));
        let is_unwatched_in =
            |list: &Opened| list.unwatched.iter().any(|it| files.may_lie_in(it.as_ref()));
        match &self.sight {
            Sight::File { path, .. } if files.include(path) => Some(Access::Read),
            Sight::File { names: Some(list), .. } => is_listed(list).then_some(Access::ReadLinked),
            Sight::File { names: None, .. } => Some(Access::Unknown),
            Sight::Copy(Some(path)) => files.include(path).then_some(Access::Copied),
            Sight::Copy(None) => files.are_named(holds_definitions).then_some(Access::Unknown),
            Sight::Instructions => files.are_named(holds_definitions).then_some(Access::Described),
            Sight::Supplied => Some(Access::Supplied),
            Sight::Unconfined => Some(Access::Unconfined),
            Sight::Search { matched: Some(list), .. } if is_listed(list) => Some(Access::Searched),
            Sight::Search { root, .. } if !files.may_lie_in(root) => None,
            Sight::Search { matched, .. } => matched
                .as_ref()
                .is_none_or(|it| it.any || is_in_doubt(it))
                .then_some(Access::Unknown),
            // What it had in sight beyond its reach is then not known either.
            Sight::Command { opened: None, .. } => Some(Access::Unknown),
            Sight::Command { reach, opened: Some(list) }
                if !reach.iter().any(|root| files.may_lie_in(root)) =>
            {
                (files.are_named(is_system_path) || is_unwatched_in(list))
                    .then_some(Access::Unwatched)
            }
            Sight::Command { opened: Some(list), .. } if is_listed(list) => Some(Access::Opened),
            Sight::Command { opened: Some(list), .. } if !list.any && !is_in_doubt(list) => {
                let is_unwatched =
                    |path: &Path| path.iter().any(|it| is_package_dir(it) || it == ".git");
                let in_history = list.files.iter().any(|it| files.may_be_in_history(it.as_ref()));
                let is_unwatched = files.are_named(is_unwatched) || is_unwatched_in(list);
                let accesses = [(in_history, Access::History), (is_unwatched, Access::Unwatched)];
                accesses.into_iter().find_map(|(applies, access)| applies.then_some(access))
            }
            Sight::Command { .. } => Some(Access::Unknown),
        }
    }
}

/// Whether this layer's rules on reading hold for git's history too. A grant of git's objects lifts all
/// but an administrator's.
pub fn holds_for_history(layer: &Layer, authority: &Authority) -> bool {
    let mut granted = authority.expansions.iter().filter_map(|it| it.scope.path());
    layer.kind == LayerKind::Managed || !granted.any(|it| it.ends_with("objects"))
}

fn holds_definitions(path: &Path) -> bool {
    path.iter().any(|name| DEFINITION_DIRS.iter().any(|it| name == *it))
}

/// Git always opens `HEAD`. A linked worktree's lies in another checkout, so it could be of any.
fn checkout_of_head(file: &Path) -> Option<&Path> {
    let git_dir = file.parent().filter(|_| file.ends_with("HEAD"))?;
    git_dir.parent().filter(|_| git_dir.ends_with(".git")).or(Some(Path::new("/")))
}
