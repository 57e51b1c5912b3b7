//! Git configuration files as plain lists of settings.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fmt, io};

use bstr::{BString, ByteSlice};
use gix_config::parse::{EventRef, Events};
use vouchsafe_common::disk;

pub const MAX_CONFIG: u64 = 4 << 20;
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
}

pub fn read_config(path: &Path) -> io::Result<Config> {
    Config::parse(&disk::read(path, MAX_CONFIG)?)
}

impl Config {
    pub fn parse(bytes: &[u8]) -> io::Result<Self> {
        let invalid = || io::Error::new(io::ErrorKind::InvalidData, "it is not a valid git config");
        let events = Events::from_bytes(bytes, None).map_err(|_| invalid())?;
        let mut config = Self::default();
        let mut key = Key::default();
        let mut value = Vec::new();
        let mut assigned = false;
        for event in events.iter() {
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
                    assigned = false;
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
                }
                _ => {}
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
}

/// Spells settings so that no value can be read as anything more.
pub fn render<'a>(settings: impl IntoIterator<Item = (&'a Key, &'a BString)>) -> Vec<u8> {
    let quoted = |text: &[u8]| {
        let escaped = text.replace("\\", "\\\\").replace("\"", "\\\"").replace("\n", "\\n");
        [b"\"", &escaped[..], b"\""].concat()
    };
    let mut text = Vec::new();
    let mut header = None;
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
