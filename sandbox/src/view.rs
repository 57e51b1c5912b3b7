//! Builds the file system that one command sees, and the Landlock rules that go with it.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use bstr::ByteSlice;
use rustix::fs::{CWD, FileType, ResolveFlags};
use rustix::mount::UnmountFlags;

use super::error::{Result, Step};
use super::holder::Session;
use super::mount::{self, Node, locate};
use super::plan::{Access, Mount, MountKind, Source};
use super::root_only::{self, Etc, RootOnly};
use super::rules::{self, Rules};
use super::stage;
use super::supervisor::filter::Route;
use super::sys::{self, Depth};

/// Shown read-only to every command, where they exist.
pub const SYSTEM: [&str; 8] =
    ["/usr", "/etc", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];

/// Whether every command has its own or a read-only view of this path, whatever is granted.
pub fn is_system_path(path: &Path) -> bool {
    SYSTEM.iter().chain(&["/proc", "/sys", "/dev"]).any(|system| path.starts_with(system))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    /// Mount points are made as needed.
    Sandbox,
    /// Nothing is ever created.
    Host,
}

/// A mounted tree. Paths within it are looked up from its handle, so that a concurrent command
/// cannot make a mask miss by renaming a directory above it.
struct Region {
    at: PathBuf,
    tree: OwnedFd,
    owner: Owner,
}

pub struct View {
    rules: Rules,
    /// The root first; then the fixed mounts; then the ancestors of the mount being added.
    regions: Vec<Region>,
    /// Directories where the session's commands keep their own files.
    private: Vec<(PathBuf, OwnedFd)>,
    /// Mounts that become read-only once their mount points are made.
    to_seal: Vec<OwnedFd>,
    writable: Vec<OwnedFd>,
}

impl View {
    /// Builds the part that is the same for every command.
    pub fn prepare(session: &Session, rules: Rules) -> Result<View> {
        let mut view = View::new(rules).step("mount the command's root")?;
        for path in SYSTEM {
            view.add_system(path, session.root_only.as_ref()).step(format_args!("mount {path}"))?;
        }
        view.add_proc(session).step("mount /proc")?;
        view.add_shared().step("mount /dev and /sys")?;
        Ok(view)
    }

    /// Adds a plan's mounts and makes the view the root, with the host's tree no longer attached.
    /// Each mount must come directly before those beneath it.
    pub fn enter(mut self, mounts: &[Mount], temporary: usize, route: Route) -> Result<()> {
        self.add_temporary(temporary).step("mount /tmp and /dev/shm")?;
        let fixed = self.regions.len();
        for mount in mounts {
            while self.regions[fixed..]
                .last()
                .is_some_and(|region| !mount.at.starts_with(&region.at))
            {
                self.regions.pop();
            }
            self.add(mount).step(format_args!("mount {}", mount.at.display()))?;
        }
        self.allow_session_sockets(mounts).step("allow the session's unix sockets")?;
        // Whoever has taken the listener hears of a call before any tracer. WSL2 takes `bind`, and
        // leaves it to the kernel.
        for tree in self.writable.iter().filter(|_| route == Route::Tracer) {
            self.rules.allow(tree, rules::BIND).step("allow binding sockets")?;
        }
        self.pivot().step("switch to the command's root")
    }

    fn new(mut rules: Rules) -> io::Result<Self> {
        let tree = mount::create("tmpfs", &[("mode", "0755")])?;
        mount::attach(&tree, locate(CWD, stage::VIEW)?)?;
        rules.allow(&tree, rules::LIST)?;
        let to_seal = vec![tree.try_clone()?];
        let regions = vec![Region { at: "/".into(), tree, owner: Owner::Sandbox }];
        Ok(View { rules, regions, private: Vec::new(), to_seal, writable: Vec::new() })
    }

    fn add_system(&mut self, path: &str, root_only: Option<&RootOnly>) -> io::Result<()> {
        let on_host = stage::on_host(path);
        let mut source = match locate(CWD, &on_host) {
            Err(error) if mount::is_absent(&error) => return Ok(()),
            source => source?,
        };
        if mount::file_type(&source)?.is_symlink() {
            let tree = self.mount_point(path.as_ref(), Node::Link(&fs::read_link(on_host)?))?;
            self.regions.push(Region { at: path.into(), tree, owner: Owner::Host });
            return Ok(());
        }
        match root_only.filter(|_| path == "/etc").map(|root_only| &root_only.etc) {
            Some(Etc::Disowned) => {
                source = locate(CWD, stage::ETC)?;
                self.rules.allow(&source, rules::READ)?;
            }
            Some(Etc::Surveyed(public)) => {
                for part in public.paths.iter().filter_map(|path| locate(CWD, path).ok()) {
                    if root_only::is_public(rustix::fs::fstat(&part)?.st_mode) {
                        self.rules.allow(part, rules::READ)?;
                    }
                }
            }
            None => self.rules.allow(&source, rules::READ)?,
        }
        self.attach(path, mount::copy(source, mount::READ_ONLY)?, Owner::Host)
    }

    fn add_proc(&mut self, session: &Session) -> io::Result<()> {
        let proc = mount::create("proc", &[])?;
        session.processes.apply_to_namespace(&proc)?;
        // Root needs no capability to write most of `/proc/sys`.
        sys::restrict_mount(&proc, mount::READ_ONLY | libc::MOUNT_ATTR_NOEXEC, Depth::Mount)?;
        self.rules.allow(&proc, rules::READ)?;
        self.attach("/proc", proc, Owner::Host)?;
        let root_only = session.root_only.iter().flat_map(|root_only| &root_only.in_proc);
        for name in root_only.map(PathBuf::as_path).chain([Path::new("keys")]) {
            self.cover(&Path::new("/proc").join(name), stage::mask_for)?;
        }
        Ok(())
    }

    fn add_shared(&mut self) -> io::Result<()> {
        for (path, attributes, rights) in [
            (stage::DEV, mount::DEVICES, rules::USE_DEVICES),
            (stage::SYS, mount::READ_ONLY, rules::READ),
        ] {
            let tree = mount::copy(locate(CWD, path)?, attributes)?;
            self.rules.allow(&tree, rights)?;
            self.attach(path, tree, Owner::Host)?;
        }
        let terminals =
            mount::create("devpts", &[("ptmxmode", "0666"), ("mode", "0600"), ("max", "256")])?;
        self.attach("/dev/pts", terminals, Owner::Host)?;
        self.mount_point("/var/tmp".as_ref(), Node::Link("/tmp".as_ref())).map(drop)
    }

    fn add_temporary(&mut self, number: usize) -> io::Result<()> {
        for (at, all) in [("/tmp", stage::TMP), ("/dev/shm", stage::SHM)] {
            self.add_private(
                at.as_ref(),
                mount::make_temporary(all.as_ref(), number)?,
                Access::ReadWrite,
            )?;
        }
        Ok(())
    }

    fn add(&mut self, Mount { at, kind }: &Mount) -> io::Result<()> {
        require_plain(at)?;
        match kind {
            MountKind::Host { source, access } => {
                let writes = *access == Access::ReadWrite;
                let attributes = if writes { mount::WRITABLE } else { mount::READ_ONLY };
                let tree = mount::copy(open_source(stage::HOST, source)?, attributes)?;
                self.rules.allow(&tree, rules::READ)?;
                self.writable.extend(writes.then(|| tree.try_clone()).transpose()?);
                self.attach(at, tree, Owner::Host)
            }
            MountKind::Private { source, access } => {
                self.add_private(at, open_source(stage::HOST, source)?, *access)
            }
            MountKind::Mask | MountKind::FixedMask => self.cover(at, stage::mask_for),
            MountKind::Substitute(source) => {
                let file = open_source(stage::HOST, source)?;
                self.rules.allow(&file, rules::READ)?;
                self.cover(at, |_| mount::copy(&file, mount::READ_ONLY))
            }
            MountKind::Freeze => self.cover(at, |target| mount::copy(target, mount::READ_ONLY)),
            MountKind::Link { target } => self.mount_point(at, Node::Link(target)).map(drop),
        }
    }

    fn add_private(&mut self, at: &Path, source: OwnedFd, access: Access) -> io::Result<()> {
        let tree = mount::copy(source, mount::WRITABLE)?;
        self.rules.allow(&tree, rules::READ)?;
        match access {
            Access::ReadWrite => self.writable.push(tree.try_clone()?),
            Access::ReadOnly => self.to_seal.push(tree.try_clone()?),
        }
        self.private.push((at.into(), tree.try_clone()?));
        self.attach(at, tree, Owner::Sandbox)
    }

    /// The innermost region that holds `at`, and the rest of the path.
    fn region_of<'p>(&self, at: &'p Path) -> io::Result<(&Region, &'p Path)> {
        let mut regions = self.regions.iter().rev();
        regions
            .find_map(|region| Some((region, at.strip_prefix(&region.at).ok()?)))
            .ok_or_else(|| io::Error::other("the path is not absolute"))
    }

    fn mount_point(&self, at: &Path, node: Node) -> io::Result<OwnedFd> {
        let (region, rest) = self.region_of(at)?;
        if region.owner == Owner::Sandbox {
            return mount::make(&region.tree, rest, node);
        }
        let found = locate(&region.tree, rest)?;
        if node.matches(&found)? {
            Ok(found)
        } else {
            Err(io::Error::other("something else is in its place"))
        }
    }

    fn attach(&mut self, at: impl AsRef<Path>, tree: OwnedFd, owner: Owner) -> io::Result<()> {
        mount::attach(&tree, self.mount_point(at.as_ref(), Node::under(&tree)?)?)?;
        self.regions.push(Region { at: at.as_ref().into(), tree, owner });
        Ok(())
    }

    /// Mounts something over what is at `at`, unless that has vanished.
    fn cover(
        &mut self,
        at: &Path,
        with: impl Fn(&OwnedFd) -> io::Result<OwnedFd>,
    ) -> io::Result<()> {
        let (region, rest) = self.region_of(at)?;
        let owner = region.owner;
        let target = match locate(&region.tree, rest) {
            Err(error) if mount::is_absent(&error) => return Ok(()),
            target => target?,
        };
        let tree = with(&target)?;
        // If the target is unlinked meanwhile, another file may have its name, so this must fail.
        mount::attach(&tree, target)?;
        self.regions.push(Region { at: at.into(), tree, owner });
        Ok(())
    }

    /// Lets the command reach servers that earlier commands started in private directories.
    ///
    /// A rule on a directory would also reach host sockets in any host tree mounted beneath it.
    /// Such a directory gets a rule for each socket that is bound in it now.
    fn allow_session_sockets(&mut self, mounts: &[Mount]) -> io::Result<()> {
        if !self.rules.handles(rules::CONNECT) {
            return Ok(());
        }
        let table = fs::read(Path::new(stage::VIEW).join("proc/net/unix"))?;
        let bound = table.lines().filter_map(|line| Some(&line[line.find_byte(b'/')?..]));
        let bound: Vec<_> = bound.map(|path| Path::new(OsStr::from_bytes(path))).collect();
        for (at, tree) in &self.private {
            if !mounts.iter().any(|mount| {
                matches!(mount.kind, MountKind::Host { .. }) && mount.at.starts_with(at)
            }) {
                self.rules.allow(tree, rules::CONNECT)?;
                continue;
            }
            for path in bound.iter().filter_map(|path| path.strip_prefix(at).ok()) {
                if let Ok(socket) =
                    mount::locate_with(tree, path, ResolveFlags::NO_XDEV | ResolveFlags::BENEATH)
                    && mount::file_type(&socket)? == FileType::Socket
                {
                    self.rules.allow(socket, rules::CONNECT)?;
                }
            }
        }
        Ok(())
    }

    fn pivot(self) -> io::Result<()> {
        for tree in &self.to_seal {
            sys::restrict_mount(tree, mount::READ_ONLY, Depth::Mount)?;
        }
        rustix::process::fchdir(&self.regions[0].tree)?;
        // This stacks the old root on the new one, from where it is detached.
        rustix::process::pivot_root(".", ".")?;
        Ok(rustix::mount::unmount(".", UnmountFlags::DETACH)?)
    }
}

pub fn require_plain(path: &Path) -> io::Result<()> {
    if path.is_absolute()
        && path.parent().is_some()
        && !path.components().any(|part| part == Component::ParentDir)
    {
        return Ok(());
    }
    Err(io::Error::other(format!(
        "{} must be an absolute path below / with no `..`",
        path.display()
    )))
}

/// `host` is where the host's root is.
pub fn open_source(host: &str, source: &Source) -> io::Result<OwnedFd> {
    require_plain(&source.path)?;
    // Collecting drops a trailing slash, which would have the last component followed.
    let file = locate(CWD, Path::new(host).join(source.path.iter().skip(1).collect::<PathBuf>()))?;
    let stat = rustix::fs::fstat(&file)?;
    if FileType::from_raw_mode(stat.st_mode).is_symlink()
        || source.identity.is_some_and(|judged| judged != mount::identity(&stat))
    {
        return Err(io::Error::other(format!(
            "{} is no longer the file that was approved",
            source.path.display()
        )));
    }
    Ok(file)
}
