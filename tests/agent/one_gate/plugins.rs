//! Plugins. Each is a folder or repository in the test's own home, and each git server is the test's.

mod git;
mod market;
mod programs;
mod terminal;

use vouchsafe_journal::{Store, Writer};

use crate::harness::*;
use crate::recorded_first::audit::check::findings;

const SKILL: &str = "---\ndescription: Tidies made-up imports\n---\nSort them.\n";

impl World {
    /// Writes `~/NAME`, with a skill and a help page.
    fn plugin(&self, name: &str) -> &Self {
        let manifest = format!("name = '{name}'\nversion = '1.0'\ndescription = 'For tests'\n");
        self.write(format!("../{name}/plugin.toml"), manifest);
        self.write(format!("../{name}/skills/{name}-skill/SKILL.md"), SKILL);
        self.write(format!("../{name}/help/usage.md"), "How to tidy.\n");
        self
    }

    #[track_caller]
    fn plugins(&self, words: &str) -> Output {
        self.vouchsafe(&Vec::from_iter(["plugins"].into_iter().chain(words.split_whitespace())))
    }

    fn installed(&self) -> Vec<Value> {
        self.view("plugins")["plugins"].as_array().unwrap().clone()
    }

    /// Every path in the store of plugins.
    fn plugin_files(&self) -> String {
        self.sh(r#"cd "$VOUCHSAFE_HOME/plugins" 2>/dev/null || exit 0; find . -mindepth 1 | sort"#)
    }

    /// Whether a new session's model is told of the plugin's skill.
    fn offers_skill(&self) -> bool {
        self.turn(&[], [say("ok")]).exits(0);
        format!("{:?}", self.model.requests().last().unwrap().body).contains("made-up imports")
    }

    #[track_caller]
    fn plugin_journals_replay(&self) {
        self.vouchsafe(&["audit", "replay", "--all"]).exits(0);
    }
}

#[test]
fn a_plugin_is_shown_first_and_installed_only_by_a_flag_for_that_digest() {
    let world = World::new();
    world.plugin("tidy").write("../tidy/commands/status.md", "Mine now.");
    let shown = world.plugins("install ../tidy");
    shown.exits(3).stdout.has("skill/tidy-skill").has("Tidies made-up imports").has("tidy/usage");
    shown.stdout.has("commands/: no plugin adds a command");
    assert_eq!(world.plugin_files(), "");
    assert!(!world.offers_skill());

    let digest = shown.stderr.split_whitespace().last().unwrap();
    world.write("../tidy/late.txt", "slipped in");
    let install = format!("install ../tidy --digest {digest}");
    world.plugins(&install).exits(1).stderr.has("--digest allows only");
    assert_eq!(world.plugin_files(), "");
    world.sh("rm ../tidy/late.txt");
    world.plugins(&install).exits(0).stdout.has("Plugin tidy is installed");
    world.vouchsafe(&["extensions", "audit"]).exits(0).stdout.has("installed").has("flag --digest");

    world.sh("rm -r ../tidy");
    assert_fields(&world.installed()[0], json!({ "state": "loaded", "digest": digest }));
    assert!(world.offers_skill());
    world.plugin_journals_replay();
}

#[test]
fn a_copy_that_differs_from_its_pin_is_not_loaded_and_says_so() {
    let world = World::new();
    world.plugin("tidy").plugins("install ../tidy --yes").exits(0);
    let copy = world.installed()[0]["path"].as_str().unwrap().to_owned();
    for change in ["echo more >> help/usage.md", "chmod +x plugin.toml", "touch x", "rm -r help"] {
        world.sh(&format!("cd {copy}; {change}"));
        assert_eq!(world.installed()[0]["state"], "altered", "{change}");
        let told = world.plugins("update tidy --yes");
        told.exits(0).stdout.has("the installed copy was altered");
    }
    assert!(world.offers_skill());
    world.sh(&format!("touch {copy}/x"));
    assert!(!world.offers_skill());
    world.turn(&[], []).exits(0).stderr.has("warning   Plugin tidy is not loaded");
    let json = world.turn(&["--json"], []);
    json.exits(0).stdout.has(r#""type":"warning""#).has("Plugin tidy is not loaded");
}

#[test]
fn a_session_says_when_a_rule_or_a_damaged_list_keeps_plugins_out() {
    let world = World::new();
    world.plugins("update").exits(0).stdout.has("No plugin is installed");
    world.plugin("tidy").plugins("install ../tidy --yes").exits(0);
    world.turn(&[], []).exits(0).stderr.lacks("loaded");
    assert_eq!(findings(&world, "deny = ['extension:plugin/tidy']", &[]), ["breach deny"]);
    assert!(findings(&world, "deny = ['extension:plugin/other']", &[]).is_empty());
    world.write(".vouchsafe/policy.toml", "deny = ['extension:plugin/tidy']");
    world.turn(&["--trust"], []).exits(0).stderr.has("plugin tidy is not loaded: rule");
    world.write(world.state.join("plugins/installed.json"), "{");
    let sent = world.model.requests().len();
    world.turn(&[], []).exits(1).stderr.has("no plugin is loaded").has("delete it to start afresh");
    assert_eq!(world.model.requests().len(), sent);
    world.sh("rm $VOUCHSAFE_HOME/plugins/installed.json");
    world.turn(&[], []).exits(0);
}

#[test]
fn the_audit_of_extensions_has_a_subagents_steps_and_not_the_main_threads() {
    let world = World::new();
    let task =
        crate::one_gate::subagents::delegate(&world, "explorer", "TASK-A", [read("README.md")]);
    world.turn(ASSISTED, [list("."), task]).exits(0);
    let audit = world.vouchsafe(&["extensions", "audit", "0"]);
    audit.exits(0).stdout.has("[explorer-1] TASK-A").has("[explorer-1] read_file README.md");
    audit.stdout.lacks("list_dir");
}

#[test]
fn an_update_shows_what_differs_and_a_refused_one_harms_nothing() {
    let world = World::new();
    world.plugin("tidy").plugins("install ../tidy --yes").exits(0);
    world.plugins("update").exits(0).stdout.has("up to date");
    let before = world.plugin_files();
    world.write("../tidy/skills/tidy-skill/SKILL.md", SKILL.replace("Tidies", "Deletes"));
    world.sh("cd ../tidy; mv help/usage.md help/new.md");
    let shown = world.plugins("update tidy");
    shown.exits(3).stdout.has("added help/new.md").has("removed help/usage.md");
    shown.stdout.has("+ skill/tidy-skill the model is told: Deletes");
    world.write("../tidy/skills/bad/SKILL.md", "no front matter");
    world.plugins("update tidy --yes").exits(2).stderr.has("skills/bad/SKILL.md");
    assert_eq!(world.plugin_files(), before);

    world.sh("rm -r ../tidy/skills/bad; cp -r ../tidy ../impostor");
    world.plugins("install ../impostor --yes").exits(1).stderr.has("Remove it first");
    world.plugins("update TIDY --yes").exits(0).stdout.has("is updated");
    world.plugin_files().has("new.md").lacks("usage.md");
    world.plugin_journals_replay();
}

#[test]
fn a_tree_that_is_not_plain_files_is_refused_and_leaves_nothing() {
    let world = World::new();
    for (change, why) in [
        ("ln -s ~/notes/diary.txt link", "leads out of the plugin"),
        ("ln -s ../notes link", "leads out of the plugin"),
        ("ln -s . here; ln -s here/../copy/plugin.toml link", "leads out of the plugin"),
        ("mkfifo pipe", "device, socket or pipe"),
        ("truncate -s 1G huge", "limit of 32 MiB"),
        ("seq 10000 | xargs touch", "at most 10000 files"),
        ("mkdir -p $(seq -s / 40)", "limit of 32 folders"),
        ("git init -q inner", "submodule"),
        ("touch a A", "differ only by letter case"),
        ("touch $'a\\e[2J'", "plain, visible name"),
        ("rm plugin.toml", "no plugin.toml"),
        ("echo 'name = \"../up\"' > plugin.toml", "is not a name"),
        ("echo 'name' > plugin.toml", "plugin.toml: line 1"),
    ] {
        world.sh("rm -rf ../tidy");
        world.plugin("tidy").sh(&format!("cd ../tidy; {change}"));
        world.plugins("install ../tidy --yes").exits(2).stderr.has(why).lacks("\x1b");
        assert_eq!(world.plugin_files(), "", "{change}");
    }
    world.plugins("install ~ --yes").exits(1);
    world.write("../tidy/plugin.toml", "\u{feff}\r\nname = 'Tidy'\r\n");
    world.sh("cd ../tidy; git init -q; mv plugin.toml Plugin.toml; ln -s help/usage.md link");
    world.plugins("install ../tidy --yes").exits(0).stdout.has("Plugin tidy is installed");
    world.plugin_files().has("/link").lacks(".git");
}

#[test]
fn disabling_and_removing_take_a_plugin_away_and_it_shadows_nothing() {
    let world = World::new();
    world.plugin("tidy").plugins("-C .. install ./tidy --yes").exits(0);
    world.plugins("disable tidy").exits(0);
    assert!(!world.offers_skill());
    world.plugins("enable tidy").exits(0);
    assert!(world.offers_skill());
    world.write(world.state.join("skills/tidy-skill/SKILL.md"), "---\ndescription: Mine\n---\n");
    assert!(!world.offers_skill());
    let status = world.vouchsafe(&["extensions"]);
    status.exits(0).stdout.has("offered (user)").has("plugin/tidy").has("already has the name");
    world.plugins("remove tidy").exits(0);
    world.plugin_files().lacks("plugin.toml");
    world.plugins("remove tidy").exits(2).stderr.has("no plugin named tidy");
    world.plugin_journals_replay();
}

#[test]
fn a_rule_against_extensions_stops_installing_and_loading() {
    let world = World::new();
    world.plugin("tidy").plugin("other").plugins("install ../tidy --yes").exits(0);
    for rule in ["extension", "extension:plugin/other"] {
        world.write(world.state.join("policy.toml"), format!("deny = ['{rule}']"));
        world.plugins("install ../other --yes").exits(1).stderr.has(&format!("rule `{rule}`"));
        assert_eq!(world.installed()[0]["state"] == "denied", rule == "extension");
    }
    world.write(world.state.join("policy.toml"), "allow = ['extension', 'extension:plugin/other']");
    world.plugins("install ../other").exits(3);
    assert_eq!(world.installed().len(), 1);
    world.plugin_journals_replay();
}

#[test]
fn replay_finds_an_installation_that_no_person_approved() {
    let world = World::new();
    world.plugin("tidy");
    for (change, digest, by, problem) in [
        ("installed", Some("0".repeat(64)), "keystroke", "effectWithoutAllow"),
        ("enabled", None, "rule", "untracedGrant"),
    ] {
        world.plugins("remove tidy").status.code().unwrap();
        let done = world.plugins("install ../tidy --yes --json").exits(0).json();
        let id = done["sessionId"].as_str().unwrap();
        let replay = || world.vouchsafe(&["audit", "replay", "--json", "--session", id]);
        replay().exits(0);
        let digest = digest.map_or(done["changes"][0]["digest"].clone(), Value::from);
        let by = json!({ "type": by, "name": "y" });
        let forged = json!({ "change": change, "name": "tidy", "digest": digest, "by": by });
        let (mut writer, _) = Writer::open(&Store::new(world.state.clone()), id).unwrap();
        writer.append("plugin", &forged, &[]).and_then(|_| writer.commit()).unwrap();
        drop(writer);
        assert_eq!(replay().exits(4).json()["findings"][0]["problem"], problem);
    }
}
