use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;

struct Home {
    path: PathBuf,
    _dir: tempfile::TempDir,
}

impl Home {
    fn with(files: &[&str]) -> Home {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().canonicalize().unwrap().join("home");
        for file in files.iter().map(|file| path.join(file)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(&file, "").unwrap();
            fs::set_permissions(file, PermissionsExt::from_mode(0o755)).unwrap();
        }
        Home { path, _dir: dir }
    }

    fn link(&self, at: &str, target: &str) {
        symlink(self.path.join(target), self.path.join(at)).unwrap();
    }

    /// What is mounted in or around the home, given these `PATH` entries within it.
    fn shown(&self, path: &[&str], forbidden: &[&str]) -> Vec<String> {
        let path = std::env::join_paths(path.iter().map(|dir| self.path.join(dir))).unwrap();
        let forbidden: Vec<_> = forbidden.iter().map(|dir| self.path.join(dir)).collect();
        let mounts = Toolchains::discover(&[("PATH".into(), path)], &self.path, &forbidden).mounts;
        assert!(!mounts.iter().any(|mount| self.path.starts_with(&mount.at)));
        mounts
            .iter()
            .filter_map(|mount| Some(mount.at.strip_prefix(&self.path).ok()?.to_str()?.to_owned()))
            .collect()
    }
}

#[test]
fn programs_are_shown_and_the_tokens_beside_them_are_not() {
    let home = Home::with(&[
        ".cargo/bin/cargo", ".cargo/credentials.toml", ".rustup/x", "node/bin/node", "node/lib/x",
        "node/etc/npmrc",
    ]);
    let shown = home.shown(&[".cargo/bin", ".cargo", "node/bin", "", "..", "/"], &[]);
    assert_eq!(shown, [".cargo/bin", ".rustup", "node/bin", "node/lib"]);
}

#[test]
fn nothing_that_overlaps_a_forbidden_directory_is_shown() {
    let home = Home::with(&["a/x", "b/bin/x"]);
    home.link("alias", "a");
    assert_eq!(home.shown(&["a", "b/bin"], &[]), ["a", "b/bin"]);
    assert!(home.shown(&["a", "b/bin"], &["alias/not-yet-made", "b"]).is_empty());
}

#[test]
fn a_linked_program_brings_its_installation_and_the_links_between() {
    let home =
        Home::with(&[".local/bin/x", ".local/share/notes", "tool-1/bin/tool", "tool-1/lib/x"]);
    home.link("current", "tool-1");
    home.link(".local/bin/tool", "current/bin/tool");
    home.link(".local/bin/loop", ".local/bin/loop");
    assert_eq!(
        home.shown(&[".local/bin"], &[]),
        [".local/bin", "tool-1/bin", "tool-1/lib", "current"]
    );
}

#[test]
fn links_in_a_repository_on_the_path_reveal_nothing() {
    let home = Home::with(&["repo/bin/x", "private/script"]);
    home.link("repo/bin/tool", "private/script");
    home.link("repo/lib", "private");
    home.link("repo/tools", "private");
    assert_eq!(home.shown(&["repo/bin", "repo/tools"], &[]), ["repo/bin"]);
}

#[test]
fn the_environment_is_an_allowlist_with_an_absolute_path() {
    let home = Home::with(&["x"]);
    let env = [
        ("PATH", ".:bin::/usr/bin"),
        ("LC_ALL", "C"),
        ("SOME_API_KEY", "made-up"),
        ("TMPDIR", "/elsewhere"),
    ];
    let found = Toolchains::discover(
        &env.map(|(name, value)| (name.into(), value.into())),
        &home.path,
        &[],
    );
    let expected = [
        ("LC_ALL", "C"),
        ("PATH", "/usr/bin"),
        ("HOME", home.path.to_str().unwrap()),
        ("TMPDIR", "/tmp"),
    ];
    let mut expected = expected.map(|(name, value)| (name.into(), value.into())).to_vec();
    if rustix::process::geteuid().is_root() {
        expected.insert(2, ("TAR_OPTIONS".into(), "--no-same-owner".into()));
    }
    assert_eq!(found.env, expected);
}

#[test]
fn links_in_a_conda_environment_are_followed_only_within_it() {
    let home = Home::with(&[
        "env/conda-meta/x", "env/bin/x", "env/go/bin/go", "env/go/pkg/tool", "other/program",
    ]);
    home.link("env/bin/go", "env/go/bin/go");
    home.link("env/bin/program", "other/program");
    assert_eq!(home.shown(&["env/bin"], &[]), ["env/bin", "env/conda-meta", "env/go"]);
}

#[test]
fn a_lent_cache_follows_the_hosts_and_no_link_that_a_command_planted() {
    let home = Home::with(&[
        "work/pom.xml", "private/x", "elsewhere/x", ".m2/settings.xml", ".m2/repository/a/a.jar",
        ".m2/repository/a/notes.xml", ".m2/repository/b/b.jar",
    ]);
    let [private, work, own] =
        ["private", "work", "private/.m2/repository"].map(|it| home.path.join(it));
    let lend =
        |workspace: &Path| lend_caches(&[], [&home.path, &private, workspace], &[], Lending::All);
    assert_eq!(lend(&home.path.join("elsewhere")), []);
    fs::create_dir_all(&own).unwrap();
    home.link("private/.m2/repository/b", "elsewhere");
    let mounted = read_only(home.path.join(".host-caches/maven"), home.path.join(".m2/repository"));
    assert_eq!(lend(&work), [mounted]);
    assert_eq!(
        own.join("a/a.jar").read_link().unwrap(),
        Path::new("../../../.host-caches/maven/a/a.jar")
    );
    assert!(
        !own.join("a/notes.xml").is_symlink() && !home.path.join("elsewhere/b.jar").is_symlink()
    );
    fs::remove_dir_all(home.path.join(".m2/repository/a")).unwrap();
    lend(&work);
    assert!(!own.join("a/a.jar").is_symlink());
}
