//! The system calls that the supervisor answers, each older form read as its newest.

use libc::*;
use rustix::fs::{AtFlags, Mode, OFlags, RenameFlags};

/// A path as a call gives it.
#[derive(Clone, Copy)]
pub struct Name {
    pub dir: c_int,
    /// Its address in the caller. `None` means `dir` itself.
    pub text: Option<u64>,
    pub flags: AtFlags,
}

#[derive(Clone, Copy)]
pub struct Address {
    pub socket: c_int,
    pub bytes: u64,
    pub length: u32,
}

pub enum Call {
    Open(Name, OFlags, Mode),
    Make(Name, Node),
    Remove(Name),
    Rename(Name, Name, RenameFlags),
    Link(Name, Name),
    Alter(Name, Attribute),
    Bind(Address),
    Connect(Address),
    /// Reserves so many bytes for the file at this descriptor, with these flags.
    Reserve(c_int, c_int, u64),
    /// Closes a descriptor that may be on a draft.
    Close(c_int),
    /// Asks about such a descriptor or the standard output, into the `stat` at this address.
    Status(c_int, u64),
    /// With the address of the program's path.
    Execute(u64),
    Exit,
    SetUmask,
    /// Sets what `SIGCHLD` does, from the `sigaction` at this address.
    HandleChildren(u64),
    /// Acts on a process, or if negative on a group.
    Aim(pid_t),
    Host(HostCall),
}

/// The calls that are supervised only where there are no namespaces.
pub enum HostCall {
    /// `access`, with its mode.
    Access(Name, u32),
    Statx(Name),
    /// `stat`, into the one at this address.
    Describe(Name, u64),
    Socket {
        family: c_int,
        kind: c_int,
        protocol: c_int,
    },
    Listen(c_int),
    /// Changes the caller's group. It is let through, except while the command is being killed.
    Regroup,
}

pub enum Node {
    Directory(Mode),
    Special(u32),
    /// The address of its target.
    Link(u64),
}

/// Texts and times are given by their addresses.
pub enum Attribute {
    Mode(Mode),
    Owner(u32, u32),
    /// The address is zero for now.
    Times(u64, Precision),
    Length(u64),
    SetExtended {
        name: u64,
        value: u64,
        length: u64,
        flags: u32,
    },
    RemoveExtended(u64),
}

#[derive(Clone, Copy)]
#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code, reason = "it has no older calls"))]
pub enum Precision {
    Seconds,
    Microseconds,
    Nanoseconds,
}

#[allow(non_upper_case_globals, reason = "the kernel's names")]
pub fn decode(number: c_long, args: [u64; 6]) -> Option<Call> {
    use Call::*;
    use HostCall::*;
    use Precision::*;
    let int = |n: usize| args[n] as c_int;
    let mode = |n: usize| Mode::from_raw_mode(args[n] as u32 & 0o7777);
    let open = |n: usize| OFlags::from_bits_retain(args[n] as u32);
    let name = |dir, text, flags| Name { dir, text, flags: AtFlags::from_bits_retain(flags as _) };
    let at = |n: usize, flags: c_int| name(int(n), Some(args[n + 1]), flags);
    let path = |n: usize, flags: c_int| name(AT_FDCWD, Some(args[n]), flags);
    let descriptor = name(int(0), None, 0);
    let owner = |n: usize| Attribute::Owner(args[n] as u32, args[n + 1] as u32);
    let times = |n: usize, precision| Attribute::Times(args[n], precision);
    let set_extended = Attribute::SetExtended {
        name: args[1],
        value: args[2],
        length: args[3],
        flags: args[4] as u32,
    };
    let remove_extended = Attribute::RemoveExtended(args[1]);
    let address = Address { socket: int(0), bytes: args[1], length: args[2] as u32 };
    Some(match number {
        SYS_openat => Open(at(0, 0), open(2), mode(3)),
        SYS_fstat => Status(int(0), args[1]),
        SYS_newfstatat if int(3) & AT_EMPTY_PATH != 0 => Status(int(0), args[2]),
        SYS_newfstatat => Host(Describe(at(0, int(3) & AT_SYMLINK_NOFOLLOW), args[2])),
        SYS_statx => Host(Statx(at(0, int(2) & AT_SYMLINK_NOFOLLOW))),
        SYS_faccessat => Host(Access(at(0, 0), args[2] as u32)),
        SYS_faccessat2 => Host(Access(at(0, int(3)), args[2] as u32)),
        SYS_mkdirat => Make(at(0, 0), Node::Directory(mode(2))),
        SYS_mknodat => Make(at(0, 0), Node::Special(args[2] as u32)),
        SYS_symlinkat => Make(at(1, 0), Node::Link(args[0])),
        SYS_unlinkat => Remove(at(0, int(2))),
        RENAMEAT => Rename(at(0, 0), at(2, 0), RenameFlags::empty()),
        SYS_renameat2 => Rename(at(0, 0), at(2, 0), RenameFlags::from_bits_retain(args[4] as u32)),
        SYS_linkat if int(4) & AT_SYMLINK_FOLLOW != 0 => Link(at(0, int(4)), at(2, 0)),
        SYS_linkat => Link(at(0, int(4) | AT_SYMLINK_NOFOLLOW), at(2, 0)),
        SYS_fchmod => Alter(descriptor, Attribute::Mode(mode(1))),
        SYS_fchmodat => Alter(at(0, 0), Attribute::Mode(mode(2))),
        FCHMODAT2 => Alter(at(0, int(3)), Attribute::Mode(mode(2))),
        SYS_fchown => Alter(descriptor, owner(1)),
        SYS_fchownat => Alter(at(0, int(4)), owner(2)),
        SYS_utimensat if args[1] == 0 => Alter(descriptor, times(2, Nanoseconds)),
        SYS_utimensat => Alter(at(0, int(3)), times(2, Nanoseconds)),
        SYS_truncate => Alter(path(0, 0), Attribute::Length(args[1])),
        SYS_setxattr => Alter(path(0, 0), set_extended),
        SYS_lsetxattr => Alter(path(0, AT_SYMLINK_NOFOLLOW), set_extended),
        SYS_fsetxattr => Alter(descriptor, set_extended),
        SYS_removexattr => Alter(path(0, 0), remove_extended),
        SYS_lremovexattr => Alter(path(0, AT_SYMLINK_NOFOLLOW), remove_extended),
        SYS_fremovexattr => Alter(descriptor, remove_extended),
        SYS_bind => Bind(address),
        SYS_fallocate => Reserve(int(0), int(1), args[3]),
        SYS_close => Close(int(0)),
        SYS_execve => Execute(args[0]),
        SYS_execveat => Execute(args[1]),
        SYS_exit_group => Exit,
        SYS_umask => SetUmask,
        SYS_rt_sigaction => HandleChildren(args[1]),
        SYS_socket => Host(Socket { family: int(0), kind: int(1), protocol: int(2) }),
        SYS_listen => Host(Listen(int(0))),
        SYS_connect => Connect(address),
        SYS_setsid | SYS_setpgid => Host(Regroup),
        SYS_kill | SYS_tkill | SYS_tgkill | SYS_rt_sigqueueinfo | SYS_rt_tgsigqueueinfo => {
            Aim(int(0))
        }
        SYS_prlimit64 | SYS_sched_setaffinity | SYS_sched_setattr => Aim(int(0)),
        SYS_sched_setparam | SYS_sched_setscheduler => Aim(int(0)),
        SYS_setpriority | SYS_ioprio_set => Aim(int(1)),
        // Only `F_SETOWN` arrives, which picks the process that a file's events signal.
        SYS_fcntl => Aim(int(2)),
        #[cfg(target_arch = "x86_64")]
        _ => match number {
            SYS_open => Open(path(0, 0), open(1), mode(2)),
            SYS_creat => Open(path(0, 0), OFlags::CREATE | OFlags::WRONLY | OFlags::TRUNC, mode(1)),
            SYS_stat => Host(Describe(path(0, 0), args[1])),
            SYS_lstat => Host(Describe(path(0, AT_SYMLINK_NOFOLLOW), args[1])),
            SYS_access => Host(Access(path(0, 0), args[1] as u32)),
            SYS_mkdir => Make(path(0, 0), Node::Directory(mode(1))),
            SYS_mknod => Make(path(0, 0), Node::Special(args[1] as u32)),
            SYS_symlink => Make(path(1, 0), Node::Link(args[0])),
            SYS_unlink => Remove(path(0, 0)),
            SYS_rmdir => Remove(path(0, AT_REMOVEDIR)),
            SYS_rename => Rename(path(0, 0), path(1, 0), RenameFlags::empty()),
            SYS_link => Link(path(0, AT_SYMLINK_NOFOLLOW), path(1, 0)),
            SYS_chmod => Alter(path(0, 0), Attribute::Mode(mode(1))),
            SYS_chown => Alter(path(0, 0), owner(1)),
            SYS_lchown => Alter(path(0, AT_SYMLINK_NOFOLLOW), owner(1)),
            SYS_utime => Alter(path(0, 0), times(1, Seconds)),
            SYS_utimes => Alter(path(0, 0), times(1, Microseconds)),
            SYS_futimesat if args[1] == 0 => Alter(descriptor, times(2, Microseconds)),
            SYS_futimesat => Alter(at(0, 0), times(2, Microseconds)),
            _ => return None,
        },
        #[cfg(not(target_arch = "x86_64"))]
        _ => return None,
    })
}

const FCHMODAT2: c_long = crate::seccomp::SYS_FCHMODAT2;
/// The C library's bindings leave it out on aarch64.
const RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };
