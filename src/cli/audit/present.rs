//! The files that are now at the path that an auditor asks about. They may have had other names, by
//! a rename that neither git nor a session has seen.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use vouchsafe_broker::journal::Hash;
use vouchsafe_broker::workspace::{MAX_KEPT, file_id};
use vouchsafe_common::disk::{self, Kind, Stat};

use crate::views::audit::blame::Text;

/// How much of them is read, to be compared with the files that have gone.
const MAX_READ: u64 = 256 << 20;

pub struct Present(Vec<(PathBuf, Stat)>);

#[derive(Default)]
pub struct Contents {
    digests: HashSet<Hash>,
    lines: foldhash::HashSet<u64>,
}

impl Present {
    #[expect(clippy::disallowed_methods, reason = "lists the files that the person asks about")]
    pub fn at(path: &Path) -> Self {
        let mut all = disk::beneath(path, |it, _| !it.ends_with(".git")).unwrap_or_default();
        all.extend(disk::stat(path).map(|stat| (path.to_owned(), stat)));
        all.retain(|(_, stat)| stat.kind == Kind::File);
        Self(all)
    }

    pub fn files(&self) -> &[(PathBuf, Stat)] {
        &self.0
    }

    pub fn ids(&self) -> HashSet<String> {
        self.0.iter().map(|(_, stat)| file_id(stat)).collect()
    }

    #[expect(clippy::disallowed_methods, reason = "reads the files that the person asks about")]
    pub fn contents(&self) -> Contents {
        let mut contents = Contents::default();
        let mut room = MAX_READ;
        for (path, _) in &self.0 {
            let Ok(bytes) = disk::read(path, room.min(MAX_KEPT)) else { continue };
            room = room.saturating_sub(bytes.len() as u64);
            let digest = Hash::of(&bytes);
            contents.digests.extend((!bytes.is_empty()).then_some(digest));
            contents.lines.extend(Text::new(digest, &bytes).iter().flat_map(Text::keys));
        }
        contents
    }
}

impl Contents {
    /// Whether they have all of a file, or half of its text, as git asks of a rename.
    pub fn have_most_of(&self, bytes: &[u8]) -> bool {
        let digest = Hash::of(bytes);
        self.digests.contains(&digest)
            || Text::new(digest, bytes).is_some_and(|it| it.is_half_among(&self.lines))
    }
}
