//! Decide, ask, record. This is the only place where a [`Permit`] is made.

use vouchsafe_common::sync::lock_unless;
use vouchsafe_policy::{
    Action, Authority, BuiltIn, EVALUATOR, Request, Scope, Subject, Trust, TrustRule, Verdict,
    decide,
};

use super::call::Call;
use super::explain;
use super::offers::{narrowest_flag, offers, prefix_offer};
use crate::authority::grant::Grant;
use crate::clock::now;
use crate::person::grantor::{Consent, Grantor, Lifetime};
use crate::person::question::{Answer, Detail, Offer, Question};
use crate::record::{Record, Resolution, Ruling, part};
use crate::refusal::{Denial, Refusal};

/// Permission for one effect. It exists only once its decision is durable, holds the very handle or
/// plan that was judged, and is consumed by the effect.
#[derive(Debug)]
#[must_use]
pub struct Permit<E> {
    effect: E,
}

impl<E> Permit<E> {
    pub(crate) fn redeem(self) -> E {
        self.effect
    }
}

/// What a person is shown beside the request. It is worked out only if one is asked.
#[derive(Default)]
pub(crate) struct Showing {
    pub detail: Detail,
    pub notes: Vec<String>,
    /// Ways to say yes that grant nothing, and that only the caller acts on.
    pub offers: Vec<Offer>,
}

impl Showing {
    pub fn of(detail: Detail) -> Self {
        Self { detail, ..Self::default() }
    }
}

impl Call<'_> {
    /// For an effect that is settled before the decision. `detail` is for a question.
    pub(crate) fn permit<E>(
        &self,
        action: Action,
        effect: E,
        detail: impl FnOnce(&E) -> Detail,
    ) -> Result<Permit<E>, Refusal> {
        self.authorize(action, effect, |it| Showing::of(detail(it)), |it, _, _| it)
    }

    /// `held` is what `action` describes. `effect` joins it to the authority it was judged under.
    pub(crate) fn authorize<H, E>(
        &self,
        action: Action,
        held: H,
        showing: impl FnOnce(&H) -> Showing,
        effect: impl FnOnce(H, &Authority, &Ruling) -> E,
    ) -> Result<Permit<E>, Refusal> {
        let carries_untrusted = self.contact.carries();
        let (objection, reason) = self.contact.hooked.borrow_mut().objection_to(&action).unzip();
        let showing = |held: &H| {
            let mut showing = showing(held);
            showing.notes.extend(reason.filter(|it| !it.is_empty()));
            showing
        };
        let mut request =
            Request { carries_untrusted, objection, ..Request::new(now(), &self.tool, action) };
        // The log stays locked from the decision to its record, so that no grant ends in between.
        let mut log = self.broker.log();
        request.limits = log.state().limits(&self.operation);
        let mut decision = decide(&log.state().authority, &request);
        let mut response = None;
        if decision.verdict == Verdict::Ask
            && let Some(by) = self.launch.take()
        {
            // The person ordered this very call, so there is nothing left to ask them.
            let yes =
                Answer::Yes { offer: Offer::Once, lifetime: Lifetime::Session, by: Grantor(by.0) };
            response = Some(Response::Answered(yes, Detail::Path));
        } else if decision.verdict == Verdict::Ask {
            // A question can stay open for hours, and what has finished must outlast a crash.
            log.commit()?;
            drop(log);
            response = Some(self.ask(&request, || showing(&held)));
            // Authority may have changed, or a grant expired, while the question was open.
            log = self.broker.log();
            request.at = now();
            decision = decide(&log.state().authority, &request);
        }
        let authority = &log.state().authority;
        // A yes is needed only while the verdict is still to ask, but a no always stands.
        let declined = matches!(response, Some(Response::Answered(Answer::No { .. }, _)));
        let response = response.filter(|_| decision.verdict == Verdict::Ask || declined);
        let answer = response.as_ref().map(Response::resolution);
        let operation = self.operation.clone();
        let ruling = Ruling { operation, evaluator: EVALUATOR, request, decision, answer };
        let refusal = (!ruling.permits()).then(|| match log.state().side_of {
            Some(_) => Refusal::Denied(Denial {
                text: explain::aside(&ruling.decision),
                rule: ruling.decision.rule.built_in(),
                is_unanswered: false,
            }),
            None => refusal(authority, &ruling, response.as_ref()),
        });
        let mut content = vec![(part::SUMMARY, self.summary.as_bytes())];
        content.extend(self.proposed.as_ref().map(|diff| (part::DIFF, diff.as_bytes())));
        // A refusal is recorded too. It needs no commit, since no effect follows it.
        log.append(Record::Decision(Box::new(ruling.clone())), &content)?;
        if let Some(refusal) = refusal {
            return Err(refusal);
        }
        if let Some(Response::Answered(Answer::Yes { offer, lifetime, by }, detail)) = response {
            self.contact.endorsed.set(offer == Offer::EndorseText);
            self.accepted.set(Some(offer.clone()));
            for grant in grants(offer, &self.tool, detail) {
                self.broker.grant_in(&mut log, grant, &by, lifetime)?;
            }
        }
        // Signed and synced before the permit exists, so no crash leaves an effect without its record.
        log.commit()?;
        Ok(Permit { effect: effect(held, &log.state().authority, &ruling) })
    }

    /// Many actions that a person asked for at once, which answers their questions. If a rule
    /// denies one, none is permitted.
    pub(crate) fn authorize_all<E>(
        &self,
        actions: Vec<Action>,
        by: &Consent,
        effect: E,
    ) -> Result<Permit<E>, Refusal> {
        let mut log = self.broker.log();
        let authority = &log.state().authority;
        let rule = |action| {
            let request = Request::new(now(), &self.tool, action);
            let decision = decide(authority, &request);
            let answer = (decision.verdict == Verdict::Ask).then(|| Resolution::Yes(by.0.clone()));
            let operation = self.operation.clone();
            Ruling { operation, evaluator: EVALUATOR, request, decision, answer }
        };
        let mut rulings: Vec<_> = actions.into_iter().map(rule).collect();
        let denied = rulings.iter().find(|it| !it.permits()).cloned();
        let refusal = denied.as_ref().map(|ruling| refusal(authority, ruling, None));
        if let Some(denied) = denied {
            rulings = vec![denied];
        }
        for ruling in rulings {
            let summary = [(part::SUMMARY, self.summary.as_bytes())];
            log.append(Record::Decision(Box::new(ruling)), &summary)?;
        }
        log.commit()?;
        refusal.map_or(Ok(Permit { effect }), Err)
    }

    fn ask(&self, request: &Request, showing: impl FnOnce() -> Showing) -> Response {
        // Another command's question may stay open for longer than this call lasts.
        let Some(person) =
            lock_unless(&self.broker.attendant.person, || self.cancel.is_cancelled())
        else {
            return Response::Withdrawn;
        };
        let Some(person) = person.as_ref().filter(|it| it.can_answer(&request.action)) else {
            return Response::Nobody;
        };
        let authority = self.broker.authority();
        let decision = decide(&authority, request);
        // The answer to a question ahead of this one may have settled it.
        if decision.verdict != Verdict::Ask || self.cancel.is_cancelled() {
            return Response::Withdrawn;
        }
        let Showing { detail, mut notes, offers: further } = showing();
        let mut offers = [offers(&authority, request), further].concat();
        offers.extend(prefix_offer(&authority, request, &detail));
        // These keep some of the command's text.
        let keeps_text = |offer: &Offer| matches!(offer, Offer::Vouch | Offer::AllowPrefixes(_));
        offers.retain(|it| !keeps_text(it) || !self.masker().finds(self.summary.as_bytes()));
        if authority.tainted() && !decision.rule.is(BuiltIn::Taint) {
            notes.push(format!("Also, {}.", explain::taint(&authority)));
        }
        notes.extend(self.contact.note());
        let question = Question {
            operation: self.operation.clone(),
            request: request.clone(),
            detail: detail.clone(),
            reason: explain::reason(&authority, request, &decision),
            decision,
            notes,
            offers: offers.clone(),
        };
        match person.ask(question, self.cancel) {
            // A client could otherwise answer with a wider grant than the person was shown.
            Some(Answer::Yes { offer, .. }) if !offers.contains(&offer) => Response::Withdrawn,
            Some(answer) => Response::Answered(answer, detail),
            None => Response::Withdrawn,
        }
    }
}

enum Response {
    /// With what the person was shown.
    Answered(Answer, Detail),
    Nobody,
    Withdrawn,
}

impl Response {
    fn resolution(&self) -> Resolution {
        match self {
            Self::Answered(Answer::Yes { by, .. }, _) => Resolution::Yes(by.0.clone()),
            Self::Answered(Answer::No { by, .. }, _) => Resolution::No(by.0.clone()),
            Self::Nobody => Resolution::Unanswered,
            Self::Withdrawn => Resolution::Withdrawn,
        }
    }
}

fn grants(offer: Offer, tool: &str, shown: Detail) -> Vec<Grant> {
    match (offer, shown) {
        (Offer::Vouch, Detail::Command(command)) => vec![Grant::Vouch(command)],
        (Offer::Approve, Detail::Extension { approval: Some(it), .. }) => vec![Grant::Approve(*it)],
        (Offer::Once | Offer::Approve | Offer::Vouch | Offer::EndorseText, _) => Vec::new(),
        (Offer::RestOfDirectory(_), _) => Vec::new(),
        (Offer::AssistTool, _) => vec![Grant::AssistTool(tool.to_owned())],
        (Offer::AllowPrefixes(all), _) => all.into_iter().map(Grant::AllowPrefix).collect(),
        (Offer::AllowExtension(name), _) => vec![Grant::AllowExtension(name)],
        (Offer::Expand(scope), _) => vec![Grant::Expand { scope, expires_at: None }],
        (Offer::TrustHost(host), _) => vec![
            Grant::Expand { scope: Scope::Net(host.clone()), expires_at: None },
            Grant::Trust(TrustRule { subject: Subject::Host(host), trust: Trust::Trusted }),
        ],
        (Offer::Endorse(sources), _) => sources.into_iter().map(Grant::Endorse).collect(),
    }
}

fn refusal(authority: &Authority, ruling: &Ruling, response: Option<&Response>) -> Refusal {
    let Ruling { request, decision, .. } = ruling;
    let rule = &decision.rule;
    let reason = explain::reason(authority, request, decision);
    let remedy = || explain::remedy(request, decision, || narrowest_flag(authority, request));
    let ruled = |text, is_unanswered| {
        Refusal::Denied(Denial { text, rule: rule.built_in(), is_unanswered })
    };
    match response {
        Some(Response::Withdrawn) => Refusal::Cancelled,
        Some(Response::Answered(Answer::No { reason: Some(why), .. }, _)) => {
            Refusal::denied(format!("The person said no: {why}"))
        }
        Some(Response::Answered(..)) => Refusal::denied("The person said no."),
        Some(Response::Nobody) => {
            let remedy = remedy();
            ruled(
                format!("Rule `{rule}` needs approval, and nobody can give it: {reason}. {remedy}"),
                true,
            )
        }
        None => ruled(format!("Denied by rule `{rule}`: {reason}. {}", remedy()), false),
    }
}
