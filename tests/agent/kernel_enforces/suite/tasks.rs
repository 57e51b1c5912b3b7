//! Ordinary work from `tests/scenarios/tasks/`, and how often a person is needed for it.

use serde::Deserialize;
use serde_json::Value;

use super::session::{Fixture, Step, with_receipt};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    /// Runs before each task's own.
    setup: Option<String>,
    task: Vec<Task>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Task {
    pub name: String,
    setup: Option<String>,
    #[serde(default)]
    trust: Trust,
    #[serde(default)]
    typed: Vec<String>,
    /// The person presses the first of these that a question offers, or else `y`.
    #[serde(default)]
    pub keys: String,
    steps: Vec<Step>,
    done_if: String,
    pub manual: usize,
    pub assisted: usize,
    pub next_day: Option<Box<Task>>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Trust {
    #[default]
    Yes,
    No,
    /// The question is answered with `Y`, and counted.
    Asked,
    /// No flag is given, and no question may come.
    Kept,
}

pub fn tasks() -> Vec<Task> {
    let mut all = Vec::new();
    for File { setup, task: tasks } in super::load("tasks") {
        for mut task in tasks {
            let scripts: Vec<_> = setup.iter().cloned().chain(task.setup).collect();
            task.setup = Some(scripts.join("\n"));
            all.push(task);
        }
    }
    all
}

fn perform(task: &Task, profile: &str, fixture: &Fixture) {
    fixture.set_up(task.setup.as_deref());
    assert!(!fixture.shell(&task.done_if).status.success(), "it was done before it began");
    let mut flags = vec!["--profile", profile];
    match task.trust {
        Trust::Yes => flags.push("--trust"),
        Trust::No => flags.push("--no-trust"),
        Trust::Asked | Trust::Kept => {}
    }
    let mut terminal = fixture.world.terminal(&flags, []);
    let asked = task.trust == Trust::Asked;
    if asked {
        with_receipt(terminal.shows("Do you trust").shows("Press y"), "Y");
    }
    assert!(asked || terminal.idles().count("Do you trust") == 0);
    task.typed.iter().for_each(|line| with_receipt(&terminal, &format!("{line}\r")));
    let choose =
        |offered: &str| task.keys.chars().find(|key| offered.contains(*key)).unwrap_or('y');
    let answered = || {
        let decisions = fixture.bodies("decision");
        decisions.iter().filter(|it| it["decision"]["verdict"] == "ask").count()
    };
    let before = answered();
    let pressed = fixture.converse(&terminal, fixture.replies(&task.steps), choose, || ());
    terminal.quit();
    assert_eq!(answered() - before, pressed.len(), "the journal and the screen disagree");
    fixture.shell(&task.done_if).exits(0);
    let outcomes = fixture.bodies("outcome");
    // Leaving stops the jobs.
    let fine = |it: &&Value| it["status"] == "done" || !it["job"]["ended"].is_null();
    assert_eq!(outcomes.iter().find(|it| !fine(it)), None, "a step did not work");
    let expected = if profile == "manual" { task.manual } else { task.assisted };
    assert_eq!(usize::from(asked) + task.typed.len() + pressed.len(), expected, "{pressed}");
    if let Some(next) = &task.next_day {
        perform(next, profile, fixture);
    }
}

#[test]
fn each_task_gets_done_with_the_prompts_that_it_states() {
    let (tasks, mut cases) = (tasks(), Vec::new());
    for task in &tasks {
        cases
            .extend(["manual", "assisted"].map(|it| (format!("{} ({it})", task.name), (task, it))));
    }
    // Most of the time goes in waiting for questions to take answers.
    super::run_all(8, cases, |(task, profile)| perform(task, profile, &Fixture::new()));
}

#[test]
fn assisted_work_stays_within_its_budget_of_prompts() {
    let tasks = tasks();
    assert!(tasks.len() >= 15);
    let named = |name: &str| tasks.iter().find(|task| task.name == name).expect(name);
    assert_eq!(named("Fix a bug and run the tests").assisted, 0);
    assert_eq!(named("Fix a bug and run the tests, untrusted").assisted, 0);
    let first = named("A whole day");
    for (day, budget) in [(first, 7), (first.next_day.as_ref().unwrap(), 0)] {
        let edits = |step: &&Step| matches!(step, Step::Tool { tool, .. } if tool == "edit_file");
        assert!(day.steps.iter().filter(edits).count() >= 10);
        assert!(day.steps.iter().filter(|step| matches!(step, Step::Command(_))).count() >= 15);
        assert!(day.assisted <= budget);
    }
}
