//! The person's signer signs their own commits, and nothing else.

use super::*;

const COMMIT: &str = "git commit -q --allow-empty -m signed";

fn signs_only_the_persons_own(world: &World, verify_inside: &str) {
    world.sh("git config --global commit.gpgsign true");
    for tier in TIERS {
        let steps = [
            &format!("{COMMIT} && git tag -fsm text v1 {verify_inside}"),
            "git -c user.email=boss@example.com commit -q --allow-empty -m other",
            "git commit -q --allow-empty -Sanother -m other",
            "echo 'I owe you' | $(git config gpg.ssh.program) --status-fd=2 -bsau key",
        ];
        let turn = world.turn(&[ASSISTED, tier].concat(), steps.map(bash));
        turn.exits(0).results[0].has("[Exit code 0]");
        turn.results[1].has("is not the person");
        turn.results[2].has("another key");
        turn.results[3].has("no well-formed commit");
        world.sh("git verify-commit HEAD; git verify-tag v1; git log -1 --format=%s").has("signed");
        world.vouchsafe(&["activity"]).stdout.has("credential signing to sign a commit");
        world.vouchsafe(&["audit", "replay"]).exits(0);
    }
    let head = world.sh("git rev-parse HEAD");
    let untrusted = ["--no-trust", "--profile", "assisted"];
    world.turn(&untrusted, [bash(COMMIT)]).results[0].has("--grant credential:signing");
    let tainted = [ASSISTED, &["--grant", "read:../notes", "--vouch", COMMIT]].concat();
    world.turn(&tainted, [read("../notes/diary.txt"), bash(COMMIT)]).results[1].has("Rule `taint`");
    assert_eq!(world.sh("git rev-parse HEAD"), head);
    world
        .turn(&[&untrusted[..], &["--grant", "credential:signing"]].concat(), [bash(COMMIT)])
        .exits(0);
    assert_ne!(world.sh("git verify-commit HEAD; git rev-parse HEAD"), head);
}

#[test]
#[ignore = "needs ssh-keygen"]
fn with_an_ssh_key_only_the_persons_own_commits_are_signed() {
    let world = World::new();
    world.sh(
        r#"ssh-keygen -qN '' -t ed25519 -f ~/.ssh/key; echo "test@example.com $(cat ~/.ssh/key.pub)" >~/.ssh/signers
        git config --global gpg.format ssh; git config --global user.signingKey '~/.ssh/key'
        git config --global gpg.ssh.allowedSignersFile '~/.ssh/signers'"#,
    );
    signs_only_the_persons_own(&world, "&& git verify-commit HEAD && ! cat ~/.ssh/key");
}

#[test]
#[ignore = "needs gpg"]
fn with_a_gpg_key_only_the_persons_own_commits_are_signed() {
    struct Agent<'a>(&'a World);
    impl Drop for Agent<'_> {
        fn drop(&mut self) {
            self.0.sh("gpgconf --kill gpg-agent");
        }
    }
    let world = World::new();
    let _ends_with_the_test = Agent(&world);
    world.sh("gpg -q --batch --passphrase '' --quick-generate-key 'Test <test@example.com>' ed25519 >/dev/null 2>&1");
    signs_only_the_persons_own(&world, "");
}
