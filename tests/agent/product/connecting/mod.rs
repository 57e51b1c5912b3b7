//! Named providers, logins and the views of them. Every address is a listener of the test's own.

mod clouds;
mod device;
mod keys;
mod named;
mod states;

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use crate::harness::*;

/// None has the shape of a known token, so only being configured gets it masked.
const TEAM_KEY: &str = "made-up-team-5d02b7";
const OTHER_KEY: &str = "made-up-other-e81c44";

/// Makes `team`, at `url`, the provider in use.
fn configure(world: &World, url: &str, rest: &str) {
    let table = format!("[providers.team]\nbase_url = '{url}'\nmodel = 'scripted'\n{rest}\n");
    world.write(world.state.join("config.toml"), format!("provider = 'team'\n{table}"));
}

fn team(rest: &str) -> World {
    let world = World::new();
    configure(&world, &world.model.url(), rest);
    world
}

#[track_caller]
fn ask(world: &World, flags: &[&str], script: impl IntoIterator<Item = Reply>) -> Output {
    world.model.script(script);
    world.finish(Process::start(world.command(&world.program).args(flags).args(["-p", "Go."])))
}

#[track_caller]
fn log_in(world: &World, arguments: &[&str], piped: &str) -> Output {
    let mut command = world.command(&world.program);
    Process::start_with_input(command.arg("login").args(arguments), piped).finish()
}

fn last_head(world: &World) -> String {
    world.model.requests().pop().unwrap().head
}

fn interface(world: &World) -> Terminal {
    let terminal = world.on_terminal(world.command(&world.program).arg("--trust"), 200, 50);
    terminal.shows("sandbox ");
    terminal
}

/// All that vouchsafe keeps, but for the two files that a person puts secrets in.
fn records(world: &World) -> String {
    let others = "! -name logins.json ! -name config.toml";
    world.sh(&format!(r#"find "$VOUCHSAFE_HOME" -type f {others} -exec cat {{}} +"#))
}

/// Gives these answers in turn, and keeps what it is sent. A status may carry header lines.
struct Server {
    url: String,
    heard: Arc<Mutex<Vec<String>>>,
}

impl Server {
    fn answering(answers: impl IntoIterator<Item = (impl ToString, Value)>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let answers: VecDeque<_> = answers.into_iter().map(|it| (it.0.to_string(), it.1)).collect();
        let heard = Arc::<Mutex<Vec<String>>>::default();
        let log = Arc::clone(&heard);
        std::thread::spawn(move || {
            for ((status, body), stream) in answers.into_iter().zip(listener.incoming().flatten()) {
                let (mut reader, mut head) = (BufReader::new(&stream), String::new());
                while !head.ends_with("\r\n\r\n") && reader.read_line(&mut head).unwrap() > 0 {}
                let length = head.lines().find_map(|it| it.strip_prefix("content-length: "));
                let length = length.map_or(0, |it| it.parse().unwrap());
                log.lock().unwrap().push(head + &io::read_to_string(reader.take(length)).unwrap());
                write!(&stream, "HTTP/1.1 {status}\r\nconnection: close\r\n\r\n{body}").unwrap();
            }
        });
        Self { url, heard }
    }

    fn heard(&self) -> Vec<String> {
        self.heard.lock().unwrap().clone()
    }
}

fn refusal(key: &str) -> Reply {
    Reply::Raw(401, json!({"error": {"message": format!("{key} is wrong")}}).to_string())
}
