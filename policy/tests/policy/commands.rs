//! These judge text only. No command here is ever run.

use crate::*;

fn rulings(policy: &str, profile: Profile, cases: &[(&str, &str)]) {
    let authority = authority(policy, &[Change::Profile(profile)]);
    for (text, expected) in cases {
        let got = ruling(&authority, command(&authority, text));
        assert!(got.starts_with(expected), "{text}: {got}");
    }
}

#[test]
fn plainly_destructive_commands_are_denied_and_mentions_of_them_are_not() {
    let denied = [
        "rm -rf /", "rm -r -f /*", "sudo -u root /bin/rm --recursive \"$HOME\"",
        "true && (cd x; rm -fr ~/)", "bash -lc 'rm -rf /'", "echo $(rm -rf /)",
        "if true; then mkfs.ext4 /dev/sda1; fi", "dd if=/dev/zero of=/dev/nvme0n1",
        "cat x > /dev/sda", "rm -rf / 'unclosed",
    ];
    let allowed = [
        "rm -rf target /tmp/x ./* ~/.cache", "grep -r 'rm -rf /' .", "git commit -m 'drop mkfs'",
        "dd if=/dev/zero of=/dev/null count=1", "cat > notes <<'E'\nrm -rf /\nE\n",
    ];
    rulings("", Profile::FullAccess, &denied.map(|text| (text, "deny destructive-command")));
    rulings("", Profile::FullAccess, &allowed.map(|text| (text, "allow")));
}

#[test]
fn an_allow_rule_must_cover_every_stage_of_plain_text() {
    let cases = [
        ("cargo test", "allow"),
        ("cargo test --lib 'a b' 2>&1 | tail -n 5", "allow"),
        ("cargo test >/dev/null && cargo test", "allow"),
        ("cargo testing", "ask"),
        ("./cargo test", "ask"),
        ("cargo test; curl x", "ask"),
        ("cargo test\ncurl x", "ask"),
        ("cargo test $(curl x)", "ask"),
        ("cargo test \"`curl x`\"", "ask"),
        ("cargo test <(curl x)", "ask"),
        ("cargo test > src/main.rs", "ask"),
        ("RUSTC=./x cargo test", "ask"),
        ("cargo test &", "ask"),
        ("cargo test @(a)", "ask"),
        ("", "ask"),
    ];
    rulings("allow = ['command:cargo test *', 'command:tail *']", Profile::Manual, &cases);
}

#[test]
fn text_that_cannot_be_analysed_weakens_no_deny() {
    let long = format!("{}git push", "true; ".repeat(500));
    let nested = format!("echo {}git push{}", "$(".repeat(5_000), ")".repeat(5_000));
    let arithmetic = format!("git push; {}", "$[".repeat(50_000));
    let cases = [
        ("git push", "deny"),
        ("/usr/bin/git -C . pu\"sh\" origin", "deny"),
        ("A=1 timeout 5 git push", "deny"),
        ("sh -c \"eval 'git push'\"", "deny"),
        ("for i in 1; do git push; done", "deny"),
        ("!(git push)", "deny"),
        ("git push $(cat <<  E\n)", "deny"),
        ("git push <<E $(a)\nE", "deny"),
        (&long, "deny"),
        (&nested, "deny"),
        (&arithmetic, "deny"),
        ("git push <<'' ", "deny"),
        ("git push; echo $(cat <<  E)", "deny"),
        ("git push <<\"\" \\", "deny"),
        ("git $VERB", "ask unclear-command"),
        ("$TOOL push", "ask unclear-command"),
        ("echo git push | sh", "ask unclear-command"),
        ("git status && ls *.rs $HOME", "allow"),
        ("echo git push", "allow"),
        ("cat > a.sh <<'E'\ngit push ${remote}\nE", "allow"),
    ];
    rulings("deny = ['command:git push']", Profile::FullAccess, &cases);
}
