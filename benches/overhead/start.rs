//! Confining one trivial program, from start to exit.

use std::process::Stdio;

use anyhow::Result;

use crate::fixture::{Fixture, time_in_rotation};
use crate::samples::compare;

const ROUNDS: usize = 100;

pub fn run() -> Result<()> {
    let mut fixture = Fixture::new(20)?;
    let vouchsafe = fixture.confined("full", &["/bin/true"]);
    let bwrap = fixture.bubblewrapped(&["/bin/true"])?;
    // Where the time goes: the same with syncs that cost nothing, and loading the program at all.
    fixture.keep_state_in_memory()?;
    let unsynced = fixture.confined("full", &["/bin/true"]);
    let mut loading = fixture.vouchsafe();
    loading.arg("--version").stdout(Stdio::null());
    let [ours @ .., theirs] = time_in_rotation([vouchsafe, unsynced, loading, bwrap], ROUNDS)?;
    let titles = ["run -- /bin/true", "the same, with its state in memory", "--version"];
    for (title, ours) in titles.into_iter().zip(ours) {
        compare(title, &ours, "bwrap --unshare-all", &theirs);
    }
    let size = std::fs::metadata(env!("CARGO_BIN_EXE_vouchsafe"))?.len();
    println!("the stripped program: {:.1} MiB", size as f64 / f64::from(1 << 20));
    Ok(())
}
