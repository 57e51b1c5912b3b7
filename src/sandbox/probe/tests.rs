use super::*;

#[test]
fn the_checks_fail_in_an_unconfined_process() {
    let dir = tempfile::tempdir().unwrap();
    let error = check_quickly(File::open(dir.path()).unwrap().into()).unwrap_err();
    assert!(error.to_string().contains("Landlock"), "{error}");

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let targets = Targets { canary: dir.path().into(), listener: listener.local_addr().unwrap() };
    assert!(check_targets(&targets).unwrap_err().to_string().contains("outside its view"));

    sys::test_signal(pidfd_open(getpid(), PidfdFlags::empty()).unwrap().as_raw_fd()).unwrap();
}
