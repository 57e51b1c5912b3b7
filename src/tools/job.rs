use std::time::Duration;

use serde::Deserialize;

use super::parameters::Kind;
use super::{Call, Category, Definition, Means, Order, Outcome, Refusal, Tool, parse};

pub const TOOL: Definition = Definition {
    name: "job",
    description: "Act on a background job, and get its new output. You are told when one ends.",
    parameters: &[
        ("id", Kind::Text, "Such as j1"),
        ("action?", Kind::OneOf(&["read", "write", "eof", "stop"]), "read by default"),
        ("input?", Kind::Text, "For write: lines for its standard input"),
        (
            "wait_s?",
            Kind::Integer,
            "Seconds to wait for output or its end; 1 by default, 600 at most",
        ),
    ],
    category: Category::Command,
    order: Order::Alone,
    parse: parse::<Job>,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Job {
    id: String,
    action: Option<Action>,
    input: Option<String>,
    wait_s: Option<u64>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Read,
    Write,
    Eof,
    Stop,
}

impl Job {
    fn action(&self) -> Action {
        self.action.unwrap_or(if self.input.is_some() { Action::Write } else { Action::Read })
    }
}

impl Tool for Job {
    fn summary(&self) -> String {
        let action = format!("{:?}", self.action()).to_lowercase();
        format!("{action} {} {}", self.id, self.input.as_deref().unwrap_or_default())
            .trim_end()
            .to_owned()
    }

    fn run(self: Box<Self>, call: &Call<'_>, _: Means<'_>) -> Outcome {
        let seconds @ ..=600 = self.wait_s.unwrap_or(1) else {
            return Err(Refusal::Invalid("wait_s is 600 at most.".to_owned()));
        };
        match (self.action(), self.input.as_deref()) {
            (Action::Write, Some(text)) => call.job_input(&self.id, text)?.send()?,
            (Action::Read, None | Some("")) => {}
            (Action::Eof, None | Some("")) => call.end_job_input(&self.id)?,
            (Action::Stop, None | Some("")) => call.stop_job(&self.id)?,
            _ => {
                return Err(Refusal::Invalid(
                    "input goes with write, and only with write.".to_owned(),
                ));
            }
        }
        call.read_job(&self.id, Duration::from_secs(seconds))
    }
}
