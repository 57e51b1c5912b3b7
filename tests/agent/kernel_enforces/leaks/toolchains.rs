//! What lies beside the programs and packages that commands are lent.

use super::*;

fn run(world: &World, flags: &[&str], script: &str) -> String {
    world.vouchsafe(&[&["run"], flags, &["--", "sh", "-c", script]].concat()).stdout
}

#[test]
fn a_directory_on_path_lends_its_programs_and_nothing_private() {
    let private = "bin/.env bin/notes/todo.txt bin/.git/config bin/more/kubeconfig bin/more/notes.txt \
        bin/secrets.sh bin/more/db.ini tools/share/notes.md tools/lib/credentials.yml \
        .nvm/versions/node/v22/etc/npmrc";
    for tier in TIERS {
        let mut world = World::new();
        let home = world.home.display().to_string();
        world.env.insert("PATH", format!("{home}/bin:{home}/tools/bin:/usr/bin:/bin"));
        let text = format!("password={PASSWORD}");
        private.split(' ').for_each(|name| _ = world.write(world.home.join(name), &text));
        world.sh("echo 'echo tool ran' >~/bin/tool; chmod +x ~/bin/tool; cp ~/bin/tool ~/bin/more
            mkdir ~/tools/bin; cp ~/bin/tool ~/tools/bin");
        let script = format!("tool; cd {home}; for name in {private}; do cat {home}/$name; done");
        world.sh(&script).has(PASSWORD);
        run(&world, tier, &script).has("tool ran").lacks(PASSWORD);
    }
}

#[test]
fn an_untrusted_workspace_is_lent_only_packages_that_are_public() {
    for tier in TIERS {
        let world = World::new();
        world.sh("touch pom.xml Cargo.toml");
        world.write("../.m2/repository/com/corp/billing/1/billing-1.jar", "private jar");
        world.write("../.cargo/registry/cache/corp.invalid-1/billing-1.crate", "private crate");
        world.write("../.cargo/registry/cache/index.crates.io-1/serde-1.crate", "public crate");
        let script = "cat ~/.m2/repository/*/*/*/*/*.jar ~/.cargo/registry/cache/*/*; \
            find -L ~/.host-caches -type f -exec cat {} +";
        let trusted = run(&world, &[tier, &["--trust"]].concat(), script);
        trusted.has("private jar").has("private crate");
        run(&world, tier, script).has("public crate").lacks("private");
    }
}
