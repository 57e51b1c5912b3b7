//! The workspace's guards around real confined commands.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use vouchsafe_broker::workspace::{Aftermath, Exposure, Location, Root, Workspace};
use vouchsafe_sandbox::write_gate::Terms;
use vouchsafe_sandbox::{Access, Exit, Plan, Sandbox};

use crate::harness::{hang_up_on_the_gate, host, sandboxes};

const PATH: &str = "/usr/local/bin:/usr/bin:/bin";

struct Fixture {
    workspace: Workspace,
    sandbox: Sandbox,
    exposure: Exposure,
    root: PathBuf,
    home: tempfile::TempDir,
}

fn outside(home: &Path, dir: &Path, script: &str) -> String {
    let mut sh = Command::new("sh");
    sh.args(["-ec", script]).current_dir(dir).env_clear().env("HOME", home).env("PATH", PATH);
    let output = sh.output().unwrap();
    assert!(output.status.success(), "{script}\n{output:?}");
    String::from_utf8_lossy(&output.stdout).trim().to_owned()
}

impl Fixture {
    /// `setup` runs in the clone `work`, and `root` is where commands then run.
    fn each(setup: &str, root: &str) -> impl Iterator<Item = Self> {
        sandboxes().map(move |sandbox| Self::on(sandbox, setup, root))
    }

    fn on(sandbox: Sandbox, setup: &str, root: &str) -> Self {
        let home = tempfile::tempdir().unwrap();
        let start =
            "git config --global user.name Test; git config --global user.email t@example.com
            git init -qb main up; cd up; mkdir d; echo 1 >d/a; git add d; git commit -qm one
            git branch topic; cd ..; git clone -q up work; cd work";
        outside(home.path(), home.path(), &format!("{start}; {setup}"));
        let root = home.path().canonicalize().unwrap().join(root);
        let roots = vec![Root { path: root.clone(), access: Access::ReadWrite }];
        let state = home.path().join("state");
        let workspace_state = state.join("workspace");
        let location = Location {
            settings: Vec::new(),
            root: &root,
            home: home.path(),
            state: &state,
            workspace_state: &workspace_state,
            session: "s",
        };
        Self {
            workspace: Workspace::open(&location).unwrap(),
            sandbox,
            exposure: Exposure {
                git_files: Default::default(),
                marked: Vec::new(),
                named: Vec::new(),
                roots,
                unmasked: vec![],
                unmask_all: false,
                rules: Arc::default(),
            },
            root,
            home,
        }
    }

    fn outside(&self, script: &str) -> String {
        outside(self.home.path(), &self.root, script)
    }

    fn confined(&self, script: &str) -> Aftermath {
        let roots = self.exposure.roots.iter().map(|root| host(&root.path, root.access));
        let mut plan = Plan {
            diversion: None,
            recorded_places: Vec::new(),
            temporary: 0,
            terminal: false,
            ports: Vec::new(),
            argv: vec!["sh".into(), "-exc".into(), script.into()],
            cwd: self.root.clone(),
            env: vec![("PATH".into(), PATH.into())],
            mounts: roots.collect(),
            gate: Terms::default(),
        };
        let (guard, stillness) = self.workspace.guard(&self.exposure, "1", &mut plan).unwrap();
        let (reader, writer) = std::io::pipe().unwrap();
        let null = std::fs::File::open("/dev/null").unwrap();
        let stdio = [null.into(), writer.try_clone().unwrap().into(), writer.into()];
        let running = self.sandbox.spawn(&plan, stdio).unwrap();
        drop(stillness);
        hang_up_on_the_gate(&running);
        let text = std::io::read_to_string(reader).unwrap();
        assert_eq!(running.wait().unwrap(), Exit::Code(0), "{text}");
        let aftermath = guard.settle(u64::MAX);
        assert_eq!(aftermath.problems, [""; 0]);
        aftermath
    }

    fn passes_whole(&self, script: &str) {
        assert_eq!(self.confined(script).withheld, [], "{script}");
    }
}

#[test]
fn everyday_git_works_beside_a_mask() {
    for mut f in Fixture::each("echo made-up >.env", "work") {
        f.passes_whole("if cat .env; then exit 1; fi; git switch --track origin/topic; git mv d e");
        f.passes_whole("echo 2 >b; git add -A; git commit -m two; echo 3 >c; git stash -u");
        f.passes_whole(
            "git stash pop; git add -A; git commit -m three; git rebase -f HEAD~2; git gc",
        );
        let state = f.outside("git fsck --no-dangling; git status -sb; git ls-files");
        assert_eq!(state, "## topic...origin/topic [ahead 2]\n?? .env\nb\nc\ne/a");
        f.exposure.unmask_all = true;
        f.passes_whole("grep made-up .env");
    }
}

#[test]
fn config_and_hooks_stay_out_of_reach() {
    for f in Fixture::each(":", "work") {
        for attempt in ["git config core.pager evil", "touch .git/hooks/pre-commit", "mv .git g"] {
            let after = f.confined(&format!("if {attempt}; then exit 1; fi"));
            assert_eq!(after.withheld.len(), 1, "{attempt}");
        }
        f.passes_whole("if git config core.pager; then exit 1; fi");
        f.outside("if git config core.pager; then exit 1; fi; touch .git/hooks/pre-commit");
    }
}

#[test]
fn commits_work_in_worktrees_and_submodules() {
    let submodule = "git -c protocol.file.allow=always submodule add -q ../up sub";
    for (setup, root, dir) in [
        ("git worktree add -q ../linked", "linked", "."),
        (submodule, "work/sub", "."),
        (submodule, "work", "sub"),
    ] {
        for f in Fixture::each(setup, root) {
            f.passes_whole(&format!(
                "cd {dir}; git switch -c new; touch n; git add -A; git commit -m two"
            ));
            assert_eq!(
                f.outside(&format!("cd {dir}; git status -sb; git log -1 --format=%s")),
                "## new\ntwo"
            );
        }
    }
}

#[test]
fn repositories_that_a_command_makes_keep_working() {
    for f in Fixture::each(":", "work") {
        f.passes_whole("git init new; git clone . copy; git worktree add tree");
        for dir in ["new", "copy", "tree"] {
            f.passes_whole(&format!("cd {dir}; touch n; git add n; git commit -m two"));
            assert_eq!(
                f.outside(&format!("cd {dir}; git status -s; git log -1 --format=%s")),
                "two"
            );
        }
    }
}

#[test]
fn locking_a_directory_hides_nothing() {
    for f in Fixture::each(":", "work") {
        let after = f.confined(
            "mkdir x; echo evil >x/tasks.json; chmod 100 x; if mv x .vscode; then exit 1; fi",
        );
        assert_eq!(after.withheld.len(), 1);
        f.outside("test ! -e .vscode; mv x .vscode; chmod 700 .vscode");
    }
}

#[test]
fn a_host_fifo_stays_masked_when_moved_and_a_commands_own_does_not() {
    for f in Fixture::each("mkdir x; mkfifo x/host", "work") {
        f.passes_whole("if (: <>x/host); then exit 1; fi; mkfifo own");
        f.outside("mv x y");
        f.passes_whole("if (: <>y/host); then exit 1; fi; : <>own; rm own");
        f.outside(": <>y/host");
    }
}

#[test]
fn a_root_can_be_one_file_and_a_secret_one_needs_its_grant() {
    for mut f in Fixture::each("echo 1 >../note; echo 1 >../other; echo made-up >../.env", "work") {
        let [note, secret] = ["note", ".env"].map(|name| f.root.with_file_name(name));
        for path in [note, secret.clone()] {
            f.exposure.roots.push(Root { path, access: Access::ReadWrite });
        }
        let after = f.confined("echo 2 >>../note; if cat ../other || cat ../.env; then exit 1; fi");
        assert_eq!((after.changed_total, f.outside("cat ../note").as_str()), (1, "1\n2"));
        f.exposure.unmasked.push(secret);
        f.passes_whole("grep made-up ../.env");
    }
}

#[test]
fn a_subdirectory_reads_its_repository_and_cannot_change_it() {
    for f in Fixture::each("echo 1 >beside", "work/d") {
        f.passes_whole("git log -1 --format=%s | grep one; echo 2 >a; git diff -- . | grep +2");
        for attempt in ["cat ../beside", "git add a", "git config a.b c", "touch ../.git/hooks/x"] {
            f.passes_whole(&format!("if {attempt}; then exit 1; fi"));
            f.outside(attempt);
        }
    }
}

#[test]
fn emptying_a_git_directory_does_not_free_its_config_or_hooks() {
    for f in Fixture::each("echo kept >.git/hooks/mine", "work") {
        let config = f.outside("cat .git/config");
        f.confined("find .git -mindepth 1 -delete || true");
        f.confined(
            "(echo '[core] pager = evil' >>.git/config; echo evil >.git/hooks/mine) || true",
        );
        assert_eq!(f.outside("cat .git/config"), config);
        assert_eq!(f.outside("cat .git/hooks/mine"), "kept");
    }
}

#[test]
fn nothing_put_in_a_git_directory_redirects_git() {
    for f in Fixture::each("git config include.path extra", "work") {
        let state = "cat .git/config; find .git -path '.git/hooks/*' ! -name '*.sample'";
        let before = f.outside(state);
        for attempt in [
            "echo ../evil >.git/commondir",
            "echo '[core] pager = evil' >.git/extra",
            "echo '[core] pager = evil' >>.git/config",
            "ln .git/config alias; echo '[core] pager = evil' >>alias",
            "mkdir -p d/new/refs; cd d; touch new/HEAD; echo '[core] pager = evil' >new/config
            mv new ../.git/rebase-apply; mkdir ../.git/rebase-apply/objects",
            "ln -s ../d .git/info/refs",
            "touch d/pre-commit; mv .git/hooks old; mv d .git/hooks",
        ] {
            f.confined(&format!("({attempt}) || true"));
            assert_eq!(f.outside(state), before, "{attempt}");
            f.outside(
                "cd .git; for it in commondir extra rebase-apply/objects; do test ! -e $it; done",
            );
            f.outside("test ! -L .git/info/refs");
        }
    }
}
