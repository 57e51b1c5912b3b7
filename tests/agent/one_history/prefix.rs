//! Each request starts with the one before it, so that a provider's cache keeps hitting.

use crate::harness::*;

/// A request's bytes, less the markers that say how far to cache, which are meant to move.
fn bytes(request: &Request) -> String {
    let marker = r#""cache_control":{"type":"ephemeral"}"#;
    request.body.replace(&format!("{marker},"), "").replace(&format!(",{marker}"), "")
}

/// Whether `next` is `earlier` with more put in at one place, which is the end of its messages.
fn extends(earlier: &Request, next: &Request) -> bool {
    let (earlier, next) = (bytes(earlier), bytes(next));
    let members: std::collections::HashMap<&str, &serde_json::value::RawValue> =
        serde_json::from_str(&earlier).unwrap();
    let list = members.get("messages").or(members.get("input")).unwrap().get();
    let (before, after) = earlier.split_once(list).unwrap();
    next.starts_with(&format!("{before}{}", &list[..list.len() - 1])) && next.ends_with(after)
}

#[test]
fn the_prefix_holds_across_turns_resume_and_changes_of_authority() {
    for wire in Wire::ALL {
        let mut world = World::new();
        world.wire = wire;
        world.write("../extra/file", "");
        world.turn(ASSISTED, [read("README.md"), write("new", "x")]).exits(0);
        let changes: [&[&str]; 6] = [
            &[],
            &["--mode", "plan"],
            &["--mode", "build"],
            &["--vouch", "true", "--add-dir", "../extra"],
            &["--profile", "manual", "--grant", "read:../notes"],
            &["--no-trust"],
        ];
        for flags in changes {
            world.turn(&[&["--continue"], flags].concat(), [list(".")]).exits(0);
        }
        let requests = world.model.requests();
        for (index, pair) in requests.windows(2).enumerate() {
            assert!(extends(&pair[0], &pair[1]), "{wire:?}, after request {index}");
        }
        // The model still hears of each change, once.
        requests[4].body.lacks("Plan mode");
        requests[5].body.has("Plan mode");
        let last = &requests.last().unwrap().body;
        last.has("Build mode").has("exactly so: true").has("Also within reach");
        assert_eq!(last.matches("Plan mode").count(), 1);
        assert_eq!(world.view("context")["cachedPrefixChange"], Value::Null);
    }
}
