//! Says when the sandbox is the likely cause of a failure, by which rule, and what would lift it.
//!
//! The command wrote the text that is read here. So nothing here looks at a file, since what the
//! model is told must not depend on what exists outside the command's view. A suggested grant is
//! only ever put to a person.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use vouchsafe_common::paths::{shown, without_dots};
use vouchsafe_common::text::{clip, shell_quote};
use vouchsafe_policy::{
    AbsPath, Action, Authority, BuiltIn, FileFacts, Host, Mode, Request, Scope, Verdict, decide,
};
use vouchsafe_sandbox::{Confinement, MAX_TASKS, Mount, MountKind, Plan, Tier, is_system_path};

use super::decision::reason;
use super::symptoms::{
    CREATING, FIXED, OUT_OF_PROCESSES, OUT_OF_SPACE, PATH, PORT, UNREADABLE, UNSET, UNWRITABLE,
    names,
};
use crate::redact::Masker;

const EXAMINED: usize = 32 << 10;
const MAX_CAUSES: usize = 3;

pub struct Cause {
    pub note: String,
    pub grant: Option<Scope>,
}

/// The end of a command's output, since errors come last.
pub fn examined(output: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(&output[output.len().saturating_sub(EXAMINED)..])
}

/// The paths that were kept from a command.
pub struct Masks<'a> {
    pub workspace: &'a Path,
    pub paths: &'a [PathBuf],
}

impl<'a> Masks<'a> {
    pub fn named_in(&self, texts: [&str; 2]) -> Option<&'a PathBuf> {
        let is_named =
            |path: &&PathBuf| texts.iter().any(|it| names(it, &shown(self.workspace, path)));
        self.paths.iter().find(is_named)
    }

    /// `secret` is the one to offer a grant for.
    pub fn note(&self, secret: Option<&PathBuf>) -> String {
        let list = self.list();
        let Some(file) = secret else {
            return format!(
                "Masked from commands, as a host socket or by a rule on reading: {list}"
            );
        };
        let flag = shell_quote(&format!("read:{}", shown(self.workspace, file)));
        format!(
            "Rule `secret-file` masks {list} from commands. If one is needed, the narrowest grant is --grant {flag}"
        )
    }

    /// For masked files that are read as git has them.
    pub fn substitutes(&self) -> Option<String> {
        let flag = shell_quote(&format!("read:{}", shown(self.workspace, self.paths.first()?)));
        Some(format!(
            "Rule `secret-file`: commands see {} as git has it, without the person's changes, and \
             cannot change it. If those are needed, the narrowest grant is --grant {flag}",
            self.list()
        ))
    }

    pub fn for_question(&self) -> Option<String> {
        let (list, first) = (self.list(), shown(self.workspace, self.paths.first()?));
        Some(format!("It cannot read {list}. /boundaries grant read:{first} would let it."))
    }

    fn list(&self) -> String {
        let first = self.paths.iter().take(3).map(|path| clip(&shown(self.workspace, path), 200));
        let first: Vec<_> = first.collect();
        first.join(", ") + if self.paths.len() > first.len() { " and others" } else { "" }
    }
}

/// A command that failed, and what it ran under.
pub struct Failure<'a> {
    pub line: &'a str,
    pub plan: &'a Plan,
    pub authority: &'a Authority,
    pub at: i64,
    pub confinement: &'a Confinement,
    pub masker: &'a Masker,
}

fn plain(note: impl Into<String>) -> Option<Cause> {
    Some(Cause { note: note.into(), grant: None })
}

fn granting(why: String, scope: Scope) -> Option<Cause> {
    let note = format!("{why} The narrowest grant is --grant {}", shell_quote(&scope.to_string()));
    Some(Cause { note, grant: Some(scope) })
}

fn says(line: &str, signs: &[&str]) -> bool {
    signs.iter().any(|sign| line.contains(sign))
}

impl Failure<'_> {
    pub fn add_causes(&self, output: &str, causes: &mut Vec<Cause>) {
        for cause in output.lines().rev().filter_map(|line| self.cause(line)) {
            if causes.iter().all(|known| known.note != cause.note) {
                causes.push(cause);
            }
            if causes.len() == MAX_CAUSES {
                break;
            }
        }
    }

    fn cause(&self, line: &str) -> Option<Cause> {
        let Self { authority, confinement, .. } = self;
        if let Some((_, note)) = FIXED.iter().find(|(signs, _)| says(line, signs)) {
            return plain(*note);
        }
        let full = confinement.tier == Tier::Full;
        if says(line, &OUT_OF_SPACE) {
            let note = if full {
                "If that was in /tmp, it hit the sandbox's limit of 25% of memory, or 10% in /dev/shm. Delete files there."
            } else {
                "In the landlock tier $TMPDIR is on the machine's own disk, which may be nearly full."
            };
            return plain(note);
        }
        if says(line, &OUT_OF_PROCESSES) {
            return plain(format!(
                "It may have hit the sandbox's limit of {MAX_TASKS} processes and threads."
            ));
        }
        if line.contains("refused") || says(line, &["ECONNREFUSED", "Failed to connect"]) {
            let host = Host::localhost(PORT.captures(line)?[1].parse().ok()?);
            let why = format!(
                "Rule `network`: {host} is the sandbox's own, unless a grant leads it to a server on the person's machine."
            );
            let granted = authority.grants_host(&host, self.at);
            return granting(why, Scope::Net(host)).filter(|_| !granted);
        }
        if let Some(name) =
            UNSET.captures(line).and_then(|found| found.iter().skip(1).flatten().next())
        {
            let (name, given) = (name.as_str(), &self.plan.env);
            let why = format!(
                "Rule `environment`: commands do not get the person's {name}, if they have one."
            );
            let withheld = !self.masker.holds_provider_key(name)
                && given.iter().all(|(known, _)| known != name);
            return granting(why, format!("env:{name}").parse().ok()?).filter(|_| withheld);
        }
        let unwritable = says(line, &UNWRITABLE);
        if unwritable && authority.mode == Mode::Plan {
            return plain("Rule `plan-mode`: the workspace is read-only. --mode build lifts it.");
        }
        self.cause_at_path(line, unwritable)
    }

    fn cause_at_path(&self, line: &str, unwritable: bool) -> Option<Cause> {
        if !unwritable && !says(line, &UNREADABLE) {
            return None;
        }
        let (authority, ground) = (self.authority, &self.authority.ground);
        let written = PATH.captures_iter(line).last().map(|found| found[1].to_owned());
        let relative =
            || line.split([' ', '\'', ':']).find(|word| word.contains('/')).map(str::to_owned);
        let written = written.or_else(relative).filter(|path| path.len() < 500)?;
        let path = without_dots(&ground.workspace.expand(&written, &ground.home));
        // In the `landlock` tier `~` is the private home's own path.
        let private_home = self.plan.mounts.iter().find_map(|mount| match &mount.kind {
            MountKind::Private { source, .. } if mount.at == *ground.home => Some(&source.path),
            _ => None,
        });
        let in_home =
            private_home.and_then(|home| Some(ground.home.join(path.strip_prefix(home).ok()?)));
        let path = AbsPath::new(in_home.unwrap_or(path.clone())).ok()?;
        let holds = |mount: &Mount| {
            matches!(mount.kind, MountKind::Host { .. }) && path.starts_with(&mount.at)
        };
        let private = ["/tmp", "/var/tmp"].iter().any(|it| path.starts_with(it))
            && !path.starts_with(&ground.home);
        let in_view = private || is_system_path(&path) || self.plan.mounts.iter().any(holds);
        if private && line.contains("Permission denied") && self.confinement.tier != Tier::Full {
            return plain("The landlock tier has no private /tmp. Use $TMPDIR.");
        }
        if in_view && !unwritable || is_system_path(&path) {
            return None;
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let mut targets =
            self.line.split('>').skip(1).filter_map(|it| it.split_whitespace().next());
        let creating = says(line, &CREATING) || targets.any(|it| it.contains(&format!("/{name}")));
        let writing = unwritable || creating;
        let file = FileFacts::by_name(path.clone());
        let action = if writing { Action::Write(file) } else { Action::Read(file) };
        let request = Request::new(self.at, "bash", action);
        let decision = decide(authority, &request);
        let why = format!(
            "Rule `{}` keeps {} from commands",
            decision.rule,
            shown(&ground.workspace, &path)
        );
        match decision.rule.built_in() {
            Some(BuiltIn::OutsideReach | BuiltIn::Taint)
                if !ground.workspace.contains(&path) && ground.admit(&path).is_ok() =>
            {
                let why = format!(
                    "Rule `outside-reach`: commands cannot {} the person's {path}.",
                    if writing { "change" } else { "see" }
                );
                // A new file needs its directory, and whether it is new must not show.
                let directory =
                    path.parent().filter(|_| creating).and_then(|it| AbsPath::new(it).ok());
                let path = directory.filter(|it| ground.admit(it).is_ok()).unwrap_or(path);
                granting(why, if writing { Scope::Write(path) } else { Scope::Read(path) })
            }
            Some(BuiltIn::WriteInReach | BuiltIn::Taint | BuiltIn::OutsideReach) => None,
            _ if decision.verdict == Verdict::Allow => None,
            _ => plain(format!("{why}: {}.", reason(authority, &request, &decision))),
        }
    }
}
