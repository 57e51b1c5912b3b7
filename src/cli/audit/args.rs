//! The flags of `vouchsafe audit`.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

use crate::views::audit::Period;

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
        /// Check this attestation against the checkout's HEAD
        #[arg(long, value_name = "FILE", conflicts_with_all = ["witness", "session", "all"])]
        attestation: Option<PathBuf>,
        /// The attestation must cover every commit since this one
        #[arg(long, value_name = "REVISION", requires = "attestation")]
        base: Option<String>,
    },
    /// Find where sessions did not keep to a policy, whatever policy they had
    #[command(mut_arg("policy", |policy| policy.required(true)))]
    Check {
        #[command(flatten)]
        sources: Sources,
        #[command(flatten)]
        standard: StandardArgs,
        #[command(flatten)]
        period: PeriodArgs,
    },
    /// Say which session, model and prompt wrote each line of a file, and who approved
    Blame {
        file: PathBuf,
        #[command(flatten)]
        bundles: Bundles,
    },
    /// Sign a statement of the sessions behind a range of commits
    Attest {
        /// As git takes it, such as origin/main..HEAD
        range: String,
        /// A new file to write
        #[arg(long, short, value_name = "FILE")]
        output: PathBuf,
    },
    /// Send what is waiting to the witnesses and the collector, and show their health
    Flush,
    /// Decide every recorded request again, and trace each effect and grant
    Replay {
        #[command(flatten)]
        sources: Sources,
        /// Also list what this policy would have decided differently, in place of the user's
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
        /// In the form that cosign and openssl read
        #[arg(long)]
        pem: bool,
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
    #[command(flatten)]
    pub bundles: Bundles,
}

impl Sources {
    pub fn all(bundles: Bundles) -> Self {
        Self { sessions: Sessions { session: None, all: true }, bundles }
    }
}

#[derive(Clone, Debug, Default, Args)]
pub struct Bundles {
    /// Read this bundle, or the .tar files in this folder, and not this machine's journals
    #[arg(long, value_name = "FILE|DIR", requires = "key")]
    pub bundle: Option<PathBuf>,
    /// The public key to trust, or a roster: a file with a key and a machine's name on each line
    #[arg(long, visible_alias = "roster", value_name = "KEY|FILE")]
    pub key: Option<String>,
}

#[derive(Debug, Args)]
pub struct StandardArgs {
    /// The policy to hold the sessions to
    #[arg(long, value_name = "FILE|PRESET")]
    pub policy: Option<String>,
    /// Each session must have had that very policy as its managed one
    #[arg(long, requires = "policy")]
    pub require_managed: bool,
    /// The heads that a witness kept: a directory of them, or a log
    #[arg(long, value_name = "FILE|DIR")]
    pub witness: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, Args)]
pub struct PeriodArgs {
    /// From this date or time (UTC unless it says), or this long ago, such as 30d
    #[arg(long, value_name = "TIME", value_parser = moment)]
    pub since: Option<Timestamp>,
    /// Before this date or time
    #[arg(long, value_name = "TIME", value_parser = moment)]
    pub until: Option<Timestamp>,
}

impl From<PeriodArgs> for Period {
    fn from(PeriodArgs { since, until }: PeriodArgs) -> Self {
        Self { since, until }
    }
}

#[derive(Debug, Args)]
pub struct Activity {
    /// The session's name, id or the start of its id; by default the latest
    #[arg(long, value_name = "ID")]
    pub session: Option<String>,
    #[command(flatten)]
    pub bundles: Bundles,
    /// Show only the latest N records; 0 shows all
    #[arg(long, value_name = "N", default_value_t = 200)]
    pub limit: usize,
    /// List each round as it happened, and not by class
    #[arg(long)]
    pub in_order: bool,
    /// Show this record's evidence and diff
    #[arg(long, value_name = "N", conflicts_with_all = ["limit", "in_order"])]
    pub record: Option<u64>,
}

#[derive(Debug, Args)]
pub struct Export {
    #[command(flatten)]
    pub sources: Sources,
    #[command(flatten)]
    pub standard: StandardArgs,
    /// By default as --output's ending says, or else a bundle
    #[arg(long, ignore_case = true)]
    pub format: Option<Shape>,
    /// A new file to write; by default standard output
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Put prompts, replies, commands and output in the bundle
    #[arg(long)]
    pub include_content: bool,
    #[command(flatten)]
    pub period: PeriodArgs,
    /// Only rows of these classes
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = CLASSES)]
    pub class: Vec<String>,
    /// Only rows about this file or directory, with the providers that its text went to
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
    /// With `-`, read one secret from standard input, and erase only what holds it, in every session
    #[arg(long, value_name = "-", value_parser = standard_input, conflicts_with_all = ["before", "session"])]
    pub text: Option<()>,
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

fn standard_input(text: &str) -> Result<(), &'static str> {
    let advice = "give `-` and pipe the text in, which keeps it out of your shell's history";
    (text == "-").then_some(()).ok_or(advice)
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
