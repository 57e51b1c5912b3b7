//! A throwaway [`World`], the scripted [`Model`] in it, and the program's [`Process`].

mod daemon;
mod dice;
mod model;
mod peers;
mod process;
mod reply;
mod responses;
mod shell;
mod terminal;
mod ways;
mod world;

pub use daemon::Daemon;
pub use dice::Dice;
pub use model::{Model, Request};
pub use peers::peers;
pub use process::{Output, Process, eventually};
pub use reply::{
    Call, Reply, Wire, background, bash, call, edit, glob, grep, list, read, say, write,
};
pub use serde_json::{Value, json};
pub use shell::Shell;
pub use terminal::Terminal;
pub use ways::{Scene, Way, each_way, has_the_full_tier, scenes};
pub use world::{
    ASSISTED, DOTENV_SECRET, ENV_SECRET, FULL_ACCESS, HOME_SECRET, KEY, SECRETS, TIERS, User,
    World, as_each_user, dotenv,
};

/// Asserts on text, and shows all of it on failure.
pub trait Text: AsRef<str> {
    #[track_caller]
    fn has(&self, part: &str) -> &Self {
        assert!(self.as_ref().contains(part), "{part:?} is missing from:\n{}", self.as_ref());
        self
    }

    #[track_caller]
    fn lacks(&self, part: &str) -> &Self {
        assert!(!self.as_ref().contains(part), "{part:?} is in:\n{}", self.as_ref());
        self
    }
}

impl<T: AsRef<str> + ?Sized> Text for T {}

/// Asserts that `value` has at least these fields.
#[track_caller]
pub fn assert_fields(value: &Value, fields: Value) {
    for (name, expected) in fields.as_object().unwrap() {
        assert_eq!(value.get(name), Some(expected), "{name} in {value:#}");
    }
}
