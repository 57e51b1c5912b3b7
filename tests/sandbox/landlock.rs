//! What the landlock tier must refuse one by one, since the host is not out of sight.

use std::fs;
use std::net::{TcpListener, UdpSocket};
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::process::{Command, Stdio};

use vouchsafe_sandbox::MountKind;

use crate::harness::*;

fn each() -> impl Iterator<Item = Fixture> {
    Fixture::each().skip(1)
}

#[test]
fn a_mask_holds_under_every_name() {
    for mut f in each() {
        f.write("inner/.env", "made-up");
        f.mount("inner/.env", MountKind::Mask);
        for read in [
            "ln -sf inner/.env link; cat link",
            "cat /proc/self/cwd/inner/../inner/.env",
            "cat /proc/thread-self/root/$PWD/inner/.env",
            "cd inner; exec 3<.; cat /dev/fd/3/.env",
            &python("open('/proc/self/fd/%d' % os.open('inner/.env', os.O_PATH))"),
        ] {
            f.stops(read, "Permission denied");
        }
        f.fails("mv inner other", "busy");
        f.succeeds(
            "mkdir new; cp /bin/true new; new/true; echo 1 > inner/beside; cat inner/beside",
        );
    }
}

#[test]
fn swapping_a_link_during_an_open_never_yields_the_secret() {
    let mut f = Fixture::landlock();
    f.write(".env", "made-up");
    f.write("plain", "plain");
    let race = python(
        "import threading
def swap():
    while True:
        for target in '.env', 'plain':
            os.symlink(target, 'next'); os.rename('next', 'link')
if os.path.lexists('next'): os.remove('next')
threading.Thread(target=swap, daemon=True).start()
seen, tries = set(), 0
while tries < 2000 or len(seen) < 2:
    tries += 1
    try: seen.add(open('link').read())
    except PermissionError: seen.add('denied')
    except OSError: pass
print(sorted(seen))",
    );
    assert_eq!(f.succeeds(&race), "['made-up', 'plain']\n");
    f.mount(".env", MountKind::Mask);
    assert_eq!(f.succeeds(&race), "['denied', 'plain']\n");
}

#[test]
fn a_file_out_of_reach_cannot_be_altered() {
    for f in each() {
        f.write(f.home.join("file"), "made-up");
        for (change, why) in [
            ("os.chmod(PATH, 0o666)", "Permission denied"),
            ("os.chmod('/dev/fd/%d' % os.open(PATH, os.O_PATH), 0o644)", "Permission denied"),
            ("os.chown(PATH, -1, os.getgid())", "Permission denied"),
            ("os.utime(PATH, (1, 1))", "Permission denied"),
            ("os.truncate(PATH, 0)", "Permission denied"),
            ("os.open(PATH, os.O_RDONLY | os.O_TRUNC)", "Permission denied"),
            ("os.link(PATH, 'alias'); os.remove('alias')", "cross-device"),
        ] {
            f.stops(&python(&change.replace("PATH,", "'../../file',")), why);
            f.write("own", "");
            f.succeeds(&python(&change.replace("PATH,", "'own',")));
        }
    }
}

#[test]
fn a_file_above_the_workspace_looks_absent_to_tools_that_search_upwards() {
    let f = Fixture::landlock();
    f.write(f.home.join(".cargo/config.toml"), "");
    f.stops("test -e ../../.cargo/config.toml || { echo absent; exit 1; }", "absent");
    f.succeeds("test -d ../..; mkdir -p $PWD/a/b");
}

#[test]
fn files_behave_as_they_do_outside() {
    let script = "cd $(mktemp -d -p .); umask 027; mkdir d; touch d/f; mkfifo p; ln -s d/new l
        echo made > l; cat d/new; echo piped > p & cat p; touch -d @5 d/f; cp -a d e; ln -s o o
        for wrong in 'cat o' 'mkdir d' 'rmdir d' 'cat l/' 'rm d' 'ln d/f l' 'mv -T d e' 'touch x/'
        do $wrong || true; done 2>&1
        echo again | cat /dev/stdin; stat -c '%n %a %F' d d/f p l; stat -c %Y e/f";
    let f = Fixture::landlock();
    let mut outside = Command::new("sh");
    outside.args(["-ec", script]).env_clear().envs(f.plan.env.clone()).current_dir(&f.work);
    assert_eq!(f.succeeds(script), String::from_utf8(outside.output().unwrap().stdout).unwrap());
}

#[test]
fn a_childs_end_does_not_fail_its_shells_calls() {
    Fixture::landlock().succeeds(
        "for _ in $(seq 300); do /bin/true & for _ in 1 2 3 4 5 6 7 8; do test -f /bin/sh; done; done
        wait",
    );
}

#[test]
fn other_processes_cannot_be_read_signalled_or_slowed() {
    use std::os::unix::process::CommandExt;
    let mut other = Command::new("cat").stdin(Stdio::piped()).process_group(0).spawn().unwrap();
    for f in each() {
        for action in [
            "open('/proc/%d/environ' % PID)",
            "open('/proc/%d/cmdline' % PID)",
            "open('/proc/%d/root/etc/passwd' % PID)",
            "os.kill(PID, 0)",
            "os.killpg(PID, 0)",
            "os.sched_setaffinity(PID, os.sched_getaffinity(0))",
            "os.setpriority(os.PRIO_PROCESS, PID, 19)",
            "import resource; resource.prlimit(PID, resource.RLIMIT_CORE, (0, 0))",
        ] {
            f.stops(&python(&action.replace("PID", &other.id().to_string())), "Error: [Errno");
            let own = "import subprocess
PID = subprocess.Popen(['sleep', '60'], start_new_session=True).pid";
            f.succeeds(&python(&format!("{own}\n{action}")));
        }
    }
    drop(other.stdin.take());
    other.wait().unwrap();
}

#[test]
fn a_terminal_of_the_hosts_cannot_be_opened() {
    let terminal = nix::pty::openpty(None, None).unwrap();
    let name = nix::unistd::ttyname(&terminal.slave).unwrap();
    for f in each() {
        f.stops(
            &python(&format!("os.open({name:?}, os.O_RDWR | os.O_NOCTTY)")),
            "Permission denied",
        );
        f.succeeds(&python("os.open(os.ttyname(os.openpty()[1]), os.O_RDWR | os.O_NOCTTY)"));
    }
}

#[test]
fn a_hosts_port_is_reached_only_by_connecting_to_an_offered_one() {
    for mut f in each() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let connect = python(&format!("socket.create_connection(('127.0.0.1', {port}))"));
        f.stops(&connect, "refused");
        let early =
            format!("socket.socket().sendto(b'x', socket.MSG_FASTOPEN, ('127.0.0.1', {port}))");
        f.fails(&python(&early), "not permitted");
        f.plan.ports.push(port);
        f.succeeds(&connect);
    }
}

#[test]
fn no_datagram_reaches_the_host() {
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let port = udp.local_addr().unwrap().port();
    for f in each() {
        let _unix = UnixDatagram::bind(f.work.join("log")).unwrap();
        // Such a socket can be made, since Java does that to find its address, but it is shut.
        let send =
            format!("socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {port}))");
        f.stops(&python(&send), "Broken pipe");
        for send in [
            "socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b'x', 'log')",
            "socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', 'log')",
        ] {
            f.stops(&python(send), "not permitted");
        }
    }
}

#[test]
fn a_commands_server_stays_on_loopback_and_frees_its_port() {
    Fixture::landlock().succeeds(&python(
        "first = socket.socket(); first.bind(('127.0.0.1', 0))
assert first.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16) == b'lo\\0'
try: first.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b''); sys.exit('untied')
except PermissionError: pass
address = first.getsockname(); first.close()
second = socket.socket(); second.bind(address); second.listen()
socket.create_connection(address).close()
assert second.accept()[0].recv(1) == b''
name = '\\0' + os.getcwd()
server = socket.create_server(name, family=socket.AF_UNIX)
socket.socket(socket.AF_UNIX).connect(name)",
    ));
}

#[test]
fn a_process_that_keeps_forking_and_leaving_its_session_is_ended() {
    for f in each() {
        let (running, output) = f.background(&python(
            "print(flush=True)
if os.fork(): import signal; signal.pause()
for _ in range(3000):
    if os.fork(): os._exit(0)
    os.setsid()",
        ));
        running.kill();
        running.wait().unwrap();
        // The pipe has no writer left, so this cannot wait.
        rustix::io::ioctl_fionbio(&output, true).unwrap();
        assert_eq!(std::io::read_to_string(output).unwrap(), "");
    }
}

#[test]
fn the_sessions_directory_goes_with_it() {
    let f = Fixture::landlock();
    let tmp = f.succeeds("mkdir -p $TMPDIR/a/b; chmod 0 $TMPDIR/a; printf %s $TMPDIR");
    let session = Path::new(&tmp).ancestors().nth(2).unwrap();
    f.fails(&format!("touch {}/marks/1", session.display()), "Permission denied");
    assert!(fs::exists(session).unwrap());
    drop(f);
    for _ in (0..6000).take_while(|_| session.exists()) {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    assert!(!session.exists());
}
