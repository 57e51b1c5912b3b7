use super::*;

#[test]
fn the_fix_matches_what_the_host_restricts() {
    for (file, content, advice) in [
        ("proc/sys/user/max_user_namespaces", "0\n", "max_user_namespaces"),
        ("proc/sys/user/max_user_namespaces", "100\n", "unshare --user"),
        ("proc/sys/kernel/unprivileged_userns_clone", "0\n", "unprivileged_userns_clone"),
        ("proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n", "AppArmor"),
        (".dockerenv", "", "--security-opt"),
    ] {
        let root = tempfile::tempdir().unwrap();
        let file = root.path().join(file);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, content).unwrap();
        assert!(fix(Tier::Full, Some(2), root.path()).contains(advice), "{advice}");
        assert!(fix(Tier::Full, Some(1), root.path()).contains("5.19"));
        assert!(fix(Tier::Full, None, root.path()).contains("5.19"));
    }
}

#[test]
fn an_older_kernel_says_what_it_lacks() {
    let lacks = |abi| Confinement::offered(Tier::Full, abi).lacks.join("; ");
    for gap in ["unix sockets", "truncation"] {
        assert!(lacks(2).contains(gap));
        assert!(!lacks(9).contains(gap));
    }
}
