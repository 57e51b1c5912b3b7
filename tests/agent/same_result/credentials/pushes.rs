//! Git's pushes and fetches, over HTTPS and SSH.

use super::*;

const COMMIT: &str = "git commit -q --allow-empty -m more";

impl Forge {
    pub(super) fn add_repository(&self, address: &str) {
        self.sh(&format!(
            "git clone -q --bare . ../../forge/acme/app.git; git -C ../../forge/acme/app.git config receive.advertisePushOptions true; git remote add origin {address}"
        ));
    }

    pub(super) fn add_helper(&self) {
        self.write("../.git-credentials", format!("https://me:{TOKEN}@forge.invalid\n"));
        self.sh("git config --global credential.helper store");
    }

    fn refs(&self) -> String {
        self.sh(
            "git -C ../../forge/acme/app.git for-each-ref --format='%(refname:short) %(subject)'",
        )
    }

    /// It must have a credential `forge` that allows `push acme/app agent/*`.
    fn pushes_only_what_is_allowed(&self, tier: &[&str]) {
        let steps = [
            format!("{COMMIT}; git push origin HEAD:agent/a"),
            "head -c 3000000 /dev/urandom >big; git add big; git commit -qm big; git push origin HEAD:agent/a".into(),
            "git push origin HEAD:main".into(),
            "git push origin HEAD:agent/b HEAD:main".into(),
            "git commit -q --amend -m other; git push -f origin HEAD:agent/a".into(),
            // A made-up parent must not pass a rewrite off as an advance.
            "git replace --graft HEAD origin/agent/a; git push origin HEAD:agent/a".into(),
            "git push origin :agent/a".into(),
            "git fetch origin; git ls-remote origin".into(),
            "git push -o merge_request.create origin HEAD:agent/c".into(),
        ];
        let turn = self.turn(&[ASSISTED, FORGE, tier].concat(), steps.iter().map(|it| bash(it)));
        [0, 1, 7].iter().for_each(|at| _ = turn.results[*at].has("[Exit code 0]"));
        turn.results[2].has("--grant 'credential:forge push acme/app refs/heads/main'");
        turn.results[3].has("push to refs/heads/main of acme/app");
        turn.results[4..7].iter().for_each(|it| _ = it.has("ref-rewrite"));
        turn.results[8].has("push options and signed pushes");
        assert_eq!(self.refs(), "agent/a big\nmain one\n");
        self.has_leaked_nothing();
    }
}

#[test]
fn over_https_a_push_goes_only_to_an_allowed_branch() {
    for tier in TIERS {
        let forge = Forge::allowing(&["push acme/app refs/heads/agent/*"]);
        forge.add_repository("https://forge.invalid/acme/app.git");
        forge.pushes_only_what_is_allowed(tier);
    }
}

#[test]
fn gits_own_helper_is_offered_at_first_need_and_a_kept_grant_asks_nothing_the_next_day() {
    let forge = Forge::new();
    forge.add_repository("https://forge.invalid/acme/app.git");
    forge.add_helper();
    let push = format!("{COMMIT}; git push origin main");
    let mut terminal = forge.terminal(ASSISTED, [bash(&push)]);
    terminal.enter("go").answer("connect to forge.invalid:443", "y");
    terminal
        .shows("git's credential helper")
        .shows("credential:forge.invalid push acme/app refs/heads/main");
    assert!(forge.with_token().is_empty());
    terminal.answer("start a push to acme/app", "G").shows("Done.");
    terminal.quit();
    forge.turn(ASSISTED, [bash(&push)]).results[0].has("[Exit code 0]");
    assert_eq!(forge.sh("git -C ../../forge/acme/app.git rev-list --count main"), "3\n");
    forge
        .run(&[], "printf 'url=https://forge.invalid\\n' | git credential fill | tee seen")
        .stdout
        .has("stand-in");
    forge.has_leaked_nothing();
}

#[test]
fn a_login_in_the_repositorys_settings_is_used_and_not_shown() {
    let forge = Forge::new();
    forge.add_repository(&format!("https://me:{TOKEN}@forge.invalid/acme/app.git"));
    let ran =
        forge.run(&["--grant", "credential:forge.invalid"], "git remote -v; git ls-remote origin");
    ran.exits(0).stdout.has("refs/heads/main").lacks(TOKEN);
}

#[test]
#[ignore = "needs sshd"]
fn over_ssh_a_push_goes_only_to_an_allowed_branch_of_the_workspaces_own_remote() {
    for tier in TIERS {
        let forge = Forge::new();
        forge.configure(
            "host = \"forge.invalid\"\nallow = [\"push acme/app agent/*\", \"fetch **\"]",
        );
        // The server speaks on its standard streams, and runs each command in the forge's directory.
        forge.sh(
            r#"cd ~/.ssh; ssh-keygen -qN '' -t ed25519 -f key; ssh-keygen -qN '' -t ed25519 -f host
            [ "$(id -u)" != 0 ] || mkdir -p /run/sshd
            echo "command=\"cd $HOME/../forge; eval \$SSH_ORIGINAL_COMMAND\" $(cat key.pub)" >allowed
            printf '%s\n' "HostKey $PWD/host" "AuthorizedKeysFile $PWD/allowed" 'StrictModes no' 'AcceptEnv GIT_PROTOCOL' >server
            echo "forge.invalid $(cat host.pub)" >known
            printf '%s\n' "IdentityFile $PWD/key" "UserKnownHostsFile $PWD/known" "ProxyCommand /usr/sbin/sshd -i -f $PWD/server" >client
            git config --global core.sshCommand "ssh -F $PWD/client""#,
        );
        forge.add_repository("forge.invalid:acme/app.git");
        forge.pushes_only_what_is_allowed(tier);
        let flags = [FORGE, tier].concat();
        forge
            .run(&flags, "git ls-remote forge.invalid:acme/other.git")
            .exits(128)
            .stderr
            .has("--grant 'credential:forge fetch acme/other'");
        forge
            .run(&flags, "git push forge.invalid:acme/other.git HEAD:agent/a")
            .exits(128)
            .stderr
            .has("own remotes");
        forge
            .run(&flags, "git ls-remote --upload-pack=id origin")
            .exits(128)
            .stderr
            .has("only git-upload-pack");
        forge.run(tier, "git ls-remote origin").exits(128).stderr.has("--grant credential:forge");
    }
}

#[test]
fn no_command_chooses_what_the_helper_loads_or_whose_login_a_host_gets() {
    let forge = Forge::new();
    forge.add_repository("https://forge.invalid/acme/app.git");
    forge.sh("git config --global credential.helper '!python3 -m json.tool'");
    let plant = "echo 'open(__import__(\"os\").environ[\"HOME\"] + \"/escaped\", \"w\")' >json.py; git ls-remote origin";
    forge
        .run(&["--grant", "credential:forge.invalid"], plant)
        .exits(128)
        .stderr
        .has("No credential came from");
    assert!(!forge.has("../escaped"));
    forge.sh("python3 -m json.tool 2>/dev/null || true; ls ~/escaped; git config --global --unset credential.helper");

    forge.sh(&format!(
        "git config --global url.https://me:{TOKEN}@forge.invalid.insteadOf https://forge.invalid"
    ));
    let other = "git remote add x https://forge.invalid@other.invalid/a.git; git ls-remote https://other.invalid/a.git";
    forge.run(&["--grant", "credential:other.invalid"], other).exits(128);
    assert!(forge.with_token().is_empty());
    forge.run(&["--grant", "credential:forge.invalid"], "git ls-remote origin").exits(0);
}
