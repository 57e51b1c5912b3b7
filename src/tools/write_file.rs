use serde::Deserialize;

use super::parameters::Kind;
use super::{Call, Category, Definition, Means, Order, Outcome, Tool, parse};

pub const TOOL: Definition = Definition {
    name: "write_file",
    description: "Create or replace a whole file, and any missing directories.",
    parameters: &[("path", Kind::Text, "The file"), ("content", Kind::Text, "All of its content")],
    category: Category::Write,
    order: Order::InTurn,
    parse: parse::<WriteFile>,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WriteFile {
    path: String,
    content: String,
}

impl Tool for WriteFile {
    fn summary(&self) -> String {
        self.path.clone()
    }

    fn run(self: Box<Self>, call: &Call<'_>, _: Means<'_>) -> Outcome {
        Ok(call.write(&self.path, self.content.into_bytes())?.write()?.map(Ok))
    }
}
