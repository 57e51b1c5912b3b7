//! Confining one trivial program, from start to exit.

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
    let fixture = Fixture::new(20)?;
    let (mut vouchsafe, mut bwrap) = (fixture.vouchsafe(), fixture.command("bwrap"));
    vouchsafe.args(["run", "--", "/bin/true"]).stderr(std::process::Stdio::null());
    bwrap.args(BWRAP.split(' ')).arg("--bind").args([&fixture.work; 2]).arg("/bin/true");
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..WARM_UP + ROUNDS {
        for (command, samples) in [(&mut vouchsafe, &mut ours), (&mut bwrap, &mut theirs)] {
            samples.push(time(command)?);
            sleep(PAUSE);
        }
    }
    compare("run -- /bin/true", &ours[WARM_UP..], "bwrap --unshare-all", &theirs[WARM_UP..]);
    Ok(())
}
