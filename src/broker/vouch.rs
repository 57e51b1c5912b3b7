//! Binds a vouched command to what it runs.

use std::collections::BTreeMap;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};
use vouchsafe_policy::{Script, VouchState};

use super::Broker;
use super::target::Target;
use crate::history::Vouch;
use crate::paths::resolve;

/// For each program, the files that define what it does. An absent one is bound as absent.
const MANIFESTS: &[(&[&str], &[&str])] = &[
    (&["make", "gmake"], &["GNUmakefile", "makefile", "Makefile"]),
    (&["npm", "npx", "pnpm", "yarn", "bun"], &["package.json"]),
    (&["just"], &["justfile", "Justfile", ".justfile"]),
    (&["task"], &["Taskfile.yml", "Taskfile.yaml"]),
    (&["cargo"], &["Cargo.toml", "build.rs", ".cargo/config.toml", ".cargo/config"]),
    (&["uv", "poetry", "tox", "nox", "pytest"], &["pyproject.toml", "tox.ini", "noxfile.py"]),
    (&["go"], &["go.mod"]),
    (&["mvn", "mvnw"], &["pom.xml"]),
    (&["gradle", "gradlew"], &["build.gradle", "build.gradle.kts"]),
    (&["rake"], &["Rakefile"]),
];
/// Programs that run a file named to them, whatever it is called.
const INTERPRETERS: &[&str] = &[
    "sh", "bash", "dash", "zsh", "source", ".", "python", "python3", "node", "deno", "bun", "ruby",
    "perl", "php", "make", "just", "awk",
];
const SCRIPT_ENDINGS: &[&str] = &["sh", "bash", "py", "js", "mjs", "cjs", "ts", "rb", "pl", "mk"];
/// A larger file is bound by its first this many bytes and its size.
const MAX_DIGESTED: u64 = 1 << 30;

impl Broker {
    pub(super) fn bind(&self, command: &str) -> Vouch {
        let mut directory = self.ground.workspace.to_path_buf();
        let mut files: Vec<PathBuf> = Vec::new();
        let script = Script::parse(command);
        for words in script.commands() {
            let Some((program, arguments)) = words.split_first() else { continue };
            let name = program.rsplit('/').next().unwrap_or_default();
            if let ("cd", Some(to)) = (name, arguments.first()) {
                directory.push(to);
                continue;
            }
            files.extend(self.find_program(program, &directory));
            let named = || {
                let values = arguments.iter().filter_map(|word| word.rsplit('=').next());
                values.map(|value| directory.join(value))
            };
            files.extend(
                named()
                    .filter(|it| it.is_file() && (INTERPRETERS.contains(&name) || is_script(it))),
            );
            for (_, manifests) in MANIFESTS.iter().filter(|(programs, _)| programs.contains(&name))
            {
                // `make -C sub` and its like read the manifest of a directory that they are given.
                for place in named().filter(|it| it.is_dir()).chain([directory.clone()]) {
                    files.extend(manifests.iter().map(|manifest| place.join(manifest)));
                }
            }
        }
        let digests: BTreeMap<_, _> = files.iter().map(|it| (self.shown(it), digest(it))).collect();
        Vouch { command: command.to_owned(), directory: self.ground.workspace.to_string(), digests }
    }

    fn find_program(&self, program: &str, directory: &Path) -> Option<PathBuf> {
        if program.contains('/') {
            return Some(directory.join(program).components().collect());
        }
        let (_, path) = self.toolchains().env.iter().find(|(name, _)| name == "PATH")?;
        std::env::split_paths(path).map(|entry| entry.join(program)).find(|it| is_executable(it))
    }

    pub(super) fn is_vouched(&self, command: &str) -> bool {
        matches!(self.check_vouch(command).0, Some(VouchState::Intact(_)))
    }

    /// How this command stands to its vouch, if it has one, and what has changed since.
    pub(super) fn check_vouch(&self, command: &str) -> (Option<VouchState>, Vec<String>) {
        let latest = {
            let log = self.log();
            let same = log.state().active_vouches().filter(|(_, it)| it.command == command.trim());
            same.last().map(|(id, vouch)| (id.clone(), vouch.clone()))
        };
        let Some((id, then)) = latest else { return (None, Vec::new()) };
        let now = self.bind(&then.command);
        let differs = |file: &&String| then.digests.get(*file) != now.digests.get(*file);
        let mut changed: Vec<_> =
            then.digests.keys().chain(now.digests.keys()).filter(differs).cloned().collect();
        changed.sort();
        changed.dedup();
        let state = if now == then { VouchState::Intact(id) } else { VouchState::Lapsed(id) };
        (Some(state), changed)
    }
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
}

fn is_script(path: &Path) -> bool {
    is_executable(path)
        || SCRIPT_ENDINGS.iter().any(|it| path.extension().is_some_and(|end| end == *it))
}

fn digest(path: &Path) -> Option<String> {
    let file = Target::locate(&resolve(path).ok()?).ok()?.open_file().ok()?;
    let mut hasher = Sha256::new_with_prefix(file.metadata().ok()?.len().to_le_bytes());
    let (mut file, mut buffer) = (file.take(MAX_DIGESTED), vec![0; 1 << 16]);
    loop {
        match file.read(&mut buffer).ok()? {
            0 => return Some(hex::encode(hasher.finalize())),
            read => hasher.update(&buffer[..read]),
        }
    }
}
