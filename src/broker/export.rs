//! `/export`: writes the conversation to a new file, at a place that a person named.

use std::fs::{self, File};
use std::io::{self, Write};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;
use vouchsafe_common::disk::Stat;
use vouchsafe_common::paths::{resolve, without_dots};
use vouchsafe_policy::{AbsPath, Cause};

use super::{Broker, Grantor, Refusal, changes};
use crate::history::Record;
use crate::workspace::marks::Span;

/// A conversation as a document.
pub(crate) struct Document {
    pub text: String,
    /// It quotes something untrusted, so the file must not pass for trusted when it is read.
    pub untrusted: bool,
}

impl Broker {
    /// `written` may be a directory, or empty for the workspace.
    pub(crate) fn export(
        &self,
        written: &str,
        document: &Document,
        by: Grantor,
    ) -> Result<(), Refusal> {
        let path = self.export_path(written)?;
        let failed = |why: &dyn std::fmt::Display| {
            Refusal::Failed(format!("Nothing was exported to {path}: {why}."))
        };
        let trust = self.log().state().authority.trust_of_path(&path);
        let span = Span::new(vec![(path.clone(), trust)]);
        let mut file = create(&path).map_err(|why| failed(&why))?;
        let mut fill = || {
            let bytes = document.text.as_bytes();
            let cause = document.untrusted.then_some(Cause::Exported);
            let span = self.marks.begin(span.clone(), cause).map_err(|why| failed(&why))?;
            let record = Record::Exported { path: path.clone(), by: by.0.clone() };
            let mut log = self.log();
            log.append(record, &[]).and_then(|()| log.commit())?;
            drop(log);
            file.write_all(bytes).and_then(|()| file.sync_data()).map_err(|why| failed(&why))?;
            let written = Stat::of(&file).map_err(|why| failed(&why))?;
            let account = changes::of_write(&path, [None, Some((bytes, written))], 0, false, 0);
            self.end_span(Some(span), Some(&account));
            Ok(())
        };
        fill().inspect_err(|_| drop(fs::remove_file(&path)))
    }

    fn export_path(&self, written: &str) -> Result<AbsPath, Refusal> {
        let invalid = |why: vouchsafe_policy::Invalid| Refusal::Invalid(why.to_string());
        let mut named = without_dots(&self.ground.workspace.expand(written, &self.ground.home));
        if named.is_dir() || written.ends_with('/') {
            let log = self.log();
            named.push(format!("vouchsafe-{}-{}.md", log.state().id, log.state().seq));
        }
        let real = resolve(&named).map_err(invalid)?;
        let why = if *real != *named {
            format!("a link leads it to {real}. If you mean that place, name it so")
        } else if let Err(why) = self.ground.admit(&real) {
            why.to_string()
        } else if self.facts(real.clone(), None).protected.is_some() {
            "that is a protected path, where a model's words could run or steer later".to_owned()
        } else {
            return Ok(real);
        };
        Err(Refusal::Denied(format!("Nothing was exported to {}: {why}.", named.display())))
    }
}

/// The kernel follows no link on the way, so none can be planted after the path was judged.
fn create(path: &AbsPath) -> io::Result<File> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    match openat2(CWD, &**path, flags, Mode::RUSR | Mode::WUSR, ResolveFlags::NO_SYMLINKS) {
        Ok(file) => Ok(file.into()),
        Err(Errno::EXIST) => Err(io::Error::other("it exists already; name another file")),
        Err(Errno::NOENT) => Err(io::Error::other("its directory does not exist")),
        Err(error) => Err(error.into()),
    }
}
