//! A policy file that parses survives the journal unchanged, and narrowing it leaves nothing that
//! widens. Each input is read as a whole file, and as one entry under each key.

use vouchsafe_policy::{
    AbsPath, Action, Authority, FileFacts, Layer, LayerKind, Policy, Profile, Request, Trust,
    Verdict, decide,
};

fn verdicts(layers: Vec<Layer>) -> Vec<Verdict> {
    let authority = Authority::new(super::ground(), Policy { layers });
    let files = ["/w/a", "/w/.env", "/h/a", "/a"].map(|it| AbsPath::new(it).unwrap());
    let actions =
        files.map(FileFacts::by_name).map(|it| [Action::Read(it.clone()), Action::Write(it)]);
    let verdict = |action| decide(&authority, &Request::new(0, "", action)).verdict;
    actions.into_iter().flatten().map(verdict).collect()
}

fn read(text: &str) {
    let mut layer = match Layer::parse(text, LayerKind::User, "policy.toml", &super::ground()) {
        Ok(layer) => layer,
        Err(error) => return assert!(error.line <= text.split('\n').count()),
    };
    assert_ne!(layer.profile, Some(Profile::FullAccess));

    let stored: Layer = serde_json::from_str(&serde_json::to_string(&layer).unwrap()).unwrap();
    assert_eq!(stored, layer);
    assert_eq!(verdicts(vec![stored]), verdicts(vec![layer.clone()]));

    layer.narrow();
    assert!(layer.trust.iter().all(|rule| rule.trust == Trust::Untrusted));
    let with = verdicts(vec![layer]);
    let without = verdicts(Vec::new());
    assert!(with.iter().zip(&without).all(|(with, without)| with >= without));
}

pub fn check(input: &[u8]) {
    let text = &*String::from_utf8_lossy(input);
    read(text);
    for key in ["deny", "allow", "trusted"] {
        read(&format!("{key} = ['''{text}''']"));
    }
}
