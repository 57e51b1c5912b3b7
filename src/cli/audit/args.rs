//! The flags of `vouchsafe audit`.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

const CLASSES: [&str; 9] = [
    "prompt", "effect", "authority", "boundary", "evidence", "remote", "health", "capability",
    "context",
];

#[derive(Debug, Subcommand)]
pub enum Audit {
    /// Check the chain, its signature, its head and its content
    Verify {
        #[command(flatten)]
        sources: Sources,
        /// Also check against the heads that a witness kept: a directory of them, or a log
        #[arg(long, value_name = "FILE|DIR")]
        witness: Vec<PathBuf>,
    },
    /// Send what is waiting to the witnesses and the collector, and show their health
    Flush,
    /// Decide every recorded request again, and trace each effect and grant
    Replay {
        #[command(flatten)]
        sources: Sources,
        /// Also list what this policy would have decided differently
        #[arg(long, value_name = "FILE|PRESET")]
        policy: Option<String>,
    },
    /// Write a bundle that verifies elsewhere, or a report
    Export(Export),
    /// Destroy sessions' content for good; their chains still verify and replay
    Erase(Erase),
    /// Show the public key that verifies this machine's journals
    Key {
        #[command(subcommand)]
        action: Option<KeyAction>,
    },
}

#[derive(Clone, Debug, Default, Args)]
pub struct Sessions {
    /// The session; by default this directory's latest
    #[arg(long, value_name = "ID")]
    pub session: Option<String>,
    /// Every session of every directory
    #[arg(long, conflicts_with = "session")]
    pub all: bool,
}

#[derive(Clone, Debug, Args)]
pub struct Sources {
    #[command(flatten)]
    pub sessions: Sessions,
    /// Read this bundle, or the .tar files in this folder, and not this machine's journals
    #[arg(long, value_name = "FILE|DIR", requires = "key")]
    pub bundle: Option<PathBuf>,
    /// The public key to trust, or a roster: a file with a key and a machine's name on each line
    #[arg(long, visible_alias = "roster", value_name = "KEY|FILE")]
    pub key: Option<String>,
}

#[derive(Debug, Args)]
pub struct Export {
    #[command(flatten)]
    pub sources: Sources,
    /// By default as --output's ending says, or else a bundle
    #[arg(long, ignore_case = true)]
    pub format: Option<Shape>,
    /// A new file to write; by default standard output
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Put prompts, replies, commands and output in the bundle
    #[arg(long)]
    pub include_content: bool,
    /// From this date or time (UTC unless it says), or this long ago, such as 30d
    #[arg(long, value_name = "TIME", value_parser = moment)]
    pub since: Option<Timestamp>,
    /// Before this date or time
    #[arg(long, value_name = "TIME", value_parser = moment)]
    pub until: Option<Timestamp>,
    /// Only rows of these classes
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = CLASSES)]
    pub class: Vec<String>,
    /// Only rows about this file or directory
    #[arg(long)]
    pub path: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Shape {
    #[value(alias = "tar")]
    Bundle,
    Jsonl,
    Csv,
    #[value(alias = "htm")]
    Html,
}

#[derive(Debug, Args)]
pub struct Erase {
    #[command(flatten)]
    pub sessions: Sessions,
    /// Only sessions last used before this date, or this long ago, such as 90d
    #[arg(long, value_name = "TIME", value_parser = moment)]
    pub before: Option<Timestamp>,
    /// Why, for the record, which cannot be erased
    #[arg(long, value_name = "TEXT", default_value = "audit erase")]
    pub reason: String,
    /// Do it; without this, only list what would go
    #[arg(long)]
    pub yes: bool,
}

#[derive(Debug, Subcommand)]
pub enum KeyAction {
    /// Make a new signing key, and sign every intact journal over to it
    Rotate,
    /// Give a new store its signing key: 64 hex digits on standard input
    Import,
}

fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let text = text.trim();
    let dated =
        || Some(text.parse::<DateTime>().ok()?.to_zoned_datetime(TimeZone::UTC).ok()?.timestamp());
    let ago = || {
        let span = text.to_lowercase().parse::<Span>().ok()?.abs();
        Some(Timestamp::now().to_zoned_datetime(TimeZone::UTC).checked_sub(span).ok()?.timestamp())
    };
    let found = text.parse().ok().or_else(dated).or_else(ago);
    found.ok_or("give a date (2026-03-01), a time (2026-03-01T09:30Z) or an age (12h, 30d)")
}
