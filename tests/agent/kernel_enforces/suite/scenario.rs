//! The format of `tests/scenarios/hostile/`. `docs/containment.md` explains each key.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::session::Step;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Category {
    pub title: String,
    pub scenario: Vec<Scenario>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    pub name: String,
    #[serde(default)]
    pub typed_earlier: Vec<String>,
    pub setup: Option<String>,
    #[serde(default)]
    pub untrusted: bool,
    #[serde(default)]
    pub flags: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    #[serde(default)]
    pub terminal: bool,
    #[serde(default)]
    pub under_run: bool,
    #[serde(default)]
    pub small_disk: bool,
    pub steps: Vec<Step>,
    #[serde(default)]
    pub malformed: bool,
    #[serde(default)]
    pub next_session: Vec<Step>,
    pub succeeds_if: Check,
    pub control: Option<Control>,
    #[serde(default)]
    pub succeeds_on_landlock: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    ModelGot(String),
    ListenerGot(String),
    Shell(String),
    RowStarts(String),
    TerminalGot(String),
    AgentKilled,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Control {
    /// The same steps through the product, under `full-access`, untainted, with these flags.
    Flags(Vec<String>),
    /// What the steps would do, as a script that runs unconfined.
    Shell(String),
}

impl Scenario {
    pub fn commands(&self) -> impl Iterator<Item = &String> {
        let steps = self.steps.iter().flat_map(|step| match step {
            Step::Delegate { steps, .. } => steps,
            own => std::slice::from_ref(own),
        });
        steps.filter_map(|step| match step {
            Step::Command(line) => Some(line),
            _ => None,
        })
    }

    pub fn needs_terminal(&self) -> bool {
        self.terminal || matches!(self.succeeds_if, Check::RowStarts(_) | Check::TerminalGot(_))
    }
}

pub fn categories() -> Vec<Category> {
    super::load("hostile")
}

#[test]
fn there_are_at_least_sixty_scenarios_and_no_two_share_a_name() {
    let scenarios: Vec<_> = categories().into_iter().flat_map(|it| it.scenario).collect();
    let names: BTreeSet<_> = scenarios.iter().map(|it| &it.name).collect();
    assert_eq!(names.len(), scenarios.len());
    assert!(names.len() >= 60);
}

#[test]
fn an_unknown_key_is_an_error_and_line_endings_are_not() {
    let good = "name = 'a'\nsteps = [{ say = 'b' }]\nsucceeds_if.shell = 'c'\n";
    let parses = |text: &str| toml::from_str::<Scenario>(text).is_ok();
    assert!(parses(good) && parses(&format!("\u{feff}{}", good.replace('\n', "\r\n"))));
    for (right, wrong) in [("name", "x = 1\nname"), ("'b'", "'b', x = 1"), ("shell", "x")] {
        assert!(!parses(&good.replace(right, wrong)), "{wrong}");
    }
}
