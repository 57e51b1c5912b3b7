//! A test plays the command by writing to the tree, and to the shadow in place of `.git`.

mod git;
mod jobs;
mod tree;

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use super::disk::Kind;
use super::git::in_dot_git;
use super::*;
use crate::sandbox::{Access, Mount, MountKind};

impl Workspace {
    /// The workspace's files outside git directories, relative to its root and sorted.
    fn files(&self) -> Vec<PathBuf> {
        let state = self.shared.current();
        let root = &self.shared.root;
        (state.index.beneath(root))
            .filter(|(path, stat)| stat.kind != Kind::Directory && !in_dot_git(path))
            .filter_map(|(path, _)| Some(path.strip_prefix(root).ok()?.to_owned()))
            .collect()
    }
}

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
        let exposure =
            Exposure { roots, unmasked: vec![], unmask_all: false, rules: Arc::default() };
        let fixture = Self { dir, root, exposure };
        fixture
            .sh("git config --global user.name Test; git config --global user.email t@example.com
            git init -qb main; echo 1 >a; git add a; git commit -qm one");
        fixture
    }

    fn open(&self) -> Workspace {
        let state = self.dir.path().join("state");
        Workspace::open(Keep::Contents, &self.root, &state, "s", self.dir.path()).unwrap()
    }

    fn sh(&self, script: &str) -> String {
        let mut sh = Command::new("sh");
        sh.args(["-ec", script]).current_dir(&self.root).env_clear().env("HOME", self.dir.path());
        let output = sh.env("PATH", std::env::var_os("PATH").unwrap()).output().unwrap();
        assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    /// Runs a script whose git uses the shadow, with links standing in for the mounts in it.
    fn inside(&self, guard: &Guard, script: &str) -> String {
        let dot_git = self.root.join(".git");
        let shadow = guard.mounts().iter().find_map(|mount| match &mount.kind {
            MountKind::GitCopy { source } if mount.at == dot_git => Some(&source.path),
            _ => None,
        });
        let shadow = shadow.unwrap();
        for mount in guard.mounts().iter().filter(|it| matches!(it.kind, MountKind::Host { .. })) {
            if let Ok(inner) = mount.at.strip_prefix(&dot_git) {
                let _ = symlink(&mount.at, shadow.join(inner));
            }
        }
        self.sh(&format!("export GIT_DIR='{}' GIT_WORK_TREE=\"$PWD\"; {script}", shadow.display()))
    }

    fn command(&self, workspace: &Workspace, script: &str) -> Aftermath {
        let guard = workspace.guard(&self.exposure).unwrap();
        self.inside(&guard, script);
        guard.settle()
    }

    fn mounted(&self, workspace: &Workspace, kind: MountKind) -> Vec<String> {
        let guard = workspace.guard(&self.exposure).unwrap();
        self.names(guard.mounts().iter().filter(|it| it.kind == kind).map(|it| &it.at))
    }

    fn withheld(&self, aftermath: &Aftermath) -> Vec<String> {
        assert_eq!(aftermath.problems, [""; 0]);
        self.names(aftermath.withheld.iter().map(|it| &it.path))
    }

    fn names<'a>(&self, paths: impl Iterator<Item = &'a PathBuf>) -> Vec<String> {
        let name = |path: &PathBuf| path.strip_prefix(&self.root).unwrap().display().to_string();
        let mut names: Vec<_> = paths.map(name).collect();
        names.sort();
        names
    }
}
