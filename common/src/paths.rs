//! Finds what a path really names, so that rules judge the target and not a link to it.

use std::ffi::OsStr;
use std::fs;
use std::os::fd::{AsFd, AsRawFd};
use std::path::{Component, Path, PathBuf};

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
    match follow(Path::new("/"), path, &mut |_, _| {}) {
        Followed { loops: true, .. } => {
            Err(Invalid(format!("{} is a loop of symbolic links", path.display())))
        }
        followed => AbsPath::new(followed.path),
    }
}

/// Where a path leads, whether or not anything is there.
pub struct Followed {
    pub path: PathBuf,
    /// Each link that was followed, with its target.
    pub links: Vec<(PathBuf, PathBuf)>,
    /// There were more links than the kernel follows, and the rest are kept as written.
    pub loops: bool,
}

/// Is shown each path that is looked at, with its target if it is a link.
type Visit<'a> = &'a mut dyn FnMut(&Path, Option<&Path>);

/// Follows the links in `path`, from a directory that has none.
pub fn follow(dir: &Path, path: &Path, visit: Visit<'_>) -> Followed {
    let mut followed = Followed { path: dir.to_owned(), links: Vec::new(), loops: false };
    followed.go_on(path, visit);
    followed
}

impl Followed {
    fn go_on(&mut self, path: &Path, visit: Visit<'_>) {
        for component in path.components().take(MAX_PATH) {
            match component {
                Component::RootDir => self.path = "/".into(),
                Component::ParentDir => drop(self.path.pop()),
                Component::Normal(name) => self.enter(name, visit),
                Component::CurDir | Component::Prefix(_) => {}
            }
        }
    }

    fn enter(&mut self, name: &OsStr, visit: Visit<'_>) {
        // The kernel refuses such a path, and a few links can lead through gigabytes of them.
        let is_too_deep = self.path.as_os_str().len() > MAX_PATH;
        self.path.push(name);
        if is_too_deep {
            return;
        }
        let target = fs::read_link(&self.path).ok();
        visit(&self.path, target.as_deref());
        match target {
            Some(_) if self.links.len() == MAX_LINKS => self.loops = true,
            Some(target) => {
                self.links.push((self.path.clone(), target.clone()));
                self.path.pop();
                self.go_on(&target, visit);
            }
            None => {}
        }
    }
}

/// A path that leads to this very file, whatever has become of its name.
pub fn through(file: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_fd().as_raw_fd()).into()
}

/// One spelling for all that a file system may take for this path, as some take `.GIT` for `.git`.
pub fn fold(path: &Path) -> String {
    match path.to_str().filter(|text| text.is_ascii()) {
        Some(ascii) => ascii.to_ascii_lowercase(),
        // Upper case first, which makes an `s` of a long one.
        None => path.to_string_lossy().to_uppercase().to_lowercase(),
    }
}

/// A path in bytes, and then each directory above it but the root. Unlike `Path::ancestors` this
/// parses nothing, which matters on every supervised call.
pub fn upwards(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    let parent = |path: &&'_ [u8]| path.iter().rposition(|byte| *byte == b'/').filter(|at| *at > 0);
    std::iter::successors(Some(path), move |path| Some(&path[..parent(path)?]))
}

/// Whether `path` is `dir` or lies beneath it. Neither may have a `.` or a needless slash.
pub fn is_within(path: &Path, dir: &Path) -> bool {
    let dir = dir.as_os_str().as_encoded_bytes();
    let rest = path.as_os_str().as_encoded_bytes().strip_prefix(dir);
    rest.is_some_and(|rest| matches!(rest.first(), None | Some(b'/')) || dir == b"/")
}

/// Whether either is the other, or lies beneath it.
pub fn overlap(one: &Path, other: &Path) -> bool {
    one.starts_with(other) || other.starts_with(one)
}

/// Where `path` is once `from` has been renamed to `to`, if that moves it.
pub fn moved(path: &Path, from: &Path, to: &Path) -> Option<PathBuf> {
    let rest = path.strip_prefix(from).ok()?;
    Some(if rest.as_os_str().is_empty() { to.to_owned() } else { to.join(rest) })
}

/// Takes `..` out by the text alone, which looks at no file.
pub fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(plain.pop()),
            other => plain.push(other),
        }
    }
    plain
}

/// A path as the model and the person know it: from the workspace, if it lies within.
pub fn shown(workspace: &Path, path: &Path) -> String {
    match path.strip_prefix(workspace) {
        Ok(relative) if relative.as_os_str().is_empty() => ".".to_owned(),
        within => within.unwrap_or(path).to_string_lossy().into_owned(),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    /// Links `0` to `count - 1`, each to the next and on through `tail`.
    fn chain(count: usize, tail: &str) -> (tempfile::TempDir, PathBuf) {
        let dir = tempfile::tempdir().unwrap();
        let top = dir.path().canonicalize().unwrap();
        for n in 0..count {
            symlink(format!("{}{tail}", n + 1), top.join(n.to_string())).unwrap();
        }
        (dir, top)
    }

    #[test]
    fn as_many_links_are_followed_as_the_kernel_follows() {
        let (_dir, top) = chain(41, "");
        fs::write(top.join("41"), "").unwrap();
        assert_eq!(*resolve(&top.join("1")).unwrap(), top.join("1").canonicalize().unwrap());
        assert!(top.join("0").canonicalize().is_err() && resolve(&top.join("0")).is_err());
    }

    #[test]
    fn the_longest_path_is_followed_to_its_last_name() {
        let (_dir, top) = chain(1, "");
        let down = "/a".repeat((MAX_PATH - top.as_os_str().len() - 2) / 2);
        let written = format!("{}/0{down}", top.display());
        let expected = format!("{}/1{down}", top.display());
        assert_eq!(resolve(written.as_ref()).unwrap().as_str(), expected);
    }

    #[test]
    fn nothing_beneath_the_longest_path_is_looked_at() {
        let tail = "/a".repeat(2_000);
        let ((_dir, top), mut longest) = (chain(3, &tail), 0);
        let followed = follow(&top, Path::new("0"), &mut |step, _| {
            longest = step.as_os_str().len().max(longest);
        });
        assert_eq!(followed.path, top.join(format!("3{}", tail.repeat(3))));
        assert!((MAX_PATH..=MAX_PATH + 2).contains(&longest), "{longest}");
    }
}
