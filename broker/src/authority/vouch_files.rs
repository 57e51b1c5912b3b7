//! The files that a command line runs, as far as can be told without running it. Naming too many
//! only makes a vouch lapse sooner.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use vouchsafe_common::paths::resolve;
use vouchsafe_common::target::read_path;
use vouchsafe_common::text::without_bom;
use vouchsafe_policy::{AbsPath, Script};

/// For each program, the files that define what it does.
const MANIFESTS: &[(&[&str], &[&str])] = &[
    (&["make", "gmake"], &["GNUmakefile", "makefile", "Makefile"]),
    (&["npm", "npx", "pnpm", "yarn", "bun"], &["package.json", ".npmrc", ".yarnrc.yml"]),
    (&["just"], &["justfile", "Justfile", ".justfile"]),
    (&["task"], &["Taskfile.yml", "Taskfile.yaml"]),
    (&["cargo"], &["Cargo.toml", "build.rs", ".cargo/config.toml", ".cargo/config"]),
    (
        &["uv", "poetry", "tox", "nox", "pytest"],
        &["pyproject.toml", "tox.ini", "noxfile.py", "pytest.ini"],
    ),
    (&["go"], &["go.mod"]),
    (&["mvn", "mvnw"], &["pom.xml"]),
    (&["gradle", "gradlew"], &["build.gradle", "build.gradle.kts"]),
    (&["rake"], &["Rakefile"]),
];
/// Programs that run a file named to them, whatever it is called, or else their input.
const INTERPRETERS: &[&str] = &[
    "sh", "bash", "dash", "zsh", "ksh", "source", ".", "python", "node", "deno", "bun", "ruby",
    "perl", "php", "lua",
];
/// Programs that run a file named to them, but not their input.
const RUNNERS: &[&str] = &["make", "gmake", "just", "awk"];
const SCRIPT_ENDINGS: &[&str] = &["sh", "bash", "py", "js", "mjs", "cjs", "ts", "rb", "pl", "mk"];
const MAX_DIRECTORIES: usize = 32;
const MAX_MAKEFILES: usize = 1_000;
const MAX_MAKEFILE: u64 = 4 << 20;

pub(crate) fn is_manifest(name: &str) -> bool {
    MANIFESTS.iter().flat_map(|(_, names)| *names).any(|it| Path::new(name).ends_with(it))
}

/// `path` is the `PATH` that commands get.
pub(crate) fn files_of(line: &str, workspace: &AbsPath, path: &[PathBuf]) -> BTreeSet<PathBuf> {
    let script = Script::parse(line);
    let commands: Vec<_> = script.commands().collect();
    let assigned = line.split_whitespace().filter_map(|word| word.strip_prefix("PATH="));
    let assigned = assigned.flat_map(|it| it.trim_matches(['"', '\'', ';']).split(':'));
    let assigned: Vec<_> = assigned.collect();
    // With `cat x | sh`, any file that the line names may be the script.
    let runs_input = commands.iter().any(|words| {
        INTERPRETERS.contains(&name_of(words))
            && words[1..].iter().take_while(|it| **it != "-s").all(|it| it.starts_with('-'))
    });
    let mut files = BTreeSet::new();
    for directory in directories(&commands, workspace) {
        let at = |word: &str| expand(&directory, word);
        let inputs = script.inputs().flat_map(at);
        files.extend(inputs.filter(|it| runs_input || is_script(it)));
        for words in &commands {
            let Some((program, arguments)) = words.split_first() else { continue };
            if program.contains('/') {
                files.extend(at(program).into_iter().filter(|it| is_executable(it)));
            } else {
                let own = assigned.iter().flat_map(|it| at(it)).map(|it| it.join(program));
                files.extend(own.filter(|it| is_executable(it)));
                files.extend(path.iter().map(|it| it.join(program)).find(|it| is_executable(it)));
            }
            let mut name = name_of(words);
            let runs_any = runs_input || INTERPRETERS.contains(&name) || RUNNERS.contains(&name);
            let values = arguments.iter().filter_map(|word| word.rsplit('=').next());
            let (places, named): (Vec<_>, Vec<_>) = values.flat_map(at).partition(|it| it.is_dir());
            let mut run: Vec<_> =
                named.into_iter().filter(|it| runs_any || is_script(it)).collect();
            if let Some(module) = module(words).filter(|_| name == "python") {
                run.extend(module_files(&directory, module));
                name = module;
            }
            for (_, manifests) in MANIFESTS.iter().filter(|(by, _)| by.contains(&name)) {
                // Some read the manifest of a directory that they are given.
                for place in places.iter().chain([&directory]) {
                    run.extend(manifests.iter().map(|manifest| place.join(manifest)));
                }
            }
            if name.ends_with("make") {
                add_included(&mut run, &directory, workspace);
            }
            files.extend(run);
        }
    }
    files.into_iter().filter(|it| it.is_file()).map(|it| it.components().collect()).collect()
}

/// Without its directory or a version, as in `python3.12`.
fn name_of<'a>(words: &[&'a str]) -> &'a str {
    let name = words.first().and_then(|it| it.rsplit('/').next()).unwrap_or_default();
    let bare = name.trim_end_matches(|it: char| it.is_ascii_digit() || it == '.');
    if bare.is_empty() { name } else { bare }
}

/// Each directory in which some stage could run. Any change of directory may fail or be undone.
fn directories(commands: &[Vec<&str>], workspace: &Path) -> Vec<PathBuf> {
    let mut known = vec![workspace.to_owned()];
    for words in commands {
        let own = words.iter().skip(1).filter(|_| matches!(words[0], "cd" | "pushd"));
        let flagged = words.windows(2).filter(|it| matches!(it[0], "-C" | "--chdir"));
        let joined = words.iter().filter_map(|word| {
            ["--chdir=", "--directory=", "-C"].iter().find_map(|flag| word.strip_prefix(flag))
        });
        for to in own.copied().chain(flagged.map(|it| it[1])).chain(joined) {
            let reached = known.iter().flat_map(|from| expand(from, to));
            for place in reached.filter_map(|it| it.canonicalize().ok()).collect::<Vec<_>>() {
                if place.is_dir() && !known.contains(&place) && known.len() < MAX_DIRECTORIES {
                    known.push(place);
                }
            }
        }
    }
    known
}

/// What a word may name: itself, and the matches of a pattern in its last part.
fn expand(directory: &Path, word: &str) -> Vec<PathBuf> {
    let here = ["$PWD/", "${PWD}/"].iter().find_map(|it| word.strip_prefix(it));
    let path = directory.join(here.unwrap_or(word));
    let matches = || {
        let pattern = path.file_name()?.to_str()?;
        let plain = !pattern.contains(['*', '?']) || pattern.contains('{') || pattern.len() > 255;
        let glob = (!plain).then(|| globset::Glob::new(pattern).ok())??.compile_matcher();
        let entries = path.parent()?.read_dir().ok()?.flatten();
        Some(entries.filter(move |it| glob.is_match(it.file_name())).map(|it| it.path()))
    };
    matches().into_iter().flatten().chain([path.clone()]).collect()
}

fn module<'a>(words: &[&'a str]) -> Option<&'a str> {
    let at = words.iter().position(|word| word.starts_with("-m"))?;
    Some(&words[at][2..]).filter(|it| !it.is_empty()).or(words.get(at + 1).copied())
}

/// A file of the workspace stands in for an installed module of the same name.
fn module_files(directory: &Path, module: &str) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for mut at in [directory.to_owned(), directory.join("src")] {
        for part in module.split('.') {
            at.push(part);
            files.extend([at.with_extension("py"), at.join("__init__.py")]);
        }
        files.push(at.join("__main__.py"));
    }
    files
}

/// Adds the workspace's files that these makefiles include by a name with no variable in it.
fn add_included(makefiles: &mut Vec<PathBuf>, directory: &Path, workspace: &AbsPath) {
    let inside = |path: &Path| resolve(path).ok().filter(|it| workspace.contains(it));
    for next in 0..MAX_MAKEFILES {
        let Some(makefile) = makefiles.get(next) else { return };
        let Some(text) = inside(makefile).and_then(|it| read_path(&it, MAX_MAKEFILE).ok()) else {
            continue;
        };
        let text = text.to_str_lossy().replace("\r\n", "\n").replace("\\\n", " ");
        for line in without_bom(&text).lines() {
            let mut words = line.split('#').next().unwrap_or_default().split_whitespace();
            if !matches!(words.next(), Some("include" | "-include" | "sinclude")) {
                continue;
            }
            // A compiler writes the `.d` files, in every build.
            for file in words.filter(|it| !it.ends_with(".d")).flat_map(|it| expand(directory, it))
            {
                if inside(&file).is_some() && !makefiles.contains(&file) {
                    makefiles.push(file);
                }
            }
        }
    }
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
}

fn is_script(path: &Path) -> bool {
    is_executable(path)
        || SCRIPT_ENDINGS.iter().any(|it| path.extension().is_some_and(|end| end == *it))
}
