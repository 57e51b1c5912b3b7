use crate::*;

fn error(text: &str) -> String {
    Layer::parse(text, LayerKind::User, "policy.toml", &ground()).unwrap_err().to_string()
}

#[test]
fn mistakes_are_reported_with_line_and_column() {
    assert!(error("\n  denny = []").starts_with("policy.toml:2:3: unknown field `denny`"));
    assert!(error("deny = ['raed:x']").starts_with("policy.toml:1:9: `raed` is not a capability"));
    assert!(error("profile = 'full-access'").contains("never a stored default"));
    assert!(error("allow = ['outside-sandbox']").contains("always asks"));
    assert!(error("deny = ['net:https://example.com']").contains("is not a host"));
    assert!(error("deny = ['read:../x']").contains("not a resolved absolute path"));
}

#[test]
fn an_enormous_rule_is_refused() {
    let rule = |length| format!("deny = ['read:{}']", "?".repeat(length));
    assert!(error(&rule(500_000)).contains("4096 bytes at most"));
    assert!(!layer(LayerKind::User, &rule(4_091)).rules.is_empty());
}

#[test]
fn the_limit_on_rules_counts_those_written() {
    let file = |others| format!("deny = ['read:a', {}]", "'net', ".repeat(others));
    assert!(!layer(LayerKind::User, &file(1_999)).rules.is_empty());
    assert!(error(&file(2_000)).contains("more than 2000 rules"));
}

#[test]
fn a_name_that_ends_in_a_space_reads_back_from_the_journal() {
    let written = layer(LayerKind::User, "deny = ['read: a / ']");
    assert_eq!(written.rules.last().unwrap().1.to_string(), "read:/home/u/repo/**/a ");
    let stored = serde_json::to_string(&written).unwrap();
    assert_eq!(serde_json::from_str::<Layer>(&stored).unwrap(), written);
}

#[test]
fn a_file_saved_on_windows_reads_like_a_clean_one() {
    let clean = layer(LayerKind::User, "profile = 'assisted'\ndeny = ['net:example.com']\n");
    let saved = "\u{feff}\r\nprofile = 'Assisted'\r\n\r\ndeny = ['NET: Example.COM']\r\n";
    assert_eq!(layer(LayerKind::User, saved), clean);
}

#[test]
fn path_rules_cover_what_is_beneath_them_and_bare_names_restrict_at_any_depth() {
    let authority = authority("deny = ['read:*.sql', 'write:ci/deploy', 'read:~/notes/']", &[]);
    let verdict = |action| decide(&authority, &request(action)).verdict;
    assert_eq!(verdict(read("/home/u/repo/db/dump.sql")), Verdict::Deny);
    assert_eq!(verdict(write("/home/u/repo/dump.sql")), Verdict::Deny);
    assert_eq!(verdict(write("/home/u/repo/ci/deploy/a")), Verdict::Deny);
    assert_eq!(verdict(read("/home/u/notes/a")), Verdict::Deny);
    assert_eq!(verdict(read("/home/u/repo/ci/deploy/a")), Verdict::Allow);
    assert_eq!(verdict(write("/home/u/repo/ci/deployed")), Verdict::Ask);
}

#[test]
fn many_paths_at_once_have_the_trust_that_each_has_alone() {
    let policy = "trusted = ['/a', '/a/b/c', '/d']\nuntrusted_sources = ['/a/b', '/d', '/e']";
    let given = [trust("/e", Trust::Trusted), trust("/srv/a", Trust::Trusted)];
    let mut authority = authority(policy, &given);
    authority.policy.layers.push(layer(LayerKind::Managed, "untrusted_sources = ['/srv']"));
    let trusted = ["/a", "/a/bc", "/a/b/c/d", "/e/f"].map(|it| (it, Trust::Trusted));
    let untrusted =
        ["/", "/ab", "/a/b", "/a/b/x", "/d", "/srv/a/b"].map(|it| (it, Trust::Untrusted));
    for (name, expected) in trusted.into_iter().chain(untrusted) {
        assert_eq!(authority.trust_of_paths()(&path(name)), expected, "{name}");
        assert_eq!(authority.trust_of_path(&path(name)), expected, "{name}");
    }
}

#[test]
fn a_project_file_only_narrows() {
    let text = "profile = 'assisted'\nallow = ['write']\ntrusted = ['/srv']\ndeny = ['net']";
    let with = |kind| Authority::new(ground(), Policy { layers: vec![layer(kind, text)] });
    let (project, user) = (with(LayerKind::Project), with(LayerKind::User));
    assert_eq!(ruling(&project, write("/home/u/repo/a")), "ask write-in-reach");
    assert_eq!(ruling(&project, net("example.com")), "deny net");
    assert_eq!(project.trust_of_path(&path("/srv")), Trust::Untrusted);
    assert_eq!(ruling(&user, write("/home/u/repo/a")), "allow write-in-reach");
    assert_eq!(user.trust_of_path(&path("/srv")), Trust::Trusted);
    assert_eq!(layer(LayerKind::Project, text).narrow().len(), 3);
}

#[test]
fn the_ceiling_caps_the_profile_and_what_stands_in_for_it() {
    let ceiling = layer(LayerKind::Managed, "max_profile = 'manual'\nuntrusted_sources = ['/srv']");
    let mut authority = authority("allow = ['write']", &[trust("/srv/a", Trust::Trusted)]);
    authority.apply(&Change::Profile(Profile::FullAccess));
    assert_eq!(ruling(&authority, write("/home/u/repo/a")), "allow write-in-reach");
    authority.policy.layers.push(ceiling);
    assert_eq!(ruling(&authority, write("/home/u/repo/a")), "ask write-in-reach");
    assert_eq!(authority.trust_of_path(&path("/srv/a")), Trust::Untrusted);
}

#[test]
fn the_default_preset_parses_and_is_manual() {
    let preset = Layer::preset("default", &ground()).unwrap();
    assert_eq!(preset.profile, Some(Profile::Manual));
}

#[test]
fn scopes_read_back_as_written_and_bad_ones_are_refused() {
    for text in ["read:/a b", "write:/a", "net:*.a.b:80", "net:[::1]:5", "listen:80", "env:A_1"] {
        assert_eq!(text.parse::<Scope>().unwrap().to_string(), text);
    }
    for text in ["", "read:", "read:a", "net:*", "net:a:0", "listen:x", "env:A=1", "exec:/a"] {
        assert!(text.parse::<Scope>().is_err(), "{text}");
    }
}

#[test]
fn a_restriction_follows_a_link_and_a_grant_does_not() {
    let text = "deny = ['read:~/link/*.txt']\nallow = ['write:~/link']";
    let follow = |it: &std::path::Path| AbsPath::new(it.to_string_lossy().replace("link", "real"));
    let layer = Layer::parse_resolving(text, LayerKind::User, "", &ground(), &follow).unwrap();
    let authority = Authority::new(ground(), Policy { layers: vec![layer] });
    assert_eq!(ruling(&authority, read("/home/u/real/a.txt")), "deny read:/home/u/real/*.txt");
    assert_eq!(ruling(&authority, write("/home/u/real/b")), "ask outside-reach");
}
