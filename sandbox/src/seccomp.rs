//! The system calls that a command may not make, and why.

use std::collections::BTreeMap;

use libc::*;
use rustix::process::Uid;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule, sock_filter,
};

// A call newer than the C library. From 424 on, every architecture uses the same numbers.
pub const SYS_FCHMODAT2: c_long = 452;

/// These fail with `EPERM`.
#[rustfmt::skip]
const FORBIDDEN: &[c_long] = &[
    // A new user namespace would give back capabilities, and much of the kernel with them.
    SYS_unshare, SYS_setns,
    // The view is fixed.
    SYS_mount, SYS_umount2, SYS_pivot_root, SYS_chroot, SYS_open_tree, SYS_move_mount,
    SYS_fsopen, SYS_fsconfig, SYS_fsmount, SYS_fspick, SYS_mount_setattr,
    // Opens a file without a path, and so around the view.
    SYS_open_by_handle_at,
    // The session keyring is inherited from the host, and holds credentials.
    SYS_add_key, SYS_keyctl, SYS_request_key,
    // Its operations are not filtered.
    SYS_io_uring_setup, SYS_io_uring_enter, SYS_io_uring_register,
    // Common ingredients of kernel exploits.
    SYS_bpf, SYS_perf_event_open, SYS_userfaultfd,
    // The kernel's log and disk quotas describe the host.
    SYS_syslog, SYS_quotactl, SYS_quotactl_fd,
    // These administer the machine. They need capabilities too, so this is a second wall.
    SYS_init_module, SYS_finit_module, SYS_delete_module, SYS_kexec_load, SYS_reboot, SYS_swapon, SYS_swapoff,
    SYS_acct,
];

/// These keep their flags in memory, where a filter cannot look. They fail with `ENOSYS`, so that
/// programs fall back to `clone` and `openat`.
pub const HIDDEN: [c_long; 2] = [SYS_clone3, SYS_openat2];

const NAMESPACES: [c_int; 7] = [
    CLONE_NEWUSER, CLONE_NEWNS, CLONE_NEWNET, CLONE_NEWPID, CLONE_NEWIPC, CLONE_NEWUTS,
    CLONE_NEWCGROUP,
];

/// These type into a terminal, paste into a console, and change a terminal's line discipline.
const TERMINAL_CONTROLS: [u32; 3] = [TIOCSTI as u32, TIOCLINUX as u32, TIOCSETD as u32];

/// The network namespace confines these. Some others, such as vsock, reach past it.
const SOCKET_FAMILIES: [c_int; 4] = [AF_UNIX, AF_INET, AF_INET6, AF_NETLINK];

/// Calls that set a file's mode, and which argument that is. A set-user-ID file left in the
/// workspace would lend the user's identity to anyone on the host.
#[rustfmt::skip]
const CHANGES_MODE: &[(c_long, u8)] = &[
    (SYS_fchmod, 1), (SYS_fchmodat, 2), (SYS_FCHMODAT2, 2),
    #[cfg(target_arch = "x86_64")] (SYS_chmod, 1),
];
#[rustfmt::skip]
const CREATES_WITH_MODE: &[(c_long, u8)] = &[
    (SYS_mknodat, 2),
    #[cfg(target_arch = "x86_64")] (SYS_mknod, 1),
    #[cfg(target_arch = "x86_64")] (SYS_creat, 1),
];
/// Here the mode means something only if the flags, which come just before it, create a file.
#[rustfmt::skip]
const OPENS_WITH_MODE: &[(c_long, u8)] = &[
    (SYS_openat, 3),
    #[cfg(target_arch = "x86_64")] (SYS_open, 2),
];

/// A test on the low 32 bits of an argument, which are all that the kernel reads of these.
pub type Test = (u8, SeccompCmpOp, u32);

pub fn has_bit(argument: u8, bit: u32) -> Test {
    (argument, SeccompCmpOp::MaskedEq(bit.into()), bit)
}

/// A call, and tests that must all hold.
pub type Rule = (c_long, Vec<Test>);

/// Calls that fail with `EPERM`.
pub fn forbidden(user: Uid) -> Vec<Rule> {
    use SeccompCmpOp::{Eq, Ne};
    let mut rules: Vec<_> = FORBIDDEN.iter().map(|&call| (call, Vec::new())).collect();
    rules.extend(NAMESPACES.map(|flag| (SYS_clone, vec![has_bit(0, flag as u32)])));
    rules.extend(TERMINAL_CONTROLS.map(|request| (SYS_ioctl, vec![(1, Eq, request)])));
    for call in [SYS_socket, SYS_socketpair] {
        rules.push((call, SOCKET_FAMILIES.map(|family| (0, Ne, family as u32)).into()));
    }
    // Listing interfaces is the only ordinary use of netlink.
    rules.push((SYS_socket, vec![(0, Eq, AF_NETLINK as u32), (2, Ne, NETLINK_ROUTE as u32)]));
    for &(call, mode) in CHANGES_MODE {
        rules.push((call, vec![has_bit(mode, S_ISUID)]));
        // In a directory shared with a group, every `chmod` of a subdirectory repeats this bit.
        if user.is_root() {
            rules.push((call, vec![has_bit(mode, S_ISGID)]));
        }
    }
    for bit in [S_ISUID, S_ISGID] {
        rules
            .extend(CREATES_WITH_MODE.iter().map(|&(call, mode)| (call, vec![has_bit(mode, bit)])));
        for &(call, mode) in OPENS_WITH_MODE {
            for flag in [O_CREAT, O_TMPFILE] {
                rules.push((call, vec![has_bit(mode - 1, flag as u32), has_bit(mode, bit)]));
            }
        }
    }
    rules
}

/// A filter that returns `verdict` for a call whose tests all hold, and allows the rest. A call
/// made through another architecture's interface, such as i386's, kills the process.
pub fn build(calls: Vec<Rule>, verdict: u32) -> Result<BpfProgram, BackendError> {
    let mut rules = BTreeMap::<_, Vec<_>>::new();
    for (call, tests) in calls {
        let conditions = tests.into_iter().map(|(argument, op, value)| {
            SeccompCondition::new(argument, SeccompCmpArgLen::Dword, op, value.into())
        });
        let conditions = conditions.collect::<Result<Vec<_>, _>>()?;
        let rules = rules.entry(call).or_default();
        if !conditions.is_empty() {
            rules.push(SeccompRule::new(conditions)?);
        }
    }
    // Seccompiler cannot name every verdict, so this one holds its place.
    let matched = SeccompAction::Trap;
    let arch = std::env::consts::ARCH.try_into()?;
    let mut program: BpfProgram =
        SeccompFilter::new(rules, SeccompAction::Allow, matched, arch)?.try_into()?;
    let is_verdict = |it: &&mut sock_filter| (it.code, it.k) == (RETURN as u16, SECCOMP_RET_TRAP);
    program.iter_mut().filter(is_verdict).for_each(|instruction| instruction.k = verdict);
    Ok(program)
}

const RETURN: u32 = BPF_RET | BPF_K;

/// Has a filter leave the calls that it allows to the instructions that come after it.
pub fn falling_through(mut program: BpfProgram) -> BpfProgram {
    let end = program.len();
    for (position, instruction) in program.iter_mut().enumerate() {
        if (instruction.code, instruction.k) == (RETURN as u16, SECCOMP_RET_ALLOW) {
            instruction.code = (BPF_JMP | BPF_JA) as u16;
            instruction.k = (end - position - 1) as u32;
        }
    }
    program
}

/// Instructions that compare a call's number and answer with an error, to go before a filter.
pub fn answer_numbers(numbers: impl Iterator<Item = (u32, c_long, c_int)>) -> BpfProgram {
    let instruction = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    let load_call_number = instruction(BPF_LD | BPF_W | BPF_ABS, 0, 0);
    let mut program = vec![load_call_number];
    for (comparison, number, errno) in numbers {
        program.push(instruction(BPF_JMP | comparison | BPF_K, number as u32, 1));
        program.push(instruction(RETURN, SECCOMP_RET_ERRNO | errno as u32, 0));
    }
    program
}
