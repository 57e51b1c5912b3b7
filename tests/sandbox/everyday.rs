use std::path::PathBuf;
use std::process::Command;

use vouchsafe_sandbox::{Access, Exit, Toolchains};

use crate::harness::*;

#[test]
fn tmp_lasts_for_the_session_and_home_beyond_it() {
    for f in Fixture::each() {
        f.succeeds("echo a > ${TMPDIR:-/tmp}/kept; echo b > /dev/shm/kept; echo c > ~/kept");
        assert_eq!(f.succeeds("cat ${TMPDIR:-/tmp}/kept /dev/shm/kept ~/kept"), "a\nb\nc\n");
        assert!(f.private.join("kept").exists() && !f.home.join("kept").exists());
        Fixture::new().fails("cat ${TMPDIR:-/tmp}/kept /dev/shm/kept", "No such file");
        assert!(!std::path::Path::new("/dev/shm/kept").exists());
        if f.lacks("a private /tmp") {
            f.fails("mktemp /tmp/XXXXXX", "Permission denied");
        } else {
            f.succeeds("cat /var/tmp/kept");
        }
    }
}

#[test]
fn one_command_reaches_the_servers_of_another() {
    for f in Fixture::each() {
        let _server = f.background(&python(
            "import tempfile, time
dirs = tempfile.gettempdir(), os.environ['HOME']
kept = [socket.create_server(dir + '/server', family=socket.AF_UNIX) for dir in dirs]
kept.append(socket.create_server(('127.0.0.1', 0)))
with open('addresses', 'w') as file: file.write(repr([(+s.family, s.getsockname()) for s in kept]))
print(flush=True)
time.sleep(60)",
        ));
        f.succeeds(&python(
        "for family, address in eval(open('addresses').read()): socket.socket(family).connect(address)",
    ));
    }
}

#[test]
fn pools_terminals_and_local_sockets_work() {
    for f in Fixture::each() {
        f.succeeds(&python(
            "import asyncio, multiprocessing, pty
assert multiprocessing.get_context('fork').Pool(2).map(abs, [-1, -2]) == [1, 2]
with multiprocessing.get_context('fork').Manager() as manager: assert manager.list([1])[0]
master, slave = os.openpty()
os.write(master, b'x\\n')
assert os.read(slave, 2) == b'x\\n'
assert pty.spawn(['sh', '-c', 'echo > /dev/tty']) == 0
asyncio.run(asyncio.sleep(0))
server = socket.create_server('in-workspace', family=socket.AF_UNIX)
socket.socket(socket.AF_UNIX).connect('in-workspace')
assert 'lo' in [name for _, name in socket.if_nameindex()]
assert open('/sys/devices/system/cpu/online').read()",
        ));
    }
}

#[test]
fn files_move_between_directories() {
    for f in Fixture::each() {
        f.succeeds(&python(
            "for dir in os.getcwd(), os.environ.get('TMPDIR', '/tmp'), os.environ['HOME']:
    os.chdir(dir)
    os.makedirs('a/inner'); os.mkdir('b'); open('a/file', 'w')
    os.link('a/file', 'b/link'); os.rename('a/file', 'b/file'); os.rename('a/inner', 'b/inner')",
        ));
    }
}

#[test]
fn a_command_can_trace_its_own_children() {
    for f in Fixture::each() {
        f.succeeds(&python(
            "import ctypes
child = os.fork()
if child == 0:
    ctypes.CDLL(None).ptrace(0, 0, 0, 0)
    os.execv('/bin/sh', ['sh', '-c', ':'])
assert os.WIFSTOPPED(os.waitpid(child, 0)[1])",
        ));
    }
}

#[test]
fn each_toolchain_that_works_outside_works_inside() {
    for mut f in Fixture::each() {
        let home = PathBuf::from(std::env::var_os("HOME").unwrap()).canonicalize().unwrap();
        let toolchains = Toolchains::discover(&std::env::vars_os().collect::<Vec<_>>(), &home, &[]);
        f.plan.env = toolchains.env;
        f.plan.mounts = [
            toolchains.mounts,
            vec![private_at(&home, &f.private), host(&f.work, Access::ReadWrite)],
        ]
        .concat();
        f.write("Cargo.toml", "[package]\nname = 'sample'\nedition = '2021'\n");
        f.write("src/lib.rs", "#[test] fn runs() {}");
        f.write("main.c", "int main(void) { return 0; }");
        for script in [
            "cargo test --offline --lib", "cc main.c && ./a.out", "node -e 0",
            "python3 -c 'import ssl'",
        ] {
            let (inside, outside) = (
                f.run(script),
                Command::new("sh").args(["-c", script]).current_dir(&f.work).output(),
            );
            assert_eq!(
                inside.exit == Exit::Code(0),
                outside.unwrap().status.success(),
                "{script}\n{}",
                inside.text
            );
        }
        f.succeeds("git init -q; git add src; git -c user.name=test -c user.email=test@example.com commit -qm first");
    }
}
