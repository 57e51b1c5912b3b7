//! The command line: a client of `session` and `views`.

mod args;
mod audit;
mod connections;
mod conversation;
mod daemon;
mod demo;
mod doctor;
mod exit;
mod headless;
mod interactive;
mod login;
mod mcp;
mod output;
mod plugins;
mod policy;
mod progress;
mod run;
mod schema;
mod serve;
mod signals;
mod worktree;

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;

use clap::{CommandFactory, Parser};
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use vouchsafe_common::paths::resolve;
use vouchsafe_policy::Mode;

use self::args::{Cli, Command, ModelArgs, TraceCommand, Which};
use self::exit::{Exit, Failure};
use self::headless::Task;
use self::output::Format;
use crate::config::{Dirs, Env, Settings, UsageError, WorkspaceState};
use crate::history::{Allowance, Capture};
use crate::provider::{Choice, Client, Endpoint, SetupError};
use crate::session::{Among, AuthorityFlags, Launch, SessionError, check_runtimes, require_price};
use crate::undo::{Direction, OnEdit};
use crate::views::{
    Chain, Context, Cost, Permissions, Sessions, Stats, Status, Stored, Traces, Usage,
};

pub fn main() -> ExitCode {
    // The signing key and providers' keys must reach no core dump, and no other process of the user's.
    if let Err(error) = set_dumpable_behavior(DumpableBehavior::NotDumpable) {
        output::error(&format!("cannot keep this process's memory private: {error}"));
        return Exit::Failed.into();
    }
    // With a handler, a write past the file size limit is an error to report, as on a full disk.
    let _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::default());
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        // Clap's 2 could pass for the status of the program that `run` was given.
        Err(error) if error.use_stderr() && names_run() => {
            let _ = error.print();
            return Exit::RunFailed.into();
        }
        Err(error) => error.exit(),
    };
    let running = matches!(cli.command, Some(Command::Run { .. }));
    let as_events =
        cli.json && (cli.print.is_some() || matches!(cli.command, Some(Command::Review { .. })));
    match dispatch(cli) {
        Ok(exit) => exit.into(),
        Err(Failure { exit, message }) => {
            output::error(&message);
            if as_events {
                output::event(&serde_json::json!({"type": "error", "message": message}));
            }
            if running { Exit::RunFailed } else { exit }.into()
        }
    }
}

fn names_run() -> bool {
    let matches = Cli::command().ignore_errors(true).try_get_matches();
    matches.is_ok_and(|matches| matches.subcommand_name() == Some("run"))
}

fn dispatch(cli: Cli) -> Result<Exit, Failure> {
    if cli.has_stray_flags() {
        return Err(UsageError("put a subcommand first, and its own flags after it".into()).into());
    }
    let format = if cli.json { Format::Json } else { Format::Text };
    let directory = cli.directory.clone();
    let place = || place(directory.as_deref());
    let launching = || place().and_then(|it| Ok(it.admit_managed_files().map(|()| it)?));
    match cli.command {
        None => conversation::run(cli, launching()?, format),
        Some(Command::Review { base, authority, model }) => {
            let flags = AuthorityFlags { mode: Some(Mode::Plan), ..authority.into() };
            let launch = Launch { flags, allowances: model.allowances(), ..launching()? };
            conversation::headless(&launch, model, &Task::Review(base), format)
        }
        Some(Command::Apply { name, yes }) => worktree::apply(&place()?, name.as_deref(), yes),
        Some(Command::Run { authority, argv }) => {
            run::run(&Launch { flags: authority.into(), ..launching()? }, argv)
        }
        Some(Command::Undo { session, rest, all, redo }) => {
            let direction = if redo { Direction::Redo } else { Direction::Undo };
            let on_edit = match (rest, all) {
                (true, _) => OnEdit::Skip,
                (false, true) => OnEdit::TakeServed,
                (false, false) => OnEdit::Refuse,
            };
            let undone = crate::session::undo(&place()?, session.as_deref(), direction, on_edit)?;
            format.show(&undone)?;
            Ok(if undone.whole { Exit::Done } else { Exit::Failed })
        }
        Some(Command::Mcp(command)) => mcp::run(place()?, command, format),
        Some(Command::Acp { authority, model }) => serve::acp::run(authority.into(), model),
        Some(Command::Demo { .. }) if cli.json => {
            Err(UsageError("the demo has no JSON form".to_owned()).into())
        }
        Some(Command::Demo { interactive: false }) => demo::watch(),
        Some(Command::Demo { interactive: true }) => demo::take_part(cli.plain),
        Some(Command::Doctor { model }) => doctor::run(&place()?, model, format),
        Some(Command::Sessions { query, all }) => {
            let place = place()?;
            let within = (!all).then_some(&place.workspace);
            let mut found = Sessions::list(&place.dirs.store(), within, &query.join(" "))?;
            found.add_live(&daemon::live_sessions(&place));
            format.show(&found)
        }
        Some(Command::Daemon(command)) => daemon::run(place()?, command, format),
        Some(Command::Login { provider, base_url, key_command }) => {
            login::log_in(&place()?, provider, base_url, key_command, format)
        }
        Some(Command::Logout { provider, all }) => login::log_out(&place()?, provider, all, format),
        Some(Command::Connections(which)) => connections::list(&place()?, which, format),
        Some(Command::Models { which, model }) => {
            connections::models(&place()?, which, model, format)
        }
        Some(Command::Ping { model }) => connections::ping(&place()?, model, format),
        Some(Command::Status(which)) => format.show(&Status::of(&stored(&place()?, which)?)?),
        Some(Command::Permissions(which)) => {
            format.show(&Permissions::of(&stored(&place()?, which)?)?)
        }
        Some(Command::Context(which)) => {
            let place = place()?;
            format.show(&on_session(&place, which, |id| Context::of(&place.dirs.store(), id))?)
        }
        Some(Command::Tools(which)) => {
            let mut launch = place()?;
            let has_one = launch.dirs.latest_session(&launch.workspace, None).is_some();
            let stored = (has_one || which.session.is_some()).then(|| stored(&launch, which));
            let state = stored.transpose()?.map(|it| it.state()).transpose()?;
            state.iter().for_each(|it| launch.workspace.clone_from(&it.authority.ground.workspace));
            format.show(&crate::session::list_tools(&launch, state)?)
        }
        Some(Command::Chain(which)) => format.show(&Chain::of(&stored(&place()?, which)?)?),
        Some(Command::Workflows(which)) => {
            format.show(&crate::views::Workflows::of(&stored(&place()?, which)?)?)
        }
        Some(Command::Usage(which)) => format.show(&Usage::of(&stored(&place()?, which)?)?),
        Some(Command::Cost(which)) => format.show(&Cost::of(&stored(&place()?, which)?)?),
        Some(Command::Stats(which)) => format.show(&Stats::of(&stored(&place()?, which)?)?),
        Some(Command::Trace(TraceCommand::Export { which, include_content })) => {
            let place = place()?;
            let shown = if include_content { Capture::Content } else { Capture::Shape };
            Format::Json
                .show(&on_session(&place, which, |id| Traces::of(&place.dirs.store(), id, shown))?)
        }
        Some(Command::Policy(command)) => policy::run(place()?, command, format),
        Some(Command::Hooks { authority }) => {
            let launch = Launch { flags: authority.into(), ..place()? };
            format.show(&crate::views::Hooks::from(crate::session::list_hooks(&launch)?))
        }
        Some(Command::Check(which)) => {
            let mut launch = place()?;
            if which.session.is_some() {
                launch.workspace = stored(&launch, which)?.workspace()?;
            }
            format.show(&check_runtimes(&launch, &(Arc::new(drop) as _))?)
        }
        Some(Command::Activity(flags)) => audit::activity::run(&place()?, flags, format),
        Some(Command::Plugins { command }) => plugins::plugins(place()?, command, format),
        Some(Command::Extensions { command, authority }) => {
            plugins::extensions(place()?, authority, command, format)
        }
        Some(Command::Audit(command)) => audit::run(&place()?, command, format, cli.plain),
        Some(Command::Man { into }) => {
            let written = clap_mangen::generate_to(Cli::command(), &into);
            written
                .map_err(|why| UsageError(format!("cannot write in {}: {why}", into.display())))?;
            Ok(Exit::Done)
        }
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "vouchsafe", &mut script);
            output::out(&String::from_utf8_lossy(&script))?;
            Ok(Exit::Done)
        }
    }
}

/// A new session with no flags in `directory`, or in the current one.
fn place(directory: Option<&Path>) -> Result<Launch, Failure> {
    let env = Env::current();
    let directory = directory.unwrap_or(Path::new("."));
    let unusable = |why: &dyn std::fmt::Display| {
        UsageError(format!("cannot work in {}: {why}", directory.display()))
    };
    let absolute = std::path::absolute(directory).map_err(|error| unusable(&error))?;
    let workspace = resolve(&absolute).map_err(|error| unusable(&error))?;
    if !workspace.is_dir() {
        return Err(unusable(&"it is not a directory").into());
    }
    let dirs = Dirs::find(&env)?;
    Ok(Launch::new(dirs, env, workspace))
}

/// With its host, unless a flag named that.
fn ready_model(
    launch: &Launch,
    settings: &Settings,
    flags: ModelArgs,
) -> Result<(Client, Option<String>), UsageError> {
    let is_named = Choice::from(flags.clone()).names_an_endpoint();
    let first = endpoint_by(settings, flags, |choice| launch.first_endpoint(settings, choice))?;
    let model = Client::configured(first, settings);
    let unnamed_host = (!is_named).then(|| model.endpoint().host().to_owned());
    if launch.allowances.iter().any(Allowance::is_ceiling) {
        require_price(&model)?;
    }
    Ok((model, unnamed_host))
}

fn endpoint(
    launch: &Launch,
    settings: &Settings,
    flags: ModelArgs,
) -> Result<Endpoint, UsageError> {
    endpoint_by(settings, flags, |choice| launch.access(settings).endpoint(choice))
}

fn endpoint_by(
    settings: &Settings,
    flags: ModelArgs,
    resolve: impl FnOnce(&Choice) -> Result<Endpoint, SetupError>,
) -> Result<Endpoint, UsageError> {
    let flags = Choice::from(flags);
    let effort = flags.effort;
    let endpoint = resolve(&settings.choice(flags)).map_err(UsageError::from_cause)?;
    endpoint.admit_effort_flag(effort).map_err(UsageError::from_cause)?;
    Ok(endpoint)
}

fn stored(place: &Launch, which: Which) -> Result<Stored, Failure> {
    on_session(place, which, |id| Stored::read(&place.dirs.store(), id))
}

/// Reads the session that was named, or else the directory's latest.
fn on_session<T>(
    place: &Launch,
    which: Which,
    read: impl FnOnce(&str) -> Result<T, vouchsafe_broker::journal::Error>,
) -> Result<T, Failure> {
    if let Some(id) = which.session {
        return Ok(read(&place.find_session(&id, Among::All)?)?);
    }
    let Some(id) = place.dirs.latest_session(&place.workspace, None) else {
        let here = &place.workspace;
        return Err(
            UsageError(format!("{here} has no session yet; name one with --session")).into()
        );
    };
    read(&id).map_err(|error| match error {
        vouchsafe_broker::journal::Error::NotFound(id) => SessionError::LatestMissing(id).into(),
        other => other.into(),
    })
}
