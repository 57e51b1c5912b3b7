//! What can be done with a reference: write it, feed it to a command, process it or reveal it.

use std::fs::File;
use std::io::{self, Seek, Write as _};
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};
use vouchsafe_common::text::clip;
use vouchsafe_policy::Action;

use super::run::{Command, no_placeholder};
use super::view::Role;
use super::watch::{Streams, Tap};
use crate::files::read_write::Write;
use crate::gate::call::Call;
use crate::gate::finished::Finished;
use crate::gate::permit::{Permit, Showing};
use crate::gate::window::MAX_RESULT;
use crate::labelled::Labelled;
use crate::person::question::Detail;
use crate::record::Label;
use crate::refusal::Refusal;

/// A command, with the content for its standard input.
pub struct Piped<'a>(Command<'a>, OwnedFd);

pub struct Reveal(Labelled<String>);

impl<'a> Call<'a> {
    /// From here on the call is judged as carrying this content.
    fn take_up(&self, reference: &str) -> Result<Vec<u8>, Refusal> {
        let found = self.broker.log().recall(reference.trim());
        let (bytes, label) = found.filter(|(_, it)| !it.untrusted.is_empty()).ok_or_else(|| {
            let name = clip(reference, 64);
            Refusal::Invalid(format!("There is no reference `{name}`. One looks like op2.1."))
        })?;
        self.contact.carried.borrow_mut().absorb(label);
        Ok(bytes)
    }

    fn as_carried<T>(&self, value: T) -> Labelled<T> {
        let origin = "quarantine".to_owned();
        Labelled::new(value, Label { origin, ..self.contact.carried.borrow().clone() })
    }

    /// For a processor. Whatever is made of them keeps their labels, and so is quarantined too.
    pub fn contents(&self, references: &[String]) -> Result<Labelled<Vec<Vec<u8>>>, Refusal> {
        let contents = references.iter().map(|it| self.take_up(it)).collect::<Result<_, _>>()?;
        Ok(self.as_carried(contents))
    }

    pub fn write_from(&self, path: &str, reference: &str) -> Result<Permit<Write<'a>>, Refusal> {
        self.write(path, self.take_up(reference)?)
    }

    pub fn pipe(&self, line: &str, reference: &str) -> Result<Permit<Piped<'a>>, Refusal> {
        let bytes = self.take_up(reference)?;
        no_placeholder(&String::from_utf8_lossy(&bytes))?;
        let input = sealed_file(&bytes).map_err(Refusal::not_run)?;
        self.contact.input.replace(Some(bytes));
        self.shell_as(line, Role::Foreground, |command| Piped(command, input))
    }

    pub fn reveal(&self, reference: &str) -> Result<Permit<Reveal>, Refusal> {
        let bytes = self.take_up(reference)?;
        if bytes.len() > MAX_RESULT {
            return Err(Refusal::Invalid(format!(
                "A person is asked to read {} KiB at most. Reveal a part or a summary of it.",
                MAX_RESULT >> 10
            )));
        }
        let reference = reference.trim().to_owned();
        let showing = |text: &String| Showing::of(Detail::Text(text.clone()));
        let text = String::from_utf8_lossy(&bytes).into_owned();
        self.authorize(Action::Reveal { reference }, text, showing, |text, _, _| {
            let mut text = self.as_carried(text);
            text.evidence.sealing.revealed = true;
            if self.contact.endorsed.get() {
                text.label.untrusted.clear();
            }
            Reveal(text)
        })
    }
}

impl Permit<Piped<'_>> {
    pub fn run(self, timeout: Duration, live: Tap<'_>) -> Result<Labelled<Finished>, Refusal> {
        let Piped(Command { caller, cancel, task }, input) = self.redeem();
        task.run(caller, cancel, Streams::Fed { input, timeout, live })
    }
}

impl Permit<Reveal> {
    pub fn text(self) -> Labelled<String> {
        self.redeem().0
    }
}

/// Unlike a pipe it needs no thread to fill it, and a command that reads nothing blocks nobody.
fn sealed_file(bytes: &[u8]) -> io::Result<OwnedFd> {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let mut file = File::from(memfd_create("input", flags)?);
    file.write_all(bytes)?;
    file.rewind()?;
    fcntl_add_seals(&file, SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK)?;
    Ok(file.into())
}
