//! `vouchsafe mcp`.

use std::sync::Arc;

use clap::{Args, Subcommand};

use super::args::AuthorityArgs;
use super::exit::{Exit, Failure};
use super::output::Format;
use crate::config::Env;
use crate::mcp_client::oauth::LoginOptions;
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
    /// Log in to a server in a browser, and print its tools
    Login {
        #[command(flatten)]
        login: LoginArgs,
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

#[derive(Debug, Args)]
pub struct LoginArgs {
    /// A client that you have registered. Its secret, if any, is read from MCP_CLIENT_SECRET
    #[arg(long, value_name = "ID")]
    client_id: Option<String>,
    /// A client's metadata document, for a server that takes one in place of a registration
    #[arg(long, value_name = "URL")]
    client_metadata_url: Option<String>,
    /// Ask for these scopes, between spaces, in place of those that the server names
    #[arg(long, value_name = "SCOPES", value_delimiter = ' ')]
    scope: Vec<String>,
    /// The port on 127.0.0.1 that the browser comes back to
    #[arg(long, value_name = "PORT")]
    port: Option<u16>,
}

impl LoginArgs {
    fn options(self, env: &Env) -> LoginOptions {
        LoginOptions {
            client_secret: self.client_id.as_ref().and(env.text("MCP_CLIENT_SECRET")),
            client_id: self.client_id,
            client_metadata_url: self.client_metadata_url,
            scopes: self.scope,
            port: self.port.unwrap_or(0),
            show: |page| eprintln!("Open this page, and approve the login:\n\n  {page}\n"),
        }
    }
}

pub fn run(place: Launch, command: McpCommand, format: Format) -> Result<Exit, Failure> {
    let env = place.env.clone();
    let mut login_options = None;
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
        McpCommand::Login { login, named } => {
            login_options = Some(login.options(&env));
            (named, PinWhen::Never)
        }
        McpCommand::Pin { named, digest } => {
            (named, digest.map_or(PinWhen::Always, PinWhen::IfDigestIs))
        }
    };
    let is_login = login_options.is_some();
    let listing = inspect_server(&launch(authority), &name, &when, login_options, &sink)?;
    if is_login {
        eprintln!("Logged in. `vouchsafe logout mcp:{}` removes the login.\n", listing.server.name);
    }
    format.show(&listing)
}
