//! The program is killed at seeded points of a turn, and the session goes on.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use vouchsafe_journal::Store;

use crate::harness::*;

const SESSIONS: u64 = 20;
const KILLS_EACH: usize = 10;
/// About as many as a whole turn prints.
const EVENTS: usize = 18;

/// Effects that would show if they ran twice. Each leaves its own tag.
fn script(run: usize) -> [Reply; 3] {
    let tag = |call: &str| format!("<{run}{call}>");
    let append = |call| bash(&format!("echo '{}' >> appended", tag(call)));
    [
        Reply::together([append("a"), edit("edited", "END", &format!("{}\nEND", tag("b")))]),
        Reply::together([read("README.md"), list("."), append("c")]),
        say("Finished."),
    ]
}

/// Kills a turn some time after it has printed some events. False if it ended first.
fn kill(world: &World, flags: &[&str], run: usize, dice: &mut Dice) -> bool {
    let mut command = world.headless(&[flags, &["--json"]].concat(), script(run));
    let mut turn = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut printed = BufReader::new(turn.stdout.take().unwrap()).lines();
    let events = dice.below(EVENTS);
    printed.by_ref().take(events).for_each(drop);
    let longest = if events == 0 { 60_000 } else { dice.pick(&[300, 3_000, 20_000]) };
    thread::sleep(Duration::from_micros(dice.below(longest) as u64));
    turn.kill().unwrap();
    let code = turn.wait().unwrap().code();
    assert!(matches!(code, None | Some(0)), "the turn ended with {code:?}");
    code.is_none()
}

/// The tags in the workspace, in order.
fn effects(world: &World) -> Vec<String> {
    let text = world.read("appended") + &world.read("edited");
    text.lines().filter(|it| *it != "END").map(str::to_owned).collect()
}

/// What the model is told of each tagged call, if every call has exactly one result, straight after
/// it. Providers refuse anything else.
fn told(body: &Value) -> Result<BTreeMap<String, String>, String> {
    let items = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let (mut open, mut seen, mut told) = (BTreeMap::new(), BTreeSet::new(), BTreeMap::new());
    let mut answering = false;
    for message in [items(&body["messages"]), items(&body["input"])].concat() {
        let inner = [items(&message["tool_calls"]), items(&message["content"])].concat();
        let is_result = |it: &Value| {
            it["role"] == "tool"
                || it["type"] == "tool_result"
                || it["type"] == "function_call_output"
        };
        let is_call = |it: &Value| {
            ["function", "tool_use", "function_call"].iter().any(|kind| it["type"] == *kind)
        };
        let id = |it: &Value| {
            let ids = ["call_id", "tool_call_id", "tool_use_id", "id"];
            ids.iter().find_map(|name| it[name].as_str()).unwrap_or_default().to_owned()
        };
        let parts: Vec<_> = [&message].into_iter().chain(&inner).collect();
        let goes_on = parts.iter().any(|it| is_result(it)) || (is_call(&message) && !answering);
        if !open.is_empty() && !goes_on {
            return Err(format!("no result for {:?}", open.keys()));
        }
        answering = parts.iter().any(|it| is_result(it));
        for part in parts {
            if is_call(part) {
                if !seen.insert(id(part)) {
                    return Err(format!("two calls are {}", id(part)));
                }
                open.insert(id(part), part.to_string());
            } else if is_result(part) {
                let call = open.remove(&id(part)).ok_or_else(|| format!("no call for {part}"))?;
                let tag = call.find('<').and_then(|at| call[at..].split_inclusive('>').next());
                told.extend(tag.map(|tag| (tag.to_owned(), part.to_string())));
            }
        }
    }
    if open.is_empty() { Ok(told) } else { Err(format!("no result for {:?}", open.keys())) }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Account {
    NotRun,
    Unknown,
    Done,
}

fn accounts(request: &Request) -> BTreeMap<String, Account> {
    let account = |result: &str| match result {
        _ if result.contains("Not run: the turn ended first") => Account::NotRun,
        _ if result.contains("Outcome unknown") => Account::Unknown,
        _ => Account::Done,
    };
    let told = told(&request.json()).unwrap_or_else(|why| panic!("{why} in {}", request.body));
    told.into_iter().map(|(tag, result)| (tag, account(&result))).collect()
}

/// Whether the history and the workspace tell one story.
fn agree(effects: &[String], accounts: &BTreeMap<String, Account>) -> Result<(), String> {
    for tag in effects.iter().chain(accounts.keys()) {
        let times = effects.iter().filter(|it| *it == tag).count();
        match (times, accounts.get(tag)) {
            (0, Some(Account::NotRun)) | (0 | 1, Some(Account::Unknown)) => {}
            (1, Some(Account::Done)) => {}
            (_, account) => return Err(format!("{tag} ran {times} times and is {account:?}")),
        }
    }
    Ok(())
}

/// Returns what became of each call.
fn session(seed: u64) -> Vec<Account> {
    let (mut world, mut dice) = (World::new(), Dice(seed));
    world.wire = Wire::ALL[seed as usize % Wire::ALL.len()];
    world.write("appended", "");
    world.write("edited", "END");
    let again = [ASSISTED, &["--continue"]].concat();
    let (mut kills, mut run, mut known) = (0, 0, BTreeMap::new());
    while kills < KILLS_EACH {
        kills +=
            usize::from(kill(&world, if run == 0 { ASSISTED } else { &again }, run, &mut dice));
        // A request that the kill cut short must not take a reply from the next script.
        let killed = std::mem::replace(&mut world.model, Model::start());
        let heard = killed.requests();
        let mut next = world.turn(&again, []);
        if run == 0 && heard.is_empty() && next.stderr.contains("no session to continue") {
            next = world.turn(ASSISTED, []);
        }
        next.exits(0);
        let store = Store::new(world.state.clone());
        for id in store.sessions().unwrap() {
            assert!(store.verify(&id).unwrap().damage.is_none(), "seed {seed}, run {run}");
        }
        let now = accounts(&world.model.requests()[0]);
        assert_eq!(agree(&effects(&world), &now), Ok(()), "seed {seed}, run {run}");
        // Nothing that the model was once told is taken back.
        let whole = heard.iter().filter(|it| serde_json::from_str::<Value>(&it.body).is_ok());
        known.extend(whole.flat_map(accounts));
        known.iter().for_each(|(tag, it)| assert_eq!(now.get(tag), Some(it), "seed {seed}, {tag}"));
        (known, run) = (now, run + 1);
    }
    world.vouchsafe(&["audit", "replay", "--all"]).exits(0);
    known.into_values().collect()
}

#[test]
fn two_hundred_kills_lose_no_effect_and_repeat_none() {
    let fates: BTreeSet<_> = (0..SESSIONS).flat_map(session).collect();
    // The kills fell before, within and after calls.
    assert_eq!(fates, BTreeSet::from([Account::NotRun, Account::Unknown, Account::Done]));
}

#[test]
fn the_checks_notice_a_lost_or_repeated_effect_and_a_call_without_its_result() {
    let one = |account| BTreeMap::from([("<a>".to_owned(), account)]);
    let ran = |times| vec!["<a>".to_owned(); times];
    assert!(agree(&ran(1), &one(Account::Done)).is_ok());
    for (times, accounts) in [
        (2, one(Account::Done)),
        (0, one(Account::Done)),
        (1, one(Account::NotRun)),
        (1, [].into()),
    ] {
        assert!(agree(&ran(times), &accounts).is_err());
    }
    let call = json!({ "role": "assistant", "tool_calls": [{ "type": "function", "id": "c" }] });
    let result = json!({ "role": "tool", "tool_call_id": "c" });
    let prompt = json!({ "role": "user" });
    assert!(told(&json!({ "messages": [call, result, prompt] })).is_ok());
    for messages in [json!([call]), json!([result]), json!([call, prompt, result])] {
        assert!(told(&json!({ "messages": messages })).is_err());
    }
}

#[test]
fn an_effect_that_finished_before_an_open_question_is_known_to_have() {
    let world = World::new();
    let script = [Reply::together([write("made", "x"), write(".envrc", "x")])];
    let mut terminal = world.terminal(ASSISTED, script);
    terminal.enter("Go.").shows("protected-path").signal(rustix::process::Signal::KILL);
    terminal.ends();
    let resumed = world.turn(&["--continue"], []);
    resumed.exits(0).results[0].has("made").lacks("unknown");
    resumed.results[1].has("Not run");
}
