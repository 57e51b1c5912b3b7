//! The version that a protected file is put back to.

use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use vouchsafe_policy::protection;

use super::disk::{self, Kind, Stat};
use super::facts;
use super::keeper::Keeper;
use super::sentry::Moment;

/// A file too large to hold a copy of is frozen instead.
pub const MAX_ORIGINAL: u64 = 1 << 20;

#[derive(Clone, PartialEq, Eq)]
pub enum Content {
    File { bytes: Vec<u8>, mode: u32 },
    Link(PathBuf),
}

impl Content {
    fn at(path: &Path, stat: &Stat, limit: u64) -> io::Result<Self> {
        match stat.kind {
            Kind::Link => disk::read_link(path).map(Self::Link),
            _ => Ok(Self::File { bytes: disk::read(path, limit)?, mode: stat.mode }),
        }
    }

    fn is_at(&self, path: &Path, stat: &Stat) -> bool {
        let size = if let Self::File { bytes, .. } = self { bytes.len() } else { 0 };
        Self::at(path, stat, size as u64).is_ok_and(|there| there == *self)
    }

    fn create(&self, path: &Path) -> io::Result<()> {
        path.parent().map_or(Ok(()), disk::make_dirs)?;
        match self {
            Self::Link(target) => disk::symlink(target, path),
            Self::File { bytes, mode } => {
                let mut file = disk::create(path, 0o600)?;
                file.write_all(bytes)?;
                file.set_permissions(Permissions::from_mode(*mode))
            }
        }
    }
}

#[derive(Clone)]
pub struct Original {
    /// `None` when only reading the file can tell whether it holds `content`.
    pub stat: Option<Stat>,
    content: Content,
    /// The file is read-only to every command, so a change in it is the person's.
    held: bool,
}

impl Original {
    pub fn read(path: &Path, stat: Stat, held: bool) -> io::Result<Self> {
        let content = Content::at(path, &stat, MAX_ORIGINAL)?;
        Ok(Self { stat: Some(stat), content, held: held && stat.kind == Kind::File })
    }

    pub fn approved(content: Content) -> Self {
        Self { stat: None, content, held: false }
    }

    pub fn restore(&mut self, path: &Path, keeper: &mut Keeper, moment: Moment) {
        let now = disk::stat(path);
        // Replacing a file from outside takes the mount off it.
        self.held &=
            now.is_none_or(|now| self.stat.map(|it| it.identity()) == Some(now.identity()));
        match now {
            Some(_) if now == self.stat => return,
            Some(now) if self.held => {
                if let Ok(edited) = Self::read(path, now, true) {
                    *self = edited;
                }
                return;
            }
            Some(now) if self.content.is_at(path, &now) => return,
            Some(_) => keeper.displace(path, "a change to a protected file"),
            // Putting it back sooner would trip `rm -r` of the directory that owns it.
            None if moment == Moment::Ended && !self.held && owner_remains(path) => {
                keeper.record(path, "the removal of a protected file", None);
            }
            None => return,
        }
        self.stat = None;
        match self.content.create(path) {
            Ok(()) => {}
            // A command got there first, and will be heard of again.
            Err(error) if moment == Moment::Running && is_a_race(&error) => {}
            Err(error) => keeper.fail("put back", path, &error),
        }
    }
}

fn is_a_race(error: &io::Error) -> bool {
    disk::is_gone(error) || error.kind() == io::ErrorKind::AlreadyExists
}

/// Whether the directory that a protected file is meant for still exists.
fn owner_remains(path: &Path) -> bool {
    let parents = facts::defining_parents(path, |path| protection(path).is_some());
    let outermost = parents.last().copied().unwrap_or(path);
    outermost.parent().is_some_and(|owner| disk::is(owner, Kind::Directory))
}
