use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkMatch};
use serde::Deserialize;
use vouchsafe_broker::redact::Masker;
use vouchsafe_common::text::{clip, count};

use super::{Call, Category, Definition, Means, Order, Outcome, Refusal, Tool, omissions, parse};

pub const TOOL: Definition = Definition {
    name: "grep",
    description: "Search file contents. Skips ignored, binary and secret files.",
    parameters: &[
        ("pattern", "string", "A regular expression; (?i) ignores case"),
        ("path?", "string", "A directory or file; the workspace by default"),
        ("glob?", "string", "Only files that match, such as *.rs"),
    ],
    category: Category::Read,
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

    fn run(self: Box<Self>, call: &Call<'_>, _: Means<'_>) -> Outcome {
        let matcher = RegexMatcherBuilder::new().multi_line(true).crlf(true).build(&self.pattern);
        let matcher = matcher.map_err(|error| Refusal::Invalid(format!("Bad pattern: {error}")))?;
        let only = self
            .glob
            .as_deref()
            .filter(|it| !it.is_empty())
            .map(super::glob::matcher)
            .transpose()?;
        let [matches, binary] = [0, 0].map(AtomicUsize::new);
        let searcher = || {
            SearcherBuilder::new()
                .binary_detection(BinaryDetection::quit(0))
                .line_terminator(grep_matcher::LineTerminator::crlf())
                .heap_limit(Some(MAX_LINE_BUFFER))
                .build()
        };
        let masker = call.masker();
        let look = |searcher: &mut Searcher, file: &mut dyn io::Read| {
            let mut lines = Vec::new();
            let keep = Keep {
                matcher: &matcher,
                masker,
                matches: &matches,
                binary: &binary,
                lines: &mut lines,
            };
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
            if let binary @ 1.. = binary.load(Relaxed) {
                text += &format!("[{} not searched to the end]\n", count(binary, "binary file"));
            }
            Ok(text + &omissions(&found))
        }))
    }
}

/// Collects one file's matching lines. The counts are for the whole search.
struct Keep<'a> {
    matcher: &'a RegexMatcher,
    masker: &'a Masker,
    matches: &'a AtomicUsize,
    binary: &'a AtomicUsize,
    lines: &'a mut Vec<String>,
}

impl Sink for Keep<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        if self.matches.fetch_add(1, Relaxed) >= MAX_MATCHES {
            return Ok(false);
        }
        let line = self.masker.mask_lines(found.buffer(), found.bytes_range_in_buffer());
        let line = String::from_utf8_lossy(&line);
        // A long line is shown from just before its match.
        let long = line.len() > MAX_SHOWN;
        let first = long.then(|| self.matcher.find(line.as_bytes()).ok().flatten()).flatten();
        let from = line
            .floor_char_boundary(first.map_or(0, |it| it.start().saturating_sub(MAX_SHOWN / 4)));
        let number = found.line_number().unwrap_or(0);
        let cut = if from > 0 { "…" } else { "" };
        self.lines.push(format!("{number}:{cut}{}", clip(line[from..].trim_end(), MAX_SHOWN)));
        Ok(true)
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.binary.fetch_add(1, Relaxed);
        Ok(false)
    }
}
