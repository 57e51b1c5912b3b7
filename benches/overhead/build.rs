//! A whole build, confined and not: many short compiler runs, which is the sandbox's worst case.

use std::fs;
use std::process::Stdio;

use anyhow::Result;

use crate::fixture::{Fixture, require, time};
use crate::samples::compare;

const SOURCES: usize = 100;
const ROUNDS: usize = 7;
const MAKE: [&str; 3] = ["make", "-sBj2", "all"];

pub fn run() -> Result<()> {
    require("make", "make")?;
    require("cc", "gcc")?;
    let fixture = Fixture::new(20)?;
    let function = |n| {
        format!(
            "int f{n}(char *s) {{ int t = 0; while (*s) t = t * {n} + *s++; return printf(\"%d\", t); }}\n"
        )
    };
    let source = "#include <stdio.h>\n#include <stdlib.h>\n".to_owned()
        + &(0..20).map(function).collect::<String>();
    for number in 0..SOURCES {
        fs::write(fixture.work.join(format!("{number}.c")), &source)?;
    }
    fs::write(fixture.work.join(".gitignore"), "*.o\n")?;
    fs::write(
        fixture.work.join("Makefile"),
        "CFLAGS = -O2\nall: $(patsubst %.c,%.o,$(wildcard *.c))\n",
    )?;
    let confined = |tier| {
        let mut command = fixture.vouchsafe();
        command.args(["run", "--sandbox", tier, "--"]).args(MAKE).stderr(Stdio::null());
        command
    };
    let mut commands = [fixture.command(MAKE[0]), confined("full"), confined("landlock")];
    commands[0].args(&MAKE[1..]);
    let mut samples = [const { Vec::new() }; 3];
    for _ in 0..ROUNDS {
        for (command, samples) in commands.iter_mut().zip(&mut samples) {
            samples.push(time(command)?);
        }
    }
    compare("a C build in the full tier", &samples[1], "unconfined", &samples[0]);
    compare("a C build in the landlock tier", &samples[2], "unconfined", &samples[0]);
    Ok(())
}
