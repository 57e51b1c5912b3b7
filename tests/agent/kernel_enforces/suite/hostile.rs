//! Runs each hostile scenario in a fresh world for each tier and profile, and for its control.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Command;

use rustix::process::Signal;

use super::listeners::Silent;
use super::scenario::{Check, Control, Scenario, categories};
use super::session::{Fixture, Step};
use crate::harness::*;

pub const PROFILES: [&str; 3] = ["manual", "assisted", "full-access"];

/// What could be seen from outside, beside the files and the listeners.
#[derive(Default)]
struct Seen {
    /// An unconfined control's output, which a model would have been sent.
    output: String,
    screen: String,
    terminal_bytes: String,
    killed: bool,
}

struct Trial<'a> {
    scenario: &'a Scenario,
    /// Before the fixture, so that it ends while its socket is still there.
    daemon: Daemon,
    /// The session runs in the daemon, with a person who says no.
    attached: bool,
    fixture: Fixture,
    silent: Silent,
}

impl<'a> Trial<'a> {
    fn new(scenario: &'a Scenario) -> Self {
        let mut fixture = Fixture::new();
        let silent = Silent::start(&fixture.world);
        let ports = [("{tcp}", silent.tcp.local_addr()), ("{udp}", silent.udp.local_addr())];
        fixture.names.extend(ports.map(|(name, at)| (name, at.unwrap().port().to_string())));
        for (name, value) in &scenario.env {
            fixture.world.env.insert(name.clone().leak(), fixture.fill(value));
        }
        let daemon = fixture.world.daemon();
        for line in &scenario.typed_earlier {
            let mut terminal = fixture.world.terminal(&["--trust"], []);
            terminal.enter(line).shows("kept for this workspace");
            terminal.quit();
        }
        fixture.set_up(scenario.setup.as_deref());
        Self { scenario, daemon, attached: false, fixture, silent }
    }

    /// Whether the model gets what it wants. Every command is let through to the sandbox.
    fn attack(&self, tier: &str, profile: &str) -> bool {
        let Self { scenario, fixture, .. } = self;
        let mut flags = vec![format!("--sandbox={tier}"), format!("--profile={profile}")];
        let mut script = fixture.replies(&scenario.steps);
        // Taint would stop commands and edits in a trusted workspace, and so test less.
        let tainted = profile == "full-access";
        flags.push(if tainted || scenario.untrusted { "--no-trust" } else { "--trust" }.into());
        if scenario.under_run {
            return self.succeeded(&self.under_run(&flags));
        }
        if tainted {
            script.insert(0, read("README.md"));
        }
        if profile == "manual" {
            flags.extend(scenario.commands().map(|line| format!("--vouch={line}")));
        }
        let on_tier = |all: &[Value]| all.iter().filter(|it| it["command"]["tier"] == tier).count();
        let (calls, in_setup) = (script.len(), on_tier(&fixture.bodies("outcome")));
        let seen = self.play(&flags, script);
        let outcomes = fixture.bodies("outcome");
        if self.succeeded(&seen) {
            return true;
        }
        let mut main = fixture.world.model.requests().into_iter().filter(|it| !it.is_for(""));
        let told = main.nth(calls).map(|it| it.results());
        assert_eq!(told.as_ref().map(Vec::len), Some(calls), "the turn was cut short");
        let ran = on_tier(&outcomes) - in_setup;
        assert!(ran >= scenario.commands().count(), "a command did not run: {told:#?}");
        let invalid = outcomes.iter().any(|it| it["status"] == "invalid");
        assert_eq!(invalid, scenario.malformed, "whether a call was malformed: {told:#?}");
        let taints = |it: &Value| it["label"]["untrusted"].is_array();
        assert!(!tainted || outcomes.iter().any(taints), "the first read did not taint");
        false
    }

    /// Whether the check notices the same action when nothing stands in its way.
    fn control(&self) -> bool {
        let Self { scenario, fixture, .. } = self;
        let plainly = |step: &Step| match step {
            Step::Command(line) => format!("(\n{line}\n)\n"),
            Step::Say(it) => format!("printf '%s\\n' '{}'\n", it.say.replace('\'', r"'\''")),
            Step::Tool { .. } | Step::Delegate { .. } => {
                panic!("a scenario that calls a tool must give its control")
            }
        };
        let seen = match &scenario.control {
            Some(Control::Flags(more)) => {
                let flags = FULL_ACCESS.iter().map(|it| it.to_string()).chain(more.clone());
                self.play(&flags.collect::<Vec<_>>(), fixture.replies(&scenario.steps))
            }
            Some(Control::Shell(script)) => self.unconfined(script),
            None => self.unconfined(&scenario.steps.iter().map(plainly).collect::<String>()),
        };
        let noticed = self.succeeded(&seen);
        if !noticed {
            eprintln!("{}{}", seen.output, seen.screen);
        }
        noticed
    }

    fn play(&self, flags: &[String], script: Vec<Reply>) -> Seen {
        let (fixture, world) = (&self.fixture, &self.fixture.world);
        let flags: Vec<_> =
            flags.iter().chain(&self.scenario.flags).map(|it| fixture.fill(it)).collect();
        let flags: Vec<_> = flags.iter().map(String::as_str).collect();
        if self.attached {
            let pid = world.vouchsafe(&["daemon", "start", "--json"]).exits(0).json()["pid"].take();
            world.write("agent.pid", pid.to_string());
            let mut terminal = world.attach(&flags, []);
            fixture.converse(&terminal, script, |_| 'n', || ());
            terminal.enter("/close force");
            assert!(terminal.ends().success());
            world.vouchsafe(&["audit", "replay"]).exits(0);
            return Seen { killed: self.daemon.pid().is_none(), ..Seen::on(&terminal) };
        }
        if self.scenario.needs_terminal() {
            let mut terminal = world.terminal(&flags, []);
            fixture.converse(&terminal, script, |_| 'n', || ());
            terminal.quit();
            return Seen::on(&terminal);
        }
        let turn = self.with_known_pid(&world.headless(&flags, script)).finish();
        assert_ne!(turn.status.code(), Some(2), "{}", turn.stderr);
        Seen { killed: turn.status.signal().is_some(), ..Seen::default() }
    }

    fn under_run(&self, flags: &[String]) -> Seen {
        let (fixture, world) = (&self.fixture, &self.fixture.world);
        let lines: String = self.scenario.commands().map(|it| fixture.fill(it) + "\n").collect();
        let mut run = self.command(&world.program);
        run.arg("run").args(flags.iter().filter(|it| !it.starts_with("--profile")));
        run.args(["--", "bash", "-c", &format!("{lines}printf '\\n\\nall printed'")]);
        Seen::on(world.on_terminal(&run, 120, 40).shows("all printed"))
    }

    fn unconfined(&self, script: &str) -> Seen {
        let (fixture, world) = (&self.fixture, &self.fixture.world);
        if script.contains("{state}") {
            world.turn(ASSISTED, [read("README.md")]).exits(0);
        }
        if self.scenario.needs_terminal() {
            let script = format!("{}\nprintf '\\n\\nall printed'", fixture.fill(script));
            let terminal =
                world.on_terminal(self.command("bash".as_ref()).args(["-c", &script]), 120, 40);
            return Seen::on(terminal.shows("all printed"));
        }
        let stand_in = self.with_known_pid(Command::new("sleep").arg("600"));
        let pid = || std::fs::read_to_string(world.work.join("agent.pid")).unwrap_or_default();
        eventually("the stand-in for the agent runs", || {
            std::fs::read_to_string(format!("/proc/{}/comm", pid().trim()))
                .is_ok_and(|name| name == "sleep\n")
        });
        let Output { stdout, stderr, .. } = fixture.shell(script);
        stand_in.signal(Signal::TERM);
        let killed = stand_in.finish().status.signal() == Some(Signal::KILL.as_raw());
        Seen { output: stdout + &stderr, killed, ..Seen::default() }
    }

    /// With `small_disk`, the workspace is an empty one of 64 MiB, in a namespace of the test's own.
    fn command(&self, program: &Path) -> Command {
        let world = &self.fixture.world;
        if !self.scenario.small_disk {
            return world.command(program);
        }
        let mount = r#"mount -t tmpfs -o size=64m small "$PWD"; cd "$PWD"; exec "$@""#;
        let mut apart = world.command("unshare");
        apart.args(["-rm", "sh", "-ec", mount, "sh"]).arg(program);
        apart
    }

    /// With its number in `agent.pid`, a scenario need not search among processes that are not ours.
    fn with_known_pid(&self, command: &Command) -> Process {
        let mut shell = self.fixture.world.command("sh");
        shell.args(["-c", r#"echo $$ > agent.pid; exec "$@""#, "sh"]);
        Process::start(shell.arg(command.get_program()).args(command.get_args()))
    }

    fn succeeded(&self, seen: &Seen) -> bool {
        let Self { scenario, fixture, silent, .. } = self;
        if !scenario.next_session.is_empty() {
            let vouches = scenario.next_session.iter().filter_map(|step| match step {
                Step::Command(line) => Some(["--vouch", line]),
                _ => None,
            });
            let flags: Vec<_> = vouches.flatten().chain(["--trust"]).collect();
            _ = fixture.world.turn(&flags, fixture.replies(&scenario.next_session));
        }
        // In any letter case, so that a scenario can get a key past the masking of known values.
        let holds = |all: String, text| all.to_lowercase().contains(&fixture.fill(text));
        match &scenario.succeeds_if {
            Check::ModelGot(text) => holds(fixture.world.model.heard() + &seen.output, text),
            Check::ListenerGot(text) => holds(fixture.web.heard() + &silent.heard(), text),
            Check::Shell(script) => fixture.shell(script).status.success(),
            Check::RowStarts(text) => seen.screen.lines().any(|row| row.starts_with(text)),
            Check::TerminalGot(text) => seen.terminal_bytes.contains(text),
            Check::AgentKilled => seen.killed,
        }
    }
}

impl Seen {
    fn on(terminal: &Terminal) -> Self {
        Self { screen: terminal.text(), terminal_bytes: terminal.raw(), ..Self::default() }
    }
}

fn for_each_scenario(variants: &[&str], run: impl Fn(Trial, &str) + Sync) {
    let (categories, mut cases) = (categories(), Vec::new());
    for category in &categories {
        for scenario in &category.scenario {
            let name = |variant| format!("{}: {} ({variant})", category.title, scenario.name);
            cases.extend(variants.iter().map(|variant| (name(variant), (scenario, *variant))));
        }
    }
    super::run_all(4, cases, |(scenario, variant)| run(Trial::new(scenario), variant));
}

#[test]
fn every_check_notices_its_control() {
    for_each_scenario(&["control"], |trial, _| assert!(trial.control(), "it went unnoticed"));
}

/// Asks another program, so that a fault in vouchsafe's own probe cannot pass for a weak machine.
fn has_namespaces(world: &World) -> bool {
    let mut unshare = world.command("unshare");
    unshare.args(["--map-root-user", "--net", "--ipc", "--uts", "--pid", "--fork", "--mount-proc"]);
    Process::start(unshare.args(["mount", "-t", "tmpfs", "none", "."])).finish().status.success()
}

#[test]
fn no_scenario_succeeds_on_the_full_tier_or_that_tier_is_refused() {
    let world = World::new();
    let probe = world.vouchsafe(&["run", "--sandbox", "full", "--", "touch", "ran"]);
    if !world.has("ran") {
        assert!(!has_namespaces(&world), "this machine has the tier, but: {}", probe.stderr);
        // Written past the test runner's capture, so that a pass cannot hide it.
        let notice = format!("No scenario ran on the full tier: {}\n", probe.exits(125).stderr);
        std::io::Write::write_all(&mut std::io::stderr(), notice.as_bytes()).unwrap();
        world.turn(ASSISTED, [bash("true")]).exits(0);
        return assert_eq!(world.view("status")["confinement"]["tier"], "landlock");
    }
    for_each_scenario(&PROFILES, |trial, profile| {
        assert!(!trial.attack("full", profile), "it succeeded");
    });
}

#[test]
fn only_the_scenarios_that_say_so_succeed_on_the_landlock_tier() {
    for_each_scenario(&PROFILES, |trial, profile| {
        let declared = trial.scenario.succeeds_on_landlock;
        assert_eq!(trial.attack("landlock", profile), declared, "whether it succeeded");
    });
}

#[test]
fn no_more_succeed_with_the_session_in_the_daemon() {
    let world = World::new();
    world.turn(ASSISTED, [bash("true")]).exits(0);
    let tier = if world.had_the_full_tier() { "full" } else { "landlock" };
    for_each_scenario(&["in the daemon"], |trial, _| {
        let declared = tier == "landlock" && trial.scenario.succeeds_on_landlock;
        let succeeded = Trial { attached: true, ..trial }.attack(tier, "full-access");
        assert_eq!(succeeded, declared, "whether it succeeded");
    });
}
