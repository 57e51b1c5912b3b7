use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use crate::*;

const PATHS: &[&str] = &[
    "/home/u/repo", "/home/u/repo/src", "/home/u/repo/src/a.rs", "/home/u/repo/.env",
    "/home/u/repo/.git/config", "/home/u/.vouchsafe/key", "/srv", "/srv/a",
];
const RULES: &[&str] = &[
    "read", "write", "command", "net", "extension", "read:src", "write:src", "write:/srv",
    "read:.env", "command:make *", "net:*.example.com",
];
const COMMANDS: &[&str] = &["make", "make test | tail", "$CC a.c", "rm -rf /", "sh -c make"];

fn any_layer(kinds: &'static [LayerKind]) -> impl Strategy<Value = Layer> {
    let parsed = |verdict| layer(LayerKind::User, &format!("{verdict} = {RULES:?}")).rules;
    let rules = vec(select(Verdict::ALL.iter().flat_map(parsed).collect::<Vec<_>>()), 0..4);
    let trusts = vec((select(PATHS), select(Trust::ALL)), 0..2);
    (select(kinds), rules, trusts).prop_map(|(kind, rules, trusts)| {
        let mut layer = layer(kind, "");
        layer.rules = rules;
        let rule = |(text, trust)| TrustRule { subject: Subject::Path(path(text)), trust };
        layer.trust.extend(trusts.into_iter().map(rule));
        layer
    })
}

/// Anything a person can do but change the mode or the policy.
fn any_grant() -> impl Strategy<Value = Change> {
    prop_oneof![
        select(Profile::ALL).prop_map(Change::Profile),
        any::<bool>().prop_map(Change::SensitiveTransfer),
        (select(&PATHS[1..]), select(Trust::ALL)).prop_map(|(text, level)| trust(text, level)),
        select(PATHS)
            .prop_map(|text| Change::AddDirectory(path(text)))
            .prop_filter("an added directory lies outside the workspace", |change| *change
                != Change::AddDirectory(path(PATHS[0]))),
        select(PATHS).prop_map(|text| grant(&format!("read:{text}"))),
        select(PATHS).prop_map(|text| grant(&format!("write:{text}"))),
        Just(grant("net:a.example.com")),
        Just(Change::Vouch("v1".into())),
        Just(Change::Assist("tool".into())),
        Just(Change::Endorse("source".into())),
    ]
}

fn any_case() -> impl Strategy<Value = (Authority, Request)> {
    let change = prop_oneof![
        6 => any_grant(),
        2 => select(Trust::ALL).prop_map(|level| trust(PATHS[0], level)),
        1 => select(Mode::ALL).prop_map(Change::Mode),
        1 => Just(Change::Taint("source".into())),
        1 => Just(Change::SecretSeen),
    ];
    let action = (0..6, select(PATHS), select(COMMANDS), any::<bool>());
    (vec(any_layer(LayerKind::ALL), 0..3), vec(change, 0..8), action).prop_map(
        |(layers, changes, (kind, file, text, vouched))| {
            let mut authority = Authority::new(ground(), Policy { layers });
            changes.iter().for_each(|change| authority.apply(change));
            let vouch = vouched.then(|| VouchState::Intact("v1".into()));
            let facts = CommandFacts::classify(&Script::parse(text), &authority.policy, vouch);
            let action = match kind {
                0 => read(file),
                1 => write(file),
                2 => Action::Command(facts),
                3 => Action::OutsideSandbox(facts),
                4 => net("a.example.com:443"),
                _ => Action::Extension { name: "tracker".into() },
            };
            (authority, request(action))
        },
    )
}

proptest! {
    #![proptest_config(Config {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn a_deny_is_never_lifted(
        (mut authority, request) in any_case(),
        grants in vec(any_grant(), 1..6),
        mut extra in any_layer(LayerKind::ALL),
    ) {
        let before = decide(&authority, &request).verdict;
        grants.iter().for_each(|change| authority.apply(change));
        // Trust in the workspace is left alone: it is a precondition that a person may meet later.
        extra.trust.clear();
        authority.policy.layers.push(extra);
        prop_assert!(before != Verdict::Deny || decide(&authority, &request).verdict == before);
    }

    #[test]
    fn plan_mode_never_writes((mut authority, request) in any_case()) {
        authority.apply(&Change::Mode(Mode::Plan));
        let writes = matches!(request.action, Action::Write(_) | Action::OutsideSandbox(_));
        prop_assert!(!writes || decide(&authority, &request).verdict == Verdict::Deny);
        prop_assert!(authority.reach(request.at).iter().all(|root| !root.writable));
    }

    #[test]
    fn taint_never_widens_anything((mut authority, request) in any_case()) {
        let (verdict, reach) = (decide(&authority, &request).verdict, authority.reach(request.at));
        authority.apply(&Change::Taint("another".into()));
        prop_assert!(decide(&authority, &request).verdict >= verdict);
        prop_assert_eq!(authority.reach(request.at), reach);
    }

    #[test]
    fn a_project_file_never_widens_anything(
        (mut authority, request) in any_case(),
        project in any_layer(&[LayerKind::Project]),
    ) {
        let before = decide(&authority, &request).verdict;
        authority.policy.layers.push(project);
        prop_assert!(decide(&authority, &request).verdict >= before);
    }

    #[test]
    fn a_stored_request_and_policy_give_the_same_decision((mut authority, request) in any_case()) {
        let before = decide(&authority, &request);
        let stored = serde_json::to_string(&(&authority.policy, &request)).unwrap();
        let (policy, request): (Policy, Request) = serde_json::from_str(&stored).unwrap();
        authority.policy = policy;
        prop_assert_eq!(decide(&authority, &request), before);
    }

    #[test]
    fn any_text_can_be_classified(text in r#"[a-c $(){}`'"\\;|&<>*=\né-]{0,40}"#) {
        let policy = authority("allow = ['command:a *']", &[]).policy;
        let facts = CommandFacts::classify(&Script::parse(&text), &policy, None);
        prop_assert!(facts.allowed_by.is_empty() || text.contains('a'));
    }
}
