//! One replacement.

use std::ops::Range;

use bstr::ByteSlice;
use serde::Deserialize;
use vouchsafe_broker::MAX_FILE;
use vouchsafe_broker::redact::is_in_placeholder;
use vouchsafe_common::text::bytes_without_bom;

use super::misfit;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    pub old_string: String,
    pub new_string: String,
    pub replace_all: Option<bool>,
}

impl Edit {
    /// Every byte outside the matches is kept. New lines end as the line at the match does.
    pub fn splice(&self, file: &[u8]) -> Result<Vec<u8>, String> {
        let mut matches = find(file, &self.old_string);
        // A placeholder's random digits are not in the file, and must not make a quote ambiguous.
        if !matches.iter().all(|it| is_in_placeholder(file, it)) {
            matches.retain(|it| !is_in_placeholder(file, it));
        }
        if matches.is_empty() {
            return Err(misfit::absent(file, &self.old_string));
        }
        let mut starts: Vec<_> = matches.iter().map(|it| it.start).collect();
        // Repeated lines can match in two places that overlap.
        if let [only] = matches.as_slice() {
            let step = if file[only.start..].starts_with(b"\r\n") { 2 } else { 1 };
            let from = only.start + step;
            let later = find(&file[from..], &self.old_string).into_iter().map(|it| from + it.start);
            starts.extend(later.filter(|start| *start < only.end));
        }
        if starts.len() > 1 && self.replace_all != Some(true) {
            return Err(misfit::ambiguous(file, &starts));
        }
        if !file.is_utf8() {
            self.keeps_other_encoding(file, &matches)?;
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

    /// For a file whose encoding is not known, except that it is not UTF-8.
    fn keeps_other_encoding(&self, file: &[u8], matches: &[Range<usize>]) -> Result<(), String> {
        if self.new_string.chars().any(|it| !it.is_ascii() && !self.old_string.contains(it)) {
            return Err("The file is not UTF-8, so new_string would mix two encodings in it. \
                        Write only ASCII, or convert the file with iconv in bash."
                .to_owned());
        }
        // In Shift JIS, Big5 and GBK the second byte of a character can be a letter or a backslash.
        let may_split = |range: &Range<usize>| {
            bytes_without_bom(&file[..range.start]).last().is_some_and(|it| !it.is_ascii())
                && (b'@'..=b'~').contains(&file[range.start])
        };
        if matches.iter().any(may_split) {
            return Err("The file is not UTF-8, and a match may start inside one of its \
                        characters. Start the quote at a space, a digit or punctuation."
                .to_owned());
        }
        Ok(())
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
        let replace_all = Some(all);
        Edit { old_string: old.into(), new_string: new.into(), replace_all }.splice(file)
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
    fn a_file_in_another_encoding_gets_no_utf8_and_loses_no_character() {
        // The second byte of this Shift JIS character is a backslash.
        let file = b"\x95\x5c = 1";
        assert_eq!(edit(file, "1", "2", false).unwrap(), b"\x95\x5c = 2");
        assert!(edit(file, "1", "\u{e9}", false).unwrap_err().contains("mix two encodings"));
        assert!(edit(file, "\\", "/", true).unwrap_err().contains("inside one of its"));
    }

    #[test]
    fn an_absent_or_ambiguous_quote_is_refused() {
        assert!(edit(b"a a", "b", "c", false).unwrap_err().contains("not in the file"));
        assert!(edit(b"a a", "a", "c", false).unwrap_err().contains("matches 2 times"));
        assert!(edit(b"a\na\na", "a\na", "c", false).unwrap_err().contains("matches 2 times"));
    }
}
