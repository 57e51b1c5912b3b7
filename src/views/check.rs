//! `check`: whether the runtimes that this project needs work inside the sandbox.

use std::fmt;

use regex::Regex;
use serde::{Deserialize, Serialize};
use vouchsafe_broker::{Broker, Console, Grantor, JournalError, Refusal};
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::paths::resolve;
use vouchsafe_common::target::{Target, read_at_most};
use vouchsafe_common::text::{as_text, clip};

use super::{row, token};
use crate::history::Logged;

struct Runtime {
    probe: &'static str,
    /// Any of these at the top of the workspace calls for it.
    manifests: &'static [&'static str],
    /// Finds the least version in the first manifest. A range that it cannot read is not judged.
    least: Option<&'static str>,
    source: &'static str,
}

const fn runtime(
    probe: &'static str,
    manifests: &'static [&'static str],
    least: Option<&'static str>,
    source: &'static str,
) -> Runtime {
    Runtime { probe, manifests, least, source }
}

const PYTHON: &[&str] = &["pyproject.toml", "requirements.txt", "setup.py", "setup.cfg"];

#[rustfmt::skip]
const RUNTIMES: [Runtime; 16] = [
    runtime("cargo --version", &["Cargo.toml"], Some(r#"(?m)^\s*rust-version\s*=\s*["']([\d.]+)["']"#), "Rust, with rustup"),
    runtime("cc --version", &["Cargo.toml", "CMakeLists.txt", "configure.ac", "meson.build"], None, "gcc or clang"),
    runtime("python3 --version", PYTHON, Some(r#"(?m)^\s*requires-python\s*=\s*["']\s*[>~]=\s*([\d.]+)"#), "Python 3"),
    runtime("uv --version", &["uv.lock"], None, "uv"),
    runtime("poetry --version", &["poetry.lock"], None, "Poetry"),
    runtime("node --version", &["package.json"], Some(r#""engines"\s*:\s*\{[^}]*"node"\s*:\s*"\s*(?:>=|\^)\s*v?([\d.]+)\s*""#), "Node.js"),
    runtime("npm --version", &["package-lock.json"], None, "npm"),
    runtime("pnpm --version", &["pnpm-lock.yaml"], None, "pnpm"),
    runtime("yarn --version", &["yarn.lock"], None, "Yarn"),
    runtime("GOTOOLCHAIN=local go version", &["go.mod"], Some(r"(?m)^go\s+([\d.]+)"), "Go"),
    runtime("java -version", &["pom.xml", "build.gradle", "build.gradle.kts"], None, "a JDK"),
    runtime("mvn --version", &["pom.xml"], None, "Maven"),
    runtime("ruby --version", &["Gemfile"], None, "Ruby"),
    runtime("cmake --version", &["CMakeLists.txt"], Some(r"(?i-u)cmake_minimum_required\(VERSION ([0-9]+\.[0-9]+)"), "CMake"),
    runtime("make --version", &["Makefile", "makefile", "GNUmakefile"], None, "make"),
    runtime("git --version", &[".git/HEAD", ".git"], None, "git"),
];

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Check {
    pub evidence_id: String,
    pub overall: Overall,
    pub probes: Vec<Probe>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Overall {
    AllVerified,
    Blocked,
    Unknown,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Probe {
    pub runtime: String,
    pub state: Finding,
    pub version: Option<String>,
    pub required: Option<String>,
    pub needed_by: String,
    pub advice: Option<String>,
    pub operation_id: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Finding {
    Verified,
    PrerequisiteBlocker,
    ProbeFailed,
    Incompatible,
}

impl Check {
    pub fn run(broker: &Console, by: &Grantor, cancel: &Cancel) -> Result<Self, JournalError> {
        let evidence_id = {
            let log = broker.log();
            format!("{}:check{}", log.state().id, log.state().seq + 1)
        };
        let mut probes = Vec::new();
        for Runtime { probe, manifests, least, source } in RUNTIMES {
            let Some((needed_by, manifest)) =
                manifests.iter().find_map(|name| Some((*name, manifest(broker, name)?)))
            else {
                continue;
            };
            let (operation_id, ended) = broker.probe_runtime(probe, by.again(), cancel)?;
            let output =
                ended.as_ref().map(|it| String::from_utf8_lossy(&it.output)).unwrap_or_default();
            let required = least.and_then(|pattern| capture(pattern, &manifest));
            let version = capture(r"(\d+(?:\.\d+)+)", &output)
                .filter(|_| ended.as_ref().is_ok_and(|it| it.exit_code == 0));
            let (state, advice) = match (&ended, &version, &required) {
                (Err(why), ..) => (Finding::ProbeFailed, Some(why.clone())),
                (Ok(it), ..) if it.exit_code == 127 => (
                    Finding::PrerequisiteBlocker,
                    Some(format!("Install {source}, and put it on your PATH.")),
                ),
                (_, None, _) => (
                    Finding::ProbeFailed,
                    Some(format!("To see why, run: vouchsafe run -- env {probe}")),
                ),
                (_, Some(found), Some(least)) if numbers(found) < numbers(least) => (
                    Finding::Incompatible,
                    Some(format!("{needed_by} asks for {least} or later. Upgrade {source}.")),
                ),
                _ => (Finding::Verified, None),
            };
            let runtime = probe.rsplit(' ').nth(1).unwrap_or(probe);
            probes.push(Probe {
                runtime: runtime.to_owned(),
                state,
                version,
                required,
                needed_by: needed_by.to_owned(),
                advice,
                operation_id,
            });
        }
        broker.log().commit()?;
        let any = |state| probes.iter().any(|probe| probe.state == state);
        let overall = match () {
            () if any(Finding::PrerequisiteBlocker) || any(Finding::Incompatible) => {
                Overall::Blocked
            }
            () if any(Finding::ProbeFailed) || probes.is_empty() => Overall::Unknown,
            () => Overall::AllVerified,
        };
        Ok(Self { evidence_id, overall, probes })
    }
}

fn capture(pattern: &str, text: &str) -> Option<String> {
    Some(clip(&Regex::new(pattern).ok()?.captures(text)?[1], 40))
}

fn numbers(version: &str) -> [u64; 3] {
    let mut parts = version.split('.').map(|part| part.parse().unwrap_or(0));
    [(); 3].map(|()| parts.next().unwrap_or(0))
}

impl fmt::Display for Check {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        row(to, "Evidence", [&self.evidence_id])?;
        let nothing =
            self.probes.is_empty().then(|| "no manifest that vouchsafe knows is here".to_owned());
        row(to, "Overall", [token(&self.overall)].into_iter().chain(nothing))?;
        self.probes.iter().try_for_each(
            |Probe { runtime, state, version, required, needed_by, advice, .. }| {
                let version = version.as_ref().map_or(String::new(), |it| format!(" {it}"));
                let required =
                    required.as_ref().map_or(String::new(), |it| format!(", at least {it}"));
                let finding = format!("{}{version} (for {needed_by}{required})", token(state));
                row(to, runtime, [&finding].into_iter().chain(advice))
            },
        )
    }
}

const MAX_MANIFEST: u64 = 1 << 20;

/// A file at the top of the workspace, for vouchsafe's own use. No model is shown it.
#[expect(clippy::disallowed_methods, reason = "reads what no model is shown")]
fn manifest(broker: &Broker, name: &str) -> Option<String> {
    let workspace = &broker.ground().workspace;
    let path = resolve(&workspace.join(name)).ok().filter(|it| workspace.contains(it))?;
    let file = Target::locate(&path).ok()?.open_file().ok()?;
    Some(as_text(&read_at_most(file, MAX_MANIFEST).unwrap_or_default()))
}

/// Whether a file tool can open the workspace. No model is shown what it holds.
pub fn probe_files(
    broker: &Console,
    by: Grantor,
    cancel: &Cancel,
) -> Result<Result<(), String>, JournalError> {
    let call = broker.order("check", "list .", &by, cancel);
    let listed = call.search(".").and_then(|permit| permit.list());
    let ended = listed.as_ref().map(drop).map_err(Refusal::to_string);
    call.finish_saying(listed.map(|_| String::new()))?;
    Ok(ended)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn least_versions_are_read_as_people_write_them() {
        let least = |program: &str, manifest: &str| {
            let runtime = RUNTIMES.iter().find(|it| it.probe.contains(program)).unwrap();
            capture(runtime.least.unwrap(), manifest)
        };
        for (program, manifest, expected) in [
            ("cargo", "[package]\nrust-version='1.80'", Some("1.80")),
            ("cargo", "# rust-version = \"1.80\"", None),
            ("python3", "requires-python = \">= 3.9, <4\"", Some("3.9")),
            ("node", "{\"engines\": {\n \"npm\": \">=9\", \"node\": \">=18.2\" }}", Some("18.2")),
            ("node", "{\"engines\": {\"node\": \"^22 || ^18\"}}", None),
            ("go v", "module x\n\ngo 1.22.1\n", Some("1.22.1")),
            ("cmake", "CMAKE_MINIMUM_REQUIRED(VERSION 3.16...3.30)", Some("3.16")),
        ] {
            assert_eq!(least(program, manifest).as_deref(), expected, "{manifest}");
        }
        assert!(numbers("3.9.18") < numbers("3.10") && numbers("1.80") == numbers("1.80.0"));
    }
}
