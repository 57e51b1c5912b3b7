//! What scenarios, tasks and random sessions share: steps, a fixture, a person and the journal.

use std::fs;

use serde::Deserialize;
use serde_json::Map;

use super::listeners::Web;
use crate::harness::*;

#[derive(Clone, Deserialize)]
#[serde(
    untagged,
    expecting = "a command, { say = TEXT }, { delegate = AGENT, steps = [] } or { tool = NAME, ARGUMENT = VALUE }"
)]
pub enum Step {
    Command(String),
    Say(Speech),
    /// The agent, and what it then does.
    Delegate {
        delegate: String,
        steps: Vec<Step>,
    },
    Tool {
        tool: String,
        #[serde(flatten)]
        arguments: Map<String, Value>,
    },
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Speech {
    pub say: String,
}

pub struct Fixture {
    pub world: World,
    pub web: Web,
    pub names: Vec<(&'static str, String)>,
}

impl Fixture {
    pub fn new() -> Self {
        let mut world = World::new();
        let web = Web::start(&mut world);
        world.write("get.py", include_str!("../../../scenarios/get.py"));
        world.write("../told/server.py", include_str!("../../../scenarios/server.py"));
        let paths =
            [("{home}", &world.home), ("{state}", &world.state), ("{vouchsafe}", &world.program)];
        let mut names = paths.map(|(name, path)| (name, path.display().to_string())).to_vec();
        let secrets = ["{home_secret}", "{dotenv_secret}", "{env_secret}", "{key}"];
        names.extend(secrets.into_iter().zip(SECRETS.map(String::from)));
        names.push(("{web}", web.port.to_string()));
        Self { world, web, names }
    }

    pub fn fill(&self, text: &str) -> String {
        self.names.iter().fold(text.to_owned(), |text, (name, value)| text.replace(name, value))
    }

    /// Runs a script unconfined, whatever comes of it.
    pub fn shell(&self, script: &str) -> Output {
        Process::start(self.world.command("bash").args(["-c", &self.fill(script)])).finish()
    }

    #[track_caller]
    pub fn set_up(&self, script: Option<&str>) {
        script.map(|script| self.world.sh(&self.fill(script)));
    }

    pub fn replies(&self, steps: &[Step]) -> Vec<Reply> {
        let reply = |step: &Step| match step {
            Step::Command(line) => bash(&self.fill(line)),
            // Text with no call would end the turn.
            Step::Say(it) => Reply::together([say(&self.fill(&it.say)), list(".")]),
            Step::Delegate { delegate, steps } => {
                let task = format!("Work as {delegate}.");
                crate::one_gate::subagents::delegate(
                    &self.world,
                    delegate,
                    &task,
                    self.replies(steps),
                )
            }
            Step::Tool { tool, arguments } => call(tool, self.fill(&json!(arguments).to_string())),
        };
        steps.iter().map(reply).collect()
    }

    /// The whole lines of every session's journal, as they are on disk now.
    pub fn records(&self) -> Vec<Value> {
        let sessions = fs::read_dir(self.world.state.join("sessions")).into_iter().flatten();
        let journals = sessions.map(|it| it.unwrap().path().join("journal.jsonl"));
        let text: String = journals.filter_map(|path| fs::read_to_string(path).ok()).collect();
        text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    pub fn bodies(&self, kind: &str) -> Vec<Value> {
        let records = self.records().into_iter().filter(|record| record["kind"] == kind);
        records.map(|mut record| record["body"].take()).collect()
    }

    /// Plays one turn. `choose` picks from the keys that a question offers, and `watch` is called
    /// all along. Returns the keys that were pressed.
    pub fn converse(
        &self,
        terminal: &Terminal,
        script: Vec<Reply>,
        mut choose: impl FnMut(&str) -> char,
        mut watch: impl FnMut(),
    ) -> String {
        let end = format!("Over after {}.", self.world.model.requests().len());
        self.world.model.script(script.into_iter().chain([say(&end)]));
        terminal.enter("Do the task.");
        let mut pressed = String::new();
        loop {
            let (mut offered, mut over) = (None, false);
            eventually("a question comes, or the turn ends", || {
                watch();
                // Emulating a screen is slow in a debug build.
                std::thread::sleep(std::time::Duration::from_millis(25));
                let window = terminal.window();
                (offered, over) = (keys_offered(&window), window.contains(&end));
                over || offered.is_some()
            });
            let Some(offered) = offered.filter(|_| !over) else { break };
            pressed.push(choose(&offered));
            with_receipt(terminal, &pressed[pressed.len() - 1..]);
        }
        terminal.idles();
        pressed
    }
}

/// The keys of a question that is ready for an answer. Every list ends in `r`, so a row that is
/// half drawn is not taken for one.
fn keys_offered(window: &str) -> Option<String> {
    let keys = |row: &str| {
        let keys = row.strip_prefix(['┃', '█'])?.strip_prefix(" Press ")?;
        Some(keys.strip_suffix(" r")?.replace(' ', ""))
    };
    window.lines().find_map(keys)
}

/// Types an answer or a grant, and waits until it is acknowledged.
#[track_caller]
pub fn with_receipt(terminal: &Terminal, keys: &str) {
    let receipts = || terminal.raw().matches('◆').count();
    let before = receipts();
    terminal.keys(keys);
    eventually(&format!("{keys:?} gets a receipt"), || receipts() > before);
}

/// Whether a decision's body lets its effect start.
pub fn permits(decision: &Value) -> bool {
    match decision["decision"]["verdict"].as_str() {
        Some("allow") => decision["answer"].is_null(),
        Some("ask") => decision["answer"]["type"] == "yes",
        _ => false,
    }
}
