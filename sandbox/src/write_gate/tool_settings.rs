//! The protected files in which only some settings run code. A change to any other asks nothing.

use std::collections::BTreeSet;
use std::path::Path;

use serde::de::IgnoredAny;
use serde_json::Value;
use vouchsafe_common::paths::fold;
use vouchsafe_common::text::utf8;

#[derive(Clone, Copy)]
enum Tool {
    Rustup,
    Cargo,
    Yarn,
    Mise,
    Npm,
    Asdf,
    /// Whichever takes the steps of a git hook from `package.json`.
    HookManager,
}

/// A value, and the keys that lead to it.
type Setting = (Vec<String>, String);

#[rustfmt::skip]
const OF_YARN: [&str; 14] = [
    "nodeLinker", "nmHoistingLimits", "nmMode", "enableGlobalCache", "enableTelemetry",
    "enableImmutableInstalls", "compressionLevel", "defaultSemverRangePrefix", "logFilters",
    "packageExtensions", "supportedArchitectures", "npmRegistryServer", "npmPublishRegistry",
    "npmScopes",
];

/// Parts of the names of npm's and pnpm's settings that give a program, load further settings, or
/// choose who sees a request's token.
#[rustfmt::skip]
const OF_NPM: [&str; 13] = [
    "git", "shell", "nodeoptions", "script", "editor", "browser", "viewer", "module", "pnpmfile",
    "config", "proxy", "ssl", "cafile",
];

const OF_HOOK_MANAGERS: [&str; 6] =
    ["lint-staged", "nano-staged", "husky", "simple-git-hooks", "gitHooks", "pre-commit"];

pub fn is_judged_by_its_settings(path: &Path) -> bool {
    Tool::of(path).is_some()
}

/// The files, from the top of a checkout, whose settings can name a program in it.
pub const NAMING_PROGRAMS: [&str; 3] = [".cargo/config.toml", ".cargo/config", ".yarnrc.yml"];

/// The command lines that one of [`NAMING_PROGRAMS`] has its tool run.
pub fn programs_named_in(path: &Path, bytes: &[u8]) -> Vec<String> {
    let is_a_program = |key: &String| {
        ["rustc", "rustdoc", "runner", "linker"].contains(&&**key) || key.ends_with("-wrapper")
    };
    // Yarn has `yarnPath`, and a `path` for each plugin.
    let of_yarn = |line: &str| {
        let (key, script) = line.trim_start_matches([' ', '-']).split_once(':')?;
        ["yarnPath", "path"].contains(&key).then(|| format!("node {script}"))
    };
    let settings = Tool::of(path).and_then(|it| it.active_settings(bytes)).unwrap_or_default();
    let lines = settings.into_iter().flat_map(|(keys, value)| match keys.last() {
        Some(key) if is_a_program(key) => vec![value.replace(['[', ',', ']'], " ")],
        Some(_) => Vec::new(),
        None => value.lines().filter_map(of_yarn).collect(),
    });
    lines.collect()
}

/// Whether `new` makes the file's tool run nothing that none of the `known` versions did. An absent
/// file is empty.
pub fn runs_nothing_new(path: &Path, known: &[impl AsRef<[u8]>], new: &[u8]) -> bool {
    Tool::of(path).is_some_and(|tool| {
        let known = known.iter().filter_map(|it| tool.active_settings(it.as_ref()));
        let known: BTreeSet<_> = known.flatten().collect();
        tool.active_settings(new).is_some_and(|active| active.is_subset(&known))
    })
}

impl Tool {
    fn of(path: &Path) -> Option<Self> {
        let path = fold(path);
        let mut names = path.rsplit('/');
        match (names.next()?, names.next()) {
            ("rust-toolchain" | "rust-toolchain.toml", _) => Some(Self::Rustup),
            ("config" | "config.toml", Some(".cargo")) => Some(Self::Cargo),
            (".tool-versions", _) => Some(Self::Asdf),
            ("package.json", _) => Some(Self::HookManager),
            (".yarnrc.yml", _) => Some(Self::Yarn),
            (".npmrc" | "pnpm-workspace.yaml", _) => Some(Self::Npm),
            (name, dir) if name.ends_with(".toml") => {
                let is_of_mise = |it: &str| it.trim_start_matches('.').starts_with("mise");
                (is_of_mise(name) || dir.is_some_and(is_of_mise)).then_some(Self::Mise)
            }
            _ => None,
        }
    }

    /// Those that are not known to be inert. `None` if the text cannot be read.
    fn active_settings(self, bytes: &[u8]) -> Option<BTreeSet<Setting>> {
        let text = utf8(bytes).ok()?;
        let document: Value = match self {
            _ if text.trim().is_empty() => return Some(BTreeSet::new()),
            // The older form is one line that names the channel.
            Self::Rustup if is_version(text.trim()) => return Some(BTreeSet::new()),
            Self::Asdf => {
                let is_inert = |line: &str| {
                    let words = line.split('#').next().unwrap_or_default();
                    words.split_whitespace().all(is_version) && !is_a_template(line)
                };
                let active = text.lines().filter(|line| !is_inert(line));
                return Some(active.map(|line| (Vec::new(), line.to_owned())).collect());
            }
            Self::HookManager => return steps_of_hooks(text),
            Self::Yarn | Self::Npm => return Some(self.active_blocks(text)),
            Self::Rustup | Self::Cargo | Self::Mise => toml::from_str(text).ok()?,
        };
        let mut settings = BTreeSet::new();
        flatten(&mut Vec::new(), &document, &mut settings);
        settings.retain(|(keys, value)| {
            !self.is_inert(&keys.iter().map(String::as_str).collect::<Vec<_>>(), value)
        });
        Some(settings)
    }

    /// YAML has many ways to write one thing, and parsers differ on them. So a setting at the top,
    /// with the lines beneath it, is inert only if it is written in the plainest way.
    fn active_blocks(self, text: &str) -> BTreeSet<Setting> {
        let is_said = |line: &&str| !line.is_empty() && !line.trim_start().starts_with('#');
        let lines: Vec<_> = text.split(['\n', '\r']).map(str::trim_end).filter(is_said).collect();
        // In an `.npmrc` an indented line is a setting too.
        let is_beneath = |line: &str| line.starts_with([' ', '-']) && !line.contains('=');
        let is_active = |block: &&[&str]| {
            let name = block[0].split([':', '=']).next().unwrap_or_default();
            let is_inert = match self {
                Self::Yarn => OF_YARN.contains(&name) || **block == ["enableScripts: false"],
                _ => is_inert_to_npm(name),
            };
            // What is beneath no setting may be a whole document that is indented.
            let is_headless = block.len() > 1 && block[0].starts_with([' ', '-']);
            // The tool fills in the person's variables, and may send one to the host that is named.
            let has_a_variable = block.iter().any(|line| line.contains("${"));
            !is_inert
                || is_headless
                || has_a_variable
                || !block.iter().all(|line| is_plainly_written(line))
        };
        let blocks = lines.chunk_by(|_, next| is_beneath(next)).filter(is_active);
        blocks.map(|block| (Vec::new(), block.join("\n"))).collect()
    }

    fn is_inert(self, keys: &[&str], value: &str) -> bool {
        match (self, keys) {
            (Self::Rustup, ["toolchain", "channel" | "components" | "targets" | "profile"]) => {
                is_version(value)
            }
            (Self::Cargo, ["profile", ..]) => !keys.contains(&"rustflags") && is_version(value),
            (Self::Cargo, ["build", "jobs" | "incremental" | "target" | "target-dir"]) => {
                is_version(value)
            }
            (Self::Cargo, ["build", "rustflags" | "rustdocflags"] | ["target", _, "rustflags"]) => {
                value.split(['+', ' ']).all(is_about_a_lint)
            }
            (Self::Cargo, ["env", "RUST_LOG" | "RUST_BACKTRACE" | "RUST_TEST_THREADS"]) => true,
            (Self::Cargo, ["net", "offline" | "retry" | "git-fetch-with-cli"]) => true,
            (Self::Cargo, ["term" | "resolver" | "cargo-new" | "future-incompat-report", ..]) => {
                true
            }
            // These choose dependencies, as the manifest does.
            (Self::Cargo, ["source" | "patch", ..] | ["registries", _, "index" | "protocol"]) => {
                true
            }
            (Self::Mise, ["tools", tool] | ["tools", tool, "version"]) => {
                is_version(tool) && is_version(value)
            }
            // A task runs when it is asked for, but a template in it whenever the file is read.
            (Self::Mise, ["tasks" | "min_version", ..]) => !is_a_template(value),
            _ => false,
        }
    }
}

/// A `package.json` that has a conflict or a slip runs nothing. What it spells out is found all the
/// same, so that mending it adds nothing.
fn steps_of_hooks(text: &str) -> Option<BTreeSet<Setting>> {
    let document = serde_json::from_str::<Value>(text);
    // Node also reads a lone surrogate, a huge number and any depth, which only this pass accepts.
    if document.is_err() && serde_json::from_str::<IgnoredAny>(text).is_ok() {
        return None;
    }
    let mut settings = BTreeSet::new();
    for key in OF_HOOK_MANAGERS {
        let value_after = |rest: &str| {
            let rest = rest.trim_start().strip_prefix(':')?;
            serde_json::Deserializer::from_str(rest).into_iter().next()?.ok()
        };
        let values: Vec<Value> = match &document {
            Ok(document) => document.get(key).cloned().into_iter().collect(),
            Err(_) => text.split(&format!("\"{key}\"")).skip(1).filter_map(value_after).collect(),
        };
        // A string is the package's version, or the name of one of the project's scripts.
        for value in values.iter().filter(|it| document.is_ok() || !it.is_string()) {
            flatten(&mut vec![key.to_owned()], value, &mut settings);
        }
    }
    Some(settings)
}

/// One of rustc's flags for a lint's level, or the name that follows it.
fn is_about_a_lint(word: &str) -> bool {
    let name = ["-A", "-W", "-D", "-F"].iter().find_map(|it| word.strip_prefix(it)).unwrap_or(word);
    !name.starts_with('-') && is_version(&name.replace("::", ""))
}

/// Mise evaluates these when it reads a file, in a comment too.
fn is_a_template(text: &str) -> bool {
    text.contains("{{") || text.contains("{%")
}

fn is_inert_to_npm(name: &str) -> bool {
    let letters = name.replace(|it: char| !it.is_ascii_alphabetic(), "").to_ascii_lowercase();
    let is_about_a_registry = name.starts_with(['@', '/']);
    let is_a_switch = ["ignorescripts", "gittagversion"].contains(&&*letters);
    // A variable can stand for any name.
    !name.contains('$')
        && (is_about_a_registry || is_a_switch || !OF_NPM.iter().any(|it| letters.contains(it)))
}

/// With no escape, anchor, tag or brace, and no quotation or list left open.
fn is_plainly_written(line: &str) -> bool {
    let mut quote = None;
    let mut previous = ' ';
    let mut open_lists = 0;
    for character in line.chars() {
        let starts_a_word = [' ', '[', ','].contains(&std::mem::replace(&mut previous, character));
        match (quote, character) {
            (_, '\\') => return false,
            (Some(open), _) => quote = Some(open).filter(|open| *open != character),
            (None, '"' | '\'') => quote = Some(character),
            (None, '[') => open_lists += 1,
            (None, ']') => open_lists -= 1,
            // What follows is a comment.
            (None, '#') if open_lists != 0 => return false,
            (None, '&' | '*' | '!' | '|' | '>' | '<' | '{' | '?' | '%') if starts_a_word => {
                return false;
            }
            (None, _) => {}
        }
    }
    quote.is_none() && open_lists == 0
}

/// A word that names no path, no plugin and no template.
fn is_version(text: &str) -> bool {
    !text.starts_with('.')
        && text.chars().all(|it| it.is_ascii_alphanumeric() || "._-+".contains(it))
}

fn flatten(keys: &mut Vec<String>, value: &Value, settings: &mut BTreeSet<Setting>) {
    let text = match value {
        Value::Object(members) => {
            for (key, member) in members {
                keys.push(key.clone());
                flatten(keys, member, settings);
                keys.pop();
            }
            return;
        }
        // A list of plain words is as harmless as one word.
        Value::Array(items) if items.iter().all(|it| it.as_str().is_some_and(is_version)) => {
            items.iter().filter_map(Value::as_str).collect::<Vec<_>>().join("+")
        }
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    settings.insert((keys.clone(), text));
}

#[cfg(test)]
mod tests {
    use super::*;

    const CARGO: &str = "[build]\nrustc-wrapper = \"sccache\"\n";

    fn passes(name: &str, old: &str, new: &str) -> bool {
        runs_nothing_new(&Path::new("/w").join(name), &[old], new.as_bytes())
    }

    #[test]
    fn versions_and_switches_pass() {
        let toolchain =
            "\u{feff}[toolchain]\r\nchannel = \"1.90\"\r\ncomponents = [\"clippy\"]\r\n";
        assert!(passes("rust-toolchain.toml", "", toolchain));
        assert!(passes("rust-toolchain", "stable\n", "nightly-2026-01-01\n"));
        assert!(passes(
            ".cargo/config.toml",
            CARGO,
            &format!("{CARGO}jobs = 2\n[net]\noffline = true")
        ));
        assert!(passes(".cargo/config.toml", CARGO, ""));
        assert!(passes(".yarnrc.yml", "yarnPath: a.cjs", "yarnPath: a.cjs\nnodeLinker: pnp"));
        assert!(passes(".npmrc", "", "@a:registry=https://git.invalid/\nignore-scripts=true"));
        assert!(passes("pnpm-workspace.yaml", "", "packages:\n  - 'apps/*'\n  - packages/*\n"));
        assert!(passes("pnpm-workspace.yaml", "", "packages: ['apps/*', docs]\n"));
        assert!(passes(
            ".yarnrc.yml",
            "",
            "enableScripts: false\nnpmRegistryServer: 'https://a.invalid'"
        ));
        assert!(passes(
            ".cargo/config.toml",
            "",
            "[build]\nrustflags = [\"-Dwarnings\"]\n[env]\nRUST_LOG = \"info\""
        ));
        assert!(passes(".tool-versions", "", "# Ours\r\nnodejs 22.1.0 system\r\n"));
        assert!(passes("mise.toml", "", "[tools]\nnode = \"22\"\npython = [\"3.12\", \"3.13\"]"));
    }

    #[test]
    fn a_manifest_passes_unless_it_gives_a_hook_a_new_step() {
        let old = r#"{"version": "1", "lint-staged": {"*.js": "eslint"}, "devDependencies": {"husky": "9"}}"#;
        let conflict = old.replace(r#""1","#, "\n<<<<<<< HEAD\n");
        assert!(passes("package.json", old, &old.replace('9', "10")));
        assert!(passes("package.json", old, &conflict) && passes("package.json", &conflict, old));
        for start in [old, &conflict] {
            assert!(!passes("package.json", start, &start.replace("eslint", "./x")));
        }
        assert!(!passes("package.json", "{}", r#"{"\u0068usky": {"hooks": {"pre-commit": "x"}}}"#));
        for odd in [r#""\ud800""#, "1e999", &format!("{}{}", "[".repeat(200), "]".repeat(200))] {
            let new = format!(r#"{{"x": {odd}, "lint\u002dstaged": {{"*": "./x"}}}}"#);
            assert!(!passes("package.json", "{}", &new), "{odd}");
        }
    }

    #[test]
    fn what_names_a_program_or_cannot_be_read_does_not() {
        for (name, old, new) in [
            ("rust-toolchain.toml", "", "[toolchain]\npath = \"/x\""),
            ("Rust-Toolchain.toml", "", "toolchain.channel = \"/x\""),
            ("rust-toolchain", "", "/x"),
            (".cargo/config.toml", CARGO, "[build]\nrustc-wrapper = \"./x\""),
            (".cargo/config", "", "[target.'cfg(all())']\nrunner = [\"sh\", \"x\"]"),
            (".cargo/config.toml", "", "[build]\nrustflags = [\"-Clinker=./x\"]"),
            (".cargo/config.toml", "", "[env]\nLD_PRELOAD = \"x\""),
            (".cargo/config.toml", "", "include = [\"x.toml\"]"),
            (".cargo/config.toml", CARGO, "[build"),
            (".yarnrc.yml", "", "plugins:\n  - path: x.cjs"),
            ("mise.toml", "", "[hooks]\nenter = \"x\""),
            ("mise.toml", "", "[tools]\nnode = \"path:./x\""),
            (".config/mise/config.toml", "", "[hooks]\nenter = \"x\""),
            (".yarnrc.yml", "", "nodeLinker: &a x\nnmMode: \"x\nyarnPath: y"),
            (".npmrc", "", "fund=false\n  script-shell = ./x"),
            ("pnpm-workspace.yaml", "", "\"\\x70npmfile\": x.cjs"),
            (".cargo/config.toml", "", "[build]\nrustflags = [\"-C\", \"lto\"]"),
            (".yarnrc.yml", "", "enableScripts: true"),
            (".yarnrc.yml", "", "logFilters: [&a x]"),
            (".yarnrc.yml", "", "logFilters: [a, # ]"),
            (".yarnrc.yml", "", "npmRegistryServer: 'https://a.invalid/${TOKEN}'"),
            (".npmrc", "", "//a.invalid/:_authToken=${TOKEN}"),
            (".tool-versions", "", "nodejs path:./x"),
            (".tool-versions", "", "# {{ exec(command='x') }}"),
            ("pnpm-workspace.yaml", "", "---\n  packages: [a]\n  pnpmfile: x.cjs"),
            (".envrc", "", ""),
        ] {
            assert!(!passes(name, old, new), "{name}: {new}");
        }
    }
}
