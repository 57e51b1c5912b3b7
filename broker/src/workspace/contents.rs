//! Finds what a file held before and after a command, among the kept files or in the tree.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};

use vouchsafe_common::disk::{self, Identity, Kind, Stamp, Stat};
use vouchsafe_journal::Hash;
use vouchsafe_sandbox::write_gate::ledger::{Change, Reader};

use super::changes::{Images, MAX_KEPT, Unread, Version};

/// The most that is read for one account. A file costs a block besides its size.
const MAX_READ: u64 = 256 << 20;
const BLOCK: u64 = 4 << 10;

pub struct Contents<'a> {
    dir: &'a Path,
    reader: &'a Reader,
    /// Where the command left each file, which may only have been renamed.
    left_at: HashMap<(Identity, Stamp), &'a PathBuf>,
    room: u64,
}

impl<'a> Contents<'a> {
    pub fn new(dir: &'a Path, reader: &'a Reader, changes: &'a [Change]) -> Self {
        let left = changes.iter().filter_map(|it| Some((it.after?, &it.path)));
        let left_at = left.map(|(stat, path)| ((stat.identity(), stat.stamp()), path)).collect();
        Self { dir, reader, left_at, room: MAX_READ }
    }

    /// Whether it was neither kept nor left anywhere.
    pub fn is_lost(&self, file: &Stat) -> bool {
        !file.is_dir()
            && self.reader.copy_of(file).is_none()
            && !self.left_at.contains_key(&(file.identity(), file.stamp()))
    }

    /// A file's bytes, or a link's target. `None` if somebody else has changed it since.
    pub fn read(&self, file: &Stat) -> Option<Vec<u8>> {
        let (path, is_copy) = match self.reader.copy_of(file) {
            Some(copy) => (&self.dir.join(copy.to_string()), true),
            None => (*self.left_at.get(&(file.identity(), file.stamp()))?, false),
        };
        // Only that very file is known not to be secret.
        let is_it =
            |now: &Stat| if is_copy { now.size == file.size } else { now.is_unchanged(file) };
        if file.kind == Kind::Link {
            let target = disk::read_link(path).ok()?;
            return disk::stat(path)
                .filter(is_it)
                .map(|_| target.into_os_string().into_encoded_bytes());
        }
        let (mut opened, _) = disk::open_file(path, MAX_KEPT).ok().filter(|(_, now)| is_it(now))?;
        let mut bytes = vec![0; file.size as usize];
        opened.read_exact(&mut bytes).ok()?;
        Stat::of(&opened).ok().filter(is_it).map(|_| bytes)
    }

    /// How a file is written down. If it `is_shown`, what it holds is added to `images`.
    pub fn version(
        &mut self,
        path: &Path,
        file: &Stat,
        is_shown: bool,
        images: &mut Images,
    ) -> Version {
        let cost = file.size + BLOCK;
        let is_read = match file.kind {
            _ if path.to_str().is_none() => return Unread::Name.into(),
            Kind::Directory => return Version::Directory { mode: file.mode },
            Kind::Link => true,
            Kind::File => is_shown && file.size <= MAX_KEPT && cost <= self.room,
            _ => return Unread::Special.into(),
        };
        let Some(bytes) = is_read.then(|| self.read(file)).flatten() else {
            return if file.kind == Kind::Link {
                Unread::Unreadable.into()
            } else {
                Version::stamped(file)
            };
        };
        self.room = self.room.saturating_sub(cost);
        let digest = Hash::of(&bytes);
        let version = match file.kind {
            Kind::Link => Version::Link { digest },
            _ => Version::File { mode: file.mode, digest, stamp: Some(file.into()) },
        };
        images.add(&version, || Some(bytes));
        version
    }
}
