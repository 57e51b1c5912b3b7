//! What stands for a secret, and the way back from it.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::Regex;
use vouchsafe_journal::Hash;

use super::{Audience, Masker, lock};

const MARK: &str = "masked-secret:";
const TAG_DIGITS: usize = 12;
const LONGEST: usize = 48;

#[derive(Debug, thiserror::Error)]
#[error(
    "a [{MARK}…] placeholder is not the secret that it stands for. It works only whole, and in \
     the file that it was read from with read_file. Elsewhere, refer to that file or variable, or \
     ask the person to fill in the value"
)]
pub struct StrayPlaceholder;

/// For text that has no way back to the real values, such as a command.
pub fn refuse_placeholder(text: &str) -> Result<(), StrayPlaceholder> {
    let text = text.as_bytes();
    if lookalikes(text).next().is_some() || bracketed(text) > 0 {
        return Err(StrayPlaceholder);
    }
    Ok(())
}

/// Counts the mark in brackets, however a model has shortened or respelt what goes with it.
fn bracketed(text: &[u8]) -> usize {
    static SPELLING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?i-u)\[masked[-_ ]secret[^\]\n'"]{0,48}\]"#).expect("a valid pattern")
    });
    SPELLING.find_iter(text).count()
}

/// Placeholders, whole or damaged, without their brackets.
fn lookalikes(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let fits = |it: &&u8| it.is_ascii_lowercase() || it.is_ascii_digit() || b":-".contains(it);
    let extent = move |at: usize| at..at + text[at..].iter().take(LONGEST).take_while(fits).count();
    text.find_iter(MARK).map(extent).filter(|it| it.len() > MARK.len())
}

pub fn has_placeholder(bytes: &[u8]) -> bool {
    lookalikes(bytes).next().is_some()
}

pub fn is_in_placeholder(text: &[u8], range: &Range<usize>) -> bool {
    let from = range.start.saturating_sub(LONGEST);
    let near = &text[from..text.len().min(range.start + LONGEST)];
    lookalikes(near).any(|it| from + it.start <= range.start && range.end <= from + it.end)
}

fn substitute<V: AsRef<[u8]>>(text: &[u8], values: &HashMap<String, V>) -> Vec<u8> {
    let mut whole = Vec::with_capacity(text.len());
    let mut kept = 0;
    for inner in lookalikes(text) {
        let range = inner.start.saturating_sub(1).max(kept)..inner.end + 1;
        if let Some(value) = text.get(range.clone()).and_then(|it| values.get(it.to_str().ok()?)) {
            whole.extend_from_slice(&text[kept..range.start]);
            whole.extend_from_slice(value.as_ref());
            kept = range.end;
        }
    }
    whole.extend_from_slice(&text[kept..]);
    whole
}

impl Masker {
    /// The same in every session. Its tag is keyed, so that it cannot confirm a guess.
    pub(super) fn placeholder(&self, value: &[u8], kind: &str) -> String {
        let key = self.key.get_or_init(|| vouchsafe_common::own_files::random_key(&self.key_file));
        let tag = Hash::of(&[key.as_bytes(), value].concat()).to_string();
        format!("[{MARK}{kind}:{}]", &tag[..TAG_DIGITS])
    }

    /// A file's new content, with the values that its `old` content holds put back.
    pub fn unmask(&self, new: &[u8], old: &[u8]) -> Result<Vec<u8>, StrayPlaceholder> {
        let found = self.find(old, Audience::Record).into_iter().map(|(at, kind)| (&old[at], kind));
        let values: HashMap<_, _> =
            found.map(|(value, kind)| (self.placeholder(value, kind), value)).collect();
        let real = substitute(new, &values);
        // An edit can cut into a placeholder, and leave either its mark or its tag.
        let tags: HashSet<_> = values
            .keys()
            .map(|it| &it.as_bytes()[it.len() - 1 - TAG_DIGITS..it.len() - 1])
            .collect();
        let remains = |text: &[u8]| -> HashSet<Vec<u8>> {
            let runs = (!tags.is_empty()).then(|| text.split(|it| !it.is_ascii_hexdigit()));
            let tagged = runs.into_iter().flatten().filter(|it| tags.contains(it));
            lookalikes(text).map(|it| &text[it]).chain(tagged).map(<[u8]>::to_vec).collect()
        };
        let left = remains(&real);
        if left.is_empty() || left.is_subset(&remains(old)) {
            Ok(real)
        } else {
            Err(StrayPlaceholder)
        }
    }

    /// Refuses content in which a shortened placeholder takes the place of a value in `old`. Prose
    /// about placeholders costs no secret, and passes.
    pub fn refuse_stand_in(&self, new: &[u8], old: &[u8]) -> Result<(), StrayPlaceholder> {
        let fewer = |value: &[u8]| new.find_iter(value).count() < old.find_iter(value).count();
        let loses = || self.find(old, Audience::Record).into_iter().any(|(at, _)| fewer(&old[at]));
        if bracketed(new) > bracketed(old) && loses() { Err(StrayPlaceholder) } else { Ok(()) }
    }

    /// The content with this digest, if that is what `masked` was made from and every value in it
    /// has been masked since the program started.
    pub fn recover(&self, masked: &[u8], digest: Hash) -> Option<Vec<u8>> {
        Some(substitute(masked, &lock(&self.remembered))).filter(|it| Hash::of(it) == digest)
    }
}
