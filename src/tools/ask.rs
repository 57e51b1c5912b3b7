//! A question for the person. It ends the turn, and their next prompt is the answer, so an answer
//! passes hooks and the journal as any prompt does, and can grant nothing.

use serde::Deserialize;
use vouchsafe_broker::Labelled;
use vouchsafe_common::text::Inert;

use super::parameters::Kind;
use super::{Call, Category, Definition, Means, Order, Outcome, Refusal, Tool, parse};

const MAX_OPTIONS: usize = 9;
const MAX_TEXT: usize = 4 << 10;

const NOBODY: &str = "Nobody is there to answer. Take the safest reasonable course, and say in your \
    report what you assumed.";

pub const TOOL: Definition = Definition {
    name: crate::history::ASK_TOOL,
    description: "Ask the person what only they can decide. Their next message is the answer.",
    parameters: &[("question", Kind::Text, ""), ("options?", Kind::Texts, "Likely answers")],
    category: Category::Conversation,
    order: Order::Alone,
    parse: parse::<Ask>,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Ask {
    question: String,
    options: Option<Vec<String>>,
}

impl Tool for Ask {
    fn summary(&self) -> String {
        self.question.trim().lines().next().unwrap_or_default().to_owned()
    }

    fn run(self: Box<Self>, call: &Call<'_>, _: Means<'_>) -> Outcome {
        let options = self.options.unwrap_or_default();
        let mut text = self.question.trim().to_owned();
        let is_empty = text.is_empty();
        for (number, option) in (1..).zip(&options) {
            text += &format!("\n{number}. {}", Inert::line(option.trim()));
        }
        if is_empty || options.len() > MAX_OPTIONS || text.len() > MAX_TEXT {
            let most = MAX_TEXT >> 10;
            return Err(Refusal::Invalid(format!(
                "A question needs some text, and has {most} KiB and {MAX_OPTIONS} options at most."
            )));
        }
        if !call.broker().is_attended() {
            return Err(Refusal::Failed(NOBODY.to_owned()));
        }
        Ok(Labelled::own(Ok(text)))
    }
}
