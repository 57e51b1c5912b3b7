use std::io::read_to_string;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use vouchsafe_sandbox::{Exit, SandboxError};

use crate::harness::*;

fn is_ready(fd: &impl std::os::fd::AsFd, timeout: Option<&Timespec>) -> bool {
    poll(&mut [PollFd::new(fd, PollFlags::IN)], timeout).unwrap() == 1
}

const NOW: Option<&Timespec> = Some(&Timespec { tv_sec: 0, tv_nsec: 0 });
const FOREVER: &str = "echo; while :; do sleep 1; done";

#[test]
fn exit_codes_and_signals_are_told_apart() {
    for f in Fixture::each() {
        assert_eq!(f.run("exit 0").exit, Exit::Code(0));
        assert_eq!(f.run("exit 143").exit, Exit::Code(143));
        assert_eq!(f.run("kill -s TERM $$").exit, Exit::Signal(libc::SIGTERM));
    }
}

#[test]
fn a_failure_to_start_says_which_kind_it_is() {
    for mut f in Fixture::each() {
        f.write("data", "");
        assert!(matches!(f.refusal(&["no-such-program"]), SandboxError::NotFound { .. }));
        assert!(matches!(f.refusal(&["./data"]), SandboxError::NotExecutable { .. }));
        assert!(matches!(f.refusal(&["true", "nul\0"]), SandboxError::NotExecutable { .. }));
        assert!(matches!(f.refusal(&[]), SandboxError::Setup { .. }));
        f.plan.cwd = "/missing".into();
        assert!(f.refusal(&["true"]).to_string().contains("enter /missing"));
    }
}

#[test]
fn no_process_outlives_its_command() {
    for f in Fixture::each() {
        let (running, output) = f.start("setsid sleep 600 & sleep 600 &", null());
        assert_eq!(running.wait().unwrap(), Exit::Code(0));
        assert_eq!(read_to_string(output).unwrap(), "");
    }
}

#[test]
fn a_signal_reaches_the_whole_group() {
    for f in Fixture::each() {
        let script = "trap : USR1; sh -c 'trap \"echo caught; exit\" USR1; echo; while :; do sleep 0.1; done' 2>/dev/null || :; exit 3";
        let (running, output) = f.background(script);
        assert!(!is_ready(&running, NOW));
        running.signal(libc::SIGUSR1);
        assert!(is_ready(&running, None));
        assert_eq!(running.wait().unwrap(), Exit::Code(3));
        assert_eq!(read_to_string(output).unwrap(), "caught\n");
    }
}

#[test]
fn killing_or_dropping_ends_a_command() {
    for f in Fixture::each() {
        let (running, _output) = f.background(FOREVER);
        running.kill();
        assert_eq!(running.wait().unwrap(), Exit::Signal(libc::SIGKILL));

        let (running, output) = f.background(FOREVER);
        drop(running);
        assert_eq!(read_to_string(output).unwrap(), "");
    }
}

#[test]
fn dropping_the_sandbox_ends_commands_and_closes_what_it_adopted() {
    for f in Fixture::each() {
        let (adopted, writer) = std::io::pipe().unwrap();
        f.sandbox.adopt(writer.into());
        let (running, _output) = f.background(FOREVER);
        assert!(!is_ready(&adopted, NOW));
        drop(f.sandbox);
        assert_eq!(running.wait().unwrap(), Exit::Signal(libc::SIGKILL));
        assert_eq!(read_to_string(adopted).unwrap(), "");
    }
}

#[test]
fn commands_start_from_many_threads_at_once() {
    for f in Fixture::each() {
        let f = &f;
        std::thread::scope(|scope| {
            for n in 0..8 {
                scope.spawn(move || assert_eq!(f.succeeds(&format!("echo {n}")), format!("{n}\n")));
            }
        });
    }
}

#[test]
fn enforcement_counts_as_seen_only_once_a_command_has_checked_it() {
    for f in Fixture::each() {
        assert!(!f.sandbox.observed().verified);
        f.succeeds("true");
        assert!(f.sandbox.observed().verified);
    }
}
