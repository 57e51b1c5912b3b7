//! Lets a thread tell its own opens of files from those that a watch reports of others.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use crate::disk;

thread_local! {
    static OPENED: RefCell<Option<Vec<PathBuf>>> = const { RefCell::new(None) };
}

/// Also gives a path for each time that `work` opened a file by [`disk::open_file`].
pub fn listing<T>(work: impl FnOnce() -> T) -> (T, Vec<PathBuf>) {
    let outer = OPENED.replace(Some(Vec::new()));
    let done = work();
    (done, OPENED.replace(outer).unwrap_or_default())
}

pub(crate) fn note<T, E>(path: &Path, open: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
    if OPENED.with_borrow(Option::is_none) {
        return open();
    }
    // Inotify merges an event with the one before it if they are alike, which would hide another's open
    // in ours. An open of the directory is an event of another kind.
    let set_apart = || drop(path.parent().map(disk::open_dir));
    set_apart();
    let file = open()?;
    set_apart();
    OPENED.with_borrow_mut(|it| it.iter_mut().for_each(|it| it.push(path.to_owned())));
    Ok(file)
}
