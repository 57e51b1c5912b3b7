//! `hooks.toml`.

use std::collections::BTreeMap;
use std::time::Duration;

use globset::{GlobBuilder, GlobMatcher};
use serde::{Deserialize, Serialize};
use vouchsafe_broker::{ExtensionProcess, Origin};
use vouchsafe_common::paths::resolve;
use vouchsafe_sandbox::Access;

use crate::extensions::DefinitionFile;

const DEFAULT_SECONDS: u64 = 10;
const MAX_SECONDS: u64 = 300;
/// In one file.
const MAX_HOOKS: usize = 32;
const MAX_PATTERNS: usize = 64;
const MAX_PATTERN: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    BeforeTool,
    AfterTool,
    BeforeTurn,
    AfterTurn,
}

impl Event {
    pub fn name(self) -> &'static str {
        match self {
            Self::BeforeTool => "before-tool",
            Self::AfterTool => "after-tool",
            Self::BeforeTurn => "before-turn",
            Self::AfterTurn => "after-turn",
        }
    }

    pub fn told(self) -> &'static str {
        match self {
            Self::BeforeTool => "each call's arguments",
            Self::AfterTool => "each call's arguments and result",
            Self::BeforeTurn => "each prompt",
            Self::AfterTurn => "each answer",
        }
    }

    /// Whether there is still something to stop.
    pub fn is_before(self) -> bool {
        matches!(self, Self::BeforeTool | Self::BeforeTurn)
    }
}

#[derive(Clone, Debug)]
pub struct Hook {
    pub name: String,
    pub event: Event,
    /// With none, it is for every tool.
    pub tools: Vec<GlobMatcher>,
    pub limit: Duration,
    pub process: ExtensionProcess,
}

impl Hook {
    pub fn is_for(&self, event: Event, tool: Option<&str>) -> bool {
        let named = |tool| self.tools.is_empty() || self.tools.iter().any(|it| it.is_match(tool));
        self.event == event && tool.is_none_or(named)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    hook: Vec<toml::Table>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    name: String,
    event: String,
    #[serde(default)]
    tools: Vec<String>,
    command: String,
    #[serde(default)]
    grants: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    timeout_s: Option<u64>,
    #[serde(default)]
    trusted: bool,
}

/// Each hook of a file, or what is wrong with it.
pub fn parse(file: &DefinitionFile, text: &str) -> Vec<Result<Hook, String>> {
    let tables = match toml::from_str::<File>(text) {
        Ok(File { hook }) if hook.len() <= MAX_HOOKS => hook,
        Ok(_) => return vec![Err(format!("a file has at most {MAX_HOOKS} hooks"))],
        Err(error) => {
            let before = error.span().and_then(|it| text.get(..it.start)).unwrap_or_default();
            let line = before.matches('\n').count() + 1;
            return vec![Err(format!(
                "line {line}: {}; each starts with [[hook]]",
                error.message()
            ))];
        }
    };
    let one = |(index, table): (usize, toml::Table)| {
        let written = table.try_into().map_err(|it: toml::de::Error| it.to_string());
        let hook = written.and_then(|written| hook(file, written));
        hook.map_err(|why| format!("hook {}: {}", index + 1, why.trim().replace('\n', " ")))
    };
    tables.into_iter().enumerate().map(one).collect()
}

fn hook(file: &DefinitionFile, written: Written) -> Result<Hook, String> {
    let Written { name, event, tools, command, grants, mut env, timeout_s, trusted } = written;
    let event = toml::Value::from(event.trim().to_ascii_lowercase().replace('_', "-"));
    let event: Event = event.try_into().map_err(|it: toml::de::Error| it.to_string())?;
    let seconds = timeout_s.unwrap_or(DEFAULT_SECONDS);
    let origin = &file.definition_dir.origin;
    if !(1..=MAX_SECONDS).contains(&seconds) {
        return Err(format!("timeout_s is in seconds, from 1 to {MAX_SECONDS}"));
    }
    if command.trim().is_empty() {
        return Err("its command is empty".to_owned());
    }
    if !tools.is_empty() && !matches!(event, Event::BeforeTool | Event::AfterTool) {
        return Err(format!("a {} hook takes no `tools`", event.name()));
    }
    if tools.len() > MAX_PATTERNS || tools.iter().any(|it| it.len() > MAX_PATTERN) {
        return Err(format!("`tools` has at most {MAX_PATTERNS} names of {MAX_PATTERN} bytes"));
    }
    if trusted && matches!(origin, Origin::Plugin(_)) {
        return Err("a plugin cannot call its own hook trusted".to_owned());
    }
    let directory = match origin {
        Origin::User => resolve(&file.definition_dir.root.join("hooks")).ok(),
        Origin::Plugin(_) => Some(file.definition_dir.root.clone()),
        Origin::Project | Origin::Editor => None,
    };
    let variable = if *origin == Origin::User { "HOOK_DIR" } else { "PLUGIN_ROOT" };
    env.extend(directory.iter().map(|it| (variable.to_owned(), it.to_string())));
    let only = if tools.is_empty() { String::new() } else { format!(" {}", tools.join(", ")) };
    let argv = vec!["bash".to_owned(), "-c".to_owned(), command];
    let process = ExtensionProcess {
        env,
        grants,
        directory: directory.map(|it| (it, Access::ReadOnly)),
        trusted,
        terms: vec![format!("When: {}{only}, for up to {seconds} s", event.name())],
        ..ExtensionProcess::new(format!("hook/{}", name.to_ascii_lowercase()), origin.clone(), argv)
    };
    let matcher = |pattern: &String| {
        let glob = GlobBuilder::new(pattern.trim()).case_insensitive(true).build();
        glob.map(|it| it.compile_matcher()).map_err(|error| error.to_string())
    };
    let tools = tools.iter().map(matcher).collect::<Result<_, _>>()?;
    Ok(Hook { name, event, tools, limit: Duration::from_secs(seconds), process })
}
