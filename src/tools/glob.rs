use globset::{GlobBuilder, GlobMatcher};
use serde::Deserialize;

use super::parameters::Kind;
use super::{Call, Category, Definition, Means, Order, Outcome, Refusal, Tool, omissions, parse};

pub const TOOL: Definition = Definition {
    name: "glob",
    description: "Find files by name. Skips ignored files.",
    parameters: &[
        ("pattern", Kind::Text, "Such as src/**/*.rs; with no slash it matches at any depth"),
        ("path?", Kind::Text, "The directory to start from; the workspace by default"),
    ],
    category: Category::Read,
    order: Order::Concurrent,
    parse: parse::<Glob>,
};

const MAX_PATTERN: usize = 1_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Glob {
    pattern: String,
    path: Option<String>,
}

impl Tool for Glob {
    fn summary(&self) -> String {
        format!("{} in {}", self.pattern, self.path.as_deref().unwrap_or("."))
    }

    fn run(self: Box<Self>, call: &Call<'_>, _: Means<'_>) -> Outcome {
        let matcher = matcher(&self.pattern)?;
        let permit = call.search(self.path.as_deref().unwrap_or("."))?;
        Ok(permit.names(|path| matcher.is_match(path))?.map(|found| {
            let names: String = found.hits.iter().map(|(path, ())| format!("{path}\n")).collect();
            Ok(if names.is_empty() { "No files match.\n".into() } else { names }
                + &omissions(&found))
        }))
    }
}

pub(super) fn matcher(pattern: &str) -> Result<GlobMatcher, Refusal> {
    // Compiling a glob panics if its braces nest too deeply for the regular expression engine.
    if pattern.len() > MAX_PATTERN || pattern.matches('{').count() > 32 {
        return Err(Refusal::Invalid("The glob is too long or too deeply nested.".to_owned()));
    }
    if pattern.starts_with(['/', '~']) || pattern.starts_with("../") {
        return Err(Refusal::Invalid("A glob is relative; give its directory as path.".to_owned()));
    }
    let anywhere = if pattern.contains('/') { "" } else { "**/" };
    let pattern = format!("{anywhere}{}", pattern.trim_start_matches("./"));
    let glob = GlobBuilder::new(&pattern).literal_separator(true).build();
    Ok(glob.map_err(|error| Refusal::Invalid(format!("Bad glob: {error}")))?.compile_matcher())
}
