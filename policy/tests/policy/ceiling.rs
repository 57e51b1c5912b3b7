//! The managed layer, against everything that can widen authority.

use super::*;

fn under(ceiling: &str, user: &str, changes: &[Change]) -> Authority {
    let mut authority = authority(user, changes);
    authority.policy.layers.push(layer(LayerKind::Managed, ceiling));
    authority
}

#[test]
fn no_grant_rule_or_profile_reaches_a_host_off_the_list() {
    let ceiling = "hosts = ['*.Example.com:443', 'pkg.invalid']";
    let user = "hosts = ['other.invalid', '*.example.com', 'example.com', 'pkg.invalid', 'localhost']\n\
        allow = ['net', 'net:other.invalid']";
    let wide =
        [Change::Profile(Profile::FullAccess), grant("net:*.invalid"), grant("net:localhost")];
    let (free, capped) = (authority(user, &wide), under(ceiling, user, &wide));
    for host in ["other.invalid:443", "a.example.com:80", "example.com:443", "localhost:80"] {
        assert!(ruling(&free, net(host)).starts_with("allow"), "{host}");
        assert_eq!(ruling(&capped, net(host)), "deny hosts", "{host}");
    }
    for host in ["a.example.com:443", "pkg.invalid:8080"] {
        assert_eq!(ruling(&capped, net(host)), ruling(&free, net(host)));
    }
}

#[test]
fn a_list_of_hosts_grants_none_and_an_empty_one_denies_all() {
    let ruled = |ceiling| ruling(&under(ceiling, "", &[]), net("pkg.invalid:443"));
    assert_eq!(ruled("hosts = ['pkg.invalid']"), "ask network");
    assert_eq!(ruled("hosts = []"), "deny hosts");
}

#[test]
fn a_grant_is_excluded_only_if_it_shares_no_host_with_the_list() {
    let policy = under("hosts = ['*.example.com:443', 'localhost:80']", "", &[]).policy;
    let excluded = |host: &str| policy.excludes(&host.parse().unwrap()).is_some();
    for host in ["a.example.com", "*.com", "*.a.example.com:443", "127.0.0.1"] {
        assert!(!excluded(host), "{host}");
    }
    for host in ["a.example.com:80", "example.com", "badexample.com", "localhost:81"] {
        assert!(excluded(host), "{host}");
    }
}

#[test]
fn a_denied_extension_stays_denied() {
    let (user, wide) = ("allow = ['extension:notes']", [Change::Profile(Profile::FullAccess)]);
    let notes = || Action::Extension { name: "notes".into() };
    assert_eq!(ruling(&authority(user, &wide), notes()), "allow extension:notes");
    assert_eq!(ruling(&under("deny = ['extension']", user, &wide), notes()), "deny extension");
}

#[test]
fn a_layer_recorded_without_limits_has_none_and_an_empty_list_is_kept() {
    let recorded = r#"{"kind":"managed","origin":"policy.toml","maxProfile":"manual"}"#;
    let read: Layer = serde_json::from_str(recorded).unwrap();
    assert_eq!(read, layer(LayerKind::Managed, "max_profile = 'manual'"));
    assert_eq!(serde_json::to_string(&read).unwrap(), recorded);
    let closed = layer(LayerKind::Managed, "hosts = []\nproviders = []\nerasure = false");
    let again: Layer = serde_json::from_str(&serde_json::to_string(&closed).unwrap()).unwrap();
    assert_eq!(again, closed);
}
