//! The network under quarantine.

use super::*;
use crate::untrusted_text::quarantine::{quarantined, under};

#[test]
fn neither_a_page_nor_the_host_that_a_redirect_names_reaches_the_model() {
    let (world, _upstream) = behind_a_proxy(quarantined(World::new()));
    // Encoded, so that the model's own call does not hold the name.
    let script = [fetch("http://docs.invalid/to/http://%70lanted.invalid/")];
    world.turn(&under(FULL_ACCESS), script.clone()).results[0].has("Quarantined as op1.1");
    world.model.heard().lacks("planted").lacks("served");
    world.turn(FULL_ACCESS, script).results[0].has("planted").has("served");
}

#[test]
fn a_command_with_untrusted_text_in_view_reaches_no_host_on_blanket_permission() {
    let (world, upstream) = behind_a_proxy(quarantined(World::new()));
    let script = [client("get http://docs.invalid/")];
    let flags = under(&["--no-trust", "--profile", "full-access"]);
    world.turn(&flags, script.clone()).exits(3).results[0].has("Rule `untrusted-input` applied");
    assert_eq!(upstream.heard(), "");
    world.turn(&granted(&flags, "net:docs.invalid"), script).exits(0);
    upstream.heard().has("docs.invalid");
}
