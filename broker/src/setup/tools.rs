//! Where package managers and build tools keep the person's settings, in files and in variables.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use vouchsafe_common::disk;
use vouchsafe_common::env::Env;
use vouchsafe_common::text::as_text;

use super::lines::{self, Dialect};
use super::scrub::{Fate, Scrubber, host_in};
use super::tables::{Registries, copy_maven, copy_toml};
use crate::credentials::Source;
use crate::egress::Secret;
use crate::workspace::Sources;

const MAX_FILE: u64 = 1 << 20;

#[derive(Clone, Copy)]
enum Format {
    Lines(Dialect),
    Netrc,
    Toml,
    Maven,
    /// A Gradle script.
    Script,
}

type Readers = &'static [&'static str];

const NODE: Readers = &["npm", "npx", "pnpm", "yarn", "bun"];
const PYTHON: Readers = &["pip", "pip3", "uv", "uvx", "twine"];
const CARGO: Readers = &["cargo"];
const MAVEN: Readers = &["mvn", "mvnw"];
const GRADLE: Readers = &["gradle", "gradlew"];
const MISE: Readers = &["mise"];
const GO: Readers = &["go"];
const GIT: Readers = &["git"];

/// Each file's place in a home. Cargo's registries come before their tokens.
#[rustfmt::skip]
const FILES: &[(&str, Format, Readers)] = &[
    (".npmrc", Format::Lines(Dialect::Npm), NODE),
    (".config/pnpm/rc", Format::Lines(Dialect::Npm), NODE),
    (".config/pnpm/auth.ini", Format::Lines(Dialect::Npm), NODE),
    (".config/pnpm/config.yaml", Format::Lines(Dialect::Yarn), NODE),
    (".yarnrc", Format::Lines(Dialect::OldYarn), NODE),
    (".yarnrc.yml", Format::Lines(Dialect::Yarn), NODE),
    (".config/pip/pip.conf", Format::Lines(Dialect::Ini), PYTHON),
    (".pip/pip.conf", Format::Lines(Dialect::Ini), PYTHON),
    (".pypirc", Format::Lines(Dialect::Ini), PYTHON),
    (".config/uv/uv.toml", Format::Toml, PYTHON),
    (".netrc", Format::Netrc, &[]),
    (".cargo/config", Format::Toml, CARGO),
    (".cargo/config.toml", Format::Toml, CARGO),
    (".cargo/credentials", Format::Toml, CARGO),
    (".cargo/credentials.toml", Format::Toml, CARGO),
    (".m2/settings.xml", Format::Maven, MAVEN),
    (".m2/toolchains.xml", Format::Maven, MAVEN),
    (".gradle/gradle.properties", Format::Lines(Dialect::Properties), GRADLE),
    (".gradle/init.gradle", Format::Script, GRADLE),
    (".gradle/init.gradle.kts", Format::Script, GRADLE),
    (".config/mise/config.toml", Format::Toml, MISE),
    (".tool-versions", Format::Lines(Dialect::OldYarn), MISE),
    (".config/gh/config.yml", Format::Lines(Dialect::Yarn), &["gh"]),
    (".config/go/env", Format::Lines(Dialect::Npm), GO),
];
const GRADLE_SCRIPTS: &str = ".gradle/init.d";

/// The variables that move a file, or a directory above it. The first that is set counts.
const MOVED_BY: [(&str, &str); 8] = [
    ("NPM_CONFIG_USERCONFIG", ".npmrc"),
    ("npm_config_userconfig", ".npmrc"),
    ("PIP_CONFIG_FILE", ".config/pip/pip.conf"),
    ("UV_CONFIG_FILE", ".config/uv/uv.toml"),
    ("NETRC", ".netrc"),
    ("CARGO_HOME", ".cargo"),
    ("GRADLE_USER_HOME", ".gradle"),
    ("XDG_CONFIG_HOME", ".config"),
];

/// How the names start of the variables that hold settings. What follows is the setting's key.
#[rustfmt::skip]
const VARIABLES: &[(&str, Readers)] = &[
    ("NPM_CONFIG_", NODE), ("PNPM_CONFIG_", NODE), ("YARN_", NODE), ("COREPACK_NPM_", NODE),
    ("PIP_", PYTHON), ("UV_", PYTHON), ("CARGO_REGISTRIES_", CARGO), ("CARGO_REGISTRY_", CARGO),
    ("CARGO_NET_", CARGO), ("CARGO_BUILD_", CARGO), ("CARGO_PROFILE_", CARGO), ("RUSTFLAGS", CARGO),
    ("MAVEN_ARGS", MAVEN), ("MISE_ENV", MISE), ("GOPROXY", GO), ("GOPRIVATE", GO), ("GONOSUMDB", GO),
    ("GOFLAGS", GO), ("GIT_AUTHOR_NAME", GIT), ("GIT_AUTHOR_EMAIL", GIT), ("GIT_COMMITTER_NAME", GIT),
    ("GIT_COMMITTER_EMAIL", GIT), ("GIT_LFS_SKIP_SMUDGE", GIT),
];

/// A quoted value after a name like a secret's.
static IN_SCRIPT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i)(password|token|secret|key|value)\w*["']?\s*[=:(,]?\s*["'][^"'$]{6,}"#)
        .expect("it is valid")
});

/// Where the person keeps each, whether or not it exists.
pub fn settings_files(env: &Env, home: &Path) -> Vec<PathBuf> {
    let places = FILES.iter().map(|(place, ..)| *place).chain([GRADLE_SCRIPTS]);
    places.map(|place| place_in(place, env, home)).collect()
}

pub(super) fn real_place(place: &str, scrubber: &Scrubber<'_>) -> PathBuf {
    place_in(place, scrubber.env, scrubber.home)
}

fn place_in(place: &str, env: &Env, home: &Path) -> PathBuf {
    let moved = MOVED_BY.iter().find_map(|(variable, start)| {
        let rest = Path::new(place).strip_prefix(start).ok()?;
        let to = Path::new(env.get(variable)?).join(rest);
        to.is_absolute().then(|| to.components().collect())
    });
    moved.unwrap_or_else(|| home.join(place))
}

/// Each copy, with its place in the private home.
pub(super) fn copy_files(
    registries: &mut Registries,
    sources: &mut Sources,
    scrubber: &mut Scrubber<'_>,
) -> Vec<(String, String)> {
    let scripts = real_place(GRADLE_SCRIPTS, scrubber);
    sources.add(&scripts);
    let scripts = scripts.read_dir().into_iter().flatten().flatten();
    let scripts = scripts.map(|it| {
        (format!("{GRADLE_SCRIPTS}/{}", it.file_name().display()), Format::Script, GRADLE)
    });
    let files =
        FILES.iter().map(|(place, format, readers)| ((*place).to_owned(), *format, *readers));
    let mut copies = Vec::new();
    for (place, format, readers) in files.chain(scripts) {
        let file = real_place(&place, scrubber);
        sources.add(&file);
        scrubber.start_file(&file, readers);
        let Some(bytes) = scrubber.read(&file) else { continue };
        let text = as_text(&bytes);
        let copy = match format {
            Format::Lines(dialect) => Some(lines::copy(&text, dialect, scrubber)),
            Format::Netrc => Some(lines::copy_netrc(&text, scrubber)),
            Format::Toml => copy_toml(&text, registries, scrubber),
            Format::Maven => copy_maven(&text, scrubber),
            Format::Script if IN_SCRIPT.is_match(&text) => None,
            Format::Script => {
                Some(text.lines().map(|it| scrubber.text("A line", it) + "\n").collect())
            }
        };
        match copy {
            Some(copy) => copies.push((place, copy)),
            None => scrubber
                .leave_out("All", "its secrets cannot be told from the rest, or it has a mistake"),
        }
    }
    copies
}

pub(super) fn copy_variables(
    registries: &Registries,
    scrubber: &mut Scrubber<'_>,
) -> Vec<(OsString, OsString)> {
    let mut copies = Vec::new();
    for (name, value) in &scrubber.env.0 {
        let Some((name, value)) = name.to_str().zip(value.to_str()) else { continue };
        let upper = name.to_ascii_uppercase();
        let Some((start, readers)) = VARIABLES.iter().find(|(start, _)| upper.starts_with(start))
        else {
            continue;
        };
        // A path of the machine's would lead nowhere.
        if value.starts_with('/') {
            continue;
        }
        scrubber.start(format!("${name}"), readers);
        let key = &upper[start.len()..];
        let named = |start: &str, end: &str| {
            let is_its = |name: &str| {
                key == format!("{start}{}{end}", name.to_ascii_uppercase().replace(['-', '.'], "_"))
            };
            registries.iter().find(|(name, _)| is_its(name)).map(|(_, host)| host.clone())
        };
        let host = match *start {
            "CARGO_REGISTRY_" => host_in("//crates.io"),
            "CARGO_REGISTRIES_" => named("", "_TOKEN"),
            "UV_" => named("INDEX_", "_PASSWORD"),
            _ => None,
        };
        if let Fate::Kept(kept) = scrubber.setting(key, value, host) {
            copies.push((name.into(), kept.into()));
        }
    }
    copies.extend(login_of_gh(scrubber).map(|stand_in| ("GH_TOKEN".into(), stand_in.into())));
    copies
}

/// Its token may be in the person's keyring, so `gh` itself is asked, once there is need.
fn login_of_gh(scrubber: &mut Scrubber<'_>) -> Option<String> {
    let variable =
        ["GH_TOKEN", "GITHUB_TOKEN"].into_iter().find_map(|it| Some((it, scrubber.env.text(it)?)));
    let (origin, source) = match variable {
        Some((name, value)) => (format!("${name}"), Source::Known(Secret { user: None, value })),
        None => {
            let hosts =
                disk::read_through_links(&real_place(".config/gh/hosts.yml", scrubber), MAX_FILE);
            as_text(&hosts.ok()?).lines().find(|line| line.trim_end() == "github.com:")?;
            let line = "gh auth token --hostname github.com".to_owned();
            ("your login to gh".to_owned(), Source::Command { line, user: None })
        }
    };
    scrubber.start(origin, &["gh"]);
    Some(scrubber.register(host_in("//api.github.com"), source))
}
