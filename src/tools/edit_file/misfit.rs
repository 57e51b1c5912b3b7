//! Says why a quote does not fit, with enough of the file that the model need not read it again.

use std::collections::{BTreeMap, HashMap};

use bstr::ByteSlice;
use vouchsafe_common::text::{as_text, clip, has_cr_lines, is_utf16, some_of, unified_diff};

/// Of the difference between a quote and its nearest match.
const MAX_SHOWN: usize = 4_000;
/// A line that is there more often, such as `}`, does not say where the quote belongs.
const MAX_REPEATS: usize = 200;

pub fn ambiguous(file: &[u8], starts: &[usize]) -> String {
    let feeds: Vec<usize> = file.find_iter("\n").collect();
    let line = |start: &usize| (1 + feeds.partition_point(|feed| feed < start)).to_string();
    let lines = some_of(starts.iter().map(line)).unwrap_or_default();
    let times = starts.len();
    format!("old_string matches {times} times, at lines {lines}. Quote more, or set replace_all.")
}

pub fn absent(file: &[u8], quote: &str) -> String {
    let advice = if has_cr_lines(file) {
        "Its lines end in a carriage return alone, so quote each as \\r.".to_owned()
    } else if is_utf16(file) {
        "The file is UTF-16; change it with bash.".to_owned()
    } else if !file.is_utf8() && !quote.is_ascii() {
        "The file is not UTF-8, so quote only ASCII text.".to_owned()
    } else {
        nearest(&as_text(file), quote)
            .unwrap_or_else(|| "Nothing is like it; read it again.".into())
    };
    format!("old_string is not in the file. {advice}")
}

fn nearest(file: &str, quote: &str) -> Option<String> {
    let lines: Vec<_> = file.lines().collect();
    let quoted: Vec<_> = quote.lines().collect();
    let start = by_shared_lines(&lines, &quoted).or_else(|| by_shared_words(&lines, &quoted))?;
    let found = &lines[start..lines.len().min(start + quoted.len())];
    let [ours, theirs] = [&quoted[..], found].map(|lines| lines.join("\n") + "\n");
    let how = match ours.split_whitespace().eq(theirs.split_whitespace()) {
        true => "differs only in spaces, tabs or line ends",
        false => "differs so",
    };
    let difference = unified_diff(&ours, &theirs);
    let difference: Vec<_> = difference.lines().filter(|it| !it.starts_with("@@")).collect();
    Some(format!(
        "The nearest match starts at line {}, and {how} (- your quote, + the file):\n{}",
        start + 1,
        clip(&difference.join("\n"), MAX_SHOWN)
    ))
}

/// Each quoted line that is in the file, but for its indentation, votes for where the quote starts.
fn by_shared_lines(lines: &[&str], quoted: &[&str]) -> Option<usize> {
    let mut places = HashMap::<_, Vec<_>>::new();
    for (index, line) in lines.iter().enumerate() {
        places.entry(line.trim()).or_default().push(index);
    }
    let mut votes = BTreeMap::<usize, usize>::new();
    for (offset, line) in quoted.iter().map(|it| it.trim()).enumerate() {
        let found = places.get(line).filter(|it| it.len() <= MAX_REPEATS);
        for index in found.into_iter().flatten() {
            *votes.entry(index.saturating_sub(offset)).or_default() += line.len();
        }
    }
    let best = votes.into_iter().rev().max_by_key(|(_, weight)| *weight);
    best.filter(|(_, weight)| *weight > 3).map(|(start, _)| start)
}

/// The line that has most of the words in the quote's longest, if it has half of them.
fn by_shared_words(lines: &[&str], quoted: &[&str]) -> Option<usize> {
    let (offset, longest) = quoted.iter().enumerate().max_by_key(|(_, line)| line.trim().len())?;
    let words = longest.split(|it: char| !it.is_alphanumeric()).filter(|it| !it.is_empty());
    let words: Vec<_> = words.take(30).collect();
    let weight = |line: &str| -> usize {
        words.iter().filter(|word| line.contains(**word)).map(|word| word.len()).sum()
    };
    let weighed = lines.iter().map(|line| weight(line)).enumerate();
    let (index, best) = weighed.rev().max_by_key(|(_, weight)| *weight)?;
    (best > 0 && best * 2 >= weight(longest)).then(|| index.saturating_sub(offset))
}

#[test]
fn the_nearest_match_is_shown_with_its_line_and_its_difference() {
    let file = b"fn a() {\n\tlet total = 1;\n}\n\nfn b() {\n\tsend(total, \"x\");\n}\n";
    let said = absent(file, "fn b() {\n    send(total, \"x\");");
    assert!(said.contains("line 5, and differs only in spaces"), "{said}");
    assert!(said.ends_with("-    send(total, \"x\");\n+\tsend(total, \"x\");"), "{said}");
    assert!(absent(file, "send(total, 'x')").contains("line 6, and differs so"));
    assert!(absent(file, "something else").contains("Nothing is like it"));
    assert!(ambiguous(file, &[0, 28]).contains("at lines 1, 5."));
}
