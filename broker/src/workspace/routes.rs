//! Where links lead, and through which paths.

use std::path::{Path, PathBuf};

use vouchsafe_common::paths::follow;

/// Forty links can lead through 80,000 paths of 4 KiB. A real tree's come to a few MiB in all.
const MAX_BYTES: usize = 32 << 20;

/// Where a path leads, whether or not anything is there yet.
pub fn destination(path: &Path) -> PathBuf {
    follow(Path::new("/"), path, &mut |_, _| {}).path
}

pub struct Route {
    pub end: PathBuf,
    /// Each path looked at on the way.
    pub steps: Vec<PathBuf>,
}

/// Follows any number of paths, within one limit for them all.
#[derive(Default)]
pub struct Routes {
    bytes: usize,
    /// The path at which the limit was passed. What rests on these routes is then incomplete.
    pub tangled: Option<PathBuf>,
}

impl Routes {
    pub fn of(&mut self, path: &Path) -> Route {
        let mut steps = Vec::new();
        if self.tangled.is_some() {
            return Route { end: path.to_owned(), steps };
        }
        let mut note = |at: &Path, _: Option<&Path>| {
            self.bytes += at.as_os_str().len();
            if self.bytes <= MAX_BYTES {
                steps.push(at.into());
            }
        };
        let end = follow(Path::new("/"), path, &mut note).path;
        self.tangled = (self.bytes > MAX_BYTES).then(|| path.to_owned());
        Route { end, steps }
    }
}
