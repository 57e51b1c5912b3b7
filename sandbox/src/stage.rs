//! The holder's root directory: the host's tree, beside the parts that all commands share.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode, OFlags};
use rustix::mount::{MountPropagationFlags, UnmountFlags};

use super::error::{Result, Step};
use super::mount::{self, Node, locate};

pub const HOST: &str = "/host";
pub const TMP: &str = "/tmp";
pub const SHM: &str = "/shm";
pub const DEV: &str = "/dev";
pub const SYS: &str = "/sys";
/// The disowned `/etc`, when there is one.
pub const ETC: &str = "/etc";
/// Where each init assembles its command's root.
pub const VIEW: &str = "/view";
/// In `/dev`, so that they have these paths in a command's view too.
const MASK_FILE: &str = "/dev/.mask-file";
const MASK_DIRECTORY: &str = "/dev/.mask-directory";
/// Writable, and named by no Landlock rule.
pub const UNRULED: &str = "/unruled";

pub const DEVICES: [&str; 6] =
    ["dev/null", "dev/zero", "dev/full", "dev/random", "dev/urandom", "dev/tty"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("dev/fd", "/proc/self/fd"),
    ("dev/stdin", "/proc/self/fd/0"),
    ("dev/stdout", "/proc/self/fd/1"),
    ("dev/stderr", "/proc/self/fd/2"),
    ("dev/ptmx", "pts/ptmx"),
];
/// What runtimes read to count processors and size their heaps.
pub const SYS_PARTS: [&str; 2] = ["sys/devices/system/cpu", "sys/kernel/mm/transparent_hugepage"];

/// Where the host's `path` is, once the stage is the root.
pub fn on_host(path: impl AsRef<Path>) -> PathBuf {
    Path::new(HOST).join(relative(path.as_ref()))
}

pub fn relative(path: &(impl AsRef<Path> + ?Sized)) -> &Path {
    path.as_ref().strip_prefix("/").unwrap_or(path.as_ref())
}

/// A mount that cannot be opened, to cover `target` with.
pub fn mask_for(target: &OwnedFd) -> io::Result<OwnedFd> {
    let mask = if mount::file_type(target)?.is_dir() { MASK_DIRECTORY } else { MASK_FILE };
    mount::copy(locate(CWD, mask)?, mount::READ_ONLY)
}

/// A read-only mount of a new file, not yet attached. `fill` gives the file its content.
pub fn file_to_mount(fill: impl FnOnce(OwnedFd) -> io::Result<()>) -> io::Result<OwnedFd> {
    let system = mount::create("tmpfs", &[("mode", "0700")])?;
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::CLOEXEC;
    fill(rustix::fs::openat(&system, "file", flags, Mode::empty())?)?;
    // A mount can be copied only while it is attached, and any directory will do for that.
    mount::attach(&system, locate(CWD, MASK_DIRECTORY)?)?;
    let file = locate(&system, "file").and_then(|it| mount::copy(it, mount::READ_ONLY));
    rustix::mount::unmount(MASK_DIRECTORY, UnmountFlags::DETACH)?;
    file
}

pub fn enter() -> Result<()> {
    let stage = pivot().step("mount a private root")?;
    furnish(&stage).step("prepare /tmp, /dev and /sys")
}

fn pivot() -> io::Result<OwnedFd> {
    // Disks that the host mounts later still arrive, and nothing flows back.
    rustix::mount::mount_change(
        "/",
        MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC,
    )?;
    let stage = mount::create("tmpfs", &[("mode", "0755")])?;
    // Any directory will do: the pivot uncovers it again.
    mount::attach(&stage, locate(CWD, "/dev")?)?;
    mount::make(&stage, relative(HOST), Node::Directory)?;
    rustix::process::fchdir(&stage)?;
    rustix::process::pivot_root(".", relative(HOST))?;
    Ok(stage)
}

fn furnish(stage: &OwnedFd) -> io::Result<()> {
    for directory in [VIEW, ETC, SYS, UNRULED, "/dev/pts", "/dev/shm"] {
        mount::make(stage, relative(directory), Node::Directory)?;
    }
    rustix::fs::mknodat(CWD, MASK_FILE, FileType::RegularFile, Mode::empty(), 0)?;
    rustix::fs::mkdir(MASK_DIRECTORY, Mode::empty())?;
    for (at, size) in [(TMP, "25%"), (SHM, "10%")] {
        let scratch =
            mount::create("tmpfs", &[("mode", "1777"), ("size", size), ("nr_inodes", "1m")])?;
        mount::attach(scratch, mount::make(stage, relative(at), Node::Directory)?)?;
    }
    for (at, target) in DEVICE_LINKS {
        rustix::fs::symlinkat(target, stage, at)?;
    }
    for path in DEVICES.into_iter().chain(SYS_PARTS) {
        let source = match locate(CWD, on_host(path)) {
            Err(error) if mount::is_absent(&error) => continue,
            source => source?,
        };
        let tree = mount::copy(source, mount::DEVICES)?;
        mount::attach(&tree, mount::make(stage, path, Node::under(&tree)?)?)?;
    }
    Ok(())
}
