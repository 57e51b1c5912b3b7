//! The in-toto statement that ties a range of commits to the sessions that worked on it. It is made
//! only of what the chains hold, so it has no prompt, command or line of code.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use vouchsafe_broker::JournalError;
use vouchsafe_broker::journal::{Hash, Head, PublicKey};
use vouchsafe_common::text::{Inert, count};

use super::blame::{Attribution, ChangedFile, Gap, History, Project, Text};
use super::conditions::Conditions;
use super::inheritance::is_binding;
use super::{Found, Replay};
use crate::views::{Stored, row};

const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
const PREDICATE_TYPE: &str = "urn:vouchsafe:sessions:v1";

/// What git says of a range.
pub struct Range {
    /// The commit that its changes are measured from. `None` if it goes back to the first.
    pub base: Option<String>,
    /// The last comes first.
    pub commits: Vec<String>,
    pub subject: Digests,
    /// When the last says that it was made.
    pub committed: Option<jiff::Timestamp>,
    /// The same for the base.
    pub based: Option<jiff::Timestamp>,
    pub files: Vec<ChangedFile>,
}

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Digests {
    pub git_commit: String,
    /// Of what `git cat-file commit` prints, for the tools that check a file's digest.
    pub sha256: Hash,
}

/// `Predicate` is all that is written, or only what verifying reads.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Statement<Predicate> {
    #[serde(rename = "_type")]
    kind: String,
    subject: [Subject; 1],
    predicate_type: String,
    predicate: Predicate,
}

#[derive(Serialize, Deserialize)]
struct Subject {
    name: String,
    digest: Digests,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Whole {
    created: jiff::Timestamp,
    base: Option<String>,
    commits: Vec<Commit>,
    sessions: Vec<Session>,
    files: Vec<File>,
    added_lines: usize,
    attributed_lines: usize,
    doubtful_lines: usize,
    doubtful_files: usize,
    gaps: Vec<Gap>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Commit {
    pub id: String,
    session_id: Option<String>,
    /// That session rebased it, amended it or the like.
    rewritten: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Session {
    session_id: String,
    head: Option<Head>,
    user: Option<String>,
    host: Option<String>,
    /// As `audit replay` says.
    consistent: bool,
    #[serde(flatten)]
    conditions: Conditions,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct File {
    path: String,
    blob: Option<String>,
    /// The sessions that removed or moved lines of it, or left the whole of it as it is.
    changed_by: BTreeSet<String>,
    /// Others that changed it meanwhile, and of whose work nothing can be found in it.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    may_be_changed_by: BTreeSet<String>,
    /// `None` if it is not text.
    lines: Option<Vec<Lines>>,
}

/// Added lines that follow each other, and that one call wrote or none did.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Lines {
    from: usize,
    to: usize,
    session_id: Option<String>,
    sequence: Option<u64>,
    model: Option<String>,
    decided_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    may_be_from: Option<String>,
}

impl Statement<Whole> {
    pub fn of(sessions: &[Found], project: &Project, range: &Range) -> Result<Self, JournalError> {
        let texts = range.files.iter().filter_map(|it| Some((&*it.path, &it.texts.as_ref()?[1])));
        let texts: Vec<(&Path, _)> = texts.collect();
        let others = range.files.iter().filter(|it| it.texts.is_none()).map(|it| &*it.path);
        let others = others.chain(range.files.iter().filter_map(|it| it.from.as_deref()));
        let mut history =
            History::of(sessions, project, &texts, &Vec::from_iter(others), range.committed)?;
        let files: Vec<_> =
            range.files.iter().map(|it| File::of(it, &mut history, range)).collect();
        let commit = |id: &String| {
            let (session_id, rewritten) = history.commits.get(id).cloned().unzip();
            Commit { id: id.clone(), session_id, rewritten: rewritten.unwrap_or(false) }
        };
        let commits: Vec<_> = range.commits.iter().map(commit).collect();
        let lines = || files.iter().flat_map(|it| it.lines.iter().flatten());
        let length = |it: &Lines| it.to - it.from + 1;
        let of_lines = lines().flat_map(|it| it.session_id.iter().chain(&it.may_be_from));
        let of_commits = commits.iter().flat_map(|it| &it.session_id);
        let of_files =
            files.iter().flat_map(|it| it.changed_by.iter().chain(&it.may_be_changed_by));
        let involved: BTreeSet<_> = of_lines.chain(of_commits).chain(of_files).collect();
        let involved = sessions.iter().filter(|it| involved.contains(&it.id));
        let predicate = Whole {
            created: jiff::Timestamp::now(),
            base: range.base.clone(),
            sessions: involved.map(Session::of).collect::<Result<_, _>>()?,
            added_lines: lines().map(length).sum(),
            attributed_lines: lines().filter(|it| it.session_id.is_some()).map(length).sum(),
            doubtful_lines: lines().filter(|it| it.may_be_from.is_some()).map(length).sum(),
            doubtful_files: files.iter().filter(|it| !it.may_be_changed_by.is_empty()).count(),
            gaps: history.gaps,
            commits,
            files,
        };
        Ok(Self {
            kind: STATEMENT_TYPE.to_owned(),
            subject: [Subject { name: "commit".to_owned(), digest: range.subject.clone() }],
            predicate_type: PREDICATE_TYPE.to_owned(),
            predicate,
        })
    }
}

impl File {
    fn of(file: &ChangedFile, history: &mut History, range: &Range) -> Self {
        let ChangedFile { path, blob, texts, .. } = file;
        let changed_by = history.editors(file);
        let lines =
            texts.as_ref().map(|[old, new]| added_lines(&history.attribute(path, new), old, new));
        let mut may_be_changed_by = &history.possible_editors(file, range.based) - &changed_by;
        for session in
            lines.iter().flatten().flat_map(|it| it.session_id.iter().chain(&it.may_be_from))
        {
            may_be_changed_by.remove(session);
        }
        let path = path.to_string_lossy().into_owned();
        Self { path, blob: blob.clone(), changed_by, may_be_changed_by, lines }
    }
}

fn added_lines(attributions: &[Attribution], old: &Text, new: &Text) -> Vec<Lines> {
    let mut runs = Vec::<Lines>::new();
    for ((number, attribution), is_added) in (1..).zip(attributions).zip(new.lines_not_in(old)) {
        let author =
            if let Attribution::Written(author) = attribution { Some(author) } else { None };
        let session_id = author.map(|it| it.session.clone());
        let sequence = author.map(|it| it.sequence);
        let may_be_from = match attribution {
            Attribution::Perhaps(author) => Some(author.session.clone()),
            _ => None,
        };
        match runs.last_mut() {
            _ if !is_added => {}
            Some(run)
                if run.to + 1 == number
                    && run.session_id == session_id
                    && run.sequence == sequence
                    && run.may_be_from == may_be_from =>
            {
                run.to = number;
            }
            _ => runs.push(Lines {
                from: number,
                to: number,
                session_id,
                sequence,
                model: author.and_then(|it| Some(it.model.as_ref()?.model.clone())),
                decided_by: author.map(|it| it.decided_by.clone()),
                may_be_from,
            }),
        }
    }
    runs
}

impl Session {
    fn of(found: &Found) -> Result<Self, JournalError> {
        let stored = Stored::read_parts(&found.store, &found.id, |_, name| is_binding(name))?;
        Ok(Self {
            session_id: found.id.clone(),
            head: stored.head,
            user: stored.header().map(|it| it.user.clone()),
            host: stored.header().map(|it| it.host.clone()),
            consistent: Replay::of_stored(&stored, &found.peers).consistent,
            conditions: Conditions::of(&stored),
        })
    }
}

/// What verifying reads of a statement, and shows.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Claims {
    pub commits: Vec<Commit>,
    pub sessions: Vec<ClaimedSession>,
    added_lines: usize,
    attributed_lines: usize,
    doubtful_lines: usize,
    doubtful_files: usize,
    gaps: Vec<BTreeMap<String, String>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClaimedSession {
    pub session_id: String,
    pub head: Head,
    pub consistent: bool,
    models: Vec<super::conditions::Model>,
}

/// `audit attest` and `audit verify --attestation`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Attested {
    pub verified: bool,
    pub problems: Vec<String>,
    public_key: PublicKey,
    pub subject: Digests,
    #[serde(flatten)]
    pub claims: Claims,
}

impl Attested {
    /// `None` if it is no statement of ours. `public_key` has signed it.
    pub fn read(statement: &[u8], public_key: PublicKey) -> Option<Self> {
        let Statement::<Claims> { kind, subject: [subject], predicate_type, predicate } =
            serde_json::from_slice(statement).ok()?;
        if kind != STATEMENT_TYPE || predicate_type != PREDICATE_TYPE {
            return None;
        }
        let mut attested = Self {
            verified: true,
            problems: Vec::new(),
            public_key,
            subject: subject.digest,
            claims: predicate,
        };
        let failed = attested.claims.sessions.iter().filter(|it| !it.consistent);
        let failed: Vec<_> =
            failed.map(|it| format!("session {} does not replay", it.session_id)).collect();
        failed.into_iter().for_each(|problem| attested.fail(problem));
        Some(attested)
    }

    pub fn fail(&mut self, problem: String) {
        self.verified = false;
        self.problems.push(problem);
    }
}

impl fmt::Display for Attested {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Claims {
            commits,
            sessions,
            added_lines,
            attributed_lines,
            doubtful_lines,
            doubtful_files,
            gaps,
        } = &self.claims;
        let or_more = if gaps.is_empty() && *doubtful_lines == 0 { "" } else { " or more" };
        self.problems.iter().try_for_each(|it| writeln!(to, "FAILED: {}.", Inert::line(it)))?;
        row(to, "Commit", [&self.subject.git_commit])?;
        row(to, "Signed by", [self.public_key])?;
        let rewritten = commits.iter().filter(|it| it.rewritten).count();
        let made = commits.iter().filter(|it| it.session_id.is_some() && !it.rewritten).count();
        let all = commits.len();
        row(
            to,
            "Commits",
            [format!("{all}, of which sessions made {made} and rebased or amended {rewritten}")],
        )?;
        row(
            to,
            "Added lines",
            [format!("{added_lines}, of which sessions wrote {attributed_lines}{or_more}")],
        )?;
        row(
            to,
            "Sessions",
            sessions.iter().map(|it| format!("{} to record {}", it.session_id, it.head.seq)),
        )?;
        row(to, "Models", BTreeSet::from_iter(sessions.iter().flat_map(|it| &it.models)))?;
        let gaps = (!gaps.is_empty()).then(|| {
            format!(
                "{} in the journals, so sessions may have written more",
                count(gaps.len(), "gap")
            )
        });
        let doubts = (*doubtful_lines > 0)
            .then(|| format!("{} may be from those sessions", count(*doubtful_lines, "more line")));
        let files = (*doubtful_files > 0).then(|| {
            format!("{} may hold other changes of theirs", count(*doubtful_files, "file"))
        });
        row(to, "Unknown", gaps.into_iter().chain(doubts).chain(files))
    }
}
