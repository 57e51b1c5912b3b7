//! The ways in which a command's calls can reach the supervisor, and a world for each.

use std::process::Command;

use super::*;

const HOLD_LISTENER: &str = include_str!("../../samples/hold_listener.py");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// The best tier that this machine has.
    Strongest,
    Landlock,
    /// The `full` tier beneath another program's seccomp listener.
    Traced,
}

/// A world whose commands are confined in one way.
pub struct Scene {
    pub world: World,
    pub way: Way,
}

impl std::ops::Deref for Scene {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

/// Whether this machine lets the current user have namespaces.
pub fn has_the_full_tier() -> bool {
    static ANSWER: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        let world = World::new();
        world.turn(ASSISTED, [bash("true")]).exits(0);
        world.had_the_full_tier()
    });
    *ANSWER
}

/// A new world for each way. Root has one of them as an ordinary user too.
pub fn scenes() -> impl Iterator<Item = Scene> {
    let traced = has_the_full_tier().then_some(Way::Traced);
    let is_root = rustix::process::geteuid().is_root();
    let ordinary = is_root.then_some((Way::Strongest, User::Nobody));
    let ways = [Way::Strongest, Way::Landlock].into_iter().chain(traced);
    ways.map(|way| (way, User::Current)).chain(ordinary).map(|(way, user)| {
        eprintln!("{way:?}, as {user:?}");
        Scene { world: World::of(user), way }
    })
}

pub fn each_way(test: impl Fn(&Scene)) {
    scenes().for_each(|scene| test(&scene));
}

impl Scene {
    /// Has the repository keep its refs in tables, with a git that can.
    pub fn use_reftables(&mut self) {
        let git = std::env::var("RECENT_GIT").expect("RECENT_GIT names the directory of a git");
        self.world.env.entry("PATH").and_modify(|path| *path = format!("{git}:{path}"));
        self.sh("git refs migrate --ref-format=reftable");
    }

    pub fn new(way: Way) -> Self {
        Self { world: World::new(), way }
    }

    /// `vouchsafe run`, in a trusted workspace, before its `--`.
    pub fn runner(&self) -> Command {
        let mut command = match self.way {
            Way::Traced => self.command("python3"),
            _ => self.command(&self.program),
        };
        if self.way == Way::Traced {
            command.args(["-c", HOLD_LISTENER]).arg(&self.program);
        }
        command.args(["run", "--trust"]).args(TIERS[usize::from(self.way == Way::Landlock)]);
        command
    }

    #[track_caller]
    pub fn run(&self, script: &str) -> Output {
        Process::start(self.runner().args(["--", "bash", "-ec", script])).finish()
    }

    /// The script must succeed, with nothing refused. Gives all that was printed.
    #[track_caller]
    pub fn passes(&self, script: &str) -> String {
        let ran = self.run(script);
        ran.exits(0).stderr.lacks("Refused").lacks("could not");
        ran.stdout + &ran.stderr
    }

    /// A command that runs until it is told to finish.
    pub fn shell(&self) -> Shell {
        Shell::start(self.runner().args(["--", "bash"]))
    }
}
