//! Turns a plan's mounts into Landlock rules, and into what the supervisor judges by.

use std::collections::HashSet;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::CWD;

use super::places::{Place, Places};
use super::scratch::{MAX_DEPTH, Scratch, unlock};
use crate::sandbox::error::{Result, Step};
use crate::sandbox::mount::{self, Node, identity, locate};
use crate::sandbox::plan::{Access, FileId, Mount, MountKind, Plan};
use crate::sandbox::rules::{self, Rules};
use crate::sandbox::{stage, view};

#[derive(Default)]
pub struct Layout {
    pub places: Places,
    /// Masked files, which stay so under any name that the host gives them.
    pub masked: HashSet<FileId>,
    /// The standard streams, which can be opened again wherever they are.
    pub streams: HashSet<FileId>,
    pub redirects: Vec<(PathBuf, PathBuf)>,
}

impl Layout {
    /// Also points the plan's `HOME` and `TMPDIR` at the directories that stand in for them.
    pub fn new(plan: &mut Plan, scratch: &Path, rules: &mut Rules) -> Result<Layout> {
        let mut layout = Layout::default();
        layout.add_fixed(scratch, rules).step("allow the system's directories")?;
        plan.mounts.sort_by(|one, other| one.at.cmp(&other.at));
        for mount in &plan.mounts {
            layout.add(mount, rules).step(format_args!("allow {}", mount.at.display()))?;
        }
        for Mount { at, kind } in &plan.mounts {
            if let MountKind::Private { source, access } = kind {
                // A redirect of the home would hide the workspace and the toolchains beneath it.
                let is_home = plan.env.iter().any(|(name, value)| name == "HOME" && value == at);
                if *access == Access::ReadOnly && !is_home {
                    layout.redirects.push((at.clone(), source.path.clone()));
                    continue;
                }
                furnish(at, &source.path, &plan.mounts).step("link into the private home")?;
                let homes =
                    plan.env.iter_mut().filter(|(name, value)| name == "HOME" && value == at);
                homes.for_each(|(_, value)| *value = source.path.clone().into());
                if plan.cwd == *at {
                    plan.cwd.clone_from(&source.path);
                }
            }
        }
        let tmp = scratch.join(Scratch::TMP);
        // Java reads neither variable. This goes first, so that a granted value replaces it.
        let mut java = format!("-Djava.io.tmpdir={}", tmp.display());
        if let Some((_, home)) = plan.env.iter().find(|(name, _)| name == "HOME") {
            java += &format!(" \"-Duser.home={}\"", home.display());
        }
        plan.env.insert(0, ("JAVA_TOOL_OPTIONS".into(), java.into()));
        plan.env.push(("TMPDIR".into(), tmp.into()));
        Ok(layout)
    }

    fn add_fixed(&mut self, scratch: &Path, rules: &mut Rules) -> io::Result<()> {
        let system = view::SYSTEM.into_iter().chain(stage::SYS_PARTS).chain(["/proc"]);
        let system = system.map(|path| match path {
            "/etc" | "/proc" => (path, Place::Public, rules::READ),
            _ => (path, Place::ReadOnly, rules::READ),
        });
        let devices = stage::DEVICES.into_iter().chain(["dev/ptmx", "dev/pts"]);
        for (path, place, rights) in
            system.chain(devices.map(|path| (path, Place::Device, rules::USE_DEVICES)))
        {
            let path = match Path::new("/").join(path).canonicalize() {
                Err(error) if mount::is_absent(&error) => continue,
                path => path?,
            };
            rules.allow(locate(CWD, &path)?, rights)?;
            self.places.set(&path, place);
        }
        self.places.set("/proc/keys".as_ref(), Place::Masked);
        // Only the supervisor has any business with the marks.
        self.places.set(scratch, Place::Absent);
        rules.allow(locate(CWD, scratch.join(Scratch::MARKS))?, rules::WRITE)?;
        for path in [Scratch::TMP, Scratch::SHM].map(|name| scratch.join(name)) {
            self.allow(&path, locate(CWD, &path)?, Access::ReadWrite, rules)?;
        }
        self.redirects.push(("/dev/shm".into(), scratch.join(Scratch::SHM)));
        Ok(())
    }

    fn add(&mut self, Mount { at, kind }: &Mount, rules: &mut Rules) -> io::Result<()> {
        view::require_plain(at)?;
        match kind {
            MountKind::Host { source, access } | MountKind::Private { source, access } => {
                self.allow(&source.path, view::open_source("/", source)?, *access, rules)?;
            }
            MountKind::GitCopy { source } => {
                rules.allow(view::open_source("/", source)?, rules::WRITE)?;
                rules.allow(locate(CWD, at)?, rules::WRITE)?;
                self.places.set(at, Place::Git { real: at.clone(), copy: source.path.clone() });
            }
            MountKind::Mask => {
                self.masked.extend(rustix::fs::lstat(at).as_ref().map(identity));
                self.places.set(at, Place::Masked);
            }
            MountKind::Freeze if *self.places.at(at) > Place::Device => {
                self.places.set(at, Place::ReadOnly);
            }
            MountKind::Freeze | MountKind::Pin => self.places.pin(at),
            MountKind::Link { .. } => {}
        }
        Ok(())
    }

    fn allow(
        &mut self,
        path: &Path,
        file: OwnedFd,
        access: Access,
        rules: &mut Rules,
    ) -> io::Result<()> {
        // The supervisor decides which sockets are the session's.
        let (place, rights) = match access {
            Access::ReadOnly => (Place::ReadOnly, rules::READ),
            Access::ReadWrite => (Place::Writable, rules::WRITE | rules::CONNECT),
        };
        self.places.set(path, place);
        rules.allow(file, rights)
    }
}

/// Leaves a link in the private home for each thing that would be mounted there, so that
/// `~/.rustup` and its kin are found.
fn furnish(home: &Path, private: &Path, mounts: &[Mount]) -> io::Result<()> {
    let private = locate(CWD, private)?;
    let mut linked: Option<&Path> = None;
    for Mount { at, kind } in mounts {
        let target = match kind {
            MountKind::Host { source, .. } => &source.path,
            MountKind::Link { target } => &at.with_file_name("").join(target),
            _ => continue,
        };
        if let Ok(rest) = at.strip_prefix(home)
            && !linked.is_some_and(|above| at.starts_with(above))
        {
            if mount::make(&private, rest, Node::Link(target)).is_err() {
                let above: Vec<_> = rest.ancestors().collect();
                above.iter().rev().for_each(|dir| unlock(&private, dir, 0));
                unlock(&private, rest, MAX_DEPTH);
                mount::make(&private, rest, Node::Link(target))?;
            }
            linked = Some(at);
        }
    }
    Ok(())
}
