//! What a person does by typing: `@path` and `!line`. Both cross the gate and are journalled like
//! any call, and the keystroke answers their question.

use std::process::Stdio;

use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::text::as_text;
use vouchsafe_policy::Action;

use super::unconfined::capture;
use super::{
    Broker, Call, Detail, Entry, EntryKind, Finished, Grantor, JournalError, Labelled, Refusal, Tap,
};
use crate::history::{Label, Record, part};
use crate::host::NOT_FOUND;
use crate::provider::ImageFacts;
use crate::redact::Audience;

/// The most of a file that joins the conversation.
const MAX_ATTACHED: usize = 256 << 10;
const NOT_TEXT: &str = "It is binary or UTF-16, and not a PNG, JPEG, GIF or WebP image.";

impl Broker {
    /// Attaches a file's text, an image or a directory's names as trusted. It adds no trust rule.
    pub(crate) fn attach_path(
        &self,
        path: &str,
        by: Grantor,
        cancel: &Cancel,
    ) -> Result<(), JournalError> {
        let call = self.own_call("attach", path, by, cancel);
        let text = if self.ground.workspace.expand(path, &self.ground.home).is_dir() {
            call.search(path).and_then(|permit| permit.list()).map(|listed| listed.map(names))
        } else {
            match call.read(path).and_then(|permit| permit.redeem().unmasked()) {
                Ok(read) => match ImageFacts::of(&read.value) {
                    Ok(Some(facts)) => return self.attach_image(call, read, facts),
                    Ok(None) => {
                        Ok(read.map(|it| self.masker.mask(&it, Audience::Model).into_owned()))
                    }
                    Err(bad) => Err(Refusal::Failed(bad.to_string())),
                },
                refused => refused,
            }
        };
        let text = text.and_then(|read| match read.value.len() {
            _ if read.value.contains(&0) => Err(Refusal::Failed(NOT_TEXT.into())),
            0..=MAX_ATTACHED => Ok(read.map(|bytes| as_text(&bytes))),
            _ => Err(Refusal::Failed(
                "It has more than 256 KiB; ask the model to read a part.".into(),
            )),
        });
        let trusted = text.map(|mut read| {
            read.label.untrusted.clear();
            read
        });
        self.finish_with_attachment(call, trusted, Ok("Attached.".to_owned()))
    }

    fn attach_image(
        &self,
        call: Call<'_>,
        mut read: Labelled<Vec<u8>>,
        facts: ImageFacts,
    ) -> Result<(), JournalError> {
        // A mask would break the image.
        if self.masker.finds(&read.value) {
            let why = "The file holds a secret as text, perhaps in its metadata.";
            return call.finish(Err(Refusal::Failed(why.to_owned())));
        }
        read.label.untrusted.clear();
        let (label, bytes) = (read.label.clone(), std::mem::take(&mut read.value));
        let caption = facts.to_string();
        call.finish(Ok(read.map(|_| Ok("Attached.".to_owned()))))?;
        let record = Record::Attachment { label, instructions: false, image: Some(facts) };
        self.log().append(record, &[(part::TEXT, caption.as_bytes()), (part::PICTURE, &bytes)])
    }

    /// Runs a line in the person's own shell, unconfined, on their terminal. Its output is shown
    /// through `tap` and attached as trusted.
    pub(crate) fn run_own_shell(
        &self,
        line: &str,
        by: Grantor,
        cancel: &Cancel,
        tap: Tap<'_>,
    ) -> Result<(), JournalError> {
        let call = self.own_call("shell", line, by, cancel);
        let launcher = self.launcher(self.env.clone());
        let mut command = launcher.command(self.env.get("SHELL").unwrap_or("/bin/sh".as_ref()));
        command.args(["-c", line]).current_dir(&self.ground.workspace).stdin(Stdio::inherit());
        let permit = call.permit(Action::Shell(self.classify(line)), command, |_| Detail::Path);
        let ran = permit.and_then(|it| {
            capture(it.redeem(), cancel, None, tap, &self.masker).map_err(Refusal::not_run)
        });
        let end = ran.as_ref().map_or(-1, |finished| finished.exit_code);
        let not_found = || launcher.note_on_path().filter(|_| end == NOT_FOUND);
        let note = match not_found().or_else(|| launcher.note_on_line(line)) {
            Some(why) => format!("[Exit code {end}. {why}]"),
            None => format!("[Exit code {end}]"),
        };
        let output = ran.map(|Finished { output, .. }| {
            let text = format!("$ {line}\n{}{note}", as_text(&output));
            Labelled::new(text, Label::trusted("the person's own shell"))
        });
        self.finish_with_attachment(call, output, if end == 0 { Ok(note) } else { Err(note) })
    }
}

fn names(entries: Vec<Entry>) -> Vec<u8> {
    let slash = |it: &Entry| if it.kind == EntryKind::Directory { "/" } else { "" };
    entries.iter().flat_map(|it| [&it.name, slash(it), "\n"]).collect::<String>().into_bytes()
}
