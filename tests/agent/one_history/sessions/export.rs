//! `/export`.

use pulldown_cmark::{Event, Parser, Tag};

use crate::harness::*;

#[test]
fn an_export_is_inert_markdown_without_secrets() {
    let world = World::new();
    let token = format!("ghp_{}", "a1B2c3D4e5F6".repeat(3));
    world.write("token.txt", &token);
    let markup = "````\n<script>1</script>\n![x](http://example.com/x)\n# Forged\x1b[2J";
    let terminal = world.terminal(FULL_ACCESS, [read(".env"), read("token.txt"), say(markup)]);
    terminal.enter("/permissions sensitive on").enter("Look around.").shows("Forged").idles();
    world.model.heard().has(DOTENV_SECRET).has(&token);
    terminal.enter("/mode plan").enter("/export my notes.md").shows("Exported to");
    let page = world.read("my notes.md");
    page.has("Look around.").has("<script>").has("read_file token.txt").has("masked-secret");
    page.lacks(DOTENV_SECRET).lacks(&token).lacks("\x1b");
    let is_live = |event: Event| {
        matches!(event, Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Image { .. }))
    };
    assert!(!Parser::new(&page).any(is_live));
    assert!(Parser::new(&markup[4..]).any(is_live));
    world.vouchsafe(&["activity"]).exits(0).stdout.has("exported").has("my notes.md");
    assert_eq!(world.view("status")["markedFiles"], json!([]));
}

#[test]
fn an_export_overwrites_nothing_and_follows_no_link() {
    let world = World::new();
    world.sh("ln -s ../notes/new.md dangling.md; ln -s ../notes docs");
    let terminal = world.terminal(&["--trust"], []);
    terminal.enter("/export README.md").shows("exists already");
    terminal
        .enter("/export dangling.md")
        .enter("/export docs/new.md")
        .shows_times("a link leads", 2);
    terminal.enter("/export AGENTS.md").shows("protected path");
    terminal.enter("/export missing/new.md").shows("does not exist");
    terminal.enter(&format!("/export {}/new.md", world.state.display()));
    terminal.shows_times("Nothing was exported", 6);
    assert!(!world.has("../notes/new.md") && !world.has("AGENTS.md"));
    assert_eq!(world.read("README.md"), "A project.\n");
    world.vouchsafe(&["activity"]).exits(0).stdout.lacks("exported");
    terminal.enter("/export ~/notes/new.md").enter("/export").enter("/export");
    terminal.shows_times("Exported to", 3).idles();
    assert!(world.has("../notes/new.md"));
    assert_eq!(world.sh("ls vouchsafe-*.md").lines().count(), 2);
}

#[test]
fn an_export_does_not_make_untrusted_text_trusted() {
    let world = World::new();
    world.write("vendor/note.txt", "From a stranger.");
    let mut terminal = world.terminal(ASSISTED, [read("vendor/note.txt")]);
    terminal.enter("/export clean.md").enter("/untrust vendor").enter("Go.").shows("Done.").idles();
    terminal.enter("/export quoting.md").shows_times("Exported to", 2);
    terminal.quit();
    for (file, tainted) in [("clean.md", false), ("quoting.md", true)] {
        world.turn(ASSISTED, [read(file)]).exits(0);
        assert_eq!(world.view("status")["tainted"], tainted, "{file}");
    }
}
