//! What a turn did, counted from its records. The model's report may be false; this is not its work.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

use serde::Serialize;
use vouchsafe_broker::workspace::{Aftermath, Changed, Version};
use vouchsafe_common::text::{clip, count, some_of};
use vouchsafe_policy::{Action, Host};

use super::Item;
use crate::history::{JobMark, Line, Outcome, Record, Status, TurnEnd, part};

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Receipt {
    /// Ignored files are left out.
    pub files_changed: usize,
    /// Changes to those: a file that two commands changed counts twice.
    pub ignored_changes: usize,
    pub commands: usize,
    pub commands_failed: usize,
    /// Those of the commands whose changes and hosts are unknown.
    pub commands_outside_sandbox: usize,
    pub jobs_started: usize,
    /// Jobs that ended with an error during the turn, and were not stopped.
    pub jobs_failed: usize,
    pub hosts: BTreeSet<Host>,
    /// Calls, connections, uses of credentials and writes.
    pub refusals: usize,
}

/// Follows a session's lines, and gives each turn's receipt at its end.
#[derive(Default)]
pub struct Receipts {
    receipt: Receipt,
    /// What each path held at the start of the turn, and holds now.
    files: BTreeMap<PathBuf, [Option<Version>; 2]>,
    is_open: bool,
    /// The turn has made way for a prompt that has yet to come.
    is_waiting: bool,
}

impl Receipts {
    /// What a person is shown for this line.
    pub fn items(&mut self, line: &Line) -> Vec<Item> {
        let receipt = self.follow(line).map(Item::Receipt);
        receipt.into_iter().chain(Item::of(line)).collect()
    }

    /// The receipt of a turn that made way for a prompt, if that prompt is not sent after all.
    pub fn stop_waiting(&mut self) -> Option<Item> {
        self.is_waiting.then(|| Item::Receipt(std::mem::take(self).close()))
    }

    fn follow(&mut self, line: &Line) -> Option<Receipt> {
        match &line.record {
            Record::Prompt {} | Record::Retried {} => {
                self.is_open = true;
                self.is_waiting = false;
            }
            _ if !self.is_open => {}
            // The next turn goes on from it, and has one receipt for both.
            Record::TurnEnd { end: TurnEnd::Steered } => self.is_waiting = true,
            Record::TurnEnd { .. } => return Some(std::mem::take(self).close()),
            Record::Resumed { .. } => *self = Self::default(),
            // A refused call, and a refused write, are counted from the call's outcome.
            Record::Decision(ruling) if ruling.within().is_some() && !ruling.permits() => {
                self.receipt.refusals += usize::from(matches!(
                    ruling.request.action,
                    Action::Net(_) | Action::Credential(_)
                ));
            }
            Record::Changes { .. } => self.add_changes(line),
            Record::Outcome(outcome) => {
                self.add_changes(line);
                self.add_outcome(outcome);
            }
            _ => {}
        }
        None
    }

    fn add_changes(&mut self, line: &Line) {
        let Some(account) = line.json::<Aftermath>(part::CHANGES) else { return };
        self.receipt.files_changed += account.unlisted();
        self.receipt.ignored_changes += account.ignored.values().sum::<usize>();
        self.receipt.refusals += account.withheld.len();
        for Changed { path, before, after, .. } in account.changed {
            self.files.entry(path).or_insert([before, after])[1] = after;
        }
    }

    fn add_outcome(&mut self, Outcome { status, facts, .. }: &Outcome) {
        let receipt = &mut self.receipt;
        receipt.hosts.extend(facts.hosts.iter().cloned());
        receipt.refusals += usize::from(*status == Status::Denied);
        receipt.jobs_started += usize::from(matches!(facts.job, Some(JobMark::Started(_))));
        // One that was stopped ends by a signal, which a shell reports from 128 up.
        let has_failed = facts.command.as_ref().is_some_and(|it| (1..128).contains(&it.exit_code));
        receipt.jobs_failed +=
            usize::from(has_failed && matches!(facts.job, Some(JobMark::Ended(_))));
        let is_models = facts.job.is_none() && facts.process.is_none();
        if let Some(command) = facts.command.as_ref().filter(|_| is_models) {
            receipt.commands += 1;
            receipt.commands_failed += usize::from(*status != Status::Done);
            receipt.commands_outside_sandbox += usize::from(command.unconfined);
        }
    }

    fn close(self) -> Receipt {
        let is_file = |side: &Option<Version>| side.is_some_and(|it| !it.is_directory());
        let differs =
            |sides: &&[_; 2]| sides.iter().any(is_file) && !Version::same(sides[0], sides[1]);
        let files_changed =
            self.receipt.files_changed + self.files.values().filter(differs).count();
        Receipt { files_changed, ..self.receipt }
    }
}

impl fmt::Display for Receipt {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(to, "{} changed", count(self.files_changed, "file"))?;
        if self.ignored_changes > 0 {
            write!(to, " · {} to ignored files", count(self.ignored_changes, "change"))?;
        }
        write!(to, " · {} run", count(self.commands, "command"))?;
        if self.commands_failed > 0 {
            write!(to, ", {} failed", self.commands_failed)?;
        }
        if self.commands_outside_sandbox > 0 {
            write!(to, ", {} outside the sandbox and not tracked", self.commands_outside_sandbox)?;
        }
        if self.jobs_started > 0 {
            write!(to, " · {} started", count(self.jobs_started, "job"))?;
        }
        if self.jobs_failed > 0 {
            write!(to, " · {} failed", count(self.jobs_failed, "job"))?;
        }
        match some_of(self.hosts.iter().map(|it| clip(&it.to_string(), 60))) {
            Some(hosts) => write!(to, " · reached {hosts}")?,
            None => write!(to, " · 0 hosts")?,
        }
        write!(to, " · {}", count(self.refusals, "refusal"))
    }
}
