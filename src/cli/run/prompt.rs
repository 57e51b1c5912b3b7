//! Asks about a host, a credential or a write, on the person's own terminal, while the program's output is held back.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::Instant;

use crossterm::event::{KeyCode, KeyModifiers};
use vouchsafe_broker::{Answer, Detail, Lifetime, Offer, Question};
use vouchsafe_common::text::Inert;
use vouchsafe_policy::Action;

use crate::keyboard::{Arming, Input, Keyboard};

/// Undoes what the program may have set to hide or garble text: an unfinished sequence, another
/// character set, colours, held frames and no wrapping. It also marks pastes, saving that mode.
const TAKE_OVER: &str = "\x18\x1b\\\x0f\x1b(B\x1b[0m\x1b[?2026l\x1b[?7h\x1b[?2004s\x1b[?2004h\r\n";
const HAND_BACK: &str = "\x1b[?2004l\x1b[?2004r";

/// `None` if `wake` became readable first. The terminal must be in raw mode.
pub fn ask(
    question: &Question,
    show: &mut dyn FnMut(&str) -> io::Result<()>,
    wake: BorrowedFd<'_>,
) -> io::Result<Option<Answer>> {
    let Some((subject, yes_means)) = subject(question) else { return Ok(None) };
    let further = question.offers.iter().find_map(|offer| match offer {
        Offer::Expand(_) => {
            Some(('G', offer, Lifetime::Workspace, ", G yes and keep it for this workspace"))
        }
        Offer::RestOfDirectory(_) => {
            Some(('d', offer, Lifetime::Session, ", d yes to all in its directory"))
        }
        _ => None,
    });
    let keep = further.map_or("", |(.., meaning)| meaning);
    show(&format!(
        "{TAKE_OVER}{subject} Rule {}: {}.\x07",
        Inert::line(&question.decision.rule.to_string()),
        Inert::line(&question.reason),
    ))?;
    let mut keyboard = Keyboard::open();
    let mut arming = Arming::new(Instant::now());
    let yes = |offer, lifetime, by| Some(Answer::Yes { offer, lifetime, by });
    let mut invited = false;
    let (answer, word) = loop {
        // The answers are shown once they are taken, which is when typing has paused.
        let pause = (!invited).then(|| arming.armed_at().saturating_duration_since(Instant::now()));
        let key = match keyboard.next(wake, pause)? {
            None if !invited && arming.is_armed(Instant::now()) => {
                show(&format!("\r\nvouchsafe: y {yes_means}{keep}, n no: "))?;
                invited = true;
                continue;
            }
            Some(Input::Key(key)) => key,
            Some(Input::Paste(_)) => {
                arming = Arming::new(Instant::now());
                continue;
            }
            None => break (None, ""),
        };
        let event = key.event();
        let armed = invited && arming.is_armed(key.at());
        arming = Arming::new(key.at());
        let by = |name: &str| key.into_typed().into_grantor(name);
        let plain = event.modifiers.difference(KeyModifiers::SHIFT).is_empty();
        match (event.code, further) {
            (KeyCode::Char('y'), _) if armed && plain => {
                break (yes(Offer::Once, Lifetime::Session, by("y")), "yes");
            }
            (KeyCode::Char(typed), Some((key, offer, lifetime, _)))
                if typed == key && armed && plain =>
            {
                let word = if lifetime == Lifetime::Workspace { "kept" } else { "yes" };
                break (yes(offer.clone(), lifetime, by(&key.to_string())), word);
            }
            (KeyCode::Char('n') | KeyCode::Esc, _) if armed => {
                break (Some(Answer::No { reason: None, by: by("n") }), "no");
            }
            (KeyCode::Char('c'), _) if !plain => {
                let _ = nix::sys::signal::raise(nix::sys::signal::SIGINT);
                break (Some(Answer::No { reason: None, by: by("ctrl-c") }), "no");
            }
            _ => {}
        }
    };
    show(&format!("{word}{HAND_BACK}\r\n"))?;
    Ok(answer)
}

/// What is asked, in lines for a raw terminal, and what a plain yes means.
fn subject(question: &Question) -> Option<(String, &'static str)> {
    match (&question.request.action, &question.detail) {
        (Action::Net(net), _) => {
            Some((format!("vouchsafe: let it connect to {}?", net.host), "yes until it ends"))
        }
        (Action::Credential(facts), _) => {
            let notes: String =
                question.notes.iter().map(|it| format!("  | {}\r\n", Inert::line(it))).collect();
            let subject =
                format!("{notes}vouchsafe: use your {}?", Inert::line(&facts.to_string()));
            Some((subject, vouchsafe_broker::explain::yes_to_use(&facts.usage)))
        }
        (Action::Write(file), Detail::Diff(diff)) => {
            // Not `lines`, which would hide a carriage return at the end of one.
            let lines =
                diff.split_terminator('\n').chain(question.notes.iter().map(String::as_str));
            let lines: String =
                lines.map(|line| format!("  | {}\r\n", Inert::line(line))).collect();
            let path = Inert::line(file.path.as_str());
            let what = if diff.is_empty() { "change" } else { "make the change above to" };
            Some((format!("{lines}vouchsafe: let it {what} {path}?"), "yes"))
        }
        _ => None,
    }
}
