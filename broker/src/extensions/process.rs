//! An extension process runs in a sandbox of its own, and reaches only what is declared for it.
//!
//! [`Broker::process`] decides and records its start. The permit then runs it to completion or
//! starts it beside the session (`run.rs`), and records how it ended.

use std::collections::BTreeMap;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::own_files::UsageError;
use vouchsafe_common::paths::{resolve, without_dots};
use vouchsafe_common::sync::lock;
use vouchsafe_common::text::{clip, shell_quote};
use vouchsafe_policy::{AbsPath, Action, ApprovalStatus, CommandFacts, ProcessFacts, Scope};
use vouchsafe_sandbox::{Access, Mount, MountKind, is_system_path};

use crate::authority::grant::GrantError;
use crate::commands::run::Task;
use crate::commands::view::{Role, View};
use crate::egress::is_proxy_variable;
use crate::gate::permit::{Permit, Showing};
use crate::network::hosts::Caller;
use crate::person::question::Detail;
use crate::record::{Label, Origin};
use crate::refusal::Refusal;
use crate::running::loopback::{Loopback, OwnSandbox};
use crate::state::Broker;

/// The tool that an extension process's records name.
pub const EXTENSION_TOOL: &str = "extension";
const MAX_GRANTS: usize = 64;
/// Of its arguments and variables together.
const MAX_WORDS: usize = 64 << 10;

/// What an extension's definition says of its program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExtensionProcess {
    /// As a rule names it after `extension:`, such as `notes` or `hook/format`. A checked name.
    pub name: String,
    /// A project's needs a person's yes, which is bound to all that is here.
    pub origin: Origin,
    pub argv: Vec<String>,
    /// Literal values.
    pub env: BTreeMap<String, String>,
    /// Values for `env` that are made from granted variables. Nobody is shown or approves these.
    pub filled: BTreeMap<String, String>,
    /// As written: `read:PATH`, `write:PATH`, `net:HOST[:PORT]` or `env:NAME`.
    pub grants: Vec<String>,
    /// A directory of vouchsafe's own that it sees: its plugin's, or one for it to fill.
    pub directory: Option<(AbsPath, Access)>,
    /// A person trusts what it says, as far as what it can read is trusted.
    pub trusted: bool,
    /// The rest of its definition, such as a hook's event or a server's URL. A person is shown it.
    pub terms: Vec<String>,
}

impl ExtensionProcess {
    /// With no grants, and untrusted.
    pub fn new(name: impl Into<String>, origin: Origin, argv: Vec<String>) -> Self {
        let (name, (env, filled, grants, terms)) = (name.into(), Default::default());
        Self { name, origin, argv, env, filled, grants, directory: None, trusted: false, terms }
    }

    /// The untrusted source that its output is put down to.
    pub fn source(&self) -> String {
        format!("extension:{}", self.name)
    }

    /// What it runs, as a command line.
    pub fn line(&self) -> String {
        match &self.argv[..] {
            [shell, flag, line] if shell == "bash" && flag == "-c" => line.clone(),
            words => words.iter().map(|it| shell_quote(it)).collect::<Vec<_>>().join(" "),
        }
    }
}

/// Why a definition cannot be given what it declares.
#[derive(Debug, thiserror::Error)]
pub enum Unfit {
    #[error("it may have {MAX_GRANTS} grants, and 64 KiB of arguments")]
    TooLarge,
    #[error("its command or a variable holds a NUL")]
    Nul,
    #[error("its definition holds a provider's key, which no extension gets")]
    ProviderKey,
    #[error("`{0}` is not a variable that it can be given")]
    Variable(String),
    #[error("{0}")]
    Scope(String),
    #[error("an extension cannot be granted a port to listen on")]
    Listen,
    #[error(transparent)]
    Refused(GrantError),
}

impl From<Unfit> for Refusal {
    fn from(why: Unfit) -> Self {
        Self::Invalid(format!("Not run: {why}."))
    }
}

/// An extension process that may start.
pub struct Admitted<'a> {
    /// `Hosts::new(caller, _, 1)` decides hosts as they are decided for its program.
    pub(crate) caller: Caller<'a>,
    pub(crate) cancel: &'a Cancel,
    pub(crate) name: String,
    pub(crate) task: Task,
}

impl Broker {
    /// Decides and records an extension process's start, as an operation of its own. A project's
    /// that has no approval as it now stands is put to the person.
    pub fn process<'a>(
        &'a self,
        process: &ExtensionProcess,
        cancel: &'a Cancel,
    ) -> Result<Permit<Admitted<'a>>, Refusal> {
        let weakness = self.sandbox_weakness();
        let (mut facts, pending) = self.examine(process)?;
        facts.command.weak_sandbox = weakness.is_some();
        let grants = facts.grants.clone();
        let home = self.home_of(process).map_err(Refusal::not_run)?;
        let stop = Cancel::new().map_err(Refusal::not_run)?;
        let operation = self.next_process_operation();
        let call =
            self.call(operation, EXTENSION_TOOL, summary(&process.name, &process.line()), cancel);
        let showing = |(): &()| {
            let approval = pending.as_ref().map(|it| Box::new(it.approval.clone()));
            let detail =
                Detail::Extension { text: self.describe(process, &facts.grants), approval };
            Showing {
                detail,
                notes: pending.iter().flat_map(|it| it.lapse()).collect(),
                ..Showing::default()
            }
        };
        let action = Action::ExtensionProcess(Box::new(facts.clone()));
        let permit = call.authorize(action, (), showing, |(), authority, ruling| {
            let at = ruling.request.at;
            let mut facts = facts.clone();
            if facts.approval == ApprovalStatus::Unapproved {
                facts.approval = ApprovalStatus::Approved;
            }
            let own = authority.of_extension(&facts.grants);
            let argv = process.argv.iter().map(Into::into).collect();
            let mut view = self.view(&own, at, argv, Role::Extension);
            self.furnish(&mut view, process, &home);
            let control = self.commands.register(&own, at, stop, Some(facts.clone()));
            let source = (!process.trusted).then(|| process.source().as_str().into());
            lock(&control.sources).extend(view.untrusted.iter().cloned().chain(source));
            let line = process.line();
            let input = Label::default();
            let task = Task { view, line, control, role: Role::Extension, input };
            let own_sandbox =
                OwnSandbox { facts, sandbox: OnceLock::new(), network: Loopback::default() };
            let caller = Caller { process: Some(Arc::new(own_sandbox)), ..call.caller() };
            Admitted { caller, cancel, name: process.name.clone(), task }
        });
        match (permit, pending) {
            (Ok(_), Some(shown))
                if self.examine(process)?.1.is_some_and(|it| it.approval != shown.approval) =>
            {
                let changed = || Refusal::not_run("it changed while the question was open");
                call.finish(Err(changed()))?;
                Err(changed())
            }
            (Err(Refusal::Denied(why)), _) if let Some(cause) = weakness => Err(why.adding(cause)),
            (Err(Refusal::Denied(why)), Some(pending)) if why.is_unanswered => {
                Err(why.adding(format_args!("The flag is {}.", pending.flag())))
            }
            (Ok(_), _) if let Err(error) = self.note_writable(&grants) => {
                let unnoted = || Refusal::not_run(&error);
                call.finish(Err(unnoted()))?;
                Err(unnoted())
            }
            (permit, _) => permit,
        }
    }

    /// No host program is sought where an extension could once write.
    fn note_writable(&self, scopes: &[Scope]) -> Result<(), UsageError> {
        scopes.iter().try_for_each(|scope| match scope {
            Scope::Write(path) => self.dirs.note_added(path),
            _ => Ok(()),
        })
    }

    /// Its grants as they now resolve, if all that is declared for it can be given.
    pub(crate) fn scopes_of(&self, process: &ExtensionProcess) -> Result<Vec<Scope>, Unfit> {
        let words = || process.argv.iter().chain(process.env.iter().flat_map(|it| [it.0, it.1]));
        if process.grants.len() > MAX_GRANTS || words().map(String::len).sum::<usize>() > MAX_WORDS
        {
            return Err(Unfit::TooLarge);
        }
        if words().any(|word| word.contains('\0')) {
            return Err(Unfit::Nul);
        }
        if words().any(|word| self.masker.shows_provider_key(word.as_bytes())) {
            return Err(Unfit::ProviderKey);
        }
        let unfit = |name: &&String| {
            format!("env:{name}").parse::<Scope>().is_err() || is_proxy_variable(name)
        };
        if let Some(name) = process.env.keys().find(unfit) {
            return Err(Unfit::Variable(clip(name, 80)));
        }
        process.grants.iter().map(|it| self.scope_of(it.trim())).collect()
    }

    /// Whether it would see a path. This is for advice, and decides nothing.
    pub fn sight_of(&self, process: &ExtensionProcess) -> impl Fn(&AbsPath) -> bool {
        let scopes = self.scopes_of(process).unwrap_or_default();
        move |path| {
            let mut given = scopes
                .iter()
                .filter_map(Scope::path)
                .chain(process.directory.iter().map(|it| &it.0));
            let holds =
                |it: &Mount| matches!(it.kind, MountKind::Host { .. }) && path.starts_with(&it.at);
            let lent = || {
                !self.ground.workspace.contains(path) && self.toolchains().mounts.iter().any(holds)
            };
            given.any(|it| it.contains(path)) || is_system_path(path) || lent()
        }
    }

    fn scope_of(&self, written: &str) -> Result<Scope, Unfit> {
        let workspace = &self.ground.workspace;
        let home = &self.ground.home;
        let real = |path: &str| {
            let named = workspace.expand(path, home);
            let real = resolve(&named)?;
            // A repository must not choose where a grant leads.
            if workspace.contains(&without_dots(&named)) && !workspace.contains(&real) {
                let why = format!("{path} is a link that leads out of the workspace");
                return Err(vouchsafe_policy::Invalid(why));
            }
            Ok(real)
        };
        match Scope::parse_with(written, real).map_err(|bad| Unfit::Scope(clip(&bad.0, 300)))? {
            Scope::Listen(_) => Err(Unfit::Listen),
            scope => self.admit_scope(&scope).map(|()| scope).map_err(Unfit::Refused),
        }
    }

    pub(crate) fn process_facts(
        &self,
        process: &ExtensionProcess,
        grants: Vec<Scope>,
    ) -> ProcessFacts {
        let command = CommandFacts { allowed_by: Vec::new(), ..self.classify(&process.line()) };
        ProcessFacts {
            name: process.name.clone(),
            grants,
            approval: ApprovalStatus::Declared,
            command,
        }
    }

    /// One for each workspace and origin, so that nothing inherits a home by taking a name.
    fn home_of(&self, process: &ExtensionProcess) -> std::io::Result<PathBuf> {
        let name =
            format!("{} {}", process.origin, process.name).replace('/', "+").replace(' ', "@");
        let home =
            self.dirs.workspace_state(&self.ground.workspace).join("extension-homes").join(name);
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&home)?;
        Ok(home)
    }

    /// Adds its own home, directory and variables, and starts it somewhere that it can see.
    fn furnish(&self, view: &mut View, process: &ExtensionProcess, home: &Path) {
        self.set_home(view, home.to_owned(), Access::ReadWrite);
        let View { plan, exposure, .. } = view;
        let workspace = &self.ground.workspace;
        let lent = |mount: &Mount| self.toolchains().mounts.contains(mount);
        plan.mounts.retain(|mount| !(workspace.contains(&mount.at) && lent(mount)));
        // In the workspace it would be seen without the masks.
        let directory =
            process.directory.as_ref().filter(|(it, _)| it.is_dir() && !it.overlaps(workspace));
        let mut roots = exposure.roots.iter().map(|root| &root.path);
        if !roots.any(|root| workspace.contains(root) || workspace.starts_with(root)) {
            let own = directory.map(|(path, _)| path);
            plan.cwd = own.unwrap_or(&self.ground.home).to_path_buf();
        }
        if let Some((path, access)) = directory {
            plan.mounts.push(Mount::in_place(path.to_path_buf(), None, *access));
        }
        for (name, value) in process
            .env
            .iter()
            .filter(|it| !process.filled.contains_key(it.0))
            .chain(&process.filled)
        {
            self.masker.add_if_secret(name, value.as_bytes());
            plan.env.retain(|(known, _)| known != name.as_str());
            plan.env.push((name.into(), value.into()));
        }
    }
}

pub(crate) fn summary(name: &str, line: &str) -> String {
    format!("{name}: {line}")
}
