//! Subagent definitions, as other agents write them. A definition can only take tools away.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;

use serde::Deserialize;
use vouchsafe_policy::Remit;

use super::loaded::admit_name;
use super::{Extensions, Loaded, front_matter, lock};
use crate::broker::{Broker, DefinitionFile, JournalError, Origin, Shelf};
use crate::history::{Agent, AgentFacts, AgentText, Record, part};
use crate::text::clip;

const MAX_DESCRIPTION: usize = 1024;
const MAX_INSTRUCTIONS: usize = 64 << 10;

/// Each tool, and what other agents call it.
const TOOLS: [(&str, &[&str]); 15] = [
    ("read_file", &["read", "view"]),
    ("write_file", &["write", "create"]),
    ("edit_file", &["edit", "multiedit", "patch", "replace"]),
    ("grep", &["search", "searchfilecontent"]),
    ("glob", &["search", "find"]),
    ("list_dir", &["ls", "list", "listdirectory"]),
    ("bash", &["shell", "execute", "runshellcommand"]),
    ("job", &["bashoutput", "killshell", "killbash"]),
    ("fetch", &["webfetch"]),
    ("skill", &[]),
    ("process", &[]),
    ("pipe", &[]),
    ("write_reference", &[]),
    ("reveal", &[]),
    ("mcp", &[]),
];

#[derive(Deserialize)]
struct Fields {
    name: Option<String>,
    description: String,
    tools: Option<Names>,
    #[serde(alias = "disallowedtools", alias = "disallowed-tools")]
    disallowed_tools: Option<Names>,
    #[serde(default, alias = "readonly", alias = "read-only")]
    read_only: bool,
    mode: Option<String>,
    #[serde(alias = "permissionmode", alias = "permission-mode")]
    permission_mode: Option<String>,
    #[serde(alias = "maxrequests", alias = "max-requests")]
    #[serde(alias = "maxturns", alias = "max_turns", alias = "max-turns")]
    max_requests: Option<NonZeroU32>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "tools must be a list of names")]
enum Names {
    Line(String),
    List(Vec<String>),
    /// Every tool but those that are false.
    Switches(BTreeMap<String, bool>),
}

impl Extensions {
    /// Records the definitions as they were last read, unless the session has begun.
    pub fn fix_agents(&self, broker: &Broker) -> Result<(), JournalError> {
        let (found, mut log) = (lock(&self.agents).items.clone(), broker.log());
        if found.is_empty() || log.state().agents_are_fixed() {
            return Ok(());
        }
        let (agents, texts): (_, Vec<_>) = found.into_iter().map(|it| (it.facts, it.text)).unzip();
        let texts = serde_json::to_vec(&texts).unwrap_or_default();
        log.append(Record::Agents { agents }, &[(part::AGENTS, &texts)])
    }
}

/// A fixed definition does not outlast its plugin's place among the `shelves`.
pub(super) fn follow_plugins(broker: &Broker, shelves: &[Shelf]) -> Result<(), JournalError> {
    let mut log = broker.log();
    let threads = &log.state().threads;
    let origins = threads.defined.iter().flatten().filter_map(|it| it.facts.origin.as_ref());
    let gone = origins.filter_map(|origin| match origin {
        Origin::Plugin(name) if shelves.iter().all(|it| it.origin != *origin) => Some(name.clone()),
        _ => None,
    });
    let plugins: BTreeSet<_> = gone.collect();
    if plugins == threads.unplugged {
        Ok(())
    } else {
        log.append(Record::Unplugged { plugins }, &[])
    }
}

pub(super) fn load(files: &[DefinitionFile]) -> Loaded<Agent> {
    Loaded::from_files(files, |file, text| vec![parse(file, text)], |agent| &agent.facts.name)
}

fn parse(file: &DefinitionFile, text: &str) -> Result<Agent, String> {
    let (fields, instructions): (Fields, _) = front_matter::parse(text)?;
    let description = fields.description.split_whitespace().collect::<Vec<_>>().join(" ");
    if description.is_empty() {
        return Err("its description is empty".to_owned());
    }
    if instructions.len() > MAX_INSTRUCTIONS {
        return Err(format!("its instructions take more than {} KiB", MAX_INSTRUCTIONS >> 10));
    }
    let stem = || Some(file.path.file_stem()?.to_string_lossy().into_owned());
    let name = admit_name(&fields.name.or_else(stem).unwrap_or_default())?;
    let mut modes = [fields.mode, fields.permission_mode].into_iter().flatten();
    let read_only =
        fields.read_only || modes.any(|it| ["plan", "readonly"].contains(&&*folded(&it)));
    let (tools, unknown) = tools(fields.tools, fields.disallowed_tools);
    let (origin, path) = (Some(file.shelf.origin.clone()), file.path.to_string_lossy().into());
    let (remit, max_requests) = (Remit { tools, read_only }, fields.max_requests.map(Into::into));
    let text = AgentText {
        description: clip(&description, MAX_DESCRIPTION),
        instructions: instructions.to_owned(),
        path: Some(path),
        unknown,
    };
    Ok(Agent { facts: AgentFacts { name, origin, remit, max_requests }, text: Some(text) })
}

/// The tools that it gets, and the names that stand for none. What is unclear gives less: a pattern
/// such as `Bash(git:*)` allows nothing, and as a ban it takes the whole tool.
fn tools(given: Option<Names>, banned: Option<Names>) -> (Option<BTreeSet<String>>, Vec<String>) {
    let mut banned = banned.map(Names::into_list).unwrap_or_default();
    let given = match given {
        Some(Names::Switches(switches)) => {
            banned.extend(switches.into_iter().filter(|(_, on)| !on).map(|(name, _)| name));
            None
        }
        other => other.map(Names::into_list).filter(|names| names != &["*"]),
    };
    if given.is_none() && banned.is_empty() {
        return (None, Vec::new());
    }
    let given = given.unwrap_or_else(|| TOOLS.map(|(name, _)| name.to_owned()).into());
    let mut tools: BTreeSet<_> = given.iter().flat_map(|it| meaning(it)).collect();
    for ban in banned {
        let whole = ban.split('(').next().unwrap_or_default();
        let meant = meaning(if whole.to_lowercase().starts_with("mcp") { "mcp" } else { whole });
        // The quarantine tools would be a second way to the same effect.
        let twins = [("bash", "pipe"), ("bash", "job"), ("write_file", "write_reference")];
        let twins = twins.into_iter().filter(|(tool, _)| meant.iter().any(|it| it == tool));
        twins.for_each(|(_, twin)| _ = tools.remove(twin));
        tools.retain(|it| !meant.contains(it));
    }
    let unknown = given.iter().filter(|it| meaning(it).is_empty()).map(|it| clip(it, 64));
    (Some(tools), unknown.take(TOOLS.len()).collect())
}

fn meaning(name: &str) -> Vec<String> {
    let server = admit_name(name.trim_end_matches("__*")).ok().filter(|it| it.starts_with("mcp__"));
    if let Some(server) = server {
        return vec!["mcp".to_owned(), server];
    }
    let name = folded(name);
    let means = |(own, others): &&(&str, &[&str])| folded(own) == name || others.contains(&&*name);
    TOOLS.iter().filter(means).map(|(own, _)| (*own).to_owned()).collect()
}

fn folded(name: &str) -> String {
    name.trim().to_lowercase().replace(['_', '-'], "")
}

impl Names {
    fn into_list(self) -> Vec<String> {
        match self {
            Self::Line(line) => {
                // A pattern can hold spaces and commas, and no piece of it may pass for a name.
                let mut depth = 0_usize;
                let parts = |it: char| {
                    depth = (depth + usize::from(it == '(')).saturating_sub(usize::from(it == ')'));
                    depth == 0 && (it == ',' || it.is_whitespace())
                };
                line.split(parts).filter(|it| !it.is_empty()).map(str::to_owned).collect()
            }
            Self::List(names) => names,
            Self::Switches(all) => all.into_iter().filter(|(_, on)| *on).map(|it| it.0).collect(),
        }
    }
}
