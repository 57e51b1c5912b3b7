use std::fs::File;
use std::net::TcpListener;
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use vouchsafe_sandbox::{Exit, Sandbox, SandboxError, Tier};

use crate::harness::*;

#[test]
fn without_a_holder_commands_are_refused() {
    for program in ["/bin/true", "/no/such/program"] {
        let f = Fixture { sandbox: Sandbox::start(program.as_ref()), ..Fixture::new() };
        let confinement = f.sandbox.confinement();
        assert_eq!((confinement.tier, confinement.verified), (Tier::None, false));
        assert_eq!(
            f.refusal(&["true"]),
            SandboxError::Unavailable { problem: confinement.problem.unwrap() }
        );
    }
}

#[test]
fn the_environment_is_exactly_the_plans() {
    for f in Fixture::each() {
        let (reader, writer) = std::io::pipe().unwrap();
        let _running = f.spawn(&["env"], [null(), writer.into(), null()]).unwrap();
        let expected = format!("HOME={}\nPATH=/usr/local/bin:/usr/bin:/bin\n", f.home.display());
        let expected = match f.is_full() {
            true => expected,
            false => {
                let (home, tmp) = (f.private.display(), f.succeeds("printf %s $TMPDIR"));
                let java =
                    format!("JAVA_TOOL_OPTIONS=-Djava.io.tmpdir={tmp} \"-Duser.home={home}\"");
                format!("HOME={home}\n{java}\nPATH=/usr/local/bin:/usr/bin:/bin\nTMPDIR={tmp}\n")
            }
        };
        assert_eq!(std::io::read_to_string(reader).unwrap(), expected);
    }
}

#[test]
fn a_variable_that_is_not_text_arrives_as_it_is() {
    use std::os::unix::ffi::OsStringExt;
    for f in Fixture::each() {
        let mut plan = vouchsafe_sandbox::Plan {
            argv: vec!["printenv".into(), "ODD".into()],
            ..f.plan.clone()
        };
        plan.env.push(("ODD".into(), std::ffi::OsString::from_vec(b"caf\xe9 [1]".to_vec())));
        let (mut reader, writer) = std::io::pipe().unwrap();
        let _running = f.sandbox.spawn(&plan, [null(), writer.into(), null()]).unwrap();
        let mut printed = Vec::new();
        std::io::Read::read_to_end(&mut reader, &mut printed).unwrap();
        assert_eq!(printed, b"caf\xe9 [1]\n");
    }
}

#[test]
fn no_descriptor_is_inherited() {
    let leaky = rustix::io::dup(null()).unwrap();
    for f in Fixture::each() {
        f.sandbox.adopt(null());
        f.succeeds_unconfined(&format!("test -e /proc/self/fd/{}", leaky.as_raw_fd()));
        // The fourth is the directory that `ls` is reading.
        assert_eq!(f.succeeds("ls /proc/self/fd"), "0\n1\n2\n3\n");
    }
}

#[test]
fn a_command_has_no_privileges_and_no_ignored_signals() {
    for f in Fixture::each() {
        let status = f.succeeds("exec cat /proc/self/status");
        // Only a capability can empty the bounding set, which grants nothing under `NoNewPrivs`.
        let bounding = (f.is_full() || is_root()).then_some("CapBnd");
        for field in
            ["CapInh", "CapPrm", "CapEff", "CapAmb", "SigIgn", "SigBlk"].into_iter().chain(bounding)
        {
            assert!(status.contains(&format!("{field}:\t0000000000000000")), "{field}\n{status}");
        }
        assert!(status.contains("NoNewPrivs:\t1") && status.contains("Seccomp:\t2"));
    }
}

#[test]
fn the_hosts_listeners_are_out_of_reach() {
    for f in Fixture::each() {
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        f.stops(
            &python(&format!(
                "socket.create_connection(('127.0.0.1', {}))",
                tcp.local_addr().unwrap().port()
            )),
            "refused",
        );

        let connect =
            |address: &str| python(&format!("socket.socket(socket.AF_UNIX).connect('{address}')"));
        let name = f.root.to_str().unwrap();
        let _abstract =
            UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap();
        f.stops(&connect(&format!("\\0{name}")), "refused");

        let _outside = UnixListener::bind(f.home.join("socket")).unwrap();
        f.stops(&connect("../../socket"), if f.is_full() { "No such file" } else { "refused" });

        let _inside = UnixListener::bind(f.work.join("socket")).unwrap();
        if f.sandbox.expected().lacks.iter().any(|gap| gap.contains("unix sockets")) {
            f.succeeds(&connect("socket"));
        } else {
            f.stops(&connect("socket"), if f.is_full() { "Permission denied" } else { "refused" });
        }
    }
}

#[test]
fn the_agent_and_other_commands_cannot_be_signalled() {
    for f in Fixture::each() {
        let (other, _output) = f.background("echo; exec sleep 60");
        if f.is_full() {
            assert_eq!(f.succeeds("echo /proc/[0-9]*"), "/proc/1 /proc/2\n");
        }
        // In a container the agent's number may be one that the command's own processes have.
        let (agent, why) = match f.is_full() {
            true => (std::process::id().max(3), "No such process"),
            false => (std::process::id(), "not permitted"),
        };
        f.fails(&format!("kill -0 {agent}"), why);
        f.succeeds_unconfined(&format!("kill -0 {}", std::process::id()));
        other.signal(libc::SIGTERM);
        assert_eq!(other.wait().unwrap(), Exit::Signal(libc::SIGTERM));
    }
}

#[test]
fn the_init_cannot_be_disturbed() {
    for f in Fixture::each() {
        assert_eq!(
            f.run("for s in KILL STOP TERM SEGV; do kill -s $s $PPID || true; done; exit 7").exit,
            Exit::Code(7)
        );
        for action in [
            "open('/proc/%d/mem' % PID, 'rb')",
            "open('/proc/%d/fd/0' % PID)",
            "import resource; resource.prlimit(PID, resource.RLIMIT_CORE, (0, 0))",
        ] {
            let on = |pid| format!("exec {}", python(&action.replace("PID", pid)));
            f.fails(&on("os.getppid()"), "Error: [Errno");
            f.succeeds(&on("os.getpid()"));
        }
    }
}

#[test]
fn forbidden_calls_fail() {
    for f in Fixture::each() {
        f.fails("unshare --user true", "not permitted");
        if f.is_full() {
            f.succeeds_unconfined("unshare --user true");
        }
        f.stops(&python("socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 15)"), "not permitted");
        // With these arguments the kernel itself does nothing, and answers with some other error.
        for (call, arguments, errno) in [
            (libc::SYS_keyctl, "-1", libc::EPERM),
            (libc::SYS_socket, "40, 9, 0", libc::EPERM),
            (libc::SYS_clone, "0x10000200, 0, 0, 0, 0", libc::EPERM),
            (libc::SYS_clone3, "0, 0", libc::ENOSYS),
        ] {
            let code = format!(
                "import ctypes
ctypes.CDLL(None, use_errno=True).syscall({call}, {arguments})
assert ctypes.get_errno() != {errno}, 'filtered'"
            );
            f.fails(&python(&code), "filtered");
            // A machine without the full tier may have a filter of its own.
            if f.is_full() {
                f.succeeds_unconfined(&python(&code));
            }
        }
    }
}

#[test]
fn a_terminal_works_but_cannot_be_controlled_or_typed_into() {
    for f in Fixture::each() {
        let terminal = nix::pty::openpty(None, None).unwrap();
        let run = |script: &str| f.run_with(script, terminal.slave.try_clone().unwrap());
        assert_eq!(run("stty size; stty size < /dev/stdin").exit, Exit::Code(0));
        assert!(run(": < /dev/stdin; cat /dev/tty").text.contains("No such device"));
        // On something that is not a terminal, the kernel's own answer is ENOTTY.
        for request in ["termios.TIOCSTI", "0x541c"] {
            let code = format!(
                "import fcntl, termios
try: fcntl.ioctl(os.pipe()[0], {request}, b'x')
except OSError as error: assert error.errno == 25, error"
            );
            f.stops(&python(&code), "not permitted");
        }
    }
}

#[test]
fn processes_core_dumps_and_scratch_space_are_limited() {
    for f in Fixture::each() {
        let host_pid_max =
            || std::io::read_to_string(File::open("/proc/sys/kernel/pid_max").unwrap()).unwrap();
        let before = host_pid_max();
        f.succeeds(&python(
            "import resource\nassert resource.getrlimit(resource.RLIMIT_CORE)[1] in (0, 1)",
        ));
        if f.is_full() {
            f.succeeds(&python(
                "import resource
assert 0 < resource.getrlimit(resource.RLIMIT_NPROC)[1] <= 4096
for path in '/tmp', '/dev/shm':
    space = os.statvfs(path)
    assert 0 < space.f_blocks < os.sysconf('SC_PHYS_PAGES') / 3",
            ));
        } else {
            f.succeeds(&python(
                "import resource\nassert resource.getrlimit(resource.RLIMIT_NPROC)[1] > 0",
            ));
        }
        assert_eq!(host_pid_max(), before);
    }
}
