//! Running one confined command.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use bstr::ByteSlice;
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::sync::lock;
use vouchsafe_common::text::shell_quote;
use vouchsafe_policy::{Action, BuiltIn, CommandFacts, Script};
use vouchsafe_sandbox::Access;

use super::change_notes;
use super::failure::Scene;
use super::free_space::Disks;
use super::setting::without_editor_or_pager;
use super::strays::Strays;
use super::view::{Role, View, narrowed};
use super::watch::{Streams, Watch};
use super::writes::Writes;
use crate::gate::call::Call;
use crate::gate::finished::Finished;
use crate::gate::permit::{Permit, Showing};
use crate::labelled::Labelled;
use crate::network::command::{Network, Traffic};
use crate::network::hosts::Caller;
use crate::record::{CommandEnd, Label};
use crate::redact::refuse_placeholder;
use crate::refusal::Refusal;
use crate::running::control::Control;
use crate::state::Broker;

/// The kernel refuses a longer argument.
const MAX_COMMAND: usize = (128 << 10) - 1;

pub struct Command<'a> {
    pub(crate) caller: Caller<'a>,
    pub(crate) cancel: &'a Cancel,
    pub(crate) task: Task,
}

/// The part of a permitted command that can move to another thread.
pub(crate) struct Task {
    pub view: View,
    pub line: String,
    pub control: Arc<Control>,
    pub role: Role,
    /// The label of what it is given as input.
    pub input: Label,
}

pub(crate) fn shell_arguments(line: &str) -> Result<Vec<OsString>, Refusal> {
    if line.len() > MAX_COMMAND || line.contains('\0') {
        let advice = "A command has at most 128 KiB and no NUL; put a long script in a file.";
        return Err(Refusal::Invalid(advice.to_owned()));
    }
    no_placeholder(line)?;
    Ok(["bash", "-c", line].map(Into::into).into())
}

/// A command could write it over the value that it stands for.
pub(crate) fn no_placeholder(text: &str) -> Result<(), Refusal> {
    refuse_placeholder(text).map_err(|why| Refusal::Invalid(format!("Not run: {why}.")))
}

impl<'a> Call<'a> {
    pub fn shell(&self, line: &str) -> Result<Permit<Command<'a>>, Refusal> {
        self.shell_as(line, Role::Foreground, |command| command)
    }

    pub(crate) fn shell_as<E>(
        &self,
        line: &str,
        role: Role,
        wrap: impl FnOnce(Command<'a>) -> E,
    ) -> Result<Permit<E>, Refusal> {
        let unattended = |mut command: Command<'a>| {
            let env = &mut command.task.view.plan.env;
            for (name, value) in without_editor_or_pager() {
                env.retain(|(known, _)| *known != name);
                env.push((name, value));
            }
            wrap(command)
        };
        self.command(line, &Script::parse(line), shell_arguments(line)?, role, unattended)
    }

    pub fn program(&self, argv: Vec<OsString>) -> Result<Permit<Command<'a>>, Refusal> {
        let words: Vec<_> = argv.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let line: Vec<_> = words.iter().map(|word| shell_quote(word)).collect();
        self.command(
            &line.join(" "),
            &Script::from_arguments(&words),
            argv,
            Role::Foreground,
            |it| it,
        )
    }

    fn command<E>(
        &self,
        line: &str,
        script: &Script,
        argv: Vec<OsString>,
        role: Role,
        wrap: impl FnOnce(Command<'a>) -> E,
    ) -> Result<Permit<E>, Refusal> {
        let Self { broker, cancel, .. } = *self;
        let directory = self.directory.take();
        let elsewhere = directory.is_some();
        // A vouch and an allow rule are for what these words do in the workspace.
        let (vouch, changed) =
            if elsewhere { Default::default() } else { broker.check_vouch(line)? };
        let lapse = vouchsafe_common::text::some_of(changed.iter().cloned());
        let lapse = lapse.map(|files| format!("Its vouch has lapsed: {files} changed."));
        let mut facts =
            CommandFacts::classify(script, &broker.log().state().authority.policy, vouch);
        facts.allowed_by.retain(|_| !elsewhere);
        let prefixes = broker.allowed_prefixes_of(script);
        let weakness = broker.sandbox_weakness();
        let facts = CommandFacts { prefixes, elsewhere, weak_sandbox: weakness.is_some(), ..facts };
        let showing = |_: &_| {
            let job =
                (role == Role::Job).then(|| "It runs on as a job, until it is stopped.".to_owned());
            let place = self.note_on_directory(directory.as_ref());
            let notes =
                [place, lapse.clone(), job, broker.masks_for_question()].into_iter().flatten();
            Showing {
                detail: self.contact.command_detail(line),
                notes: notes.collect(),
                ..Showing::default()
            }
        };
        let stop = Cancel::new().map_err(Refusal::not_run)?;
        let mut started = None;
        let permit =
            self.authorize(Action::Command(facts), argv, showing, |argv, authority, ruling| {
                let authority = &*narrowed(authority, ruling);
                let mut view = broker.view(authority, ruling.request.at, argv, role);
                view.plan.cwd = directory.as_deref().unwrap_or(&view.plan.cwd).to_owned();
                let control = broker.commands.register(authority, ruling.request.at, stop, None);
                lock(&control.sources).extend(view.untrusted.iter().cloned());
                // A failure to guard the tree names a path in it. The model never hears of a probe.
                self.may_quote(view.untrusted.iter().filter(|_| role != Role::Probe).cloned());
                started = Some(Arc::clone(&control));
                let input = self.contact.carried.borrow().clone();
                let task = Task { view, line: line.to_owned(), control, role, input };
                wrap(Command { caller: self.caller(), cancel, task })
            });
        if let Some(control) = started {
            // Checked afresh: it may have been given, or have lapsed, while a question was open.
            let is_vouched = !elsewhere && !self.contact.carries() && broker.is_vouched(line);
            control.vouched.store(is_vouched, Relaxed);
        }
        permit.map_err(|refusal| match (refusal, lapse) {
            (Refusal::Denied(why), _) if let Some(cause) = weakness => why.adding(cause),
            (Refusal::Denied(why), Some(lapse)) => {
                self.may_quote(broker.sources_of_lapse(line, &changed));
                why.adding(lapse)
            }
            (refusal, _) => refusal,
        })
    }
}

impl Permit<Command<'_>> {
    pub fn run(self, streams: Streams<'_>) -> Result<Labelled<Finished>, Refusal> {
        let Command { caller, cancel, task } = self.redeem();
        task.run(caller, cancel, streams)
    }
}

impl Task {
    pub(crate) fn run(
        self,
        mut caller: Caller<'_>,
        cancel: &Cancel,
        streams: Streams<'_>,
    ) -> Result<Labelled<Finished>, Refusal> {
        let (Self { mut view, line, control, role, input }, broker) = (self, caller.broker);
        caller.carries_untrusted = broker.expose(&control, &input);
        let setup = (role != Role::Extension).then(|| broker.setup());
        let missing_store = setup.as_ref().and_then(|it| broker.add_setup(it, &line, &mut view));
        let change_of_home = match (&setup, role) {
            (None, _) => Ok(None),
            (Some(setup), Role::Probe) => {
                broker.house(&mut view, &control, setup, Access::ReadOnly)
            }
            (Some(setup), _) => broker.house(&mut view, &control, setup, Access::ReadWrite),
        };
        let change_of_home = change_of_home
            .map_err(|error| Refusal::not_run(format_args!("its home cannot be made: {error}")))?;
        let unwatched = view.unwatched(setup.as_deref());
        view.exposure.marked = broker.note_marked(&control)?;
        let View { mut plan, exposure, shows_secret, .. } = view;
        let shows_secret = shows_secret || input.secret;
        // The private home may hold a directory at the same path, where its work would be lost.
        let in_view = exposure.roots.iter().any(|root| plan.cwd.starts_with(&root.path));
        if !in_view && role != Role::Extension {
            let workspace = &broker.ground.workspace;
            return Err(Refusal::not_run(format_args!("the workspace, {workspace}, is gone")));
        }
        let own_sandbox = caller.process.clone();
        let sandbox = broker.commands.sandbox_of(own_sandbox.as_deref());
        broker.record_jobs_changes();
        let guarded = broker.workspace.guard(&exposure, &caller.operation, &mut plan);
        let (guard, stillness) = guarded.map_err(Refusal::not_run)?;
        let guard = Arc::new(guard);
        let shows_secret = shows_secret || guard.shows_credentials();
        let writes =
            Writes::new(&caller, &line, &control, &guard, &streams).map_err(Refusal::not_run)?;
        let network = (role != Role::Probe).then(|| {
            let authorities = setup.as_ref().map(|it| broker.authorities(it, &plan)).transpose()?;
            Network::open(caller, &control, &line, shows_secret, authorities.flatten(), &mut plan)
        });
        let network = network.transpose().map_err(Refusal::not_run)?;

        // Its advice is for the session's own commands: no added directory reaches an extension.
        let runs_git = role != Role::Extension && line.contains("git ");
        let git_note = guard.git_note().map(str::to_owned).or(missing_store).filter(|_| runs_git);

        if role != Role::Probe {
            broker.begin_command(&control, guard.ledger())?;
        }
        let strays = Strays::before(&broker.ground, &plan);
        let started = Instant::now();
        let watched = Watch::prepare(streams, cancel, &control).map_err(Refusal::not_run);
        let ended = watched.and_then(|(stdio, mut watch)| {
            plan.terminal = stdio.iter().any(IsTerminal::is_terminal);
            let run = |waited_for_hosts: &dyn Fn() -> _| {
                let disks =
                    Disks::beneath(broker.places_to_fill(&exposure, sandbox.observed().tier));
                let running = sandbox.spawn(&plan, stdio)?;
                drop(stillness);
                let expires_at = control.expires_at(sandbox.observed().tier);
                let waited = || waited_for_hosts() + writes.waited();
                let exit = writes.during(running.gate(), || {
                    watch.until_end(
                        &running,
                        &waited,
                        &|| writes.withdraw_questions(),
                        expires_at,
                        disks,
                    )
                });
                broker.commands.retire(&control, Some(running));
                exit
            };
            let (ran, traffic) = match network {
                Some(network) => network.during(run),
                None => (run(&Duration::default), Traffic::default()),
            };
            let exit_code = watch.exit_code(ran).map_err(Refusal::not_run)?;
            Ok((exit_code, watch.output, watch.limit, traffic))
        });
        // Whatever became of the command, it is accounted for before anything else happens.
        let mut aftermath = guard.settle(broker.room_for_images());
        writes.complete(&mut aftermath);
        if let Some(opened) = &mut aftermath.opened {
            opened.unwatched.extend(unwatched);
            broker.note_marked_reads(&control, opened, &aftermath.changed);
        }
        let span = lock(&control.span).take();
        broker.end_span(span, Some(&aftermath));
        let confinement = sandbox.observed();
        if broker.log().state().confinement.is_none() {
            broker.note_confinement(&broker.commands.sandbox.observed())?;
        }
        let (exit_code, mut output, limit, traffic) = ended?;
        let late_secret = aftermath.secret_opened.as_ref().map(|it| writes.note_read_secret(it));
        if control.may_know_a_secret.load(Relaxed) {
            output.clear();
        }
        broker.note_marked_in_history(&control, &line, aftermath.opened.as_ref(), &output);

        let vouched = control.vouched.load(Relaxed);
        let untrusted = lock(&control.sources).iter().filter(|_| !vouched).cloned().collect();
        let label = Label { untrusted, secret: shows_secret, ..Label::trusted("command") };
        let substituted = guard.substituted();
        let mut masked = guard.masked();
        masked.retain(|path| !substituted.contains(path));
        // A vouch covers what the command says and does, but not the names that it never met.
        masked.retain(|path| !vouched || broker.is_known_name(path, &output));
        let earlier = std::mem::take(&mut *lock(&control.interim));
        let shown = |path: &Path| broker.shown(path);
        let mut notes = change_notes::notes(&aftermath, shown);
        notes.extend(change_notes::refusals(&earlier.withheld, shown).into_iter().chain(git_note));
        notes.extend(late_secret.map(|why| format!("Run it again: {why}.")));
        notes.extend(change_of_home);
        notes.extend(setup.iter().filter(|_| exit_code != 0).flat_map(|it| it.notes_for(&line)));
        notes.extend(strays.note(&broker.ground, &plan).filter(|_| role != Role::Extension));
        let mut rules = lock(&control.rules).clone();
        if let Some(note) = broker.note_on_substitutes(&substituted, vouched) {
            notes.push(note);
            rules.insert(BuiltIn::SecretFile);
        }
        let withheld = aftermath.withheld.len() + earlier.withheld.len();
        let was_refused = aftermath.has_belated_refusal || earlier.has_belated_refusal;
        let finished = Finished { exit_code, output, limit, notes, rules, was_refused };
        let mut finished = Labelled::new(finished, label);
        let made = || aftermath.commits.iter().filter(|it| !it.older);
        finished.evidence.facts.command = Some(CommandEnd {
            exit_code,
            tier: confinement.tier,
            landlock_abi: confinement.landlock_abi,
            duration_ms: started.elapsed().as_millis() as u64,
            files_changed: aftermath.changed_total + earlier.files_changed,
            withheld,
            commits: made().map(|it| it.id.clone()).collect(),
            rewritten: made().filter(|it| it.rewritten).map(|it| it.id.clone()).collect(),
            unconfined: false,
        });
        broker.record_changes(aftermath, &mut finished.evidence);
        finished.evidence.facts.hosts = traffic.reached;
        finished.value.notes.extend(traffic.notes);
        // No grant to the session would help an extension process.
        if matches!(role, Role::Foreground | Role::Job) {
            broker.explain_failure(
                &Scene { line: &line, plan: &plan, masked: &masked },
                &mut finished,
            );
        }
        Ok(finished)
    }
}

impl Broker {
    /// None, unless a person has allowed every one.
    fn allowed_prefixes_of(&self, script: &Script) -> Vec<String> {
        let prefixes = script.prefixes();
        let log = self.log();
        let is_allowed = |prefix| log.state().authority.allowed_prefixes.contains(prefix);
        if prefixes.iter().all(is_allowed) { prefixes } else { Vec::new() }
    }

    /// Whether naming this file beside `output` adds no untrusted words to it.
    fn is_known_name(&self, path: &Path, output: &[u8]) -> bool {
        let name = self.shown(path);
        name == ".env" || output.contains_str(&name) || self.has_trusted_name(path)
    }
}
