use nix::poll::{PollFd, PollFlags, poll};

use super::*;

fn is_due(guard: &Guard) -> bool {
    use std::os::fd::AsFd;
    poll(&mut [PollFd::new(guard.as_fd(), PollFlags::POLLIN)], 0u8).unwrap() == 1
}

fn stops(guard: &mut Guard, because: &str) -> bool {
    matches!(guard.patrol(), Patrol::Stop(why) if why.contains(because))
}

#[test]
fn jobs_live_beside_one_command_and_see_git_read_only() {
    let f = Fixture::new();
    f.sh("echo s >.env");
    let ws = f.open();
    assert!(!f.command(&ws, "touch alone").unattributed);
    let jobs = [(); 2].map(|()| ws.guard_job(&f.exposure).unwrap());
    let at_git: Vec<_> = jobs[0].mounts().iter().filter(|it| it.at.ends_with(".git")).collect();
    assert!(matches!(at_git[..], [Mount { kind: MountKind::Freeze, .. }]));
    assert_eq!(f.names(jobs[0].masked().iter()), [".env"]);
    let guard = ws.guard(&f.exposure).unwrap();
    assert!(matches!(ws.guard(&f.exposure), Err(WorkspaceError::Busy)));
    f.inside(&guard, "git switch -qc topic; echo 2 >a; git commit -qam two");
    let [first, mut second] = jobs;
    let early = std::thread::spawn(|| first.settle()).join().unwrap();
    assert_eq!(f.sh("git branch --show-current"), "main");
    assert!(guard.settle().unattributed && early.unattributed);
    assert_eq!(f.sh("git status -sb -uno"), "## topic");
    assert_eq!(second.patrol(), Patrol::Continue);
    assert_eq!(f.withheld(&second.settle()), [""; 0]);
}

#[test]
fn the_persons_own_work_outlasts_a_job() {
    let f = Fixture::new();
    f.sh("mkdir .vscode; touch .vscode/tasks.json .envrc .mcp.json");
    let ws = f.open();
    let mut job = ws.guard_job(&f.exposure).unwrap();
    assert_eq!(f.mounted(&ws, MountKind::Freeze), [".envrc", ".mcp.json", ".vscode"]);
    f.sh("echo mine >>.envrc; rm .mcp.json; echo mine >t; mv t .vscode/tasks.json
        git config core.pager mine; echo mine >.git/hooks/pre-push; git worktree add -q linked");
    assert_eq!(job.patrol(), Patrol::Continue);
    assert_eq!(f.withheld(&job.settle()), [""; 0]);
    let all = "cat .envrc .vscode/tasks.json .git/hooks/pre-push; git config core.pager";
    assert_eq!(f.sh(all), "mine\nmine\nmine\nmine");
    assert!(!f.root.join(".mcp.json").exists());
}

#[test]
fn an_approved_write_stays_and_is_what_a_later_change_is_put_back_to() {
    for script in ["touch .envrc", ":"] {
        let f = Fixture::new();
        f.sh(script);
        let (ws, path) = (f.open(), f.root.join(".envrc"));
        let mut job = ws.guard_job(&f.exposure).unwrap();
        let write = || {
            f.sh("echo good >t; chmod 644 t; mv t .envrc");
            Ok(Some(Content::File { bytes: b"good\n".into(), mode: 0o644 }))
        };
        ws.approved(&path, write).unwrap();
        assert_eq!((job.patrol(), f.sh("cat .envrc")), (Patrol::Continue, "good".into()));
        f.sh("echo evil >.envrc");
        assert!(stops(&mut job, ".envrc"));
        assert_eq!(f.sh("cat .envrc ../state/withheld/*"), "good\nevil");
    }
}

#[test]
fn a_command_does_not_take_what_a_job_planted_for_the_persons() {
    let f = Fixture::new();
    let ws = f.open();
    let mut job = ws.guard_job(&f.exposure).unwrap();
    assert!(!is_due(&job));
    f.sh("echo evil >.envrc");
    assert_eq!(f.withheld(&f.command(&ws, ":")), [""; 0]);
    assert!(!f.root.join(".envrc").exists());
    assert!(is_due(&job) && stops(&mut job, ".envrc"));
    assert_eq!(f.withheld(&job.settle()), [".envrc"]);
}

#[test]
fn what_a_command_plants_is_reported_with_it_and_stops_no_job() {
    let f = Fixture::new();
    let ws = f.open();
    let mut job = ws.guard_job(&f.exposure).unwrap();
    let guard = ws.guard(&f.exposure).unwrap();
    f.sh("touch .envrc");
    assert_eq!(job.patrol(), Patrol::Continue);
    assert_eq!(f.withheld(&guard.settle()), [".envrc"]);
    assert_eq!(f.withheld(&job.settle()), [""; 0]);
}

#[test]
fn a_job_is_stopped_when_git_starts_to_take_hooks_from_where_it_writes() {
    let f = Fixture::new();
    let mut job = f.open().guard_job(&f.exposure).unwrap();
    f.sh("git init -q inner");
    assert_eq!(job.patrol(), Patrol::Continue);
    f.sh("git config core.hooksPath tools");
    assert!(stops(&mut job, "tools has become a protected path"));
}

#[test]
fn a_fifo_that_a_job_made_is_open_to_the_next_command() {
    let f = Fixture::new();
    f.sh("mkfifo hosts");
    let ws = f.open();
    let _job = ws.guard_job(&f.exposure).unwrap();
    f.sh("mkfifo jobs");
    assert_eq!(f.mounted(&ws, MountKind::Mask), ["hosts"]);
}
