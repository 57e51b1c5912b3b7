//! Writes a new file at a place that a person named, as `/export` does.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io::Errno;
use vouchsafe_common::disk::Stat;
use vouchsafe_common::paths::resolve;
use vouchsafe_policy::{AbsPath, Cause};

use super::changes;
use crate::person::grantor::Grantor;
use crate::record::Record;
use crate::refusal::Refusal;
use crate::state::Console;
use crate::workspace::marks::Span;

impl Console {
    /// With `is_untrusted` the file is marked, so that it does not pass for trusted when it is read.
    pub fn save_as(
        &self,
        named: &Path,
        bytes: &[u8],
        is_untrusted: bool,
        by: &Grantor,
    ) -> Result<(), Refusal> {
        let path = self.admit_new_file(named)?;
        let failed = |why: &dyn std::fmt::Display| {
            Refusal::Failed(format!("Nothing was exported to {path}: {why}."))
        };
        let trust = self.log().state().authority.trust_of_path(&path);
        let span = Span::new(vec![(path.clone(), trust)]);
        let mut file = create(&path).map_err(|why| failed(&why))?;
        let mut fill = || {
            let cause = is_untrusted.then_some(Cause::Exported);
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

    fn admit_new_file(&self, named: &Path) -> Result<AbsPath, Refusal> {
        let real = resolve(named).map_err(|why| Refusal::Invalid(why.to_string()))?;
        let why = if *real != *named {
            format!("a link leads it to {real}. If you mean that place, name it so")
        } else if let Err(why) = self.ground.admit(&real) {
            why.to_string()
        } else if self.facts(real.clone(), None).protected.is_some() {
            "that is a protected path, where a model's words could run or steer later".to_owned()
        } else {
            return Ok(real);
        };
        Err(Refusal::denied(format!("Nothing was exported to {}: {why}.", named.display())))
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
