//! The permit to use a credential. Each use is decided and recorded, and only then is the value read.

use std::collections::BTreeMap;
use std::sync::Mutex;

use bstr::ByteSlice;
use vouchsafe_common::sync::lock;
use vouchsafe_policy::{
    Action, CredentialFacts, DecidingRule, Decision, RefChange, Usage, Verdict, decide,
};
use vouchsafe_sandbox::gitfiles::Checkout;
use vouchsafe_sandbox::gitfiles::history::Objects;

use super::hosts::Hosts;
use crate::credentials::program::{Printed, run};
use crate::credentials::{Credential, Source};
use crate::egress::{Loan, Purpose, RefUpdate, Secret, Want};
use crate::gate::permit::{Permit, Showing};
use crate::person::grantor::Consent;
use crate::person::question::Detail;
use crate::record::{Resolution, Who};
use crate::refusal::{Denial, Refusal};

/// What a permit for one use comes to.
pub(super) struct Lent {
    /// Who said yes, if it took that.
    by: Option<Who>,
    /// The rule that still asks.
    answered: Option<DecidingRule>,
    facts: CredentialFacts,
}

/// One command's uses of credentials.
pub(super) struct Lender<'a> {
    pub hosts: &'a Hosts<'a>,
    pub line: &'a str,
    /// Locked while a use is decided, so that a burst of requests asks once.
    pub answers: &'a Mutex<Answers>,
}

/// By the credential's name, and the uses that the answer stands for.
pub(super) type Answers = BTreeMap<(String, String), Answer>;

pub(super) enum Answer {
    Yes(DecidingRule, Who),
    No(Denial),
}

/// An install makes hundreds of requests, and a rebase signs many commits, so one yes stands for
/// the command's others of that kind. Any other is for one request.
fn kind_of(usage: &Usage) -> (String, bool) {
    match usage {
        _ if usage.only_reads() => ("read".to_owned(), true),
        Usage::Upload { .. } | Usage::Sign { .. } => (usage.to_string(), true),
        _ => (usage.to_string(), false),
    }
}

impl Lender<'_> {
    /// What would be decided now. It permits nothing.
    fn prospect(&self, facts: &CredentialFacts) -> Decision {
        self.hosts.prospect(Action::Credential(facts.clone()))
    }

    /// `origin` says where the value comes from, and `summary` goes into the record.
    pub fn authorize(
        &self,
        mut facts: CredentialFacts,
        origin: &str,
        summary: &str,
    ) -> Result<Permit<Lent>, Refusal> {
        facts.secret_in_view = self.hosts.caller.network().shows_secret();
        let (kind, yes_lasts) = kind_of(&facts.usage);
        let key = (facts.name.clone(), kind);
        let answers = &mut *lock(self.answers);
        let Decision { verdict, rule, .. } = self.prospect(&facts);
        let earlier = match answers.get(&key) {
            Some(Answer::No(why)) if verdict != Verdict::Allow => {
                return Err(Refusal::Denied(why.clone()));
            }
            Some(Answer::Yes(answered, by)) if *answered == rule => Some(Consent(by.clone())),
            _ => None,
        };
        let showing = |(): &()| Showing {
            notes: vec![format!("It comes from {origin}. The command never sees it.")],
            ..Showing::of(Detail::Purpose(self.line.to_owned()))
        };
        let action = Action::Credential(facts.clone());
        let mut lasting = None;
        let permit = self.hosts.within(format!("uses {facts}{summary}"), earlier, |call| {
            call.authorize(action, (), showing, |(), after, ruling| {
                let Decision { verdict, rule, .. } = decide(after, &ruling.request);
                let answered = (verdict == Verdict::Ask).then_some(rule);
                let by = if let Some(Resolution::Yes(by)) = &ruling.answer {
                    Some(by.clone())
                } else {
                    None
                };
                lasting = answered.clone().zip(by.clone()).filter(|_| yes_lasts);
                Lent { by, answered, facts }
            })
        });
        match (&permit, lasting) {
            (Err(Refusal::Denied(why)), _) => drop(answers.insert(key, Answer::No(why.clone()))),
            (_, Some((rule, by))) => drop(answers.insert(key, Answer::Yes(rule, by))),
            _ => {}
        }
        permit
    }

    /// Whether a use that is under way may go on.
    pub fn holds(&self, lent: &Lent) -> bool {
        let Decision { verdict, rule, .. } = self.prospect(&lent.facts);
        verdict == Verdict::Allow || verdict == Verdict::Ask && lent.answered == Some(rule)
    }

    /// A push is one use for each ref. It goes only if all of them may. `facts` describes a use.
    pub fn authorize_all(
        &self,
        purpose: &Purpose,
        origin: &str,
        facts: &dyn Fn(Usage) -> CredentialFacts,
    ) -> Result<Vec<Lent>, Refusal> {
        let masker = &self.hosts.caller.broker.masker;
        let each = self.usages(purpose).into_iter().map(|(usage, summary)| {
            // It would stay in the journal's chain, where nothing is masked.
            if masker.finds(serde_json::to_string(&usage).unwrap_or_default().as_bytes()) {
                return Err(Refusal::denied("Its path, repository or ref holds a secret."));
            }
            self.authorize(facts(usage), origin, &summary).map(Permit::redeem)
        });
        each.collect()
    }

    /// Each with the end of its summary.
    fn usages(&self, purpose: &Purpose) -> Vec<(Usage, String)> {
        let broker = self.hosts.caller.broker;
        match purpose.clone() {
            Purpose::One(usage) => vec![(usage, String::new())],
            Purpose::Push { repository, updates } if updates.is_empty() => {
                let likely = Checkout::around(&broker.ground.workspace).and_then(|it| it.branch());
                vec![(Usage::StartPush { repository, likely }, String::new())]
            }
            Purpose::Push { repository, updates } => {
                let stores: Vec<_> =
                    broker.workspace.git_dirs().iter().flat_map(|it| Objects::open(it)).collect();
                let usage = |update: &RefUpdate| {
                    let [old, new] =
                        [&update.old, &update.new].map(|it| it.as_deref().unwrap_or("nothing"));
                    let change = change_of(update, &stores);
                    let usage = Usage::Push {
                        repository: repository.clone(),
                        reference: update.reference.clone(),
                        change,
                    };
                    (usage, format!(", from {old} to {new}"))
                };
                updates.iter().map(usage).collect()
            }
        }
    }

    /// A credential that nobody has configured is offered for reading only once there is need of
    /// it. Without it the request still goes, and `note` is told why.
    pub fn lend(&self, want: &Want, note: &dyn Fn(Refusal)) -> Result<Loan, Refusal> {
        let Want { host, stand_ins, purpose, may_try_without } = want;
        let known = &self.hosts.caller.broker.credentials;
        let find = |(stand_in, header): &(String, String)| {
            let found = known
                .get(stand_in)
                .filter(|it| it.host.as_ref().is_some_and(|own| own.covers(host)));
            let found = found.ok_or_else(|| {
                Refusal::denied(
                    "It carries the stand-in of a credential that is not for this host.",
                )
            })?;
            if !found.goes_in(header) {
                return Err(Refusal::denied(format!(
                    "The credential does not go in {header}. A table's `header` can name that."
                )));
            }
            // A grant for the configured one must not lend a wider one that the same host has.
            Ok((stand_in.clone(), known.defined_value_for(host).unwrap_or(found)))
        };
        let credentials: Vec<_> = stand_ins.iter().map(find).collect::<Result<_, _>>()?;
        let defined = known.defined_for(host);
        let without =
            || Ok(Loan { route: self.hosts.route(host, self.line, None)?, secrets: Vec::new() });
        let optional = match purpose {
            Purpose::One(usage) if defined.is_none() && usage.only_reads() => {
                Some(known.facts(None, host, usage.clone()))
            }
            _ => None,
        };
        if let Some(facts) = optional.as_ref().filter(|_| *may_try_without)
            && self.prospect(facts).verdict != Verdict::Allow
            && !matches!(
                lock(self.answers).get(&(facts.name.clone(), kind_of(&facts.usage).0)),
                Some(Answer::Yes(..))
            )
            && self.hosts.is_open(host)
        {
            return without();
        }
        let origin = credentials.first().map(|(_, it)| it.origin.as_str()).unwrap_or_default();
        let lent = self
            .authorize_all(purpose, origin, &|usage| known.facts(defined, host, usage))
            .and_then(|mut all| {
                let lent = all.pop().ok_or(Refusal::Cancelled)?;
                // A yes to using the credential there is a yes to the connection.
                let route = self.hosts.route(host, self.line, lent.by.clone().map(Consent))?;
                let secrets = credentials
                    .iter()
                    .map(|(stand_in, it)| Ok((stand_in.clone(), self.value_of(it, &lent)?)));
                Ok(Loan { route, secrets: secrets.collect::<Result<_, Refusal>>()? })
            });
        match lent {
            Err(why @ (Refusal::Denied(_) | Refusal::Failed(_))) if optional.is_some() => {
                note(why);
                without()
            }
            lent => lent,
        }
    }

    fn value_of(&self, credential: &Credential, _permitted: &Lent) -> Result<Secret, Refusal> {
        let broker = self.hosts.caller.broker;
        let lacking = |why: &str| {
            Refusal::Failed(format!("No credential came from {}: {why}.", credential.origin))
        };
        let launcher = || broker.launcher(broker.env.clone());
        // What it says when it fails could hold the secret, so that is not passed on.
        let printed = |command: &mut std::process::Command, input: &str| match run(
            command.current_dir("/"),
            input.as_bytes(),
            &self.hosts.ended,
        ) {
            Ok(Printed { has_succeeded: true, output, .. }) => {
                Ok(output.to_str_lossy().into_owned())
            }
            Ok(_) => Err(lacking(
                "it has none to give, or failed. The person can try it in their own shell",
            )),
            Err(error) => Err(lacking(&error.to_string())),
        };
        let fetched = &mut *lock(&broker.credentials.fetched);
        let secret = match &credential.source {
            Source::Known(secret) => {
                broker.masker.add_credential(secret);
                return Ok(secret.clone());
            }
            Source::Unset => return Err(lacking("it is not set")),
            _ if let Some(secret) = fetched.get(&credential.stand_in) => return Ok(secret.clone()),
            Source::Command { line, user } => {
                let output = printed(launcher().command("sh").args(["-c", line]), "")?;
                Secret {
                    user: user.clone(),
                    value: output.lines().next().unwrap_or_default().trim().to_owned(),
                }
            }
            Source::GitHelper { query, git_dir } => {
                // It starts in `/` all the same: a helper could load code from where it starts.
                let mut git = launcher().command("git");
                git.envs(git_dir.iter().map(|it| ("GIT_DIR", it))).args(["credential", "fill"]);
                let output = printed(&mut git, query)?;
                let field = |name| {
                    output.lines().find_map(|line| line.strip_prefix(name)).map(str::to_owned)
                };
                Secret { user: field("username="), value: field("password=").unwrap_or_default() }
            }
        };
        if secret.value.is_empty() {
            return Err(lacking("it gave nothing"));
        }
        broker.masker.add_credential(&secret);
        fetched.insert(credential.stand_in.clone(), secret.clone());
        Ok(secret)
    }
}

/// Each commit on the way is checked against its id, so a command cannot make up a history.
fn change_of(RefUpdate { old, new, reference }: &RefUpdate, stores: &[Objects]) -> RefChange {
    match (old, new) {
        (_, None) => RefChange::Delete,
        (None, _) => RefChange::Create,
        (Some(old), Some(new))
            if !reference.starts_with("refs/tags/")
                && stores.iter().any(|it| it.descends_from(new, old)) =>
        {
            RefChange::Advance
        }
        _ => RefChange::Rewrite,
    }
}
