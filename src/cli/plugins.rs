//! `vouchsafe plugins` and `vouchsafe extensions`.

use std::cell::RefCell;
use std::sync::{Arc, Mutex};

use clap::{Args, Subcommand};
use serde_json::json;
use vouchsafe_broker::Grantor;
use vouchsafe_broker::journal::Hash;
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::sync::lock;
use vouchsafe_common::text::Inert;

use super::args::{AuthorityArgs, Which};
use super::exit::{Exit, Failure};
use super::output::{self, Format};
use crate::config::plugins::{Source, Store};
use crate::extensions::plugins::market::{Marketplace, search};
use crate::extensions::plugins::{Clerk, Fetch, Review, Switch, Wanted, parse_digest};
use crate::history::{PluginFact, Record, Resolution, Status};
use crate::session::{Attendance, Event, Launch, Sink, manage_plugins, survey_extensions};
use crate::views::{
    ExtensionAudit, ExtensionConfig, ExtensionStatus, Marketplaces, Matches, Plugins,
};

#[derive(Debug, Subcommand)]
pub enum PluginsCommand {
    /// List the installed plugins, each checked against its pin
    List,
    /// Show what a plugin asks for, and with --digest or --yes install it
    Install {
        /// A folder, a git URL[#REF[:FOLDER]], NAME or NAME@MARKETPLACE
        source: String,
        #[command(flatten)]
        consent: Consent,
    },
    /// Show what a newer version changes, and with --digest or --yes install it
    Update {
        /// By default every plugin
        name: Option<String>,
        #[command(flatten)]
        consent: Consent,
    },
    /// Remove a plugin and its copy
    Remove { name: String },
    /// Load a disabled plugin again
    Enable { name: String },
    /// Keep a plugin, and load nothing from it
    Disable { name: String },
    /// Search the marketplaces' indexes, as they were last fetched
    Search { words: Vec<String> },
    /// List, add, refresh or remove marketplaces
    Marketplace {
        #[command(subcommand)]
        command: Option<MarketplaceCommand>,
    },
}

#[derive(Debug, Subcommand)]
pub enum MarketplaceCommand {
    /// List the marketplaces
    List,
    /// Fetch an index from a git URL[#REF[:FOLDER]] or a folder
    Add { source: String },
    /// Fetch an index again; by default every one
    Refresh { name: Option<String> },
    /// Forget an index; its plugins stay installed
    Remove { name: String },
}

#[derive(Debug, Default, Args)]
pub struct Consent {
    /// Install it only if its files have this digest
    #[arg(long, value_name = "SHA256", value_parser = parse_digest)]
    digest: Option<Hash>,
    /// Install whatever the source holds now
    #[arg(long)]
    yes: bool,
    /// Allow a host that only a marketplace names: net:HOST[:PORT]
    #[arg(long, value_name = "SCOPE")]
    grant: Vec<String>,
}

#[derive(Debug, Subcommand)]
pub enum ExtensionsCommand {
    /// List every server, skill, hook, agent and plugin, with its origin and state
    Status,
    /// Show definitions and their grants, with no secret value
    Config {
        /// KIND/NAME, or a name; by default all
        id: Option<String>,
    },
    /// Show a session's latest records about extensions
    Audit {
        /// How many; 0 shows all
        #[arg(value_name = "N", default_value_t = ExtensionAudit::USUAL)]
        limit: usize,
        #[command(flatten)]
        which: Which,
    },
}

#[expect(clippy::large_enum_variant, reason = "there is one a process")]
enum Order {
    Fetch(Fetch, Consent),
    Switch(Switch),
}

pub fn extensions(
    place: Launch,
    authority: AuthorityArgs,
    command: Option<ExtensionsCommand>,
    format: Format,
) -> Result<Exit, Failure> {
    let launch = Launch { flags: authority.into(), ..place };
    match command.unwrap_or(ExtensionsCommand::Status) {
        ExtensionsCommand::Status => {
            format.show(&ExtensionStatus::of(&survey_extensions(&launch)?.0))
        }
        ExtensionsCommand::Config { id } => {
            let (report, masker) = survey_extensions(&launch)?;
            format.show(&ExtensionConfig::of(&report, &id.unwrap_or_default(), &masker)?)
        }
        ExtensionsCommand::Audit { limit, which } => {
            let stored = super::stored(&launch, which)?;
            format.show(&ExtensionAudit::of(&stored, limit))?;
            Ok(if stored.damage.is_empty() { Exit::Done } else { Exit::Unverified })
        }
    }
}

pub fn plugins(
    launch: Launch,
    command: Option<PluginsCommand>,
    format: Format,
) -> Result<Exit, Failure> {
    let from = &launch.workspace;
    let home = &launch.dirs.home;
    let order = match command.unwrap_or(PluginsCommand::List) {
        PluginsCommand::List => {
            return format.show(&Plugins::from(survey_extensions(&launch)?.0.plugins));
        }
        PluginsCommand::Search { words } => {
            let matches = search(Marketplace::all(&launch.dirs)?, &words.join(" "));
            return format.show(&Matches { matches });
        }
        PluginsCommand::Install { source, consent } => {
            Order::Fetch(Fetch::Install(Wanted::written(&source, from, home)?), consent)
        }
        PluginsCommand::Update { name, consent } => Order::Fetch(Fetch::Update(name), consent),
        PluginsCommand::Remove { name } => Order::Switch(Switch::Remove(name)),
        PluginsCommand::Enable { name } => Order::Switch(Switch::Enable(name)),
        PluginsCommand::Disable { name } => Order::Switch(Switch::Disable(name)),
        PluginsCommand::Marketplace { command } => match command {
            None | Some(MarketplaceCommand::List) => {
                return format
                    .show(&Marketplaces { marketplaces: Marketplace::all(&launch.dirs)? });
            }
            Some(MarketplaceCommand::Add { source }) => {
                let source = Source::written(&source, from, home)?;
                Order::Fetch(Fetch::AddMarketplace(source), Consent::default())
            }
            Some(MarketplaceCommand::Refresh { name }) => {
                Order::Fetch(Fetch::RefreshMarketplace(name), Consent::default())
            }
            Some(MarketplaceCommand::Remove { name }) => {
                Order::Switch(Switch::RemoveMarketplace(name))
            }
        },
    };
    carry_out(launch, &order, format)
}

/// What the journal said while an order was carried out.
#[derive(Default)]
struct Heard {
    session: String,
    changes: Vec<PluginFact>,
    unanswered: bool,
}

#[expect(clippy::disallowed_methods, reason = "speaks for the command line")]
fn carry_out(mut launch: Launch, order: &Order, format: Format) -> Result<Exit, Failure> {
    let heard = Arc::new(Mutex::new(Heard::default()));
    let shared = Arc::clone(&heard);
    let sink: Sink = Arc::new(move |event| {
        let mut heard = lock(&shared);
        match event {
            Event::Opened(state, _) => heard.session = state.brokers.id,
            Event::Recorded(line) => match line.record {
                Record::Plugin(fact) => heard.changes.push(fact),
                Record::Decision(it) => {
                    heard.unanswered |= it.answer == Some(Resolution::Unanswered)
                }
                _ => {}
            },
            _ => {}
        }
    });
    let reviews = RefCell::new(Vec::new());
    let show = |review: &Review| match format {
        Format::Text => drop(output::out(&review.to_string())),
        Format::Json => reviews.borrow_mut().push(review.clone()),
    };
    if let Order::Fetch(_, consent) = order {
        launch.flags.grants.clone_from(&consent.grant);
    }
    let cancel = Cancel::new()?;
    let mut signals = signal_hook::iterator::Signals::new([libc::SIGINT, libc::SIGTERM])?;
    let interrupted = cancel.clone();
    std::thread::spawn(move || signals.forever().for_each(|_| interrupted.cancel()));
    let ended = manage_plugins(&launch, Attendance::Unattended, &sink, |broker| {
        let by = Grantor::flag("plugins");
        let clerk = Clerk { show: &show, ..Clerk::new(broker, Store::new(&launch.dirs), &by) };
        Ok(match order {
            Order::Switch(order) => clerk.switch(order).map(|()| Vec::new())?,
            Order::Fetch(order, Consent { digest, yes, .. }) => {
                let flag = digest.map(|_| "--digest").or(yes.then_some("--yes")).map(Grantor::flag);
                Clerk { consent: flag.as_ref().map(|it| (it, *digest)), ..clerk }
                    .fetch(order, &cancel)?
            }
        })
    })?;
    let Heard { session, changes, unanswered } = std::mem::take(&mut *lock(&heard));
    let (done, failed): (Vec<_>, Vec<_>) = ended.into_iter().partition(|it| it.0 == Status::Done);
    let exit = match failed.first() {
        None => Exit::Done,
        Some(_) if cancel.is_cancelled() => Exit::Interrupted,
        Some((Status::Denied, _)) if unanswered => Exit::NeededApproval,
        Some((Status::Invalid, _)) => Exit::Usage,
        Some(_) => Exit::Failed,
    };
    let texts = |ended: Vec<(Status, String)>| {
        Vec::from_iter(ended.into_iter().map(|it| it.1).filter(|it| !it.is_empty()))
    };
    let notes = texts(done);
    let errors = texts(failed);
    if format == Format::Json {
        let reviews = reviews.take();
        output::last_event(&json!({
            "sessionId": session, "reviews": reviews, "changes": changes, "notes": notes, "errors": errors,
        }))?;
    } else {
        let mut lines = changes.iter().map(ToString::to_string).chain(notes);
        lines.try_for_each(|it| output::out(&format!("{}\n", Inert::line(&it))))?;
    }
    errors.iter().for_each(|it| output::error(it));
    Ok(exit)
}
