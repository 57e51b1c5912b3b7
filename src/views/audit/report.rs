//! The rows of `audit export`: activity across sessions, with the files, hosts and cost of each.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use jiff::Timestamp;
use serde::Serialize;
use vouchsafe_broker::JournalError;
use vouchsafe_broker::journal::{Head, PublicKey};
use vouchsafe_broker::workspace::{Aftermath, Links};
use vouchsafe_common::text::count;
use vouchsafe_policy::{Action, Authority, Capability, Verdict};

use super::access::{Access, Calls, Files, holds_for_history};
use super::conditions::{Conditions, Model};
use super::other_projects::{OtherProjects, Relative};
use super::words::Narrator;
use super::{Found, Period, without_job_suffix};
use crate::history::{Header, Line, Protocol, Record, Resolution, State, part};
use crate::views::{Activity, Row, Stored, token};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    pub period: Period,
    pub classes: Vec<String>,
    /// As it was asked for. [`Report::locate`] says where that is for each session.
    pub path: Option<PathBuf>,
}

/// Gives each path that the filter's may stand for in one session.
pub type Locate = Box<dyn Fn(&Header, Timestamp, &Links, &Path) -> Located>;

#[derive(Default)]
pub struct Located {
    pub paths: BTreeSet<PathBuf>,
    /// Those that it has had before or after a rename. Another file may have had one too.
    pub other_names: BTreeSet<PathBuf>,
    /// What it may be from the top of a project.
    pub in_any_project: BTreeSet<PathBuf>,
    /// The ids of the files that are there now.
    pub ids: Rc<HashSet<String>>,
}

pub struct Report {
    pub filter: Filter,
    locate: Locate,
    /// For each call that had the path's text, or may have, who was then sent the conversation.
    disclosures: Vec<(bool, BTreeSet<String>)>,
    pub sessions: Vec<Section>,
    /// What failed verification, or was missing.
    pub problems: Vec<String>,
    /// The sessions that are gone or have been rolled back, which their own journals do not show.
    lost: HashSet<String>,
}

#[derive(Debug)]
pub struct Section {
    pub id: String,
    pub header: Option<Header>,
    pub key: PublicKey,
    pub head: Option<Head>,
    pub verified: bool,
    pub conditions: Conditions,
    /// The hosts of the collectors to which its content was to be sent.
    pub collectors: Vec<String>,
    pub events: Vec<Event>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    pub machine: String,
    pub session_id: String,
    pub user: String,
    pub workspace: String,
    #[serde(flatten)]
    pub row: Row,
    #[serde(flatten)]
    pub more: More,
}

/// What an operation's records say beyond its row.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct More {
    /// The whole command or path, which `safeSummary` may cut.
    pub detail: Option<String>,
    /// `yes`, `no`, `unanswered` or `withdrawn`, if it was a question.
    pub approval: Option<&'static str>,
    pub paths: BTreeSet<String>,
    pub files_changed: BTreeSet<String>,
    /// Changed files that the journal counts but does not name, or no longer.
    pub files_unnamed: usize,
    pub cost_usd: Option<f64>,
    /// The ids of the commits that it made.
    pub commits: Vec<String>,
    /// With a filter on a path: how it came by that text, and who was then sent the conversation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub access: Option<Access>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub sent_to: BTreeSet<String>,
    /// Those to whom it was to be sent, and who are not known to have got it.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub may_be_sent_to: BTreeSet<String>,
    /// One of its files has that path in another project.
    #[serde(skip)]
    names_a_namesake: bool,
    /// When the conversation was last sent.
    #[serde(skip)]
    last_sent: Option<Timestamp>,
    #[serde(skip)]
    pub replied: bool,
    /// It ran outside the sandbox, where nothing records the files and hosts that it used.
    #[serde(skip)]
    pub is_unconfined: bool,
    /// The model that was asked, if it is a request.
    #[serde(skip)]
    pub model: Option<Model>,
    /// Who decided, in words.
    #[serde(skip)]
    pub decider: Option<String>,
}

impl Report {
    pub fn new(
        filter: Filter,
        locate: Locate,
        problems: Vec<String>,
        lost: HashSet<String>,
    ) -> Self {
        Self { filter, locate, disclosures: Vec::new(), sessions: Vec::new(), problems, lost }
    }

    pub fn add(&mut self, found: &Found) -> Result<(), JournalError> {
        let Found { store, id, machine, .. } = found;
        let stored = Stored::read_parts(store, id, |entry, name| {
            entry.kind == "prompt"
                || [part::SUMMARY, part::VOUCH, part::CHANGES].contains(&name)
                || name == part::OPENED && self.filter.path.is_some()
        })?;
        let lines = || stored.entries.iter().filter_map(|(_, line)| line.as_ref());
        let header = lines().next().and_then(|line| match &line.record {
            Record::Session(header) => Some((**header).clone()),
            _ => None,
        });
        let mut operations = HashMap::new();
        let mut narrator = Narrator::default();
        for line in lines() {
            narrator.follow(line);
            gather(&mut operations, line, &narrator);
        }
        let located = header.as_ref().zip(self.filter.path.as_ref());
        let Located { mut paths, mut other_names, mut in_any_project, mut ids } =
            Located::default();
        let began = stored.lines().next().map(|(entry, _)| entry.time);
        if let Some(((header, path), began)) = located.zip(began) {
            for links in stored.links().values() {
                let located = (self.locate)(header, began, links, path);
                paths.extend(located.paths);
                other_names.extend(located.other_names);
                in_any_project = located.in_any_project;
                ids = located.ids;
            }
        }
        paths.extend(copies_of(&paths, &stored));
        other_names.extend(copies_of(&other_names, &stored));
        let located = Located { paths, other_names, in_any_project, ids };
        if !located.paths.is_empty() {
            trace(&mut operations, found, &stored, &located);
        }
        let of = |field: fn(&Header) -> &str| header.as_ref().map_or("", field).to_owned();
        let events = Activity::of(&stored, 0).records.into_iter().map(|row| Event {
            machine: machine.clone().unwrap_or_else(|| of(|it| &it.host)),
            session_id: id.to_owned(),
            user: of(|it| &it.user),
            workspace: of(|it| it.ground.workspace.as_str()),
            more: operations.remove(row.operation_id.as_str()).unwrap_or_default(),
            row,
        });
        let mut events: Vec<_> =
            events.filter(|it| self.filter.passes(it, &located.paths)).collect();
        // Which classes are shown has no bearing on where a file went.
        self.disclosures.extend(events.iter().flat_map(|it| it.more.disclosures()));
        let classes = &self.filter.classes;
        events.retain(|it| classes.is_empty() || classes.contains(&token(&it.row.operation_class)));
        self.problems.extend(stored.damage.first().map(|damage| format!("{id}: {damage}")));
        if !events.is_empty() {
            self.sessions.push(Section {
                id: id.clone(),
                header,
                key: store.public_key()?,
                head: stored.head,
                collectors: found.disclosures.iter().map(|it| it.host.clone()).collect(),
                verified: stored.damage.is_empty() && !self.lost.contains(id),
                conditions: Conditions::of(&stored),
                events,
            });
        }
        Ok(())
    }

    /// Whether [`Self::add`] would give this session a row. None is kept.
    pub fn chooses(&mut self, found: &Found) -> Result<bool, JournalError> {
        // A sound session has a row for its first record.
        if self.filter == Filter::default() && found.store.verify(&found.id)?.damage.is_none() {
            return Ok(true);
        }
        let before = self.sessions.len();
        self.add(found)?;
        Ok(!self.sessions.split_off(before).is_empty())
    }

    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.sessions.iter().flat_map(|it| &it.events)
    }

    /// What the rows say of the filter's path, in a sentence or two.
    pub fn conclusion(&self) -> Option<String> {
        let path = self.filter.path.as_ref()?.display();
        let sentence = |(is_certain, verb): (bool, &str)| {
            let calls =
                self.disclosures.iter().filter(|(it, to)| *it == is_certain && !to.is_empty());
            let number = count(calls.clone().count(), "call");
            let to: BTreeSet<_> = calls.flat_map(|(_, to)| to).map(String::as_str).collect();
            let to = Vec::from_iter(to).join(", and to ");
            (!to.is_empty()).then(|| format!("By {number}, text of {path} {verb} to {to}."))
        };
        let sentences = [(true, "went"), (false, "may have gone")].into_iter().filter_map(sentence);
        let sentences = Vec::from_iter(sentences);
        let none = || {
            format!(
                "No row shows that text of {path} went to a provider, though a copy of it may have."
            )
        };
        Some(if sentences.is_empty() { none() } else { sentences.join(" ") })
    }
}

/// The same files in the other checkouts of their repositories.
fn copies_of(paths: &BTreeSet<PathBuf>, stored: &Stored) -> Vec<PathBuf> {
    let mut copies = Vec::new();
    for checkouts in stored.checkouts() {
        let inner = paths
            .iter()
            .flat_map(|path| checkouts.all().filter_map(|top| path.strip_prefix(top).ok()));
        // A whole worktree is not all of the others.
        let inner = inner.filter(|it| *it != Path::new(""));
        copies.extend(inner.flat_map(|it| checkouts.all().map(move |top| top.join(it))));
    }
    copies
}

/// A sending is recorded before it is tried, so only an answer shows that it arrived.
struct Sending {
    recipient: String,
    /// `None` if it gets every result.
    request: Option<u64>,
    is_answered: bool,
}

/// Says of each call how it came by the text at `paths`, and who was then sent the conversation.
fn trace(
    operations: &mut HashMap<String, More>,
    found: &Found,
    stored: &Stored,
    Located { paths, other_names, in_any_project, ids }: &Located,
) {
    let Some(header) = stored.header() else { return };
    let mut state = State::new(&stored.id, header);
    let mut calls = Calls::default();
    let mut other_projects = OtherProjects::of(stored);
    let mut sendings = Vec::new();
    let to_collector = |host: &str| Sending {
        recipient: format!("the collector at {host}"),
        request: None,
        is_answered: false,
    };
    let mut rewound = Vec::new();
    let mut last_request = None;
    // By the number of a call's decision.
    let mut hidden = HashSet::new();
    // Version 0.1.0 recorded no command's opens, and let git show what a rule hid.
    let mut watched = HashSet::new();
    let inherited = stored.inherited();
    for (entry, line) in stored.lines() {
        if let Record::Outcome(outcome) = &line.record
            && entry.content.contains_key(part::OPENED)
        {
            watched.insert(without_job_suffix(&outcome.operation));
        }
        calls.follow(&state.authority, line);
        other_projects.follow(&state.authority, line);
        if matches!(line.record, Record::Decision(_)) {
            hidden.extend(
                paths.iter().filter(|it| is_hidden(&state.authority, it)).map(|it| (line.seq, it)),
            );
        }
        state.apply(line);
        sendings.push(match &line.record {
            Record::Rewind(rewind) => {
                rewound.push(rewind.from..line.seq);
                continue;
            }
            _ if inherited.contains(&line.seq) => continue,
            Record::Request { operation, provider, host, .. } => {
                last_request = Some(entry.time);
                Sending {
                    recipient: format!("{provider} at {host}"),
                    request: Some(line.seq),
                    is_answered: operations.get(operation).is_some_and(|it| it.replied),
                }
            }
            Record::Collector { host, .. } => to_collector(host),
            Record::Client(client) if client.protocol == Protocol::Mcp => Sending {
                recipient: "the MCP client, and whatever model that uses".to_owned(),
                request: None,
                is_answered: true,
            },
            _ => continue,
        });
    }
    sendings.extend(found.disclosures.iter().map(|it| to_collector(&it.host)));
    let mut recipients = BTreeMap::<_, Vec<_>>::new();
    sendings.iter().for_each(|it| recipients.entry(&it.recipient).or_default().push(it));
    let last_sent = found.disclosures.iter().map(|it| it.time).chain(last_request).max();
    let namesakes = in_any_project.iter().map(|it| other_projects.namesakes(Relative::Path(it)));
    let namesakes: Vec<_> = namesakes.collect();
    for more in operations.values_mut() {
        let names_one = more.files().any(|path| namesakes.iter().any(|it| it.include(path)));
        more.names_a_namesake = names_one;
    }
    for call in calls.iter() {
        let accesses = paths.iter().filter_map(|path| {
            let access = call.access_to(Files::Beneath(path))?;
            let was_kept_from_it = hidden.contains(&(call.seq, path))
                && (!call.is_a_command() || watched.contains(&*call.operation));
            (access != Access::Unknown || !was_kept_from_it).then_some(access)
        });
        let accesses = accesses.chain(namesakes.iter().filter_map(|it| it.access_by(call)));
        let renamed =
            (!other_names.is_empty()).then(|| call.access_to(Files::Among(other_names))).flatten();
        let accesses = accesses.chain(renamed.map(|it| it.max(Access::Renamed)));
        let accesses = accesses.chain(call.had_any_of(ids).then_some(Access::Renamed));
        let Some(access) = accesses.min() else { continue };
        // A fork has one row for all that it copied.
        let copied = inherited.contains(&call.seq).then(|| format!("seq{}", inherited.end));
        let more = operations.entry(copied.unwrap_or_else(|| call.operation.clone())).or_default();
        more.access = Some(more.access.map_or(access, |known| known.min(access)));
        more.last_sent = last_sent;
        let dropped = rewound.iter().find(|it| it.contains(&call.seq) && !call.is_for_instructions);
        let in_context = call.seq..dropped.map_or(u64::MAX, |it| it.end);
        let has_it = |it: &&&Sending| it.request.is_none_or(|seq| in_context.contains(&seq));
        for (recipient, sendings) in &recipients {
            let with_it = || sendings.iter().rev().filter(has_it);
            if with_it().any(|it| it.is_answered) {
                more.sent_to.insert((*recipient).clone());
            } else if with_it().next().is_some() {
                more.may_be_sent_to.insert((*recipient).clone());
            }
        }
        more.may_be_sent_to.retain(|it| !more.sent_to.contains(it));
    }
}

/// Whether a deny rule kept it from tools and commands.
fn is_hidden(authority: &Authority, path: &Path) -> bool {
    authority.policy.rules(Verdict::Deny).any(|(layer, rule)| {
        rule.capability == Capability::Read
            && Files::CoveredBy(rule).include(path)
            && holds_for_history(layer, authority)
    })
}

fn gather(operations: &mut HashMap<String, More>, line: &Line, narrator: &Narrator) {
    match &line.record {
        Record::Request { operation, .. } => {
            operations.entry(operation.clone()).or_default().model = Model::of(&line.record);
        }
        Record::Authority { by, .. } => {
            operations.entry(format!("seq{}", line.seq)).or_default().decider =
                Some(narrator.act(by));
        }
        Record::Reply { operation, cost_usd, .. } => {
            let more = operations.entry(operation.clone()).or_default();
            more.cost_usd = *cost_usd;
            more.replied = true;
        }
        Record::Decision(ruling) => {
            let more = operations.entry(ruling.operation.clone()).or_default();
            more.decider = Some(narrator.decider(ruling));
            more.detail = line.text(part::SUMMARY);
            more.is_unconfined = ruling.permits()
                && matches!(ruling.request.action, Action::OutsideSandbox(_) | Action::Shell(_));
            let approval = ruling.answer.as_ref().map(|answer| match answer {
                Resolution::Yes(_) => "yes",
                Resolution::No(_) => "no",
                Resolution::Unanswered => "unanswered",
                Resolution::Withdrawn => "withdrawn",
            });
            more.approval = approval.or(more.approval);
            if let Action::Read(file) | Action::Write(file) = &ruling.request.action {
                more.paths.insert(file.path.to_string());
            }
        }
        Record::Outcome(outcome) => {
            let more = operations.entry(outcome.operation.clone()).or_default();
            more.commits.extend(outcome.facts.command.iter().flat_map(|it| it.commits.clone()));
            if let Some(account) = line.json::<Aftermath>(part::CHANGES) {
                more.add_changes(&account);
            } else if let Some(command) = &outcome.facts.command {
                more.files_unnamed = command.files_changed.saturating_sub(more.files_changed.len());
            } else if ["write_file", "edit_file"].contains(&outcome.tool.as_str()) {
                more.files_changed.extend(outcome.facts.file.clone());
            }
        }
        Record::Changes { operation, files_changed, .. } => {
            let more = operations.entry(operation.clone()).or_default();
            match line.json(part::CHANGES) {
                Some(account) => more.add_changes(&account),
                None => more.files_unnamed += files_changed,
            }
        }
        _ => {}
    }
}

impl More {
    fn files(&self) -> impl Iterator<Item = &Path> {
        self.paths.iter().chain(&self.files_changed).map(Path::new)
    }

    /// Where the text went for certain, and where it may have gone.
    fn disclosures(&self) -> [(bool, BTreeSet<String>); 2] {
        let (certain, possible) = match self.access.is_some_and(Access::is_certain) {
            true => (self.sent_to.clone(), self.may_be_sent_to.clone()),
            false => (BTreeSet::new(), &self.sent_to | &self.may_be_sent_to),
        };
        [(true, certain), (false, possible)]
    }

    fn add_changes(&mut self, account: &Aftermath) {
        let files = account.all_changes().filter(|it| it.effect().is_some());
        self.files_changed.extend(files.map(|it| it.path.display().to_string()));
        self.files_unnamed += account.unlisted();
    }
}

impl Filter {
    /// By its time and its paths.
    fn passes(&self, Event { row, more, .. }: &Event, paths: &BTreeSet<PathBuf>) -> bool {
        let is_beneath = |root: &PathBuf| more.files().any(|it| it.starts_with(root));
        let is_about_it = more.files_unnamed > 0
            || more.access.is_some()
            || more.names_a_namesake
            || paths.iter().any(is_beneath);
        // What was read earlier is sent again with each request.
        let latest = more.last_sent.map_or(row.timestamp, |sent| sent.max(row.timestamp));
        self.period.overlaps(row.timestamp, latest) && (self.path.is_none() || is_about_it)
    }
}
