//! All that is kept from one command: masks, the committed versions that stand in for tracked
//! secret files, the credentials in git's settings, and history that holds a hidden path or a stashed
//! credential.

use std::path::{Path, PathBuf};

use vouchsafe_common::disk;
use vouchsafe_common::paths::shown;
use vouchsafe_common::text::{clip, shell_quote, some_of};
use vouchsafe_sandbox::gitfiles::Checkout;
use vouchsafe_sandbox::gitfiles::config::MAX_CONFIG;
use vouchsafe_sandbox::gitfiles::credentials::without_credentials;
use vouchsafe_sandbox::gitfiles::reflogs;
use vouchsafe_sandbox::gitfiles::roles::{Format, GitPath, Role, in_dot_git};
use vouchsafe_sandbox::write_gate::Substituted;
use vouchsafe_sandbox::{Mount, MountKind, is_system_path};

use super::api::Reach;
use super::git::PackedCredential;
use super::{Exposure, Shared, State, WorkspaceError, substitutes};

/// The parts of a git directory that hold files' contents.
const CONTENT_STORES: [&str; 2] = ["objects", "lfs"];

#[derive(Default)]
pub(super) struct Concealment {
    pub mounts: Vec<Mount>,
    /// The masked files for which the command reads the version that git has.
    pub substituted: Vec<Substituted>,
    /// Git's settings in its reach, and its directories of logs, that hold credentials.
    pub credentialed: Vec<PathBuf>,
    /// Why git will not work, if its objects are withheld.
    pub history_note: Option<String>,
    /// A grant lets it see credentials in git's settings.
    pub shows_credentials: bool,
}

impl State {
    pub(super) fn conceal(
        &mut self,
        shared: &Shared,
        exposure: &Exposure,
        reach: &Reach,
        masked: &[PathBuf],
    ) -> Result<Concealment, WorkspaceError> {
        let substitute = |at: &Path, bytes: &[u8]| {
            let source = substitutes::store(&shared.state_dir.join("substitutes"), at, bytes);
            source.map(MountKind::Substitute).map_err(WorkspaceError::on("stand in for", at))
        };
        let history_note = self.withhold_histories(shared, exposure);
        let mut all = Concealment { history_note, ..Concealment::default() };
        for at in masked {
            let kind = match () {
                // A rule hides by path, so what it hides must stay where it is.
                () if self.facts.hidden.contains(at) => MountKind::FixedMask,
                () if let Some(blob) = self.version_in_git(at)
                    && let Some(bytes) = substitutes::content_of(at, &blob) =>
                {
                    all.substituted.push(Substituted { path: at.clone(), blob });
                    substitute(at, &bytes)?
                }
                () => MountKind::Mask,
            };
            all.mounts.push(Mount { at: at.clone(), kind });
        }
        for at in &self.facts.credentialed {
            let is_granted = exposure.unmask_all || exposure.named.contains(at);
            if is_granted {
                all.shows_credentials |= reach.sees(at);
            } else if reach.sees(at) {
                // Git moves entries from one log or table to another.
                let place = reflogs::directory_of(at).unwrap_or(at);
                if !all.credentialed.iter().any(|it| it == place) {
                    all.credentialed.push(place.to_owned());
                }
                // Only a repository's own settings and logs can be written without their credentials.
                let is_own = GitPath::of(at, &disk::exists).is_some_and(|it| {
                    matches!(it.role, Role::Judged(Format::Config) | Role::History)
                });
                all.mounts
                    .extend((!is_own).then(|| Mount { at: at.clone(), kind: MountKind::Freeze }));
            } else if is_system_path(at) {
                let text = disk::read(at, MAX_CONFIG).ok().and_then(|it| without_credentials(&it));
                all.mounts.push(Mount {
                    at: at.clone(),
                    kind: substitute(at, &text.unwrap_or_default())?,
                });
            }
        }
        let withheld = self.histories.withheld.iter().filter(|dir| reach.sees(dir));
        all.mounts.extend(withheld.map(|at| Mount { at: at.clone(), kind: MountKind::FixedMask }));
        Ok(all)
    }

    /// Decides which repositories' objects are withheld, and says so.
    pub(super) fn withhold_histories(
        &mut self,
        shared: &Shared,
        exposure: &Exposure,
    ) -> Option<String> {
        let for_a_rule = self.withhold_for_rules(shared, exposure);
        let for_a_stash = self.withhold_for_stashes(shared, exposure);
        for_a_rule.or(for_a_stash)
    }

    /// Call this after [`Self::withhold_for_rules`], to whose list it adds.
    fn withhold_for_stashes(&mut self, shared: &Shared, exposure: &Exposure) -> Option<String> {
        let mut note = None;
        for PackedCredential { objects, path, .. } in &self.packed_stashes {
            let is_granted = exposure.unmask_all || exposure.named.contains(objects);
            if is_granted || self.histories.withheld.contains(objects) {
                continue;
            }
            self.histories.withheld.push(objects.clone());
            let objects = shown(&shared.root, objects);
            note.get_or_insert(format!(
                "Rule `secret-file`: git has packed an uncommitted credential in {}, which the person \
                 stashed or staged, so {objects} is withheld from commands, and git there reports a missing or \
                 damaged repository. That ends when they pop or drop the stash, unstage the file and run \
                 `git gc`. --grant {} shows the objects, with that credential.",
                clip(path, 200),
                shell_quote(&format!("read:{objects}"))
            ));
        }
        note
    }

    fn withhold_for_rules(&mut self, shared: &Shared, exposure: &Exposure) -> Option<String> {
        let Self { facts, tracked, histories, .. } = self;
        let rules = &exposure.rules;
        let mut withheld = Vec::new();
        let tops = facts.checkouts.iter().filter(|top| rules.may_hide_beneath(top));
        // A bare repository has no place for its files, so they are taken to lie in the workspace.
        let bare = facts.git_dirs.iter().filter(|dir| !in_dot_git(dir) && !rules.hidden.is_empty());
        let bare = bare.map(|dir| Checkout {
            top: shared.root.clone(),
            git_dir: dir.clone(),
            common: dir.clone(),
        });
        // Nothing points back at a checkout whose git directory is kept apart.
        let claimed =
            |top| Checkout::claimed_at(top).filter(|it| facts.git_dirs.contains(&it.common));
        let mut checkouts: Vec<_> =
            tops.filter_map(|top| Checkout::at(top).or_else(|| claimed(top))).collect();
        let submodules = checkouts.iter().flat_map(Checkout::absent_submodules);
        checkouts
            .extend(submodules.filter(|it| rules.may_hide_beneath(&it.top)).collect::<Vec<_>>());
        for checkout in checkouts.into_iter().chain(bare) {
            let stores = CONTENT_STORES.map(|name| checkout.common.join(name));
            if !rules.is_managed && exposure.named.contains(&stores[0]) {
                continue;
            }
            let mut hidden = facts.hidden.iter().filter(|path| path.starts_with(&checkout.top));
            let has_files = in_dot_git(&checkout.common);
            if has_files && hidden.any(|path| tracked.lists_at_or_beneath(&checkout.top, path))
                || histories.holds_a_hidden_path(&checkout, rules, &shared.state_dir)
            {
                withheld.extend(stores.into_iter().filter(|it| disk::exists(it)));
            }
        }
        histories.withheld = withheld;
        let objects = shown(&shared.root, histories.withheld.first()?);
        let remedy = match rules.is_managed {
            true => "The rule is the administrator's, so no grant lifts that.".to_owned(),
            false => format!(
                "--grant {} shows them, with that path's contents.",
                shell_quote(&format!("read:{objects}"))
            ),
        };
        let rules = some_of(rules.hidden.iter().map(|rule| format!("`{rule}`")))?;
        Some(format!(
            "Git's history may hold a path that is hidden by {rules}, so {objects} is withheld from \
             commands, and git there reports a missing or damaged repository. {remedy}"
        ))
    }
}
