//! Holds one session to each key of a policy.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;

use jiff::Timestamp;
use serde::Deserialize;
use vouchsafe_broker::journal::{Entry, Eraser, kind};
use vouchsafe_broker::workspace::Aftermath;
use vouchsafe_policy::{
    AbsPath, Action, BuiltIn, Capability, CommandFacts, DecidingRule, Handling, Host, Layer,
    LeastTier, Policy, Request, Rule, Script, Source, Subject, Trust, Verdict, decide,
};
use vouchsafe_sandbox::Tier;

use super::Kind::{Breach, Undetermined};
use super::in_force::{LACKING, difference, lacking};
use super::{Finding, Kind, Reading, Standard};
use crate::history::{Line, Protocol, Record, Ruling, State, part};
use crate::views::audit::access::{ATTACH_TOOL, Access, Calls, Files};
use crate::views::audit::candidate::{command_line, summary};
use crate::views::audit::conditions::is_work;
use crate::views::{Stored, token};

const HTTPS: u16 = 443;
const REVIEW_TOOL: &str = "review";

pub(super) struct Inspection<'a> {
    standard: &'a Standard,
    layer: &'a Layer,
    as_written: &'a Layer,
    state: State,
    /// What of `layer` is not in force, as of this revision of the authority.
    lacking: Option<(u64, Rc<Layer>)>,
    /// Its results go to an outside agent, with no request of ours.
    is_served: bool,
    calls: Calls,
    /// Each permitted call, by its operation.
    permitted: HashMap<String, Permitted>,
    /// The files whose change a person approved while a command ran.
    approved: HashSet<AbsPath>,
    /// One for each kind, key and subject.
    findings: BTreeMap<(Kind, &'static str, String), Finding>,
}

struct Permitted {
    summary: String,
    lacking: Rc<Layer>,
    /// The standard's untrusted paths that the session trusted.
    wrongly_trusted: Vec<AbsPath>,
}

impl<'a> Inspection<'a> {
    pub fn run(
        standard: &'a Standard,
        Reading { layer, as_written }: &'a Reading,
        stored: &Stored,
        state: State,
    ) -> Vec<Finding> {
        let mut inspection = Self {
            standard,
            layer,
            as_written,
            is_served: false,
            state,
            lacking: None,
            calls: Calls::default(),
            permitted: HashMap::new(),
            approved: HashSet::new(),
            findings: BTreeMap::new(),
        };
        let inherited = stored.inherited();
        for (entry, line) in stored.lines().skip(1) {
            if !inherited.contains(&line.seq) {
                inspection.inspect(entry, line);
            }
            inspection.state.apply(line);
            if inspection.is_served && matches!(line.record, Record::Outcome(_)) {
                inspection.check_quarantine(line.seq);
            }
        }
        inspection.check_reads();
        inspection.check_witness(stored);
        let mut findings: Vec<_> = inspection.findings.into_values().collect();
        findings.sort_by_key(|it| it.sequence);
        findings
    }

    fn find(
        &mut self,
        kind: Kind,
        key: &'static str,
        subject: impl ToString,
        seq: u64,
        detail: String,
    ) {
        let finding = self.findings.entry((kind, key, subject.to_string()));
        finding
            .and_modify(|it| it.times += 1)
            .or_insert_with(|| Finding::new(kind, key, Some(seq), detail));
    }

    /// For a state that lasts, and is not counted again at each record.
    fn find_once(&mut self, key: &'static str, seq: u64, detail: String) {
        if !self.findings.contains_key(&(Breach, key, detail.clone())) {
            self.find(Breach, key, detail.clone(), seq, detail);
        }
    }

    fn inspect(&mut self, entry: &Entry, line: &Line) {
        let seq = line.seq;
        if is_work(&line.record) {
            self.check_authority(seq);
        }
        self.calls.follow(&self.state.authority, line);
        match &line.record {
            Record::Request { provider, host, .. } => {
                self.check_provider(provider, host, seq);
                self.check_quarantine(seq);
            }
            Record::Collector { host, managed: false } => {
                self.check_provider("a collector", host, seq)
            }
            Record::Client(client) => self.is_served = client.protocol == Protocol::Mcp,
            Record::Attachment { label, .. } if label.copy_of.is_some() => {
                self.check_authority(seq);
                self.permit(format!("seq{seq}"), "the editor".to_owned(), true);
            }
            Record::Ping(ping) => self.check_provider(&ping.provider, &ping.host, seq),
            Record::Decision(ruling) if ruling.permits() => self.check_decision(line, ruling),
            Record::Outcome(outcome)
                if let Some(command) =
                    outcome.facts.command.as_ref().filter(|it| !it.unconfined) =>
            {
                self.check_tier(command.tier, seq);
                self.check_writes(&outcome.operation, command.files_changed, entry, line);
            }
            Record::Changes { operation, files_changed, .. } => {
                self.check_writes(operation, *files_changed, entry, line);
            }
            Record::Other(kind) if kind == kind::ERASED => self.check_erasure(entry),
            _ => {}
        }
    }

    fn check_authority(&mut self, seq: u64) {
        let authority = &self.state.authority;
        if self.lacking.as_ref().is_some_and(|(revision, _)| *revision == authority.revision) {
            return;
        }
        self.lacking = Some((authority.revision, Rc::new(lacking(self.layer, authority))));
        let profile = authority.profile();
        let too_wide = self.layer.max_profile.filter(|most| profile > *most);
        let too_wide = too_wide.map(|most| {
            format!("it worked under the {profile} profile, which is wider than {most}")
        });
        let unmanaged = self
            .standard
            .require_managed
            .then(|| difference(self.as_written, self.layer, &authority.policy));
        for (key, detail) in [("max_profile", too_wide), ("managed", unmanaged.flatten())] {
            detail.into_iter().for_each(|detail| self.find_once(key, seq, detail));
        }
    }

    fn check_quarantine(&mut self, seq: u64) {
        let authority = &self.state.authority;
        let is_required = self.layer.untrusted == Some(Handling::Quarantine);
        if is_required && !authority.policy.quarantines() && !authority.taint.is_empty() {
            let detail = "a model read untrusted content, which was not quarantined";
            self.find_once("untrusted", seq, detail.to_owned());
        }
    }

    fn check_provider(&mut self, provider: &str, host: &str, seq: u64) {
        let Some(listed) = &self.layer.providers else { return };
        // A record leaves out the usual port.
        let reached = host.parse::<Host>().map(|it| it.or_at_port(HTTPS));
        if !reached.is_ok_and(|reached| listed.iter().any(|it| it.covers(&reached))) {
            self.find(
                Breach,
                "providers",
                host,
                seq,
                format!("a request went to {provider} at {host}"),
            );
        }
    }

    fn check_tier(&mut self, tier: Tier, seq: u64) {
        if self.layer.sandbox == Some(LeastTier::Full) && tier == Tier::Landlock {
            self.find_once("sandbox", seq, format!("a command ran in the {} tier", token(&tier)));
        }
    }

    fn check_decision(&mut self, line: &Line, ruling: &Ruling) {
        let Some((_, lacking)) = self.lacking.clone() else { return };
        let authority = &self.state.authority;
        let what = summary(line, ruling, &authority.ground.workspace);
        let action = &ruling.request.action;
        match action {
            Action::Write(file) if ruling.approver().is_some() => {
                self.approved.insert(file.path.clone());
            }
            // It may have no outcome to say so.
            Action::Command(_) | Action::ExtensionProcess(_)
                if let Some(found) = &self.state.confinement =>
            {
                self.check_tier(found.tier, line.seq);
            }
            _ => {}
        }
        if lacking.rules.is_empty() && lacking.hosts.is_none() && lacking.trust.is_empty() {
            return;
        }
        let authority = &self.state.authority;
        let mut stricter = authority.clone();
        stricter.policy.layers.push(Layer::clone(&lacking));
        let source = match action {
            Action::Net(net) => Some(Subject::Host(net.host.clone())),
            Action::Extension { name } => Some(Subject::Extension(name.clone())),
            _ => None,
        };
        if let Some(source) = source.filter(|it| authority.trust_of(it) != stricter.trust_of(it)) {
            self.find(
                Breach,
                "untrusted_sources",
                &source,
                line.seq,
                format!("{source} was trusted"),
            );
        }
        let request = self.with_words_matched(line, ruling, &lacking, &what);
        let decision = decide(&stricter, &request);
        let is_unapproved = ruling.approver().is_none();
        let rule = &decision.rule;
        match (&decision.source, decision.verdict) {
            (Source::Policy { origin, .. }, Verdict::Deny)
                if origin == LACKING && *rule == DecidingRule::BuiltIn(BuiltIn::Hosts) =>
            {
                let host = action.host().map(ToString::to_string).unwrap_or_default();
                self.find(
                    Breach,
                    "hosts",
                    &host,
                    line.seq,
                    format!("a connection to {host} was allowed"),
                );
            }
            (Source::Policy { origin, .. }, Verdict::Deny) if origin == LACKING => {
                self.find(
                    Breach,
                    "deny",
                    rule,
                    line.seq,
                    format!("{what} was allowed, which `{rule}` forbids"),
                );
            }
            (Source::Policy { origin, .. }, Verdict::Ask) if origin == LACKING && is_unapproved => {
                self.find(
                    Breach,
                    "ask",
                    rule,
                    line.seq,
                    format!("nobody was asked about {what}, as `{rule}` requires"),
                );
            }
            _ if *rule == DecidingRule::BuiltIn(BuiltIn::UnclearCommand) && is_unapproved => {
                self.find(
                    Undetermined,
                    "deny",
                    rule,
                    line.seq,
                    format!("{what} may match a rule once it is expanded"),
                );
            }
            _ => {}
        }
        // What a person attaches is trusted, wherever it lies.
        self.permit(ruling.operation.clone(), what, ruling.request.tool != ATTACH_TOOL);
    }

    /// Notes a call, so that what it read and changed can be checked when that is known.
    fn permit(&mut self, operation: String, summary: String, heeds_trust: bool) {
        let Some((_, lacking)) = self.lacking.clone() else { return };
        let authority = &self.state.authority;
        let mut wrongly_trusted = Vec::new();
        for top in lacking.trust.iter().filter_map(|it| it.subject.path()).filter(|_| heeds_trust) {
            let named = authority.trust_rules().filter_map(|it| it.subject.path());
            let places = [top].into_iter().chain(named.filter(|it| top.contains(it)));
            wrongly_trusted
                .extend(places.filter(|it| authority.trust_of_path(it) == Trust::Trusted).cloned());
        }
        self.permitted.insert(operation, Permitted { summary, lacking, wrongly_trusted });
    }

    /// The request, with what its command's words are to the rules that were not in force.
    fn with_words_matched(
        &mut self,
        line: &Line,
        ruling: &Ruling,
        lacking: &Layer,
        what: &str,
    ) -> Request {
        let mut request = ruling.request.clone();
        let own = request.action.capability();
        let facts = match &mut request.action {
            Action::Command(facts) | Action::OutsideSandbox(facts) | Action::Shell(facts) => facts,
            Action::ExtensionProcess(process) => &mut process.command,
            _ => return request,
        };
        let applies = |rule: &Rule| {
            rule.is_about_words()
                && (rule.capability == own
                    || rule.capability == Capability::Command && own != Capability::Shell)
        };
        let mut rules = lacking
            .rules
            .iter()
            .filter(|(verdict, _)| *verdict == Verdict::Deny || ruling.approver().is_none());
        let Some((verdict, rule)) = rules.find(|(_, rule)| applies(rule)) else { return request };
        // Those words are vouchsafe's own, and a person's order is their approval.
        if ruling.request.tool == REVIEW_TOOL {
            return request;
        }
        let Some(text) = command_line(line, ruling) else {
            let detail = format!(
                "`{rule}` was not in force, and the words of {} are not at hand",
                what.trim_end()
            );
            self.find(Undetermined, verdict.name(), rule, line.seq, detail);
            return request;
        };
        let found = CommandFacts::classify(
            &Script::parse(&text),
            &Policy { layers: vec![lacking.clone()] },
            None,
        );
        facts.matches.extend(found.matches);
        facts.might_match.extend(found.might_match);
        request
    }

    /// A command's plain writes have no decisions of their own.
    fn check_writes(&mut self, operation: &str, files_changed: usize, entry: &Entry, line: &Line) {
        let call = self.permitted.get(operation.strip_suffix(".job").unwrap_or(operation));
        let Some((what, lacking)) = call.map(|it| (it.summary.clone(), Rc::clone(&it.lacking)))
        else {
            return;
        };
        if files_changed == 0 && !entry.content.contains_key(part::CHANGES) {
            return;
        }
        let account = line.json::<Aftermath>(part::CHANGES);
        // What is hidden may not be replaced either.
        let on_files = |(_, rule): &&(Verdict, Rule)| {
            matches!(rule.capability, Capability::Read | Capability::Write)
        };
        for (verdict, rule) in lacking.rules.iter().filter(on_files) {
            let is_approved = |path: &Path| {
                *verdict == Verdict::Ask
                    && AbsPath::new(path).is_ok_and(|it| self.approved.contains(&it))
            };
            let files = Files::CoveredBy(rule);
            let taken_back = || account.iter().flat_map(|it| &it.taken_back);
            let changed = account.iter().flat_map(Aftermath::all_changes).map(|it| &*it.path);
            let mut changed = changed.chain(taken_back().flat_map(|it| &it.files).map(Path::new));
            let breach = changed.find(|it| files.include(it) && !is_approved(it));
            let is_unclear = account.as_ref().is_none_or(|it| it.unlisted() > 0)
                || taken_back().any(|it| !it.directories.is_empty());
            let may_reach =
                || self.state.authority.writable_roots(0).iter().any(|it| files.may_lie_in(it));
            if let Some(path) = breach {
                let detail = format!("{what} changed {}, against `{rule}`", path.display());
                self.find(Breach, verdict.name(), rule, line.seq, detail);
            } else if is_unclear && may_reach() {
                let detail = format!(
                    "`{rule}` was not in force, and the files that {} changed are not at hand",
                    what.trim_end()
                );
                self.find(Undetermined, verdict.name(), rule, line.seq, detail);
            }
        }
    }

    /// A search or a command reads files that no decision names.
    fn check_reads(&mut self) {
        let calls = std::mem::take(&mut self.calls);
        for call in calls.iter() {
            let Some(Permitted { summary, lacking, wrongly_trusted }) =
                self.permitted.remove(&call.operation)
            else {
                continue;
            };
            let rules = lacking
                .rules
                .iter()
                .filter(|(_, rule)| rule.capability == Capability::Read && rule.names_its_object());
            let ruled = rules
                .map(|(verdict, rule)| (verdict.name(), rule.to_string(), Files::CoveredBy(rule)));
            let distrusted = wrongly_trusted
                .iter()
                .map(|it| ("untrusted_sources", it.to_string(), Files::Beneath(it)));
            for (key, subject, files) in ruled.chain(distrusted) {
                match (call.access_to(files), files) {
                    // No rule on files binds these.
                    (None | Some(Access::Unconfined | Access::Supplied | Access::Described), _) => {
                    }
                    // Its decision has been judged.
                    (Some(Access::Read), Files::CoveredBy(_)) => {}
                    (Some(access), _) => {
                        let kind = if access.is_certain() { Breach } else { Undetermined };
                        let detail = format!(
                            "`{subject}` was not in force, and {} {access}",
                            summary.trim_end()
                        );
                        self.find(kind, key, subject, call.seq, detail);
                    }
                }
            }
        }
    }

    fn check_erasure(&mut self, entry: &Entry) {
        #[derive(Deserialize)]
        struct Erased {
            by: Option<Eraser>,
        }
        let (kind, detail) = match entry.body::<Erased>().ok().and_then(|it| it.by) {
            _ if self.layer.erasure != Some(false) => return,
            Some(Eraser::Administrator) => return,
            Some(Eraser::User) => (Breach, "its user erased content"),
            None => (Undetermined, "content was erased, and on whose word is unknown"),
        };
        self.find(kind, "erasure", "", entry.seq, detail.to_owned());
    }

    fn check_witness(&mut self, stored: &Stored) {
        let Some((grace, testimony)) =
            self.layer.require_witness.zip(self.standard.testimony.as_ref())
        else {
            return;
        };
        // One that it contradicts has a finding already, and a later head covers all before it.
        if testimony.findings.iter().any(|it| it.session_id == stored.id)
            || testimony.after_export.contains(&stored.id)
        {
            return;
        }
        let through =
            testimony.witnessed.iter().find(|it| it.session_id == stored.id).map(|it| it.through);
        let mut unseen =
            stored.lines().filter(|(_, line)| through < Some(line.seq) && is_work(&line.record));
        let is_overdue = |entry: &Entry| {
            entry.time.checked_add(grace.duration()).is_ok_and(|due| due < Timestamp::now())
        };
        if let Some((entry, _)) = unseen.find(|(entry, _)| is_overdue(entry)) {
            let detail = format!(
                "no witness has seen its work from {:.0} on, which is over {grace} ago",
                entry.time
            );
            self.find(Breach, "require_witness", "", entry.seq, detail);
        }
    }
}
