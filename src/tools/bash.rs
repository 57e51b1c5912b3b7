use std::time::Duration;

use serde::Deserialize;

use super::{Call, Definition, Order, Outcome, Refusal, Tap, Tool, parse};
use crate::broker::{Finished, Streams};

pub const TOOL: Definition = Definition {
    name: "bash",
    description: "Run a command in a sandbox, from the workspace, with no input. \
        Each call is a new shell, and every process that it starts ends with it. The network is \
        only the proxy in $HTTPS_PROXY, where a new host may need the person's approval.",
    parameters: &[
        ("command", "string", "A bash command line"),
        ("timeout_s?", "integer", "Seconds; 120 by default, 3600 at most"),
    ],
    order: Order::Alone,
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

    fn run(self: Box<Self>, call: &Call<'_>, live: Tap<'_>) -> Outcome {
        let invalid = |why: &str| Err(Refusal::Invalid(why.to_owned()));
        if self.background == Some(true) || self.outside_sandbox == Some(true) {
            return invalid("Commands run only in the foreground, inside the sandbox.");
        }
        let seconds @ 1..=3600 = self.timeout_s.unwrap_or(120) else {
            return invalid("timeout_s is in seconds, from 1 to 3600.");
        };
        let streams = Streams::Captured { timeout: Duration::from_secs(seconds), live };
        Ok(call.shell(&self.command)?.run(streams)?.map(|finished| self.report(&finished)))
    }
}

impl Bash {
    fn report(&self, finished: &Finished) -> Result<String, String> {
        let mut text = String::from_utf8_lossy(&finished.output).into_owned();
        let succeeded = finished.exit_code == 0 && finished.limit.is_none();
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        // Programs ignore an unreadable .env silently, so a mask is mentioned on any failure.
        let named = |path: &String| self.command.contains(path) || text.contains(path);
        let mask = finished.mask_note().filter(|_| !succeeded || finished.masked.iter().any(named));
        for note in finished.notes.iter().chain(&mask) {
            text += &format!("[{note}]\n");
        }
        text += &match &finished.limit {
            Some(limit) => format!("[Stopped: {limit}]"),
            None => format!("[Exit code {}]", finished.exit_code),
        };
        if succeeded { Ok(text) } else { Err(text) }
    }
}
