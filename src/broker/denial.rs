//! Says when the sandbox is the likely cause of a failure, by which rule, and what would lift it.
//!
//! The command wrote the text that is read here. So what the model is told never depends on what
//! exists outside the command's view, and a suggested grant is only ever put to a person.

use std::path::PathBuf;

use vouchsafe_policy::{
    AbsPath, Action, Authority, Host, Mode, Request, Scope, Verdict, decide, is_secret,
};

use super::command::Role;
use super::{Broker, Finished, Labelled, lock, now};
use crate::history::part;
use crate::paths::without_dots;
use crate::sandbox::{MAX_TASKS, MountKind, Plan, Tier, is_system_path};
use crate::text::{clip, shell_quote};
use crate::wording::decision as explain;
use crate::wording::symptoms::{
    CREATING, FIXED, OUT_OF_PROCESSES, OUT_OF_SPACE, PATH, PORT, UNREADABLE, UNSET, UNWRITABLE,
    names,
};

/// Errors come last.
const EXAMINED: usize = 32 << 10;
const MAX_CAUSES: usize = 3;

/// What a command was given.
pub(super) struct Scene<'a> {
    pub line: &'a str,
    pub plan: &'a Plan,
    pub masked: &'a [PathBuf],
}

/// The masks that the model has been told of, after a success and after a failure.
pub(super) type Told = [Vec<PathBuf>; 2];

struct Cause {
    note: String,
    grant: Option<Scope>,
}

impl Broker {
    pub(super) fn explain_failure(&self, scene: &Scene<'_>, finished: &mut Labelled<Finished>) {
        let Finished { exit_code, output, limit, notes } = &mut finished.value;
        let text = String::from_utf8_lossy(&output[output.len().saturating_sub(EXAMINED)..]);
        let failed = *exit_code != 0 || limit.is_some();
        let is_named =
            |path: &&PathBuf| [scene.line, &text].iter().any(|it| names(it, &self.shown(path)));
        let named = scene.masked.iter().find(is_named);
        let mut mask = self.masks(scene, named, failed);
        let mut causes: Vec<_> = mask.take_if(|_| named.is_some()).into_iter().collect();
        if failed {
            let authority = self.log().state().authority.clone();
            for cause in text.lines().rev().filter_map(|line| self.cause(&authority, scene, line)) {
                if causes.iter().all(|known| known.note != cause.note) {
                    causes.push(cause);
                }
                if causes.len() == MAX_CAUSES {
                    break;
                }
            }
        }
        // The first grant is the one on the key, and a mask that nothing named is the least likely.
        causes.extend(mask);
        let grants: Vec<_> = causes
            .iter()
            .filter_map(|it| it.grant.as_ref())
            .filter(|it| self.would_help(it))
            .collect();
        if !grants.is_empty() {
            finished
                .evidence
                .content
                .push((part::GRANTS, serde_json::to_vec(&grants).unwrap_or_default()));
        }
        notes.extend(causes.into_iter().map(|cause| cause.note));
    }

    /// Programs ignore an unreadable `.env` silently, so a mask is mentioned even if nothing shows.
    fn masks(&self, scene: &Scene<'_>, named: Option<&PathBuf>, failed: bool) -> Option<Cause> {
        let told = &mut lock(&self.masks_told)[usize::from(failed)];
        if named.is_none() && told == scene.masked {
            return None;
        }
        *told = scene.masked.to_vec();
        let secret =
            |path: &&PathBuf| self.workspace.classify(path, None).secret || is_secret(path);
        let file = named.or(scene.masked.iter().find(secret))?;
        let list = self.list(scene.masked);
        if !secret(&file) {
            return Some(Cause {
                note: format!(
                    "Masked from commands, as a host socket or by a rule on reading: {list}"
                ),
                grant: None,
            });
        }
        let flag = shell_quote(&format!("read:{}", self.shown(file)));
        let note = format!(
            "Rule `secret-file` masks {list} from commands. If one is needed, the narrowest grant is --grant {flag}"
        );
        Some(Cause {
            note,
            grant: AbsPath::new(file).ok().filter(|_| failed || named.is_some()).map(Scope::Read),
        })
    }

    pub(super) fn masks_for_question(&self) -> Option<String> {
        let authority = self.log().state().authority.clone();
        let masked = self
            .workspace
            .masked(&self.view(&authority, now(), Vec::new(), Role::Foreground).exposure);
        let first = self.shown(masked.first()?);
        Some(format!(
            "It cannot read {}. /boundaries grant read:{first} would let it.",
            self.list(&masked)
        ))
    }

    fn list(&self, paths: &[PathBuf]) -> String {
        let shown: Vec<_> = paths.iter().take(3).map(|path| clip(&self.shown(path), 200)).collect();
        shown.join(", ") + if paths.len() > shown.len() { " and others" } else { "" }
    }

    fn cause(&self, authority: &Authority, scene: &Scene<'_>, line: &str) -> Option<Cause> {
        let says = |signs: &[&str]| signs.iter().any(|sign| line.contains(sign));
        let plain = |note: String| Some(Cause { note, grant: None });
        let granting = |why: String, scope: Scope| {
            let note =
                format!("{why} The narrowest grant is --grant {}", shell_quote(&scope.to_string()));
            Some(Cause { note, grant: Some(scope) })
        };
        if let Some((_, note)) = FIXED.iter().find(|(signs, _)| says(signs)) {
            return plain((*note).to_owned());
        }
        let confinement = self.sandbox.observed();
        let full = confinement.tier == Tier::Full;
        if says(&OUT_OF_SPACE) {
            let note = if full {
                "If that was in /tmp, it hit the sandbox's limit of 25% of memory, or 10% in /dev/shm. Delete files there."
            } else {
                "The landlock tier sets no limit on $TMPDIR, so the machine's own disk may be full."
            };
            return plain(note.to_owned());
        }
        if says(&OUT_OF_PROCESSES)
            && !confinement.lacks.iter().any(|it| it.contains("limit on processes"))
        {
            return plain(format!(
                "It may have hit the sandbox's limit of {MAX_TASKS} processes and threads."
            ));
        }
        if line.contains("refused") || says(&["ECONNREFUSED", "Failed to connect"]) {
            let host = Host::localhost(PORT.captures(line)?[1].parse().ok()?);
            let why = format!(
                "Rule `network`: {host} is the sandbox's own, unless a grant leads it to a server on the person's machine."
            );
            let granted = authority.grants_host(&host, now());
            return granting(why, Scope::Net(host)).filter(|_| !granted);
        }
        if let Some(name) =
            UNSET.captures(line).and_then(|found| found.iter().skip(1).flatten().next())
        {
            let (name, given) = (name.as_str(), &scene.plan.env);
            let why = format!(
                "Rule `environment`: commands do not get the person's {name}, if they have one."
            );
            let withheld = !self.masker.holds_provider_key(name)
                && given.iter().all(|(known, _)| known != name);
            return granting(why, format!("env:{name}").parse().ok()?).filter(|_| withheld);
        }
        let unwritable = says(&UNWRITABLE);
        if unwritable && !full && says(&[".git/worktrees", ".git/modules"]) && says(&CREATING) {
            let note =
                "The landlock tier cannot add a worktree or submodule. That needs outside_sandbox.";
            return plain(note.to_owned());
        }
        if unwritable && authority.mode == Mode::Plan {
            return plain(
                "Rule `plan-mode`: the workspace is read-only. --mode build lifts it.".to_owned(),
            );
        }
        if !unwritable && !says(&UNREADABLE) {
            return None;
        }
        let ground = &authority.ground;
        let written = PATH.captures_iter(line).last().map(|found| found[1].to_owned());
        let relative =
            || line.split([' ', '\'', ':']).find(|word| word.contains('/')).map(str::to_owned);
        let written = written.or_else(relative).filter(|path| path.len() < 500)?;
        let path = without_dots(&ground.workspace.expand(&written, &ground.home));
        // In the `landlock` tier `~` is the private home's own path.
        let in_home = path.strip_prefix(&self.private_home).map(|rest| ground.home.join(rest));
        let path = AbsPath::new(in_home.unwrap_or(path.clone())).ok()?;
        let shown = |mount: &&crate::sandbox::Mount| {
            matches!(mount.kind, MountKind::Host { .. }) && path.starts_with(&mount.at)
        };
        let private = ["/tmp", "/var/tmp"].iter().any(|it| path.starts_with(it))
            && !path.starts_with(&ground.home);
        let in_view =
            private || is_system_path(&path) || scene.plan.mounts.iter().any(|it| shown(&it));
        if private && line.contains("Permission denied") && !full {
            return plain("The landlock tier has no private /tmp. Use $TMPDIR.".to_owned());
        }
        if in_view && !unwritable || is_system_path(&path) {
            return None;
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let mut targets =
            scene.line.split('>').skip(1).filter_map(|it| it.split_whitespace().next());
        let creating = says(&CREATING) || targets.any(|it| it.contains(&format!("/{name}")));
        let writing = unwritable || creating;
        let file = vouchsafe_policy::FileFacts::by_name(path.clone());
        let action = if writing { Action::Write(file) } else { Action::Read(file) };
        let request = Request::new(now(), "bash", action);
        let decision = decide(authority, &request);
        let why = format!("Rule `{}` keeps {} from commands", decision.rule, self.shown(&path));
        match &*decision.rule {
            "outside-reach" | "taint"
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
            "write-in-reach" | "taint" | "outside-reach" => None,
            _ if decision.verdict == Verdict::Allow => None,
            _ => plain(format!("{why}: {}.", explain::reason(authority, &request, &decision))),
        }
    }

    /// Whether there is anything behind the grant. Only the person learns this.
    fn would_help(&self, scope: &Scope) -> bool {
        match scope {
            // A link's name could hide what it leads to.
            Scope::Read(path) | Scope::Write(path) => {
                std::fs::canonicalize(path).is_ok_and(|real| real == **path)
            }
            Scope::Env(name) => self.env.get(name).is_some(),
            Scope::Net(_) | Scope::Listen(_) => true,
        }
    }
}
