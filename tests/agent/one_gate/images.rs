//! Images by `@path`.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::harness::*;

/// The header of a PNG of 1,500 by 500 pixels.
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\x05\xdc\0\0\x01\xf4\x08\x02\0\0\0";

fn last(world: &World) -> Request {
    world.model.requests().pop().unwrap()
}

#[test]
fn an_image_is_shown_counted_and_sent_in_each_format_after_a_resume() {
    let mut world = World::new();
    world.write("shot.txt", PNG);
    let mut terminal = world.terminal(ASSISTED, []);
    terminal.enter("See @shot.txt now").shows("PNG image, 1500x500, 1 KiB").shows("Done.").idles();
    terminal.quit();
    world.sh("rm shot.txt");
    let context = world.view("context");
    let contributors = context["contributors"].as_array().unwrap();
    let image = contributors.iter().find(|it| it["role"] == "image").unwrap();
    assert_fields(image, json!({ "tokens": 1000, "bytes": PNG.len(), "inclusion": "whole" }));
    image["provenance"].as_str().unwrap().has("shot.txt");

    let data = BASE64_STANDARD.encode(PNG);
    let url = format!("data:image/png;base64,{data}");
    let source = json!({ "type": "base64", "media_type": "image/png", "data": data });
    for (wire, place, expected) in [
        (Wire::Chat, "/messages/1/content/0/image_url/url", json!(url)),
        (Wire::Messages, "/messages/0/content/0/source", source),
        (Wire::Responses, "/input/0/content/0/image_url", json!(url)),
    ] {
        world.wire = wire;
        world.turn(&["--continue"], []).exits(0);
        assert_eq!(last(&world).json().pointer(place), Some(&expected));
    }
    world.vouchsafe(&["audit", "verify"]).exits(0);
}

#[test]
fn a_model_that_takes_no_images_goes_on_without_them_and_the_history_keeps_them() {
    let data = BASE64_STANDARD.encode(PNG);
    for (status, message) in
        [(400, "content must be a string"), (500, "image input is not supported")]
    {
        let world = World::new();
        world.write("shot.png", PNG);
        let refusal = Reply::Raw(status, json!({ "error": { "message": message } }).to_string());
        let mut terminal = world.terminal(ASSISTED, [refusal]);
        terminal.enter("See @shot.png now").shows("did not take").shows("Done.").idles();
        terminal.enter("Go on").shows_times("Done.", 2).idles();
        terminal.quit();
        last(&world).body.has("shot.png").has("could not be sent");
        world.turn(&["--continue"], []).exits(0);
        let sent: Vec<_> =
            world.model.requests().iter().map(|it| it.body.contains(&data)).collect();
        assert_eq!(sent, [true, false, false, true]);
    }
}

#[test]
fn an_image_that_is_damaged_too_large_or_holds_a_key_is_not_attached() {
    let world = World::new();
    world.write("cut.png", &PNG[..14]);
    world.write("big.png", [PNG, &vec![0; 5 << 20]].concat());
    world.write("key.png", [PNG, KEY.as_bytes()].concat());
    let terminal = world.terminal(ASSISTED, []);
    terminal.enter("See @cut.png @big.png @key.png now");
    terminal.shows("header is damaged").shows("5 MiB").shows("holds a secret").shows("Done.");
    world.model.heard().lacks("base64");
    terminal.idles();
    assert!(!world.sh(&format!("grep -rlF {KEY} \"$VOUCHSAFE_HOME\" || true")).contains('/'));
}
