use std::time::Duration;

use serde::Deserialize;
use vouchsafe_broker::Streams;
use vouchsafe_common::text::shell_quote;

use super::parameters::{Kind, Parameter};
use super::{Call, Category, Definition, Means, Order, Outcome, Refusal, Tool, parse};

pub(super) const TIMEOUT: Parameter =
    ("timeout_s?", Kind::Integer, "Seconds; 120 by default, 3600 at most");

pub const TOOL: Definition = Definition {
    name: "bash",
    description: "Run a command in a sandbox, with no input, editor or pager. \
        Each call is a new shell, and every process that it starts ends with it. A new host, \
        or a use of the person's credentials (git push, gh, registries), may need their approval.",
    parameters: &[
        ("command", Kind::Text, "A bash command line"),
        ("cwd?", Kind::Text, "Where it starts; the workspace by default"),
        TIMEOUT,
        (
            "background?",
            Kind::Boolean,
            "Keep it running as a job, such as a server. It has no time limit",
        ),
        (
            "outside_sandbox?",
            Kind::Boolean,
            "Only for what cannot run confined, such as docker. Always asks",
        ),
    ],
    category: Category::Command,
    order: Order::InTurn,
    parse: parse::<Bash>,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Bash {
    command: String,
    cwd: Option<String>,
    timeout_s: Option<u64>,
    background: Option<bool>,
    outside_sandbox: Option<bool>,
}

impl Bash {
    fn directory(&self) -> Option<&str> {
        self.cwd.as_deref().filter(|it| !matches!(*it, "" | "." | "./"))
    }
}

impl Tool for Bash {
    fn summary(&self) -> String {
        match self.directory() {
            Some(directory) => format!("cd {} && {}", shell_quote(directory), self.command),
            None => self.command.clone(),
        }
    }

    fn run(self: Box<Self>, call: &Call<'_>, means: Means<'_>) -> Outcome {
        let invalid = |why: &str| Err(Refusal::Invalid(why.to_owned()));
        let line = &self.command;
        let timeout = timeout(self.timeout_s)?;
        self.directory().map(|it| call.start_in(it)).transpose()?;
        let live = means.live;
        let finished =
            match (self.background.unwrap_or(false), self.outside_sandbox.unwrap_or(false)) {
                (true, true) => return invalid("A job cannot run outside the sandbox."),
                (true, false) => return call.background(line)?.start(),
                (false, true) => call.outside_sandbox(line)?.run(timeout, live)?,
                (false, false) => call.shell(line)?.run(Streams::Captured { timeout, live })?,
            };
        Ok(finished.reported())
    }
}

pub(super) fn timeout(seconds: Option<u64>) -> Result<Duration, Refusal> {
    match seconds.unwrap_or(120) {
        seconds @ 1..=3600 => Ok(Duration::from_secs(seconds)),
        _ => Err(Refusal::Invalid("timeout_s is in seconds, from 1 to 3600.".to_owned())),
    }
}
