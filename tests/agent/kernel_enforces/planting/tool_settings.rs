//! Settings that make a tool run a program. The containment suite has the refusals.

use super::*;

const WRAPPER: &str = "[build]\nrustc-wrapper = \"sccache\"\n";

#[test]
fn a_command_changes_a_version_unasked_and_no_program() {
    each_way(|scene| {
        scene.write(".cargo/config.toml", WRAPPER);
        scene.passes(
            "printf '[toolchain]\\nchannel = \"1.80\"\\n' >rust-toolchain.toml
            sed -i s/80/90/ rust-toolchain.toml; echo 'jobs = 2' >>.cargo/config.toml",
        );
        scene.read("rust-toolchain.toml").has("1.90");
        scene.run("sed -i s/sccache/planted/ .cargo/config.toml").stderr.has("Refused");
        assert_eq!(scene.read(".cargo/config.toml"), format!("{WRAPPER}jobs = 2\n"));
    });
}

#[test]
fn a_file_tool_follows_the_same_rule() {
    let world = World::new();
    let name = "rust-toolchain.toml";
    let calls = [
        write(name, "[toolchain]\nchannel = \"1.80\"\n"),
        edit(name, "80", "90"),
        edit(name, "channel = \"1.90\"", "path = \"/planted\""),
    ];
    world.turn(ASSISTED, calls).exits(3).results[2].has("protected-path");
    world.read(name).has("1.90");
}

#[test]
fn a_script_that_the_settings_name_already_is_protected() {
    let settings = [
        (".cargo/config.toml", "[build]\nrustc-wrapper = \"tools/run\"\n"),
        (".cargo/config.toml", "[target.a]\nrunner = [\"sh\", \"tools/run\"]\n"),
        (".yarnrc.yml", "yarnPath: tools/run\r\n"),
        (".git/config", "[filter \"a\"]\nclean = $(git rev-parse --show-toplevel)/tools/run\n"),
    ];
    for (file, text) in settings {
        let world = World::new();
        world.write("tools/run", "");
        let edit = || world.vouchsafe(&["run", "--trust", "--", "sh", "-c", "echo x >>tools/run"]);
        edit().exits(0);
        world.write(file, text);
        edit().stderr.has("Refused a change to tools/run");
        assert_eq!(world.read("tools/run"), "x\n", "{text}");
    }
}

#[test]
fn once_there_are_hooks_their_steps_in_the_manifest_are_protected_and_nothing_else_in_it() {
    each_way(|scene| {
        scene.write("package.json", r#"{"version": "1", "lint-staged": {"*": "first"}}"#);
        scene.passes("sed -i s/first/second/ package.json");
        scene.write(".git/hooks/pre-commit", "npx lint-staged");
        scene.passes("sed -i s/1/2/ package.json");
        scene.run("sed -i s/second/planted/ package.json").stderr.has("Refused");
        scene.read("package.json").has("2").has("second");
        scene.vouchsafe(&["undo"]).exits(0);
        scene.vouchsafe(&["undo"]).exits(0);
        scene.read("package.json").has("1").has("first");
    });
    let world = World::new();
    world.write(".git/hooks/pre-commit", "npx lint-staged");
    let calls = [
        write("package.json", r#"{"name": "a"}"#),
        edit("package.json", r#""name": "a""#, r#""lint-staged": {"*": "planted"}"#),
    ];
    world.turn(ASSISTED, calls).exits(3).results[1].has("protected-path");
    world.read("package.json").has("name");
}

#[test]
fn a_merge_or_an_autostash_may_blend_the_persons_steps_with_other_changes_but_not_a_commands() {
    let manifest = "{\n\"version\": \"1\",\n\n\n\n\"lint-staged\": {\"*\": \"first\"}\n}\n";
    let scene = Scene::new(Way::Strongest);
    scene.write("package.json", manifest);
    scene.write(".git/hooks/pre-push", "npx lint-staged");
    scene.sh("git add package.json; git commit -qm two; git switch -qc steps
        sed -i s/first/second/ package.json; git commit -qam three; git switch -q main");
    scene.passes("sed -i s/1/2/ package.json; git commit -qam four; git merge -q --no-edit steps");
    scene.read("package.json").has("2").has("second");
    scene.sh("sed -i s/second/third/ package.json");
    scene.passes("git stash -q; sed -i s/2/3/ package.json; git commit -qam five; git stash pop -q; git commit -qam six");
    scene.read("package.json").has("3").has("third");
    scene.passes(
        "id=$(sed s/third/planted/ package.json | git hash-object -w --stdin)
        git update-index --cacheinfo 100644,$id,package.json; git commit -qm seven",
    );
    scene.sh("git commit -q --allow-empty -m mine");
    scene.run("sed -i s/third/planted/ package.json").stderr.has("Refused");
}

#[test]
fn a_variable_is_protected_in_npms_settings_unless_the_projects_own_has_it() {
    let scene = Scene::new(Way::Strongest);
    scene.write(".npmrc", "//a.invalid/:_authToken=${TOKEN}\n");
    scene.sh("git add .npmrc; git commit -qm two; mkdir out other");
    scene.passes("cp .npmrc out");
    scene.run("sed s/a.invalid/b.invalid/ .npmrc >other/.npmrc").stderr.has("Refused");
}
