//! The tools that act on a reference. They are advertised only under quarantine.

use serde::Deserialize;
use vouchsafe_common::text::clip;

use super::bash::{TIMEOUT, timeout};
use super::parameters::{Kind, Parameter};
use super::{Call, Category, Definition, Means, Order, Outcome, Refusal, Tap, Tool, parse};

const REFERENCE: Parameter = ("reference", Kind::Text, "Such as op2.1");
const MAX_REFERENCES: usize = 16;

pub const OFF: &str = "It needs `untrusted = \"quarantine\"` in a policy file.";

pub const TOOLS: [&Definition; 4] = [
    &Definition {
        name: "process",
        description: "Have a model with no tools follow an instruction over references. It sees \
            nothing else. Its reply is a new reference.",
        parameters: &[
            ("instruction", Kind::Text, "The whole task, and exactly what to reply with"),
            ("references", Kind::Texts, "Such as [\"op2.1\"]. To rewrite a file, put it first"),
        ],
        category: Category::Quarantine,
        order: Order::Alone,
        parse: parse::<Process>,
    },
    &Definition {
        name: "write_reference",
        description: "Create or replace a whole file with a reference's content.",
        parameters: &[REFERENCE, ("path", Kind::Text, "The file")],
        category: Category::Quarantine,
        order: Order::InTurn,
        parse: parse::<WriteReference>,
    },
    &Definition {
        name: "pipe",
        description: "As bash, with a reference's content as the command's standard input.",
        parameters: &[REFERENCE, ("command", Kind::Text, "A bash command line"), TIMEOUT],
        category: Category::Quarantine,
        order: Order::InTurn,
        parse: parse::<Pipe>,
    },
    &Definition {
        name: "reveal",
        description: "Ask the person to let you read a reference. They read all of it first, so \
            keep it short.",
        parameters: &[REFERENCE],
        category: Category::Quarantine,
        order: Order::Alone,
        parse: parse::<Reveal>,
    },
];

/// One model request with no tools, and with only an instruction and references in its context.
pub trait Processor {
    /// The inner error may repeat what a provider said about the content. The outer one does not.
    fn process(
        &self,
        instruction: &str,
        inputs: &[(&str, &[u8])],
        live: Tap<'_>,
    ) -> Result<Result<String, String>, Refusal>;
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Process {
    instruction: String,
    references: Vec<String>,
}

impl Tool for Process {
    fn summary(&self) -> String {
        clip(&format!("{}: {}", self.references.join(" "), self.instruction), 4_096)
    }

    fn run(self: Box<Self>, call: &Call<'_>, means: Means<'_>) -> Outcome {
        if !(1..=MAX_REFERENCES).contains(&self.references.len()) {
            return Err(Refusal::Invalid(format!("Give 1 to {MAX_REFERENCES} references.")));
        }
        let mut refused = None;
        let result = call.contents(&self.references)?.map(|contents| {
            let names = self.references.iter().map(|name| name.trim());
            let inputs: Vec<_> = names.zip(contents.iter().map(Vec::as_slice)).collect();
            means.processor.process(&self.instruction, &inputs, means.live).unwrap_or_else(
                |refusal| {
                    refused = Some(refusal);
                    Err(String::new())
                },
            )
        });
        refused.map_or(Ok(result), Err)
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WriteReference {
    reference: String,
    path: String,
}

impl Tool for WriteReference {
    fn summary(&self) -> String {
        format!("{} from {}", self.path, self.reference)
    }

    fn run(self: Box<Self>, call: &Call<'_>, _: Means<'_>) -> Outcome {
        Ok(call.write_from(&self.path, &self.reference)?.write()?.map(Ok))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Pipe {
    reference: String,
    command: String,
    timeout_s: Option<u64>,
}

impl Tool for Pipe {
    fn summary(&self) -> String {
        format!("{} | {}", self.reference, self.command)
    }

    fn run(self: Box<Self>, call: &Call<'_>, means: Means<'_>) -> Outcome {
        let timeout = timeout(self.timeout_s)?;
        Ok(call.pipe(&self.command, &self.reference)?.run(timeout, means.live)?.reported())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Reveal {
    reference: String,
}

impl Tool for Reveal {
    fn summary(&self) -> String {
        self.reference.clone()
    }

    fn run(self: Box<Self>, call: &Call<'_>, _: Means<'_>) -> Outcome {
        let text = call.reveal(&self.reference)?.text();
        Ok(text.map(|text| Ok(if text.is_empty() { "[It is empty]".to_owned() } else { text })))
    }
}
