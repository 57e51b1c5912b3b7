//! What seccomp adds when there are no namespaces: more refusals, and the calls to supervise.

use libc::*;
use seccompiler::{BackendError, BpfProgram, SeccompCmpOp};

use super::call;
use crate::sandbox::rules::SCOPES_ABI;
use crate::sandbox::seccomp::{Test, answer_numbers, build, has_bit};

/// Calls from this one on are newer than the supervisor, and some change a file by its path.
const FIRST_UNKNOWN: c_long = 463;

/// These fail with `ENOSYS`, as on a kernel built without them.
#[rustfmt::skip]
const HIDDEN: &[c_long] = &[
    // With no IPC namespace, these objects are the host's.
    SYS_shmget, SYS_shmat, SYS_shmctl, SYS_semget, SYS_semop, SYS_semtimedop, SYS_semctl,
    SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl, SYS_mq_open, SYS_mq_unlink,
    // The supervisor would not be bound by a command's own rules, so it must not trust in any.
    SYS_landlock_create_ruleset,
    // It could watch the whole of a host's file system.
    SYS_fanotify_init,
    // C libraries have long used `utimensat` and `mmap` for these.
    #[cfg(target_arch = "x86_64")] SYS_utime,
    #[cfg(target_arch = "x86_64")] SYS_utimes,
    #[cfg(target_arch = "x86_64")] SYS_futimesat,
    #[cfg(target_arch = "x86_64")] SYS_uselib,
];

/// Landlock does not judge these. Programs that copy files carry on after `EOPNOTSUPP`.
const SETS_ATTRIBUTES: [c_long; 6] = [
    SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr,
];

const SIGNALS: [c_long; 5] =
    [SYS_kill, SYS_tkill, SYS_tgkill, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo];

/// The families of `ioctl` with which file systems change a file that is open only for reading.
const FILE_SYSTEM_CONTROLS: [u8; 5] = [b'f', b'v', b'X', 0x94, 0xf5];
/// `FICLONE`, `FICLONERANGE` and `FS_IOC_FIEMAP`, which copying uses.
const HARMLESS_CONTROLS: [u32; 3] = [0x4004_9409, 0x4020_940d, 0xc020_660b];
const WRITES: u32 = 0x4000_0000;
/// `FIOSETOWN` and `SIOCSPGRP`, and the `fcntl` like them. They keep a process number in memory.
const OWNER_CONTROLS: [u32; 2] = [0x8901, 0x8902];
const F_SETOWN_EX: u32 = 15;
const IOPRIO_WHO_PROCESS: u32 = 1;

pub fn refusals(abi: u32) -> Result<BpfProgram, BackendError> {
    use SeccompCmpOp::{Eq, MaskedEq, Ne};
    let mut rules: Vec<(c_long, Vec<Test>)> = vec![
        // If the supervisor died, a listener of the command's own could answer in its place.
        (SYS_seccomp, vec![has_bit(1, SECCOMP_FILTER_FLAG_NEW_LISTENER as u32)]),
        // The supervisor could no longer read the arguments of this process's calls.
        (SYS_prctl, vec![(0, Eq, PR_SET_DUMPABLE as u32), (1, Eq, 0)]),
        // A datagram can be addressed to any socket of the host's, whatever its sender's peer.
        (SYS_socketpair, vec![has_bit(1, SOCK_DGRAM as u32)]),
        // A lease would keep the supervisor waiting to open a file, and from ending the command.
        (SYS_fcntl, vec![(1, Eq, F_SETLEASE as u32)]),
        // The other forms reach every process of the user.
        (SYS_setpriority, vec![(0, Ne, 0)]),
        (SYS_ioprio_set, vec![(0, Ne, IOPRIO_WHO_PROCESS)]),
    ];
    // This connects without `connect`.
    let sends = [(SYS_sendto, 3), (SYS_sendmsg, 2), (SYS_sendmmsg, 3)];
    rules.extend(sends.map(|(call, flags)| (call, vec![has_bit(flags, MSG_FASTOPEN as u32)])));
    for family in FILE_SYSTEM_CONTROLS {
        let changes = (1, MaskedEq((WRITES | 0xff00).into()), WRITES | u32::from(family) << 8);
        let harmful = HARMLESS_CONTROLS.map(|request| (1, Ne, request));
        rules.push((SYS_ioctl, [changes].into_iter().chain(harmful).collect()));
    }
    let mut hidden = HIDDEN.to_vec();
    if abi < SCOPES_ABI {
        rules.extend(OWNER_CONTROLS.map(|request| (SYS_ioctl, vec![(1, Eq, request)])));
        rules.push((SYS_fcntl, vec![(1, Eq, F_SETOWN_EX)]));
        hidden.push(SYS_pidfd_send_signal);
    }
    let hidden = hidden.into_iter().map(|call| (BPF_JEQ, call, ENOSYS));
    let unsupported = SETS_ATTRIBUTES.map(|call| (BPF_JEQ, call, EOPNOTSUPP));
    let numbers = hidden.chain(unsupported).chain([(BPF_JGE, FIRST_UNKNOWN, ENOSYS)]);
    Ok([answer_numbers(numbers), build(rules, SECCOMP_RET_ERRNO | EPERM as u32)?].concat())
}

/// A refusal by another filter comes first, so the supervisor never sees a forbidden call.
#[allow(non_upper_case_globals, reason = "the kernel's names")]
pub fn supervised(abi: u32) -> Result<BpfProgram, BackendError> {
    use SeccompCmpOp::{Eq, MaskedEq, Ne};
    // Walking a tree or asking about an open file stays fast.
    let follows_a_path =
        |flags| vec![(flags, MaskedEq((AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) as u64), 0)];
    let known = (0..FIRST_UNKNOWN).filter(|&number| call::decode(number, [0; 6]).is_some());
    let rules = known.filter_map(|call| {
        let tests = match call {
            _ if abi >= SCOPES_ABI && (call == SYS_fcntl || SIGNALS.contains(&call)) => {
                return None;
            }
            SYS_fcntl => vec![(1, Eq, F_SETOWN as u32)],
            SYS_rt_sigaction => vec![(0, Eq, SIGCHLD as u32), (1, Ne, 0)],
            SYS_prlimit64 => vec![(0, Ne, 0)],
            SYS_newfstatat => follows_a_path(3),
            SYS_statx => follows_a_path(2),
            _ => Vec::new(),
        };
        Some((call, tests))
    });
    build(rules, SECCOMP_RET_USER_NOTIF)
}
