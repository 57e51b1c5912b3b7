//! A command's one seccomp filter: what is refused so that supervision holds, and what is passed on.

use libc::*;
use rustix::process::geteuid;
use seccompiler::{BackendError, BpfProgram, SeccompCmpOp};

use super::call::{self, Call};
use super::drafts;
use crate::Tier;
use crate::plan::Scrutiny;
use crate::rules::SCOPES_ABI;
use crate::seccomp::{self, Rule, has_bit};

/// Calls from this one on are newer than the supervisor, and some change a file by its path. So
/// are those of x32, which share x86-64's architecture tag.
const FIRST_UNKNOWN: c_long = 463;

/// These fail with `ENOSYS`, as on a kernel built without them.
const HIDDEN: [c_long; 1] = [
    // The supervisor would not be bound by a command's own rules, so it must not trust in any.
    SYS_landlock_create_ruleset,
];

/// The same, where there are no namespaces.
#[rustfmt::skip]
const HIDDEN_ON_THE_HOST: &[c_long] = &[
    // With no IPC namespace, these objects are the host's.
    SYS_shmget, SYS_shmat, SYS_shmctl, SYS_semget, SYS_semop, SYS_semtimedop, SYS_semctl,
    SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl, SYS_mq_open, SYS_mq_unlink,
    // It could watch the whole of a host's file system.
    SYS_fanotify_init,
    // C libraries have long used `mmap` for this.
    #[cfg(target_arch = "x86_64")] SYS_uselib,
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

/// Who is told of a supervised call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Listener,
    Tracer,
}

/// Installing a filter is slow, so all of it is one. A refusal comes before supervision.
pub fn compile(
    tier: Tier,
    abi: u32,
    route: Route,
    scrutiny: Scrutiny,
) -> Result<BpfProgram, BackendError> {
    let mut hidden = [&seccomp::HIDDEN[..], &HIDDEN].concat();
    let mut refused = [seccomp::forbidden(geteuid()), refusals()].concat();
    if tier == Tier::Landlock {
        hidden.extend(HIDDEN_ON_THE_HOST);
        hidden.extend((abi < SCOPES_ABI).then_some(SYS_pidfd_send_signal));
        refused.extend(refusals_on_the_host(abi));
    }
    let verdict = match route {
        Route::Listener => SECCOMP_RET_USER_NOTIF,
        Route::Tracer => {
            // A process that slipped its tracer could be given one that lets every call through.
            refused.push((SYS_ptrace, Vec::new()));
            SECCOMP_RET_TRACE
        }
    };
    let hidden = hidden.into_iter().map(|call| (BPF_JEQ, call, ENOSYS));
    let unimplemented = seccomp::answer_numbers(hidden.chain([(BPF_JGE, FIRST_UNKNOWN, ENOSYS)]));
    let refused = seccomp::build(refused, SECCOMP_RET_ERRNO | EPERM as u32)?;
    let supervised = seccomp::build(supervised(tier, abi, scrutiny), verdict)?;
    Ok([unimplemented, seccomp::falling_through(refused), supervised].concat())
}

fn refusals() -> Vec<Rule> {
    use SeccompCmpOp::{Eq, MaskedEq, Ne};
    let mut rules = vec![
        // If the supervisor died, a listener of the command's own could answer in its place.
        (SYS_seccomp, vec![has_bit(1, SECCOMP_FILTER_FLAG_NEW_LISTENER as u32)]),
        // A lease would keep the supervisor waiting to open a file, and from ending the command.
        (SYS_fcntl, vec![(1, Eq, F_SETLEASE as u32)]),
    ];
    for family in FILE_SYSTEM_CONTROLS {
        let changes = (1, MaskedEq((WRITES | 0xff00).into()), WRITES | u32::from(family) << 8);
        let harmless = HARMLESS_CONTROLS.into_iter().filter(|it| (it >> 8) as u8 == family);
        let tests = [changes].into_iter().chain(harmless.map(|request| (1, Ne, request)));
        rules.push((SYS_ioctl, tests.collect()));
    }
    rules
}

fn refusals_on_the_host(abi: u32) -> Vec<Rule> {
    use SeccompCmpOp::{Eq, Ne};
    let mut rules = vec![
        // With no capability, the supervisor could no longer read this process's arguments.
        (SYS_prctl, vec![(0, Eq, PR_SET_DUMPABLE as u32), (1, Eq, 0)]),
        // A datagram can be addressed to any socket of the host's, whatever its sender's peer.
        (SYS_socketpair, vec![has_bit(1, SOCK_DGRAM as u32)]),
        // The other forms reach every process of the user.
        (SYS_setpriority, vec![(0, Ne, 0)]),
        (SYS_ioprio_set, vec![(0, Ne, IOPRIO_WHO_PROCESS)]),
    ];
    // Joining a multicast group announces that to the network, whatever device a socket is tied to.
    let joins = [
        (IPPROTO_IP, [IP_ADD_MEMBERSHIP, IP_ADD_SOURCE_MEMBERSHIP]),
        (IPPROTO_IPV6, [IPV6_ADD_MEMBERSHIP, IPV6_JOIN_ANYCAST]),
    ];
    for (level, own) in joins {
        for option in own.into_iter().chain([MCAST_JOIN_GROUP, MCAST_JOIN_SOURCE_GROUP]) {
            rules.push((SYS_setsockopt, vec![(1, Eq, level as u32), (2, Eq, option as u32)]));
        }
    }
    // This connects without `connect`.
    let sends = [(SYS_sendto, 3), (SYS_sendmsg, 2), (SYS_sendmmsg, 3)];
    rules.extend(sends.map(|(call, flags)| (call, vec![has_bit(flags, MSG_FASTOPEN as u32)])));
    if abi < SCOPES_ABI {
        rules.extend(OWNER_CONTROLS.map(|request| (SYS_ioctl, vec![(1, Eq, request)])));
        rules.push((SYS_fcntl, vec![(1, Eq, F_SETOWN_EX)]));
    }
    rules
}

#[allow(non_upper_case_globals, reason = "the kernel's names")]
fn supervised(tier: Tier, abi: u32, scrutiny: Scrutiny) -> Vec<Rule> {
    use SeccompCmpOp::{Eq, MaskedEq, Ne};
    let on_host = tier == Tier::Landlock;
    let is_close = scrutiny == Scrutiny::Close;
    // The range is a power of two long, and starts at a multiple of that.
    let of_a_draft =
        (0, MaskedEq((!(drafts::NUMBERS.len() as u32 - 1)).into()), drafts::NUMBERS.start as u32);
    // Walking a tree or asking about an open file stays fast.
    let follows_a_path = |flags| (flags, MaskedEq((AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) as u64), 0);
    let changes =
        |flags| [O_WRONLY, O_RDWR, O_CREAT, O_TRUNC].map(|it| vec![has_bit(flags, it as u32)]);
    // The gate learns from this one that `git apply` has written its last file.
    let of_the_output = (0, Eq, STDOUT_FILENO as u32);
    let described = [of_a_draft.clone(), of_the_output];
    let by_descriptor = |file| (SYS_newfstatat, vec![file, has_bit(3, AT_EMPTY_PATH as u32)]);
    let mut rules = Vec::from(described.clone().map(by_descriptor));
    for number in 0..FIRST_UNKNOWN {
        let Some(call) = call::decode(number, [0; 6]) else { continue };
        let alternatives = match (number, call) {
            // Lowering the supervisor's limits could kill it before it reports.
            (SYS_prlimit64, _) => vec![vec![(0, Ne, 0)]],
            (_, Call::Host(_) | Call::Aim(_)) if !on_host => continue,
            _ if abi >= SCOPES_ABI && (number == SYS_fcntl || SIGNALS.contains(&number)) => {
                continue;
            }
            (SYS_fcntl, _) => vec![vec![(1, Eq, F_SETOWN as u32)]],
            (SYS_rt_sigaction, _) => vec![vec![(0, Eq, SIGCHLD as u32), (1, Ne, 0)]],
            (SYS_close, _) => vec![vec![of_a_draft.clone()]],
            (SYS_fstat, _) => described.clone().map(|file| vec![file]).into(),
            (SYS_newfstatat, _) if is_close => vec![vec![(3, MaskedEq(AT_EMPTY_PATH as u64), 0)]],
            (SYS_statx, _) if is_close => vec![vec![(2, MaskedEq(AT_EMPTY_PATH as u64), 0)]],
            #[cfg(target_arch = "x86_64")]
            (SYS_lstat, _) if !is_close => continue,
            (SYS_newfstatat, _) => vec![vec![follows_a_path(3)]],
            (SYS_statx, _) => vec![vec![follows_a_path(2)]],
            // Mounts keep a command from reading what it may not.
            (SYS_openat, _) if !on_host && !is_close => changes(2).into(),
            #[cfg(target_arch = "x86_64")]
            (SYS_open, _) if !on_host && !is_close => changes(1).into(),
            _ => vec![Vec::new()],
        };
        rules.extend(alternatives.into_iter().map(|tests| (number, tests)));
    }
    rules
}
