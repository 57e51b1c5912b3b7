//! A relative rule starts at the workspace. In a session that was launched above or beside the project
//! which the rule was written for, it covers none of that project's files.

use vouchsafe_broker::workspace::Aftermath;
use vouchsafe_common::paths::overlap;
use vouchsafe_policy::{AbsPath, Capability, Layer, Rule, Verdict};

use super::Inspection;
use super::files::{leaves_out_some_of, named_changes};
use crate::views::audit::access::{Call, Files};
use crate::views::audit::check::Kind::Undetermined;
use crate::views::audit::other_projects::{Namesakes, OtherProjects, Relative};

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

    fn files<'a>(&'a self, projects: &'a OtherProjects) -> Namesakes<'a> {
        projects.namesakes(Relative::Rule { written: &self.written, anywhere: &self.anywhere })
    }
}

impl Inspection<'_> {
    /// Call this once the session's calls are known.
    pub(super) fn doubt_namesakes_read(&mut self) {
        let namesakes = self.reading.namesakes.iter();
        for namesake in namesakes.filter(|it| it.written.capability == Capability::Read) {
            let had_one = |call: &&Call| {
                let is_approved =
                    namesake.verdict == Verdict::Ask && self.approved_reads.contains(&call.seq);
                !is_approved && namesake.files(&self.other_projects).access_by(call).is_some()
            };
            let first = self.calls.iter().find(had_one).map(|it| it.seq);
            first.into_iter().for_each(|seq| self.doubt_namesake(namesake, "may have read", seq));
        }
    }

    /// For a file that a decision names.
    pub(super) fn doubt_namesake_written(&mut self, path: &AbsPath, seq: u64) {
        for namesake in &self.reading.namesakes {
            if namesake.files(&self.other_projects).include(path)
                && !self.is_approved(namesake.verdict, path)
            {
                self.doubt_namesake(namesake, "may have changed", seq);
            }
        }
    }

    /// For a command. `account` is `None` if it is not at hand.
    pub(super) fn doubt_namesakes_changed(&mut self, account: Option<&Aftermath>, seq: u64) {
        for namesake in &self.reading.namesakes {
            let files = namesake.files(&self.other_projects);
            let unseen = account.iter().flat_map(|it| &it.committed_unseen).map(|it| &*it.path);
            let names_one = (account.into_iter().flat_map(named_changes).chain(unseen))
                .any(|it| files.include(it) && !self.is_approved(namesake.verdict, it));
            let could_write_one = || {
                let roots = self.state.authority.writable_roots(0);
                files.may_be_in_a_project(|top| roots.iter().any(|it| overlap(it, top)))
            };
            if names_one
                || leaves_out_some_of(account, Files::Namesakes(files)) && could_write_one()
            {
                self.doubt_namesake(namesake, "may have changed", seq);
            }
        }
    }

    fn doubt_namesake(&mut self, namesake: &Namesake, what: &str, seq: u64) {
        let Namesake { verdict, written, .. } = namesake;
        let places = self.other_projects.named().map(|it| format!(" ({it})")).unwrap_or_default();
        let detail = format!(
            "it {what} a file of another project{places}, which `{written}` would have covered in a launch there"
        );
        self.find(Undetermined, verdict.name(), format!("like {written}"), seq, detail);
    }
}
