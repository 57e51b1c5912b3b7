//! `vouchsafe mcp`.

use std::sync::Arc;

use clap::{Args, Subcommand};

use super::args::AuthorityArgs;
use super::exit::{Exit, Failure};
use super::output::Format;
use crate::session::{Launch, PinWhen, Sink, inspect_server, list_servers};

#[derive(Debug, Subcommand)]
pub enum McpCommand {
    /// Show the MCP servers that are set up, and start none
    #[command(alias = "list")]
    Status(AuthorityArgs),
    /// Start a server, and print all that it would tell the model
    Tools(Named),
    /// Start a server, print its tools, and let the model read them until they change
    Pin {
        /// Pin them only if they have this digest, which `mcp tools` prints
        #[arg(long, value_name = "DIGEST")]
        digest: Option<String>,
        #[command(flatten)]
        named: Named,
    },
    /// Offer the brokered tools to another agent, on standard input and output
    Serve {
        /// Assume that the agent has read untrusted text elsewhere
        #[arg(long)]
        tainted: bool,
        #[command(flatten)]
        authority: AuthorityArgs,
    },
}

#[derive(Debug, Args)]
pub struct Named {
    /// The server
    name: String,
    #[command(flatten)]
    authority: AuthorityArgs,
}

pub fn run(place: Launch, command: McpCommand, format: Format) -> Result<Exit, Failure> {
    let launch = |authority: AuthorityArgs| Launch { flags: authority.into(), ..place };
    let sink: Sink = Arc::new(drop);
    let (Named { name, authority }, when) = match command {
        McpCommand::Status(authority) => {
            return format.show(&list_servers(&launch(authority))?);
        }
        McpCommand::Serve { tainted, authority } => {
            return super::serve::mcp::run(&launch(authority), tainted);
        }
        McpCommand::Tools(named) => (named, PinWhen::Never),
        McpCommand::Pin { named, digest } => {
            (named, digest.map_or(PinWhen::Always, PinWhen::IfDigestIs))
        }
    };
    format.show(&inspect_server(&launch(authority), &name, &when, &sink)?)
}
