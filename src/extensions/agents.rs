//! Subagent definitions, as other agents write them. A definition can only take tools away.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;

use serde::Deserialize;
use serde_json::Value;
use vouchsafe_broker::{Broker, DefinitionDir, JournalError, Origin};
use vouchsafe_common::text::clip;
use vouchsafe_policy::AgentLimits;

use super::loaded::admit_name;
use super::{Extensions, Loaded, front_matter, lock};
use crate::extensions::DefinitionFile;
use crate::history::{Agent, AgentFacts, AgentText, Logged, Record, part};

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
    #[serde(alias = "allowedtools", alias = "allowed-tools", alias = "allowed_tools")]
    tools: Option<Names>,
    #[serde(alias = "disallowedtools", alias = "disallowed-tools")]
    disallowed_tools: Option<Names>,
    /// `allow`, `ask` or `deny`, for every tool, by tool, or by tool and pattern.
    #[serde(default)]
    permission: Value,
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
    /// Every tool but those that are false; if `*` is, only those that are true.
    Switches(BTreeMap<String, bool>),
}

impl Extensions {
    /// Records the definitions as they were last read, unless the session has begun. Gives a
    /// warning if a file is left out, since a built-in agent may then stand in its place.
    pub fn fix_agents(&self, broker: &Broker) -> Result<Option<String>, JournalError> {
        let Loaded { items, problems } = lock(&self.agents).clone();
        let mut log = broker.log();
        if log.state().agents_are_fixed() {
            return Ok(None);
        }
        let (agents, texts): (Vec<_>, Vec<_>) =
            items.into_iter().map(|it| (it.facts, it.text)).unzip();
        if !agents.is_empty() {
            let texts = serde_json::to_vec(&texts).unwrap_or_default();
            log.append(Record::Agents { agents }, &[(part::AGENTS, &texts)])?;
        }
        Ok(super::loaded::warning(&problems, "an agent", "agents"))
    }
}

/// A fixed definition does not outlast its plugin.
pub(super) fn follow_plugins(
    broker: &Broker,
    definition_dirs: &[DefinitionDir],
) -> Result<(), JournalError> {
    let mut log = broker.log();
    let threads = &log.state().threads;
    let origins = threads.defined.iter().flatten().filter_map(|it| it.facts.origin.as_ref());
    let gone = origins.filter_map(|origin| match origin {
        Origin::Plugin(name) if definition_dirs.iter().all(|it| it.origin != *origin) => {
            Some(name.clone())
        }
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
    let banned = fields.disallowed_tools.map(Names::into_list).unwrap_or_default();
    let (tools, unknown) = tools(fields.tools, [banned, denied(&fields.permission)].concat());
    let origin = Some(file.definition_dir.origin.clone());
    let path = file.path.to_string_lossy().into();
    let limits = AgentLimits { tools, read_only };
    let max_requests = fields.max_requests.map(Into::into);
    let text = AgentText {
        description: clip(&description, MAX_DESCRIPTION),
        instructions: instructions.to_owned(),
        path: Some(path),
        unknown,
    };
    Ok(Agent { facts: AgentFacts { name, origin, limits, max_requests }, text: Some(text) })
}

/// The tools that it gets, and the names that stand for none. What is unclear gives less: a pattern
/// such as `Bash(git:*)` allows nothing, and as a ban it takes the whole tool.
fn tools(given: Option<Names>, mut banned: Vec<String>) -> (Option<BTreeSet<String>>, Vec<String>) {
    let given = match given {
        Some(Names::Switches(switches)) if switches.get("*") != Some(&false) => {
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
        let meant = meaning_as_ban(&ban);
        // The quarantine tools would be a second way to the same effect.
        let twins = [("bash", "pipe"), ("bash", "job"), ("write_file", "write_reference")];
        let twins = twins.into_iter().filter(|(tool, _)| meant.iter().any(|it| it == tool));
        twins.for_each(|(_, twin)| _ = tools.remove(twin));
        tools.retain(|it| !meant.contains(it));
    }
    let unknown = given.iter().filter(|it| meaning(it).is_empty()).map(|it| clip(it, 64));
    (Some(tools), unknown.take(TOOLS.len()).collect())
}

/// The names that a `permission` field denies, wholly or in part. Its `edit` is every write.
fn denied(permission: &Value) -> Vec<String> {
    let denies = |rule: &Value| rule.to_string().to_lowercase().contains("\"deny\"");
    let Value::Object(rules) = permission else {
        return Vec::from_iter(denies(permission).then(|| "*".to_owned()));
    };
    let mut names = Vec::from_iter(rules.iter().filter(|it| denies(it.1)).map(|it| folded(it.0)));
    names.extend(names.iter().any(|it| it == "edit").then(|| "write".to_owned()));
    names
}

/// A `*` stands for the rest of any name, and any server's tool could have such a name.
fn meaning_as_ban(ban: &str) -> Vec<String> {
    let name = folded(ban.split('(').next().unwrap_or_default());
    match name.split_once('*') {
        None => meaning(if name.starts_with("mcp") { "mcp" } else { &name }),
        Some((start, _)) => {
            let names = TOOLS.iter().flat_map(|(own, others)| others.iter().chain([own]));
            let fitting = names.filter(|it| folded(it).starts_with(start));
            fitting.chain([&"mcp"]).flat_map(|it| meaning(it)).collect()
        }
    }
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
