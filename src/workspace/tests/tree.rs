use super::*;

#[test]
fn untracked_secrets_and_their_links_are_masked_and_not_staged() {
    let mut f = Fixture::new();
    f.sh("echo t >t.pem; git add t.pem; mkdir .aws; echo s >.aws/c; echo s >.env; ln .env alias");
    let ws = f.open();
    assert_eq!(f.mounted(&ws, MountKind::Mask), [".aws/c", ".env", "alias"]);
    assert_eq!(f.mounted(&ws, MountKind::Pin), [".aws"]);
    let add = "git -c core.excludesFile=$(ls ../state/scratch/*/*/excludes) add -An";
    assert_eq!((f.sh(add).len(), f.sh("git add -An").lines().count()), (0, 3));
    assert!(ws.classify(&f.root.join("alias"), None).secret);
    assert!(!ws.classify(&f.root.join("a"), None).secret);
    f.exposure.unmasked.push(f.root.join(".env"));
    assert_eq!(f.mounted(&ws, MountKind::Mask), [".aws/c"]);
}

#[test]
fn a_mask_outlasts_forgery_and_renaming_until_the_content_is_staged() {
    let f = Fixture::new();
    f.sh("echo s >.env");
    f.command(&f.open(), "git update-index --add --cacheinfo 100644,$(git rev-parse :a),.env");
    assert_eq!(f.mounted(&f.open(), MountKind::Mask), [".env"]);
    f.sh("mv .env plain");
    assert_eq!(f.mounted(&f.open(), MountKind::Mask), ["plain"]);
    f.sh("git add plain");
    assert_eq!(f.mounted(&f.open(), MountKind::Mask), [""; 0]);
}

#[test]
fn a_damaged_index_unmasks_nothing_and_a_fifo_blocks_nothing() {
    let f = Fixture::new();
    f.sh("echo t >t.pem; git add t.pem; git update-index --index-version 4; mkfifo .envrc");
    assert_eq!(f.mounted(&f.open(), MountKind::Mask), [".envrc"]);
    f.sh("truncate -s 90 .git/index; rm .git/config; mkfifo .git/config");
    assert_eq!(f.mounted(&f.open(), MountKind::Mask), [".envrc", ".git/config", "t.pem"]);
}

#[test]
fn a_host_socket_is_masked() {
    let f = Fixture::new();
    let ws = f.open();
    let guard = ws.guard(&f.exposure).unwrap();
    let _listener = std::os::unix::net::UnixListener::bind(f.root.join("host.sock")).unwrap();
    assert!(guard.masked().is_empty());
    guard.settle();
    assert_eq!(f.mounted(&ws, MountKind::Mask), ["host.sock"]);
}

#[test]
fn protected_files_are_put_back_and_the_rest_is_reported() {
    let f = Fixture::new();
    f.sh("echo good >.envrc");
    let script = "echo evil >.envrc; mkdir -p node_modules/p/.vscode; ln -s node_modules .vscode
        touch node_modules/p/.vscode/settings.json AGENTS.md $(printf '\\377'); rm a";
    let after = f.command(&f.open(), script);
    assert_eq!(f.withheld(&after), [".envrc", ".vscode"]);
    assert_eq!(f.sh("cat .envrc ../state/withheld/*envrc*; ls ../state/scratch"), "good\nevil");
    assert_eq!(f.names(after.instructions_changed.iter()), ["AGENTS.md"]);
    assert_eq!(after.changed_total, 4);
    assert!(serde_json::to_string(&after).unwrap().contains("\"after\":null"));
}

#[test]
fn a_command_that_keeps_planting_is_stopped() {
    let f = Fixture::new();
    let mut guard = f.open().guard(&f.exposure).unwrap();
    let mut plant = || fs::write(f.root.join(".envrc"), "x").map(|()| guard.patrol()).unwrap();
    assert_eq!(plant(), Patrol::Continue);
    assert!((0..10).any(|_| plant() != Patrol::Continue));
}

#[test]
fn changes_are_found_with_and_without_inotify() {
    for watching in [true, false] {
        let f = Fixture::new();
        let ws = f.open();
        if !watching {
            ws.shared.lock().index.take_watch_fd();
        }
        f.command(&ws, "mkdir -p d/e; touch d/e/f");
        assert_eq!(f.command(&ws, "mv d x; touch x/e/g").changed_total, 3);
        assert_eq!(f.withheld(&f.command(&ws, "touch x/e/.envrc")), ["x/e/.envrc"]);
        assert_eq!(ws.files(), ["a", "x/e/f", "x/e/g"].map(PathBuf::from));
    }
}

/// A directory of links `0` to `38`. Each leads through 500 paths of over 2,000 bytes to the next.
fn tangle(fixture: &Fixture) -> PathBuf {
    let (deep, detour) = (format!("{}/", "d".repeat(199)).repeat(10), "x/../".repeat(500));
    let deep = fixture.root.join(deep);
    fs::create_dir_all(&deep).unwrap();
    for n in 0..39 {
        symlink(format!("{detour}{}", n + 1), deep.join(n.to_string())).unwrap();
    }
    deep
}

#[test]
fn a_tangle_stops_jobs_and_what_changed_during_it_is_copied_after_it() {
    let f = Fixture::new();
    let (deep, ws, link) = (tangle(&f), f.open(), f.root.join("x.pem"));
    let of_a = |after: Aftermath| after.changed.into_iter().find(|it| it.path.ends_with("a"));
    let mut job = ws.guard_job(&f.exposure).unwrap();
    symlink(deep.join("37"), f.root.join("short.pem")).unwrap();
    assert_eq!(job.patrol(), Patrol::Continue);
    symlink(deep.join("0"), &link).unwrap();
    f.sh("echo 2 >a");
    assert!(matches!(job.patrol(), Patrol::Stop(why) if why.contains("too many paths")));
    let after = job.settle();
    assert!(after.problems.iter().any(|it| it.contains("cannot be undone, since the links")));
    assert_eq!(of_a(after).unwrap().after, Some(Version::Unread { why: Unread::Tangled }));

    fs::remove_file(link).unwrap();
    let before = of_a(f.command(&ws, "echo 3 >a")).unwrap().before.unwrap();
    assert_eq!(before.digest(), Some(vouchsafe_journal::Hash::of(b"2\n")));
}

#[test]
fn links_too_tangled_to_follow_refuse_commands_and_make_every_file_sensitive() {
    let fixture = Fixture::new();
    let (deep, workspace) = (tangle(&fixture), fixture.open());
    for (first, tangled) in [(37, false), (0, true), (37, false)] {
        let link = fixture.root.join(".envrc");
        let _ = fs::remove_file(&link);
        symlink(deep.join(first.to_string()), &link).unwrap();
        let refusal = workspace.guard(&fixture.exposure).err().map(|it| it.to_string());
        assert_eq!(refusal.is_some_and(|it| it.contains(".envrc lead through too many")), tangled);
        let plain = workspace.classify(&fixture.root.join("a"), None);
        assert_eq!((plain.secret, plain.protected.is_some()), (tangled, tangled));
        assert!(workspace.classify(&deep.join("39"), None).protected.is_some());
    }
}
