//! The model's list of what it means to do, which the person sees.

use serde::Deserialize;
use vouchsafe_broker::Labelled;
use vouchsafe_common::text::{Inert, clip};

use super::parameters::Kind;
use super::{Call, Category, Definition, Means, Order, Outcome, Refusal, Tool, parse};

const MAX_TASKS: usize = 50;

pub const TOOL: Definition = Definition {
    name: crate::history::TASKS_TOOL,
    description: "Show the person your whole task list. For work of several steps: send it \
        again, beside other calls, as each starts or is done.",
    parameters: &[(
        "tasks",
        Kind::Objects(&[
            ("text", Kind::Text, ""),
            ("status", Kind::OneOf(&["pending", "in_progress", "done"]), ""),
        ]),
        "",
    )],
    category: Category::Conversation,
    order: Order::Alone,
    parse: parse::<Tasks>,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Tasks {
    tasks: Vec<Task>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Task {
    text: String,
    status: Status,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Pending,
    InProgress,
    #[serde(alias = "completed")]
    Done,
}

impl Task {
    fn title(&self) -> String {
        Inert::line(&clip(self.text.trim(), 200)).to_string()
    }
}

impl Tool for Tasks {
    fn summary(&self) -> String {
        let done = self.tasks.iter().filter(|it| it.status == Status::Done).count();
        let current = self.tasks.iter().find(|it| it.status == Status::InProgress);
        let current = current.map(|it| format!("; now: {}", it.title())).unwrap_or_default();
        format!("{done} of {} done{current}", self.tasks.len())
    }

    fn run(self: Box<Self>, _: &Call<'_>, _: Means<'_>) -> Outcome {
        if self.tasks.len() > MAX_TASKS {
            return Err(Refusal::Invalid(format!("A list has {MAX_TASKS} tasks at most.")));
        }
        let line = |task: &Task| {
            let mark = match task.status {
                Status::Pending => ' ',
                Status::InProgress => '>',
                Status::Done => 'x',
            };
            format!("[{mark}] {}\n", task.title())
        };
        Ok(Labelled::own(Ok(self.tasks.iter().map(line).collect())))
    }
}
