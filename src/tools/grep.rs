use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use grep_regex::RegexMatcherBuilder;
use grep_searcher::sinks::Lossy;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder};
use serde::Deserialize;

use super::{Call, Definition, Order, Outcome, Refusal, Tap, Tool, omissions, parse};
use crate::text::clip;

pub const TOOL: Definition = Definition {
    name: "grep",
    description: "Search file contents. Skips ignored, binary and secret files.",
    parameters: &[
        ("pattern", "string", "A regular expression; (?i) ignores case"),
        ("path?", "string", "A directory or file; the workspace by default"),
        ("glob?", "string", "Only files that match, such as *.rs"),
    ],
    order: Order::Concurrent,
    parse: parse::<Grep>,
};

const MAX_MATCHES: usize = 20_000;
const MAX_SHOWN: usize = 400;
/// A file is searched only as far as a line longer than this.
const MAX_LINE_BUFFER: usize = 32 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Grep {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
}

impl Tool for Grep {
    fn summary(&self) -> String {
        format!("{} in {}", self.pattern, self.path.as_deref().unwrap_or("."))
    }

    fn run(self: Box<Self>, call: &Call<'_>, _: Tap<'_>) -> Outcome {
        let matcher = RegexMatcherBuilder::new().multi_line(true).crlf(true).build(&self.pattern);
        let matcher = matcher.map_err(|error| Refusal::Invalid(format!("Bad pattern: {error}")))?;
        let only = self
            .glob
            .as_deref()
            .filter(|it| !it.is_empty())
            .map(super::glob::matcher)
            .transpose()?;
        let matches = AtomicUsize::new(0);
        let searcher = || {
            SearcherBuilder::new()
                .binary_detection(BinaryDetection::quit(0))
                .line_terminator(grep_matcher::LineTerminator::crlf())
                .heap_limit(Some(MAX_LINE_BUFFER))
                .build()
        };
        let look = |searcher: &mut Searcher, file: &mut dyn io::Read| {
            let mut lines = Vec::new();
            let keep = Lossy(|number, line: &str| {
                let room = matches.fetch_add(1, Relaxed) < MAX_MATCHES;
                lines
                    .extend(room.then(|| format!("{number}:{}", clip(line.trim_end(), MAX_SHOWN))));
                Ok(room)
            });
            if let Err(error) = searcher.search_reader(&matcher, file, keep) {
                lines.push(format!(" [not searched to its end: {error}]"));
            }
            Some(lines).filter(|lines| !lines.is_empty())
        };
        let wanted = |path: &_| only.as_ref().is_none_or(|only| only.is_match(path));
        let permit = call.search(self.path.as_deref().unwrap_or("."))?;
        Ok(permit.contents(wanted, searcher, look)?.map(|found| {
            let hits = found.hits.iter();
            let hits =
                hits.flat_map(|(path, lines)| lines.iter().map(move |it| format!("{path}:{it}\n")));
            let mut text: String = hits.collect();
            if text.is_empty() {
                text += "No matches.\n";
            } else if matches.load(Relaxed) > MAX_MATCHES {
                text += &format!("[Stopped at {MAX_MATCHES} matches; narrow the search]\n");
            }
            Ok(text + &omissions(&found))
        }))
    }
}
