//! Adds to a command's result how the sandbox may have stopped it.

use std::path::PathBuf;

use vouchsafe_common::sync::lock;
use vouchsafe_policy::{AbsPath, BuiltIn, Scope, is_secret};
use vouchsafe_sandbox::Plan;

use super::mask_notes::Masks;
use super::view::Role;
use crate::clock::now;
use crate::colour::without_colour;
use crate::diagnosis::{Cause, Failure};
use crate::gate::finished::Finished;
use crate::labelled::Labelled;
use crate::record::part;
use crate::state::Broker;

/// What a command was given.
pub(crate) struct Scene<'a> {
    pub line: &'a str,
    pub plan: &'a Plan,
    pub masked: &'a [PathBuf],
}

impl Broker {
    pub(crate) fn explain_failure(&self, scene: &Scene<'_>, finished: &mut Labelled<Finished>) {
        let Finished { exit_code, output, limit, notes, rules, .. } = &mut finished.value;
        let text = examined(output);
        let failed = *exit_code != 0 || limit.is_some();
        let masks = Masks { workspace: &self.ground.workspace, paths: scene.masked };
        let named = masks.named_in([scene.line, &text]);
        let mut mask = self.mask_to_mention(&masks, named, failed);
        let mut causes = Vec::from_iter(mask.take_if(|_| named.is_some()));
        // A pipe or a later command hides the status of what went wrong.
        if failed || scene.line.contains(['|', ';', '\n']) {
            let failure = Failure {
                seems_to_succeed: !failed,
                line: scene.line,
                plan: scene.plan,
                authority: &self.authority(),
                at: now(),
                confinement: &self.commands.sandbox.observed(),
                masker: &self.masker,
            };
            (self.diagnose)(&failure, &text, &mut causes);
        }
        // The first grant is the one on the key, and a mask that nothing named is the least likely.
        causes.extend(mask);
        let grants = causes.iter().filter_map(|it| it.grant.as_ref());
        let grants: Vec<_> = grants.filter(|it| self.would_help(it)).collect();
        if !grants.is_empty() {
            let json = serde_json::to_vec(&grants).unwrap_or_default();
            finished.evidence.content.push((part::GRANTS, json));
        }
        rules.extend(causes.iter().filter_map(|cause| cause.rule));
        notes.extend(causes.into_iter().map(|cause| cause.note));
    }

    /// Programs ignore an unreadable `.env` silently, so a mask is mentioned even if nothing shows.
    fn mask_to_mention(
        &self,
        masks: &Masks<'_>,
        named: Option<&PathBuf>,
        failed: bool,
    ) -> Option<Cause> {
        let told = &mut *lock(&self.commands.masks_told);
        let told = if failed { &mut told.after_failure } else { &mut told.after_success };
        if named.is_none() && told == masks.paths {
            return None;
        }
        *told = masks.paths.to_vec();
        let secret =
            |path: &&PathBuf| self.workspace.classify(path, None).secret || is_secret(path);
        let file = named.or(masks.paths.iter().find(secret))?;
        let note = masks.note(Some(file).filter(secret));
        let grant =
            AbsPath::new(file).ok().filter(|_| secret(&file) && (failed || named.is_some()));
        Some(Cause {
            note,
            rule: secret(&file).then_some(BuiltIn::SecretFile),
            grant: grant.map(Scope::Read),
        })
    }

    /// Nothing else would tell that the command has not read the person's own version.
    pub(crate) fn note_on_substitutes(
        &self,
        paths: &[PathBuf],
        is_vouched: bool,
    ) -> Option<String> {
        let named = paths.iter().filter(|path| !is_vouched || self.has_trusted_name(path));
        let named: Vec<_> = named.cloned().collect();
        let is_news =
            std::mem::replace(&mut lock(&self.commands.masks_told).substitutes, named.clone())
                != named;
        Masks { workspace: &self.ground.workspace, paths: &named }.substitutes().filter(|_| is_news)
    }

    pub(crate) fn masks_for_question(&self) -> Option<String> {
        let view = self.view(&self.authority(), now(), Vec::new(), Role::Foreground);
        let paths = &self.workspace.masked(&view.exposure);
        Masks { workspace: &self.ground.workspace, paths }.for_question()
    }

    /// Whether there is anything behind the grant. Only the person learns this.
    fn would_help(&self, scope: &Scope) -> bool {
        match scope {
            // A link's name could hide what it leads to.
            Scope::Read(path) | Scope::Write(path) => {
                std::fs::canonicalize(path).is_ok_and(|real| real == **path)
            }
            Scope::Env(name) => self.env.get(name).is_some(),
            Scope::Net(_) | Scope::Listen(_) | Scope::Credential(_) => true,
        }
    }
}

const EXAMINED: usize = 32 << 10;

/// The end of a command's output, since errors come last.
fn examined(output: &[u8]) -> String {
    let end = &output[output.len().saturating_sub(EXAMINED)..];
    String::from_utf8_lossy(&without_colour(end)).into_owned()
}
