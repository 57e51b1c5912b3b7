//! Files outside the index that something was derived from.

use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use vouchsafe_common::disk::Stat;

#[derive(Default)]
pub struct Sources(Vec<(PathBuf, Option<Stat>)>);

impl Sources {
    pub fn add(&mut self, path: &Path) {
        self.0.push((path.to_owned(), look(path)));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn present(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().filter(|(_, seen)| seen.is_some()).map(|(path, _)| path.as_path())
    }

    pub fn unchanged(&self) -> bool {
        self.0.iter().all(|(path, seen)| look(path) == *seen)
    }
}

fn look(path: &Path) -> Option<Stat> {
    Stat::of(rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?).ok()
}
