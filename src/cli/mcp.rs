//! `vouchsafe mcp …`.

use clap::Subcommand;

use super::args::AuthorityArgs;
use super::exit::{Exit, Failure};
use super::output::Format;
use crate::session::Launch;

#[derive(Debug, Subcommand)]
pub enum McpCommand {
    #[command(flatten)]
    Servers(super::servers::ServerCommand),
    /// Offer the brokered tools to another agent, on standard input and output
    Serve {
        /// Assume that the agent has read untrusted text elsewhere
        #[arg(long)]
        tainted: bool,
        #[command(flatten)]
        authority: AuthorityArgs,
    },
}

pub fn run(place: Launch, command: McpCommand, format: Format) -> Result<Exit, Failure> {
    match command {
        McpCommand::Servers(command) => super::servers::run(place, command, format),
        McpCommand::Serve { tainted, authority } => {
            super::serve::mcp::run(&Launch { flags: authority.into(), ..place }, tainted)
        }
    }
}
