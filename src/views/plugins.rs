//! `plugins`: what is installed, and what the marketplaces list.

use std::fmt;

use serde::Serialize;
use vouchsafe_common::text::count;

use super::{left_out, row, token};
use crate::extensions::plugins::Plugin;
use crate::extensions::plugins::market::{Entry, Marketplace};
use crate::extensions::{Loaded, Problem};

#[derive(Serialize)]
pub struct Plugins {
    pub plugins: Vec<Plugin>,
    pub problems: Vec<Problem>,
}

#[derive(Serialize)]
pub struct Marketplaces {
    pub marketplaces: Vec<Marketplace>,
}

#[derive(Serialize)]
pub struct Matches {
    pub matches: Vec<Entry>,
}

impl From<Loaded<Plugin>> for Plugins {
    fn from(Loaded { items, problems }: Loaded<Plugin>) -> Self {
        Self { plugins: items, problems }
    }
}

impl fmt::Display for Plugins {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.plugins.is_empty() {
            writeln!(
                to,
                "No plugins. `plugins install` takes a folder, a git URL or a listed name."
            )?;
        }
        for Plugin { pin, state, why, .. } in &self.plugins {
            let why: String = why.iter().map(|it| format!(": {it}")).collect();
            let lines = [
                Some(format!("{}{why}", token(state))),
                pin.description.clone(),
                pin.version.as_ref().map(|it| format!("version {it}")),
                Some(format!("from {}", pin.source)),
                pin.marketplace.as_ref().map(|it| format!("listed by {it}")),
                pin.commit.as_ref().map(|it| format!("commit {it}")),
                Some(format!("digest {}", pin.digest)),
            ];
            row(to, &pin.name, lines.into_iter().flatten())?;
        }
        left_out(to, &self.problems)
    }
}

impl fmt::Display for Marketplaces {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.marketplaces.is_empty() {
            writeln!(
                to,
                "No marketplaces. `plugins marketplace add` takes a git URL or a folder."
            )?;
        }
        for Marketplace { name, description, source, plugins, problems } in &self.marketplaces {
            let first = format!("{} from {source}", count(plugins.len(), "plugin"));
            let problems = problems.iter().take(20).map(|it| format!("left out: {it}"));
            row(to, name, [first].into_iter().chain(description.clone()).chain(problems))?;
        }
        Ok(())
    }
}

impl fmt::Display for Matches {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.matches.is_empty() {
            writeln!(to, "No marketplace lists such a plugin.")?;
        }
        for Entry { name, marketplace, description, source, digest, .. } in &self.matches {
            let digest = digest.map(|it| format!("digest {it}"));
            let lines = description.clone().into_iter().chain([format!("from {source}")]);
            row(to, &format!("{name}@{marketplace}"), lines.chain(digest))?;
        }
        Ok(())
    }
}
