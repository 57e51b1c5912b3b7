//! Marketplaces. An index only says where plugins are: each is still shown and asked about.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use vouchsafe_broker::journal::Hash;
use vouchsafe_common::text::clip;

use super::manifest::{invalid, one_line_description, parse, parse_digest};
use crate::config::plugins::{Pin, Source, Store, Tree, read_pinned};
use crate::config::{Dirs, UsageError};
use crate::extensions::loaded::admit_name;

pub(super) const FILE: &str = "marketplace.toml";

#[derive(Deserialize)]
struct Fields {
    name: String,
    description: Option<String>,
    #[serde(default, alias = "plugins")]
    plugin: Vec<toml::Value>,
}

/// A misspelt `digest` must not go unchecked.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Listing {
    name: String,
    description: Option<String>,
    source: String,
    digest: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Marketplace {
    pub name: String,
    pub description: Option<String>,
    pub source: Source,
    pub plugins: Vec<Entry>,
    /// Why an entry, or the whole index, is left out.
    pub problems: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub name: String,
    pub marketplace: String,
    pub description: Option<String>,
    pub source: Source,
    pub digest: Option<Hash>,
    /// Its host, if it has one, is the marketplace's own.
    #[serde(skip)]
    pub(super) at_home: bool,
}

impl Marketplace {
    /// From the indexes as they were last fetched.
    pub fn all(dirs: &Dirs) -> Result<Vec<Self>, UsageError> {
        Self::in_store(&Store::new(dirs))
    }

    pub(super) fn in_store(store: &Store) -> Result<Vec<Self>, UsageError> {
        let read = |Pin { name, description, source, digest, .. }| {
            let tree = read_pinned(&store.copy(&digest));
            tree.and_then(|it| Self::parse(&it, &source).map_err(|it| it.0)).unwrap_or_else(|why| {
                let problems = vec![format!("{why}; refresh it")];
                Self { name, description, source, plugins: Vec::new(), problems }
            })
        };
        Ok(store.load()?.marketplaces.into_iter().map(read).collect())
    }

    /// A bad entry costs only itself.
    pub(super) fn parse(tree: &Tree, source: &Source) -> Result<Self, UsageError> {
        let Fields { name, description, plugin } = parse(tree, FILE)?;
        let mut market = Self {
            name: admit_name(&name).map_err(|why| invalid(FILE, &why))?,
            description: one_line_description(description).map_err(|why| invalid(FILE, &why))?,
            source: source.clone(),
            plugins: Vec::new(),
            problems: Vec::new(),
        };
        let mut names = HashSet::new();
        for (index, value) in plugin.into_iter().enumerate() {
            let why = match market.entry(value) {
                Ok(entry) if names.insert(entry.name.clone()) => {
                    market.plugins.push(entry);
                    continue;
                }
                Ok(entry) => format!("{} is listed already", entry.name),
                Err(why) => clip(&why, 400),
            };
            market.problems.push(format!("entry {}: {why}", index + 1));
        }
        Ok(market)
    }

    fn entry(&self, value: toml::Value) -> Result<Entry, String> {
        let Listing { name, description, source, digest } =
            value.try_into().map_err(|error| error.message().to_owned())?;
        let source = self.source.listed(source.trim()).map_err(|why| why.0)?;
        Ok(Entry {
            name: admit_name(&name)?,
            marketplace: self.name.clone(),
            description: one_line_description(description)?,
            digest: digest.as_deref().map(parse_digest).transpose()?,
            at_home: source.host() == self.source.host(),
            source,
        })
    }
}

/// The entries whose name or description has every word of `query`.
pub fn search(markets: Vec<Marketplace>, query: &str) -> Vec<Entry> {
    let query = query.to_lowercase();
    let fits = |it: &Entry| {
        let description = it.description.as_deref().unwrap_or_default().to_lowercase();
        let text = format!("{}@{} {description}", it.name, it.marketplace);
        query.split_whitespace().all(|word| text.contains(word))
    };
    markets.into_iter().flat_map(|it| it.plugins).filter(fits).collect()
}

/// `NAME` or `NAME@MARKET`. A name that two marketplaces list is never guessed at.
pub(super) fn find(markets: Vec<Marketplace>, wanted: &str) -> Result<Entry, UsageError> {
    let full = |it: &Entry| format!("{}@{}", it.name, it.marketplace);
    let fits = |it: &Entry| [&it.name, &full(it)].iter().any(|it| it.eq_ignore_ascii_case(wanted));
    let mut found: Vec<_> = markets.into_iter().flat_map(|it| it.plugins).filter(fits).collect();
    let wanted = clip(wanted, 200);
    match found.len() {
        1 => Ok(found.remove(0)),
        0 => Err(UsageError(format!(
            "No marketplace lists {wanted}. If it is a folder, write ./{wanted}"
        ))),
        _ => {
            let names: Vec<_> = found.iter().map(full).collect();
            Err(UsageError(format!("Say which you mean: {}", names.join(" or "))))
        }
    }
}
