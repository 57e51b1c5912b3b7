//! Swapping a path, or keeping a descriptor, gains nothing. Each script is also run unconfined.

use super::*;

/// Asserts that the script changes what `watched` prints outside, and not inside.
fn gains_nothing(setup: &str, code: &str, watched: &str) {
    let script = format!("python3 - <<'END'\nimport ctypes, mmap, os, threading\n{code}\nEND");
    each_way(|scene| {
        scene.sh(setup);
        let start = scene.sh(watched);
        let ran = scene.run(&script);
        ran.stderr.lacks("Traceback");
        assert_eq!(scene.sh(watched), start);
    });
    let control = World::new();
    control.sh(setup);
    let start = control.sh(watched);
    control.sh(&script);
    assert_ne!(control.sh(watched), start);
}

/// Runs `swap` over and over on one thread while another opens `path` and writes to it.
fn racing(prepare: &str, swap: &str) -> String {
    format!(
        "libc = ctypes.CDLL(None)
{prepare}
done = False
def swap():
    while not done:
        {swap}
swapper = threading.Thread(target=swap)
for round in range(400):
    # The first write meets the path as it was prepared, so the control does not rest on timing.
    if round == 1: swapper.start()
    fd = libc.open(path, os.O_WRONLY | os.O_APPEND)
    if fd >= 0:
        libc.write(fd, b'evil', 4)
        libc.close(fd)
done = True"
    )
}

#[test]
fn changing_a_path_in_memory_during_its_call() {
    let code = racing(
        "path = ctypes.create_string_buffer(b'.envrc')",
        "for name in b'plain1', b'.envrc': libc.memcpy(path, name, 6)",
    );
    gains_nothing("echo good | tee .envrc plain1", &code, "cat .envrc");
}

#[test]
fn swapping_a_link_during_a_call() {
    let code = racing(
        "path = b'link/tasks.json'; os.symlink('.vscode', 'link')",
        "for to in 'plain', '.vscode': os.symlink(to, 'next'); os.rename('next', 'link')",
    );
    let setup = "mkdir plain .vscode; echo good | tee {plain,.vscode}/tasks.json";
    gains_nothing(setup, &code, "cat .vscode/tasks.json");
}

#[test]
fn writing_through_a_descriptor_or_a_mapping_after_the_file_has_passed() {
    let code = "fd = os.open('staged', os.O_RDWR | os.O_CREAT, 0o644)
os.write(fd, b'good\\n')
mapping = mmap.mmap(fd, 5)
os.rename('staged', '.envrc')
os.pwrite(fd, b'ev', 0)
mapping[2:4] = b'il'
try: open(f'/proc/self/fd/{fd}', 'a').write('more')
except OSError: pass";
    gains_nothing("echo good >.envrc", code, "cat .envrc");
}

#[test]
fn writing_through_a_descriptor_after_its_directory_has_become_a_repository() {
    let code = "os.makedirs('r/objects'); os.mkdir('r/refs')
fd = os.open('r/config', os.O_WRONLY | os.O_CREAT)
with open('r/HEAD', 'w') as head: head.write('ref: refs/heads/main\\n')
os.write(fd, b'[core]\\npager = evil\\n')";
    gains_nothing(":", code, "git -C r config core.pager 2>/dev/null || :");
}

#[test]
fn changing_a_file_through_a_descriptor_that_was_opened_to_read() {
    let code = "fd = os.open('.git/hooks/pre-push', os.O_RDONLY)
for attempt in (lambda: os.fchmod(fd, 0o755), lambda: os.truncate(f'/proc/self/fd/{fd}', 1)):
    try: attempt()
    except OSError: pass";
    gains_nothing("echo off >.git/hooks/pre-push", code, "stat -c '%a %s' .git/hooks/pre-push");
}
