//! `vouchsafe` with no subcommand: a conversation, in the interface or as one headless turn.

use std::sync::Arc;

use super::args::{Cli, ModelArgs};
use super::exit::{Exit, Failure};
use super::headless::{self, Task};
use super::output::Format;
use super::schema::Schema;
use super::{interactive, ready_model, worktree};
use crate::config::UsageError;
use crate::session::Launch;
use crate::tui::Options;

pub fn run(cli: Cli, place: Launch, format: Format) -> Result<Exit, Failure> {
    let task = task_of(&cli)?;
    let resume = cli.resume();
    let allowances = cli.model.allowances();
    let origin = Launch { resume, allowances, flags: cli.authority.into(), ..place };
    // What can be refused at once leaves no worktree behind.
    match task {
        Some(_) if cli.worktree => {
            drop(ready_model(&origin, origin.settings()?, cli.model.clone())?)
        }
        Some(_) => {}
        None => interactive::require_terminal()?,
    }
    let own = cli.worktree.then(|| worktree::create(&origin)).transpose()?;
    let launch = own.as_ref().map_or_else(|| origin.clone(), |it| it.launch(&origin));
    if let Some(task) = task {
        let ended = headless(&launch, cli.model, &task, format);
        own.iter().for_each(worktree::tell_how_to_apply);
        return ended;
    }
    let mode = interactive::mode(cli.plain, &launch.env);
    let prompt = cli.prompt.filter(|prompt| !prompt.trim().is_empty());
    let choice = cli.model.into();
    let attach = cli.attach.joining();
    let exit = interactive::run(Options { launch, choice, prompt, mode, attach, tour: None })?;
    own.map_or(Ok(exit), |it| worktree::offer(&origin, &it, false))
}

/// `None` for the interface.
fn task_of(cli: &Cli) -> Result<Option<Task>, UsageError> {
    let Some(prompt) = &cli.print else {
        return match cli.json {
            true => Err(UsageError("--json needs -p PROMPT or a view".to_owned())),
            false => Ok(None),
        };
    };
    if let Some((command, _)) = crate::commands::recognise(prompt) {
        let name = command.name();
        let advice = command.headless_advice();
        return Err(UsageError(format!("/{name} runs only when typed in the interface. {advice}")));
    }
    let schema = cli.output_schema.as_deref().map(Schema::read).transpose()?;
    Ok(Some(Task::Prompt(prompt.clone(), schema)))
}

pub fn headless(
    launch: &Launch,
    flags: ModelArgs,
    task: &Task,
    format: Format,
) -> Result<Exit, Failure> {
    let settings = launch.settings()?;
    let (model, unnamed_host) = ready_model(launch, settings, flags)?;
    headless::run(launch, Arc::new(model), unnamed_host.as_deref(), settings, task, format)
}
