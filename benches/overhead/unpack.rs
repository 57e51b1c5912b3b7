//! Work that does nothing but change files, which is the write gate's worst case.

use anyhow::Result;

use crate::fixture::{Fixture, require, time, time_in_rotation};
use crate::samples::compare;

const FILES: usize = 20_000;
const ROUNDS: usize = 7;
const WORK: [&str; 3] = ["sh", "-ec", "tar xf tree.tar; rm -r tree"];

pub fn run() -> Result<()> {
    require("tar", "tar")?;
    let fixture = Fixture::new(20)?;
    fixture.fill("tree", FILES)?;
    time(fixture.command("tar").args(["cf", "tree.tar", "--remove-files", "tree"]))?;
    let mut bare = fixture.command(WORK[0]);
    bare.args(&WORK[1..]);
    let commands = [bare, fixture.confined("full", &WORK), fixture.confined("landlock", &WORK)];
    let [bare, full, landlock] = time_in_rotation(commands, ROUNDS)?;
    compare("unpacking and deleting 20,000 files in the full tier", &full, "unconfined", &bare);
    compare("the same in the landlock tier", &landlock, "unconfined", &bare);
    Ok(())
}
