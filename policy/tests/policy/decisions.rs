use crate::*;

const FULL: Change = Change::Profile(Profile::FullAccess);
const ASSISTED: Change = Change::Profile(Profile::Assisted);

fn tainted() -> Change {
    Change::Taint("/elsewhere".into())
}

#[test]
fn each_profile_follows_its_column_of_the_table() {
    let columns = [
        (Profile::Manual, "allow ask ask ask ask ask ask"),
        (Profile::Assisted, "allow allow allow ask ask ask ask"),
        (Profile::FullAccess, "allow allow allow allow allow allow allow"),
    ];
    for (profile, expected) in columns {
        let authority = authority("", &[Change::Profile(profile)]);
        let rows = [
            read("/home/u/repo/a"),
            write("/home/u/repo/a"),
            command(&authority, "make"),
            read("/home/u/repository/a"),
            write("/srv/a"),
            net("example.com:443"),
            Action::Extension { name: "tracker".into() },
        ];
        let verdicts = rows.map(|action| decide(&authority, &request(action)).verdict.name());
        assert_eq!(verdicts.join(" "), expected, "{profile}");
    }
}

#[test]
fn own_files_and_kernel_interfaces_are_denied_whatever_is_granted() {
    let wide = authority("allow = ['read:/**']", &[FULL, grant("write:/home/u/.vouchsafe")]);
    assert_eq!(ruling(&wide, read("/home/u/.vouchsafe/keys/k")), "deny own-files");
    assert_eq!(ruling(&wide, read("/proc/1/environ")), "deny kernel-interface");
    assert_eq!(ruling(&wide, read("/srv/notes")), "allow read:/**");
}

#[test]
fn a_secret_needs_a_grant_that_names_that_very_file() {
    let env = || read("/home/u/repo/.env");
    assert_eq!(ruling(&authority("", &[FULL]), env()), "ask secret-file");
    assert_eq!(ruling(&authority("", &[grant("read:/home/u/repo")]), env()), "ask secret-file");
    assert_eq!(ruling(&authority("allow = ['read:*']", &[]), env()), "ask secret-file");
    let named = authority("", &[grant("read:/home/u/repo/.env")]);
    assert_eq!(ruling(&named, env()), "allow read:/home/u/repo/.env");
    assert_eq!(ruling(&named, write("/home/u/repo/.env")), "ask secret-file");
    assert!(ruling(&authority("allow = ['read:.env']", &[]), env()).starts_with("allow"));
    assert_eq!(ruling(&named, read("/home/u/repo/.env.example")), "allow read-in-reach");
}

#[test]
fn the_sensitive_transfer_override_needs_full_access_and_ends_with_it() {
    let (on, env) = (Change::SensitiveTransfer(true), || read("/home/u/repo/.env"));
    assert_eq!(ruling(&authority("", &[FULL, on.clone()]), env()), "allow read-in-reach");
    assert_eq!(ruling(&authority("", &[on.clone(), FULL]), env()), "ask secret-file");
    assert_eq!(ruling(&authority("", &[FULL, on, ASSISTED, FULL]), env()), "ask secret-file");
}

#[test]
fn protected_paths_ask_even_when_granted() {
    let wide = authority("", &[FULL, grant("write:/home/u/repo")]);
    for name in [".git/hooks/pre-commit", "sub/.git", "a/.ENVRC", "AGENTS.md", ".vouchsafe/x"] {
        assert_eq!(ruling(&wide, write(&format!("/home/u/repo/{name}"))), "ask protected-path");
    }
    assert_eq!(ruling(&wide, write("/home/u/repo/.gitignore")), "allow write:/home/u/repo");
}

#[test]
fn taint_stops_blanket_changes_to_trusted_things_only() {
    let untrusted = authority("", &[FULL, tainted()]);
    assert_eq!(ruling(&untrusted, write("/home/u/repo/a")), "allow write-in-reach");
    assert_eq!(ruling(&untrusted, command(&untrusted, "make")), "allow confined-command");
    assert_eq!(ruling(&untrusted, net("example.com")), "ask taint");
    assert_eq!(ruling(&untrusted, read("/srv/a")), "ask taint");

    let mut partly = authority("", &[FULL, tainted(), trust("/home/u/repo/ci", Trust::Trusted)]);
    assert_eq!(ruling(&partly, write("/home/u/repo/a")), "allow write-in-reach");
    assert_eq!(ruling(&partly, write("/home/u/repo/ci/a")), "ask taint");
    assert_eq!(ruling(&partly, read("/home/u/repo/ci/a")), "allow read-in-reach");
    assert_eq!(ruling(&partly, command(&partly, "make")), "ask taint");
    partly.apply(&Change::Endorse("/elsewhere".into()));
    assert_eq!(ruling(&partly, command(&partly, "make")), "allow confined-command");
}

#[test]
fn a_granted_host_asks_again_once_taint_and_a_secret_meet() {
    let host = || net("api.example.com:443");
    let changes = [grant("net:*.example.com"), tainted(), Change::SecretSeen];
    assert_eq!(ruling(&authority("", &changes[..2]), host()), "allow net:*.example.com");
    assert_eq!(ruling(&authority("", &changes), host()), "ask secret-egress");
    assert_eq!(ruling(&authority("", &changes[..1]), net("badexample.com")), "ask network");
}

#[test]
fn an_expansion_ends_at_its_expiry_or_when_revoked() {
    let until = |expires_at| {
        let scope = "read:/srv".parse().unwrap();
        Change::Expand(Expansion { id: "b1".into(), scope, expires_at: Some(expires_at) })
    };
    assert_eq!(ruling(&authority("", &[until(1_001)]), read("/srv/a")), "allow read:/srv");
    assert_eq!(ruling(&authority("", &[until(1_001)]), write("/srv/a")), "ask outside-reach");
    assert_eq!(ruling(&authority("", &[until(1_000)]), read("/srv/a")), "ask outside-reach");
    let revoked = authority("", &[until(1_001), Change::Revoke("b1".into())]);
    assert_eq!(ruling(&revoked, read("/srv/a")), "ask outside-reach");
}

#[test]
fn a_vouch_counts_only_while_intact_and_in_force() {
    let run = |state| Action::Command(CommandFacts { vouch: Some(state), ..Default::default() });
    let vouched = authority("", &[Change::Vouch("v1".into()), tainted()]);
    assert_eq!(ruling(&vouched, run(VouchState::Intact("v1".into()))), "allow vouch");
    assert_eq!(ruling(&vouched, run(VouchState::Lapsed("v1".into()))), "ask confined-command");
    assert_eq!(ruling(&vouched, run(VouchState::Intact("v2".into()))), "ask confined-command");
}

#[test]
fn an_assisted_tool_writes_within_reach_but_never_runs_commands() {
    let assisted = authority("", &[Change::Assist("tool".into())]);
    assert_eq!(ruling(&assisted, write("/home/u/repo/a")), "allow assisted-tool");
    assert_eq!(ruling(&assisted, write("/srv/a")), "ask outside-reach");
    assert_eq!(ruling(&assisted, command(&assisted, "make")), "ask confined-command");
}

#[test]
fn leaving_the_sandbox_always_asks_and_needs_a_trusted_workspace() {
    let outside = || Action::OutsideSandbox(CommandFacts::default());
    let trusted = [FULL, trust("/home/u/repo", Trust::Trusted)];
    assert_eq!(ruling(&authority("", &[FULL]), outside()), "deny untrusted-workspace");
    assert_eq!(ruling(&authority("", &trusted), outside()), "ask outside-sandbox");
    let forbidden = authority("deny = ['outside-sandbox']", &trusted);
    assert_eq!(ruling(&forbidden, outside()), "deny outside-sandbox");
}

#[test]
fn the_longest_trust_rule_wins_by_whole_components() {
    let rules = [
        trust("/a/b", Trust::Untrusted),
        trust("/a", Trust::Trusted),
        Change::AddDirectory(path("/c")),
    ];
    let authority = authority("", &rules);
    let of = |text| authority.trust_of_path(&path(text)).name();
    assert_eq!([of("/a/x"), of("/a/bb"), of("/c/x")], ["trusted"; 3]);
    assert_eq!([of("/a/b/x"), of("/ab")], ["untrusted"; 2]);
    assert_eq!(authority.untrusted_part(&path("/a")), Some(&path("/a/b")));
    assert_eq!(authority.untrusted_part(&path("/c")), None);
}

#[test]
fn reach_may_not_hold_the_home_directory_or_touch_own_files() {
    let admits = |text| ground().admit(&path(text)).is_ok();
    assert!(["/", "/home", "/home/u", "/home/u/.vouchsafe/x", "/proc"].map(admits) == [false; 5]);
    assert!(["/home/u/repo", "/home/u2", "/srv"].map(admits) == [true; 3]);
}

#[test]
fn a_session_rule_outlives_a_policy_reload_and_lifts_no_stored_one() {
    let set = |capability, verdict| Change::Rule { capability, verdict };
    let allow = |capability| set(capability, Some(Verdict::Allow));
    let mut session = authority("", &[allow(Capability::Command), allow(Capability::Write)]);
    session.apply(&Change::Policy(authority("ask = ['write']", &[]).policy));
    assert_eq!(ruling(&session, command(&session, "make")), "allow command");
    assert_eq!(ruling(&session, write("/home/u/repo/a")), "ask write");
    session.apply(&set(Capability::Command, None));
    assert_eq!(ruling(&session, command(&session, "make")), "ask confined-command");
}

#[test]
fn the_persons_own_shell_needs_their_keystroke_and_can_be_forbidden() {
    let shell = || Action::Shell(CommandFacts::default());
    assert_eq!(ruling(&authority("", &[FULL]), shell()), "ask own-shell");
    assert_eq!(ruling(&authority("deny = ['shell']", &[]), shell()), "deny shell");
}
