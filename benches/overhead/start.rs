//! Confining one trivial program, from start to exit.

use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;

use crate::fixture::{Fixture, require, time};
use crate::samples::compare;

const WARM_UP: usize = 5;
const ROUNDS: usize = 100;
/// The kernel tears namespaces down after the exit, which would be charged to whoever ran next.
const PAUSE: Duration = Duration::from_millis(25);
const BWRAP: &str = "--unshare-all --die-with-parent --new-session --ro-bind /usr /usr \
    --ro-bind /etc /etc --ro-bind-try /bin /bin --ro-bind-try /sbin /sbin --ro-bind-try /lib /lib \
    --ro-bind-try /lib64 /lib64 --proc /proc --dev /dev --tmpfs /tmp";

pub fn run() -> Result<()> {
    require("bwrap", "bubblewrap")?;
    let mut fixture = Fixture::new(20)?;
    let (mut vouchsafe, mut bwrap) = (fixture.vouchsafe(), fixture.command("bwrap"));
    vouchsafe.args(["run", "--", "/bin/true"]).stderr(Stdio::null());
    bwrap.args(BWRAP.split(' ')).arg("--bind").args([&fixture.work; 2]).arg("/bin/true");
    // Where the time goes: the same with syncs that cost nothing, and loading the program at all.
    fixture.keep_state_in_memory()?;
    let (mut unsynced, mut loading) = (fixture.vouchsafe(), fixture.vouchsafe());
    unsynced.args(vouchsafe.get_args()).stderr(Stdio::null());
    loading.arg("--version").stdout(Stdio::null());
    let mut cases = [vouchsafe, unsynced, loading, bwrap].map(|command| (command, Vec::new()));
    for _ in 0..WARM_UP + ROUNDS {
        for (command, samples) in &mut cases {
            samples.push(time(command)?);
            sleep(PAUSE);
        }
    }
    let [ours @ .., theirs] = cases.each_ref().map(|(_, samples)| &samples[WARM_UP..]);
    let titles = ["run -- /bin/true", "the same, with its state in memory", "--version"];
    for (title, ours) in titles.into_iter().zip(ours) {
        compare(title, ours, "bwrap --unshare-all", theirs);
    }
    let size = std::fs::metadata(env!("CARGO_BIN_EXE_vouchsafe"))?.len();
    println!("the stripped program: {:.1} MiB", size as f64 / f64::from(1 << 20));
    Ok(())
}
