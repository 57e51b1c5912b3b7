//! The user's global git configuration, and the small one that commands get instead.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use globset::GlobBuilder;
use vouchsafe_common::disk;
use vouchsafe_journal::Hash;
use vouchsafe_sandbox::gitfiles::Checkout;
use vouchsafe_sandbox::gitfiles::config::{Key, MAX_CONFIG, render};
use vouchsafe_sandbox::{Access, Mount, MountKind, Source};

use super::config::{Gathered, path_value};
use crate::workspace::sources::Sources;

const MOUNTED_AT: &str = "/run/vouchsafe/git";
const PASSED_ON: &[(&str, &str)] =
    &[("user", "name"), ("user", "email"), ("init", "defaultbranch")];

pub fn environment() -> Vec<(OsString, OsString)> {
    vec![
        ("GIT_CONFIG_GLOBAL".into(), format!("{MOUNTED_AT}/config").into()),
        // A subdirectory and the git directory above it are separate mounts.
        ("GIT_DISCOVERY_ACROSS_FILESYSTEM".into(), "1".into()),
    ]
}

#[derive(Default)]
pub struct Global {
    /// With every include followed, whatever its condition.
    pub(super) all: Gathered,
    home: PathBuf,
    sources: Sources,
    /// The directory that was last written and the mask patterns in it, if that is still current.
    published: Option<(PathBuf, Vec<u8>)>,
}

impl Global {
    /// Reads the files again if they changed, and says whether they did.
    pub fn refresh(&mut self, home: &Path) -> bool {
        if !self.sources.is_empty() && self.sources.unchanged() {
            return false;
        }
        self.home = home.to_owned();
        self.all = self.gather(&|_, _| true);
        self.sources = Sources::default();
        self.all.files.iter().for_each(|file| self.sources.add(file));
        self.published = None;
        true
    }

    /// Every file that was, or would have been, read.
    pub fn files(&self) -> &[PathBuf] {
        &self.all.files
    }

    /// Writes the configuration for a command in `root` that cannot read `masked`.
    pub fn publish(
        &mut self,
        root: &Path,
        masked: &BTreeSet<&Path>,
        state_dir: &Path,
    ) -> io::Result<Mount> {
        let patterns: Vec<u8> = masked.iter().flat_map(|path| pattern(path)).collect();
        let dir = match &self.published {
            Some((dir, known)) if *known == patterns && disk::exists(dir) => dir.clone(),
            _ => {
                let user = self.for_checkout(root);
                let ignore = self.excludes_file(&user);
                self.sources.add(&ignore);
                let own = disk::read_through_links(&ignore, MAX_CONFIG).unwrap_or_default();
                let excludes = [&own[..], b"\n", &patterns].concat();
                let dir = store(&state_dir.join("git"), &settings(&user), &excludes)?;
                self.published.insert((dir, patterns)).0.clone()
            }
        };
        let source = Source { path: dir, identity: None };
        let kind = MountKind::Private { source, access: Access::ReadOnly };
        Ok(Mount { at: MOUNTED_AT.into(), kind })
    }

    /// The user's own ignore patterns for the checkout at `top`.
    pub fn excludes(&self, top: &Path) -> Vec<u8> {
        disk::read_through_links(&self.excludes_file(&self.for_checkout(top)), MAX_CONFIG)
            .unwrap_or_default()
    }

    fn for_checkout(&self, root: &Path) -> Gathered {
        self.gather(&|condition, file| self.matches(condition, file, root))
    }

    fn excludes_file(&self, user: &Gathered) -> PathBuf {
        match user.values("core", "excludesfile").last() {
            Some(value) => path_value(value, &self.home, &self.home),
            None => self.xdg().join("ignore"),
        }
    }

    /// The environment describes the real home only, not another that the caller names.
    fn variable(&self, name: &str) -> Option<PathBuf> {
        let own = std::env::home_dir()?.canonicalize().ok()? == self.home;
        std::env::var_os(name).map(PathBuf::from).filter(|path| own && path.is_absolute())
    }

    fn xdg(&self) -> PathBuf {
        self.variable("XDG_CONFIG_HOME").unwrap_or_else(|| self.home.join(".config")).join("git")
    }

    fn gather(&self, applies: &dyn Fn(&[u8], &Path) -> bool) -> Gathered {
        let mut files = vec!["/etc/gitconfig".into()];
        match self.variable("GIT_CONFIG_GLOBAL") {
            Some(file) => files.push(file),
            None => files.extend([self.xdg().join("config"), self.home.join(".gitconfig")]),
        }
        let mut gathered = Gathered::default();
        files.iter().for_each(|file| gathered.add(file, &self.home, applies));
        gathered
    }

    /// Evaluates `includeIf "gitdir:…"`, by which people keep one identity for work.
    fn matches(&self, condition: &[u8], file: &Path, root: &Path) -> bool {
        let Some((kind @ ("gitdir" | "gitdir/i"), glob)) =
            condition.to_str().ok().and_then(|condition| condition.split_once(':'))
        else {
            return false;
        };
        let tail = if glob.ends_with('/') { "**" } else { "" };
        let glob = match glob.split_once('/') {
            Some(("~", rest)) => self.home.join(rest),
            Some((".", rest)) => file.with_file_name(rest),
            _ => Path::new("/**").join(glob),
        };
        let glob = format!("{}{tail}", glob.display());
        let git_dir = Checkout::around(root).map_or(root.join(".git"), |at| at.git_dir);
        let glob = GlobBuilder::new(&glob)
            .literal_separator(true)
            .case_insensitive(kind != "gitdir")
            .build();
        glob.is_ok_and(|glob| glob.compile_matcher().is_match(git_dir))
    }
}

/// The directory is named for what it holds, so it never changes under a command that is running,
/// and most launches find it there already.
fn store(all: &Path, config: &[u8], excludes: &[u8]) -> io::Result<PathBuf> {
    let dir = all.join(format!("{:.32}", Hash::of(&[config, b"\0", excludes].concat())));
    let files = [("config", config), ("excludes", excludes)];
    let is_whole = || {
        files
            .iter()
            .all(|(name, bytes)| disk::read(&dir.join(name), u64::MAX).is_ok_and(|it| it == *bytes))
    };
    if !is_whole() {
        disk::make_private(&dir)?;
        for (name, bytes) in files {
            let mut staged = tempfile::NamedTempFile::new_in(all)?;
            staged.write_all(bytes)?;
            staged.persist(dir.join(name))?;
        }
    }
    Ok(dir)
}

fn settings(user: &Gathered) -> Vec<u8> {
    let passed = PASSED_ON.iter().filter_map(|(section, name)| {
        Some((Key::new(section, name), user.values(section, name).last()?.clone()))
    });
    let fixed = [
        (Key::new("core", "excludesfile"), BString::from(format!("{MOUNTED_AT}/excludes"))),
        (Key::new("gc", "auto"), "0".into()),
        (Key::new("maintenance", "auto"), "false".into()),
    ];
    let all: Vec<_> = passed.chain(fixed).collect();
    render(all.iter().map(|(key, value)| (key, value)))
}

/// A line of an exclude file that matches this one path.
fn pattern(path: &Path) -> Vec<u8> {
    let mut line = vec![b'/'];
    for byte in path.as_os_str().as_encoded_bytes() {
        match byte {
            b'\n' | b'\r' => line.push(b'?'),
            b'*' | b'?' | b'[' | b'\\' | b' ' => line.extend([b'\\', *byte]),
            _ => line.push(*byte),
        }
    }
    line.push(b'\n');
    line
}
