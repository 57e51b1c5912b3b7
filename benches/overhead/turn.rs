//! One `bash` call in a turn, timed from the model's reply to the whole of its next request.

use std::fs::{self, File};
use std::io::Write;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::fixture::{Fixture, PAUSE, require, time};
use crate::model::Model;
use crate::samples::compare;

/// Stands for the model's thinking. A real one takes far longer.
const THINKING: Duration = Duration::from_millis(20);
/// How many calls each figure is taken from.
const WINDOW: usize = 50;

#[derive(Default)]
struct Turn {
    first_request: usize,
    calls: Vec<Duration>,
    bare: Vec<Duration>,
    bubblewrapped: Vec<Duration>,
    /// Bare bash, between the syncs that a call needs.
    floor: Vec<Duration>,
}

pub fn run() -> Result<()> {
    let fixture = Fixture::new(20)?;
    let turn = Turn::take(&fixture, "true", 500, THINKING)?;
    turn.report("small repository", 50);
    turn.report("small repository", 500);
    let (early, late) = (&turn.calls[..WINDOW], &turn.calls[500 - WINDOW..]);
    compare("bash true, calls 451 to 500", late, "calls 1 to 50", early);
    compare("bash true, calls 1 to 50", early, "bash in bwrap", &turn.bubblewrapped[..WINDOW]);
    compare("bash true, calls 1 to 50", early, "bash and four syncs", &turn.floor[..WINDOW]);
    Turn::take(&fixture, "true", 50, Duration::ZERO)?.report("model answers at once", 50);
    let mut unsynced = Fixture::new(20)?;
    unsynced.keep_state_in_memory()?;
    Turn::take(&unsynced, "true", 50, THINKING)?.report("its state in memory", 50);
    println!("first request: {} bytes", turn.first_request);
    Ok(())
}

/// How long each of so many calls in one turn takes.
pub fn time_calls(fixture: &Fixture, command: &str, calls: usize) -> Result<Vec<Duration>> {
    Ok(Turn::take(fixture, command, calls, THINKING)?.calls)
}

impl Turn {
    fn take(fixture: &Fixture, command: &str, calls: usize, thinking: Duration) -> Result<Self> {
        require("bash", "bash")?;
        fixture.scripted(calls + 2, |model| Self::play(model, fixture, command, calls, thinking))
    }

    fn play(
        model: &mut Model,
        fixture: &Fixture,
        command: &str,
        calls: usize,
        thinking: Duration,
    ) -> Result<Self> {
        let mut turn = Self { first_request: model.request()?.len(), ..Self::default() };
        let [content, records] =
            ["content", "records"].map(|it| File::create(fixture.state().with_file_name(it)));
        let mut files = [content?, records?];
        let mut commit = || {
            files
                .iter_mut()
                .try_for_each(|it| it.write_all(&[b'x'; 800]).and_then(|()| it.sync_data()))
        };
        let mut bubblewrapped = fixture.bubblewrapped(&["bash", "-c", "true"])?;
        for id in 0..calls {
            thread::sleep(thinking);
            let started = Instant::now();
            model.call_bash(id, command)?;
            model.request()?;
            turn.calls.push(started.elapsed());
            let started = Instant::now();
            commit()?;
            turn.bare.push(time(fixture.command("bash").args(["-c", "true"]))?);
            commit()?;
            turn.floor.push(started.elapsed());
            if !thinking.is_zero() {
                thread::sleep(PAUSE);
                turn.bubblewrapped.push(time(&mut bubblewrapped)?);
            }
        }
        // Refusals would be quick too.
        model.call_bash(calls, "touch ran")?;
        model.request()?;
        model.finish()?;
        fs::remove_file(fixture.work.join("ran")).context("the agent's commands did not run")?;
        Ok(turn)
    }

    fn report(&self, case: &str, last: usize) {
        let (window, first) = (last - WINDOW..last, last - WINDOW + 1);
        let title = format!("bash true, calls {first} to {last}, {case}");
        compare(&title, &self.calls[window.clone()], "bash -c true", &self.bare[window]);
    }
}
