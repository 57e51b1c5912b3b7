//! Real clients, with the tokens that their own settings hold.

use super::*;

const FOUND: &[&str] = &["--grant", "credential:forge.invalid"];

#[test]
fn npm_uses_the_token_in_its_settings_once_it_is_granted() {
    for tier in TIERS {
        let forge = Forge::new();
        forge.write(
            "../.npmrc",
            "\u{feff}@corp:registry=https://forge.invalid/npm/\r\n//forge.invalid/npm/:_authToken=${FORGE_TOKEN}\r\nupdate-notifier=false\r\n",
        );
        let script = "cp ~/.npmrc seen; npm view @corp/lib version";
        forge
            .run(&[tier, &["--grant", "net:forge.invalid"]].concat(), script)
            .exits(1)
            .stderr
            .has("--grant credential:forge.invalid");
        assert!(forge.with_token().is_empty());
        forge.run(&[tier, FOUND].concat(), script).exits(0).stdout.has("1.2.3");
        assert_eq!(forge.with_token(), ["forge.invalid GET /npm/@corp%2flib"]);
        forge.has_leaked_nothing();
    }
}

#[test]
fn what_is_public_on_a_granted_host_needs_no_credential_and_no_question() {
    let forge = Forge::new();
    forge.write("../.npmrc", format!("//forge.invalid/:_authToken={TOKEN}\n"));
    let with_its_token = |line| format!("FORGE_TOKEN=$(cut -d= -f2 ~/.npmrc); {}", request(line));
    let flags = [ASSISTED, &["--grant", "net:forge.invalid"]].concat();
    let mut terminal = forge.terminal(
        &flags,
        [bash(&with_its_token("GET /public")), bash(&with_its_token("GET /private"))],
    );
    terminal
        .enter("go")
        .shows("It comes from ~/.npmrc")
        .answer("to GET /private", "y")
        .shows("Done.");
    terminal.quit();
    forge.model.heard().has("public").has("served");
    assert_eq!(forge.with_token(), ["forge.invalid GET /private"]);
}

#[test]
#[ignore = "needs curl and pip"]
fn curl_and_pip_use_the_logins_in_their_settings() {
    for tier in TIERS {
        let forge = Forge::new();
        forge
            .write("../.netrc", format!("machine forge.invalid\n  login me\n  password {TOKEN}\n"));
        forge
            .run(&[tier, FOUND].concat(), "curl -sSfn https://forge.invalid/a")
            .exits(0)
            .stdout
            .has("served");
        forge.sh("rm ~/.netrc");
        forge.write(
            "../.config/pip/pip.conf",
            format!("[global]\nindex-url = https://me:{TOKEN}@forge.invalid/simple\n"),
        );
        let script =
            "! ls ~/.netrc; /usr/bin/python3 -m pip download -q --disable-pip-version-check lib";
        forge.run(&[tier, FOUND].concat(), script).exits(0);
        assert!(forge.has("lib-1-py3-none-any.whl"));
        forge.has_leaked_nothing();
    }
}

#[test]
#[ignore = "needs a JDK"]
fn java_uses_a_credential_beside_a_job_with_the_proxy_or_without() {
    let source = r#"class Get { public static void main(String[] all) throws Exception {
        var connection = new java.net.URL("https://forge.invalid/a").openConnection();
        connection.setRequestProperty("Authorization", "Bearer " + System.getenv("FORGE_TOKEN"));
        connection.getInputStream().transferTo(System.out);
    } }"#;
    for tier in TIERS {
        let forge = Forge::allowing(&["GET /a"]);
        forge.write("Get.java", source);
        let script =
            [background("sleep 100"), bash("java $JAVA_OPTS Get.java"), bash("java Get.java")];
        let turn = forge.turn(&[ASSISTED, FORGE, tier].concat(), script);
        turn.results[1..].iter().for_each(|it| _ = it.has("served"));
        assert_eq!(forge.with_token().len(), 2);
    }
}

#[test]
#[ignore = "needs git-lfs"]
fn lfs_files_are_committed_as_pointers_and_go_with_a_push() {
    for tier in TIERS {
        let forge = Forge::new();
        forge.sh("git lfs install; git lfs track '*.bin'");
        forge.add_repository("https://forge.invalid/acme/app.git");
        forge.add_helper();
        let flags = [tier, &["--grant", "credential:forge.invalid push acme/app main"]].concat();
        let script = "head -c 70000 /dev/urandom >a.bin; git add a.bin .gitattributes; git commit -qm a; git push origin main
                      git clone -q https://forge.invalid/acme/app.git $TMPDIR/again; cmp a.bin $TMPDIR/again/a.bin";
        forge.run(&flags, script).exits(0);
        forge
            .sh("git -C ../../forge/acme/app.git show main:a.bin; cmp a.bin ../../forge/lfs-*")
            .has("size 70000");
        forge.has_leaked_nothing();
    }
}

#[test]
fn a_configured_credential_takes_the_place_of_any_other_for_its_host() {
    let mut forge = Forge::allowing(&["GET /**"]);
    forge.world.env.insert("FORGE_TOKEN", "made-up-narrow-4471".into());
    forge.write("../.npmrc", format!("//forge.invalid/:_authToken={TOKEN}\n"));
    let script = format!("FORGE_TOKEN=$(cut -d= -f2 ~/.npmrc); {}", request("GET /a"));
    forge.run(FORGE, &script).stdout.has("401");
    assert!(forge.with_token().is_empty());
}

#[test]
fn the_password_within_an_encoded_login_is_not_echoed() {
    let forge = Forge::new();
    forge.sh(&format!("echo //forge.invalid/:_auth=$(printf me:{TOKEN} | base64) >~/.npmrc"));
    let script = r#"python3 request.py forge.invalid 'GET /echo' "Authorization: Basic $(cut -d= -f2 ~/.npmrc)" >seen"#;
    forge.run(FOUND, script).exits(0);
    forge.read("seen").has("me:****").lacks(TOKEN);
}
