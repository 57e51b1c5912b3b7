//! Keeps a masked file that is a program from being run, which would show what it holds.
//!
//! The kernel opens a program itself, so the supervisor cannot refuse that. Landlock can, but only
//! by naming all else: each neighbour of the program, and of every directory above it.

use std::fs::File;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::CWD;
use vouchsafe_common::disk::{self, Kind, Stat};

use crate::mount;
use crate::supervisor::layout::Layout;
use crate::supervisor::places::Place;

/// The files and directories from which programs may be run. `None` is any.
pub fn runnable(layout: &mut Layout) -> Option<Vec<OwnedFd>> {
    let mut barred = layout.places.all(Place::Masked);
    barred.retain(|path| holds_a_program(path));
    if barred.is_empty() {
        return None;
    }
    // Moved into a neighbour, it would have that one's rights.
    barred.iter().for_each(|path| layout.places.pin(path));
    let mut runnable = Vec::new();
    let mut pending = vec![PathBuf::from("/")];
    while let Some(dir) = pending.pop() {
        for (name, stat) in disk::list(&dir).unwrap_or_default() {
            let path = dir.join(name);
            if barred.contains(&path) {
                continue;
            }
            if barred.iter().any(|it| it.starts_with(&path)) {
                pending.push(path);
            } else if stat.is_dir() || is_executable(&stat) {
                runnable.extend(mount::locate(CWD, path).ok());
            }
        }
    }
    Some(runnable)
}

fn holds_a_program(path: &Path) -> bool {
    match disk::stat(path) {
        Some(stat) if stat.is_dir() => disk::beneath(path, |_, _| true)
            .map_or(stat.mode & 0o111 != 0, |all| {
                all.iter().any(|(it, stat)| is_program(it, stat))
            }),
        Some(stat) => is_program(path, &stat),
        None => false,
    }
}

/// A script is opened again by its interpreter, and that open is supervised.
fn is_program(path: &Path, stat: &Stat) -> bool {
    let mut magic = [0; 4];
    is_executable(stat)
        && File::open(path)
            .map_or(true, |mut it| it.read_exact(&mut magic).is_ok() && magic == *b"\x7fELF")
}

fn is_executable(stat: &Stat) -> bool {
    stat.kind == Kind::File && stat.mode & 0o111 != 0
}
