//! Finds what a path really names, so that rules judge the target and not a link to it.

#![expect(clippy::disallowed_methods, reason = "reads links and has no effect")]

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use vouchsafe_policy::{AbsPath, Invalid};

/// The kernel's own limits.
const MAX_LINKS: usize = 40;
const MAX_PATH: usize = 4096;

/// Follows every link in an absolute path, dangling ones too. A part that does not exist or
/// cannot be examined is kept as written, so the result says nothing about what exists.
pub fn resolve(path: &Path) -> Result<AbsPath, Invalid> {
    if path.as_os_str().len() > MAX_PATH || path.as_os_str().as_encoded_bytes().contains(&0) {
        return Err(Invalid(format!("a path has at most {MAX_PATH} bytes, none of them NUL")));
    }
    let mut pending: Vec<OsString> = path.iter().rev().map(Into::into).collect();
    let (mut resolved, mut links) = (PathBuf::from("/"), 0);
    while let Some(name) = pending.pop() {
        if name == ".." {
            resolved.pop();
            continue;
        }
        resolved.push(name);
        if let Ok(target) = fs::read_link(&resolved) {
            links += 1;
            if links > MAX_LINKS {
                return Err(Invalid(format!("{} is a loop of symbolic links", path.display())));
            }
            resolved = resolved.parent().map(Path::to_owned).unwrap_or_default();
            pending.extend(target.iter().rev().filter(|name| *name != ".").map(Into::into));
        }
    }
    AbsPath::new(resolved)
}

/// Takes `..` out by the text alone, which looks at no file.
pub fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            std::path::Component::ParentDir => drop(plain.pop()),
            other => plain.push(other),
        }
    }
    plain
}
