//! A test plays the command, or the person beside it, by writing to the tree.

mod tree;

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use vouchsafe_sandbox::MountKind;

use super::*;

struct Fixture {
    dir: tempfile::TempDir,
    root: PathBuf,
    exposure: Exposure,
}

impl Fixture {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().canonicalize().unwrap().join("work");
        fs::create_dir(&root).unwrap();
        let roots = vec![Root { path: root.clone(), access: Access::ReadWrite }];
        let exposure = Exposure {
            git_files: Default::default(),
            roots,
            unmasked: vec![],
            unmask_all: false,
            marked: Vec::new(),
            named: Vec::new(),
            rules: Arc::default(),
        };
        let fixture = Self { dir, root, exposure };
        fixture
            .sh("git config --global user.name Test; git config --global user.email t@example.com
            git init -qb main; echo 1 >a; git add a; git commit -qm one");
        fixture
    }

    fn open(&self) -> Workspace {
        let state = self.dir.path().join("state");
        let workspace_state = state.join("workspace");
        let location = Location {
            settings: Vec::new(),
            root: &self.root,
            home: self.dir.path(),
            state: &state,
            workspace_state: &workspace_state,
            session: "s",
        };
        Workspace::open(&location).unwrap()
    }

    fn sh(&self, script: &str) -> String {
        let mut sh = Command::new("sh");
        sh.args(["-ec", script]).current_dir(&self.root).env_clear().env("HOME", self.dir.path());
        let output = sh.env("PATH", std::env::var_os("PATH").unwrap()).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    fn guard(&self, workspace: &Workspace) -> Result<(Guard, Plan), WorkspaceError> {
        let mut plan = Plan {
            diversion: None,
            recorded_places: Vec::new(),
            argv: Vec::new(),
            cwd: self.root.clone(),
            env: Vec::new(),
            mounts: Vec::new(),
            ports: Vec::new(),
            terminal: false,
            temporary: 0,
            gate: Default::default(),
        };
        let (guard, _) = workspace.guard(&self.exposure, "1", &mut plan)?;
        Ok((guard, plan))
    }

    fn masked(&self, workspace: &Workspace) -> Vec<String> {
        let (_, plan) = self.guard(workspace).unwrap();
        let hides = |kind: &MountKind| matches!(kind, MountKind::Mask | MountKind::Substitute(_));
        self.names(plan.mounts.iter().filter(|it| hides(&it.kind)).map(|it| &it.at))
    }

    fn names<'a>(&self, paths: impl Iterator<Item = &'a PathBuf>) -> Vec<String> {
        let name = |path: &PathBuf| path.strip_prefix(&self.root).unwrap().display().to_string();
        let mut names: Vec<_> = paths.map(name).collect();
        names.sort();
        names
    }
}
