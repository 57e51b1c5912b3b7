//! From a definition to the extension process that the broker judges.

use std::collections::BTreeMap;

use serde_json::json;
use vouchsafe_broker::journal::Hash;
use vouchsafe_broker::{ExtensionProcess, Origin, parse_url};
use vouchsafe_common::text::shell_quote;
use vouchsafe_policy::{AbsPath, Subject};
use vouchsafe_sandbox::Access;

use super::definition::{Definition, Place, fill};
use crate::mcp_client::ToolFilter;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Recipe {
    pub process: ExtensionProcess,
    /// With its variables filled in.
    pub place: Place,
}

impl Definition {
    pub(super) fn digest(&self) -> String {
        let mut said = vec![
            json!(self.name),
            json!(self.definition_dir.root),
            json!(self.place),
            json!(self.grants),
        ];
        said.extend((self.filter != ToolFilter::default()).then(|| json!(self.filter)));
        Hash::of(json!(said).to_string().as_bytes()).to_string()
    }

    /// What a trust rule must name.
    pub(super) fn subject(&self) -> Subject {
        Subject::Extension(match self.definition_dir.origin {
            Origin::User => self.name.clone(),
            _ => format!("{}@{}", self.name, &self.digest()[..32]),
        })
    }

    /// The place that `${name}` stands for, if it is one that needs no grant.
    fn known(&self, name: &str, [workspace, home]: [&AbsPath; 2]) -> Option<String> {
        let plugin = matches!(self.definition_dir.origin, Origin::Plugin(_));
        match name {
            "workspaceFolder" | "CLAUDE_PROJECT_DIR" => Some(workspace.to_string()),
            "HOME" | "userHome" => Some(home.to_string()),
            "PLUGIN_ROOT" | "CLAUDE_PLUGIN_ROOT" if plugin => {
                Some(self.definition_dir.root.to_string())
            }
            _ => None,
        }
    }

    /// Its directory, variables and headers. People keep tokens in their own files, and paste views.
    pub fn settings(&self) -> Vec<String> {
        let (named, cwd) = match &self.place {
            Place::Local { env, cwd, .. } => (env, cwd.as_ref()),
            Place::Remote { headers, .. } => (headers, None),
        };
        let shown = |(name, value): (&String, &String)| match self.definition_dir.origin {
            Origin::User => format!("{name}=…"),
            _ => format!("{name}={}", shell_quote(value)),
        };
        cwd.map(|it| format!("in {}", shell_quote(it)))
            .into_iter()
            .chain(named.iter().map(shown))
            .collect()
    }

    /// Its command line or address, as written.
    pub fn target(&self) -> String {
        match &self.place {
            Place::Remote { url, .. } if self.definition_dir.origin != Origin::User => url.clone(),
            place => place.in_short(),
        }
    }

    /// Those that it declares, and one for each variable that it names.
    pub fn all_grants(&self) -> Vec<String> {
        let variables = self.place.variables().into_iter();
        let anywhere = [&self.definition_dir.root; 2];
        let granted = variables.filter(|it| self.known(it, anywhere).is_none());
        let mut grants = self.grants.clone();
        grants.extend(granted.map(|it| format!("env:{it}")).filter(|it| !self.grants.contains(it)));
        grants
    }

    /// Its grants, and the host that a `url` adds to them.
    pub fn asks(&self) -> Vec<String> {
        let mut asks = self.all_grants();
        if let Place::Remote { url, .. } = &self.place {
            let host = parse_url(None, url)
                .map(|(_, host)| host)
                .map_err(|why| why.to_string())
                .ok()
                .filter(|_| !url.contains("${"));
            asks.push(host.map_or(format!("the host of {url}"), |it| format!("net:{it}")));
        }
        asks
    }

    /// As it would start, whatever its variables hold by then.
    pub fn foreseen(&self, places: [&AbsPath; 2]) -> Result<ExtensionProcess, String> {
        let mut settled = Self { grants: self.all_grants(), ..self.clone() };
        if let Place::Remote { url, .. } = &mut settled.place
            && url.contains("${")
        {
            "https://unknown.invalid".clone_into(url);
        }
        settled.recipe(places, |_| Some("unknown".to_owned())).map(|it| it.process)
    }

    /// `places` are the workspace and the home directory.
    pub(super) fn recipe(
        &self,
        places: [&AbsPath; 2],
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Recipe, String> {
        let place = self.place.filled(&mut |it| self.known(it, places).or_else(|| variable(it)))?;
        let mut process =
            ExtensionProcess::new(&self.name, self.definition_dir.origin.clone(), Vec::new());
        let grants = self.all_grants();
        let grants = grants.iter().map(|it| fill(it, &mut |name| self.known(name, places)));
        let unknown = "a grant can name no variable but ${workspaceFolder} and ${HOME}";
        process.grants = grants.collect::<Result<_, _>>().or(Err(unknown))?;
        process
            .terms
            .push(format!("MCP server {}, from {}", self.name, self.definition_dir.origin));
        match (&self.place, &place) {
            (Place::Local { env: written, .. }, Place::Local { argv, env, cwd }) => {
                process.argv.clone_from(argv);
                process.env = written.clone();
                process.filled = env.clone();
                if let Some(cwd) = cwd {
                    let to = shell_quote(&places[0].expand(cwd, places[1]).to_string_lossy());
                    let line = format!("cd {to} && {}", place.in_short());
                    process.argv = vec!["bash".to_owned(), "-c".to_owned(), line];
                }
                if let Origin::Plugin(_) = self.definition_dir.origin {
                    process.directory = Some((self.definition_dir.root.clone(), Access::ReadOnly));
                }
            }
            (Place::Remote { url: written, headers }, Place::Remote { url, .. }) => {
                let host = parse_url(None, url)
                    .map(|(_, host)| host)
                    .map_err(|why| why.to_string())
                    .map_err(|why| format!("its url is refused. {why}"))?;
                process.grants.push(format!("net:{host}"));
                process.terms.extend(terms(written, headers));
            }
            _ => unreachable!("filling keeps the kind of place"),
        }
        Ok(Recipe { process, place })
    }
}

fn terms<'a>(
    url: &str,
    headers: &'a BTreeMap<String, String>,
) -> impl Iterator<Item = String> + 'a {
    let headers =
        headers.iter().map(|(name, value)| format!("Header: {name}: {}", shell_quote(value)));
    [format!("Connects to: {}", shell_quote(url))].into_iter().chain(headers)
}

/// A name that every provider takes. No two tools of any servers share one, and it does not depend
/// on what else is listed.
pub(super) fn tool_id(server: &str, tool: &str) -> String {
    let fits = |it: char| it.is_ascii_alphanumeric() || it == '_' || it == '-';
    let plain = format!("mcp__{server}__{tool}");
    let ambiguous = server.contains("__") || server.ends_with('_');
    if plain.len() <= 64 && plain.chars().all(fits) && !ambiguous {
        return plain;
    }
    let cut = |text: &str, most| {
        text.chars().take(most).map(|it| if fits(it) { it } else { '_' }).collect::<String>()
    };
    let digest = Hash::of(format!("{server}/{tool}").as_bytes()).to_string();
    format!("mcp_{}_{}_{}", cut(server, 16), cut(tool, 30), &digest[..12])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tool_names_are_valid_and_distinct() {
        let long = "x".repeat(64);
        let servers = ["a", "a_", "a__b", "a.b", "a_b", &long];
        let tools = ["c", "_c", "b__c", "b.c", "b c", "b_c", "日本", &long, &format!("{long}y")];
        let ids = servers.iter().flat_map(|server| tools.map(|tool| tool_id(server, tool)));
        let ids: std::collections::BTreeSet<_> = ids.collect();
        assert_eq!(ids.len(), servers.len() * tools.len());
        let valid = regex::Regex::new("^[a-zA-Z][a-zA-Z0-9_-]{0,63}$").unwrap();
        assert!(ids.iter().all(|it| valid.is_match(it)) && ids.contains("mcp__a__c"));
    }
}
