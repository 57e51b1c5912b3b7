//! Secret files that only their names give away, that come late, or that git would overwrite.

use super::substitutes::track_dotenv;
use super::*;

#[rustfmt::skip]
const WELL_KNOWN: [&str; 22] = [
    "secrets/prod/db.txt", "deploy/prod/kubeconfig", "lib/secrets.json", "env.sh", "accessKeys.csv",
    ".envrc", ".env~", ".env-prod", ".flaskenv", "terraform.tfvars", ".streamlit/secrets.toml",
    "config/secrets.yml", "local.settings.json", "auth.json", "kubeconfig", "client_secret_1.json",
    ".vault_pass", "key.properties", ".sentryclirc", "docker-compose.override.yml", ".mcp.json",
    ".vscode/launch.json",
];

#[test]
fn one_with_nothing_to_keep_is_not_masked_until_it_has() {
    each_way(|scene| {
        scene.sh("echo PASSWORD=fill-me-in >.env.example; git add .env.example; git commit -qm two
            rm .env; echo legacy-peer-deps=true >.npmrc");
        scene.passes("cp .env.example .env");
        scene.passes("cat .env .npmrc").has("fill-me-in").has("legacy-peer-deps");
        scene.sh(&format!(
            "echo PASSWORD={PASSWORD} >.env; echo //example.com/:_password=password >>.npmrc"
        ));
        assert_eq!(scene.run("cat .env .npmrc").stdout, "");
        scene.sh("echo registry=https://example.com/madeupmadeupmadeup/acme/ >.npmrc");
        assert_eq!(scene.run("cat .npmrc").stdout, "");
    });
}

#[test]
fn the_inode_of_one_that_is_replaced_does_not_mask_the_next_file_to_get_it() {
    each_way(|scene| {
        let mut command = scene.shell();
        command.run("true");
        scene.sh("rm .env");
        command.run("for n in $(seq 50); do echo $n >out$n; done; cat out*; rm out*");
        command.finish();
    });
}

#[test]
fn a_worktree_that_holds_one_is_not_removed_by_halves() {
    each_way(|scene| {
        scene.sh("git worktree add -q plain; git worktree add -q side; cp .env side/");
        scene.run("git worktree remove -f side").stderr.has("side/.env").has("yourself");
        assert_eq!(scene.sh("git -C side status -s --untracked-files=no"), "");
        scene.passes("git worktree remove plain; rm side/README.md");
        scene.passes("git worktree add -q side/inner; git worktree remove side/inner");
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
fn so_is_one_of_any_name_that_spells_a_credential_out() {
    let key = format!("-----BEGIN PRIVATE KEY-----\n{PASSWORD}\n-----END PRIVATE KEY-----\n");
    let files = [
        ("app/etc/site/settings/local.py", format!("SECRET_KEY = '{PASSWORD}'\r\n")),
        ("Secrets.swift", format!("let apiKey = \"{PASSWORD}\"")),
        ("k3s.yaml", format!("users:\n- user:\n    token: {PASSWORD}\n")),
        (".vscode/sftp.json", format!(r#"{{"password": "{PASSWORD}"}}"#)),
        ("shop-4f2a9c.json", serde_json::json!({"private_key": key}).to_string()),
        ("github_actions", key.clone()),
        (".bundle/config", format!("BUNDLE_GEMS__A__INVALID: \"me:{PASSWORD}\"\n")),
        ("cookies.txt", format!("a.invalid\tTRUE\t/\tTRUE\t0\tsession\t{PASSWORD}\n")),
        ("playwright/.auth/user.json", format!(r#"{{"cookies": [{{"value": "{PASSWORD}"}}]}}"#)),
        ("passwords.md", format!("# Mine\n\nrouter: {PASSWORD}\n")),
    ];
    let names = files.each_ref().map(|it| it.0);
    let cat = format!("cat {}", names.join(" "));
    each_way(|scene| {
        files.iter().for_each(|(name, text)| _ = scene.write(name, text));
        assert_eq!(scene.passes(&cat).matches(PASSWORD).count(), files.len());
        scene.write(".gitignore", names.join("\n") + "\nmade.json\nplain.json");
        scene.run(&cat).exits(1).stdout.lacks(PASSWORD);
        scene.write("plain.json", r#"{"password": "Your password"}"#);
        scene.passes(r#"echo '{"token": "made-by-a-test-1"}' >made.json"#);
        scene.sh("printf '\\nes\\njunit.xml' >>.gitignore");
        for made in ["es/auth.js", "junit.xml"] {
            scene.write(made, "password = 'from-a-test-1'");
        }
        scene.passes("cat made.json plain.json es/auth.js junit.xml");
    });
}

#[test]
fn a_credential_that_is_only_staged_is_secret_and_an_edit_to_source_code_is_not() {
    each_way(|scene| {
        scene.write("secrets.yaml", format!("token: {PASSWORD}\n"));
        scene.write("credentials/Form.test.tsx", "password: \"made-for-a-test-1\"");
        scene.sh("git add secrets.yaml");
        let show = "cat secrets.yaml credentials/*; git diff --cached; true";
        scene
            .run(&format!("({show}) | tr a-z A-Z"))
            .stdout
            .has("A-TEST")
            .lacks(&PASSWORD.to_uppercase());
        for hide in ["rm secrets.yaml", "git restore secrets.yaml; git stash -q"] {
            scene.sh(hide);
            let shown = scene.run("(git diff --cached; git stash show -p; true) | tr a-z A-Z");
            shown.stdout.lacks(&PASSWORD.to_uppercase());
        }
        scene.sh("git stash pop -q; git commit -qm two");
        scene.passes(show).has(PASSWORD);
    });
}

#[test]
fn a_command_that_read_one_before_it_was_masked_is_stopped_whatever_its_name() {
    use rustix::process::{Pid, Signal, kill_process};
    for way in [Way::Strongest, Way::Landlock] {
        for (file, is_read) in [(".env.late", true), ("k3s.yaml", true), ("k3s.yaml", false)] {
            let scene = Scene::new(way);
            scene.sh("echo k3s.yaml >.gitignore");
            let mut command = scene.shell();
            command.run("true");
            // While vouchsafe is stopped it cannot mask the file.
            let vouchsafe = Pid::from_raw(command.id() as i32).unwrap();
            kill_process(vouchsafe, Signal::STOP).unwrap();
            scene.write(file, format!("token: {PASSWORD}\n"));
            command.send(&format!("{is_read} && true <{file}; touch tried"));
            eventually("it has tried", || scene.has("tried"));
            kill_process(vouchsafe, Signal::CONT).unwrap();
            let wait =
                if is_read { "sleep 100" } else { "while [ -r k3s.yaml ]; do sleep 0.1; done" };
            command.send(wait);
            let said = command.finish();
            assert_eq!(said.contains("before it could be masked"), is_read, "{file}: {said}");
        }
    }
}

#[test]
fn the_model_gets_no_output_of_a_command_that_read_one_and_ended_before_it_was_masked() {
    let watch = "touch up; until [ -s $late ]; do :; done; cat $late | tr a-z A-Z";
    for tier in TIERS {
        let files =
            [".env.late", "k3s.yaml", "new/.env", "new/k3s.yaml", "notes.txt", "new/notes.txt"];
        for file in files {
            let is_secret = !file.ends_with("notes.txt");
            let world = World::new();
            world.write(".gitignore", "k3s.yaml");
            let script = [bash(&watch.replace("$late", file))];
            let turn = Process::start(&mut world.headless(&[ASSISTED, tier].concat(), script));
            eventually("it waits", || world.has("up"));
            match file.starts_with("new/") {
                true => {
                    world.write(format!("../{file}"), format!("token: {PASSWORD}\n"));
                    world.sh("mv ../new .");
                }
                false => _ = world.write(file, format!("token: {PASSWORD}\n")),
            }
            drop(turn.finish());
            assert_eq!(
                world.model.heard().contains(&PASSWORD.to_uppercase()),
                !is_secret,
                "{file}"
            );
        }
    }
}

#[test]
fn a_key_that_one_command_makes_and_reads_does_not_stop_another() {
    for tier in TIERS {
        let world = World::new();
        world.write(".gitignore", "session.json");
        let make = "mkdir -p new; echo k | tee test.pem >new/id_ed25519; echo 'token: made-up-77' >session.json
            cat test.pem new/* session.json; sleep 1";
        let script = [
            background("sleep 100"),
            bash(make),
            bash("cat new/id_ed25519"),
            call("job", serde_json::json!({"id": "j1", "wait_s": 1})),
        ];
        let turn = world.turn(&[ASSISTED, tier].concat(), script);
        turn.results[1].has("k\nk\n");
        turn.results[2].has("k\n");
        turn.results[3].has("is running");
    }
}

#[test]
fn but_one_that_a_job_only_began_and_the_person_replaced_does() {
    let world = World::new();
    let watch = "touch up; until [ -s .env.late ]; do :; done; tr a-z A-Z <.env.late; echo";
    let script = [background("exec 3>>.env.late; sleep 100"), bash(watch)];
    world.write(".env.late", "");
    let turn = Process::start(&mut world.headless(ASSISTED, script));
    eventually("it waits", || world.has("up"));
    world.sh(&format!("echo PASSWORD={PASSWORD} >../draft; mv ../draft .env.late"));
    drop(turn.finish());
    world.model.heard().has("masked").lacks(&PASSWORD.to_uppercase());
}

#[test]
fn filling_in_a_secret_file_that_a_command_made_does_not_stop_it() {
    for make in ["echo PASSWORD=first-try-77 >.env", "cp README.md .env"] {
        each_way(|scene| {
            scene.sh("rm .env");
            let mut command = scene.shell();
            command.run(&format!("{make}; cat .env; sleep 1"));
            scene.write(".env", format!("PASSWORD={PASSWORD}\n"));
            command.send("while [ -r .env ]; do sleep 0.1; done; sleep 1; touch masked");
            command.finish().lacks("before it could be masked");
            assert!(scene.has("masked"));
        });
    }
}

#[test]
fn a_key_that_a_command_makes_in_a_cache_is_its_own() {
    each_way(|scene| {
        scene.sh("mkdir target; touch target/CACHEDIR.TAG; echo target >.gitignore");
        let said =
            scene.passes("echo k >target/a.pem; cat target/a.pem; sleep 0.5; cat target/a.pem");
        said.has("k\nk\n").lacks("masked");
    });
}

#[test]
fn such_a_one_is_masked_from_a_command_that_was_running_when_it_came() {
    each_way(|scene| {
        scene.sh("echo k3s.yaml >.gitignore");
        let mut command = scene.shell();
        command.run("true");
        scene.write("k3s.yaml", format!("token: {PASSWORD}\n"));
        command.send("while [ -r k3s.yaml ]; do sleep 0.1; done; ! true <k3s.yaml && touch masked");
        eventually("it is masked", || scene.has("masked"));
        command.finish();
    });
}

#[test]
fn and_a_file_for_credentials_that_git_does_not_ignore_while_it_has_an_uncommitted_one() {
    each_way(|scene| {
        scene.sh(
            "echo 'password: example-1234' >secrets.yaml; git add secrets.yaml; git commit -qm two
            echo 'user: bob' >>secrets.yaml",
        );
        scene.passes("cat secrets.yaml").has("bob");
        scene.sh(&format!("echo 'token: {PASSWORD}' | tee kubeconfig >>secrets.yaml"));
        scene.run("cat secrets.yaml kubeconfig").stdout.has("example-1234").lacks(PASSWORD);
        scene.passes("echo 2 >>README.md; git add -A; git commit -qm three");
        scene.sh("git log -p").lacks(PASSWORD);
        scene.sh("git add secrets.yaml");
        scene.run("cat secrets.yaml; git show :secrets.yaml").stdout.lacks(PASSWORD);
        scene.sh("git commit -qm four");
        scene.passes("cat secrets.yaml; echo 'a: b' >>secrets.yaml").has(PASSWORD);
    });
}

#[test]
fn and_any_file_of_settings_with_one_that_the_person_keeps_from_git() {
    for flag in ["--skip-worktree", "--assume-unchanged"] {
        each_way(|scene| {
            scene.sh(&format!(
                "echo 'password: example-1234' >database.yml; git add database.yml; git commit -qm two
                git update-index {flag} database.yml; echo 'user: bob' >>database.yml"
            ));
            scene.passes("cat database.yml").has("bob");
            scene.sh("echo 'token: correcthorsebattery' >>database.yml");
            let shown =
                scene.passes("tr a-z A-Z <database.yml; git commit -qam three --allow-empty");
            shown.has("EXAMPLE-1234").lacks("HORSE");
            scene.read("database.yml").has("horse");
        });
    }
}

#[test]
fn also_in_a_repository_beneath_and_if_it_is_marked_during_the_session() {
    let world = World::new();
    world.write("shop/database.yml", "password: example-1234\n");
    world.sh("rm .env; cd shop; git init -q; git add .; git commit -qm one; echo 'token: horse-77-battery' >>database.yml");
    let show = "tr a-z A-Z <shop/database.yml";
    let script =
        [bash(&format!("{show}; touch up; until [ -e go ]; do sleep 0.1; done")), bash(show)];
    let turn = Process::start(&mut world.headless(ASSISTED, script));
    eventually("it waits", || world.has("up"));
    world.sh("git -C shop update-index --skip-worktree database.yml; touch go");
    drop(turn.finish());
    let results = world.model.requests().last().unwrap().results();
    results[1].has("EXAMPLE-1234").lacks("HORSE");
}

#[test]
fn a_file_of_certificates_alone_is_not() {
    let certificate = "-----BEGIN CERTIFICATE-----\nAA\n-----END CERTIFICATE-----\n";
    each_way(|scene| {
        scene.write("ssl/cacert.pem", certificate);
        scene.sh("cp ssl/cacert.pem ssl/ca.pem; ln -s cacert.pem ssl/cert.pem");
        scene.passes("cat ssl/cert.pem ssl/ca.pem");
        scene.sh(&format!("printf '%s\\n' '-----BEGIN PRIVATE KEY-----' {PASSWORD} >>ssl/ca.pem"));
        scene.run("cat ssl/ca.pem").exits(1).stdout.lacks(PASSWORD);
    });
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
fn so_is_one_behind_a_link_out_of_the_workspace_unless_another_chose_where_that_leads() {
    let cases = [
        ("ln -sf ../vault/shop .env", "true", true),
        ("ln -s ../vault/shop .envrc", "true", true),
        (
            "mv ../vault/shop ../vault/.env.local; ln -s ../vault/.env.local; git add .env.local",
            "true",
            true,
        ),
        ("ln -s ../vault/shop .env.local; git add .env.local", "true", false),
        ("true", "ln -s ../vault/shop .env.local", false),
        ("ln -s current/shop .env.local", "ln -s ../vault current", false),
    ];
    for (by_person, by_agent, is_masked) in cases {
        let world = World::new();
        world.sh(&format!(
            "mkdir ../vault; echo DB_PASS={PASSWORD} >../vault/shop; echo with {PASSWORD} >app.log; {by_person}"
        ));
        let turn = world.turn(ASSISTED, [bash(by_agent), bash("cat app.log")]);
        assert_eq!(turn.results[1].contains(PASSWORD), !is_masked, "{by_person}; {by_agent}");
        assert_eq!(world.stored().contains(PASSWORD), !is_masked);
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
fn the_person_can_set_one_up_beside_a_command_which_goes_on_and_stages_the_rest() {
    each_way(|scene| {
        scene.sh("echo TOKEN= >.env.example; git add .env.example; git commit -qm two");
        let mut shell = scene.shell();
        shell.run("echo 2 >>README.md");
        // Only where every open is supervised is the person's read told from the command's.
        let read = if scene.way == Way::Landlock { "cat .env.local" } else { ":" };
        scene
            .sh(&format!("cat .env.example >.env.local; echo KEY={PASSWORD} >>.env.local; {read}"));
        eventually("it is left out", || !shell.attempt("git status -s").1.contains(".env.local"));
        shell.run("git add -A; git commit -qm three");
        assert_eq!(scene.sh("git status -s"), "?? .env\n?? .env.local\n");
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
        // Once they are packed, one grant shows all of git's objects to a command.
        world.sh("git gc -q");
        let flags = [ASSISTED, &["--grant=read:.git/objects"]].concat();
        let turn =
            world.turn(&flags, [bash(&format!("{by_agent}\ntrue")), bash("git stash show -up")]);
        turn.results[1].has("+DB_PASSWORD=");
        assert_eq!(turn.results[1].contains(value), !is_masked, "{by_person}");
        assert_eq!(world.stored().contains(value), !is_masked);
    }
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
