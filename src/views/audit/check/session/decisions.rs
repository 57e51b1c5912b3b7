//! Decides a session's calls again, with the rules that it lacked.

use vouchsafe_policy::{
    Action, BuiltIn, Capability, CommandFacts, DecidingRule, Layer, Policy, Request, Rule, Script,
    Source, Subject, Verdict, decide,
};
use vouchsafe_sandbox::Tier;

use super::Inspection;
use crate::history::{Line, Ruling};
use crate::views::audit::candidate::{command_line, summary};
use crate::views::audit::check::Kind::{Breach, Undetermined};
use crate::views::audit::check::in_force::{LACKING, lacking};

const REVIEW_TOOL: &str = "review";

impl Inspection<'_> {
    /// Nothing records which files and hosts a command uses outside the sandbox.
    fn doubt_unconfined(&mut self, seq: u64) {
        let restricts = |wanted: Verdict, capabilities: &[Capability]| {
            let mut rules = self.layer.rules.iter();
            rules.any(|(verdict, rule)| {
                *verdict == wanted && capabilities.contains(&rule.capability)
            })
        };
        // The person who ran or approved it has answered any `ask`.
        let keys = [
            ("deny", "files", restricts(Verdict::Deny, &[Capability::Read, Capability::Write])),
            ("deny", "hosts", restricts(Verdict::Deny, &[Capability::Net])),
            ("hosts", "hosts", self.layer.hosts.is_some()),
        ];
        for (key, what, _) in keys.into_iter().filter(|(.., is_set)| *is_set) {
            let detail = format!(
                "a command ran outside the sandbox, so the {what} that it used are unknown"
            );
            self.find(Undetermined, key, format!("unconfined {what}"), seq, detail);
        }
    }

    pub(super) fn check_decision(&mut self, line: &Line, ruling: &Ruling) {
        let Some((_, lacking)) = self.lacking.clone() else { return };
        let authority = &self.state.authority;
        let what = summary(line, ruling, &authority.ground.workspace);
        let action = &ruling.request.action;
        match action {
            Action::Write(file) => {
                self.approved.extend(ruling.approver().map(|_| file.path.clone()));
                // A command's account has what it wrote.
                if ruling.within().is_none() {
                    self.doubt_namesake_written(&file.path, line.seq);
                }
            }
            Action::Read(_) => self.approved_reads.extend(ruling.approver().map(|_| line.seq)),
            Action::OutsideSandbox(_) | Action::Shell(_) => self.doubt_unconfined(line.seq),
            // It may have no outcome to say so.
            Action::Command(_) | Action::ExtensionProcess(_)
                if let Some(found) = &self.state.confinement =>
            {
                let tier = found.tier;
                self.check_tier(tier, line.seq);
                if tier == Tier::Landlock && matches!(action, Action::Command(_)) {
                    self.check_local_ports(&lacking, ruling.request.at, line.seq);
                }
            }
            _ => {}
        }
        if lacking.rules.is_empty() && lacking.hosts.is_none() && lacking.trust.is_empty() {
            return self.permit(ruling.operation.clone(), what, &ruling.request.tool);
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
        if matches!(
            action,
            Action::Read(_) | Action::Write(_) | Action::Command(_) | Action::ExtensionProcess(_)
        ) {
            self.note_unfollowed(&lacking, line.seq);
        }
        self.permit(ruling.operation.clone(), what, &ruling.request.tool);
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

    /// In the `landlock` tier, a command reaches a granted port with no decision.
    fn check_local_ports(&mut self, lacking: &Layer, at: i64, seq: u64) {
        let granted = self.state.authority.granted_hosts(at).filter(|it| it.is_localhost());
        for host in granted.cloned().collect::<Vec<_>>() {
            let is_unlisted =
                lacking.hosts.as_ref().is_some_and(|all| !all.iter().any(|it| it.covers(&host)));
            let denies = |(verdict, rule): &(Verdict, Rule)| {
                *verdict == Verdict::Deny && rule.covers_host(&host)
            };
            for (key, applies) in
                [("hosts", is_unlisted), ("deny", lacking.rules.iter().any(denies))]
            {
                if applies {
                    let detail =
                        format!("a command could reach {host}, and its tier does not record that");
                    self.find(Undetermined, key, &host, seq, detail);
                }
            }
        }
    }

    /// A plugin is loaded with no decision.
    pub(super) fn check_plugin(&mut self, name: &str, seq: u64) {
        let mut stricter = self.state.authority.clone();
        stricter.policy.layers.push(lacking(self.layer, &stricter));
        let action = Action::Plugin { name: format!("plugin/{name}"), digest: None };
        let decision = decide(&stricter, &Request::new(0, "", action));
        if decision.verdict == Verdict::Deny
            && matches!(&decision.source, Source::Policy { origin, .. } if origin == LACKING)
        {
            let rule = decision.rule;
            self.find(
                Breach,
                "deny",
                &rule,
                seq,
                format!("the plugin {name} was loaded, which `{rule}` forbids"),
            );
        }
    }
}
