//! Reads git's configuration from disk, following its includes.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bstr::BString;
use vouchsafe_common::disk;
use vouchsafe_sandbox::gitfiles::config::{Config, Key, MAX_CONFIG};

use super::programs::is_command;

/// The path that a setting names, given the directory that a relative one starts from.
pub fn path_value(value: &[u8], base: &Path, home: &Path) -> PathBuf {
    let value = Path::new(OsStr::from_bytes(value.strip_prefix(b":(optional)").unwrap_or(value)));
    value.strip_prefix("~").map_or_else(|_| base.join(value), |rest| home.join(rest))
}

/// Settings gathered from files and from the files that those include.
#[derive(Clone, Default)]
pub struct Gathered {
    pub settings: Vec<(Key, BString)>,
    /// Every file that was, or would have been, read.
    pub files: Vec<PathBuf>,
}

impl Gathered {
    /// `applies` is given the condition of each `includeIf` and the file that states it.
    pub fn add(&mut self, file: &Path, home: &Path, applies: &dyn Fn(&[u8], &Path) -> bool) {
        const MAX_FILES: usize = 100;
        if self.files.len() == MAX_FILES || self.files.iter().any(|known| known == file) {
            return;
        }
        self.files.push(file.to_owned());
        let bytes = disk::read(file, MAX_CONFIG).or_else(|error| match error.kind() {
            io::ErrorKind::NotFound => Err(error),
            _ => disk::read_through_links(file, MAX_CONFIG),
        });
        let Ok(config) = bytes.and_then(|bytes| Config::parse(&bytes)) else { return };
        for (key, value) in config.settings {
            let included = match (key.section.as_str(), &key.subsection) {
                ("include", None) => true,
                ("includeif", Some(condition)) => applies(condition, file),
                _ => false,
            };
            if included && key.name == "path" {
                self.add(&path_value(&value, &file.with_file_name(""), home), home, applies);
            } else if matches!(key.section.as_str(), "core" | "user" | "init")
                || super::references::file_of_logins(&key, &value).is_some()
                || is_command(&key, &value)
            {
                self.settings.push((key, value));
            }
        }
    }

    pub fn values(&self, section: &str, name: &str) -> impl Iterator<Item = &BString> {
        let wanted = Key::new(section, name);
        self.settings.iter().filter(move |(key, _)| *key == wanted).map(|(_, value)| value)
    }
}
