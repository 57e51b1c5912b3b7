//! The system calls that no dependency wraps safely. All of the program's `unsafe` is here,
//! in `notify` and in `trace`.

pub mod notify;
pub mod trace;

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};

use libc::{c_long, c_uint};
use rustix::net::{AddressFamily, SocketType};
use rustix::process::Pid;

fn check(result: impl Into<c_long>) -> io::Result<c_long> {
    match result.into() {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value),
    }
}

/// Proof that this process has one thread, and so may fork and carry on in the child.
#[derive(Clone, Copy)]
pub struct SingleThreaded(());

impl SingleThreaded {
    /// Only a supervisor ever starts a thread, after its one fork, so the proof stays good.
    pub fn check() -> io::Result<SingleThreaded> {
        // This does nothing in a process with one thread, and fails in any other. Docker forbids it.
        let alone = nix::sched::unshare(nix::sched::CloneFlags::CLONE_VM).is_ok()
            || std::fs::read_dir("/proc/self/task")?.count() == 1;
        alone.then_some(SingleThreaded(())).ok_or_else(|| io::Error::other("it has threads"))
    }

    /// Forks with these flags of `clone`, which must share no memory. `None` in the child.
    pub fn fork(self, flags: libc::c_int) -> io::Result<Option<Pid>> {
        let flags = c_long::from(flags | libc::SIGCHLD);
        // SAFETY: with no stack and no shared memory this is `fork`, and there is no other thread
        // that could be holding a lock.
        let pid = check(unsafe {
            libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize)
        })?;
        Ok(Pid::from_raw(pid as i32))
    }

    /// Forks a child that starts in this cgroup, which is far quicker than moving it there.
    pub fn fork_into(self, cgroup: BorrowedFd) -> io::Result<Option<Pid>> {
        const CLONE_INTO_CGROUP: u64 = 1 << 33;
        // The kernel's `clone_args`: the flags, the signal at exit, and last the cgroup.
        let mut arguments = [0u64; 11];
        arguments[0] = CLONE_INTO_CGROUP;
        arguments[4] = libc::SIGCHLD as u64;
        arguments[10] = cgroup.as_raw_fd() as u64;
        // SAFETY: as in `fork`. The kernel only reads `arguments`, whose size it is given.
        let pid = check(unsafe {
            libc::syscall(libc::SYS_clone3, arguments.as_ptr(), size_of_val(&arguments))
        })?;
        Ok(Pid::from_raw(pid as i32))
    }

    /// Closes the descriptors that the agent left open across `exec`. Call it before opening any.
    pub fn close_inherited(self) -> io::Result<()> {
        close_range(3, 0)
    }

    /// Whether the kernel reaps this process's children, so that it cannot wait for them.
    pub fn reap_children_unseen(self, unseen: bool) {
        // SAFETY: no handler is installed.
        unsafe { libc::signal(libc::SIGCHLD, if unseen { libc::SIG_IGN } else { libc::SIG_DFL }) };
    }

    /// An ignored signal stays ignored across `exec`, so undo whatever was inherited.
    pub fn reset_signals(self) {
        // The C library would refuse the two signals that it reserves, yet `posix_spawn` ignores them.
        let default_action = [0u64; 4];
        for signal in 1..=libc::SIGRTMAX() {
            // SAFETY: all zeroes is `SIG_DFL`, and the array is as large as the kernel's `sigaction`.
            unsafe {
                libc::syscall(
                    libc::SYS_rt_sigaction,
                    signal,
                    default_action.as_ptr(),
                    0usize,
                    size_of::<u64>(),
                )
            };
        }
    }
}

pub fn close_all_on_exec() -> io::Result<()> {
    close_range(3, libc::CLOSE_RANGE_CLOEXEC)
}

/// Closes every descriptor, in a process that will neither use nor drop one again.
pub fn abandon_descriptors() {
    let _ = close_range(0, 0);
}

fn close_range(first: c_uint, flags: c_uint) -> io::Result<()> {
    // SAFETY: the callers either only set a flag, or close descriptors that nothing will use or drop.
    check(unsafe { libc::syscall(libc::SYS_close_range, first, c_uint::MAX, flags) }).map(drop)
}

/// Ends the process without running exit handlers, which belong to the process it was forked from.
pub fn exit(code: i32) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(code) }
}

/// `kill(2)` for any signal number, including the real-time ones.
pub fn kill(pid: i32, signal: i32) -> io::Result<()> {
    // SAFETY: takes no pointers.
    check(unsafe { libc::kill(pid, signal) }).map(drop)
}

/// Asks whether the process behind `pidfd` could be signalled, without signalling it.
pub fn test_signal(pidfd: RawFd) -> io::Result<()> {
    // SAFETY: the one pointer may be null.
    check(unsafe { libc::syscall(libc::SYS_pidfd_send_signal, pidfd, 0, 0usize, 0) }).map(drop)
}

/// Whether nobody has this file open for writing, which is when a read lease can be had on it.
/// `None` where that cannot be told. Block `SIGIO` first: an open meanwhile would send it.
pub fn is_closed(file: BorrowedFd) -> Option<bool> {
    /// NFS, CIFS and SMB2 refuse a lease in the same way when only their server withholds it.
    const REMOTE: [u32; 3] = [0x6969, 0xff53_4d42, 0xfe53_4d42];
    // SAFETY: takes no pointers.
    let lease =
        |kind: libc::c_int| check(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, kind) });
    match lease(libc::F_RDLCK) {
        Ok(_) => lease(libc::F_UNLCK).ok().map(|_| true),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
            let kind = rustix::fs::fstatfs(file).ok()?.f_type as u32;
            (!REMOTE.contains(&kind)).then_some(false)
        }
        Err(_) => None,
    }
}

/// What `fstat` writes for this file.
pub fn raw_status(file: impl AsFd) -> io::Result<[u8; size_of::<libc::stat>()]> {
    let mut bytes = [0; size_of::<libc::stat>()];
    // SAFETY: the kernel writes one `stat`, and needs no alignment for it.
    check(unsafe { libc::syscall(libc::SYS_fstat, file.as_fd().as_raw_fd(), bytes.as_mut_ptr()) })?;
    Ok(bytes)
}

/// The number under `/dev/pts` of a pty's other end.
pub fn pty_number(master: impl AsFd) -> io::Result<c_uint> {
    let mut number: c_uint = 0;
    // SAFETY: this ioctl writes one integer.
    check(unsafe { libc::ioctl(master.as_fd().as_raw_fd(), libc::TIOCGPTN, &raw mut number) })?;
    Ok(number)
}

pub fn landlock_abi() -> Option<u32> {
    const QUERY_VERSION: c_uint = 1;
    // SAFETY: the version query takes a null pointer and a size of zero.
    let abi =
        unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, QUERY_VERSION) };
    u32::try_from(abi).ok()
}

#[derive(Clone, Copy)]
pub enum Depth {
    Mount,
    Tree,
}

/// Adds `MOUNT_ATTR_*` flags, and stops mounts made elsewhere from propagating in.
pub fn restrict_mount(mount: impl AsFd, attributes: u64, depth: Depth) -> io::Result<()> {
    let propagation = rustix::mount::MountPropagationFlags::PRIVATE.bits().into();
    let attr = libc::mount_attr { attr_set: attributes, attr_clr: 0, propagation, userns_fd: 0 };
    let flags = match depth {
        Depth::Mount => libc::AT_EMPTY_PATH,
        Depth::Tree => libc::AT_EMPTY_PATH | libc::AT_RECURSIVE,
    };
    set_mount_attributes(mount, flags, attr)
}

/// Translates the owners of the files in a detached tree through a user namespace's mapping.
pub fn map_owners(tree: impl AsFd, namespace: impl AsFd) -> io::Result<()> {
    let userns_fd = namespace.as_fd().as_raw_fd() as u64;
    let attr = libc::mount_attr {
        attr_set: libc::MOUNT_ATTR_IDMAP,
        attr_clr: 0,
        propagation: 0,
        userns_fd,
    };
    set_mount_attributes(tree, libc::AT_EMPTY_PATH | libc::AT_RECURSIVE, attr)
}

fn set_mount_attributes(
    mount: impl AsFd,
    flags: libc::c_int,
    attr: libc::mount_attr,
) -> io::Result<()> {
    let fd = mount.as_fd().as_raw_fd();
    // SAFETY: the path and `attr` outlive the call, and the size is that of `attr`.
    let result = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            fd,
            c"".as_ptr(),
            flags,
            &raw const attr,
            size_of_val(&attr),
        )
    };
    check(result).map(drop)
}

/// Empties the bounding set, including capabilities newer than this program.
pub fn clear_bounding_set() -> io::Result<()> {
    for capability in 0..64usize {
        // SAFETY: takes no pointers.
        match check(unsafe {
            libc::prctl(libc::PR_CAPBSET_DROP, capability, 0usize, 0usize, 0usize)
        }) {
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => break,
            result => result?,
        };
    }
    Ok(())
}

pub fn bring_up_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: `ifreq` is plain data, for which all zeroes is a valid value.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
    request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
    // SAFETY: this ioctl reads one `ifreq`, which outlives the call.
    check(unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &raw const request) })
        .map(drop)
}

/// Glibc keeps what has been freed, which adds up over many idle sessions.
pub fn return_freed_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes no pointer, locks each arena itself, and touches only freed pages.
    unsafe {
        libc::malloc_trim(0);
    }
}
