//! Fetching with git.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};

use crate::harness::*;

/// Serves the repositories in the world's home, and stands in for the machine's proxy.
/// `/to/URL` redirects.
pub struct GitServer {
    pub port: u16,
    heard: Arc<Mutex<String>>,
}

impl GitServer {
    pub fn start(world: &World) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), heard: Arc::default() };
        let (heard, home) = (Arc::clone(&server.heard), world.home.clone());
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|stream| _ = answer(stream, &home, &heard));
        });
        server
    }

    /// Hosts under `.invalid` now lead here.
    pub fn as_proxy(world: &mut World) -> Self {
        let server = Self::start(world);
        world.env.insert("http_proxy", format!("http://127.0.0.1:{}", server.port));
        server
    }

    pub fn heard(&self) -> String {
        self.heard.lock().unwrap().clone()
    }
}

fn answer(stream: TcpStream, home: &std::path::Path, heard: &Mutex<String>) -> Option<()> {
    let mut reader = BufReader::new(&stream);
    let lines = reader.by_ref().lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|it| !it.is_empty()).collect();
    let header = |name: &str| {
        let mut pairs = head.iter().filter_map(|it| it.split_once(": "));
        pairs.find(|it| it.0.eq_ignore_ascii_case(name)).map_or("", |it| it.1)
    };
    let [method, target, _] = head.first()?.split(' ').collect::<Vec<_>>()[..] else { return None };
    *heard.lock().unwrap() += &format!("{}\n", header("host"));
    if let Some((_, to)) = target.split_once("/to/") {
        let moved = format!("HTTP/1.1 302 Found\r\nlocation: {to}\r\nconnection: close\r\n\r\n");
        return (&stream).write_all(moved.as_bytes()).ok();
    }
    let target = target.trim_start_matches(&format!("http://{}", header("host")));
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let mut body = vec![0; header("content-length").parse().unwrap_or(0)];
    reader.read_exact(&mut body).ok()?;
    let mut git = Command::new("git");
    git.arg("http-backend").env("GIT_PROJECT_ROOT", home).env("GIT_HTTP_EXPORT_ALL", "1");
    git.envs([("REQUEST_METHOD", method), ("PATH_INFO", path), ("QUERY_STRING", query)]);
    git.envs([("CONTENT_TYPE", header("content-type")), ("GIT_PROTOCOL", header("git-protocol"))]);
    let mut git = git.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().ok()?;
    let fed = git.stdin.take()?.write_all(&body);
    let reply = fed.and(git.wait_with_output()).ok()?.stdout;
    let status = if reply.starts_with(b"Status: 404") { "404 Not Found" } else { "200 OK" };
    write!(&stream, "HTTP/1.1 {status}\r\nconnection: close\r\n").ok()?;
    (&stream).write_all(&reply).ok()
}

impl World {
    pub(super) fn commit(&self, folder: &str) -> &Self {
        self.sh(&format!("cd ~/{folder}; git init -qb main; git add -A; git commit -qm change"));
        self
    }
}

#[test]
fn a_repository_gives_the_same_digest_as_its_folder_at_any_ref_and_subfolder() {
    as_each_user(|world| {
        world.plugin("tidy").sh("cd ~/tidy; echo run > run; chmod +x run; ln -s run 'é link'");
        let digest = |source: &str| {
            let shown = world.plugins(&format!("install {source} --json"));
            shown.exits(3).json()["reviews"][0]["digest"].as_str().unwrap().to_owned()
        };
        let first = digest("../tidy");
        world.sh("mkdir -p ~/all/in; cp -a ~/tidy ~/all/in; echo other > ~/all/other");
        world.commit("all").sh("cd ~/all; git tag v1; echo more > in/tidy/more");
        world.commit("all");
        let url = format!("file://{}/all", world.home.display());
        assert_eq!(digest(&format!("{url}#v1:in/tidy")), first);
        assert_ne!(digest("../all#:in/tidy"), first);
        world.plugins("install ../all#v9").exits(1).stderr.has("couldn't find remote ref");
        world.plugins("install ../all#:nowhere").exits(1).stderr.has("no folder nowhere");
        assert_eq!(world.plugin_files(), "");
    });
}

#[test]
fn installing_the_same_files_from_a_tag_makes_updates_follow_the_tag() {
    let world = World::new();
    world.plugin("tidy").commit("tidy").sh("cd ~/tidy; git tag v1");
    world.plugins("install ../tidy#main --yes").exits(0);
    world.plugins("install ../tidy#v1 --yes").exits(0).stdout.has("tidy#main").has("is updated");
    world.write("../tidy/more", "more");
    world.commit("tidy").plugins("update").exits(0).stdout.has("up to date");
    world.plugin_journals_replay();
}

#[test]
fn a_failed_fetch_gives_no_advice_about_the_workspaces_checkout() {
    let world = World::new();
    world.sh("git init -q; git init -q --bare ~/empty.git");
    world.plugins("install ../empty.git").exits(1).stderr.has("did not fetch").lacks("--add-dir");
}

#[test]
fn git_runs_no_program_that_a_repository_or_a_url_names() {
    let world = World::new();
    world.plugin("tidy").write("../tidy/.gitattributes", "*.md filter=own export-ignore\n");
    world.commit("tidy").sh(r#"git config --global filter.own.smudge 'touch ~/ran; echo filtered'
           git clone -q ~/tidy ~/control; rm ~/ran"#);
    world.plugins("install ../tidy#main --yes").exits(0);
    let copy = world.installed()[0]["path"].as_str().unwrap().to_owned();
    assert_eq!(world.read(format!("{copy}/help/usage.md")), "How to tidy.\n");
    for source in ["ext::touch% ../ran", "--upload-pack=touch ../ran", "../tidy#--upload-pack=x"] {
        world.vouchsafe(&["plugins", "install", "--yes", "--", source]).exits(2);
    }
    assert!(!world.has("../ran"));

    for (entry, why) in [
        ("160000,$(git rev-parse HEAD),inner", "submodule"),
        ("160000,1234567890123456789012345678901234567890,inner", "submodule"),
        ("120000,$(printf ../../../../config.toml | git hash-object -w --stdin),link", "leads out"),
        ("100644,$(git rev-parse HEAD:plugin.toml),PLUGIN.toml", "letter case"),
    ] {
        let commit = format!("git update-index --add --cacheinfo {entry}; git commit -qm bad");
        world.sh(&format!("cd ~/tidy; {commit}"));
        world.plugins("update --yes").exits(2).stderr.has(why);
        world.sh("cd ~/tidy; git reset -q HEAD~");
    }
    assert_eq!(world.installed()[0]["state"], "loaded");
    world.plugin_journals_replay();
}

#[test]
fn git_reaches_only_the_host_that_was_named_and_only_under_the_policy() {
    let mut world = World::new();
    world.plugin("tidy").commit("tidy");
    let near = GitServer::start(&world);
    for host in ["127.0.0.1", "localhost"] {
        let url = format!("http://{host}:{}/tidy", near.port);
        world.plugins(&format!("install {url} --yes")).exits(0);
        world.plugins("remove tidy").exits(0);
    }
    let far = GitServer::as_proxy(&mut world);
    let moved = world.plugins("install http://a.invalid/to/http://b.invalid/tidy --yes");
    moved.exits(1).stderr.has("undeclared-host");
    far.heard().has("a.invalid").lacks("b.invalid");

    let policy = world.write(world.state.join("policy.toml"), "deny = ['net:b.invalid']");
    world.plugins("install http://b.invalid/tidy --yes").exits(1).stderr.has("net:b.invalid");
    far.heard().lacks("b.invalid");
    std::fs::remove_file(policy).unwrap();
    world.plugins("install http://b.invalid/tidy --yes").exits(0);
    world.vouchsafe(&["extensions", "audit"]).exits(0).stdout.has("reached b.invalid:80");
    world.plugin_journals_replay();
}
