//! Where a model's command starts, and the variables that keep it from waiting for a person.

use std::ffi::OsString;

use vouchsafe_common::paths::resolve;
use vouchsafe_policy::AbsPath;

use crate::clock::now;
use crate::gate::call::Call;
use crate::refusal::Refusal;

/// Git's two editors are given as settings, which the command's own `-c` or variable overrides.
const NOBODY_IS_THERE: [(&str, &str); 9] = [
    ("EDITOR", "true"),
    ("VISUAL", "true"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GIT_CONFIG_COUNT", "2"),
    ("GIT_CONFIG_KEY_0", "core.editor"),
    ("GIT_CONFIG_VALUE_0", "true"),
    ("GIT_CONFIG_KEY_1", "sequence.editor"),
    // What git does when none is set.
    ("GIT_CONFIG_VALUE_1", r#"sh -c "$(git var GIT_EDITOR) \"\$@\"" -"#),
];

pub(crate) fn without_editor_or_pager() -> impl Iterator<Item = (OsString, OsString)> {
    NOBODY_IS_THERE.into_iter().map(|(name, value)| (name.into(), value.into()))
}

impl Call<'_> {
    /// Has the call's command start in this directory.
    pub fn start_in(&self, written: &str) -> Result<(), Refusal> {
        let ground = &self.broker.ground;
        let named = ground.workspace.expand(written, &ground.home);
        self.note_links(&named);
        let reach = self.broker.log().state().authority.reach(now());
        let is_in_reach = |path: &AbsPath| reach.iter().any(|root| root.path.contains(path));
        // One answer for both faults, so that it does not tell what exists out of reach.
        let directory = resolve(&named).ok().filter(|it| is_in_reach(it) && it.is_dir());
        let unusable = || Refusal::Invalid("cwd is not a directory within reach.".to_owned());
        let directory = directory.ok_or_else(unusable)?;
        self.directory.set((directory != ground.workspace).then_some(directory));
        Ok(())
    }

    /// For a question.
    pub(crate) fn note_on_directory(&self, directory: Option<&AbsPath>) -> Option<String> {
        directory.map(|it| format!("It starts in {}.", self.broker.shown(it)))
    }
}
