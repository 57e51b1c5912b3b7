//! `-p --output-schema`.

use crate::harness::*;

const SCHEMA: &str = "\u{feff}{\"type\": \"object\", \"required\": [\"n\"],\r\n\"properties\": {\"n\": {\"type\": \"integer\"}}}";
const FLAGS: &[&str] = &["--output-schema", "schema.json"];

#[test]
fn the_answer_fits_the_schema_or_the_run_fails() {
    let world = World::new();
    world.write("schema.json", SCHEMA);
    let mended =
        world.turn(FLAGS, [say("Three."), say(r#"{"n": "3"}"#), say("```json\n{\"n\": 3}\n```")]);
    assert_eq!(mended.exits(0).stdout, "{\"n\":3}\n");
    world.model.heard().has("it is not JSON").has("/n");

    let failed = world.turn(FLAGS, [say("{}"), say("{}"), say("{}"), say(r#"{"n": 1}"#)]);
    failed.exits(1).stderr.has("does not fit the schema").has("required");
    assert_eq!(failed.stdout, "");
}

#[test]
fn a_schema_that_cannot_be_used_is_refused_before_any_request() {
    let world = World::new();
    world.turn(FLAGS, []).exits(2).stderr.has("no such file");
    let remote = json!({"$ref": format!("{}/models", world.model.url())}).to_string();
    for bad in ["{", r#"{"type": "thing"}"#, &remote] {
        world.write("schema.json", bad);
        world.turn(FLAGS, []).exits(2).stderr.has("--output-schema: schema.json");
    }
    assert!(world.model.requests().is_empty());
}
