//! The files of a checkout that git runs on its own account, besides its hooks.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use vouchsafe_common::paths::without_dots;
use vouchsafe_sandbox::gitfiles::config::Key;

use super::config::path_value;

/// A hook that one of these managers has installed runs whatever the file at the top says.
#[rustfmt::skip]
pub const OF_HOOK_MANAGERS: &[&str] = &[
    ".pre-commit-config.yaml", ".pre-commit-config.yml", "prek.toml", ".husky", ".huskyrc",
    ".huskyrc.json", ".huskyrc.yaml", ".huskyrc.yml", ".huskyrc.js", "husky.config.js",
    ".overcommit.yml", ".git-hooks", "captainhook.json", ".rusty-hook.toml", "hk.pkl", ".lefthook",
    ".lefthook-local", ".simple-git-hooks.json", ".simple-git-hooks.js", ".simple-git-hooks.cjs",
    "simple-git-hooks.json", "simple-git-hooks.js", "simple-git-hooks.cjs",
];

#[rustfmt::skip]
const INTERPRETERS: [&str; 14] = [
    "sh", "bash", "zsh", "dash", "python", "python3", "node", "ruby", "perl", "php", "env", "exec", ".",
    "tsx",
];
/// What follows one of these is as often the name of a task or a package, as in `bun test`.
const RUNNERS: [&str; 7] = ["uv", "poetry", "pipenv", "bundle", "npx", "bun", "deno"];
/// How a command line spells the top of the checkout that it runs in.
const THE_TOP: [&str; 4] =
    ["$(git rev-parse --show-toplevel)", "`git rev-parse --show-toplevel`", "$PWD", "${PWD}"];

/// Lefthook takes its settings from any of these.
pub fn of_lefthook() -> impl Iterator<Item = String> {
    let names = ["lefthook", ".lefthook", ".config/lefthook"].into_iter();
    let stems = names.flat_map(|name| [name.to_owned(), format!("{name}-local")]);
    stems.flat_map(|stem| ["yml", "yaml", "toml", "json"].map(|ending| format!("{stem}.{ending}")))
}

/// Whether git hands this setting's value to a shell.
pub fn is_command(key: &Key, value: &[u8]) -> bool {
    match (key.section.as_str(), key.name.as_str()) {
        ("alias", _) => value.starts_with(b"!"),
        ("core", name) => ["editor", "pager", "sshcommand", "askpass"].contains(&name),
        ("pager", _) | ("sequence", "editor") | ("credential", "helper") => true,
        ("filter", name) => ["clean", "smudge", "process"].contains(&name),
        (_, name) => {
            ["command", "cmd", "textconv", "driver", "external", "program"].contains(&name)
        }
    }
}

/// The scripts that a command line, run at `top`, starts by their paths.
pub fn scripts(line: &[u8], top: &Path, home: &Path) -> Vec<PathBuf> {
    let line = THE_TOP.iter().fold(line.to_vec(), |line, spelling| line.replace(spelling, "."));
    let line = line.replace("\"", "").replace("'", "");
    let script_of = |stage: &[u8]| {
        let mut is_interpreted = false;
        let mut follows_a_runner = false;
        for word in stage.fields().map(|it| it.trim_start_with(|it| it == '!')) {
            let name = word.rsplit_str("/").next().unwrap_or(word);
            if RUNNERS.iter().any(|it| it.as_bytes() == name) {
                follows_a_runner = true;
            } else if follows_a_runner && [&b"run"[..], b"exec"].contains(&word) {
                continue;
            } else if INTERPRETERS.iter().any(|it| it.as_bytes() == name) {
                is_interpreted = true;
            } else if word == b"-c" {
                is_interpreted = false;
            } else if !word.starts_with(b"-") && !word.contains(&b'=') {
                let is_a_script = is_interpreted || follows_a_runner && word.contains(&b'.');
                let is_path = (is_a_script || word.contains(&b'/')) && !word.contains(&b'$');
                return is_path.then(|| without_dots(&path_value(word, top, home)));
            }
        }
        None
    };
    let found = line.split(|it| b";&|({\n".contains(it)).filter_map(script_of);
    found.filter(|path| path.starts_with(top) && path != top).collect()
}

#[test]
fn only_what_is_run_counts_as_a_script() {
    let found = |line: &str| scripts(line.as_bytes(), "/w".as_ref(), "/home".as_ref());
    assert_eq!(
        found("./ci/lint src/a.c && X=1 /bin/sh -e check.sh"),
        ["/w/ci/lint", "/w/check.sh"].map(PathBuf::from)
    );
    assert_eq!(found("!sh -c './a b'"), [PathBuf::from("/w/a")]);
    for line in
        ["\"$(git rev-parse --show-toplevel)\"/ci/a.py %f", "uv run ci/a.py", "${PWD}/ci/a.py"]
    {
        assert_eq!(found(line), [PathBuf::from("/w/ci/a.py")], "{line}");
    }
    assert!(found("bun test && bun run build; uv run mypkg; bundle exec rake").is_empty());
    assert!(found("!git log origin/main | /usr/bin/less ~/x").is_empty());
}
