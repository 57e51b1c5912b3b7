//! `--worktree` and `vouchsafe apply`.

use std::io;
use std::os::fd::AsFd;
use std::time::Instant;

use bstr::ByteSlice;
use crossterm::event::{KeyCode, KeyModifiers};
use crossterm::terminal::{disable_raw_mode, enable_raw_mode};
use vouchsafe_broker::Grantor;
use vouchsafe_common::text::{Inert, count, shell_quote, some_of};

use super::exit::{Exit, Failure};
use super::{interactive, output};
use crate::config::UsageError;
use crate::keyboard::{Arming, Input, Keyboard};
use crate::session::{Launch, Worktree, WorktreeChanges};

const FILE_HEADING: &str = "diff --git ";

#[expect(clippy::disallowed_methods, reason = "speaks for the command line")]
pub fn create(origin: &Launch) -> Result<Worktree, Failure> {
    let worktree = Worktree::create(origin, Grantor::flag("--worktree"))?;
    output::error(&format!(
        "working in {}, from your last commit. Your uncommitted changes are not there.",
        worktree.top
    ));
    Ok(worktree)
}

pub fn tell_how_to_apply(worktree: &Worktree) {
    let name = &worktree.name;
    let workspace = shell_quote(worktree.workspace.as_str());
    output::error(&format!(
        "`vouchsafe apply {name}` shows the worktree's changes and applies them. To go on with the \
         session: cd {workspace} && vouchsafe --continue"
    ));
}

pub fn apply(place: &Launch, name: Option<&str>, yes: bool) -> Result<Exit, Failure> {
    let all = Worktree::all_for(place);
    let named: Vec<_> =
        all.iter().filter(|it| name.is_none_or(|name| it.name.starts_with(name))).collect();
    let names: Vec<_> = all.iter().map(|it| it.name.as_str()).collect();
    match named[..] {
        [only] => offer(place, only, yes),
        _ if all.is_empty() => {
            Err(UsageError("--worktree has made no worktree from here".into()).into())
        }
        _ => Err(UsageError(format!("name one of these worktrees: {}", names.join(", "))).into()),
    }
}

/// Shows the changes, and applies exactly those if the person says yes.
#[expect(clippy::disallowed_methods, reason = "speaks for the command line")]
pub fn offer(place: &Launch, worktree: &Worktree, yes: bool) -> Result<Exit, Failure> {
    let origin = &worktree.origin;
    let changes = worktree.changes(place)?;
    let what_remains = what_remains(worktree, &changes);
    if changes.patch.is_empty() {
        output::error(&format!("the worktree has no changes to apply. {what_remains}"));
        return Ok(Exit::Done);
    }
    let patch = changes.patch.to_str_lossy();
    output::out(&readable(&patch))?;
    let files = count(patch.lines().filter(|line| line.starts_with(FILE_HEADING)).count(), "file");
    if let Some(names) = some_of(changes.marked.iter().map(|(path, _)| path.to_string())) {
        output::error(&format!("these hold untrusted text, and will be marked here too: {names}"));
    }
    let by = match yes {
        true => Some(Grantor::flag("--yes")),
        false if interactive::require_terminal().is_err() => {
            output::error("not applied: there is nobody to ask. --yes applies these changes.");
            return Ok(Exit::NeededApproval);
        }
        false => confirm(&format!("Apply the changes to {files} above to {origin}?"))?,
    };
    let Some(by) = by else {
        tell_how_to_apply(worktree);
        return Ok(Exit::Done);
    };
    worktree.apply(place, &changes, by).map_err(|error| {
        let Failure { exit, message } = error.into();
        Failure {
            exit,
            message: format!("nothing was applied, and the worktree is as it was: {message}"),
        }
    })?;
    output::error(&format!(
        "applied the changes to {files}, uncommitted; `vouchsafe undo` takes them back. {what_remains}"
    ));
    Ok(Exit::Done)
}

/// Deleting the worktree is advised only if that would lose nothing.
fn what_remains(Worktree { top, .. }: &Worktree, changes: &WorktreeChanges) -> String {
    let names: Vec<_> = changes.left_out.iter().map(|it| it.to_string_lossy()).collect();
    match names.is_empty() {
        true => format!(
            "To delete the worktree: git worktree remove --force {}",
            shell_quote(top.as_str())
        ),
        false => format!(
            "Secret files and nested repositories are not applied. Copy these from {top} if you want them: {}",
            names.join(", ")
        ),
    }
}

/// The patch, less the encoded content of binary files.
fn readable(patch: &str) -> String {
    let mut shown = String::new();
    let mut is_encoded = false;
    // Not `lines`, which would hide a carriage return at the end of one.
    for line in patch.split_terminator('\n') {
        is_encoded &= !line.starts_with(FILE_HEADING);
        if !is_encoded {
            shown += &format!("  {}\n", Inert::block(line));
        }
        is_encoded |= line == "GIT binary patch";
    }
    shown
}

/// `None` is a no. As in the interface, a key that was typed ahead answers nothing.
fn confirm(question: &str) -> io::Result<Option<Grantor>> {
    enable_raw_mode()?;
    let answer = read_answer(question);
    disable_raw_mode()?;
    let answer = answer?;
    output::out(if answer.is_some() { "yes\n" } else { "no\n" })?;
    Ok(answer)
}

fn read_answer(question: &str) -> io::Result<Option<Grantor>> {
    let (never, _open) = io::pipe()?;
    let mut keyboard = Keyboard::open();
    let mut arming = Arming::new(Instant::now());
    while !arming.is_armed(Instant::now()) {
        let pause = arming.armed_at().saturating_duration_since(Instant::now());
        if keyboard.next(never.as_fd(), Some(pause))?.is_some() {
            arming = Arming::new(Instant::now());
        }
    }
    output::out(&format!("{} y yes, n no: ", Inert::line(question)))?;
    loop {
        let Some(Input::Key(key)) = keyboard.next(never.as_fd(), None)? else { continue };
        match (key.event().code, key.event().modifiers) {
            (KeyCode::Char('y'), KeyModifiers::NONE) => {
                return Ok(Some(key.into_typed().into_grantor("y")));
            }
            (KeyCode::Char('n') | KeyCode::Esc, _) => return Ok(None),
            (KeyCode::Char('c' | 'd'), KeyModifiers::CONTROL) => return Ok(None),
            _ => {}
        }
    }
}
