use std::time::Duration;

use serde::Deserialize;
use vouchsafe_broker::Streams;

use super::{Call, Category, Definition, Means, Order, Outcome, Refusal, Tool, parse};

pub(super) const TIMEOUT: (&str, &str, &str) =
    ("timeout_s?", "integer", "Seconds; 120 by default, 3600 at most");

pub const TOOL: Definition = Definition {
    name: "bash",
    description: "Run a command in a sandbox, from the workspace, with no input. \
        Each call is a new shell, and every process that it starts ends with it. The network is \
        only the proxy in $HTTPS_PROXY, where a new host may need the person's approval.",
    parameters: &[
        ("command", "string", "A bash command line"),
        TIMEOUT,
        (
            "background?",
            "boolean",
            "Keep it running as a job, such as a server. It has no time limit",
        ),
        (
            "outside_sandbox?",
            "boolean",
            "Only for what needs the person's credentials, such as git push. Always asks",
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
    timeout_s: Option<u64>,
    background: Option<bool>,
    outside_sandbox: Option<bool>,
}

impl Tool for Bash {
    fn summary(&self) -> String {
        self.command.clone()
    }

    fn run(self: Box<Self>, call: &Call<'_>, means: Means<'_>) -> Outcome {
        let invalid = |why: &str| Err(Refusal::Invalid(why.to_owned()));
        let line = &self.command;
        let timeout = timeout(self.timeout_s)?;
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
