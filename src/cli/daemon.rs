//! `vouchsafe daemon`, and the flags that attach to it.

use clap::{Args, Subcommand, ValueEnum};

use super::exit::{Exit, Failure};
use super::output::Format;
use crate::config::UsageError;
use crate::daemon::{self, Intent, Joining, Name, Order};
use crate::session::{Among, Launch, Resume, SessionError};

#[derive(Clone, Debug, Default, PartialEq, Args)]
#[command(next_help_heading = "Daemon")]
pub struct AttachArgs {
    /// Run the session in your daemon, where it outlives this terminal
    #[arg(long, conflicts_with = "print")]
    attach: bool,
    /// What the journal and other clients call this terminal [default: its device]
    #[arg(long = "as", value_name = "NAME", requires = "attach")]
    name: Option<Name>,
    /// Watch a live session, with no way to take its input
    #[arg(long, requires = "attach", conflicts_with_all = ["takeover", "keep_warm", "prompt", "fork"])]
    observe: bool,
    /// Take the input from the terminal that has it
    #[arg(long, requires = "attach")]
    takeover: bool,
    /// Pin the session: keep it loaded, and bring it back after a restart
    #[arg(long, requires = "attach")]
    keep_warm: bool,
}

impl AttachArgs {
    pub fn joining(&self) -> Option<Joining> {
        let intent = match (self.observe, self.takeover) {
            (true, _) => Intent::Observe,
            (_, true) => Intent::TakeOver,
            _ => Intent::Join,
        };
        let name = || self.name.clone().unwrap_or_else(Name::of_this_terminal);
        self.attach.then(|| Joining { name: name(), intent, pin: self.keep_warm })
    }

    /// A new session has nobody to watch or to take over from.
    pub fn default_resume(&self) -> Resume {
        if self.observe || self.takeover { Resume::Latest } else { Resume::No }
    }
}

#[derive(Debug, Subcommand)]
pub enum Daemon {
    /// Say whether it is running, and what it holds
    Status,
    /// List its sessions and their clients
    Sessions,
    /// Keep a session loaded, and bring it back after a restart
    Pin {
        /// The session's name, id or the start of its id
        session: String,
        #[arg(default_value = "on", ignore_case = true)]
        switch: Switch,
    },
    /// End a session and unpin it; its journal stays
    Close {
        /// The session's name, id or the start of its id
        session: String,
        /// Even if a turn, a question or a job is under way
        #[arg(long)]
        force: bool,
    },
    /// End every session and the daemon; pins are kept
    Stop {
        /// Even if a turn, a question or a job is under way
        #[arg(long)]
        force: bool,
    },
    /// Start it in the background, which loads the pinned sessions
    Start,
    /// Run it in the foreground, for a service manager
    Run {
        /// Leave the terminal's session, and give way to a daemon that is running
        #[arg(long, hide = true)]
        detach: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Switch {
    On,
    Off,
}

/// A daemon that cannot be asked costs a listing only its part.
pub fn live_sessions(place: &Launch) -> Vec<daemon::Row> {
    let report = daemon::order(&place.dirs, &place.env, Order::Report);
    let report = report.inspect_err(|why| super::output::error(&why.to_string()));
    report.map(|it| it.rows.sessions).unwrap_or_default()
}

pub fn run(place: Launch, command: Daemon, format: Format) -> Result<Exit, Failure> {
    let order = |order| daemon::order(&place.dirs, &place.env, order);
    let id = |given: String| -> Result<_, SessionError> {
        // A pin can outlast its journal.
        let is_held = order(Order::Report)?.rows.sessions.iter().any(|it| it.session_id == given);
        if is_held { Ok(given) } else { place.find_session(&given, Among::Conversations) }
    };
    match command {
        Daemon::Status => format.show(&order(Order::Report)?.status),
        Daemon::Sessions => format.show(&order(Order::Report)?.rows),
        Daemon::Pin { session, switch } => {
            format.show(&order(Order::Pin { id: id(session)?, on: switch == Switch::On })?.rows)
        }
        Daemon::Close { session, force } => {
            format.show(&order(Order::Close { id: id(session)?, force })?.rows)
        }
        Daemon::Stop { force } => format.show(&order(Order::Stop { force })?.status),
        Daemon::Start => format.show(&daemon::start(&place.dirs, &place.env)?.status),
        Daemon::Run { detach } if daemon::serve(place.dirs.clone(), place.env.clone(), detach)? => {
            Ok(Exit::Done)
        }
        Daemon::Run { detach: true } => Ok(Exit::Done),
        Daemon::Run { detach: false } => {
            Err(UsageError("a daemon is running already; see `vouchsafe daemon status`".into())
                .into())
        }
    }
}
