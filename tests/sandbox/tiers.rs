//! Which tier a machine gets, and what each says of itself.

use std::process::Command;

use seccompiler::{SeccompAction, SeccompFilter};
use vouchsafe_sandbox::{Sandbox, SandboxError, Tier, TierChoice};

use crate::harness::*;

/// Docker's default profile refuses these, among others.
const AS_IN_DOCKER: &[i64] = &[libc::SYS_unshare, libc::SYS_fsopen, libc::SYS_pidfd_getfd];
/// The holder starts without this call, and no command of the full tier does.
const AT_THE_FIRST_COMMAND: &[i64] = &[libc::SYS_umount2];

/// Runs `test` in a thread whose children cannot make these calls.
fn refusing(calls: &[i64], test: impl FnOnce() + Send) {
    let rules = calls.iter().map(|call| (*call, Vec::new())).collect();
    let (refuse, arch) = (SeccompAction::Errno(libc::EPERM as u32), std::env::consts::ARCH);
    let filter = SeccompFilter::new(rules, SeccompAction::Allow, refuse, arch.try_into().unwrap());
    let filter: seccompiler::BpfProgram = filter.unwrap().try_into().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            seccompiler::apply_filter(&filter).unwrap();
            test();
        });
    });
}

fn start(choice: TierChoice, cap: Option<u32>) -> Fixture {
    Fixture::on(Sandbox::start_with(PROGRAM.as_ref(), choice, cap))
}

#[test]
fn the_full_tier_is_chosen_exactly_where_its_probe_passes() {
    let (f, full) = (Fixture::new(), start(TierChoice::Full, None).sandbox.confinement());
    assert!(!f.sandbox.expected().verified);
    let chosen = f.sandbox.confinement();
    assert!(chosen.verified && chosen.landlock_abi >= Some(2), "{chosen:?}");
    match &full.problem {
        None => assert_eq!((chosen.tier, &chosen), (Tier::Full, &full)),
        Some(why) => assert!(chosen.tier == Tier::Landlock && f.lacks(why), "{chosen:?}"),
    }
    let mut unshare = Command::new("unshare");
    unshare.args(["--user", "--map-root-user", "--net", "--pid", "--fork", "--mount-proc", "true"]);
    assert_eq!(full.verified, unshare.output().unwrap().status.success(), "{full:?}");
}

#[test]
fn without_namespaces_the_landlock_tier_takes_over_and_says_why() {
    for calls in [AS_IN_DOCKER, AT_THE_FIRST_COMMAND] {
        refusing(calls, || {
            let (probed, unprobed) = (Fixture::new(), Fixture::new());
            probed.sandbox.confinement();
            for f in [probed, unprobed] {
                f.succeeds(&python(
                    "server = socket.create_server(('127.0.0.1', 0))
socket.create_connection(server.getsockname())",
                ));
                let found = f.sandbox.observed();
                assert_eq!((found.tier, found.verified), (Tier::Landlock, true));
                assert!(f.lacks("the full tier: could not") && f.lacks("a private loopback"));
            }
        });
    }
}

#[test]
fn asking_for_the_full_tier_never_gets_another() {
    for calls in [AS_IN_DOCKER, AT_THE_FIRST_COMMAND] {
        refusing(calls, || {
            let f = start(TierChoice::Full, None);
            f.refusal(&["true"]);
            assert_eq!(f.sandbox.confinement().tier, Tier::None);
            assert!(matches!(f.refusal(&["true"]), SandboxError::Unavailable { .. }));
        });
    }
}

#[test]
fn a_plan_that_fails_does_not_change_the_tier() {
    let mut f = Fixture::new();
    f.plan.cwd = "/missing".into();
    f.refusal(&["true"]);
    assert_eq!(f.sandbox.observed().tier, Fixture::new().sandbox.confinement().tier);
}

#[test]
fn a_supervisor_that_cannot_read_its_command_runs_nothing() {
    refusing(&[libc::SYS_process_vm_readv], || {
        let f = Fixture::landlock();
        let found = f.sandbox.confinement();
        assert_eq!(found.tier, Tier::None);
        assert!(found.problem.unwrap().contains("ptrace_scope"));
        f.refusal(&["true"]);
    });
}

#[test]
fn every_older_abi_passes_the_probe_and_shows_its_cap() {
    let newest = Fixture::new().sandbox.confinement().landlock_abi.unwrap();
    for choice in [TierChoice::Strongest, TierChoice::Landlock] {
        for abi in 2..=newest {
            let f = start(choice, Some(abi));
            let found = f.sandbox.confinement();
            assert_eq!((found.verified, found.landlock_abi), (true, Some(abi)), "{found:?}");
            assert_eq!(f.lacks(&format!("capped at {abi}")), abi < newest);
        }
        assert_eq!(start(choice, Some(1)).sandbox.confinement().tier, Tier::None);
    }
}

#[test]
fn the_flag_chooses_the_tier() {
    let f = Fixture::new();
    let run = |flags: &[&str]| {
        let mut command = Command::new(PROGRAM);
        command.env_clear().envs(f.plan.env.clone()).current_dir(&f.work);
        command.arg("run").args(flags).args(["--", "printenv", "TMPDIR"]).output().unwrap()
    };
    assert!(run(&["--sandbox", "landlock"]).stdout.starts_with(b"/tmp/vouchsafe-"));
    refusing(AS_IN_DOCKER, || {
        assert!(run(&[]).stdout.starts_with(b"/tmp/vouchsafe-"));
        let refused = run(&["--sandbox", "full"]);
        assert!(!refused.status.success() && refused.stdout.is_empty(), "{refused:?}");
    });
}
