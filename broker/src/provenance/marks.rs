//! Keeps the workspace's marks in step with what commands do, and the journal with the marks.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;

use bstr::ByteSlice;
use vouchsafe_common::sync::lock;
use vouchsafe_policy::{AbsPath, Authority, Cause, Change};

use super::sources::of_marked;
use crate::clock::now;
use crate::person::grantor::Grantor;
use crate::reach::writable_places;
use crate::record::{Log, OwnRule, Record, Who};
use crate::refusal::{JournalError, Refusal};
use crate::running::control::Control;
use crate::running::limit::Limit;
use crate::running::suspicion::unkept;
use crate::state::{Broker, Console};
use crate::workspace::marks::{Marked, Printed, Running, Span};
use crate::workspace::{Aftermath, Changed, Opened};

/// So that no record outgrows a line of the journal.
const PATHS_A_RECORD: usize = 300;

fn span(authority: &Authority) -> Span {
    Span::new(writable_places(authority, now()))
}

impl Broker {
    /// Call this before anything but a file tool or a confined command can write.
    pub(crate) fn begin_span(&self, cause: Option<Cause>) -> Result<Running, Refusal> {
        let span = span(&self.log().state().authority);
        self.marks.begin(span, cause).map_err(unkept)
    }

    pub(crate) fn begin_command(&self, control: &Control, ledger: PathBuf) -> Result<(), Refusal> {
        let tainted = self.log().state().authority.tainted().then_some(Cause::Tainted);
        let cause = tainted.or(control.draws_on_untrusted().then_some(Cause::UntrustedOutput));
        let own = control.authority(&self.log().state().authority).into_owned();
        if control.process.is_some() && !own.reach(now()).iter().any(|it| it.writable) {
            return Ok(());
        }
        let span = self.marks.begin(span(&own).by_ledger(ledger), cause).map_err(unkept)?;
        *lock(&control.span) = Some(span);
        // A job starts beside the conversation, which may have been tainted just now.
        self.commands.follow_taint(&self.log().state().authority);
        Ok(())
    }

    /// If this fails the span stays on disk, where it goes on marking what it covers.
    pub(crate) fn end_span(&self, span: Option<Running>, account: Option<&Aftermath>) {
        let session = self.log().state().id.clone();
        if let Some(span) = span
            && self.marks.end(span, account, &session).is_ok()
        {
            // If the journal has failed, the call's outcome says so.
            let _ = self.record_marks(&mut self.log(), &rule());
        }
    }

    /// Marks what a command has changed so far. If this fails its span goes on doing so.
    pub(crate) fn mark_interim(&self, control: &Control, account: &Aftermath) {
        let session = self.log().state().id.clone();
        let marked =
            lock(&control.span).as_ref().map(|it| self.marks.follow(it, account, &session));
        if let Some(Ok(())) = marked {
            let _ = self.record_marks(&mut self.log(), &rule());
        }
    }

    /// Call this before a command starts. It gives the files whose opening must be heard of.
    pub(crate) fn note_marked(&self, control: &Control) -> Result<Vec<PathBuf>, Refusal> {
        let reach = control.authority(&self.log().state().authority).reach(now());
        self.marks.read_in(reach.iter().map(|it| &it.path));
        self.marks.mark_running_commits().map_err(unkept)?;
        let all = self.marks.all().map_err(unkept)?;
        Ok(control.marked.get_or_init(|| all).iter().map(|it| it.path.to_path_buf()).collect())
    }

    /// A marked file taints whether a file tool or a command reads it.
    pub(crate) fn note_marked_reads(
        &self,
        control: &Control,
        opened: &Opened,
        changed: &[Changed],
    ) {
        if control.vouched.load(Relaxed) {
            return;
        }
        // A file that the command moved or linked is opened under its new name.
        let renamed = changed.iter().filter(|it| opened.includes(&it.path));
        let renamed: HashSet<_> = renamed.filter_map(|it| Some(it.after?.stamp()?.inode)).collect();
        let earlier = control.marked.get().into_iter().flatten();
        let earlier =
            earlier.filter(|it| opened.includes(&it.path) || renamed.contains(&it.inode()));
        // If this fails, so will the next use of the marks.
        let gone =
            self.marks.look_at(&opened.files, lock(&control.span).as_ref()).unwrap_or_default();
        // Of those marked since, instructions are left out: it opened them to write them itself.
        let later = self.marks.listed().unwrap_or_default().into_iter();
        let later = later.filter(|(path, cause)| {
            *cause != Cause::Instructions && opened.files.contains(path.as_str())
        });
        let read: BTreeSet<_> =
            earlier.map(|it| it.path.clone()).chain(later.map(|it| it.0)).chain(gone).collect();
        if !read.is_empty() {
            let read = Vec::from_iter(read);
            lock(&control.sources).extend(of_marked(&self.ground.workspace, &read));
            self.distrust(control);
        }
    }

    /// Git's objects are not watched, so what git prints of a marked file or message is known by
    /// its name or its text.
    pub(crate) fn note_marked_in_history(
        &self,
        control: &Control,
        line: &str,
        opened: Option<&Opened>,
        output: &[u8],
    ) {
        let ran_git = line.contains("git") || opened.is_some_and(Opened::may_include_gits);
        if control.vouched.load(Relaxed) || !ran_git {
            return;
        }
        let printed = Printed::new(line, output, opened);
        let is_printed = |file: &&Marked| {
            let name = self.shown(&file.path);
            let headings =
                [format!("+++ b/{name}\n"), format!("--- a/{name}\n"), format!(":{name}:")];
            line.contains(&format!(":{name}"))
                || headings.iter().any(|it| output.contains_str(it))
                || self.marks.is_printed(file, &printed)
        };
        // If this fails, so will the next use of the marks.
        let lists = self.marks.lists_by_now().unwrap_or_default();
        let marked = control.marked.get().into_iter().flatten().chain(&lists);
        let marked: BTreeMap<_, _> = marked.map(|it| (&it.path, it)).collect();
        let printed: Vec<_> =
            marked.into_values().filter(is_printed).map(|it| it.path.clone()).collect();
        lock(&control.sources).extend(of_marked(&self.ground.workspace, &printed));
    }

    /// Call this when something untrusted has come to steer a command that is running.
    pub(crate) fn distrust(&self, control: &Control) {
        control.reconsider();
        if let Err(error) = self.spoil_home(control) {
            control.stop(Limit::Stopped(format!("its home cannot be set aside: {error}")));
        }
    }

    /// Call this before untrusted content is written to `file`, which it marks if it is trusted.
    pub(crate) fn begin_marking(&self, file: &AbsPath, cause: Cause) -> io::Result<Running> {
        let trust = self.log().state().authority.trust_of_path(file);
        self.marks.begin(Span::new(vec![(file.clone(), trust)]), Some(cause))
    }

    /// Those of these files that are marked. If that cannot be known, all of them.
    pub(crate) fn marked(&self, paths: &[&AbsPath]) -> Vec<AbsPath> {
        let reach = self.log().state().authority.reach(now());
        self.marks.read_in(reach.iter().map(|it| &it.path));
        let Ok(marked) = self.marks.among(paths.iter().copied()) else {
            return paths.iter().copied().cloned().collect();
        };
        if !marked.is_empty() {
            let _ = self.record_marks(&mut self.log(), &rule());
        }
        marked.into_iter().map(|it| it.path).collect()
    }

    /// Brings the journal up to date with what has happened to marked files and vouched commands.
    pub fn review(&self) -> Result<(), Refusal> {
        self.marks.review().map_err(unkept)?;
        self.record_marks(&mut self.log(), &rule())?;
        Ok(self.review_vouches()?)
    }

    fn record_marks(&self, log: &mut Log, by: &Who) -> Result<(), JournalError> {
        let Ok(now) = self.marks.listed() else { return Ok(()) };
        let then = &log.state().authority.marks;
        let mut groups = BTreeMap::<Option<Cause>, Vec<AbsPath>>::new();
        for path in now.keys().chain(then.keys().filter(|it| !now.contains_key(*it))) {
            if now.get(path) != then.get(path) {
                groups.entry(now.get(path).copied()).or_default().push(path.clone());
            }
        }
        for (cause, paths) in groups {
            for paths in paths.chunks(PATHS_A_RECORD).map(<[_]>::to_vec) {
                let (change, by) = match cause {
                    Some(cause) => (Change::Mark { paths, cause }, rule()),
                    None => (Change::Unmark(paths), by.clone()),
                };
                log.append(Record::Authority { change, by, kept: false }, &[])?;
            }
        }
        Ok(())
    }
}

impl Console {
    /// Ends the marks that a person was shown, and counts the files that have changed since.
    pub fn trust_files(&self, seen: &[Marked], by: &Grantor) -> Result<usize, Refusal> {
        let mut log = self.log();
        self.record_marks(&mut log, &rule())?;
        let trusted = self.marks.trust(seen).map_err(unkept)?;
        self.record_marks(&mut log, &by.0)?;
        log.commit()?;
        Ok(seen.len() - trusted.len())
    }
}

fn rule() -> Who {
    OwnRule::Marks.into()
}
