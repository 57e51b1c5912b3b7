//! `audit export`.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;

use clap::ValueEnum;
use jiff::{SignedDuration, Timestamp};
use vouchsafe_broker::journal::Contents;
use vouchsafe_common::disk;
use vouchsafe_common::text::count;

use super::args::{Export, Shape};
use super::check::{self, Checked};
use super::sources::Opened;
use crate::cli::exit::{Exit, Failure};
use crate::cli::output::{self, Format};
use crate::config::UsageError;
use crate::session::Launch;
use crate::views::audit::{Compliance, Filter, Report};

pub fn run(place: &Launch, flags: Export, format: Format) -> Result<Exit, Failure> {
    let Export { sources, output, include_content, class, path, .. } = &flags;
    let period = flags.period.into();
    let ending =
        output.as_ref().and_then(|it| Shape::from_str(it.extension()?.to_str()?, true).ok());
    let as_json = (format == Format::Json).then_some(Shape::Jsonl);
    let shape = flags.format.or(ending).or(as_json).unwrap_or(Shape::Bundle);
    let is_checked = flags.standard.policy.is_some() || !flags.standard.witness.is_empty();
    let misuse = match shape {
        _ if path.as_ref().is_some_and(|it| it.to_string_lossy().contains('*')) => {
            Some("--path takes a file or a directory, and no pattern")
        }
        _ if is_checked && shape != Shape::Html => {
            Some("--policy and --witness are for the HTML report; see `audit check`")
        }
        Shape::Bundle if sources.bundles.key.is_some() => {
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
    output.as_deref().map(require_new).transpose()?;
    let Checked { opened, compliance, testimony } = match shape {
        Shape::Html => check::run(place, sources, &flags.standard, period)?,
        _ => Checked {
            opened: Opened::of(place, sources)?,
            compliance: Compliance::default(),
            testimony: None,
        },
    };
    let classes = class.iter().map(|it| it.to_lowercase()).collect();
    let filter = Filter { period, classes, path: path.clone() };
    let began = opened.sessions.iter().map(|it| day_before(&it.id)).min().unwrap_or_default();
    let locate = super::locate::locator(
        place,
        path.as_deref(),
        opened.fleet.is_none(),
        began,
        &opened.sessions,
    )?;
    let mut report = Report::new(filter, locate, opened.problems(), opened.lost().collect());
    let mut ids = Vec::new();
    for found in &opened.sessions {
        if shape != Shape::Bundle {
            report.add(found)?;
        } else if report.chooses(found)? {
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
        Shape::Html => Ok(report.write_html(to, &compliance, testimony.as_ref())?),
    })?;
    let what = match (shape, contents) {
        (Shape::Bundle, Contents::Included) => "with content".to_owned(),
        (Shape::Bundle, Contents::LeftOut) => "without content".to_owned(),
        _ => format!("in {}", count(report.events().count(), "row")),
    };
    output::progress(&format!("Exported {} {what}.", count(ids.len(), "session")));
    report
        .conclusion()
        .iter()
        .filter(|_| shape != Shape::Bundle)
        .for_each(|it| output::progress(it));
    for why in opened.omissions(sources, period).iter().filter(|_| shape != Shape::Html) {
        output::progress(&format!("These rows may not be all: {why}."));
    }
    if path.is_some() && opened.is_only_the_latest(sources) {
        output::progress("Only the latest session was searched. Add --all for the others.");
    }
    let is_absent = |path: &&Path| {
        opened.fleet.is_none()
            && !path.starts_with("~")
            && !disk::exists(&place.workspace.join(path))
    };
    if let Some(path) = path.as_deref().filter(is_absent) {
        output::progress(&format!("There is no {} here now.", path.display()));
    }
    report.problems.iter().for_each(|it| output::error(it));
    if !compliance.findings.is_empty() {
        output::progress(&compliance.verdict());
    }
    Ok(super::verdict(report.problems.is_empty() && (compliance.passed || !is_checked)))
}

/// A session's id starts with the date on which it began.
fn day_before(session: &str) -> Timestamp {
    let start = session.get(..8).and_then(|day| format!("{day}T000000Z").parse::<Timestamp>().ok());
    start.map_or(Timestamp::UNIX_EPOCH, |it| it - SignedDuration::from_hours(24))
}

pub fn require_new(file: &Path) -> Result<(), UsageError> {
    match file.symlink_metadata() {
        Ok(_) => Err(UsageError(format!("{} exists; choose another name", file.display()))),
        Err(_) => Ok(()),
    }
}

/// The file appears whole or not at all, readable by its owner alone, and replaces nothing.
#[expect(clippy::disallowed_methods, reason = "writes the file that a person named")]
pub fn write(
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
