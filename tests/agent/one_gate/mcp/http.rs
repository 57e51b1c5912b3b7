//! Servers that run elsewhere.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

use super::peers::{script_of, use_everything};
use super::*;

/// Keeps the server on loopback, at a port of the kernel's choosing.
const ON_LOOPBACK: &str = "
const { Server } = require('net'), listen = Server.prototype.listen;
Server.prototype.listen = function () {
  return listen.call(this, 0, '127.0.0.1', () => require('fs').writeFileSync('../port', `${this.address().port}\\n`));
};";

/// Gives every request this answer, and passes on what it heard.
fn listener(answer: String) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, (tell, heard)) =
        (format!("http://{}/mcp", listener.local_addr().unwrap()), channel());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten().take(8) {
            let mut request = vec![0; 8192];
            let length = stream.read(&mut request).unwrap_or_default();
            let _ = tell.send(String::from_utf8_lossy(&request[..length]).into_owned());
            let _ = write!(stream, "HTTP/1.1 {answer}\r\ncontent-length: 0\r\n\r\n");
            let _ = stream.read_to_end(&mut request);
        }
    });
    (url, heard)
}

#[test]
fn server_everything_works_over_streamable_http() {
    let world = World::new();
    let preload = world.write("../loopback.cjs", ON_LOOPBACK);
    let mut node = world.command("node");
    let _server = Process::start(
        node.arg("-r").arg(preload).arg(script_of("everything")).arg("streamableHttp"),
    );
    eventually("it listens", || world.has("../port") && world.read("../port").ends_with('\n'));
    let host = format!("127.0.0.1:{}", world.read("../port").trim());
    world.servers(json!({"all": {"type": "http", "url": format!("http://{host}/mcp")}}));
    world.pin("all");
    use_everything(&world, &[]);
    world.view("activity").to_string().has(&format!("connects to {host}"));
}

#[test]
fn a_redirect_is_not_followed_and_headers_go_only_to_the_named_host() {
    let world = World::new();
    let (elsewhere, overheard) = listener("404 Not Found".to_owned());
    let (url, heard) = listener(format!("307 Temporary Redirect\r\nlocation: {elsewhere}"));
    world.servers(
        json!({"far": {"url": url, "headers": {"Authorization": "Bearer ${DEPLOY_TOKEN}"}}}),
    );
    world.vouchsafe(&["mcp", "pin", "far"]).exits(1).stderr.has("307").lacks(ENV_SECRET);
    heard.try_recv().unwrap().has(&format!("Bearer {ENV_SECRET}"));
    assert!(overheard.try_recv().is_err());
    world.stored().lacks(ENV_SECRET);
    world.all_replay();
}

#[test]
fn a_policys_hosts_and_a_providers_key_stop_a_connection() {
    let world = World::new();
    let (url, heard) = listener("401 Unauthorized\r\nwww-authenticate: Bearer".to_owned());
    let refusal = || world.vouchsafe(&["mcp", "pin", "far"]).exits(1).stderr.clone();
    world.servers(json!({"far": {"url": url, "headers": {"x-key": KEY}}}));
    refusal().has("provider's key");
    world.servers(json!({"far": {"url": url}}));
    for policy in ["hosts = ['example.com']", "deny = ['net']"] {
        world.write(world.state.join("policy.toml"), policy);
        refusal().has("rule `");
    }
    assert!(heard.try_recv().is_err());
    world.write(world.state.join("policy.toml"), "");
    refusal().has("wants a login");
    heard.try_recv().unwrap().has("POST /mcp");
}

#[test]
fn a_name_that_leads_to_a_local_address_needs_that_address_granted() {
    let world = World::new();
    let (url, heard) = listener("404 Not Found".to_owned());
    // Such a name is settled without a lookup.
    let url = url.replace("127.0.0.1", "tools.localhost");
    world.servers(json!({"far": {"url": url}}));
    world.vouchsafe(&["mcp", "pin", "far"]).exits(1).stderr.has("local-address");
    assert!(heard.try_recv().is_err());
    world.servers(json!({"far": {"url": url, "grants": ["net:127.0.0.1"]}}));
    world.vouchsafe(&["mcp", "pin", "far"]).exits(1).stderr.has("404");
    heard.try_recv().unwrap();
}
