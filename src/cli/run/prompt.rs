//! Asks about a host, on the person's own terminal, while the program's output is held back.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::Instant;

use crossterm::event::{KeyCode, KeyModifiers};
use vouchsafe_policy::Action;

use crate::broker::{Answer, Grantor, Lifetime, Offer, Question};
use crate::keyboard::{Arming, Input, Keyboard};
use crate::text::Inert;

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
    let Action::Net(net) = &question.request.action else { return Ok(None) };
    let grant = question.offers.iter().find(|offer| matches!(offer, Offer::Expand(_)));
    let keep = if grant.is_some() { ", G yes and keep it for this workspace" } else { "" };
    show(&format!(
        "{TAKE_OVER}vouchsafe: let it connect to {}? Rule {}: {}.\x07",
        net.host,
        Inert::line(&question.decision.rule),
        Inert::line(&question.reason),
    ))?;
    let (mut keyboard, mut arming) = (Keyboard::open(), Arming::new(Instant::now()));
    let yes = |offer, lifetime, by| Some(Answer::Yes { offer, lifetime, by });
    let mut invited = false;
    let (answer, word) = loop {
        // The answers are shown once they are taken, which is when typing has paused.
        let pause = (!invited).then(|| arming.armed_at().saturating_duration_since(Instant::now()));
        let key = match keyboard.next(wake, pause)? {
            None if !invited && arming.is_armed(Instant::now()) => {
                show(&format!("\r\nvouchsafe: y yes until it ends{keep}, n no: "))?;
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
        let (event, armed) = (key.event(), invited && arming.is_armed(key.at()));
        arming = Arming::new(key.at());
        let by = |name| Grantor::typed(key.into_typed(), name);
        let plain = event.modifiers.difference(KeyModifiers::SHIFT).is_empty();
        match (event.code, grant) {
            (KeyCode::Char('y'), _) if armed && plain => {
                break (yes(Offer::Once, Lifetime::Session, by("y")), "yes");
            }
            (KeyCode::Char('G'), Some(offer)) if armed && plain => {
                break (yes(offer.clone(), Lifetime::Workspace, by("G")), "kept");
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
