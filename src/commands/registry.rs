//! The one table behind dispatch, completion, help and `docs/commands.md`.

use super::{Argument, Group};

struct Entry {
    /// The name, then its aliases.
    names: &'static [&'static str],
    group: Group,
    argument: Argument,
    summary: &'static str,
    details: &'static str,
    /// What a script uses instead.
    headless: Option<&'static str>,
}

macro_rules! registry {
    ($($command:ident $names:tt $group:ident $argument:expr, $summary:literal, $details:literal, $headless:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Command { $($command),* }

        impl Command {
            pub const ALL: &[Self] = &[$(Self::$command),*];

            fn entry(self) -> Entry {
                use Argument::*;
                match self {
                    $(Self::$command => Entry {
                        names: &$names,
                        group: Group::$group,
                        argument: $argument,
                        summary: $summary,
                        details: $details,
                        headless: $headless,
                    }),*
                }
            }
        }
    };
}

registry! {
    Status ["status", "st"] Inspect Nothing,
        "Show the session's settings, trust and totals",
        "It leaves out the endpoint and keys, so it is safe to paste into a bug report.",
        Some("vouchsafe status");
    Permissions ["permissions", "perm"] Inspect
        Optional("profile NAME | allow|ask|deny|reset CAPABILITY | sensitive on|off"),
        "Show what the agent may do, or change it",
        "`profile` takes `manual`, `assisted` or `full-access`. `allow`, `ask` and `deny` set this \
         session's rule for a capability such as `read`, `write`, `command` or `net`, and `reset` \
         removes it. `sensitive on` opens secret files, and needs `full-access`.",
        Some("vouchsafe permissions, --profile or --policy");
    Activity ["activity", "act"] Inspect Optional("[--in-order] FILTER | NUMBER"),
        "Browse what happened, and who decided",
        "In the list, `/` filters and Enter opens a record's evidence. A number opens that record. \
         `--in-order` lists each round as it happened, and not by class.",
        Some("vouchsafe activity");
    Context ["context", "ctx"] Inspect Optional("pin|unpin [TURN]"),
        "Show what fills the model's context, or pin a turn",
        "It gives each part's origin, trust and size, and never its content. A pinned turn is never \
         summarised. Without a number, `pin` takes the latest turn and `unpin` the latest pinned.",
        Some("vouchsafe context");
    Usage ["usage"] Inspect Nothing,
        "Show the tokens used, request by request",
        "It says which figures the provider reported, and which are estimates.",
        Some("vouchsafe usage");
    Cost ["cost"] Inspect Nothing,
        "Show what the session has cost, and at whose prices",
        "",
        Some("vouchsafe cost");
    Stats ["stats"] Inspect Nothing,
        "Show the duration, turns, cache use, savings and cost",
        "",
        Some("vouchsafe stats");
    Diff ["diff"] Inspect Nothing,
        "Show what the agent has changed in this session",
        "It covers file tools and commands, leaves out your own edits, and only counts ignored files.",
        Some("git diff");
    Transcript ["transcript"] Inspect Optional("QUERY"),
        "Read the whole conversation, unfolded",
        "A query shows only the lines that match.",
        Some("-p with --json");
    Config ["config"] Inspect Nothing,
        "Show the configuration in force, and its sources",
        "",
        Some("vouchsafe doctor");
    Connections ["connections", "conn"] Inspect Nothing,
        "Show each provider's state",
        "It contacts none of them: a state comes from the set-up and from this session's requests.",
        Some("vouchsafe connections");
    Models ["models"] Inspect Nothing,
        "Show the models of the provider in use",
        "A model is available only if the provider lists it or it has answered.",
        Some("vouchsafe models");
    Ping ["ping"] Inspect Optional("PROVIDER"),
        "Ask a provider whether it answers and takes the key",
        "It sends none of the conversation, and uses no tokens.",
        Some("vouchsafe ping");
    Telemetry ["telemetry"] Inspect Nothing,
        "Show the health of the witnesses and the collector",
        "For each it gives the last success, what is waiting and the last error.",
        Some("vouchsafe audit flush");
    Check ["check"] Inspect Nothing,
        "Probe the runtimes that this project needs",
        "The probes run in the sandbox, with no network, and nothing that they write lasts.",
        Some("vouchsafe check");

    AddDir ["add-dir"] Authority Needed("PATH"),
        "Make another directory reachable and trusted",
        "It lasts for the session, and contributes no instructions or configuration.",
        Some("--add-dir PATH");
    Trust ["trust"] Authority Optional("PATH | net:HOST | conversation | changes"),
        "List trust rules, trust something, or clear the taint",
        "`--keep` remembers a rule for this workspace. `conversation` endorses all that the model \
         has read, which clears the taint. `changes` shows the marked files' differences, and asks \
         whether to trust them.",
        Some("--trust");
    Untrust ["untrust"] Authority Needed("PATH | net:HOST"),
        "Treat a path or host as untrusted",
        "`--keep` remembers the rule for this workspace.",
        Some("--no-trust");
    Vouch ["vouch"] Authority Optional("COMMAND | revoke ID"),
        "List vouches, or let one exact command run unasked",
        "It still runs confined, and its output is trusted. The vouch lapses when a program, script \
         or manifest behind it changes. `--keep` before the command remembers it for this workspace.",
        Some("--vouch COMMAND");
    Boundaries ["boundaries", "boundary"] Authority
        Optional("list | grant SCOPE [--for 30m] [--keep] | revoke ID"),
        "List, grant or revoke boundary expansions",
        "A scope is `read:PATH`, `write:PATH`, `net:HOST[:PORT]`, `listen:PORT`, `env:NAME` or `credential:NAME`. \
         It widens reach and confers no trust.",
        Some("--grant SCOPE");
    Mode ["mode"] Authority Optional("plan|build"),
        "Show the mode, or switch between planning and building",
        "In `plan` nothing is written, and commands see a read-only workspace. Ctrl-X approves the \
         plan, and starts on it.",
        Some("--mode plan|build");
    Confirms ["confirms"] Authority Optional("reset [NAME]"),
        "List the tools, commands and MCP servers that no longer ask, or make them ask again",
        "They are those for which you answered `t` or `p`.",
        Some("vouchsafe permissions, or --allow-extension");
    AllowCode ["allow-code"] Authority Needed("on|off"),
        "Let sandboxed commands run unasked, or make them ask",
        "Deny rules, ask rules and taint still apply.",
        Some("--profile assisted");

    Clear ["clear", "new"] Session Nothing,
        "Start a new session",
        "Vouches, added directories and expansions end, except those that were kept.",
        Some("a new run without --continue");
    Compact ["compact"] Session Optional("FOCUS"),
        "Replace the older conversation with a summary",
        "The focus says what the summary should keep. It also happens by itself when the context is \
         80% full. The journal keeps everything.",
        Some("/compact after vouchsafe --continue");
    Chain ["chain"] Session Nothing,
        "Show where each summary came from",
        "",
        Some("vouchsafe chain");
    Rewind ["rewind"] Session Optional("TURN"),
        "Take the conversation, the files or both back to a prompt",
        "It shows what would change first, and never overwrites an edit of yours. Taint and grants \
         stay as they are.",
        Some("/rewind after vouchsafe --continue");
    Undo ["undo"] Session Optional("rest | all"),
        "Put back the files that the last turn changed",
        "Repeat it to go further back. It does nothing if you have edited one of the files since; \
         `rest` leaves those and undoes the others. It stops too at what a server changed while \
         you could use it, which `all` undoes. Removed branches come back; commits stay.",
        Some("vouchsafe undo");
    Redo ["redo"] Session Optional("rest"),
        "Put back what the last undo took away",
        "It does nothing if you have edited one of the files since; `rest` leaves those and redoes \
         the others.",
        Some("vouchsafe undo --redo");
    Rename ["rename", "saveas"] Session Needed("NAME"),
        "Name this session",
        "The name then works wherever the session's id does.",
        None;
    Sessions ["sessions"] Session Optional("QUERY | --all"),
        "Search this directory's sessions, and resume one",
        "Typing filters the list. `--all` adds other directories' sessions. Ctrl-K pins a session \
         in the daemon or unpins it, and Ctrl-X closes a live one.",
        Some("vouchsafe sessions");
    Resume ["resume"] Session Optional("ID"),
        "Go on in an earlier session",
        "It takes a name, an id or the start of one. The session gets back its own authority, \
         less `full-access`.",
        Some("--resume ID");
    Fork ["fork"] Session Nothing,
        "Go on in a copy of this session",
        "The copy has the conversation, its taint and its authority, less `full-access`. Both \
         work on the same files.",
        Some("--continue --fork");
    Export ["export"] Session Optional("PATH"),
        "Write the conversation to a new Markdown file",
        "It overwrites nothing and follows no link. Secrets are masked.",
        Some("-p with --json");
    Memory ["memory"] Session Optional("list | add TEXT | forget ID"),
        "Keep notes for every session in this workspace",
        "The model gets them as instructions, and cannot change them.",
        Some("AGENTS.md");
    Model ["model"] Session Optional("ID | retry [ID]"),
        "Choose the model",
        "The list comes from the endpoint. The choice holds for later sessions too. `retry` asks \
         again for an answer to the last prompt, and keeps the results of its finished calls.",
        Some("--model ID");
    Budget ["budget"] Session Optional("status | TURNS | time 4h | usd X"),
        "Show or set the limits on model requests",
        "TURNS is the most requests for one prompt, `time` runs from now, and `usd` is a ceiling on \
         the whole session's cost. `turns off`, `time off` and `usd off` remove one.",
        Some("--max-turns N or --max-usd X");
    KeepWarm ["keepwarm"] Session Optional("status | off | auto | 6h"),
        "Keep the provider's prompt cache alive between turns",
        "It pings for at most that long after a turn, or an hour with `auto`. It stops sooner once \
         the pings would cost more than the rewrite that they avoid.",
        None;
    Effort ["effort", "thinking"] Session Optional("LEVEL"),
        "Choose how hard the model thinks",
        "It offers the levels that the model takes, and `default`. The choice holds for later \
         sessions too.",
        Some("--effort LEVEL");
    Trace ["trace"] Session Optional("status | next [content]"),
        "Capture the next model request, or show the last capture",
        "It keeps the shape, timing, retries and status, and with `content` the bodies too.",
        Some("vouchsafe trace export");
    Side ["side"] Session Optional("QUESTION | status | close"),
        "Ask in a second, read-only conversation",
        "It does not see the main conversation, and nothing from it enters that.",
        Some("a separate run with --mode plan");
    Jobs ["jobs"] Session Optional("list | attach ID | refresh ID | detach | write ID TEXT | eof ID | stop ID"),
        "List, watch, feed or stop background jobs",
        "`attach` follows a job's output above the editor, and `refresh` prints its last lines. \
         The id can be left out if one job is attached, or only one runs.",
        None;
    Agents ["agents"] Session Nothing,
        "List the subagents that the model can delegate to",
        "The first prompt fixes them for the session. It also names each file that is left out.",
        Some("vouchsafe tools");
    Watch ["watch"] Session Optional("NAME | main"),
        "Follow a subagent's thread, and steer it",
        "While one is watched, Enter sends it your words, and the main agent is told of them with \
         its report. Alt-Up and Alt-Down go round those that run.",
        None;
    Workflows ["workflows"] Session Nothing,
        "Sum up the delegations so far",
        "",
        Some("vouchsafe workflows");
    Review ["review"] Session Optional("BASE"),
        "Have the model review your uncommitted changes, or all since a base",
        "A base is a branch or a commit, such as `main`. The model can only read until your next \
         prompt.",
        Some("vouchsafe review [--base REF]");
    Init ["init"] Session Nothing,
        "Have the model write an AGENTS.md",
        "",
        Some("a prompt that asks for an AGENTS.md");
    Exit ["exit", "quit"] Session Nothing,
        "Leave, and print how to resume",
        "With `--attach` it detaches, and a running turn goes on.",
        None;

    Hooks ["hooks"] Extend Optional("revoke NAME"),
        "List the hooks that run around tools and turns",
        "A project's hook asks before its first run, and again when it changes. `revoke` takes that \
         approval back, in later sessions too.",
        Some("vouchsafe hooks");

    Tools ["tools"] Extend
        Optional("browse | search QUERY | inspect ID | enable ID | disable ID | diagnose [ID] | retest ID"),
        "List the model's tools, or switch one off",
        "Each is listed with what it needs. Only a tool that is `working` can be called. `disable` holds for this session and its \
         subagents. `diagnose` says why one is not working, and `retest` tries it again.",
        Some("vouchsafe tools");
    Mcp ["mcp"] Extend Optional("status|start|restart|stop|cancel [NAME] | trust|untrust NAME [--keep]"),
        "Show the MCP servers, or start, stop or trust one",
        "`start` and `restart` show you any tools that are not pinned, and end a quarantine. \
         `cancel` ends a call and lets the turn go on. Without a name they act on every server.",
        Some("vouchsafe mcp status, or vouchsafe mcp pin NAME");
    Skills ["skills"] Extend Nothing,
        "List the skills that the model can fetch",
        "It also names each file that is left out, and why. A skill is never a command.",
        Some("vouchsafe tools");
    Plugins ["plugins"] Extend
        Optional("list | install SOURCE | update [NAME] | remove|enable|disable NAME | reload | search WORDS | marketplace …"),
        "Pick a plugin to install, switch, update or remove",
        "A source is a folder, a git `URL#REF:FOLDER`, or `NAME[@MARKETPLACE]`. You see all that a \
         plugin asks for before it is installed. `reload` checks each copy against its pin. \
         `marketplace` takes `add SOURCE`, `list`, `refresh [NAME]` or `remove NAME`.",
        Some("vouchsafe plugins");
    Extensions ["extensions"] Extend Optional("status | config [ID] | audit [N]"),
        "List every server, skill, hook, agent and plugin",
        "`config` shows a definition and its grants, with no secret value. `audit` shows the \
         latest records about extensions.",
        Some("vouchsafe extensions");

    Pin ["pin", "keep-warm"] Daemon Optional("on|off"),
        "Keep this session loaded in the daemon",
        "A pinned session is never parked, and comes back when the daemon starts again.",
        Some("vouchsafe daemon pin ID");
    Clients ["clients"] Daemon Nothing,
        "List the terminals that are attached",
        "",
        Some("vouchsafe daemon sessions");
    Takeover ["takeover"] Daemon Nothing,
        "Take the input from the terminal that has it",
        "It works mid-turn too, and an open question comes with it. An observer cannot take over.",
        Some("vouchsafe --attach --takeover");
    Close ["close"] Daemon Optional("force"),
        "End this session in the daemon",
        "Without `force` it refuses while a turn, a question or a job is under way.",
        Some("vouchsafe daemon close ID");

    Help ["help"] SetUp Optional("TOPIC | COMMAND | find QUERY"),
        "List commands, read a topic or search the help",
        "",
        Some("vouchsafe --help");
    Login ["login"] SetUp Optional("PROVIDER"),
        "Store a provider's key, or log in to its gateway",
        "It says whether the present key works, and asks for a new one, unseen. Never put it on this line.",
        Some("vouchsafe login");
    Keybinds ["keybinds"] SetUp Nothing,
        "List the keys",
        "",
        None;
    Settings ["settings"] SetUp Optional("KEY VALUE"),
        "Pick a setting to change, or store one",
        "The value `default` removes a setting.",
        Some("config.toml");
    Tunables ["tunables"] SetUp Optional("QUERY | load FILE"),
        "Search every setting, with its default, value and source",
        "`load` shows what would differ with that file as your settings or policy, and changes \
         nothing.",
        Some("vouchsafe doctor");
    Lab ["lab"] SetUp Optional("list [ID] | request FILE|PRESET | compare ID ID | promote ID"),
        "Try a policy on past sessions",
        "`request` replays the latest 500 sessions under it, and signs the result. `promote` shows \
         how it differs from your policy file, and installs it if you agree.",
        Some("vouchsafe audit replay --all --policy FILE");
    Theme ["theme"] SetUp Optional("dark|light|none"),
        "Choose the colours, with a preview",
        "",
        Some("NO_COLOR or --plain");
}

impl Command {
    /// By its name or an alias, without the slash and in any letter case.
    pub fn named(word: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|it| it.names().any(|name| name.eq_ignore_ascii_case(word)))
    }

    pub(super) fn names(self) -> impl Iterator<Item = &'static str> {
        self.entry().names.iter().copied()
    }

    pub fn name(self) -> &'static str {
        self.entry().names[0]
    }

    pub fn group(self) -> Group {
        self.entry().group
    }

    pub fn argument(self) -> Argument {
        self.entry().argument
    }

    pub fn summary(self) -> &'static str {
        self.entry().summary
    }

    pub(super) fn details(self) -> &'static str {
        self.entry().details
    }

    pub fn usage(self) -> String {
        match self.argument() {
            Argument::Nothing => format!("/{}", self.name()),
            Argument::Optional(form) => format!("/{} [{form}]", self.name()),
            Argument::Needed(form) => format!("/{} {form}", self.name()),
        }
    }

    pub fn headless_advice(self) -> String {
        match self.entry().headless {
            Some(instead) => format!("Use {instead} instead."),
            None => "It has no meaning in a headless turn.".to_owned(),
        }
    }
}
