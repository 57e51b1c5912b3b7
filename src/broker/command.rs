//! Running one confined command.

use std::ffi::OsString;
use std::time::Instant;

use vouchsafe_policy::{Action, CommandFacts, Script, VouchState};

use super::gate::Showing;
use super::plan::View;
use super::watch::{Limit, Streams, Watch};
use super::{Broker, Call, Detail, Labelled, Permit, Refusal};
use crate::cancel::Cancel;
use crate::history::{CommandEnd, Label};
use crate::sandbox::{Exit, SandboxError};
use crate::text::{clip, shell_quote};
use crate::workspace::Aftermath;

/// The kernel refuses a longer argument.
const MAX_COMMAND: usize = (128 << 10) - 1;

pub struct Command<'a> {
    broker: &'a Broker,
    cancel: &'a Cancel,
    view: View,
    line: String,
}

#[derive(Debug)]
pub struct Finished {
    /// As a shell reports it: 127 for a missing program, 128 plus the number of a fatal signal.
    pub exit_code: i32,
    pub output: Vec<u8>,
    /// Why vouchsafe stopped it, if it did.
    pub limit: Option<Limit>,
    /// The secret files that it could not read.
    pub masked: Vec<String>,
    /// What was kept from taking effect, and anything that went wrong in guarding the tree.
    pub notes: Vec<String>,
}

impl Finished {
    /// Names the masks and the grant that lifts one.
    pub fn mask_note(&self) -> Option<String> {
        let (first, shown) = (self.masked.first()?, self.masked.len().min(5));
        let more = if shown < self.masked.len() { " and others" } else { "" };
        Some(format!(
            "Masked from commands, as secret or under a rule: {}{more}. If a secret file is \
             needed, the narrowest grant is --grant {}",
            self.masked[..shown].join(", "),
            shell_quote(&format!("read:{first}")),
        ))
    }
}

impl<'a> Call<'a> {
    pub fn shell(&self, line: &str) -> Result<Permit<Command<'a>>, Refusal> {
        if line.len() > MAX_COMMAND || line.contains('\0') {
            let advice = "A command has at most 128 KiB and no NUL; put a long script in a file.";
            return Err(Refusal::Invalid(advice.to_owned()));
        }
        self.command(line, &Script::parse(line), ["bash", "-c", line].map(Into::into).into())
    }

    pub(crate) fn program(&self, argv: Vec<OsString>) -> Result<Permit<Command<'a>>, Refusal> {
        let words: Vec<_> = argv.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let line: Vec<_> = words.iter().map(|word| shell_quote(word)).collect();
        self.command(&line.join(" "), &Script::from_arguments(&words), argv)
    }

    fn command(
        &self,
        line: &str,
        script: &Script,
        argv: Vec<OsString>,
    ) -> Result<Permit<Command<'a>>, Refusal> {
        let Self { broker, cancel, .. } = *self;
        let (vouch, changed) = broker.check_vouch(line);
        let lapse = (!changed.is_empty())
            .then(|| format!("Its vouch has lapsed: {} changed.", changed.join(", ")));
        let facts = CommandFacts::classify(script, &broker.log().state().authority.policy, vouch);
        let showing = |_: &_| Showing {
            detail: Detail::Command(line.to_owned()),
            notes: lapse.iter().cloned().collect(),
        };
        let permit =
            self.authorize(Action::Command(facts), argv, showing, |argv, authority, ruling| {
                let view = broker.view(authority, ruling.request.at, argv);
                Command { broker, cancel, view, line: line.to_owned() }
            });
        permit.map_err(|refusal| match (refusal, lapse) {
            (Refusal::Denied(why), Some(lapse)) => Refusal::Denied(format!("{why} {lapse}")),
            (refusal, _) => refusal,
        })
    }
}

impl Permit<Command<'_>> {
    pub fn run(self, streams: Streams<'_>) -> Result<Labelled<Finished>, Refusal> {
        let Command { broker, cancel, view, line } = self.redeem();
        // Checked afresh: the vouch may have been given, or have lapsed, while a question was open.
        let vouched = matches!(broker.check_vouch(&line).0, Some(VouchState::Intact(_)));
        let View { mut plan, exposure, untrusted, shows_secret } = view;
        let failed = |error: &dyn std::fmt::Display| Refusal::Failed(format!("Not run: {error}."));
        // The private home may hold a directory at the same path, where its work would be lost.
        if !exposure.roots.iter().any(|root| plan.cwd.starts_with(&root.path)) {
            return Err(failed(&format!("the workspace, {}, is gone", broker.ground.workspace)));
        }
        let mut guard = broker.workspace.guard(&exposure).map_err(|error| failed(&error))?;
        plan.mounts.extend_from_slice(guard.mounts());
        plan.env.extend_from_slice(guard.env());
        let masked = guard.masked().iter().map(|path| broker.shown(path)).collect();

        let git_note = guard.git_note().filter(|_| line.contains("git ")).map(str::to_owned);

        let started = Instant::now();
        let watched = Watch::prepare(streams, cancel).map_err(|error| failed(&error));
        let ended = watched.and_then(|(stdio, mut watch)| {
            let ran =
                broker.sandbox.spawn(&plan, stdio).and_then(|it| watch.until_end(&it, &mut guard));
            let mut unstarted = |error: SandboxError, code| {
                watch.output.extend(format!("{error}\n").bytes());
                code
            };
            let exit_code = match ran {
                Ok(Exit::Code(code)) => code,
                Ok(Exit::Signal(signal)) => 128 + signal,
                Err(error @ SandboxError::NotFound { .. }) => unstarted(error, 127),
                Err(error @ SandboxError::NotExecutable { .. }) => unstarted(error, 126),
                Err(error @ SandboxError::Lost { .. }) => {
                    return Err(Refusal::Failed(error.to_string()));
                }
                Err(error) => return Err(failed(&error)),
            };
            Ok((exit_code, watch.output, watch.limit))
        });
        // Whatever became of the command, the tree is settled before anything else happens.
        let aftermath = guard.settle();
        let confinement = broker.sandbox.observed();
        if broker.log().state().confinement.is_none() {
            broker.note_confinement(&confinement)?;
        }
        let (exit_code, output, limit) = ended?;

        let untrusted = untrusted.into_iter().filter(|_| !vouched).collect();
        let label = Label { origin: "command".to_owned(), untrusted, secret: shows_secret };
        let notes = notes(broker, &aftermath).into_iter().chain(git_note).collect();
        let mut finished =
            Labelled::new(Finished { exit_code, output, limit, masked, notes }, label);
        finished.evidence.facts.command = Some(CommandEnd {
            exit_code,
            tier: confinement.tier,
            landlock_abi: confinement.landlock_abi,
            duration_ms: started.elapsed().as_millis() as u64,
            files_changed: aftermath.changed_total,
            withheld: aftermath.withheld.len(),
        });
        broker.record_changes(aftermath, &mut finished.evidence);
        Ok(finished)
    }
}

fn notes(broker: &Broker, aftermath: &Aftermath) -> Vec<String> {
    let withheld = aftermath.withheld.iter().map(|it| {
        let kept =
            it.kept_at.as_ref().map(|at| format!(" The command's version is at {}.", at.display()));
        let (path, what) = (broker.shown(&it.path), clip(&it.what, 300));
        format!(
            "Rule `protected-path` withheld a change to {path}: {what}.{}",
            kept.unwrap_or_default()
        )
    });
    let instructions = aftermath.instructions_changed.iter().map(|path| {
        format!("The command changed {}, which agents read as instructions.", broker.shown(path))
    });
    broker
        .sum_up(aftermath)
        .into_iter()
        .chain(withheld)
        .chain(instructions)
        .chain(aftermath.problems.iter().cloned())
        .collect()
}
