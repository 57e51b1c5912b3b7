//! The command line. This one table feeds parsing, help and completions.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, Subcommand, ValueEnum};
use vouchsafe_policy::{Capability, Mode, Profile, Trust};
use vouchsafe_sandbox::TierChoice;

use super::audit::args::Audit;
use crate::history::Allowance;
use crate::provider::{Choice, Effort, Usd};
use crate::session::{AuthorityFlags, Resume};

const EXIT_CODES: &str = "\
Exit codes: 0 done, 1 failed, 2 bad usage or configuration, 3 a call needed an approval that \
nobody could give, 4 a journal failed to verify, replay or arrive, 130 interrupted.";

/// A coding agent whose every action is brokered, confined by the kernel and signed.
#[derive(Debug, Parser)]
#[command(name = "vouchsafe", version, after_help = EXIT_CODES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    /// Start the interface with this prompt, which is text and never a command
    #[arg(conflicts_with = "print")]
    pub prompt: Option<String>,
    /// Run one turn: the answer goes to stdout, progress to stderr, and piped text is attached
    #[arg(short = 'p', long = "print", value_name = "PROMPT", allow_hyphen_values = true)]
    pub print: Option<String>,
    /// With -p: answer with JSON that fits this JSON Schema, or fail
    #[arg(long, value_name = "FILE", requires = "print")]
    pub output_schema: Option<PathBuf>,
    /// Work in a new git worktree, whose changes you review and apply afterwards
    #[arg(long, conflicts_with_all = ["earlier", "attach"])]
    pub worktree: bool,
    /// Work in this directory
    #[arg(short = 'C', value_name = "DIR", global = true)]
    pub directory: Option<PathBuf>,
    /// Continue this directory's latest session
    #[arg(long = "continue", group = "earlier")]
    pub continue_latest: bool,
    /// Continue a session, by its name, its id or the start of its id
    #[arg(long, value_name = "ID", group = "earlier")]
    pub resume: Option<String>,
    /// With --continue or --resume: go on in a copy, and leave that session as it is
    #[arg(long, requires = "earlier")]
    pub fork: bool,
    /// Print JSON; with -p, one event a line
    #[arg(long, global = true)]
    pub json: bool,
    /// Print linear text with no colour, for screen readers
    #[arg(long, global = true)]
    pub plain: bool,
    #[command(flatten)]
    pub authority: AuthorityArgs,
    #[command(flatten)]
    pub model: ModelArgs,
    #[command(flatten)]
    pub attach: super::daemon::AttachArgs,
}

#[derive(Debug, Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Confine and journal one program, with no model
    Run {
        #[command(flatten)]
        authority: AuthorityArgs,
        /// The program and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
        argv: Vec<OsString>,
    },
    /// Put back the files that the latest program or turn in this directory changed
    Undo {
        /// The session's name, id or the start of its id; by default the latest that changed files
        #[arg(long, value_name = "ID")]
        session: Option<String>,
        /// Leave the files that you have edited since, and undo the others
        #[arg(long)]
        rest: bool,
        /// Also undo what a server changed while you could use it
        #[arg(long, conflicts_with_all = ["rest", "redo"])]
        all: bool,
        /// Put back what the last undo took away
        #[arg(long)]
        redo: bool,
    },
    /// Have the model review the uncommitted changes; it can only read
    Review {
        /// Review everything since this branch or commit
        #[arg(long, value_name = "REF")]
        base: Option<String>,
        #[command(flatten)]
        authority: AuthorityArgs,
        #[command(flatten)]
        model: ModelArgs,
    },
    /// Show the changes of a --worktree session, and apply them to your checkout
    Apply {
        /// The worktree's name; it can be left out if there is only one
        name: Option<String>,
        /// Apply them without asking
        #[arg(long)]
        yes: bool,
    },
    /// Work with the Model Context Protocol
    #[command(subcommand)]
    Mcp(super::mcp::McpCommand),
    /// Be an editor's agent, over the Agent Client Protocol on standard input and output
    Acp {
        #[command(flatten)]
        authority: AuthorityArgs,
        #[command(flatten)]
        model: ModelArgs,
    },
    /// Watch a scripted model work, and misbehave, in a throwaway repository
    Demo {
        /// Answer its prompts yourself, in the terminal interface
        #[arg(long)]
        interactive: bool,
    },
    /// Check the sandbox, the model set-up, the policy and the journal store
    Doctor {
        #[command(flatten)]
        model: ModelArgs,
    },
    /// List this directory's conversations, the last used first
    Sessions {
        /// Words to find in a name, a first prompt or an id
        query: Vec<String>,
        /// List every directory's, and those with no prompt
        #[arg(long)]
        all: bool,
    },
    /// Look after the daemon, which runs the sessions of --attach
    #[command(subcommand)]
    Daemon(super::daemon::Daemon),
    /// Store a provider's key, typed unseen or piped in, or log in to its gateway in a browser
    Login {
        /// By default the provider that is set up
        provider: Option<String>,
        /// The address that the key is for, if not the provider's own
        #[arg(long, value_name = "URL")]
        base_url: Option<String>,
        /// Store this command, which prints the key, in place of the key
        #[arg(long, value_name = "COMMAND")]
        key_command: Option<String>,
    },
    /// Remove a stored login
    Logout {
        /// It can be left out if only one has a login
        provider: Option<String>,
        /// Remove every provider's
        #[arg(long, conflicts_with = "provider")]
        all: bool,
    },
    /// Show each provider's state, and contact none
    Connections(Which),
    /// Show the models of the provider in use
    Models {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        model: ModelArgs,
    },
    /// Ask a provider whether it answers and takes the key
    Ping {
        #[command(flatten)]
        model: ModelArgs,
    },
    /// Show a session's settings, trust and totals
    Status(Which),
    /// Show what a session may do, and by which rule
    Permissions(Which),
    /// Show what fills the model's context, with origins, trust and sizes
    Context(Which),
    /// Show each tool that the model can be given, and its state
    Tools(Which),
    /// Show where each summary of the conversation came from
    Chain(Which),
    /// Show the tokens that a session used, request by request
    Usage(Which),
    /// Sum up what was delegated to subagents
    Workflows(Which),
    /// Show what a session cost, and at whose prices
    Cost(Which),
    /// Show a session's duration, cache use, savings and cost
    Stats(Which),
    /// Print the requests that /trace captured
    #[command(subcommand)]
    Trace(TraceCommand),
    /// List the hooks that a new session would have, with the digests to approve
    Hooks {
        #[command(flatten)]
        authority: AuthorityArgs,
    },
    /// Probe the runtimes that this project needs, in the sandbox
    Check(Which),
    /// Show what a session did, and who decided
    Activity(super::audit::args::Activity),
    /// List, install, update and remove plugins, and manage marketplaces
    Plugins {
        #[command(subcommand)]
        command: Option<super::plugins::PluginsCommand>,
    },
    /// Show the servers, skills, hooks, agents and plugins that a session here would have
    Extensions {
        #[command(subcommand)]
        command: Option<super::plugins::ExtensionsCommand>,
        #[command(flatten)]
        authority: AuthorityArgs,
    },
    /// Verify, replay, export or erase journals
    #[command(subcommand)]
    Audit(Audit),
    /// Check policy files, or explain a decision
    #[command(subcommand)]
    Policy(PolicyCommand),
    /// Write the manual pages into a directory
    Man { into: PathBuf },
    /// Print a completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(Debug, Subcommand)]
pub enum TraceCommand {
    /// Print a session's traces as JSON
    Export {
        #[command(flatten)]
        which: Which,
        /// Add the bodies of those that were captured with content
        #[arg(long)]
        include_content: bool,
    },
}

#[derive(Debug, Subcommand)]
pub enum PolicyCommand {
    /// Report errors, and entries that would be ignored
    Check {
        /// One file or preset, as --policy would take it; by default every layer
        file: Option<String>,
    },
    /// Say what would happen to a request, and by which rule
    Explain {
        /// What is asked for
        #[arg(ignore_case = true, value_parser = one_of::<Capability>(Capability::ALL.iter().map(|it| it.name())))]
        capability: Capability,
        /// The path, the command line in quotes, or the host or URL
        #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
        object: String,
        /// Start from this session's authority, and not a new one's
        #[arg(long, value_name = "ID")]
        session: Option<String>,
        /// As if the conversation held untrusted text
        #[arg(long)]
        tainted: bool,
        #[command(flatten)]
        authority: AuthorityArgs,
    },
}

#[derive(Debug, Args)]
pub struct Which {
    /// The session's name, id or the start of its id; by default this directory's latest
    #[arg(long, value_name = "ID")]
    pub session: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Args)]
#[command(next_help_heading = "Authority")]
pub struct AuthorityArgs {
    /// Trust the workspace
    #[arg(long)]
    trust: bool,
    /// Do not trust the workspace; the default without a terminal
    #[arg(long, conflicts_with = "trust")]
    no_trust: bool,
    /// Make another directory reachable and trusted
    #[arg(long, value_name = "PATH")]
    add_dir: Vec<String>,
    /// Widen the reach: read:PATH, write:PATH, net:HOST[:PORT], listen:PORT, env:NAME or credential:NAME
    #[arg(long, value_name = "SCOPE")]
    grant: Vec<String>,
    /// Run this exact command without asking, still confined
    #[arg(long, value_name = "COMMAND")]
    vouch: Vec<String>,
    /// Let a project's hook or server run while it has this digest
    #[arg(long, value_name = "NAME=DIGEST")]
    approve: Vec<String>,
    /// Allow every call to this MCP server, while only its own results taint the conversation
    #[arg(long, value_name = "NAME", value_parser = crate::extensions::admit_name)]
    allow_extension: Vec<String>,
    /// plan changes nothing
    #[arg(long, ignore_case = true, value_parser = one_of::<Mode>(Mode::ALL.iter().map(|it| it.name())))]
    mode: Option<Mode>,
    /// How much is allowed without asking
    #[arg(long, ignore_case = true, value_parser = one_of::<Profile>(Profile::ALL.iter().map(|it| it.name())))]
    profile: Option<Profile>,
    /// Add a policy file, or choose a preset: default, strict or ci
    #[arg(long, value_name = "FILE|PRESET")]
    policy: Option<String>,
    /// The sandbox tier [default: full, or landlock where full cannot run]
    #[arg(long, value_name = "TIER", ignore_case = true)]
    sandbox: Option<SandboxTier>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum SandboxTier {
    Full,
    Landlock,
}

#[derive(Clone, Debug, Default, PartialEq, Args)]
#[command(next_help_heading = "Model")]
pub struct ModelArgs {
    /// anthropic, openai, openrouter, gemini, bedrock, vertex, azure, ollama, llama.cpp, lmstudio, vllm,
    /// openai-compatible, or a name from config.toml
    #[arg(long, value_name = "NAME")]
    provider: Option<String>,
    /// The endpoint, up to and including /v1
    #[arg(long, value_name = "URL")]
    base_url: Option<String>,
    /// The model's id
    #[arg(long, value_name = "ID")]
    model: Option<String>,
    /// How hard the model thinks: none, minimal, low, medium, high, xhigh or max, if it takes it
    #[arg(long, value_name = "LEVEL")]
    effort: Option<Effort>,
    /// The most model requests for one prompt [default: 200]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_turns: Option<u32>,
    /// Send no request that would take the session's cost past this many dollars
    #[arg(long, value_name = "X", allow_negative_numbers = true)]
    max_usd: Option<Usd>,
}

impl ModelArgs {
    pub fn allowances(&self) -> Vec<Allowance> {
        let turns = self.max_turns.map(|most| Allowance::Turns(std::num::NonZeroU32::new(most)));
        turns.into_iter().chain(self.max_usd.map(|most| Allowance::Usd(Some(most)))).collect()
    }
}

fn one_of<T>(names: impl Iterator<Item = &'static str>) -> impl TypedValueParser<Value = T>
where
    T: std::str::FromStr<Err = vouchsafe_policy::Invalid> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(names).try_map(|name| name.parse())
}

impl Cli {
    pub fn resume(&self) -> Resume {
        let resume = match &self.resume {
            Some(id) => Resume::Id(id.clone()),
            None if self.continue_latest => Resume::Latest,
            None => self.attach.default_resume(),
        };
        if self.fork { Resume::Fork(Box::new(resume)) } else { resume }
    }

    /// Whether a flag for a conversation came before a subcommand, where it would do nothing.
    pub fn has_stray_flags(&self) -> bool {
        self.command.is_some()
            && (self.print.is_some()
                || self.prompt.is_some()
                || self.worktree
                || self.resume() != Resume::No
                || self.attach != Default::default()
                || self.authority != AuthorityArgs::default()
                || self.model != ModelArgs::default())
    }
}

impl From<AuthorityArgs> for AuthorityFlags {
    fn from(args: AuthorityArgs) -> Self {
        let untrusted = args.no_trust.then_some(Trust::Untrusted);
        Self {
            trust: args.trust.then_some(Trust::Trusted).or(untrusted),
            add_dirs: args.add_dir,
            grants: args.grant,
            vouches: args.vouch,
            approvals: args.approve,
            extensions: args.allow_extension,
            mode: args.mode,
            profile: args.profile,
            policy: args.policy,
            sandbox: match args.sandbox {
                None => TierChoice::Strongest,
                Some(SandboxTier::Full) => TierChoice::Full,
                Some(SandboxTier::Landlock) => TierChoice::Landlock,
            },
        }
    }
}

impl From<ModelArgs> for Choice {
    fn from(ModelArgs { provider, base_url, model, effort, .. }: ModelArgs) -> Self {
        Self { provider, base_url, model, effort }
    }
}
