//! A relative rule starts at the workspace. In a session that was launched above or beside the project
//! which the rule was written for, it covers none of that project's files.

use vouchsafe_broker::journal::Entry;
use vouchsafe_broker::workspace::Aftermath;
use vouchsafe_policy::{AbsPath, Capability, Layer, Rule, Verdict};

use super::Inspection;
use crate::history::{Line, part};
use crate::views::audit::access::Files;
use crate::views::audit::check::Kind::Undetermined;

pub struct Namesake {
    verdict: Verdict,
    written: Rule,
    /// The same from any directory.
    anywhere: Rule,
}

impl Namesake {
    pub fn all_of(layer: &Layer, workspace: &AbsPath) -> Vec<Self> {
        let mut all = Vec::<Self>::new();
        for (verdict, rule) in layer.rules.iter().filter(|(verdict, _)| *verdict != Verdict::Allow)
        {
            let Some(anywhere) = rule.as_read_anywhere(workspace) else { continue };
            // A bare name is a rule for the top, and then one for any depth.
            all.pop_if(|it| it.anywhere == anywhere);
            all.push(Self { verdict: *verdict, written: rule.clone(), anywhere });
        }
        all
    }

    fn files(&self) -> Files<'_> {
        Files::OnlyCoveredBy(&self.anywhere, &self.written)
    }
}

impl Inspection<'_> {
    /// Call this once the session's calls are known.
    pub(super) fn doubt_namesakes_read(&mut self) {
        let namesakes = self.reading.namesakes.iter();
        for namesake in namesakes.filter(|it| it.written.capability == Capability::Read) {
            let had_one = |call: &&_| self.other_projects.were_open_to(call, &namesake.files());
            let first = self.calls.iter().find(had_one).map(|it| it.seq);
            first.into_iter().for_each(|seq| self.doubt_namesake(namesake, "may have read", seq));
        }
    }

    pub(super) fn doubt_namesakes_changed(&mut self, entry: &Entry, line: &Line) {
        let reading = self.reading;
        if reading.namesakes.is_empty() || !entry.content.contains_key(part::CHANGES) {
            return;
        }
        let account = line.json::<Aftermath>(part::CHANGES);
        for namesake in &reading.namesakes {
            let files = namesake.files();
            let may_have_changed_one = match &account {
                Some(account) => {
                    let files = Files::InOtherProjects(&files, &self.other_projects);
                    account.all_changes().any(|it| files.include(&it.path))
                }
                None => self.other_projects.may_have(&files),
            };
            if may_have_changed_one {
                self.doubt_namesake(namesake, "may have changed", line.seq);
            }
        }
    }

    fn doubt_namesake(&mut self, namesake: &Namesake, what: &str, seq: u64) {
        let Namesake { verdict, written, .. } = namesake;
        let detail = format!(
            "it {what} a file of another project, which `{written}` would have covered in a launch there"
        );
        self.find(Undetermined, verdict.name(), format!("like {written}"), seq, detail);
    }
}
