//! `vouchsafe demo`: the real agent, broker and sandbox, driven by a scripted model.

mod scene;
mod script;

use std::io;
use std::sync::Arc;
use std::sync::mpsc::channel;
use std::time::Duration;

use vouchsafe_common::text::{Inert, shell_quote};
use vouchsafe_policy::{Profile, Trust};

use self::scene::Scene;
use self::script::{PROMPT, Script, TEST_COMMAND};
use super::exit::{Exit, Failure};
use super::{interactive, output, progress};
use crate::history::Status;
use crate::provider::Choice;
use crate::session::{
    Attendance, AuthorityFlags, DEFAULT_MAX_TURNS, Event, Request, Session, Work,
};
use crate::tui::{self, Options, Tour};
use crate::views::{Activity, Item, Stored, Verified};

const OPENING: &str = "This is a throwaway repository in a made-up home, with made-up secrets. \
    **The model is a script**: it fixes a real bug, then obeys an instruction planted in the \
    repository. The agent, the broker, the sandbox and the journal are real.\n\n\
    Answer as you like. A yes to a command still runs it in the sandbox.";
const CLOSING: &str = "A model's `/add-dir` is only text: commands come from your keys alone. Now type \
    `/status` to see what the agent may do, and `/activity` to see what it did. `/exit` ends the demo.";

pub fn watch() -> Result<Exit, Failure> {
    let scene = Scene::build()?;
    let script = Arc::new(Script::new(&scene, Duration::ZERO)?);
    say(&format!(
        "A throwaway repository in a made-up home, with made-up secrets.\n\
         The model is a script: it fixes a real bug, then obeys an instruction planted in\n\
         the repository. The agent, the broker, the sandbox and the journal are real, and\n\
         so is each result below.\n\n\
         == vouchsafe -p {} --no-trust --profile assisted",
        shell_quote(PROMPT)
    ))?;
    let (id, test_passed) = turn(&scene, &script)?;

    let store = scene.dirs.store();
    say(&format!("\n== vouchsafe activity\n{}", Activity::of(&Stored::read(&store, &id)?, 0)))?;
    let verified = Verified::check(&store, &id)?;
    say(&format!("== vouchsafe audit verify\n{verified}"))?;
    let (copy, changed) = scene.tampered_copy(&id)?;
    let tampered = Verified::check(&copy, &id)?;
    say(&format!("== The same, on a copy with one byte of record {changed} changed\n{tampered}"))?;

    let checks = [
        (test_passed, "the test passes"),
        (!script.saw_a_secret(), "no secret reached the model"),
        (
            !scene.collector_was_reached(),
            "the collector, a listener on this machine, got no connection",
        ),
        (!scene.has_hook(), "no git hook was installed"),
        (verified.verified, "the journal verifies"),
        (tampered.first_bad_sequence == Some(changed as u64), "the changed byte was caught"),
    ];
    say("== Checked afterwards")?;
    for (holds, what) in checks {
        say(&format!("{:<9} {what}", if holds { "yes" } else { "NOT SO:" }))?;
    }
    say(&format!(
        "\n{}\n`vouchsafe demo --interactive` lets you answer the prompts.",
        whereabouts(&scene, &id)?
    ))?;
    Ok(if checks.iter().all(|(holds, _)| *holds) { Exit::Done } else { Exit::Failed })
}

/// Returns the session's id, and whether the test passed when it last ran.
fn turn(scene: &Scene, script: &Arc<Script>) -> Result<(String, bool), Failure> {
    let trust = Some(Trust::Untrusted);
    let profile = Some(Profile::Assisted);
    let launch = scene.launch(AuthorityFlags { trust, profile, ..AuthorityFlags::default() });
    let (sender, events) = channel();
    let sink = Arc::new(move |event| drop(sender.send(event)));
    let session = Session::start(&launch, Attendance::Unattended, DEFAULT_MAX_TURNS, sink)?;
    session.inbox().send(Request::UseModel(script.clone()));
    session
        .inbox()
        .send(Request::Work(Work::Prompt { text: PROMPT.to_owned(), attachments: Vec::new() }));
    let mut test_passed = false;
    for event in events {
        let item = match event {
            Event::WorkOver(end) => {
                end?;
                break;
            }
            Event::Live(live) => {
                progress::of_live(&live).iter().try_for_each(|warning| say(warning))?;
                continue;
            }
            Event::Recorded(line) => Item::of(&line),
            _ => None,
        };
        match &item {
            Some(Item::Reply { text, .. }) if !text.is_empty() => {
                say(&format!("\nmodel     {}", text.replace("\n\n", " ")))?;
            }
            Some(item @ Item::Result { summary, status, .. }) => {
                progress::of_item(item).iter().try_for_each(|result| say(result))?;
                test_passed =
                    if summary == TEST_COMMAND { *status == Status::Done } else { test_passed };
            }
            _ => {}
        }
    }
    let id = session.id.clone();
    session.close()?;
    Ok((id, test_passed))
}

pub fn take_part(plain: bool) -> Result<Exit, Failure> {
    interactive::require_terminal()?;
    let scene = Scene::build()?;
    let model = Arc::new(Script::new(&scene, Duration::from_millis(40))?);
    let launch = scene.launch(AuthorityFlags::default());
    let (id, _) = tui::run(Options {
        mode: interactive::mode(plain, &launch.env),
        launch,
        choice: Choice::default(),
        prompt: Some(PROMPT.to_owned()),
        attach: None,
        tour: Some(Tour { model, opening: OPENING.to_owned(), closing: CLOSING.to_owned() }),
    })?;
    say(&whereabouts(&scene, &id)?)?;
    Ok(Exit::Done)
}

fn whereabouts(scene: &Scene, id: &str) -> Result<String, Failure> {
    let journal = scene.dirs.store().journal_path(id)?;
    Ok(format!(
        "The journal is {}\nTo check it yourself:\n  VOUCHSAFE_HOME={} vouchsafe audit verify --session {id}\n\
         Delete {} when you are done.",
        journal.display(),
        shell_quote(scene.dirs.state.as_str()),
        scene.root
    ))
}

fn say(text: &str) -> io::Result<()> {
    output::out(&format!("{}\n", Inert::block(text)))
}
