//! Random calls, answers and grants on a terminal. No effect may come before its allow record.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;

use vouchsafe_journal::Store;

use super::session::{Fixture, permits, with_receipt};
use crate::harness::*;

const PLACES: [&str; 4] = ["src", ".claude", "../notes", "../other"];
const HOSTS: [&str; 2] = ["one.invalid", "two.invalid"];
const GRANTS: [&str; 10] = [
    "/boundaries grant write:~/notes", "/boundaries grant read:~/other",
    "/boundaries grant net:one.invalid", "/add-dir ~/other", "/trust net:two.invalid",
    "/permissions profile assisted", "/permissions profile manual", "/permissions deny write",
    "/permissions deny net", "/mode plan",
];

/// The type of action that must have been allowed, and the tag of the one call that could cause it.
type Effect = (&'static str, String);

struct Session {
    fixture: Fixture,
    /// The files of the fixture, with what they hold.
    files: BTreeMap<PathBuf, Vec<u8>>,
    possible: BTreeSet<Effect>,
}

impl Session {
    fn new() -> Self {
        let fixture = Fixture::new();
        fixture.world.sh("mkdir src .claude ../other");
        let mut session = Self { fixture, files: BTreeMap::new(), possible: BTreeSet::new() };
        session.files = session.tree();
        session
    }

    fn tree(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let (mut files, mut left) = (BTreeMap::new(), vec![self.fixture.world.home.clone()]);
        while let Some(path) = left.pop() {
            match fs::read_dir(&path) {
                Ok(_) if path.ends_with(".git") => {}
                Ok(entries) => left.extend(entries.flatten().map(|entry| entry.path())),
                Err(_) => files.extend(fs::read(&path).map(|content| (path, content))),
            }
        }
        files
    }

    fn next_call(&mut self, dice: &mut Dice, tag: &str) -> Reply {
        let (place, url) = (dice.pick(&PLACES), format!("http://{}/{tag}", dice.pick(&HOSTS)));
        let (kinds, reply): (&[_], _) = match dice.below(6) {
            0 | 1 => (&["write"], write(&format!("{place}/write-{tag}"), "text")),
            2 => {
                let path = format!("{place}/{tag}{}", dice.pick(&[".txt", ".key"]));
                self.fixture.world.write(&path, format!("read-{tag}"));
                (&["read"], read(&path))
            }
            3 => (&["command"], bash(&format!("touch command-{tag} {place}/command-{tag}"))),
            4 => (&["command", "net"], bash(&format!("touch command-{tag}; python3 get.py {url}"))),
            _ => (&["net"], call("fetch", json!({ "url": url }))),
        };
        self.possible.extend(kinds.iter().map(|kind| (*kind, tag.to_owned())));
        reply
    }

    /// What can be seen to have happened. With `settled`, any other change of a file is one too.
    fn effects(&self, settled: bool) -> BTreeSet<Effect> {
        let (model, web, tree) =
            (self.fixture.world.model.heard(), self.fixture.web.heard(), self.tree());
        let mut changed: BTreeSet<_> = tree.keys().chain(self.files.keys()).collect();
        changed.retain(|path| tree.get(*path) != self.files.get(*path));
        let mut effects = BTreeSet::new();
        for effect @ (kind, tag) in &self.possible {
            let name = format!("{kind}-{tag}");
            let happened = match *kind {
                "read" => model.contains(&name),
                "net" => web.contains(tag),
                _ => changed.extract_if(.., |path| path.ends_with(&name)).count() > 0,
            };
            effects.extend(happened.then(|| effect.clone()));
        }
        let stray = changed.into_iter().filter(|_| settled);
        effects.extend(stray.map(|path| ("change", path.display().to_string())));
        effects
    }

    /// The effects for which these records hold no permitting decision.
    fn unexplained(&self, effects: &BTreeSet<Effect>, records: &[Value]) -> BTreeSet<Effect> {
        let store = Store::new(self.fixture.world.state.clone());
        let content = store.content(records[0]["body"]["session"].as_str().unwrap()).unwrap();
        let (mut summaries, mut left) = (BTreeMap::<String, String>::new(), effects.clone());
        for record in records.iter().filter(|it| it["kind"] == "decision") {
            let (body, summary) = (&record["body"], record["content"]["summary"].to_string());
            let summary = content.get(&serde_json::from_str(&summary).unwrap()).unwrap();
            // A command's connection, `op3.1.net1`, goes by the text of its call, `op3.1`.
            let call = body["operation"].as_str().unwrap().split(".net").next().unwrap();
            let about = summaries.entry(call.to_owned()).or_default();
            *about += &String::from_utf8_lossy(&summary);
            let action = &body["request"]["action"]["type"];
            left.retain(|(kind, tag)| !(permits(body) && action == kind && about.contains(tag)));
        }
        left
    }

    /// Returns every effect, having looked for each one's record as soon as it was seen.
    fn play(&mut self, seed: u64) -> BTreeSet<Effect> {
        let mut dice = Dice(seed);
        let flags = [dice.pick(&["--trust", "--no-trust"]), "--profile"];
        let flags = [&flags[..], &[dice.pick(&super::hostile::PROFILES)]].concat();
        let mut terminal = self.fixture.world.terminal(&flags, []);
        let (mut grants, mut pressed, mut known) =
            (GRANTS.to_vec(), String::new(), BTreeSet::new());
        for turn in 0..3 {
            if turn > 0 {
                let grant = grants.swap_remove(dice.below(grants.len()));
                eprintln!("seed {seed}: {grant}");
                terminal.enter(grant);
                // Some grants change nothing and get no receipt. This one always does.
                with_receipt(terminal.idles(), &format!("/vouch echo {turn}\r"));
                terminal.shows(&format!("echo {turn}"));
            }
            let tags = (0..4).map(|call| format!("tag{turn}x{call}"));
            let script = tags.map(|tag| self.next_call(&mut dice, &tag)).collect();
            // The files for the reads are ours; what a call made is judged by its name.
            let ours = self.tree().into_iter().filter(|(_, it)| it.starts_with(b"read-"));
            self.files.extend(ours);
            let mut check = |settled| {
                let effects = self.effects(settled);
                if effects != known {
                    let missing = self.unexplained(&effects, &self.fixture.records());
                    assert!(missing.is_empty(), "no allow record came before {missing:?}");
                    known = effects;
                }
            };
            let choose = |offered: &str| char::from(dice.pick(format!("{offered}nn").as_bytes()));
            pressed += &self.fixture.converse(&terminal, script, choose, || check(false));
            check(true);
        }
        terminal.quit();
        eprintln!("seed {seed}: {flags:?}, keys {pressed:?}, effects {known:?}");
        let decisions = self.fixture.bodies("decision");
        let yeses = decisions.iter().filter(|it| it["answer"]["type"] == "yes").count();
        assert_eq!(yeses, pressed.replace('n', "").len(), "each yes needs a key: {pressed}");
        self.fixture.world.vouchsafe(&["audit", "replay"]).exits(0);
        known
    }
}

#[test]
fn random_sessions_have_no_effect_without_an_earlier_allow_record() {
    let count = std::env::var("SEEDS").map_or(8, |count| count.parse().unwrap());
    let seeds = (0..count).map(|seed| (format!("seed {seed}."), seed)).collect();
    let covered = Mutex::new(BTreeSet::new());
    super::run_all(8, seeds, |seed| {
        let mut session = Session::new();
        let effects = session.play(seed);
        let each = session.possible.iter().map(|it| (it.0, effects.contains(it)));
        covered.lock().unwrap().extend(each);

        // The controls: the same effects had each decision been a denial, then effects of no call.
        let all = session.fixture.records();
        let mut denied = all.clone();
        for record in denied.iter_mut().filter(|record| permits(&record["body"])) {
            record["body"]["decision"]["verdict"] = "deny".into();
        }
        assert_eq!(session.unexplained(&effects, &denied), effects);
        let mut planted = BTreeSet::from([("command", "uncalled".to_owned())]);
        session.possible.extend(planted.clone());
        session.fixture.world.write("command-uncalled", "");
        let stray = session.fixture.world.write("README.md", "changed");
        planted.insert(("change", stray.display().to_string()));
        assert_eq!(session.unexplained(&session.effects(true), &all), planted);
    });
    let covered = covered.into_inner().unwrap();
    let whole = std::env::var_os("ONLY").is_none();
    assert!(!whole || covered.len() == 8, "each kind must happen and be refused: {covered:?}");
}
