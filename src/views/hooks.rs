//! `/hooks`: what runs around tools and turns, and what waits for approval.

use std::fmt;

use serde::Serialize;

use super::{left_out, row, token};
use crate::extensions::Loaded;
use crate::extensions::hooks::Summary;

#[derive(Serialize)]
pub struct Hooks {
    hooks: Vec<Summary>,
    problems: Vec<String>,
}

impl From<Loaded<Summary>> for Hooks {
    fn from(Loaded { items, problems }: Loaded<Summary>) -> Self {
        Self { hooks: items, problems: problems.iter().map(ToString::to_string).collect() }
    }
}

impl fmt::Display for Hooks {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.hooks.is_empty() && self.problems.is_empty() {
            writeln!(
                to,
                "No hooks. They go in hooks.toml, beside your config.toml or in a trusted \
                 project's .vouchsafe/."
            )?;
        }
        for hook in &self.hooks {
            let Summary { name, origin, command, timeout_s, .. } = hook;
            let trust = if hook.trusted { "trusted" } else { "untrusted" };
            let grants =
                if hook.grants.is_empty() { "none".into() } else { hook.grants.join(", ") };
            let lines = [
                format!(
                    "{}: {} ({origin}, {timeout_s} s, {trust})",
                    token(&hook.state),
                    hook.when()
                ),
                format!("Runs: {}", command.trim()),
                format!("Grants: {grants}"),
            ];
            let variables = (!hook.variables.is_empty())
                .then(|| format!("Variables: {}", hook.variables.join(", ")));
            let flag =
                hook.approve_with.iter().map(|it| format!("Approve it when asked, or with {it}"));
            row(to, name, lines.into_iter().chain(variables).chain(hook.why.clone()).chain(flag))?;
        }
        left_out(to, &self.problems)
    }
}
