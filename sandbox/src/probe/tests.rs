use super::*;

#[test]
fn the_checks_fail_in_an_unconfined_process() {
    let dir = tempfile::tempdir().unwrap();
    let error = check_landlock(File::open(dir.path()).unwrap().into()).unwrap_err();
    assert!(error.to_string().contains("Landlock"), "{error}");

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let canary = dir.path().into();
    let shared = dir.path().into();
    let agent = getpid().as_raw_pid();
    let targets = Targets { canary, listener: listener.local_addr().unwrap(), agent, shared };
    for tier in [Tier::Full, Tier::Landlock] {
        assert!(
            check_targets(&targets, tier).unwrap_err().to_string().contains("outside its view")
        );
    }
    assert!(check_privileges().is_err());
    assert!(check_supervision().unwrap_err().to_string().contains("UDP"));

    sys::test_signal(pidfd_open(getpid(), PidfdFlags::empty()).unwrap().as_raw_fd()).unwrap();
}
