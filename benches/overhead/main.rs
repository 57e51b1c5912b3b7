//! What vouchsafe costs, beside a peer measured in the same run. See `docs/performance.md`.

#![allow(clippy::disallowed_methods, reason = "benchmarks set up files and processes")]

mod archive;
mod audit;
mod build;
mod daemon;
mod download;
mod fixture;
mod fleet;
mod grep;
mod interface;
mod model;
mod samples;
mod servers;
mod sessions;
mod start;
mod trees;
mod turn;
mod unpack;

use anyhow::{Result, ensure};

type Benchmark = fn() -> Result<()>;

const ALL: &[(&str, Benchmark)] = &[
    ("start", start::run),
    ("servers", servers::run),
    ("turn", turn::run),
    ("grep", grep::run),
    ("resume", sessions::resume),
    ("sessions", sessions::list),
    ("audit", audit::run),
    ("fleet", fleet::run),
    ("archive", archive::run),
    ("build", build::run),
    ("interface", interface::run),
    ("daemon", daemon::run),
    ("tree-size", trees::run),
    ("unpack", unpack::run),
    ("download", download::run),
];

fn main() -> Result<()> {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let names: Vec<_> = ALL.iter().map(|(name, _)| *name).collect();
    for word in &wanted {
        ensure!(names.contains(&word.as_str()), "no benchmark `{word}`; choose from {names:?}");
    }
    for (name, run) in ALL {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            run()?;
        }
    }
    Ok(())
}
