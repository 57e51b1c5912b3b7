//! Plugins: bundles of servers, skills, hooks, agents and help pages. Each installed copy that
//! still matches its pin is a definition directory.

mod download;
mod manifest;
pub mod market;
mod orders;
mod review;

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use vouchsafe_broker::journal::Hash;
use vouchsafe_broker::{Broker, DefinitionDir, JournalError, Origin};
use vouchsafe_policy::{Decision, LayerKind, Source};

pub use self::manifest::parse_digest;
pub(crate) use self::orders::Clerk;
pub use self::orders::{Fetch, Switch, Wanted};
pub use self::review::Review;
use super::{Kind, Loaded, Problem, hooks};
use crate::config::Dirs;
use crate::config::plugins::{Pin, Store, read_pinned, stamp};
use crate::extensions::DefinitionFile;

const MAX_PAGE: usize = 64 << 10;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Plugin {
    #[serde(flatten)]
    pub pin: Pin,
    pub state: State,
    /// Why it is altered or denied.
    pub why: Option<String>,
    pub path: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Loaded,
    Disabled,
    Altered,
    Denied,
}

/// A help page. It is shown as `PLUGIN/TOPIC`, and never reaches the model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Page {
    pub plugin: String,
    pub topic: String,
    pub text: String,
}

/// What one session knows of the installed plugins.
#[derive(Default)]
pub(super) struct Plugins {
    all: Loaded<Plugin>,
    pub definition_dirs: Vec<DefinitionDir>,
    /// Why a before-hook is missing that the person did not turn off.
    pub missed_hook: Option<Problem>,
    help: Vec<Page>,
    checked: HashMap<Hash, Checked>,
}

struct Checked {
    stamp: Option<Hash>,
    help: Result<Vec<Page>, String>,
}

impl Plugins {
    /// A copy is read whole the first time, and afterwards only when one of its files has changed.
    pub fn refresh(&mut self, dirs: &Dirs, broker: &Broker) -> Result<(), JournalError> {
        let store = Store::new(dirs);
        let mut earlier = std::mem::take(self).checked;
        let pins = store.load().map(|it| it.plugins).unwrap_or_else(|why| {
            let path = store.list().to_string_lossy().into_owned();
            // In fixed words, since the model may be told.
            let missed = "The list of plugins is damaged, and one may hold calls back with a hook. \
                          `plugins` says how to mend it";
            self.missed_hook = Some(Problem { path, why: missed.to_owned() });
            self.all.problems.push(Problem { path: "The list of plugins".to_owned(), why: why.0 });
            Vec::new()
        });
        for pin in pins {
            let origin = Origin::Plugin(pin.name.clone());
            let definition_dir = DefinitionDir { origin, root: store.copy(&pin.digest) };
            let path = definition_dir.root.to_string();
            let (state, why) = match download::denial(broker, &pin.name) {
                _ if !pin.enabled => (State::Disabled, None),
                Some(Decision { rule, source, .. }) => {
                    // As for a person's own hook, a project's policy cannot lift what it blocks.
                    let by_project =
                        matches!(source, Source::Policy { layer: LayerKind::Project, .. });
                    let may_block = || {
                        read_pinned(&definition_dir.root).is_err()
                            || hooks::can_block(&definition_dir, broker)
                    };
                    if by_project && pin.can_block.unwrap_or_else(may_block) {
                        self.miss(&pin, &path, "the project's policy denies it");
                    }
                    (State::Denied, Some(format!("rule `{rule}` in the {source} forbids it")))
                }
                None => {
                    let checked =
                        check(earlier.remove(&pin.digest), &pin, &definition_dir, broker)?;
                    let help = checked.help.clone();
                    self.checked.insert(pin.digest, checked);
                    match help {
                        Ok(help) => {
                            self.help.extend(help);
                            self.definition_dirs.push(definition_dir);
                            (State::Loaded, None)
                        }
                        Err(why) => {
                            if pin.can_block != Some(false) {
                                self.miss(
                                    &pin,
                                    &path,
                                    "its copy was altered, which `plugins update` puts right",
                                );
                            }
                            (State::Altered, Some(why))
                        }
                    }
                }
            };
            self.all.items.push(Plugin { pin, state, why, path });
        }
        Ok(())
    }

    /// In fixed words, since the model may be told.
    fn miss(&mut self, Pin { name, .. }: &Pin, path: &str, why: &str) {
        let why = format!(
            "Plugin {name} may hold calls back with a hook, and is not loaded: {why}. `plugins \
             disable {name}` goes on without it"
        );
        self.missed_hook.get_or_insert(Problem { path: path.to_owned(), why });
    }

    pub fn report(&self) -> (Loaded<Plugin>, Vec<Page>) {
        (self.all.clone(), self.help.clone())
    }

    /// An altered copy is not among them, as it has a record to say so.
    pub fn warnings(&self) -> BTreeSet<String> {
        let denied = self.all.items.iter().filter(|it| it.state == State::Denied).map(|it| {
            format!(
                "plugin {} is not loaded: {}",
                it.pin.name,
                it.why.as_deref().unwrap_or_default()
            )
        });
        let problems = self.all.problems.iter().map(|it| format!("no plugin is loaded: {it}"));
        denied.chain(problems).collect()
    }

    pub fn doubt(&mut self) {
        self.checked.values_mut().for_each(|it| it.stamp = None);
    }
}

fn check(
    earlier: Option<Checked>,
    pin: &Pin,
    definition_dir: &DefinitionDir,
    broker: &Broker,
) -> Result<Checked, JournalError> {
    let stamp = stamp(&definition_dir.root);
    let matched = earlier.as_ref().map(|it| it.help.is_ok());
    if let Some(same) = earlier.filter(|it| stamp.is_some() && it.stamp == stamp) {
        return Ok(same);
    }
    let help = read_pinned(&definition_dir.root).map(|_| pages(definition_dir, broker).items);
    if matched != Some(help.is_ok()) {
        download::note_pin(broker, pin, help.is_ok())?;
    }
    Ok(Checked { stamp, help })
}

fn pages(definition_dir: &DefinitionDir, broker: &Broker) -> Loaded<Page> {
    let Origin::Plugin(plugin) = &definition_dir.origin else { return Loaded::default() };
    let parse = |file: &DefinitionFile, text: &str| {
        let topic = file.path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase();
        let page = Page { plugin: plugin.clone(), topic, text: text.to_owned() };
        let long = || format!("a help page has at most {} KiB", MAX_PAGE >> 10);
        vec![Some(page).filter(|_| text.len() <= MAX_PAGE).ok_or_else(long)]
    };
    let files = Kind::Help.files(std::slice::from_ref(definition_dir), broker);
    Loaded::from_files(&files, parse, |page| &page.topic)
}

impl Page {
    /// No built-in topic or command has a `/` inside its name.
    pub fn name(&self) -> String {
        format!("{}/{}", self.plugin, self.topic)
    }
}
