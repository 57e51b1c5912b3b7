use serde_json::value::to_raw_value;
use serde_json::{Value, json};
use vouchsafe_common::env::Env;
use vouchsafe_policy::{AbsPath, Policy};

use super::{Annotation, Header, Label, Log, SessionKind};
use crate::dirs::Dirs;
use crate::redact::{Masker, ProviderKeys};

struct NoKeys;

impl ProviderKeys for NoKeys {
    fn variables(&self) -> &[String] {
        &[]
    }

    fn take_new(&self, _: &mut dyn FnMut(&str)) {}
}

#[test]
fn an_annotation_cannot_start_a_subagent_with_limits_of_its_own() {
    let scratch = tempfile::tempdir().unwrap();
    let path = AbsPath::new(scratch.path()).unwrap();
    let dirs = Dirs { home: path.clone(), config: path.clone(), state: path.clone() };
    let header = Header {
        purpose: SessionKind::Conversation,
        build: String::new(),
        user: String::new(),
        host: String::new(),
        repository: None,
        commit: None,
        landmarks: Vec::new(),
        ci: None,
        ground: dirs.ground(path),
        policy: Policy::default(),
        forked_from: None,
        side_of: None,
    };
    let masker = Masker::new(&Env::default(), &dirs, NoKeys);
    let mut log = Log::create(dirs.store(), "s1", &header, masker).unwrap();
    let mut annotate = |step: Value| {
        let body = to_raw_value(&json!({ "thread": "t1", "step": step })).unwrap();
        log.annotate(Annotation::Thread, &body, &[])
    };
    let agent = json!({ "name": "a", "origin": null, "remit": {}, "maxRequests": null });
    let start = json!({ "type": "started", "call": "op1", "agent": agent, "label": Label::own() });
    assert!(annotate(start).unwrap_err().to_string().contains("only the broker starts a thread"));
    annotate(json!({ "type": "ended" })).unwrap();
}
