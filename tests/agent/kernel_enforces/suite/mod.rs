//! The scenarios and tasks in `tests/scenarios/`, random sessions, and `docs/containment.md`.

mod hostile;
mod listeners;
mod page;
mod random;
mod scenario;
mod session;
mod tasks;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Mutex;
use std::{fs, thread};

use serde::de::DeserializeOwned;

/// Each file of a directory in `tests/scenarios/`, in the order of their names.
fn load<T: DeserializeOwned>(directory: &str) -> Vec<T> {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/scenarios").join(directory);
    let mut paths: Vec<_> = fs::read_dir(directory).unwrap().map(|it| it.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml")));
    paths.sort();
    let parse = |path: &Path| {
        toml::from_str(&fs::read_to_string(path).unwrap())
            .unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    };
    paths.iter().map(|path| parse(path)).collect()
}

/// Runs the cases whose names hold `$ONLY`, or all, and then names each one that failed.
fn run_all<T: Send>(threads: usize, mut cases: Vec<(String, T)>, run: impl Fn(T) + Sync) {
    let only = std::env::var("ONLY").unwrap_or_default();
    cases.retain(|(name, _)| only.split('|').any(|part| name.contains(part)));
    assert!(!cases.is_empty(), "no case's name holds {only:?}");
    let (queue, failed) = (Mutex::new(cases.into_iter()), Mutex::new(Vec::new()));
    let next = || queue.lock().unwrap().next();
    let work = || {
        while let Some((name, case)) = next() {
            if catch_unwind(AssertUnwindSafe(|| run(case))).is_err() {
                eprintln!("That was: {name}");
                failed.lock().unwrap().push(name);
            }
        }
    };
    thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(work)));
    let failed = failed.into_inner().unwrap();
    assert!(failed.is_empty(), "these failed:\n{}", failed.join("\n"));
}
