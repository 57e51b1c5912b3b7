//! What the sandbox enforces on this machine, or why it cannot.

use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::error::SandboxError;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    /// Namespaces, Landlock and seccomp.
    Full,
    /// Landlock, and seccomp with a supervisor.
    Landlock,
    /// Commands are refused.
    None,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Confinement {
    pub tier: Tier,
    /// The Landlock version in use.
    pub landlock_abi: Option<u32>,
    /// Protections that are missing here, each worded to follow "lacks".
    pub lacks: Vec<String>,
    /// Whether the probe, or a command before its `exec`, tried forbidden things and saw each fail.
    pub verified: bool,
    /// Why the tier is `None`, and the fix.
    pub problem: Option<String>,
}

/// What only namespaces give.
const WITHOUT_NAMESPACES: [&str; 5] = [
    "a private loopback: other programs on this machine can reach a command's servers",
    "a private /tmp: commands cannot write /tmp, and must use $TMPDIR",
    "hiding of metadata: names, sizes and times of files out of reach, and process numbers, can be learnt",
    "support for UDP, datagram sockets and System V IPC",
    "an end to a command's child processes if its supervisor is killed from outside",
];

impl Confinement {
    pub(super) fn offered(tier: Tier, abi: u32) -> Confinement {
        let full = tier == Tier::Full;
        let gaps = [
            (
                full && abi < 9,
                "isolation from host unix sockets inside a mounted directory (needs Landlock ABI 9)",
            ),
            (
                abi < 3,
                "protection from truncation for a file given as standard input (needs Landlock ABI 3)",
            ),
        ];
        let gaps = WITHOUT_NAMESPACES.map(|gap| (!full, gap)).into_iter().chain(gaps);
        let mut lacks: Vec<_> = gaps.filter(|gap| gap.0).map(|gap| gap.1.to_owned()).collect();
        if let Some(newest) = super::sys::landlock_abi().filter(|newest| *newest > abi) {
            lacks.push(format!("this kernel's Landlock ABI {newest}: it is capped at {abi}"));
        }
        Confinement { tier, landlock_abi: Some(abi), lacks, verified: false, problem: None }
    }

    /// Call this outside the sandbox's namespaces: it reads the host's settings to find the fix.
    pub(super) fn failed(tier: Tier, error: &SandboxError) -> Confinement {
        let landlock_abi = super::sys::landlock_abi();
        let problem = Some(format!("{error}. {}", fix(tier, landlock_abi, Path::new("/"))));
        Confinement { tier: Tier::None, landlock_abi, lacks: Vec::new(), verified: false, problem }
    }
}

/// The likeliest remedy for the machine whose files are under `root`.
fn fix(tier: Tier, landlock_abi: Option<u32>, root: &Path) -> &'static str {
    let sysctl_is = |name: &str, value: &str| {
        fs::read_to_string(root.join("proc/sys").join(name)).is_ok_and(|text| text.trim() == value)
    };
    if landlock_abi.is_none_or(|abi| abi < super::rules::BASELINE_ABI) {
        "Use Linux 5.19 or later with `landlock` in the `lsm=` boot parameter; in a container, \
         the seccomp profile must allow the Landlock calls"
    } else if tier == Tier::Landlock {
        "The landlock tier needs /proc, a writable /tmp, seccomp's user notification, and \
         `kernel.yama.ptrace_scope` at 0 or 1"
    } else if sysctl_is("user/max_user_namespaces", "0") {
        "User namespaces are disabled: run `sudo sysctl user.max_user_namespaces=16384`"
    } else if sysctl_is("kernel/unprivileged_userns_clone", "0") {
        "User namespaces are disabled: run `sudo sysctl kernel.unprivileged_userns_clone=1`"
    } else if [".dockerenv", "run/.containerenv"].iter().any(|marker| root.join(marker).exists()) {
        "Containers forbid nested namespaces by default: start this one with `--security-opt \
         seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`"
    } else if sysctl_is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        "AppArmor restricts user namespaces: install the profile packaging/apparmor/vouchsafe (see \
         docs/sandbox.md). It covers only /usr/bin and /usr/local/bin, so move a binary from elsewhere, \
         as with `sudo install ~/.cargo/bin/vouchsafe /usr/local/bin && rm ~/.cargo/bin/vouchsafe`. \
         Or run `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`"
    } else {
        "Check that `unshare --user --map-root-user --net --pid --fork --mount-proc true` works for \
         this user; docs/sandbox.md lists what the kernel must allow"
    }
}

#[cfg(test)]
mod tests;
