//! Each tool's settings, as people write them.

use super::scrub::Scrubber;
use super::*;
use crate::credentials::Source;

/// All the copies as one text, and each value that was found with its host.
fn copied(files: &[(&str, &str)], env: &[(&str, &str)]) -> (String, Vec<String>) {
    let home = tempfile::tempdir().unwrap();
    for (place, text) in files {
        let file = home.path().join(place);
        std::fs::create_dir_all(file.parent().unwrap())
            .and_then(|()| std::fs::write(file, text))
            .unwrap();
    }
    let env = Env(env.iter().map(|(name, value)| (name.into(), value.into())).collect());
    let masker = fuzz::masker();
    let mut scrubber = Scrubber::new(&env, home.path(), &masker, &|path| Some(path.to_owned()));
    let mut registries = tables::Registries::new();
    let copies = tools::copy_files(&mut registries, &mut Sources::default(), &mut scrubber);
    let variables = tools::copy_variables(&registries, &mut scrubber);
    let text = copies.into_iter().map(|it| it.1).collect::<String>() + &format!("{variables:?}");
    assert!(!text.contains("made-up") && !text.contains("MadeUp"), "{text}");
    let found = scrubber.found.into_iter().filter_map(|it| match it.source {
        Source::Known(secret) => Some(format!("{} {}", secret.value, it.host?.credential_name())),
        _ => None,
    });
    (text, found.collect())
}

#[track_caller]
fn check(place: &str, text: &str, kept: &[&str], found: &[&str]) {
    for text in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
        let (copy, values) = copied(&[(place, &text)], &[("TOKEN", "made-up-env")]);
        kept.iter().for_each(|it| assert!(copy.contains(it), "{it} is not in {copy}"));
        assert!(!copy.contains("/machine"), "{copy}");
        assert_eq!(values, found);
    }
}

#[test]
fn npm_and_yarn() {
    let npmrc = "registry=https://a.test/npm/\n_auth = \"made-up-1\"\n; //old.test/:_authToken=made-up-2\n\
        //b.test:8443/x/:_authToken=${TOKEN}\n//c.test/:_password=bWFkZS11cC0z\n//c.test/:username=me\n\
        always-auth=true\nignore-scripts=true\ncache=/machine\n@d:registry=https://d.test/MadeUp0123456789abc/npm/\n\
        init-author-name=Me Myself\n";
    let kept = [
        "ignore-scripts=true", "always-auth=true", "username=me", "Me Myself",
        "https://d.test/vouchsafe-",
    ];
    check(
        ".npmrc",
        npmrc,
        &kept,
        &["made-up-1 a.test", "made-up-env b.test:8443", "made-up-3 c.test"],
    );
    check(
        ".yarnrc",
        "\"//a.test/:_authToken\" \"made-up-1\"\nignore-engines true\n",
        &["ignore-engines true"],
        &["made-up-1 a.test"],
    );
    let yarn = "enableScripts: false\nnpmScopes:\n  a:\n    npmAuthToken: 'made-up-1' # mine\n    npmRegistryServer: \"https://a.test\"\n  \
        b:\n    npmAuthToken: >\n      made-up-2\n  c: { npmAuthToken: made-up-3 }\nnpmRegistries:\n  \"//d.test\":\n    npmAuthIdent: me:made-up-4\n";
    check(
        ".yarnrc.yml",
        yarn,
        &["enableScripts: false", "npmAuthIdent: me:vouchsafe-"],
        &["made-up-1 a.test", "made-up-4 d.test"],
    );
}

#[test]
fn a_uuid_in_an_address_is_a_token_unless_it_names_a_feed() {
    let uuid = "0f8fad5b-d9cb-469f-a165-70867728950e";
    let copy = |path: &str| {
        copied(&[(".npmrc", &format!("registry=https://a.test/{path}/npm/\n"))], &[]).0
    };
    assert!(!copy(&format!("F/own/auth/{uuid}")).contains(uuid));
    assert!(copy(&format!("own/_packaging/{uuid}")).contains(uuid));
}

#[test]
fn pip_uv_and_netrc() {
    let pip = "[global]\nindex-url: https://me:made-up%401@a.test/simple\nextra-index-url =\n    https://me:made-up-2@b.test/s?token=made-up-3\ncache-dir = /machine\n";
    check(
        ".pip/pip.conf",
        pip,
        &["index-url: https://me:vouchsafe-", "\n    https://me:"],
        &["made-up@1 a.test", "made-up-2 b.test"],
    );
    let pypirc = "[pypi]\nusername = __token__\npassword = made-up-1\n[own]\npassword: made-up-2\nrepository = https://a.test/\n";
    check(".pypirc", pypirc, &["__token__"], &["made-up-1 upload.pypi.org", "made-up-2 a.test"]);
    let uv = "exclude-newer = \"2020-01-01\"\n[[index]]\nurl = \"https://me:made-up-1@a.test/simple\" # made-up-2\ndefault = true\n";
    check(".config/uv/uv.toml", uv, &["exclude-newer", "default = true"], &["made-up-1 a.test"]);
    check(
        ".netrc",
        "machine a.test login me password made-up-1\ndefault login x password made-up-2\n",
        &["login me"],
        &["made-up-1 a.test"],
    );
}

#[test]
fn cargo_and_its_variables() {
    let config = "[registries]\nmy-own = { index = \"sparse+https://a.test/index/\", credential-provider = \"cargo:token\" }\n[build]\ntarget-dir = \"/machine\"\nrustflags = [\"-Dwarnings\"]\n[env]\nAPI_KEY_FOR_X = \"made-up-0\"\n";
    let tokens =
        "[registry]\ntoken = \"\"\"\nmade-up-1\"\"\"\n[registries.my-own]\ntoken = \"made-up-2\"\n";
    let env = [
        ("CARGO_REGISTRIES_MY_OWN_TOKEN", "made-up-3"),
        ("UV_PUBLISH_TOKEN", "made-up-4"),
        ("PIP_NO_BINARY", ":all:"),
        ("OTHER", "made-up-5"),
    ];
    let (copy, mut found) =
        copied(&[(".cargo/config.toml", config), (".cargo/credentials.toml", tokens)], &env);
    assert!(
        copy.contains("-Dwarnings") && copy.contains(":all:") && !copy.contains("/machine"),
        "{copy}"
    );
    assert!(copy.contains("cargo:token"), "{copy}");
    found.sort();
    assert_eq!(found, ["made-up-1 crates.io", "made-up-2 a.test", "made-up-3 a.test"]);
}

#[test]
fn maven_gradle_and_mise() {
    let maven = "<settings xmlns=\"x\"><!-- made-up-0 --><localRepository>/machine</localRepository><servers>\
        <server><id>own</id><username>me</username><password><![CDATA[made-up-1&]]></password></server>\
        <server><id>other</id><password>${env.TOKEN}</password></server></servers>\n\
        <proxies><proxy><password>made-up-2</password></proxy></proxies>\
        <mirrors><mirror><id>own</id><mirrorOf>*</mirrorOf><url>https://a.test/m?a&amp;b</url></mirror></mirrors></settings>";
    check(
        ".m2/settings.xml",
        maven,
        &["<mirrorOf>*</mirrorOf>", "m?a&amp;b", "<username>me"],
        &["made-up-1& a.test"],
    );
    let gradle = "org.gradle.parallel=true\nnexusPassword = made-\\\nup-1\nsigning.secretKeyData:made-up-2\nsystemProp.https.proxyHost=/machine\n";
    check(".gradle/gradle.properties", gradle, &["org.gradle.parallel=true"], &[]);
    check(
        ".gradle/init.d/a.gradle",
        "maven { url 'https://a.test/m' }\n",
        &["https://a.test/m"],
        &[],
    );
    check(".gradle/init.gradle", "credentials { password 'made-up-1' }\n", &[], &[]);
    check(
        ".config/mise/config.toml",
        "[tools]\nnode = \"22\"\n[env]\nGH_TOKEN = \"made-up-1\"\n",
        &["node = \"22\""],
        &[],
    );
}

#[test]
fn a_secret_under_an_unusual_name_or_within_a_value_is_withheld_and_its_neighbours_stay() {
    let gradle = "githubPat=made-up-1\nrepoCredentials=made-up-2\nRELEASE_KEY_ALIAS=upload-key\nother=x-MadeUp7Qk2Zr9Tb4Lm\n\
        org.gradle.jvmargs=-Xmx2g -Dhttps.proxyPassword=made-up-3\ndb=jdbc:a://b.test;password=made-up-4\n";
    check(".gradle/gradle.properties", gradle, &["=upload-key", "-Xmx2g"], &[]);
    let hexadecimal = "0123456789abcdef".repeat(2);
    let pip = format!(
        "[global]\nindex-url = https://a.test/MyCompanyPlatform2024/{hexadecimal}/?author=$1\n"
    );
    check(".pip/pip.conf", &pip, &["MyCompanyPlatform2024/vouchsafe-stand-in-", "?author=$1"], &[]);
    check(
        ".netrc",
        "machine a.test login me password \"made-up two\"\n",
        &[],
        &["made-up two a.test"],
    );
    let uv = "[[index]]\nname = \"my-corp\"\nurl = \"https://a.test/simple\"\n";
    let env =
        [("UV_INDEX_MY_CORP_PASSWORD", "made-up-1"), ("MAVEN_ARGS", "-Drepo.password=made-up-2")];
    assert_eq!(copied(&[(".config/uv/uv.toml", uv)], &env).1, ["made-up-1 a.test"]);
}
