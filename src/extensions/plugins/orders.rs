//! What a person can order: the same steps serve `/plugins` and `vouchsafe plugins`.

use serde::{Deserialize, Serialize};
use vouchsafe_broker::journal::Hash;
use vouchsafe_broker::{Console, DefinitionDir, Grantor, JournalError, Origin, Refusal};
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::text::{clip, count};
use vouchsafe_policy::AbsPath;

use super::Review;
use super::download::{Download, Wish, change_plugins};
use super::manifest::Manifest;
use super::market::{self, Entry, Marketplace};
use crate::config::UsageError;
use crate::config::plugins::{Fetched, Installed, Pin, Source, Store, put, read_pinned};
use crate::extensions::hooks;
use crate::history::{PluginChange, Status};

/// An order that fetches, and so takes its turn with other work. With no name, it is for all.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fetch {
    Install(Wanted),
    Update(Option<String>),
    AddMarketplace(Source),
    RefreshMarketplace(Option<String>),
}

/// An order that is carried out at once, during a turn too.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Switch {
    Enable(String),
    Disable(String),
    Remove(String),
    RemoveMarketplace(String),
    /// Checks every copy against its pin again.
    Reload,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Wanted {
    Source(Source),
    /// `NAME` or `NAME@MARKET`.
    Listed(String),
}

impl Wanted {
    /// A bare word is a marketplace's name for a plugin, whatever folders a repository has.
    pub fn written(text: &str, from: &AbsPath, home: &AbsPath) -> Result<Self, UsageError> {
        let word = text.chars().all(|it| it.is_ascii_alphanumeric() || "-_.@".contains(it));
        if word && text.starts_with(char::is_alphanumeric) {
            return Ok(Self::Listed(text.to_owned()));
        }
        Source::written(text, from, home).map(Self::Source)
    }
}

/// Carries out one person's orders.
pub(crate) struct Clerk<'a> {
    pub broker: &'a Console,
    pub store: Store,
    pub by: &'a Grantor,
    /// The flag that says yes in advance, and the one digest that it says yes to, if any.
    pub consent: Option<(&'a Grantor, Option<Hash>)>,
    /// Is shown each plugin before it is asked about.
    pub show: &'a dyn Fn(&Review),
}

/// Where one plugin is to come from, and what is expected of it.
struct Lead {
    source: Source,
    name: Option<String>,
    entry: Option<Entry>,
}

impl From<Entry> for Lead {
    fn from(entry: Entry) -> Self {
        Self { source: entry.source.clone(), name: Some(entry.name.clone()), entry: Some(entry) }
    }
}

impl<'a> Clerk<'a> {
    pub fn new(broker: &'a Console, store: Store, by: &'a Grantor) -> Self {
        Self { broker, store, by, consent: None, show: &|_| {} }
    }

    pub fn switch(&self, order: &Switch) -> Result<(), Refusal> {
        let (change, name) = match order {
            Switch::Enable(name) => (PluginChange::Enabled, name),
            Switch::Disable(name) => (PluginChange::Disabled, name),
            Switch::Remove(name) => (PluginChange::Removed, name),
            Switch::RemoveMarketplace(name) => (PluginChange::MarketplaceRemoved, name),
            Switch::Reload => return Ok(()),
        };
        change_plugins(self.broker, &self.store, None, self.by, |installed| {
            let (pins, what) = match change {
                PluginChange::MarketplaceRemoved => (&mut installed.marketplaces, "marketplace"),
                _ => (&mut installed.plugins, "plugin"),
            };
            let at = position(pins, what, name)?;
            pins[at].enabled = change == PluginChange::Enabled;
            let stays = matches!(change, PluginChange::Enabled | PluginChange::Disabled);
            Ok((change, if stays { pins[at].clone() } else { pins.remove(at) }))
        })
    }

    /// Gives how each errand ended. One that fails does not stop the next.
    pub fn fetch(&self, order: &Fetch, cancel: &Cancel) -> Result<Vec<(Status, String)>, Refusal> {
        let Installed { plugins, marketplaces } = self.store.load()?;
        let mut ended = Vec::new();
        let mut run = |summary: String, work: &dyn Fn(&Download<'_>) -> Result<String, Refusal>| {
            if !cancel.is_cancelled() {
                ended
                    .push(Download::run(self.broker, summary, &self.store, self.by, cancel, work)?);
            }
            Ok::<_, JournalError>(())
        };
        match order {
            Fetch::Install(Wanted::Source(source)) => {
                let lead = Lead { source: source.clone(), name: None, entry: None };
                run(format!("install {source}"), &|download| self.install(download, &lead))?;
            }
            Fetch::Install(Wanted::Listed(name)) => {
                let lead = market::find(Marketplace::in_store(&self.store)?, name)?.into();
                run(format!("install {name}"), &|download| self.install(download, &lead))?;
            }
            Fetch::Update(None) if plugins.is_empty() => {
                run("update".to_owned(), &|_| Ok("No plugin is installed.".to_owned()))?;
            }
            Fetch::RefreshMarketplace(None) if marketplaces.is_empty() => {
                let none = "No marketplace has been added.";
                run("marketplace refresh".to_owned(), &|_| Ok(none.to_owned()))?;
            }
            Fetch::Update(name) => {
                for pin in chosen(&plugins, "plugin", name)? {
                    let update =
                        |download: &Download<'_>| self.install(download, &self.lead_to(pin)?);
                    run(format!("update {}", pin.name), &update)?;
                }
            }
            Fetch::AddMarketplace(source) => {
                run(format!("marketplace add {source}"), &|it| self.index(it, source, None))?;
            }
            Fetch::RefreshMarketplace(name) => {
                for Pin { name, source, .. } in chosen(&marketplaces, "marketplace", name)? {
                    let refresh =
                        |download: &Download<'_>| self.index(download, source, Some(name));
                    run(format!("marketplace refresh {name}"), &refresh)?;
                }
            }
        }
        Ok(ended)
    }

    /// The entry that its marketplace has for it now, or else where it came from.
    fn lead_to(&self, pin: &Pin) -> Result<Lead, UsageError> {
        let mut markets = Marketplace::in_store(&self.store)?;
        markets.retain(|it| Some(&it.name) == pin.marketplace.as_ref());
        let Some(market) = markets.first().map(|it| it.name.clone()) else {
            return Ok(Lead {
                source: pin.source.clone(),
                name: Some(pin.name.clone()),
                entry: None,
            });
        };
        let gone = |_| UsageError(format!("Marketplace {market} no longer lists {}.", pin.name));
        let mut entry = market::find(markets, &pin.name).map_err(gone)?;
        entry.at_home |= entry.source.host() == pin.source.host();
        Ok(entry.into())
    }

    fn install(&self, download: &Download<'_>, lead: &Lead) -> Result<String, Refusal> {
        let (Self { broker, store, .. }, Lead { source, entry, .. }) = (self, lead);
        let named = entry.as_ref().is_none_or(|it| it.at_home);
        let Fetched { tree, commit } = download.fetch(Wish { source, only: None, named })?;
        let manifest = Manifest::of(&tree)?;
        let digest = tree.digest();
        let name = &manifest.name;
        let refuse = |why: String| Err(Refusal::Failed(format!("Nothing was installed: {why}.")));
        if let Some(expected) = lead.name.as_ref().filter(|it| *it != name) {
            return refuse(format!("{source} calls itself {name}, and not {expected}"));
        }
        if let Some(listed) = entry.as_ref().and_then(|it| it.digest).filter(|it| *it != digest) {
            return refuse(format!(
                "its digest is {digest}, and its marketplace lists {listed}. Refresh the marketplace"
            ));
        }
        if let Some(given) = self.consent.and_then(|(_, it)| it).filter(|it| *it != digest) {
            return refuse(format!("its digest is {digest}, and --digest allows only {given}"));
        }
        let marketplace = entry.as_ref().map(|it| it.marketplace.clone());
        let old = store.load()?.plugins.into_iter().find(|it| it.name == *name);
        if let Some(old) = &old {
            let same_market = marketplace.is_some() && marketplace == old.marketplace;
            if !same_market && !old.source.is_beside(source) {
                return refuse(format!("{name} is installed from {}. Remove it first", old.source));
            }
            // The same files from another ref are a change too, as updates follow the ref.
            let same = old.digest == digest && old.source == *source;
            if same && read_pinned(&store.copy(&digest)).is_ok() {
                return Ok(format!("Plugin {name} is up to date."));
            }
        }
        let staged = store.stage(&tree).map_err(|why| source.unusable(why))?;
        let definition_dir = DefinitionDir {
            origin: Origin::Plugin(name.clone()),
            root: staged.scratch.root.clone(),
        };
        let pin = Pin {
            name: name.clone(),
            version: manifest.version.clone(),
            description: manifest.description.clone(),
            source: source.clone(),
            commit,
            marketplace,
            digest,
            enabled: old.as_ref().is_none_or(|it| it.enabled),
            can_block: Some(hooks::can_block(&definition_dir, broker)),
        };
        let mut review = Review::of(pin.clone(), &manifest, &tree, &definition_dir, broker)?;
        if let Some(old) = &old {
            review = review.against(old, &tree, store, broker);
        }
        (self.show)(&review);
        let consent = self.consent.map(|(flag, _)| flag);
        download.install(staged, pin, review.to_string(), consent, old.as_ref())?;
        Ok(String::new())
    }

    fn index(
        &self,
        download: &Download<'_>,
        source: &Source,
        expected: Option<&str>,
    ) -> Result<String, Refusal> {
        let wish = Wish { source, only: Some(market::FILE), named: true };
        let Fetched { tree, commit } = download.fetch(wish)?;
        let Marketplace { name, description, plugins, problems, .. } =
            Marketplace::parse(&tree, source)?;
        if let Some(expected) = expected.filter(|it| *it != name) {
            let why = format!("{expected} now calls itself {name}. Remove it, and add it again.");
            return Err(Refusal::Failed(why));
        }
        let staged = self.store.stage(&tree).map_err(|why| source.unusable(why))?;
        let source = source.clone();
        let digest = staged.digest;
        let enabled = true;
        let (version, marketplace, can_block) = Default::default();
        let pin = Pin {
            name,
            version,
            description,
            source,
            commit,
            marketplace,
            digest,
            enabled,
            can_block,
        };
        change_plugins(self.broker, &self.store, Some(staged), self.by, |installed| {
            let change = match installed.marketplaces.iter().find(|it| it.name == pin.name) {
                None => PluginChange::MarketplaceAdded,
                Some(old) if old.source.is_beside(&pin.source) => {
                    PluginChange::MarketplaceRefreshed
                }
                Some(Pin { name, source, .. }) => {
                    return Err(UsageError(format!(
                        "{source} has the name {name}. Remove it first."
                    )));
                }
            };
            put(&mut installed.marketplaces, pin.clone()).map(|()| (change, pin))
        })?;
        let left_out = problems.first().map(|it| format!(" {} left out, as {it}", problems.len()));
        Ok(format!("It lists {}.{}", count(plugins.len(), "plugin"), left_out.unwrap_or_default()))
    }
}

fn position(pins: &[Pin], what: &str, name: &str) -> Result<usize, UsageError> {
    let found = pins.iter().position(|it| it.name.eq_ignore_ascii_case(name));
    found.ok_or_else(|| UsageError(format!("There is no {what} named {}.", clip(name, 64))))
}

fn chosen<'p>(pins: &'p [Pin], what: &str, name: &Option<String>) -> Result<&'p [Pin], UsageError> {
    match name {
        Some(name) => position(pins, what, name).map(|at| &pins[at..=at]),
        None => Ok(pins),
    }
}
