use std::os::unix::fs::PermissionsExt;

use super::*;

fn put(root: &Path, name: &str, mode: u32) {
    let path = root.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, "").unwrap();
    fs::set_permissions(&path, PermissionsExt::from_mode(mode)).unwrap();
    fs::set_permissions(path.parent().unwrap(), PermissionsExt::from_mode(0o755)).unwrap();
}

fn names(parts: &PublicParts) -> Vec<&str> {
    let mut names: Vec<_> = parts
        .paths
        .iter()
        .map(|path| path.strip_prefix(&parts.root).unwrap().to_str().unwrap())
        .collect();
    names.sort();
    names
}

#[test]
fn a_directory_is_allowed_whole_only_while_it_holds_no_secret() {
    let etc = tempfile::tempdir().unwrap();
    for (name, mode) in [
        ("passwd", 0o644),
        ("shadow", 0o640),
        ("ssh/config", 0o644),
        ("ssh/key", 0o600),
        ("app/conf", 0o644),
        ("closed/file", 0o644),
    ] {
        put(etc.path(), name, mode);
    }
    fs::set_permissions(etc.path().join("closed"), PermissionsExt::from_mode(0o700)).unwrap();
    let mut parts = PublicParts::survey(etc.path().into());
    assert_eq!(names(&parts), ["app", "passwd", "ssh/config"]);

    // Older kernels keep change times to the nearest tick.
    std::thread::sleep(std::time::Duration::from_millis(20));
    put(etc.path(), "app/token", 0o600);
    assert!(parts.refresh());
    assert!(!parts.refresh());
    assert_eq!(names(&parts), ["app/conf", "passwd", "ssh/config"]);
}
