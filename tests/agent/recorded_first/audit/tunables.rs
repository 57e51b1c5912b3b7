//! `/tunables`.

use crate::harness::*;

#[test]
fn each_setting_has_its_value_default_and_source_and_a_file_is_only_previewed() {
    let world = World::new();
    let stored = "max_turns = 7\n[providers.team]\nbase_url = \"https://gateway.invalid/v1\"\n\
        headers = { x-team = \"made-up-header-5521\" }\n";
    let config = world.write(world.state.join("config.toml"), stored);
    world.write("next.toml", "\u{feff}bell = false\r\n");
    world.write("rules.toml", "max_profile = \"assisted\"\n");
    world.write("typo.toml", "bel = false\n");
    let terminal = world.terminal(&["--trust", "--policy", "strict"], []);
    terminal.enter("/tunables MAX-turns").shows("max_turns = 7 (config.toml)").shows("default 200");
    terminal.text().lacks("bell =");
    terminal.enter("/tunables flag").shows("model = scripted (flag)");
    terminal
        .enter("/tunables quarantine")
        .shows("policy.untrusted = quarantine (preset policy strict)");
    terminal.enter("/tunables team").shows("providers.team.headers = set, and not shown");
    terminal
        .enter("/tunables load next.toml")
        .shows("bell = false")
        .shows("max_turns = 200 (default)");
    terminal.enter("/tunables load rules.toml").shows("policy.max_profile = assisted");
    terminal.enter("/tunables load typo.toml").shows("As policy:");
    terminal.enter("/tunables bell").shows("bell = true (default)").text().lacks("5521");
    assert!(world.read(config) == stored && !world.state.join("policy.toml").exists());
}
