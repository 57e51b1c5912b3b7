//! A relative rule starts at the workspace. In a session that was launched above its projects, it
//! covers none of the files that it was written for.

use std::path::Path;

use vouchsafe_broker::journal::Entry;
use vouchsafe_broker::workspace::Aftermath;
use vouchsafe_policy::{Capability, Layer, Rule, Verdict};

use super::Inspection;
use crate::history::{Header, Line, part};
use crate::views::audit::access::{Access, Files};
use crate::views::audit::check::Kind::Undetermined;

pub struct Namesake {
    verdict: Verdict,
    written: Rule,
    /// The same from any directory beneath the workspace.
    beneath: Rule,
}

impl Namesake {
    pub fn all_of(layer: &Layer, header: &Header) -> Vec<Self> {
        let restrictions = layer.rules.iter().filter(|(verdict, _)| *verdict != Verdict::Allow);
        // A bare name holds at any depth already.
        let is_bare = |rule: &Rule| {
            let mut all = restrictions.clone().map(|(_, it)| it.to_string());
            all.any(|it| it.contains("/**/") && it.replace("/**/", "/") == rule.to_string())
        };
        let anchored =
            restrictions.clone().filter(|(_, it)| header.repository.is_none() && !is_bare(it));
        let namesake = |(verdict, rule): &(Verdict, Rule)| {
            let beneath = rule.as_read_beneath(&header.ground.workspace)?;
            Some(Self { verdict: *verdict, written: rule.clone(), beneath })
        };
        anchored.filter_map(namesake).collect()
    }
}

impl Inspection<'_> {
    /// Call this once the session's calls are known.
    pub(super) fn doubt_namesakes_read(&mut self) {
        let reading = self.reading;
        for namesake in
            reading.namesakes.iter().filter(|it| it.written.capability == Capability::Read)
        {
            let had_one = |access: Access| access.is_certain() || access == Access::Opened;
            let files = Files::CoveredBy(&namesake.beneath);
            let first = self.calls.iter().find(|it| it.access_to(files).is_some_and(had_one));
            if let Some(seq) = first.map(|it| it.seq) {
                self.doubt_namesake(namesake, "read", seq);
            }
        }
    }

    pub(super) fn doubt_namesakes_changed(&mut self, entry: &Entry, line: &Line) {
        let reading = self.reading;
        if reading.namesakes.is_empty() || !entry.content.contains_key(part::CHANGES) {
            return;
        }
        let account: Aftermath = line.json(part::CHANGES).unwrap_or_default();
        for namesake in &reading.namesakes {
            let covers = |path: &Path| namesake.beneath.covers_path(path);
            if account.all_changes().any(|it| covers(&it.path)) {
                self.doubt_namesake(namesake, "changed", line.seq);
            }
        }
    }

    fn doubt_namesake(
        &mut self,
        Namesake { verdict, written, .. }: &Namesake,
        verb: &str,
        seq: u64,
    ) {
        let detail = format!(
            "it was launched outside any checkout, and {verb} a file that `{written}` would cover \
             from a directory further down"
        );
        self.find(Undetermined, verdict.name(), format!("beneath {written}"), seq, detail);
    }
}
