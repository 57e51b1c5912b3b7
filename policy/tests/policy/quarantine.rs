use super::*;

#[test]
fn any_layer_turns_quarantine_and_the_full_tier_on_and_none_turns_them_off() {
    let lax = |kind| layer(kind, "untrusted = 'taint'\nsandbox = 'landlock'");
    for &kind in LayerKind::ALL {
        let mut policy = Policy { layers: LayerKind::ALL.iter().copied().map(lax).collect() };
        assert!(!policy.quarantines() && policy.requires_full_tier().is_none());
        let mut strict = layer(kind, "untrusted = 'Quarantine'\nsandbox = 'full'");
        if kind == LayerKind::Project {
            assert!(strict.narrow().is_empty());
        }
        policy.layers.insert(0, strict);
        assert!(policy.quarantines() && policy.requires_full_tier().is_some(), "{kind}");
    }
}

#[test]
fn a_request_that_carries_untrusted_content_gets_a_tainted_conversations_verdict() {
    for level in [Trust::Trusted, Trust::Untrusted] {
        for &profile in Profile::ALL {
            let changes =
                [trust("/home/u/repo", level), Change::Profile(profile), Change::SecretSeen];
            let clean = authority("allow = ['command:make', 'net:a.test']", &changes);
            let mut tainted = clean.clone();
            tainted.apply(&Change::Taint("a page".into()));
            let commands = ["make", "sh"].map(|line| command(&clean, line));
            let others =
                [write("/home/u/repo/a"), write("/srv/a"), net("a.test:443"), net("b.test:443")];
            for action in commands.into_iter().chain(others) {
                let carrying = Request { carries_untrusted: true, ..request(action.clone()) };
                assert_eq!(
                    decide(&clean, &carrying).verdict,
                    decide(&tainted, &request(action)).verdict
                );
            }
        }
    }
}

#[test]
fn a_reveal_can_be_denied_and_never_allowed() {
    let reveal = || Action::Reveal { reference: "op1.1".into() };
    let full = [Change::Profile(Profile::FullAccess)];
    assert_eq!(ruling(&authority("", &full), reveal()), "ask reveal");
    assert_eq!(ruling(&authority("deny = ['reveal']", &full), reveal()), "deny reveal");
    assert!(Layer::parse("allow = ['reveal']", LayerKind::User, "file", &ground()).is_err());
}
