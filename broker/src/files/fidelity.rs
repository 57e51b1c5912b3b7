//! Writes that would succeed, and quietly do something other than what the model meant.

use std::io;

use bstr::ByteSlice;
use vouchsafe_common::disk::Stat;
use vouchsafe_common::target::Target;
use vouchsafe_common::text::{is_hidden, is_utf16};

use crate::workspace::Copies;

const CONVERT: &str = "Use edit_file with ASCII text, or convert the file with iconv in bash";

/// No encoding is guessed: all that is known is that the old content is not UTF-8.
pub(super) fn keeps_encoding(old: &[u8], new: &[u8]) -> io::Result<()> {
    let why = if is_utf16(old) {
        "it is UTF-16, and this would write UTF-8. Convert it with iconv in bash".to_owned()
    } else if old.is_utf8() || !new.is_utf8() || new.is_ascii() {
        return Ok(());
    } else if new.contains_str("\u{fffd}") {
        format!(
            "it is not UTF-8, and \u{fffd} would replace the bytes that it stands for. {CONVERT}"
        )
    } else {
        format!("it is not UTF-8, and this would change its encoding. {CONVERT}")
    };
    Err(io::Error::other(why))
}

/// A file is replaced in one step, which would leave its other names with the old content.
pub(super) fn has_one_name(file: &Stat, copies: &Copies) -> io::Result<()> {
    if file.links <= 1 || file.links as usize <= 1 + copies.links_to(file) {
        return Ok(());
    }
    Err(io::Error::other(
        "it has other hard links, which would keep the old content. If that is meant, give it a \
         copy of its own first, as `sed -i '' FILE` in bash does",
    ))
}

/// For a file that is to be made, with any missing directories. The other name is not quoted, since
/// what sets it apart may be untrusted text.
pub(super) fn has_no_look_alike(target: &Target) -> io::Result<()> {
    let name = target.missing.iter().next().unwrap_or(&target.name).to_string_lossy();
    // A directory that cannot be listed shows nobody two such names.
    let entries = target.parent.entries().into_iter().flatten().flatten();
    let mut others = entries.map(|entry| entry.file_name());
    if !others.any(|other| look_alike(&name, &other.to_string_lossy())) {
        return Ok(());
    }
    Err(io::Error::other(
        "a name that looks the same is there already, and differs in letter case, accents, spaces \
         or unseen characters. Copy it from list_dir, or use bash if a second one is meant",
    ))
}

fn look_alike(one: &str, other: &str) -> bool {
    // Unicode's table also pairs `1` with `l`, which honest ASCII names do differ in.
    if one.is_ascii() && other.is_ascii() {
        return one.trim().eq_ignore_ascii_case(other.trim());
    }
    let shape = |name: &str| {
        let seen: String = name.chars().filter(|it| !is_hidden(*it)).collect();
        let seen = seen.trim().to_lowercase();
        // A number tells two files apart, however it is drawn.
        let digits: String = seen.chars().filter(char::is_ascii_digit).collect();
        (unicode_security::skeleton(&seen).collect::<String>(), digits)
    };
    shape(one) == shape(other)
}

#[test]
fn names_look_alike_only_if_a_person_could_take_one_for_the_other() {
    let alike = [
        ("README.md", "Readme.md"),
        ("caf\u{e9}.txt", "cafe\u{301}.txt"),
        ("a b", "a\u{a0}b"),
        ("main.rs", "main.rs "),
        ("main.rs", "m\u{430}in.rs"),
        ("main.rs", "ma\u{200b}in.rs"),
    ];
    for (one, other) in alike {
        assert!(look_alike(one, other), "{one} {other}");
    }
    for (one, other) in
        [("file1", "filel"), ("modern", "modem"), ("caf\u{e9}", "cafe"), ("一", "二")]
    {
        assert!(!look_alike(one, other), "{one} {other}");
    }
}
