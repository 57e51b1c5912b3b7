//! Git configuration files as plain lists of settings.

use std::collections::{BTreeMap, BTreeSet};
use std::{fmt, io};

use bstr::{BString, ByteSlice};
use gix_config::parse::{EventRef, Events};

/// Each setting repeats its section's name, so a small file could otherwise fill memory.
const MAX_HEADER: usize = 1024;
const MAX_SETTINGS: usize = 50_000;

/// The section and the name are in lower case.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub section: String,
    pub subsection: Option<BString>,
    pub name: String,
}

impl Key {
    pub fn new(section: &str, name: &str) -> Self {
        Self { section: section.into(), subsection: None, name: name.into() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.subsection {
            Some(subsection) => write!(f, "{}.{subsection}.{}", self.section, self.name),
            None => write!(f, "{}.{}", self.section, self.name),
        }
    }
}

#[derive(Default)]
pub struct Config {
    pub settings: Vec<(Key, BString)>,
    /// The file's text in pieces, each with the setting it spells, if any.
    text: Vec<(Option<usize>, Vec<u8>)>,
}

impl Config {
    pub fn parse(bytes: &[u8]) -> io::Result<Self> {
        let invalid = || io::Error::new(io::ErrorKind::InvalidData, "it is not a valid git config");
        let events = Events::from_bytes(bytes, None).map_err(|_| invalid())?;
        let (mut config, mut key) = (Self::default(), Key::default());
        let (mut value, mut open, mut assigned) = (Vec::new(), None, false);
        for event in events.iter() {
            let mut ends = false;
            match event {
                EventRef::SectionHeader { name, separator, subsection_name } => {
                    let dotted = separator.is_some_and(|separator| separator == ".");
                    key.section = name.to_str_lossy().to_lowercase();
                    key.subsection = subsection_name.map(|sub| {
                        if dotted { sub.to_ascii_lowercase().into() } else { sub.into() }
                    });
                    if name.len() + subsection_name.map_or(0, |sub| sub.len()) > MAX_HEADER {
                        return Err(invalid());
                    }
                }
                EventRef::SectionValueName(_) if config.settings.len() == MAX_SETTINGS => {
                    return Err(invalid());
                }
                EventRef::SectionValueName(name) => {
                    key.name = name.to_str_lossy().to_lowercase();
                    (open, assigned) = (Some(config.settings.len()), false);
                    value.clear();
                }
                EventRef::KeyValueSeparator => assigned = true,
                EventRef::ValueNotDone(part) => value.extend_from_slice(part),
                EventRef::Value(part) | EventRef::ValueDone(part) => {
                    value.extend_from_slice(part);
                    let value = gix_config::value::normalize(value.as_bstr()).into_owned();
                    config
                        .settings
                        .push((key.clone(), if assigned { value } else { "true".into() }));
                    ends = true;
                }
                _ => {}
            }
            if config.text.last().is_none_or(|(owner, _)| *owner != open) {
                config.text.push((open, Vec::new()));
            }
            if let Some((_, piece)) = config.text.last_mut() {
                event.write_to(piece)?;
            }
            if ends {
                open = None;
            }
        }
        Ok(config)
    }

    pub fn last(&self, section: &str, name: &str) -> Option<&BString> {
        let wanted = Key::new(section, name);
        self.settings.iter().rev().find(|(key, _)| *key == wanted).map(|(_, value)| value)
    }

    pub fn by_key(&self) -> BTreeMap<&Key, Vec<&BString>> {
        let mut values = BTreeMap::<_, Vec<_>>::new();
        self.settings.iter().for_each(|(key, value)| values.entry(key).or_default().push(value));
        values
    }

    /// The file's own text, comments and all, less these keys.
    pub fn text_without(&self, keys: &BTreeSet<&Key>) -> Vec<u8> {
        let dropped =
            |at| self.settings.get(at).is_some_and(|(key, _): &(_, _)| keys.contains(key));
        let mut text = Vec::new();
        let mut after_dropped = false;
        for (owner, piece) in &self.text {
            if owner.is_some_and(dropped) {
                text.truncate(text.trim_end_with(|c| c == ' ' || c == '\t').len());
            } else {
                let whole_line = after_dropped && text.ends_with(b"\n");
                let rest = piece.strip_prefix(b"\n").filter(|_| whole_line);
                text.extend_from_slice(rest.unwrap_or(piece));
            }
            after_dropped = owner.is_some_and(dropped);
        }
        if !text.is_empty() && !text.ends_with(b"\n") {
            text.push(b'\n');
        }
        text
    }
}

/// Spells settings so that no value can be read as anything more.
pub fn render<'a>(settings: impl IntoIterator<Item = (&'a Key, &'a BString)>) -> Vec<u8> {
    let quoted = |text: &[u8]| {
        let escaped = text.replace("\\", "\\\\").replace("\"", "\\\"").replace("\n", "\\n");
        [b"\"", &escaped[..], b"\""].concat()
    };
    let (mut text, mut header) = (Vec::new(), None);
    for (key, value) in settings {
        if header.replace((&key.section, &key.subsection)) != Some((&key.section, &key.subsection))
        {
            text.extend(format!("[{}", key.section).bytes());
            if let Some(subsection) = &key.subsection {
                text.push(b' ');
                text.extend(quoted(subsection));
            }
            text.extend(b"]\n");
        }
        text.extend(format!("\t{} = ", key.name).bytes());
        let bare = value.iter().all(|c| c.is_ascii_alphanumeric() || b"/._-+*:@".contains(c));
        text.extend(if bare { value.to_vec() } else { quoted(value) });
        text.push(b'\n');
    }
    text
}
