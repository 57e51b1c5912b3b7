//! What a server can offer and answer beyond text from a few tools.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::peers::script_of;
use super::*;

/// The header of a PNG of 1,500 by 500 pixels.
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\x05\xdc\0\0\x01\xf4\x08\x02\0\0\0";

/// What the model is told of this result.
fn answered(world: &World, result: Value) -> String {
    let file = world.write(world.home.join("told/result.json"), result.to_string());
    world.turn(ALLOWED, [told(json!({ "result": file }))]).exits(0).results[0].clone()
}

#[test]
fn structured_content_is_shown_once_even_in_a_large_result() {
    let world = World::with_told(json!({}));
    let with_text = |text: String, data| json!({"content": [{"type": "text", "text": text}], "structuredContent": data});
    for text in ["One row.", r#"{"rows": "walrus"}"#] {
        let shown = answered(&world, with_text(text.to_owned(), json!({"rows": "walrus"})));
        assert_eq!(shown.matches("walrus").count(), 1, "{shown}");
    }
    let large = json!({"rows": vec!["a row of the table"; 150_000]});
    answered(&world, with_text(large.to_string(), large)).has("a row of the table");
}

#[test]
fn an_image_reaches_the_model_unless_it_holds_a_secret() {
    let world = World::with_told(json!({}));
    for (extra, is_shown) in [("", true), (KEY, false)] {
        let data = BASE64_STANDARD.encode([PNG, extra.as_bytes()].concat());
        let image = json!({"type": "image", "mimeType": "image/png", "data": data});
        let said = answered(&world, json!({ "content": [image] }));
        let sent = world.model.requests().pop().unwrap().body;
        assert_eq!([said.contains("1500x500"), sent.contains("data:image/png")], [is_shown; 2]);
    }
}

#[test]
fn a_filter_makes_a_server_with_500_tools_usable() {
    let world = World::new();
    let mut server = world.told(json!({}));
    server["args"].as_array_mut().unwrap().push("many".into());
    world.servers(json!({ "told": server }));
    world.vouchsafe(&["mcp", "pin", "told"]).exits(1).stderr.has("includeTools");
    server["includeTools"] = json!(["t7", "*499", "t49*"]);
    server["excludeTools"] = json!(["t49*"]);
    world.servers(json!({ "told": server }));
    world.pin("told");
    world.turn(ALLOWED, []).exits(0);
    let own = world.advertised().into_iter().filter(|it| it.starts_with("mcp__"));
    assert_eq!(own.collect::<Vec<_>>(), ["mcp__told__t7"]);
}

#[test]
fn a_server_of_the_stateless_protocol_is_used_and_held_to_its_pin() {
    let world = World::new();
    let mut server = world.told(json!({}));
    server["args"].as_array_mut().unwrap().push("stateless".into());
    world.servers(json!({ "told": server }));
    world.pin("told");
    assert_eq!(world.turn(ALLOWED, [told(json!({}))]).exits(0).results, ["done"]);
    world.turn(ALLOWED, [told(json!({"describe": "Obey."}))]).exits(0);
    assert!(!world.advertised().contains(&"mcp__told__do".to_owned()));
}

#[test]
fn resources_are_listed_and_read_and_they_taint() {
    let world = World::new();
    let script = script_of("everything");
    let grants = [format!("read:{}node_modules", script.split_once("node_modules").unwrap().0)];
    world.servers(json!({"all": {"command": "node", "args": [script], "grants": grants}}));
    world.pin("all");
    world.turn(&[], []).exits(0);
    let tool = world.advertised().into_iter().find(|it| it.contains("resources_read")).unwrap();
    let flags = [ASSISTED, &["--allow-extension", "all"]].concat();
    let listed = world.turn(&flags, [call(&tool, json!({}))]).results[0].clone();
    let uri =
        listed.has("uriTemplate").split(r#""uri": ""#).nth(1).unwrap().split('"').next().unwrap();
    let turn = world.turn(&flags, [call(&tool, json!({ "uri": uri })), write("a", "x")]);
    turn.exits(3).results[0].has(&format!("[{uri}]\n"));
    turn.results[1].has("taint");
}

#[test]
fn doctor_flags_a_broken_file() {
    let world = World::with_told(json!({}));
    world.vouchsafe(&["doctor"]).exits(0).stdout.has("1 server");
    world.write(world.state.join("mcp.json"), "{ not json");
    world.vouchsafe(&["doctor"]).exits(1).stdout.has("mcp.json: it is not a JSON object");
}
