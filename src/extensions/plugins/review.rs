//! All that a plugin asks for, read from the very copy that would be installed, by the same code
//! that would load it.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;

use serde::Serialize;
use vouchsafe_broker::{Broker, DefinitionDir, Origin};
use vouchsafe_common::text::{clip, count, row, some_of, unified_diff};
use vouchsafe_policy::{AbsPath, Verdict, is_secret};

use super::manifest::{self, Manifest};
use super::{Page, pages};
use crate::config::UsageError;
use crate::config::plugins::{Pin, Store, Tree, read_pinned};
use crate::extensions::inventory::{self, Item};

const MAX_LISTED: usize = 40;
/// Stands for the copy's own folder, whose path is not settled until it is installed.
const HERE: &str = "(its folder)";

/// What other agents would act on, and why nothing here does.
const IGNORED: [(&str, &str); 7] = [
    ("commands/", "no plugin adds a command"),
    ("hooks/hooks.json", "hooks go in hooks.toml"),
    (".claude-plugin/", "the manifest is plugin.toml"),
    ("agents.md", "no plugin adds instructions"),
    ("claude.md", "no plugin adds instructions"),
    ("policy.toml", "no plugin changes policy"),
    ("config.toml", "no plugin changes settings"),
];

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Review {
    #[serde(flatten)]
    pub pin: Pin,
    pub files: usize,
    pub bytes: u64,
    pub asks: Vec<Item>,
    /// Those of all its programs.
    pub grants: BTreeSet<String>,
    /// Programs that a rule denies, and files that look like secrets.
    pub cautions: Vec<String>,
    pub help: Vec<String>,
    pub ignored: Vec<String>,
    pub replaces: Option<Difference>,
}

/// From the version that is installed.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Difference {
    #[serde(flatten)]
    pub pin: Pin,
    /// Each file that is added, changed or removed. `None` if the old copy was altered.
    pub files: Option<Vec<String>>,
    /// The lines of `asks` that come and go, after `+` and `-`.
    pub asks: Vec<String>,
}

impl Review {
    pub(super) fn of(
        pin: Pin,
        manifest: &Manifest,
        tree: &Tree,
        definition_dir: &DefinitionDir,
        broker: &Broker,
    ) -> Result<Self, UsageError> {
        let root = &definition_dir.root;
        let asks = inventory::in_definition_dir(definition_dir, broker);
        let help = pages(definition_dir, broker);
        // What cannot be shown now must not come to life later.
        if let Some(problem) = asks.problems.iter().chain(&help.problems).next() {
            let path = vouchsafe_common::paths::shown(root, problem.path.as_ref());
            let said = format!("{path}: {}", problem.why);
            return Err(manifest::invalid(&pin.name, &said));
        }
        let cautions = denials(definition_dir, broker)?.into_iter().chain(secrets(tree)).collect();
        let asks = relative(asks.items, root);
        let grants = asks.iter().flat_map(|it| &it.definition).filter(|it| it.name == "grant");
        let grants = grants.map(|it| it.value.trim().to_owned()).collect();
        let holds = |name: &str| tree.paths().any(|it| it.to_lowercase().starts_with(name));
        let files = IGNORED.iter().filter(|(name, _)| holds(name));
        let files = files.map(|(name, why)| format!("{name}: {why}"));
        let keys = manifest.ignored.keys().take(MAX_LISTED);
        let keys = keys.map(|key| format!("`{}` in {}", clip(key, 64), manifest::FILE));
        Ok(Self {
            files: tree.paths().len(),
            bytes: tree.size(),
            asks,
            grants,
            cautions,
            help: help.items.iter().map(Page::name).collect(),
            ignored: files.chain(keys).collect(),
            replaces: None,
            pin,
        })
    }

    pub(super) fn against(self, old: &Pin, new: &Tree, store: &Store, broker: &Broker) -> Self {
        let definition_dir = DefinitionDir {
            origin: Origin::Plugin(old.name.clone()),
            root: store.copy(&old.digest),
        };
        let mut difference = Difference { pin: old.clone(), files: None, asks: Vec::new() };
        if let Ok(old) = read_pinned(&definition_dir.root) {
            let paths: BTreeSet<_> = old.paths().chain(new.paths()).collect();
            let changed =
                paths.into_iter().filter_map(|path| match (old.get(path), new.get(path)) {
                    (None, _) => Some(format!("added {path}")),
                    (_, None) => Some(format!("removed {path}")),
                    (old, new) => (old != new).then(|| format!("changed {path}")),
                });
            difference.files = Some(changed.collect());
            let before = relative(
                inventory::in_definition_dir(&definition_dir, broker).items,
                &definition_dir.root,
            );
            let diff = unified_diff(&lines(&before), &lines(&self.asks));
            let moved = diff.lines().filter(|it| it.starts_with(['+', '-']));
            difference.asks = moved.map(|it| format!("{} {}", &it[..1], &it[1..])).collect();
        }
        Self { replaces: Some(difference), ..self }
    }
}

/// A program that could never start is an error: as a before-hook it would hold every call back.
fn denials(definition_dir: &DefinitionDir, broker: &Broker) -> Result<Vec<String>, UsageError> {
    let mut denials = Vec::new();
    for (id, prospect) in inventory::prospects(definition_dir, broker) {
        let decision = prospect.map_err(|why| {
            let why = why.replace(definition_dir.root.as_str(), HERE);
            manifest::invalid(&format!("{id} could not start, so nothing was installed"), &why)
        })?;
        if decision.verdict == Verdict::Deny {
            denials.push(format!("rule `{}` ({}) denies {id}", decision.rule, decision.source));
        }
    }
    Ok(denials)
}

/// A folder can hold a person's own `.env`, and nothing masks it in the copy.
fn secrets(tree: &Tree) -> Option<String> {
    let secret = tree.paths().filter(|it| is_secret(&Path::new("/").join(it)));
    let names = some_of(secret.map(str::to_owned))?;
    Some(format!("the plugin can read what may be a secret of yours: {names}"))
}

fn relative(mut items: Vec<Item>, root: &AbsPath) -> Vec<Item> {
    let values = items.iter_mut().flat_map(|it| &mut it.definition).map(|it| &mut it.value);
    values.for_each(|value| *value = value.replace(root.as_str(), HERE));
    items
}

fn lines(items: &[Item]) -> String {
    let of = |item: &Item| {
        let line =
            |it| format!("{} {}\n", item.id, vouchsafe_common::text::Inert::line(&format!("{it}")));
        item.definition.iter().map(line).collect::<String>()
    };
    items.iter().map(of).collect()
}

impl fmt::Display for Review {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Pin { name, version, description, source, commit, marketplace, digest, .. } = &self.pin;
        let title = format!("{name} {}", version.as_deref().unwrap_or_default());
        row(to, "Plugin", [title.trim_end()].into_iter().chain(description.as_deref()))?;
        let commit = commit.iter().map(|it| format!("commit {it}"));
        let listed = marketplace.iter().map(|it| format!("listed by {it}"));
        row(to, "From", [source.to_string()].into_iter().chain(commit).chain(listed))?;
        row(to, "Digest", [digest])?;
        let size = format!("{}, {} KiB", count(self.files, "file"), self.bytes.div_ceil(1 << 10));
        row(to, "Size", [size])?;
        if self.asks.is_empty() {
            row(to, "Asks for", ["nothing"])?;
        }
        for Item { id, definition, .. } in &self.asks {
            row(to, id, definition)?;
        }
        row(to, "Help pages", &self.help)?;
        row(to, "Ignored", &self.ignored)?;
        if let Some(difference) = &self.replaces {
            write!(to, "{difference}")?;
        }
        // These come last, so that no length of descriptions scrolls them out of sight.
        let by_path = |it: &String| it.starts_with("read:") || it.starts_with("write:");
        let relative = "A relative path in a grant starts at whichever workspace is open.";
        let relative = self.grants.iter().any(by_path).then_some(relative);
        row(to, "All its grants", self.grants.iter().map(String::as_str).chain(relative))?;
        if self.cautions.is_empty() { Ok(()) } else { row(to, "Take care", &self.cautions) }
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { pin, files, asks } = self;
        let digest = pin.digest.to_string();
        let from = format!("from {}", pin.source);
        row(to, "Replaces", pin.version.iter().chain([&digest, &from]))?;
        let Some(files) = files else {
            return row(to, "Differences", ["unknown: the installed copy was altered"]);
        };
        let more = files.len().checked_sub(MAX_LISTED + 1).map(|it| format!("and {} more", it + 1));
        row(to, "Files that differ", files.iter().take(MAX_LISTED).chain(&more))?;
        row(to, "Asks that differ", asks)
    }
}
