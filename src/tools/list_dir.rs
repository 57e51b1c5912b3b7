use serde::Deserialize;
use vouchsafe_broker::{Entry, EntryKind};

use super::parameters::Kind;
use super::{Call, Category, Definition, Means, Order, Outcome, Tool, parse};

pub const TOOL: Definition = Definition {
    name: "list_dir",
    description: "List one directory. A name ends in / for a directory and @ for a link.",
    parameters: &[("path", Kind::Text, "The directory; . is the workspace")],
    category: Category::Read,
    order: Order::Concurrent,
    parse: parse::<ListDir>,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ListDir {
    path: String,
}

impl Tool for ListDir {
    fn summary(&self) -> String {
        self.path.clone()
    }

    fn run(self: Box<Self>, call: &Call<'_>, _: Means<'_>) -> Outcome {
        let line = |Entry { name, kind }: &Entry| match kind {
            EntryKind::Directory => format!("{name}/\n"),
            EntryKind::File => format!("{name}\n"),
            EntryKind::Link => format!("{name}@\n"),
            EntryKind::Special => format!("{name} (not a regular file)\n"),
        };
        Ok(call.search(&self.path)?.list()?.map(|entries| match entries.as_slice() {
            [] => Ok("[The directory is empty]".to_owned()),
            entries => Ok(entries.iter().map(line).collect()),
        }))
    }
}
