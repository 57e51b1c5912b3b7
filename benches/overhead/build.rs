//! A whole build, confined and not: many short compiler runs, which is the sandbox's worst case.

use std::fs;

use anyhow::Result;

use crate::fixture::{Fixture, require, time_in_rotation};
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
    let mut bare = fixture.command(MAKE[0]);
    bare.args(&MAKE[1..]);
    let commands = [bare, fixture.confined("full", &MAKE), fixture.confined("landlock", &MAKE)];
    let samples = time_in_rotation(commands, ROUNDS)?;
    compare("a C build in the full tier", &samples[1], "unconfined", &samples[0]);
    compare("a C build in the landlock tier", &samples[2], "unconfined", &samples[0]);
    Ok(())
}
