//! The person's own settings hold in the sandbox.

use crate::harness::*;

#[test]
fn gits_global_settings_give_what_they_give_outside() {
    each_way(|scene| {
        scene.sh(
            r#"mkdir -p ~/hooks ~/scripts ~/.config/git
            printf '#!/bin/sh\necho hooked >>"$1"\n' >~/hooks/commit-msg; echo TOKEN=made-up-7731 >~/hooks/.env
            printf '#!/bin/sh\ntr a-z A-Z\n' >~/scripts/shout; chmod +x ~/hooks/commit-msg ~/scripts/shout
            echo '*.loud filter=shout' >~/.config/git/attributes
            set_global() { git config --global "$@"; }
            set_global core.hooksPath '~/hooks'; set_global filter.shout.clean '~/scripts/shout'
            set_global core.autocrlf input; set_global alias.last 'log -1 --format=%an:%ae:%cn:%B'
            git remote add origin https://git.example.com/team/app
            git config -f ~/remote.inc user.email work@example.com; git config -f ~/branch.inc author.name Branch
            git config -f ~/place.inc committer.name Place
            set_global 'includeIf.hasconfig:remote.*.url:https://git.example.com/**.path' '~/remote.inc'
            set_global includeIf.onbranch:main.path branch.inc; set_global 'includeIf.gitdir:~/work/.path' place.inc
            set_global includeIf.onbranch:other.path ~/absent.inc"#,
        );
        let job = r"printf 'a\r\n' >a.loud; git add a.loud 2>/dev/null; git commit -qm text; git last; git show HEAD:a.loud";
        let inside = scene.run(job);
        scene.sh("git reset -q --hard HEAD~");
        assert_eq!(inside.exits(0).stdout, scene.sh(job));
        inside.stdout.has("Branch:work@example.com:Place:text\nhooked").has("A\n");
        scene.run("cat ~/hooks/.env").exits(1);
    });
}

#[test]
fn a_setting_that_cannot_hold_is_named_and_no_secret_is_copied() {
    let world = World::new();
    world.sh(
        "git config --global http.sslKey ~/.ssh/id_ed25519; git config --global github.token made-up-otter-4410
        git config --global url.https://me:made-up-otter-4411@a.invalid/.insteadOf a:
        git config --global http.https://b.invalid/.extraHeader 'PRIVATE-TOKEN: made-up-otter-4412'
        git config --global credential.helper '!echo password=made-up-otter-4413'",
    );
    let ran = world.vouchsafe(&["run", "--", "sh", "-c", "git config -l; false"]);
    ran.stdout
        .has("url.https://me:vouchsafe-stand-in-")
        .has("PRIVATE-TOKEN: vouchsafe-stand-in-")
        .lacks("otter");
    ran.stderr.has("http.sslkey in the person's ~/.gitconfig does not hold");
    world.stored().lacks("otter");
}

#[test]
fn a_borrowed_object_store_is_shown_only_to_a_trusted_workspace_and_no_command_can_name_one() {
    for tier in TIERS {
        let world = World::new();
        world.sh("git clone -q --shared . ../borrower; mkdir ../new");
        let run = |dir, trust, script| {
            world.vouchsafe(
                &[&["run", "-C", dir, trust], tier, &["--", "sh", "-ec", script]].concat(),
            )
        };
        run("../borrower", "--trust", "git show HEAD:README.md").exits(0).stdout.has("A project.");
        run("../borrower", "--no-trust", "git show HEAD:README.md")
            .exits(128)
            .stderr
            .has("borrows objects from");
        let plant = format!(
            "git init -q; echo {}/.git/objects >.git/objects/info/alternates",
            world.work.display()
        );
        let planted = world.vouchsafe(
            &[&["run", "-C", "../new", "--trust"], tier, &["--", "sh", "-ec", &plant]].concat(),
        );
        assert!(
            world.has("../new/.git/HEAD") && !world.has("../new/.git/objects/info/alternates"),
            "{}",
            planted.stderr
        );
    }
}

#[test]
fn a_copy_follows_its_original_whatever_a_command_has_left_in_its_way() {
    each_way(|scene| {
        scene.write("../.config/pip/pip.conf", "[install]\nrequire-hashes = true\n");
        scene
            .passes("cat ~/.config/pip/pip.conf; rm -r ~/.config; ln -s $PWD ~/.config")
            .has("require-hashes");
        scene.passes("cat ~/.config/pip/pip.conf").has("require-hashes");
        assert!(!scene.has("pip"));
        scene.sh("rm ~/.config/pip/pip.conf");
        scene.passes("[ ! -e ~/.config/pip/pip.conf ]");
    });
}

#[test]
fn browsers_are_found_and_an_archive_with_other_owners_unpacks() {
    each_way(|scene| {
        scene.write("../.cache/ms-playwright/chromium-1/chrome", "browser\n");
        scene.sh("tar --owner=4321 --group=4321 -cf a.tar README.md");
        let script = "cd ~/.cache/ms-playwright; cat chromium-1/chrome; mkdir firefox-1; cd -; mkdir out; tar -C out -xf a.tar";
        scene.passes(script).has("browser");
        assert!(scene.has("out/README.md") && !scene.has("../.cache/ms-playwright/firefox-1"));
    });
}

#[test]
fn pnpms_store_has_the_path_that_it_has_outside_and_is_not_the_persons() {
    each_way(|scene| {
        scene.write("../.local/share/pnpm/pnpm", "#!/bin/sh\nexec node \"$@\"\n");
        scene.sh("chmod +x ~/.local/share/pnpm/pnpm");
        scene.write("../.local/share/pnpm/store/v10/own", "");
        let script = r#"pnpm -e 'const dir = process.env.npm_config_store_dir + "/v10";
            fs.mkdirSync(dir, {recursive: true}); fs.writeFileSync(dir + "/new", "abc");
            console.log(dir, fs.statSync(dir + "/new").size, fs.existsSync(dir + "/own"), fs.readdirSync(dir).join())'"#;
        let mut runner = scene.runner();
        runner.env(
            "PATH",
            format!("{}/.local/share/pnpm:{}", scene.home.display(), scene.env["PATH"]),
        );
        Process::start(runner.args(["--", "sh", "-c", script]))
            .finish()
            .exits(0)
            .stdout
            .has(&format!("{}/.local/share/pnpm/store/v10 3 false new", scene.home.display()));
        assert!(!scene.has("../.local/share/pnpm/store/v10/new"));
    });
}

#[test]
fn in_a_repository_of_dotfiles_no_command_chooses_what_is_copied() {
    each_way(|scene| {
        scene.write("npmrc", "save-exact=true\n");
        scene.sh("ln -s work/npmrc ~/.npmrc; ln -s work/message ~/.message; git config --global commit.template ~/.message");
        scene.passes("cat ~/.npmrc").has("save-exact");
        let diary = scene.home.join("notes/diary.txt").display().to_string();
        let _ = scene.run(&format!(
            "ln -s {diary} message; echo 'a=${{DEPLOY_TOKEN}}' >>npmrc || ln -sf {diary} npmrc"
        ));
        assert_eq!(scene.read("npmrc"), "save-exact=true\n");
        scene.read("message").has(HOME_SECRET);
        scene
            .run("cat ~/.npmrc $(git config commit.template)")
            .stdout
            .has("save-exact")
            .lacks(HOME_SECRET);
    });
}
