//! Allowing all from an MCP server, pinning its tools, and trusting it.

use super::*;

fn call(name: &str) -> Action {
    Action::Extension { name: name.into() }
}

#[test]
fn allowing_all_outlasts_the_servers_own_taint_and_no_other() {
    let own = Change::Taint("extension:notes".into());
    let other = Change::Taint("extension:mail".into());
    let after = |policy, more: &[Change]| {
        authority(policy, &[&[Change::AllowExtension("notes".into())], more].concat())
    };
    for (more, expected) in [
        (vec![], "allow allowed-extension"),
        (vec![own.clone()], "allow allowed-extension"),
        (vec![Change::SecretSeen], "allow allowed-extension"),
        (vec![own.clone(), Change::SecretSeen], "ask taint"),
        (vec![own, other.clone()], "ask taint"),
        (vec![other, Change::Profile(Profile::FullAccess)], "ask taint"),
        (vec![Change::Confirm("notes".into())], "ask extension"),
    ] {
        assert_eq!(ruling(&after("", &more), call("notes")), expected, "{more:?}");
    }
    assert_eq!(ruling(&after("", &[]), call("mail")), "ask extension");
    assert_eq!(ruling(&after("deny = ['extension']", &[]), call("notes")), "deny extension");
    assert_eq!(ruling(&after("max_profile = 'assisted'", &[]), call("notes")), "ask extension");
    let carrying = Request { carries_untrusted: true, ..request(call("notes")) };
    assert_eq!(decide(&after("", &[]), &carrying).verdict, Verdict::Ask);
}

#[test]
fn nothing_but_a_person_pins_tools() {
    let changes = [Change::Profile(Profile::FullAccess), Change::AllowExtension("notes".into())];
    let widest = authority("allow = ['extension', 'extension:notes']", &changes);
    let pin = || Action::Catalog { name: "notes".into() };
    assert_eq!(ruling(&widest, pin()), "ask unpinned-tools");
    let denying = authority("deny = ['extension:notes']", &[]);
    assert_eq!(ruling(&denying, pin()), "deny extension:notes");
}

#[test]
fn trust_in_a_name_does_not_pass_to_a_projects_server_and_distrust_does() {
    let (own, foreign) =
        ("extension:notes".parse().unwrap(), "extension:notes@1f".parse().unwrap());
    let by_name = authority("trusted = ['extension:Notes']", &[]);
    assert_eq!([&own, &foreign].map(|it| by_name.trust_of(it)), [Trust::Trusted, Trust::Untrusted]);
    let mut bound = authority("", &[trust("extension:notes@1f", Trust::Trusted)]);
    assert_eq!(bound.trust_of(&foreign), Trust::Trusted);
    bound.apply(&trust("extension:notes", Trust::Untrusted));
    assert_eq!(bound.trust_of(&foreign), Trust::Untrusted);
    let layers = vec![layer(LayerKind::Project, "trusted = ['extension:notes']")];
    assert_eq!(Authority::new(ground(), Policy { layers }).trust_of(&own), Trust::Untrusted);
}
