//! Says when the sandbox is the likely cause of a failure, by which rule, and what would lift it.
//!
//! The command wrote the text that is read here. So nothing here looks at a file, since what the
//! model is told must not depend on what exists outside the command's view. A suggested grant is
//! only ever put to a person.

#![forbid(clippy::disallowed_methods)]

mod symptoms;

use vouchsafe_broker::explain::reason;
use vouchsafe_broker::{Cause, Failure};
use vouchsafe_common::paths::{shown, without_dots};
use vouchsafe_common::text::shell_quote;
use vouchsafe_policy::{
    AbsPath, Action, BuiltIn, FileFacts, Host, Mode, Request, Scope, Verdict, decide,
};
use vouchsafe_sandbox::{MAX_TASKS, Mount, MountKind, Tier, is_system_path};

use self::symptoms::{
    CREATING, FIXED, OUT_OF_PROCESSES, OUT_OF_SPACE, PATH, PORT, QUOTED, UNREADABLE, UNSET,
    UNWRITABLE,
};

const MAX_CAUSES: usize = 3;

fn plain(rule: Option<BuiltIn>, note: impl Into<String>) -> Option<Cause> {
    Some(Cause { note: note.into(), rule, grant: None })
}

fn granting(rule: Option<BuiltIn>, why: String, scope: Scope) -> Option<Cause> {
    let note = format!("{why} The narrowest grant is --grant {}", shell_quote(&scope.to_string()));
    Some(Cause { note, rule, grant: Some(scope) })
}

fn says(line: &str, signs: &[&str]) -> bool {
    signs.iter().any(|sign| line.contains(sign))
}

pub fn add_causes(failure: &Failure<'_>, output: &str, causes: &mut Vec<Cause>) {
    // What a search or a diff prints is about other programs than this one.
    let is_own = |line: &&str| !failure.seems_to_succeed || !QUOTED.is_match(line);
    for cause in output.lines().rev().filter(is_own).filter_map(|line| cause(failure, line)) {
        if causes.iter().all(|known| known.note != cause.note) {
            causes.push(cause);
        }
        if causes.len() == MAX_CAUSES {
            break;
        }
    }
}

fn cause(failure: &Failure<'_>, line: &str) -> Option<Cause> {
    let Failure { authority, confinement, .. } = failure;
    if let Some((_, rule, note)) = FIXED.iter().find(|(signs, ..)| says(line, signs)) {
        return plain(Some(*rule), format!("Rule `{rule}`: {note}"));
    }
    let full = confinement.tier == Tier::Full;
    if says(line, &OUT_OF_SPACE) {
        let note = if full {
            "If that was in /tmp, it hit the sandbox's limit of 25% of memory, or 10% in /dev/shm. Delete files there."
        } else {
            "In the landlock tier $TMPDIR is on the machine's own disk, which may be nearly full."
        };
        return plain(None, note);
    }
    if says(line, &OUT_OF_PROCESSES) {
        return plain(
            None,
            format!("It may have hit the sandbox's limit of {MAX_TASKS} processes and threads."),
        );
    }
    if line.contains("refused") || says(line, &["ECONNREFUSED", "Failed to connect"]) {
        let host = Host::localhost(PORT.captures(line)?[1].parse().ok()?);
        let why = format!(
            "Rule `network`: {host} is the sandbox's own, unless a grant leads it to a server on the person's machine."
        );
        let granted = authority.grants_host(&host, failure.at);
        return granting(Some(BuiltIn::Network), why, Scope::Net(host)).filter(|_| !granted);
    }
    if let Some(name) = UNSET.captures(line).and_then(|found| found.iter().skip(1).flatten().next())
    {
        let name = name.as_str();
        let given = &failure.plan.env;
        let why = format!(
            "Rule `environment`: commands do not get the person's {name}, if they have one."
        );
        let withheld = !failure.masker.holds_provider_key(name)
            && given.iter().all(|(known, _)| known != name);
        return granting(None, why, format!("env:{name}").parse().ok()?).filter(|_| withheld);
    }
    let unwritable = says(line, &UNWRITABLE);
    if unwritable && authority.mode == Mode::Plan {
        return plain(
            Some(BuiltIn::PlanMode),
            "Rule `plan-mode`: the workspace is read-only. --mode build lifts it.",
        );
    }
    cause_at_path(failure, line, unwritable)
}

fn cause_at_path(failure: &Failure<'_>, line: &str, unwritable: bool) -> Option<Cause> {
    if !unwritable && !says(line, &UNREADABLE) {
        return None;
    }
    let authority = failure.authority;
    let ground = &failure.authority.ground;
    let written = PATH.captures_iter(line).last().map(|found| found[1].to_owned());
    let relative =
        || line.split([' ', '\'', ':']).find(|word| word.contains('/')).map(str::to_owned);
    let written = written.or_else(relative).filter(|path| path.len() < 500)?;
    let start = AbsPath::new(&failure.plan.cwd).ok()?;
    let path = without_dots(&start.expand(&written, &ground.home));
    // In the `landlock` tier `~` is the private home's own path.
    let private_home = failure.plan.mounts.iter().find_map(|mount| match &mount.kind {
        MountKind::Private { source, .. } if mount.at == *ground.home => Some(&source.path),
        _ => None,
    });
    let in_home =
        private_home.and_then(|home| Some(ground.home.join(path.strip_prefix(home).ok()?)));
    let path = AbsPath::new(in_home.unwrap_or(path.clone())).ok()?;
    let holds =
        |mount: &Mount| matches!(mount.kind, MountKind::Host { .. }) && path.starts_with(&mount.at);
    let private = ["/tmp", "/var/tmp"].iter().any(|it| path.starts_with(it))
        && !path.starts_with(&ground.home);
    let in_view = private || is_system_path(&path) || failure.plan.mounts.iter().any(holds);
    if private && line.contains("Permission denied") && failure.confinement.tier != Tier::Full {
        return plain(None, "The landlock tier has no private /tmp. Use $TMPDIR.");
    }
    if in_view && !unwritable || is_system_path(&path) {
        return None;
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut targets = failure.line.split('>').skip(1).filter_map(|it| it.split_whitespace().next());
    let creating = says(line, &CREATING) || targets.any(|it| it.contains(&format!("/{name}")));
    let writing = unwritable || creating;
    let file = FileFacts::by_name(path.clone());
    let action = if writing { Action::Write(file) } else { Action::Read(file) };
    let request = Request::new(failure.at, "bash", action);
    let decision = decide(authority, &request);
    // It can be read, and the gate has its own note on a write there.
    if authority.checkout_in_reach().is_some_and(|top| top.contains(&path))
        && decision.rule.is(BuiltIn::OutsideReach)
    {
        return None;
    }
    let why =
        format!("Rule `{}` keeps {} from commands", decision.rule, shown(&ground.workspace, &path));
    match decision.rule.built_in() {
        Some(BuiltIn::OutsideReach | BuiltIn::Taint)
            if !ground.workspace.contains(&path) && ground.admit(&path).is_ok() =>
        {
            let why = format!(
                "Rule `outside-reach`: commands cannot {} the person's {path}.",
                if writing { "change" } else { "see" }
            );
            // A new file needs its directory, and whether it is new must not show.
            let directory = path.parent().filter(|_| creating).and_then(|it| AbsPath::new(it).ok());
            let path = directory.filter(|it| ground.admit(it).is_ok()).unwrap_or(path);
            granting(
                Some(BuiltIn::OutsideReach),
                why,
                if writing { Scope::Write(path) } else { Scope::Read(path) },
            )
        }
        Some(BuiltIn::WriteInReach | BuiltIn::Taint | BuiltIn::OutsideReach) => None,
        _ if decision.verdict == Verdict::Allow => None,
        _ => plain(
            decision.rule.built_in(),
            format!("{why}: {}.", reason(authority, &request, &decision)),
        ),
    }
}
