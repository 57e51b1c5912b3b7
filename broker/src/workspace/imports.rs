//! The files that instruction files name with `@`.
//!
//! Each version of a file is read once. To a watch, reading it again beside a command would look
//! like that command's doing, and a marked file would taint the conversation.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use vouchsafe_common::disk::{self, Stat};
use vouchsafe_common::text::{as_text, mentions};

/// No larger file is loaded as instructions.
const MAX_INSTRUCTIONS: u64 = 128 << 10;

#[derive(Default)]
pub struct Imports(HashMap<PathBuf, (Stat, Vec<String>)>);

impl Imports {
    pub fn of(&mut self, file: &Path) -> Vec<String> {
        let real = file.canonicalize().ok();
        let Some((stat, real)) = real.and_then(|it| Some((disk::stat(&it)?, it))) else {
            return Vec::new();
        };
        if let Some((_, names)) = self.0.get(&real).filter(|(then, _)| *then == stat) {
            return names.clone();
        }
        // Otherwise another change in the same tick could leave its status as it is.
        disk::await_tick_after(stat.changed);
        let bytes = disk::read(&real, MAX_INSTRUCTIONS).unwrap_or_default();
        let names: Vec<_> = mentions(&as_text(&bytes)).map(|(_, name)| name.to_owned()).collect();
        self.0.insert(real, (stat, names.clone()));
        names
    }
}
