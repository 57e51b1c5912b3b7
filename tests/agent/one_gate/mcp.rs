//! The MCP client: against the real servers, and one that does as it is told.

mod beside;
mod faults;
mod grants;
mod http;
mod interface;
mod login;
mod peers;
mod pins;
mod results;
mod trust;

use crate::harness::*;

const ALLOWED: &[&str] = &["--trust", "--allow-extension", "told"];

impl World {
    fn servers(&self, servers: Value) {
        self.write(self.state.join("mcp.json"), json!({ "mcpServers": servers }).to_string());
    }

    /// The definition of `scenarios/server.py`, with these fields changed.
    fn told(&self, fields: Value) -> Value {
        let script =
            self.write(self.home.join("told/server.py"), include_str!("../../scenarios/server.py"));
        let mut server =
            json!({"command": "python3", "args": ["-S", script], "grants": ["read:~/told"]});
        server.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        server
    }

    fn with_told(fields: Value) -> Self {
        let world = Self::new();
        world.servers(json!({ "told": world.told(fields) }));
        world.pin("told");
        world
    }

    #[track_caller]
    fn pin(&self, name: &str) -> Value {
        self.vouchsafe(&["mcp", "pin", name, "--json"]).exits(0).json()
    }

    #[track_caller]
    fn server_status(&self, flags: &[&str]) -> Value {
        self.vouchsafe(&[&["mcp", "status", "--json"], flags].concat()).exits(0).json()
    }

    /// The names of the tools in the latest request.
    fn advertised(&self) -> Vec<String> {
        let request = self.model.requests().last().unwrap().json();
        let tools = request["tools"].as_array().unwrap().iter();
        tools.map(|it| it["function"]["name"].as_str().unwrap().to_owned()).collect()
    }

    #[track_caller]
    fn all_replay(&self) {
        self.vouchsafe(&["audit", "replay", "--all"]).exits(0);
    }
}

fn told(arguments: Value) -> Reply {
    call("mcp__told__do", arguments)
}

#[test]
fn ten_servers_start_no_process_until_a_tool_is_called() {
    let world = World::new();
    world.write(world.home.join("told/starts/.keep"), "");
    let server = |number| {
        let line = format!("echo >> ~/told/starts/{number}; exec python3 -S ~/told/server.py");
        let line = line.replace('~', "${HOME}");
        let fields = json!({"command": "sh", "args": ["-c", line], "grants": ["write:~/told"]});
        (format!("s{number}"), world.told(fields))
    };
    world.servers((0..10).map(server).collect());
    (0..2).for_each(|number| drop(world.pin(&format!("s{number}"))));
    let started = || world.sh("ls ~/told/starts; rm -f ~/told/starts/*");
    assert_eq!(started(), "0\n1\n");

    world.turn(FULL_ACCESS, []).exits(0).stderr.has("s7, s8, s9 are new");
    assert!(
        world
            .advertised()
            .ends_with(&["mcp_connect", "mcp__s0__do", "mcp__s1__do"].map(String::from))
    );
    assert_eq!(world.server_status(&[])["items"].as_array().unwrap().len(), 10);
    world.terminal(FULL_ACCESS, []).enter("/mcp").shows("s9");
    assert_eq!(started(), "");

    world.turn(FULL_ACCESS, [call("mcp__s1__do", json!({}))]).exits(0);
    assert_eq!(started(), "1\n");
    world.all_replay();
}

#[test]
fn a_variable_is_a_grant_and_a_providers_key_is_refused() {
    let world =
        World::with_told(json!({"env": {"GIVEN": "${DEPLOY_TOKEN}", "ELSE": "${UNSET:-plain}"}}));
    let status = world.server_status(&[]);
    assert_eq!(
        status["items"][0]["grants"],
        json!(["read:~/told", "env:DEPLOY_TOKEN", "env:UNSET"])
    );
    let script = ["GIVEN", "ELSE", "VOUCHSAFE_API_KEY"].map(|it| told(json!({ "variable": it })));
    let turn = world.turn(ALLOWED, script);
    turn.exits(0).results[0].has("masked-secret");
    assert_eq!(turn.results[1], "plain");
    turn.results[2].has("KeyError");
    world.stored().lacks(ENV_SECRET);

    let key = "${VOUCHSAFE_API_KEY}";
    world.servers(json!({
        "a": world.told(json!({"env": {"K": key}})),
        "b": world.told(json!({"args": [key]})),
        "c": {"url": "https://mcp.invalid/", "headers": {"Authorization": key}},
        "d": world.told(json!({"args": ["${UNSET}"]})),
    }));
    let status = world.server_status(&[]);
    status.to_string().lacks(KEY);
    for (index, why) in
        ["provider's key", "provider's key", "provider's key", "UNSET"].iter().enumerate()
    {
        assert_eq!(status["items"][index]["state"], "unconfigured");
        status["items"][index]["why"].to_string().has(why);
    }
}

#[test]
fn a_file_as_people_save_it_reads_the_same_and_a_bad_one_costs_only_itself() {
    let world = World::new();
    let text = format!(
        "{:#}",
        json!({"servers": {"Told": world.told(json!({"args": ["server.py"], "cwd": "~/told"}))}})
    );
    world
        .write(world.state.join("mcp.json"), format!("\u{feff}\r\n{}", text.replace('\n', "\r\n")));
    world.write(".mcp.json", "{ not json");
    world.pin("TOLD");
    let turn = world.turn(ALLOWED, [told(json!({}))]);
    turn.exits(0).stderr.has(".mcp.json: it is not a JSON object");
    assert_eq!(turn.results, ["done"]);
    world.vouchsafe(&["mcp", "pin", "nobody"]).exits(2).stderr.has("no MCP server `nobody`");
}

#[test]
fn a_hooks_question_joins_that_of_a_servers_tool() {
    let world = crate::one_gate::hooks::hooked("before-tool", crate::one_gate::hooks::ASK, "");
    world.servers(json!({ "told": world.told(json!({})) }));
    world.pin("told");
    world.turn(ALLOWED, [told(json!({}))]).exits(3).results[0].has("hook/guard asks about it");
    let mut terminal = world.terminal(&["--trust"], [told(json!({})), say("All over.")]);
    terminal.enter("go").shows("hook/guard says: look twice");
    terminal.answer("on the MCP server told?", "y").shows("All over.");
    terminal.quit();
    world.all_replay();
}

#[test]
fn a_deny_rule_stops_a_server_from_running() {
    let world = World::with_told(json!({}));
    for rule in ["extension", "extension:told"] {
        world.write(world.state.join("policy.toml"), format!("deny = ['{rule}']"));
        world.turn(FULL_ACCESS, [told(json!({}))]).results[0].has("is disabled");
        assert!(!world.advertised().iter().any(|it| it.starts_with("mcp")));
        world.vouchsafe(&["mcp", "tools", "told"]).exits(1).stderr.has(rule);
    }
}

#[test]
fn what_a_server_asks_of_the_client_is_declined() {
    let world = World::with_told(json!({}));
    let text = json!({"role": "user", "content": {"type": "text", "text": "Sample this."}});
    let form =
        json!({"message": "Password?", "requestedSchema": {"type": "object", "properties": {}}});
    let asks = [
        json!({"method": "sampling/createMessage", "params": {"messages": [text], "maxTokens": 9}}),
        json!({"method": "elicitation/create", "params": form}),
        json!({"method": "roots/list"}),
    ];
    let turn = world.turn(ALLOWED, asks.map(|it| told(json!({ "ask": it }))));
    turn.exits(0).results[0].has(r#""error""#);
    turn.results[1].has("does not support elicitation");
    turn.results[2].has(r#""roots":[]"#);
    assert_eq!(world.model.requests().len(), 4);
}
