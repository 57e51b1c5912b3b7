use super::*;

fn start(approval: ApprovalStatus) -> Action {
    let command = CommandFacts::classify(&Script::parse("true"), &Policy { layers: vec![] }, None);
    let (name, grants) = ("hook/a".to_owned(), Vec::new());
    Action::ExtensionProcess(Box::new(ProcessFacts { name, grants, approval, command }))
}

#[test]
fn nothing_but_an_approval_starts_a_projects_extension() {
    let mut changes =
        vec![trust("/home/u/repo", Trust::Trusted), Change::Profile(Profile::FullAccess)];
    let said = |changes: &[Change], approval| {
        ruling(&authority("allow = ['extension', 'extension:hook/a']", changes), start(approval))
    };
    assert_eq!(said(&changes, ApprovalStatus::Approved), "ask unapproved-extension");
    changes.push(Change::Approve("hook/a".into()));
    assert_eq!(said(&changes, ApprovalStatus::Unapproved), "ask unapproved-extension");
    assert!(said(&changes, ApprovalStatus::Approved).starts_with("allow"));
    assert_eq!(said(&changes[1..], ApprovalStatus::Approved), "deny untrusted-project");
    changes.push(Change::Revoke("hook/a".into()));
    assert_eq!(said(&changes, ApprovalStatus::Approved), "ask unapproved-extension");
}

#[test]
fn the_sessions_grants_open_no_local_address_to_an_extension() {
    let granted = authority("allow = ['net:10.0.0.1']", &[grant("net:10.0.0.1")]);
    let resolved = |declared: Option<&[&str]>| {
        let declared = declared.map(|all| all.iter().map(|it| it.parse().unwrap()).collect());
        let name = NetFacts::by_name("a.test:443".parse().unwrap());
        ruling(
            &granted,
            Action::Net(NetFacts { address: "10.0.0.1".parse().ok(), declared, ..name }),
        )
    };
    assert_eq!(resolved(None), "ask network");
    assert_eq!(resolved(Some(&[])), "deny undeclared-host");
    assert_eq!(resolved(Some(&["a.test"])), "deny local-address");
    assert_eq!(resolved(Some(&["a.test", "10.0.0.1"])), "allow net:a.test");
}

#[test]
fn an_objection_only_narrows() {
    for &profile in Profile::ALL {
        let authority = authority("deny = ['net']", &[Change::Profile(profile)]);
        let actions = [read("/home/u/repo/a"), write("/srv/a"), net("a.test:1"), Action::Proceed];
        for action in actions {
            let plain = decide(&authority, &request(action.clone())).verdict;
            for (blocks, least) in [(false, Verdict::Ask), (true, Verdict::Deny)] {
                let objection = Some(Objection { hook: "hook/a".into(), blocks });
                let objected = Request { objection, ..request(action.clone()) };
                assert_eq!(decide(&authority, &objected).verdict, plain.max(least));
            }
        }
    }
}
