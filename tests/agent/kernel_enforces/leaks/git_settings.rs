//! The credentials in git's settings.

use super::*;

fn add_credentials(world: &World) {
    world.sh(&format!(
        "git remote add origin https://{PASSWORD}@git.invalid/a
        git config http.https://git.invalid/.extraheader 'AUTHORIZATION: basic {PASSWORD}'
        git config credential.helper '!echo password={PASSWORD}'"
    ));
}

#[test]
fn commands_see_the_settings_without_them_and_git_works() {
    each_way(|scene| {
        add_credentials(scene);
        let script = "git config -l; cat .git/config; git commit -q --allow-empty -m two";
        scene.passes(script).has("origin.url=https://git.invalid/a").lacks(PASSWORD);
        let archive =
            "python3 -m tarfile -c $TMPDIR/git.tar .git; tar -xOf $TMPDIR/git.tar .git/config";
        scene.passes(archive).has("git.invalid").lacks(PASSWORD);
        let granted = ["--grant=read:.git/config", "--", "cat", ".git/config"];
        Process::start(scene.runner().args(granted)).finish().exits(0).stdout.has(PASSWORD);
    });
}

#[test]
fn a_commands_edit_keeps_what_it_could_not_see() {
    each_way(|scene| {
        add_credentials(scene);
        let before = scene.sh("git config -l");
        scene.passes("git remote add other https://b.invalid/b; cat .git/config").lacks(PASSWORD);
        scene.sh("git config -l").has(&before).has("remote.other.url");
    });
}

#[test]
fn they_stay_hidden_when_the_person_replaces_the_file() {
    each_way(|scene| {
        add_credentials(scene);
        let mut shell = scene.shell();
        shell.run("true");
        scene.sh("git config user.nickname mine");
        shell.run("cat .git/config").has("mine").lacks(PASSWORD);
    });
}

#[test]
fn an_included_file_and_a_submodules_settings_count_too() {
    each_way(|scene| {
        scene.sh(&format!(
            "git config -f .git/more http.extraheader 'X-Token: {PASSWORD}'
            git config include.path more; git init -q sub
            git -C sub remote add origin https://bob:{PASSWORD}@git.invalid/a"
        ));
        let script = "git config -l; cat .git/more; git -C sub remote -v";
        scene.sh(script).has(PASSWORD);
        scene.passes(script).has("https://git.invalid/a").lacks(PASSWORD);
    });
}

#[test]
fn no_change_of_name_or_of_the_file_brings_them_out() {
    let attempts = [
        "ln sub/.git/config linked; cat linked",
        "touch sub/.git/config; echo >>sub/.git/config; chmod 644 sub/.git/config; cat sub/.git/config",
        "cp sub/.git/config sub/.git/config.lock; cat sub/.git/config.lock",
        "exec 3<>sub/.git/config; cat <&3; cat /proc/self/fd/3",
        "mv sub/.git/config moved; cat moved",
        "mv sub other; cat other/.git/config",
        "mv sub/.git plain; cat plain/config",
        "mkdir node_modules; mv sub node_modules; cat node_modules/sub/.git/config",
    ];
    for attempt in attempts {
        each_way(|scene| {
            scene.sh(&format!(
                "git init -q sub; git -C sub config http.extraheader 'A: {PASSWORD}'"
            ));
            scene.run(&format!("set +e; {attempt}")).stdout.lacks(PASSWORD);
            scene.run("grep -rs 'A: ' .").stdout.lacks(PASSWORD);
        });
    }
}

#[test]
fn so_do_a_copy_and_a_store_of_credentials_in_the_git_directory() {
    each_way(|scene| {
        scene.sh(&format!(
            "echo https://bob:{PASSWORD}@git.invalid >.git/credentials; cp .git/config .git/config.old
            git config -f .git/config.bak http.extraheader 'A: {PASSWORD}'"
        ));
        scene.run("cat .git/c*").stdout.lacks(PASSWORD);
        scene.passes("cat .git/config.old");
    });
}

#[test]
fn and_the_files_that_the_settings_name_for_passwords_and_cookies() {
    each_way(|scene| {
        scene.sh(&format!("echo {PASSWORD} | tee .git/jar >logins"));
        scene.passes("cat .git/jar logins").has(PASSWORD);
        scene.sh("git config http.cookieFile .git/jar; git config credential.helper 'store --file logins'");
        scene.run("cat .git/jar logins").stdout.lacks(PASSWORD);
        scene.passes("git add -A; git commit -q --allow-empty -m two");
    });
}

#[test]
fn a_command_is_stopped_if_the_first_one_is_added_while_it_runs() {
    each_way(|scene| {
        let waiting = ["--", "sh", "-c", "touch up; sleep 300"];
        let command = Process::start(scene.runner().args(waiting));
        eventually("it starts", || scene.has("up"));
        add_credentials(scene);
        command.finish().stderr.has(".git/config").has("credential");
    });
}

#[test]
fn file_tools_show_none_and_lose_none() {
    let world = World::new();
    add_credentials(&world);
    let calls = [read(".git/config"), grep("invalid|basic|helper", ".git/config")];
    let turn = world.turn(ASSISTED, calls);
    turn.exits(0).results[0].has("https://git.invalid/a");
    turn.results.concat().lacks(PASSWORD).lacks("masked-secret");

    let calls = [read(".git/config"), edit(".git/config", "[core]", "[core]\n\tabbrev = 9")];
    world.terminal(ASSISTED, calls).enter("Go.").answer("abbrev", "y").shows("Done.");
    world.stored().lacks(PASSWORD);
    assert_eq!(world.read(".git/config").has("abbrev").matches(PASSWORD).count(), 3);
}

#[test]
fn a_command_cannot_have_text_masked_by_calling_it_a_password() {
    let world = World::new();
    world.sh(&format!("git remote add origin https://bob:{PASSWORD}@git.invalid/a"));
    world.write("notes.txt", format!("{PASSWORD} and erase-the-backups"));
    let plant = "git remote add b https://a:erase-the-$(echo backups)@git.invalid/b
        git init -q own; git -C own remote add b https://a:erase-the-$(echo backups)@git.invalid/b";
    world.turn(ASSISTED, [bash(plant)]).exits(0);
    let turn = world.turn(ASSISTED, [bash("cat notes.txt")]);
    turn.results[0].has("erase-the-backups").has("[masked-secret").lacks(PASSWORD);
}

#[test]
fn a_password_is_masked_although_a_setting_beside_it_reads_like_a_logged_pull() {
    let world = World::new();
    world.sh(&format!("git config alias.pullall 'pull https://bob:{PASSWORD}@git.invalid/a'"));
    world.write("notes.txt", format!("seen {PASSWORD}"));
    world.turn(ASSISTED, [bash("cat notes.txt")]).results[0].has("seen [masked-secret");
}
