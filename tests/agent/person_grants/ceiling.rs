//! The administrator's files. Each test has a user and mount namespace with an `/etc` of its own,
//! so the machine's is never touched.

mod audit;
mod policy;
mod retention;
mod settings;

use std::fs;
use std::io::Read;
use std::process::{Child, Command, Stdio};

use crate::harness::*;

const POLICY: &str = "/etc/vouchsafe/policy.toml";
const SETTINGS: &str = "/etc/vouchsafe/config.toml";

/// The administrator of a world whose program runs in the namespace.
struct Admin {
    /// Keeps the namespace, and ends when its input closes.
    holder: Child,
    user: User,
}

/// As the namespace's root and, where the tests can become one, as an ordinary user under it.
fn managed(test: impl Fn(&World, &Admin)) {
    as_each_user(|mut world| {
        let admin = Admin::of(&mut world);
        test(&world, &admin);
    });
}

impl Admin {
    fn of(world: &mut World) -> Self {
        let flags = if world.user == User::Current { "-rm" } else { "-Um" };
        let mut unshare = world.command("unshare");
        unshare.args([flags, "--propagation", "private", "sh", "-c", "echo; exec cat"]);
        let mut holder = unshare.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let started = holder.stdout.as_mut().unwrap().read_exact(&mut [0]);
        started.expect("these tests need user namespaces");
        let pid = holder.id();
        let mounts = |of: &str| fs::read_link(format!("/proc/{of}/ns/mnt")).unwrap();
        assert_ne!(mounts(&pid.to_string()), mounts("self"));
        if world.user == User::Nobody {
            // The namespace's root is an unused id, since the ordinary user can become it.
            for map in ["uid_map", "gid_map"] {
                fs::write(format!("/proc/{pid}/{map}"), "0 65533 1\n65534 65534 1\n").unwrap();
            }
        }
        let admin = Self { holder, user: world.user };
        admin.enter(
            "users=$(cat /etc/passwd); mount -n -t tmpfs -o mode=755 private /etc
             echo \"$users\" > /etc/passwd; touch /etc/of-this-test",
        );
        let (program, inside) = (world.program.display(), world.root.join("inside"));
        let script = format!(
            "#!/bin/sh\nexec nsenter -t {pid} -U -m --preserve-credentials env -C \"$PWD\" {program} \"$@\"\n"
        );
        // Written by another process, so that no child of this one holds it open.
        let text = world.write(world.root.join("inside.txt"), script);
        world.sh(&format!("install -m 755 {text:?} {inside:?}"));
        world.program = inside;
        admin
    }

    #[track_caller]
    fn enter(&self, script: &str) {
        let mut command = Command::new("nsenter");
        command.args(["-t", &self.holder.id().to_string(), "-U", "-m"]);
        command.args((self.user == User::Current).then_some("--preserve-credentials"));
        command.args(["sh", "-ec", &format!("umask 022\n{script}")]);
        Process::start(&mut command).finish().exits(0);
    }

    #[track_caller]
    fn sh(&self, script: &str) {
        self.enter(&format!("test -e /etc/of-this-test\n{script}"));
    }

    #[track_caller]
    fn put(&self, file: &str, text: &str) {
        self.sh(&format!("mkdir -p /etc/vouchsafe\ncat > {file} <<'END'\n{text}\nEND"));
    }

    fn withdraw(&self) {
        self.sh("rm -rf /etc/vouchsafe");
    }
}

impl Drop for Admin {
    fn drop(&mut self) {
        let _ = self.holder.wait();
    }
}

/// The interface, with no flag that names a model.
fn interface(world: &World) -> Terminal {
    world.sh(r#"mkdir -p "$VOUCHSAFE_HOME"; touch "$VOUCHSAFE_HOME/config.toml""#);
    let terminal = world.on_terminal(world.command(&world.program).arg("--trust"), 120, 40);
    terminal.shows("sandbox ");
    terminal
}
