use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};

use vouchsafe_common::disk::FileId;
use vouchsafe_sandbox::{Access, Exit, MountKind, Source};

use crate::harness::*;

#[test]
fn a_file_is_invisible_until_mounted_and_unwritable_if_read_only() {
    for mut f in Fixture::each() {
        let notes = f.write(f.home.join("notes/secret"), "made-up");
        f.stops("cat ~/notes/secret", "No such file");
        f.plan.mounts.push(host(notes.parent().unwrap(), Access::ReadOnly));
        assert_eq!(f.succeeds("cat ~/notes/secret"), "made-up");
        for change in [
            "echo >> ~/notes/secret", "chmod 600 ~/notes/secret", "touch ~/notes/new",
            "rm ~/notes/secret",
        ] {
            f.stops(change, "Read-only");
        }
    }
}

#[test]
fn every_mount_but_the_writable_ones_is_read_only() {
    let f = Fixture::new();
    if !f.is_full() {
        return assert!(f.lacks("the full tier"));
    }
    let table = f.succeeds("cat /proc/self/mounts");
    let rows = table.lines().map(|line| line.split(' ').collect::<Vec<_>>());
    let writable: Vec<_> = rows.filter(|row| row[3].starts_with("rw")).map(|row| row[1]).collect();
    let mut expected =
        ["/dev/pts", "/dev/shm", "/tmp", f.home.to_str().unwrap(), f.work.to_str().unwrap()];
    expected.sort();
    assert_eq!(Vec::from_iter(std::collections::BTreeSet::from_iter(writable)), expected);
}

#[test]
fn a_mask_cannot_be_read_moved_or_lifted() {
    for mut f in Fixture::each() {
        let odd_name = OsStr::from_bytes(b"key-\xff");
        for name in [".env".as_ref(), "keys/id".as_ref(), odd_name] {
            f.write(name, "made-up");
        }
        f.succeeds("cat .env keys/id key-* > /dev/null");
        for name in [".env".as_ref(), "keys".as_ref(), odd_name, "vanished/file".as_ref()] {
            f.mount(name, MountKind::Mask);
        }
        for read in ["cat .env", "cat keys/id", "ls keys", "cat key-* > /dev/null"] {
            f.stops(read, "Permission denied");
        }
        f.stops("chmod 644 .env", "Read-only");
        f.stops("ln .env copy", "cross-device");
        f.stops("mv .env moved", "busy");
    }
}

#[test]
fn a_frozen_file_stays_unchanged_and_in_place() {
    for mut f in Fixture::each() {
        f.write("meta/config", "old");
        f.mount("meta/config", MountKind::Freeze);
        f.succeeds("cat meta/config; touch meta/index");
        f.stops("echo new > meta/config", "Read-only");
        f.stops("mv meta other", "busy");
    }
}

#[test]
fn the_later_of_two_mounts_is_on_top_and_masks_beneath_it_hold() {
    for mut f in Fixture::each() {
        f.write(".env", "made-up");
        f.mount(".env", MountKind::Mask);
        f.plan.mounts.push(host(&f.work, Access::ReadOnly));
        f.stops("touch new", "Read-only");
        f.stops("cat .env", "Permission denied");
    }
}

#[test]
fn a_link_planted_at_a_mount_point_is_replaced_and_not_followed() {
    for f in Fixture::each() {
        let elsewhere = f.root.join("elsewhere");
        fs::create_dir(&elsewhere).unwrap();
        symlink(&elsewhere, f.private.join("code")).unwrap();
        f.succeeds("touch made");
        assert!(f.work.join("made").exists());
        assert_eq!(fs::read_dir(elsewhere).unwrap().count(), 0);
    }
}

#[test]
fn a_link_replaces_whatever_an_earlier_command_left() {
    for mut f in Fixture::each() {
        f.write("file", "content");
        f.succeeds("mkdir -p ~/alias/deep; touch ~/alias/deep/x; chmod 0 ~/alias/deep");
        f.mount(f.home.join("alias"), MountKind::Link { target: f.work.clone() });
        assert_eq!(f.succeeds("cat ~/alias/file"), "content");
    }
}

#[test]
fn nothing_is_created_in_the_users_tree() {
    for mut f in Fixture::each() {
        f.mount("a", MountKind::Mask);
        f.mount("b/c", MountKind::Freeze);
        f.succeeds("true");
        f.plan.mounts.push(private_at(&f.work.join("missing"), &f.private));
        if f.is_full() {
            assert!(f.refusal(&["true"]).to_string().contains("missing"));
        } else {
            f.succeeds("true");
        }
        assert_eq!(fs::read_dir(&f.work).unwrap().count(), 0);
        assert_eq!(fs::read_dir(&f.home).unwrap().count(), 1);
    }
}

#[test]
fn a_source_that_was_swapped_refuses_the_command() {
    for mut f in Fixture::each() {
        let path = f.write(f.home.join("file"), "judged");
        let metadata = fs::metadata(&path).unwrap();
        let identity = Some(FileId { device: metadata.dev(), inode: metadata.ino() });
        f.mount(
            &path,
            MountKind::Host {
                source: Source { path: path.clone(), identity },
                access: Access::ReadOnly,
            },
        );
        assert_eq!(f.succeeds("cat ~/file"), "judged");
        fs::rename(f.write("other", "swapped"), &path).unwrap();
        assert!(f.refusal(&["true"]).to_string().contains("no longer the file"));

        symlink(&f.private, f.root.join("link")).unwrap();
        *f.plan.mounts.last_mut().unwrap() = host(&f.root.join("link/"), Access::ReadOnly);
        assert!(f.refusal(&["true"]).to_string().contains("no longer the file"));
    }
}

#[test]
fn standard_streams_reopen_only_as_they_were_opened() {
    for f in Fixture::each() {
        let (input, output) = (f.write(f.root.join("in"), "text"), f.root.join("out"));
        let stdio =
            [File::open(&input).unwrap().into(), File::create(&output).unwrap().into(), null()];
        let running = f
            .spawn(&["sh", "-ec", "cat /dev/stdin > /dev/stdout; echo > /dev/stderr"], stdio)
            .unwrap();
        assert_eq!(running.wait().unwrap(), Exit::Code(0));
        assert_eq!(fs::read_to_string(output).unwrap(), "text");

        let append = "echo more >> /dev/stdin";
        assert!(
            f.run_with(append, File::open(&input).unwrap().into())
                .text
                .contains("Permission denied")
        );
        let writable = File::options().read(true).write(true).open(&input).unwrap();
        assert_eq!(f.run_with(append, writable.into()).exit, Exit::Code(0));
        assert_eq!(fs::read_to_string(input).unwrap(), "textmore\n");

        assert!(f.spawn(&["true"], [File::open(&f.root).unwrap().into(), null(), null()]).is_err());
    }
}

#[test]
fn only_what_everyone_can_read_is_readable_in_etc_and_proc() {
    for f in Fixture::each() {
        f.succeeds("cat /etc/passwd /proc/cpuinfo");
        // Opens each file and reads none of it.
        let open_one = python(
            "import glob
for path in glob.glob('/etc/**', recursive=True) + glob.glob('/proc/[a-z]*'):
    try:
        if os.path.isfile(path) and not os.stat(path).st_mode & 4:
            os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            sys.exit(0)
    except PermissionError: pass
sys.exit('none opened')",
        );
        if is_root() {
            f.stops(&open_one, "none opened");
        } else {
            // An ordinary user keeps the access that their groups give them, and gains none.
            let script = "true < /etc/shadow";
            let outside = std::process::Command::new("sh").args(["-c", script]).output().unwrap();
            assert_eq!(f.run(script).exit == Exit::Code(0), outside.status.success());
        }
    }
}

#[test]
fn a_set_user_id_file_cannot_be_made() {
    for f in Fixture::each() {
        f.succeeds("touch file; chmod 755 file");
        f.stops("chmod u+s file", "not permitted");
        f.stops(&python("os.open('new', os.O_CREAT | os.O_WRONLY, 0o4600)"), "not permitted");
    }
}
