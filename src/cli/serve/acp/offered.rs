//! The MCP servers and directories that an editor names as it opens a session.

use std::collections::BTreeMap;
use std::path::PathBuf;

use agent_client_protocol_schema::v1::{McpServer, McpServerStdio};
use serde_json::{Map, Value, json};
use vouchsafe_common::text::{clip, some_of};

use super::thread::Thread;

/// The protocol has no field for a server's grants, and every editor lets a person set a variable.
const GRANTS: &str = "VOUCHSAFE_GRANTS";

pub fn take(thread: &mut Thread, servers: &[McpServer], directories: &[PathBuf]) {
    let mut local = Map::new();
    let mut remote = Vec::new();
    for server in servers {
        match server {
            McpServer::Stdio(it) => _ = local.insert(it.name.replace(' ', "-"), definition(it)),
            other => remote.push(clip(json!(other)["name"].as_str().unwrap_or("?"), 64)),
        }
    }
    if !local.is_empty() {
        thread.offer_servers(json!({ "mcpServers": local }).to_string());
    }
    if let Some(names) = some_of(remote.into_iter()) {
        thread.warn(format!(
            "The editor's remote MCP servers are left out: {names}. Add them to vouchsafe's mcp.json."
        ));
    }
    if !directories.is_empty() {
        thread.warn("The editor's other directories are out of reach; --add-dir adds one.".into());
    }
}

fn definition(server: &McpServerStdio) -> Value {
    let mut env = BTreeMap::from_iter(server.env.iter().map(|it| (&*it.name, &*it.value)));
    let grants = env.remove(GRANTS).unwrap_or_default().split(',').map(str::trim);
    let grants = Vec::from_iter(grants.filter(|it| !it.is_empty()));
    let command = server.command.to_string_lossy();
    json!({"command": command, "args": server.args, "env": env, "grants": grants})
}
