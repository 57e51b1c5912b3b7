//! The user's global git configuration, and the directory of settings that commands get.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::{BString, ByteSlice};
use globset::GlobBuilder;
use vouchsafe_common::disk;
use vouchsafe_journal::Hash;
use vouchsafe_sandbox::gitfiles::Checkout;
use vouchsafe_sandbox::gitfiles::config::{Key, MAX_CONFIG, read_config, render};
use vouchsafe_sandbox::{Access, Mount, MountKind, Source};

use super::config::{Gathered, path_value};
use crate::workspace::sources::Sources;

pub const MOUNTED_AT: &str = "/run/vouchsafe/git";
/// The name there of the file that includes the copies of the person's own.
pub const OWN_SETTINGS: &str = "own";
/// An extension process gets only these.
const PASSED_ON: &[(&str, &str)] =
    &[("user", "name"), ("user", "email"), ("init", "defaultbranch")];

pub fn environment() -> Vec<(OsString, OsString)> {
    vec![
        ("GIT_CONFIG_GLOBAL".into(), format!("{MOUNTED_AT}/config").into()),
        // A subdirectory and the git directory above it are separate mounts.
        ("GIT_DISCOVERY_ACROSS_FILESYSTEM".into(), "1".into()),
    ]
}

pub fn mount_of(settings: &Path) -> Mount {
    let source = Source { path: settings.to_owned(), identity: None };
    Mount { at: MOUNTED_AT.into(), kind: MountKind::Private { source, access: Access::ReadOnly } }
}

type Copies = Arc<Vec<(String, Vec<u8>)>>;

#[derive(Default)]
pub struct Global {
    /// With every include followed, whatever its condition.
    pub(super) all: Gathered,
    home: PathBuf,
    sources: Sources,
    /// The directory that was last written, with the mask patterns and the copies in it, if that is
    /// still current.
    published: Option<(PathBuf, Vec<u8>, Copies)>,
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

    /// Writes the configuration for a command in `root` that cannot read `masked`, and gives its directory.
    pub fn publish(
        &mut self,
        root: &Path,
        masked: &BTreeSet<&Path>,
        copies: &Copies,
        state_dir: &Path,
    ) -> io::Result<PathBuf> {
        let patterns: Vec<u8> = masked.iter().flat_map(|path| pattern(path)).collect();
        let dir = match &self.published {
            Some((dir, known, copied))
                if *known == patterns && copied == copies && disk::exists(dir) =>
            {
                dir.clone()
            }
            _ => {
                let user = self.for_checkout(root);
                let ignore = self.excludes_file(&user);
                self.sources.add(&ignore);
                let own = disk::read_through_links(&ignore, MAX_CONFIG).unwrap_or_default();
                let excludes = [&own[..], b"\n", &patterns].concat();
                let settings = settings(&user, !copies.is_empty());
                let mut files = vec![("config", &settings[..]), ("excludes", &excludes)];
                files.extend(copies.iter().map(|(name, bytes)| (name.as_str(), &bytes[..])));
                let dir = store(&state_dir.join("git"), &files)?;
                self.published.insert((dir, patterns, Arc::clone(copies))).0.clone()
            }
        };
        Ok(dir)
    }

    /// Adds to the masked paths in a directory that has been published, for a command that is running.
    /// Whoever next wants that directory writes it again.
    pub fn exclude_also(&mut self, dir: &Path, masked: &BTreeSet<&Path>) -> io::Result<()> {
        self.published = None;
        let patterns: Vec<u8> = masked.iter().flat_map(|path| pattern(path)).collect();
        std::fs::OpenOptions::new().append(true).open(dir.join("excludes"))?.write_all(&patterns)
    }

    /// The names and addresses that the person commits under, also in this common git directory.
    pub fn identity(&self, repository: Option<&Path>) -> HashSet<BString> {
        let mut local = Gathered::default();
        repository.iter().for_each(|it| local.add(&it.join("config"), &self.home, &|_, _| true));
        let settings = [&self.all, &local].into_iter();
        let values =
            settings.flat_map(|it| it.values("user", "name").chain(it.values("user", "email")));
        values.cloned().collect()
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

    /// Evaluates the condition of an `includeIf`, which can choose the person's ignore patterns.
    fn matches(&self, condition: &[u8], file: &Path, root: &Path) -> bool {
        let Some((kind, glob)) = condition.to_str().ok().and_then(|it| it.split_once(':')) else {
            return false;
        };
        let tail = if glob.ends_with('/') { "**" } else { "" };
        if !kind.starts_with("gitdir") {
            let glob = format!("{}{tail}", glob.trim_start_matches("remote.*.url:"));
            let glob = GlobBuilder::new(&glob).literal_separator(true).build();
            let is_match =
                |name: &String| glob.as_ref().is_ok_and(|it| it.compile_matcher().is_match(name));
            return Checkout::around(root)
                .is_some_and(|it| subjects(kind, &it).iter().any(is_match));
        }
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

/// The branch or the remotes' addresses, for a condition of this kind.
fn subjects(kind: &str, checkout: &Checkout) -> Vec<String> {
    if kind == "onbranch" {
        return Vec::from_iter(checkout.branch());
    }
    let settings = read_config(&checkout.common.join("config")).unwrap_or_default().settings;
    let addresses =
        settings.into_iter().filter(|(key, _)| key.section == "remote" && key.name == "url");
    addresses.map(|(_, address)| address.to_string()).collect()
}

/// The directory is named for what it holds, so no other command's settings replace it,
/// and most launches find it there already.
fn store(all: &Path, files: &[(&str, &[u8])]) -> io::Result<PathBuf> {
    let digests: String = files.iter().map(|(_, bytes)| Hash::of(bytes).to_string()).collect();
    let dir = all.join(format!("{:.32}", Hash::of(digests.as_bytes())));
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

fn settings(user: &Gathered, has_copies: bool) -> Vec<u8> {
    let own = has_copies.then(|| (Key::new("include", "path"), OWN_SETTINGS.into()));
    let passed = PASSED_ON.iter().filter(|_| !has_copies).filter_map(|(section, name)| {
        Some((Key::new(section, name), user.values(section, name).last()?.clone()))
    });
    let fixed = [
        (Key::new("core", "excludesfile"), BString::from(format!("{MOUNTED_AT}/excludes"))),
        (Key::new("gc", "auto"), "0".into()),
        (Key::new("maintenance", "auto"), "false".into()),
    ];
    let all: Vec<_> = passed.chain(own).chain(fixed).collect();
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
