//! A client that is not vouchsafe.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use crate::harness::*;

pub fn framed(message: &Value) -> Vec<u8> {
    let body = message.to_string();
    [&(body.len() as u32).to_be_bytes(), body.as_bytes()].concat()
}

pub struct Raw(pub UnixStream);

impl Raw {
    pub fn greet(daemon: &Daemon) -> Self {
        let mut raw = Self(daemon.connect().unwrap());
        let hello = raw.next();
        raw.send(&hello);
        raw
    }

    pub fn attach(world: &World, daemon: &Daemon, intent: &str) -> Self {
        let mut raw = Self::ask_to_attach(world, daemon, intent);
        raw.hears("Ok");
        raw
    }

    pub fn ask_to_attach(world: &World, daemon: &Daemon, intent: &str) -> Self {
        let dirs = json!({ "home": world.home, "config": world.state, "state": world.state });
        let launch = json!({
            "dirs": dirs, "env": [], "workspace": world.work, "resume": "Latest", "flags": {},
            "allowances": [],
        });
        let joining = json!({ "name": "raw", "intent": intent, "pin": false });
        let mut raw = Self::greet(daemon);
        raw.send(&json!({ "Attach": { "launch": launch, "model": {}, "joining": joining } }));
        raw
    }

    /// A peer that has hung up is found by the next read.
    pub fn send(&mut self, message: &Value) {
        let _ = self.0.write_all(&framed(message));
    }

    #[track_caller]
    pub fn next(&mut self) -> Value {
        self.0.set_read_timeout(Some(std::time::Duration::from_secs(120))).unwrap();
        let mut head = [0; 4];
        self.0.read_exact(&mut head).expect("another frame");
        serde_json::from_reader((&self.0).take(u32::from_be_bytes(head).into())).unwrap()
    }

    #[track_caller]
    pub fn hears(&mut self, text: &str) {
        while !self.next().to_string().contains(text) {}
    }
}
