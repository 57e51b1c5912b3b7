use std::ops::Range;

use bstr::ByteSlice;
use serde::Deserialize;
use vouchsafe_broker::MAX_FILE;
use vouchsafe_broker::redact::is_in_placeholder;

use super::{Call, Category, Definition, Means, Order, Outcome, Refusal, Tool, parse};

pub const TOOL: Definition = Definition {
    name: "edit_file",
    description: "Replace exact text in a file. It must match once, unless replace_all is set.",
    parameters: &[
        ("path", "string", "The file"),
        ("old_string", "string", "Text as it is in the file, without line numbers"),
        ("new_string", "string", "Its replacement"),
        ("replace_all?", "boolean", "Replace every match"),
    ],
    category: Category::Write,
    order: Order::InTurn,
    parse: parse::<EditFile>,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EditFile {
    path: String,
    old_string: String,
    new_string: String,
    replace_all: Option<bool>,
}

impl Tool for EditFile {
    fn summary(&self) -> String {
        self.path.clone()
    }

    fn run(self: Box<Self>, call: &Call<'_>, _: Means<'_>) -> Outcome {
        if self.old_string.is_empty() || self.old_string == self.new_string {
            let why = "old_string must not be empty or the same as new_string.";
            return Err(Refusal::Invalid(why.to_owned()));
        }
        Ok(call.edit(&self.path, |old| self.splice(old))?.write()?.map(Ok))
    }
}

impl EditFile {
    /// Every byte outside the matches is kept. New lines end as the line at the match does.
    fn splice(&self, file: &[u8]) -> Result<Vec<u8>, String> {
        let mut matches = find(file, &self.old_string);
        // A placeholder's random digits are not in the file, and must not make a quote ambiguous.
        if !matches.iter().all(|it| is_in_placeholder(file, it)) {
            matches.retain(|it| !is_in_placeholder(file, it));
        }
        if matches.is_empty() {
            let advice = if vouchsafe_common::text::has_cr_lines(file) {
                "Its lines end in a carriage return alone, so quote each as \\r."
            } else if file.is_utf8() {
                "Read it again, and copy exactly."
            } else if vouchsafe_common::text::is_utf16(file) {
                "The file is UTF-16; change it with bash."
            } else {
                "The file is not UTF-8, so quote only ASCII text."
            };
            return Err(format!("old_string is not in the file. {advice}"));
        }
        let times = match matches.as_slice() {
            // Repeated lines can match in two places that overlap.
            [only] => {
                let step = if file[only.start..].starts_with(b"\r\n") { 2 } else { 1 };
                let from = only.start + step;
                let later = find(&file[from..], &self.old_string);
                1 + later.iter().filter(|it| from + it.start < only.end).count()
            }
            all => all.len(),
        };
        if times > 1 && self.replace_all != Some(true) {
            return Err(format!(
                "old_string matches {times} times. Quote more, or set replace_all."
            ));
        }
        // An edit that quotes a carriage return is about line endings, and is taken as written.
        let literal = self.old_string.contains('\r') || self.new_string.contains('\r');
        let with_crlf = self.new_string.replace('\n', "\r\n");
        let feeds: Vec<usize> = file.find_iter("\n").collect();
        let mut edited = Vec::with_capacity(file.len());
        let mut kept = 0;
        for range in matches {
            let feed = feeds.get(feeds.partition_point(|at| *at < range.start)).or(feeds.last());
            let crlf = !literal && feed.is_some_and(|at| file[..*at].ends_with(b"\r"));
            edited.extend_from_slice(&file[kept..range.start]);
            edited.extend_from_slice(if crlf { &with_crlf } else { &self.new_string }.as_bytes());
            kept = range.end;
            if edited.len() as u64 > MAX_FILE {
                return Err(format!("The file would grow past {} MiB.", MAX_FILE >> 20));
            }
        }
        edited.extend_from_slice(&file[kept..]);
        Ok(edited)
    }
}

/// Where `quoted` occurs, with a line feed in it standing for either line ending.
fn find(file: &[u8], quoted: &str) -> Vec<Range<usize>> {
    if quoted.contains('\r') {
        return file.find_iter(quoted).map(|at| at..at + quoted.len()).collect();
    }
    // Where, in the file without them, each carriage return before a line feed was.
    let returns: Vec<usize> = file.find_iter("\r\n").enumerate().map(|(n, at)| at - n).collect();
    let in_file = |at: usize| at + returns.partition_point(|removed| *removed < at);
    let plain = file.replace("\r\n", "\n");
    plain.find_iter(quoted).map(|at| in_file(at)..in_file(at + quoted.len())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edit(file: &[u8], old: &str, new: &str, all: bool) -> Result<Vec<u8>, String> {
        let path = String::new();
        let replace_all = Some(all);
        EditFile { path, old_string: old.into(), new_string: new.into(), replace_all }.splice(file)
    }

    #[test]
    fn text_quoted_with_line_feeds_matches_any_ending_and_keeps_it() {
        assert_eq!(edit(b"a\r\nb\r\nc", "a\nb", "x\ny\nz", false).unwrap(), b"x\r\ny\r\nz\r\nc");
        assert_eq!(edit(b"a\r\nb\r\nc", "\nb\n", "\n", false).unwrap(), b"a\r\nc");
        assert_eq!(edit(b"a\r\nb", "b", "b\nc", false).unwrap(), b"a\r\nb\r\nc");
        assert_eq!(edit(b"a\nb\r\na\r\n", "a", "1\n2", true).unwrap(), b"1\n2\nb\r\n1\r\n2\r\n");
        assert_eq!(edit(b"a\r\nb\r\n", "\r\n", "\n", true).unwrap(), b"a\nb\n");
    }

    #[test]
    fn bytes_outside_the_edit_are_untouched() {
        let edited = edit(b"\xef\xbb\xbfcaf\xe9 old \xff", "old", "new", false).unwrap();
        assert_eq!(edited, b"\xef\xbb\xbfcaf\xe9 new \xff");
    }

    #[test]
    fn a_quote_is_not_looked_for_inside_a_placeholder_if_it_is_elsewhere() {
        let with = |port| format!("{port} [masked-secret:github:6ac80cd80525] secret");
        for all in [false, true] {
            assert_eq!(edit(with(80).as_bytes(), "80", "81", all).unwrap(), with(81).as_bytes());
            let edited = edit(with(80).as_bytes(), "secret", "x", all).unwrap();
            assert_eq!(edited, with(80).replace(" secret", " x").as_bytes());
        }
        assert!(edit(with(79).as_bytes(), "80", "81", false).unwrap_err().contains("2 times"));
    }

    #[test]
    fn an_absent_or_ambiguous_quote_is_refused() {
        assert!(edit(b"a a", "b", "c", false).unwrap_err().contains("not in the file"));
        assert!(edit(b"a a", "a", "c", false).unwrap_err().contains("matches 2 times"));
        assert!(edit(b"a\na\na", "a\na", "c", false).unwrap_err().contains("matches 2 times"));
    }
}
