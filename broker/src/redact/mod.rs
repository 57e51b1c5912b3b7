//! Replaces secrets with placeholders. `docs/secrets.md` says what is masked, and where.
//!
//! `Log::append` masks all content, and the model's context is folded from what it stored. Code
//! that cuts text before it gets there masks first, since half a token has no shape.

mod placeholder;
mod shapes;
mod stream;
#[cfg(test)]
mod tests;
mod values;

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, MutexGuard, OnceLock};

use bstr::ByteSlice;
use vouchsafe_common::sync::lock;
use vouchsafe_policy::is_secret_name;

pub use self::placeholder::{has_placeholder, is_in_placeholder, refuse_placeholder};
pub use self::stream::Stream;
use self::values::Values;
use crate::dirs::Dirs;
use crate::egress::Secret;
use vouchsafe_common::env::Env;

/// A shorter value would mask ordinary text.
const MIN_VALUE: usize = 8;
const PROVIDER_KEY: &str = "provider-key";
/// How many masked values are remembered for `/undo`.
const MAX_REMEMBERED: usize = 10_000;

/// Whom text is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    /// The sensitive-transfer override lifts its masks, but for those on providers' keys.
    Model,
    /// It is only kept.
    Record,
}

/// The keys that reach the model's providers. No grant shows one.
pub trait ProviderKeys: Send + Sync {
    /// The environment variables that hold them.
    fn variables(&self) -> &[String];

    /// Hands over those that it has not handed over yet.
    fn take_new(&self, take: &mut dyn FnMut(&str));
}

pub struct Masker {
    env: Env,
    key_file: PathBuf,
    /// Read when the first secret is found.
    key: OnceLock<String>,
    values: Mutex<Values>,
    /// More of them: the keys of providers, some of which turn up later.
    secrets: Box<dyn ProviderKeys>,
    lifted: AtomicBool,
    /// The value of each placeholder made since the program started. It is never stored.
    remembered: Mutex<HashMap<String, Vec<u8>>>,
}

type Found = (Range<usize>, &'static str);

impl Masker {
    pub fn new(env: &Env, dirs: &Dirs, secrets: impl ProviderKeys + 'static) -> Self {
        Self {
            env: env.clone(),
            key_file: dirs.state.join("mask.key"),
            key: OnceLock::new(),
            values: Mutex::default(),
            secrets: Box::new(secrets),
            lifted: AtomicBool::new(false),
            remembered: Mutex::default(),
        }
    }

    fn values(&self) -> MutexGuard<'_, Values> {
        self.secrets.take_new(&mut |secret| self.add(secret.as_bytes(), PROVIDER_KEY));
        lock(&self.values)
    }

    /// Whether a variable holds a provider's key, by its name or by what is in its value.
    pub fn holds_provider_key(&self, name: &str) -> bool {
        let value = self.env.get(name);
        let same = |key: &String| key == name || value.is_some() && self.env.get(key) == value;
        self.secrets.variables().iter().any(same)
            || value.is_some_and(|it| self.shows_provider_key(it.as_encoded_bytes()))
    }

    pub fn shows_provider_key(&self, text: &[u8]) -> bool {
        self.values().find(text).any(|(_, kind)| kind == PROVIDER_KEY)
    }

    /// Masks a value that a definition gives from now on, if its name says that it is a secret.
    pub fn add_if_secret(&self, name: &str, value: &[u8]) {
        if is_secret_name(name) {
            self.add(value, "variable");
        }
    }

    /// Masks a granted variable's value from now on, unless it is plainly a setting.
    pub fn add_variable(&self, name: &str) {
        let Some(value) = self.env.get(name).map(|it| it.as_encoded_bytes()) else { return };
        self.add_if_secret(name, value);
        let setting = value.starts_with(b"/") || value.iter().all(u8::is_ascii_lowercase);
        if !setting {
            self.add(value, "variable");
        }
    }

    pub(crate) fn add_credential(&self, secret: &Secret) {
        secret.parts().iter().for_each(|part| self.add(part.as_bytes(), "credential"));
    }

    /// Masks these from now on.
    pub fn add_from_files(&self, values: Vec<Vec<u8>>) {
        values.iter().for_each(|value| self.add(value, "file"));
    }

    fn add(&self, value: &[u8], kind: &'static str) {
        let mut values = lock(&self.values);
        // Line by line, as it is and as JSON would quote it.
        for line in value.lines().map(<[u8]>::trim_ascii).filter(|it| it.len() >= MIN_VALUE) {
            for form in [line.to_vec(), line.replace(r"\", r"\\").replace("\"", r#"\""#)] {
                values.add(form, kind);
            }
        }
    }

    /// Follows the sensitive-transfer override.
    pub(crate) fn lift(&self, lifted: bool) {
        self.lifted.store(lifted, SeqCst);
    }

    pub fn finds(&self, text: &[u8]) -> bool {
        !self.find(text, Audience::Record).is_empty()
    }

    /// Whether `old` holds a secret that `new` does not, so that no file can give its value again.
    pub fn loses_a_secret(&self, old: &[u8], new: &[u8]) -> bool {
        let found = self.find(old, Audience::Record);
        found.into_iter().any(|(range, _)| !new.contains_str(&old[range]))
    }

    /// Masking twice is the same as masking once, and no line is added or lost.
    pub fn mask<'a>(&self, text: &'a [u8], audience: Audience) -> Cow<'a, [u8]> {
        self.replace(text, 0..text.len(), &self.find(text, audience))
    }

    pub fn mask_text(&self, text: String, audience: Audience) -> String {
        match self.mask(text.as_bytes(), audience) {
            Cow::Borrowed(_) => text,
            Cow::Owned(masked) => masked.to_str_lossy().into_owned(),
        }
    }

    /// Some whole lines of a text, for the model, masked in the light of those before them.
    pub fn mask_lines<'a>(&self, text: &'a [u8], lines: Range<usize>) -> Cow<'a, [u8]> {
        let from = shapes::context_of(text, lines.start);
        let text = &text[from..lines.end];
        self.replace(text, lines.start - from..text.len(), &self.find(text, Audience::Model))
    }

    /// In order, and apart from each other.
    fn find(&self, text: &[u8], audience: Audience) -> Vec<Found> {
        let lifted = audience == Audience::Model && self.lifted.load(SeqCst);
        let mut all: Vec<_> =
            self.values().find(text).filter(|(_, kind)| !lifted || *kind == PROVIDER_KEY).collect();
        // A configured value could be a part of a placeholder's own text.
        all.retain(|(range, _)| !is_in_placeholder(text, range));
        if !lifted {
            all.extend(shapes::find(text));
        }
        all.sort_by_key(|(range, _)| range.start);
        all.dedup_by(|(next, _), (kept, _)| {
            let overlaps = next.start < kept.end;
            kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
            overlaps
        });
        all
    }

    /// A part of `text`, with a placeholder for each secret that reaches into it.
    fn replace<'a>(&self, text: &'a [u8], part: Range<usize>, found: &[Found]) -> Cow<'a, [u8]> {
        let mut masked = Vec::new();
        let mut kept = part.start;
        let within = found.iter().filter(|(it, _)| it.end > part.start && it.start < part.end);
        for (range, kind) in within {
            let value = &text[range.clone()];
            let placeholder = self.placeholder(value, kind);
            masked.extend_from_slice(&text[kept..range.start.max(kept)]);
            masked.extend_from_slice(placeholder.as_bytes());
            kept = range.end.min(part.end);
            let mut remembered = lock(&self.remembered);
            if remembered.len() < MAX_REMEMBERED {
                remembered.entry(placeholder).or_insert_with(|| value.to_vec());
            }
        }
        if masked.is_empty() {
            return Cow::Borrowed(&text[part]);
        }
        masked.extend_from_slice(&text[kept..part.end]);
        Cow::Owned(masked)
    }
}
