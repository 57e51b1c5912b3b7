//! Secret files that git tracks, that only their names give away, or that come late.

use super::*;

#[rustfmt::skip]
const WELL_KNOWN: [&str; 19] = [
    "secrets/prod/db.txt", "deploy/prod/kubeconfig", "lib/secrets.json", "env.sh", "accessKeys.csv",
    ".envrc", ".env~", ".env-prod", ".flaskenv", "terraform.tfvars", ".streamlit/secrets.toml",
    "config/secrets.yml", "local.settings.json", "auth.json", "kubeconfig", "client_secret_1.json",
    ".vault_pass", "key.properties", ".sentryclirc",
];

fn track_dotenv(world: &World) {
    world.sh(&format!(
        "echo PASSWORD=fill-me-in >.env; git add .env; git commit -qm two
        echo PASSWORD={PASSWORD} >.env"
    ));
}

#[test]
fn commands_read_the_committed_version_of_a_tracked_one_and_git_works() {
    each_way(|scene| {
        track_dotenv(scene);
        let script = "cat .env; echo more >>README.md; git diff; git commit -qam three; git show";
        scene.passes(script).has("PASSWORD=fill-me-in").lacks(PASSWORD);
        scene.sh("git log -p").has("+more").lacks(PASSWORD);
        scene.sh("git diff").has(PASSWORD);
    });
}

#[test]
fn no_git_command_overwrites_the_value_that_it_could_not_see() {
    each_way(|scene| {
        track_dotenv(scene);
        _ = scene.run("git stash || :; git checkout . || :; git reset --hard || :; echo x >.env");
        scene.read(".env").has(PASSWORD);
    });
}

#[test]
fn a_switch_that_would_change_it_is_refused_whole() {
    each_way(|scene| {
        track_dotenv(scene);
        scene.sh("git stash -q; git switch -qc other; echo NEW=1 | tee -a .env >>README.md
            git commit -qam three; git switch -q main; git stash pop -q");
        let switched = scene.run("git switch other");
        assert!(!switched.status.success());
        switched.stderr.has("Refused a change to .env");
        assert_eq!(scene.sh("git status -sb"), "## main\n M .env\n");
    });
}

#[test]
fn an_ignored_file_that_is_named_like_credentials_is_secret() {
    let cat = format!("cat {}", WELL_KNOWN.join(" "));
    each_way(|scene| {
        for name in WELL_KNOWN {
            scene.write(name, format!("DB_PASSWORD={PASSWORD}\n"));
        }
        scene.write(".gitignore", WELL_KNOWN.join("\r\n") + "\r\nsecrets/\r\ndeploy/");
        scene.run(&cat).exits(1).stdout.lacks(PASSWORD);
    });
    let world = World::new();
    world.write("secrets.yaml", "user: bob\n");
    world.turn(ASSISTED, [read("secrets.yaml")]).exits(0).results[0].has("bob");
    world.write(".gitignore", "secrets.yaml\n");
    world.turn(ASSISTED, [read("secrets.yaml")]).exits(3).results[0].has("secret-file");
}

#[test]
fn what_a_build_made_or_holds_no_credential_is_not() {
    each_way(|scene| {
        scene.sh("printf '%s\\n' dist local.properties tokens.json >.gitignore; mkdir dist
            echo '{\"password\":\"Your password\"}' >dist/auth.json
            echo sdk.dir=/opt/sdk >local.properties");
        scene.passes("echo '{\"token\":\"made\"}' >tokens.json");
        scene.passes("cat dist/auth.json local.properties tokens.json");
        scene.sh("echo ' ' >>tokens.json");
        scene.run("cat tokens.json").exits(1);
    });
}

#[test]
fn moving_a_masked_files_directory_does_not_make_it_the_agents_own() {
    each_way(|scene| {
        scene.sh(&format!(
            "echo secrets.json >.gitignore; mkdir a; echo {PASSWORD} >a/secrets.json"
        ));
        scene.run("mv a b; touch b/secrets.json").stdout.lacks(PASSWORD);
        scene.run("cat */secrets.json").exits(1).stdout.lacks(PASSWORD);
    });
}

#[test]
fn a_value_is_a_placeholder_wherever_it_turns_up() {
    let world = World::new();
    world.write("app.log", format!("my-shop logs in with {PASSWORD}\n"));
    let calls = || [read("app.log"), bash("cat app.log")];
    world.turn(ASSISTED, calls()).results.iter().for_each(|it| _ = it.has(PASSWORD));

    world.write(".env", format!("\u{feff}NAME=my-shop\r\nexport DB_PASS='{PASSWORD}'\r\n"));
    for result in world.turn(ASSISTED, calls()).results {
        result.has("my-shop logs in with [masked-secret:file:").lacks(PASSWORD);
    }
}

#[test]
fn one_that_the_person_makes_or_replaces_while_a_command_runs_is_masked_from_it() {
    each_way(|scene| {
        let mut shell = scene.shell();
        shell.run("echo PASSWORD=its-own >.env.test");
        scene.sh(&format!("echo plain >plain; echo PW={PASSWORD} >next"));
        for (name, change) in [(".env.local", "cp next .env.local"), (".env", "mv next .env")] {
            scene.sh(change);
            // A test of access is no open, which would count as having read it first.
            eventually("it is masked", || shell.attempt(&format!("test -r {name}")).0 != 0);
            shell.attempt(&format!("cat {name}")).1.lacks(PASSWORD);
        }
        shell.run("cat plain .env.test").has("its-own");
    });
}

#[test]
fn the_values_in_one_that_the_person_has_stashed_are_masked() {
    let value = "Zw1madeUp77aaa";
    let write = format!("echo DB_PASSWORD={value}");
    for (by_person, by_agent, is_masked) in [
        (
            format!("git add .env; git commit -qm two; {write} >.env; git stash -q"),
            String::new(),
            true,
        ),
        (format!("{write} >.env.local; git stash -qu"), String::new(), true),
        (format!("{write} >notes; git stash -qu"), String::new(), false),
        ("rm .env".to_owned(), format!("{write} >.env.local; git stash -qu"), false),
    ] {
        let world = World::new();
        world.sh(&by_person);
        // Once they are packed, git's objects cannot be kept from a command.
        world.sh("git gc -q");
        let turn =
            world.turn(ASSISTED, [bash(&format!("{by_agent}\ntrue")), bash("git stash show -up")]);
        turn.results[1].has("+DB_PASSWORD=");
        assert_eq!(turn.results[1].contains(value), !is_masked, "{by_person}");
        assert_eq!(world.stored().contains(value), !is_masked);
    }
}

/// The person has put a password in their tracked `.env`. Gives the id that this has as a blob.
fn edit_the_tracked_one(world: &World) -> String {
    let id = world.sh("echo DB_PASSWORD= >.env; git add .env; git commit -qm two
        echo DB_PASSWORD=made-up-77aaa >.env; git hash-object .env");
    id.trim().to_owned()
}

#[test]
fn an_object_that_holds_a_version_which_was_never_committed_is_masked_and_git_works() {
    let ways = [Way::Strongest, Way::Landlock].into_iter().cycle();
    let by_person = [
        "git stash -q",
        "git stash -q; git stash pop -q",
        "git add .env; git reset -q",
        "git stash -q; git stash pop -q; echo MORE=1 >>.env",
        "mv .env .env.local; git stash -qu",
    ];
    for (by_person, way) in by_person.into_iter().zip(ways) {
        let scene = Scene::new(way);
        let id = edit_the_tracked_one(&scene);
        scene.sh(by_person);
        let print = format!("git cat-file -p {id}");
        scene.sh(&print).has("made-up-77");
        let ran = scene.run(&print);
        ran.stdout.lacks("made-up-77");
        ran.stderr.has("stashed or staged").has(&format!("--grant read:.git/objects/{}", &id[..2]));
        scene.passes("echo 2 >>README.md; git commit -qam three; git log -p; git status");

        // Neither the index nor a commit of its own makes the object a committed one.
        _ = scene.run(&format!(
            "git branch -f alias stash || :; git update-index --add --cacheinfo 100644,{id},.env
            git commit -qm forged"
        ));
        scene.run(&format!("cat .env || :; {print}")).stdout.lacks("made-up-77");
        let grant = format!("read:.git/objects/{}/{}", &id[..2], &id[2..]);
        let granted =
            scene.vouchsafe(&["run", "--trust", "--grant", &grant, "--", "git", "show", &id]);
        granted.stdout.has("made-up-77");
        scene.sh("git fsck --no-dangling; git gc -q");
    }
}

#[test]
fn so_is_one_that_is_stashed_while_a_command_runs_until_the_person_commits_it() {
    each_way(|scene| {
        let id = edit_the_tracked_one(scene);
        let print = format!("git cat-file -p {id}");
        let mut shell = scene.shell();
        shell.run("true");
        scene.sh("git stash -q");
        eventually("it is masked", || shell.attempt(&print).0 != 0);
        scene.sh("git stash pop -q");
        drop(shell);
        scene.sh("echo MORE=1 >>.env");
        scene.run(&print).stdout.lacks("made-up-77");

        scene.sh("sed -i /MORE/d .env; git commit -qam three");
        scene.passes(&format!("{print}; git fsck")).has("made-up-77");
    });
}

#[test]
fn a_pop_that_needs_it_is_taken_back_and_an_autostash_is_masked_too() {
    for way in [Way::Strongest, Way::Landlock] {
        let scene = Scene::new(way);
        edit_the_tracked_one(&scene);
        scene.sh("echo 2 >>README.md; git stash -q");
        scene.run("git stash pop").stderr.has("run that git command yourself");
        assert_eq!(
            scene.sh("git status -s; git stash pop -q; cat .env"),
            "DB_PASSWORD=made-up-77aaa\n"
        );

        scene.sh(
            "echo API_TOKEN=made-up-88bbb >>.env; git rebase -q --autostash -x false HEAD~ || :",
        );
        let print = "git show $(cat .git/rebase-merge/autostash):.env";
        scene.sh(print).has("made-up-88");
        scene.run(print).stdout.lacks("made-up-88");
    }
}

#[test]
fn a_stash_with_no_new_secret_can_be_popped() {
    let scene = Scene::new(Way::Strongest);
    scene.sh(
        "git add .env; git commit -qm two; echo PORT=3000 >>.env; touch .env.local; git stash -qu",
    );
    scene.passes("git stash show -up; git stash pop; git gc -q");
    scene.read(".env").has("PORT=3000");
}

#[test]
fn but_not_one_that_a_committed_file_shares_with_a_secret_one() {
    let scene = Scene::new(Way::Strongest);
    scene
        .sh("echo DB_PASSWORD=fill-me-in-7 | tee .env >sample; git add sample; git commit -qm two");
    scene.passes("git show HEAD:sample").has("fill-me-in");
    scene.sh("echo MORE= >>sample; git commit -qam three");
    scene.passes("git log -p; git gc -q").has("fill-me-in");
}

#[test]
fn a_key_that_a_test_made_can_be_made_again_in_the_same_launch_only() {
    let world = World::new();
    let make = || bash("mkdir -p out; cat out/test.key; echo made-up-$RANDOM >out/test.key");
    let turn = world.turn(ASSISTED, [make(), make(), bash("rm -r out"), make()]);
    turn.results[1..].iter().for_each(|it| _ = it.has("[Exit code 0]"));
    world.turn(ASSISTED, [make()]).results[0].has("Permission denied").lacks("made-up-");
}

#[test]
fn a_secret_file_that_the_agent_wrote_can_be_stashed_and_committed() {
    let world = World::new();
    world.sh("echo DB_PASSWORD= >.env.test; git add .env.test; git commit -qm two");
    let lines = [
        "echo DB_PASSWORD=made-up-77aaa >.env.test; git stash -q; sleep .2; git stash pop -q",
        "git stash -q; sleep .2; git stash pop -q",
        "git commit -qam three; git show; git gc -q",
    ];
    let turn = world.turn(ASSISTED, lines.map(|it| bash(&format!("set -e; {it}"))));
    turn.results.iter().for_each(|it| _ = it.has("[Exit code 0]"));
}
