//! Finds a pattern in one file after another, on any number of threads.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use grep_matcher::{LineTerminator, Matcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkMatch};
use serde::Deserialize;
use vouchsafe_broker::redact::Masker;
use vouchsafe_common::text::{bytes_without_bom, clip, count, is_utf16};

const MAX_MATCHES: usize = 20_000;
const MAX_SHOWN: usize = 400;
/// A file is searched only as far as a line longer than this.
const MAX_LINE_BUFFER: usize = 32 << 20;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Output {
    Lines,
    Files,
    Count,
}

/// What one file holds. It has rows only for [`Output::Lines`].
#[derive(Default)]
pub struct Hits {
    pub count: usize,
    pub rows: Vec<Row>,
}

pub enum Row {
    Match(u64, String),
    Context(u64, String),
    Gap,
    Unfinished(io::Error),
}

pub struct Finder<'a> {
    matcher: RegexMatcher,
    output: Output,
    context: usize,
    masker: &'a Masker,
    /// In all files so far.
    matches: AtomicUsize,
    binary: AtomicUsize,
    unfinished: AtomicUsize,
}

impl<'a> Finder<'a> {
    pub fn new(
        pattern: &str,
        ignore_case: bool,
        output: Output,
        context: usize,
        masker: &'a Masker,
    ) -> Result<Self, grep_regex::Error> {
        let mut builder = RegexMatcherBuilder::new();
        let matcher =
            builder.multi_line(true).crlf(true).case_insensitive(ignore_case).build(pattern)?;
        let [matches, binary, unfinished] = Default::default();
        Ok(Self { matcher, output, context, masker, matches, binary, unfinished })
    }

    pub fn searcher(&self) -> Searcher {
        SearcherBuilder::new()
            .binary_detection(BinaryDetection::quit(0))
            .line_terminator(LineTerminator::crlf())
            .heap_limit(Some(MAX_LINE_BUFFER))
            .build()
    }

    pub fn look(&self, searcher: &mut Searcher, file: &mut dyn io::Read) -> Option<Hits> {
        let mut keep = Keep { finder: self, hits: Hits::default(), found: Vec::new() };
        let searched = if self.output == Output::Lines && self.context > 0 {
            keep.with_context(searcher, file)
        } else {
            searcher.search_reader(&self.matcher, file, &mut keep)
        };
        match searched {
            Err(error) if self.output == Output::Lines => {
                keep.hits.rows.push(Row::Unfinished(error))
            }
            Err(_) => _ = self.unfinished.fetch_add(1, Relaxed),
            Ok(()) => {}
        }
        Some(keep.hits).filter(|it| it.count > 0 || !it.rows.is_empty())
    }

    /// What the whole search left out.
    pub fn notes(&self) -> String {
        let mut notes = String::new();
        if self.matches.load(Relaxed) > MAX_MATCHES {
            notes += &format!("[Stopped at {MAX_MATCHES} matches; narrow the search]\n");
        }
        for (files, kind) in [(&self.binary, "binary file"), (&self.unfinished, "file")] {
            if let files @ 1.. = files.load(Relaxed) {
                notes += &format!("[{} not searched to the end]\n", count(files, kind));
            }
        }
        notes
    }

    /// The masker is given all the text around the line, since a key can span many lines.
    fn shown(&self, text: &[u8], line: Range<usize>) -> String {
        let line = self.masker.mask_lines(text, line);
        let line = String::from_utf8_lossy(&line);
        // A long line is shown from just before its match.
        let long = line.len() > MAX_SHOWN;
        let first = long.then(|| self.matcher.find(line.as_bytes()).ok().flatten()).flatten();
        let from = first.map_or(0, |it| it.start().saturating_sub(MAX_SHOWN / 4));
        let from = line.floor_char_boundary(from);
        let cut = if from > 0 { "…" } else { "" };
        format!("{cut}{}", clip(line[from..].trim_end(), MAX_SHOWN))
    }
}

/// Collects one file's hits.
struct Keep<'a> {
    finder: &'a Finder<'a>,
    hits: Hits,
    /// The numbers of the matching lines, while their rows wait for their context.
    found: Vec<u64>,
}

impl Keep<'_> {
    /// The searcher would hand over a line of context alone, which is too little to mask it by.
    fn with_context(&mut self, searcher: &mut Searcher, file: &mut dyn io::Read) -> io::Result<()> {
        let finder = self.finder;
        let mut text = Vec::new();
        file.take(MAX_LINE_BUFFER as u64).read_to_end(&mut text)?;
        // The searcher decodes it, so its lines would not be those of these bytes.
        if is_utf16(&text) {
            text = encoding_rs::UTF_16LE.decode(&text).0.into_owned().into_bytes();
        }
        let text = bytes_without_bom(&text);
        searcher.search_reader(&finder.matcher, text, &mut *self)?;
        let context = finder.context as u64;
        let last_wanted = self.found.last().map_or(0, |it| it + context);
        let mut start = 0;
        let mut last_shown = None;
        for (number, line) in (1..=last_wanted).zip(text.split_inclusive(|it| *it == b'\n')) {
            let range = start..start + line.len();
            start = range.end;
            let next = self.found.partition_point(|it| it + context < number);
            if self.found.get(next).is_none_or(|it| number + context < *it) {
                continue;
            }
            if last_shown.replace(number).is_some_and(|it| it + 1 < number) {
                self.hits.rows.push(Row::Gap);
            }
            let row =
                if self.found.binary_search(&number).is_ok() { Row::Match } else { Row::Context };
            self.hits.rows.push(row(number, finder.shown(text, range)));
        }
        if text.len() == MAX_LINE_BUFFER {
            return Err(io::Error::other("it is too large to search with context"));
        }
        Ok(())
    }
}

impl Sink for Keep<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        let finder = self.finder;
        if finder.output == Output::Lines && finder.matches.fetch_add(1, Relaxed) >= MAX_MATCHES {
            return Ok(false);
        }
        self.hits.count += 1;
        let number = found.line_number().unwrap_or(0);
        match finder.output {
            Output::Files => return Ok(false),
            Output::Count => {}
            Output::Lines if finder.context > 0 => self.found.push(number),
            Output::Lines => {
                let line = finder.shown(found.buffer(), found.bytes_range_in_buffer());
                self.hits.rows.push(Row::Match(number, line));
            }
        }
        Ok(true)
    }

    fn binary_data(&mut self, _: &Searcher, _: u64) -> io::Result<bool> {
        self.finder.binary.fetch_add(1, Relaxed);
        Ok(false)
    }
}
