//! Searches files, or a result that was shortened.

mod finder;

use serde::Deserialize;
use vouchsafe_broker::window::RECALL_PREFIX;
use vouchsafe_common::text::count;

use self::finder::{Finder, Hits, Output, Row};
use super::parameters::Kind;
use super::{Call, Category, Definition, Means, Order, Outcome, Refusal, Tool, omissions, parse};

pub const TOOL: Definition = Definition {
    name: "grep",
    description: "Search file contents. Skips ignored, binary and secret files.",
    parameters: &[
        ("pattern", Kind::Text, "A regular expression"),
        (
            "path?",
            Kind::Text,
            "A directory, a file or a shortened result; the workspace by default",
        ),
        ("glob?", Kind::Text, "Only files that match, such as *.rs"),
        ("context?", Kind::Integer, "Lines to show before and after each match"),
        ("ignore_case?", Kind::Boolean, ""),
        ("output?", Kind::OneOf(&["lines", "files", "count"]), "lines by default"),
        ("limit?", Kind::Integer, "Most matches, or most files"),
    ],
    category: Category::Read,
    order: Order::Concurrent,
    parse: parse::<Grep>,
};

const MAX_CONTEXT: usize = 100;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Grep {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
    context: Option<usize>,
    ignore_case: Option<bool>,
    output: Option<Output>,
    limit: Option<usize>,
}

impl Tool for Grep {
    fn summary(&self) -> String {
        format!("{} in {}", self.pattern, self.path())
    }

    fn run(self: Box<Self>, call: &Call<'_>, _: Means<'_>) -> Outcome {
        let context @ ..=MAX_CONTEXT = self.context.unwrap_or(0) else {
            return Err(Refusal::Invalid(format!("context is {MAX_CONTEXT} at most.")));
        };
        let ignore_case = self.ignore_case.unwrap_or(false);
        let finder = Finder::new(&self.pattern, ignore_case, self.output(), context, call.masker())
            .map_err(|error| Refusal::Invalid(format!("Bad pattern: {error}")))?;
        if let Some(operation) = self.path().strip_prefix(RECALL_PREFIX) {
            return Ok(call.recall(operation)?.map(|bytes| {
                let hits = finder.look(&mut finder.searcher(), &mut bytes.as_slice());
                let hits = Vec::from_iter(hits.map(|it| (self.path().to_owned(), it)));
                Ok(self.report(&hits) + &finder.notes())
            }));
        }
        let only = self.glob.as_deref().filter(|it| !it.is_empty());
        let only = only.map(super::glob::matcher).transpose()?;
        let wanted = |path: &_| only.as_ref().is_none_or(|only| only.is_match(path));
        let permit = call.search(self.path())?;
        let found =
            permit.contents(wanted, || finder.searcher(), |with, file| finder.look(with, file))?;
        Ok(found.map(|found| Ok(self.report(&found.hits) + &finder.notes() + &omissions(&found))))
    }
}

impl Grep {
    fn path(&self) -> &str {
        self.path.as_deref().unwrap_or(".")
    }

    fn output(&self) -> Output {
        self.output.unwrap_or(Output::Lines)
    }

    /// The limit applies only here, so that it keeps the first in the order of their paths.
    fn report(&self, files: &[(String, Hits)]) -> String {
        if files.is_empty() {
            return "No matches.\n".to_owned();
        }
        let limit = self.limit.filter(|it| *it > 0).unwrap_or(usize::MAX);
        let first = files.iter().take(limit);
        let (text, all, noun) = match self.output() {
            Output::Files => {
                (first.map(|(path, _)| format!("{path}\n")).collect(), files.len(), "file")
            }
            Output::Count => {
                let counted = first.map(|(path, hits)| format!("{path}:{}\n", hits.count));
                (counted.collect(), files.len(), "file")
            }
            Output::Lines => {
                let all = files.iter().map(|(_, hits)| hits.count).sum();
                (self.lines(files, limit), all, "matching line")
            }
        };
        match all.saturating_sub(limit) {
            0 => text,
            more => format!("{text}[{} past the limit]\n", count(more, noun)),
        }
    }

    /// As grep prints them.
    fn lines(&self, files: &[(String, Hits)], limit: usize) -> String {
        let has_context = self.context.is_some_and(|it| it > 0);
        let mut text = String::new();
        let mut matches = 0;
        for (path, hits) in files {
            let gap = (has_context && !text.is_empty()).then_some(&Row::Gap);
            for row in gap.into_iter().chain(&hits.rows) {
                match row {
                    Row::Match(..) | Row::Gap if matches == limit => return text,
                    Row::Match(number, line) => {
                        matches += 1;
                        text += &format!("{path}:{number}:{line}\n");
                    }
                    Row::Context(number, line) => text += &format!("{path}-{number}-{line}\n"),
                    Row::Gap => text += "--\n",
                    Row::Unfinished(why) => {
                        text += &format!("{path}: [not searched to its end: {why}]\n");
                    }
                }
            }
        }
        text
    }
}
