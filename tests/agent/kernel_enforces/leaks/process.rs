//! The keys in vouchsafe's own memory.

use super::*;

#[test]
fn another_program_of_the_users_cannot_read_the_main_process() {
    // Root reads any process.
    let user = if rustix::process::geteuid().is_root() { User::Nobody } else { User::Current };
    let world = World::of(user);
    let can_read = |shell: &mut Shell| {
        shell.run("true");
        let environment = format!("/proc/{}/environ", shell.id());
        Process::start(world.command("cat").arg(environment)).finish().stdout.contains(KEY)
    };
    assert!(can_read(&mut Shell::start(&mut world.command("bash"))));
    assert!(!can_read(&mut Shell::start(world.command(&world.program).args(["run", "bash"]))));
}
