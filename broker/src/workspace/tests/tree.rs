use vouchsafe_sandbox::write_gate::{Remasked, Wanted};

use super::*;

#[test]
fn untracked_secrets_and_their_links_are_masked_and_not_staged() {
    let mut f = Fixture::new();
    f.sh("echo t >t.pem; git add t.pem; git commit -qm two; mkdir .aws; echo s >.aws/c; echo s >.env; ln .env alias");
    let ws = f.open();
    assert_eq!(f.masked(&ws), [".aws/c", ".env", "alias"]);
    let add = "git -c core.excludesFile=$(ls ../state/workspace/git/*/excludes) add -An";
    assert_eq!((f.sh(add).len(), f.sh("git add -An").lines().count()), (0, 3));
    assert!(ws.classify(&f.root.join("alias"), None).secret);
    assert!(!ws.classify(&f.root.join("a"), None).secret);
    f.exposure.unmasked.push(f.root.join(".env"));
    assert_eq!(f.masked(&ws), [".aws/c"]);
}

#[test]
fn a_mask_outlasts_forgery_and_renaming_until_the_content_is_committed() {
    let f = Fixture::new();
    f.sh("echo s >.env");
    assert_eq!(f.masked(&f.open()), [".env"]);
    f.sh("git update-index --add --cacheinfo 100644,$(git rev-parse :a),.env");
    assert_eq!(f.masked(&f.open()), [".env"]);
    f.sh("mv .env plain");
    assert_eq!(f.masked(&f.open()), ["plain"]);
    f.sh("git add plain");
    assert!(f.masked(&f.open()).contains(&"plain".to_owned()));
    f.sh("git commit -qm two");
    assert_eq!(f.masked(&f.open()), [""; 0]);
}

#[test]
fn a_damaged_index_unmasks_nothing_and_a_fifo_blocks_nothing() {
    let f = Fixture::new();
    f.sh("echo t >t.pem; git add t.pem; git commit -qm two; git update-index --index-version 4; mkfifo .envrc");
    assert_eq!(f.masked(&f.open()), [".envrc"]);
    f.sh("truncate -s 90 .git/index; rm .git/config; mkfifo .git/config");
    assert_eq!(f.masked(&f.open()), [".envrc", ".git/config", "t.pem"]);
}

#[test]
fn a_host_socket_is_masked() {
    let f = Fixture::new();
    let ws = f.open();
    let (guard, _) = f.guard(&ws).unwrap();
    let _listener = std::os::unix::net::UnixListener::bind(f.root.join("host.sock")).unwrap();
    assert!(guard.masked().is_empty());
    drop(guard);
    assert_eq!(f.masked(&ws), ["host.sock"]);
}

#[test]
fn new_secrets_are_found_with_and_without_inotify() {
    for watching in [true, false] {
        let f = Fixture::new();
        let ws = f.open();
        if !watching {
            ws.shared.lock().index.take_watch_fd();
        }
        f.sh("mkdir -p d/e; touch d/e/.env");
        assert_eq!(f.masked(&ws), ["d/e/.env"]);
        f.sh("mv d x; touch x/e/id.pem");
        assert_eq!(f.masked(&ws), ["x/e/.env", "x/e/id.pem"]);
    }
}

#[test]
fn the_files_opened_beside_a_command_are_listed_and_lost_events_mean_any() {
    let f = Fixture::new();
    f.sh("echo 1 >unread");
    let ws = f.open();
    let opened = || {
        let (guard, _) = f.guard(&ws).unwrap();
        f.sh("cat a");
        guard.settle(0).opened.unwrap()
    };
    let a = f.root.join("a").display().to_string();
    assert_eq!(opened(), Opened { files: [a].into(), ..Opened::default() });
    ws.shared.lock().index.take_watch_fd();
    assert!(opened().any);
}

const MASKED: Remasked = Remasked::Masked { was_unread: false, is_substituted: false };

fn masking(path: &Path) -> Patrol {
    Patrol::Remask([(path.to_owned(), Wanted::Masked(None))].into())
}

#[test]
fn only_a_read_since_a_file_came_to_hold_a_secret_counts_against_a_command() {
    for (after_the_edit, counts) in [(":", false), ("cat .env", true)] {
        let f = Fixture::new();
        f.sh("echo KEY= >.env.example; git add .env.example; git commit -qm two");
        let (guard, _) = f.guard(&f.open()).unwrap();
        f.sh("cp .env.example .env");
        assert_eq!(guard.patrol(), Patrol::Continue);
        f.sh(&format!("cat .env; cat .env; echo KEY=made-up-77aaa >>.env; {after_the_edit}"));
        assert_eq!(guard.patrol(), masking(&f.root.join(".env")));
        assert_eq!(guard.note_remasked(&f.root.join(".env"), &MASKED).is_some(), counts);
    }
}

#[test]
fn one_that_was_moved_and_unmasked_is_masked_again_when_it_is_edited() {
    let f = Fixture::new();
    f.sh(
        "mkdir x; echo KEY= >x/.env; git add x; git commit -qm two; echo KEY=made-up-77aaa >x/.env",
    );
    let (guard, _) = f.guard(&f.open()).unwrap();
    guard.move_masks(&f.root.join("x"), &f.root.join("y")).unwrap();
    f.sh("git mv x y; git commit -qm three; echo KEY= >y/.env");
    let path = f.root.join("y/.env");
    assert!(matches!(guard.patrol(), Patrol::Remask(it) if matches!(it[&path], Wanted::Open(_))));
    guard.note_remasked(&path, &Remasked::Opened);
    f.sh("echo KEY=made-up-88bbb >y/.env");
    // Its substitute comes with the mask, so that git never finds the file unreadable.
    let Patrol::Remask(wanted) = guard.patrol() else { panic!("it is not masked") };
    assert!(matches!(&wanted[&path], Wanted::Masked(Some(it)) if it.bytes == b"KEY=\n"));
}

#[test]
fn a_masked_file_that_is_replaced_from_outside_is_masked_again() {
    let f = Fixture::new();
    f.sh("echo s >.env");
    let (guard, _) = f.guard(&f.open()).unwrap();
    f.sh("echo t >>.env");
    assert_eq!(guard.patrol(), Patrol::Continue);
    f.sh("echo u >new; mv new .env");
    let path = f.root.join(".env");
    assert_eq!(guard.patrol(), masking(&path));
    assert_eq!(guard.note_remasked(&path, &MASKED), None, "nobody has opened it");
    f.sh("echo v >new; mv new .env; cat .env");
    assert_eq!(guard.patrol(), masking(&path));
    assert_eq!(guard.note_remasked(&path, &MASKED), Some(path));
}

#[test]
fn hooks_paths_and_includes_are_protected_even_when_missing() {
    let f = Fixture::new();
    f.sh("git config core.hooksPath t/hooks; git config include.path ../c/extra");
    let ws = f.open();
    let is_protected = |path| ws.classify(&f.root.join(path), None).protected.is_some();
    assert!(is_protected("t/hooks/pre-commit") && is_protected("c/extra"));
    assert!(!is_protected("t/other") && !is_protected("c/other"));
    assert!(ws.protection().is_waypoint(&f.root.join("c")));
}

#[test]
fn an_outer_git_directory_must_point_back() {
    let mut f = Fixture::new();
    f.sh("git worktree add -q ../linked; mkdir ../forged; cp ../linked/.git ../forged");
    let common = f.root.join(".git");
    for (name, given) in [("linked", true), ("forged", false)] {
        f.root.set_file_name(name);
        f.exposure.roots[0].path = f.root.clone();
        let (_, plan) = f.guard(&f.open()).unwrap();
        assert_eq!(plan.mounts.iter().any(|mount| mount.at == common), given);
    }
}

/// A directory of links `0` to `38`. Each leads through 500 paths of over 2,000 bytes to the next.
fn tangle(fixture: &Fixture) -> PathBuf {
    let deep = format!("{}/", "d".repeat(199)).repeat(10);
    let detour = "x/../".repeat(500);
    let deep = fixture.root.join(deep);
    fs::create_dir_all(&deep).unwrap();
    for n in 0..39 {
        symlink(format!("{detour}{}", n + 1), deep.join(n.to_string())).unwrap();
    }
    deep
}

#[test]
fn a_tangle_stops_a_running_command() {
    let f = Fixture::new();
    let deep = tangle(&f);
    let ws = f.open();
    let (job, _) = f.guard(&ws).unwrap();
    symlink(deep.join("37"), f.root.join("short.pem")).unwrap();
    assert!(job.protection_now().is_ok());
    symlink(deep.join("0"), f.root.join("x.pem")).unwrap();
    assert!(job.protection_now().is_err());
    assert!(matches!(job.patrol(), Patrol::Stop(why) if why.contains("too many paths")));
}

#[test]
fn links_too_tangled_to_follow_refuse_commands_and_make_every_file_sensitive() {
    let fixture = Fixture::new();
    let deep = tangle(&fixture);
    let workspace = fixture.open();
    for (first, tangled) in [(37, false), (0, true), (37, false)] {
        let link = fixture.root.join(".envrc");
        let _ = fs::remove_file(&link);
        symlink(deep.join(first.to_string()), &link).unwrap();
        let refusal = fixture.guard(&workspace).err().map(|it| it.to_string());
        assert_eq!(refusal.is_some_and(|it| it.contains(".envrc lead through too many")), tangled);
        let plain = workspace.classify(&fixture.root.join("a"), None);
        assert_eq!((plain.secret, plain.protected.is_some()), (tangled, tangled));
        assert!(workspace.classify(&deep.join("39"), None).protected.is_some());
    }
}
