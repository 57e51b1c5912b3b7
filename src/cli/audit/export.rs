//! `audit export`.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;

use clap::ValueEnum;
use vouchsafe_broker::journal::Contents;
use vouchsafe_common::text::count;

use super::args::{Export, Shape};
use super::sources::Opened;
use crate::cli::exit::{Exit, Failure};
use crate::cli::output::{self, Format};
use crate::config::UsageError;
use crate::session::Launch;
use crate::views::audit::{Filter, Report};

pub fn run(place: &Launch, flags: Export, format: Format) -> Result<Exit, Failure> {
    let Export { sources, output, include_content, since, until, class, path, .. } = &flags;
    let ending =
        output.as_ref().and_then(|it| Shape::from_str(it.extension()?.to_str()?, true).ok());
    let as_json = (format == Format::Json).then_some(Shape::Jsonl);
    let shape = flags.format.or(ending).or(as_json).unwrap_or(Shape::Bundle);
    let misuse = match shape {
        Shape::Bundle if sources.key.is_some() => {
            Some("only the machine that signed a journal can bundle it; choose a --format")
        }
        Shape::Bundle if output.is_none() && io::stdout().is_terminal() => {
            Some("a bundle is not text; add --output FILE.tar, or choose a --format")
        }
        Shape::Bundle => None,
        _ if *include_content => Some("--include-content is for bundles"),
        _ => None,
    };
    if let Some(misuse) = misuse {
        return Err(UsageError(misuse.to_owned()).into());
    }
    if let Some(taken) = output.as_ref().filter(|it| it.symlink_metadata().is_ok()) {
        return Err(UsageError(format!("{} exists; choose another name", taken.display())).into());
    }
    let opened = Opened::of(place, sources)?;
    let classes = class.iter().map(|it| it.to_lowercase()).collect();
    let filter = Filter { since: *since, until: *until, classes, path: path.clone() };
    let mut report = Report { filter, sessions: Vec::new(), problems: opened.problems() };
    let mut ids = Vec::new();
    for found in &opened.sessions {
        if shape != Shape::Bundle {
            report.add(&found.store, &found.id, found.machine.as_deref())?;
        } else if report.chooses(&found.store, &found.id)? {
            // A chain cannot be cut, so a filter chooses whole sessions for a bundle.
            ids.push(found.id.clone());
        }
    }
    ids.extend(report.sessions.iter().map(|it| it.id.clone()));
    let contents = if *include_content { Contents::Included } else { Contents::LeftOut };
    write(output.as_deref(), |to| match shape {
        Shape::Bundle => Ok(place.dirs.store().bundle(&ids, contents, to).map(drop)?),
        Shape::Jsonl => Ok(report.write_jsonl(to)?),
        Shape::Csv => Ok(report.write_csv(to)?),
        Shape::Html => Ok(report.write_html(to)?),
    })?;
    let what = match (shape, contents) {
        (Shape::Bundle, Contents::Included) => "with content".to_owned(),
        (Shape::Bundle, Contents::LeftOut) => "without content".to_owned(),
        _ => format!("in {}", count(report.events().count(), "row")),
    };
    output::progress(&format!("Exported {} {what}.", count(ids.len(), "session")));
    report.problems.iter().for_each(|it| output::error(it));
    Ok(super::verdict(report.problems.is_empty()))
}

/// The file appears whole or not at all, readable by its owner alone, and replaces nothing.
#[expect(clippy::disallowed_methods, reason = "writes the file that a person named")]
fn write(
    file: Option<&Path>,
    fill: impl FnOnce(&mut dyn Write) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let Some(file) = file else {
        let mut out = BufWriter::new(io::stdout().lock());
        return fill(&mut out).and_then(|()| Ok(out.flush()?));
    };
    let unwritable =
        |why: io::Error| io::Error::other(format!("cannot write {}: {why}", file.display()));
    let folder = std::path::absolute(file)?.with_file_name("");
    let staged = tempfile::Builder::new().tempfile_in(folder).map_err(unwritable)?;
    let mut out = BufWriter::new(staged.as_file());
    fill(&mut out)?;
    out.flush().and_then(|()| staged.as_file().sync_data()).map_err(unwritable)?;
    drop(out);
    Ok(staged.persist_noclobber(file).map(drop).map_err(|it| unwritable(it.error))?)
}
