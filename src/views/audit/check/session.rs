//! Holds one session to each key of a policy.

mod decisions;
mod files;
mod namesakes;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use vouchsafe_broker::journal::{Disclosure, Entry, Eraser, kind};
use vouchsafe_policy::{AbsPath, Checkouts, Handling, Host, Layer, LeastTier};
use vouchsafe_sandbox::Tier;

use self::files::Permitted;
pub(super) use self::namesakes::Namesake;
use super::Kind::{Breach, Undetermined};
use super::in_force::{difference, lacking};
use super::{Finding, Kind, Reading, Standard};
use crate::history::{Line, PluginChange, Protocol, Record, State};
use crate::views::audit::Found;
use crate::views::audit::access::Calls;
use crate::views::audit::conditions::is_work;
use crate::views::audit::other_projects::OtherProjects;
use crate::views::{Stored, token};

const HTTPS: u16 = 443;

pub(super) struct Inspection<'a> {
    standard: &'a Standard,
    reading: &'a Reading,
    layer: &'a Layer,
    checkouts: BTreeSet<Checkouts>,
    /// When it began, in nanoseconds since the Unix epoch, if this is its machine.
    began_here: Option<i64>,
    state: State,
    /// What of `layer` is not in force, as of this revision of the authority.
    lacking: Option<(u64, Rc<Layer>)>,
    /// Its results go to an outside agent, with no request of ours.
    is_served: bool,
    calls: Calls,
    other_projects: OtherProjects,
    /// Each permitted call, by its operation.
    permitted: HashMap<String, Permitted>,
    /// The rules that were not in force for a call on files, and that may lead through a link which
    /// was not recorded. Each has its key, and the first such decision.
    unfollowed: BTreeMap<(&'static str, String), u64>,
    /// The paths of those and of the rest, which have been looked at for this launch.
    followed: HashSet<(&'static str, PathBuf)>,
    /// The files whose change a person approved while a command ran.
    approved: HashSet<AbsPath>,
    /// The decisions by which a person approved a read.
    approved_reads: HashSet<u64>,
    /// One for each kind, key and subject.
    findings: BTreeMap<(Kind, &'static str, String), Finding>,
}

impl<'a> Inspection<'a> {
    /// Also says whether the session has work that a witness still has time to see.
    pub fn run(
        standard: &'a Standard,
        launches: &'a BTreeMap<u64, Arc<Reading>>,
        found: &Found,
        stored: &'a Stored,
        state: State,
    ) -> (Vec<Finding>, bool) {
        let began = stored.lines().next().map(|(entry, _)| entry.time.as_nanosecond() as i64);
        let began_here = began.filter(|_| found.is_local);
        let mut checkouts: BTreeSet<_> = stored.checkouts().into_iter().cloned().collect();
        // A session cannot find a checkout of which git has lost track, but a rule can name it.
        let found_now = launches[&0].checkouts.iter();
        checkouts.extend(
            found_now.filter_map(|it| Some(vouchsafe_broker::older_checkouts(it, began_here?))),
        );
        let mut inspection = Self {
            standard,
            reading: &launches[&0],
            layer: &launches[&0].layer,
            checkouts,
            began_here,
            is_served: false,
            state,
            lacking: None,
            calls: Calls::default(),
            other_projects: OtherProjects::of(stored),
            permitted: HashMap::new(),
            unfollowed: BTreeMap::new(),
            followed: HashSet::new(),
            approved: HashSet::new(),
            approved_reads: HashSet::new(),
            findings: BTreeMap::new(),
        };
        let inherited = stored.inherited();
        for (entry, line) in stored.lines().skip(1) {
            if let Some(reading) = launches.get(&line.seq) {
                inspection.reading = reading;
                inspection.layer = &reading.layer;
                inspection.lacking = None;
                inspection.followed.clear();
            }
            if !inherited.contains(&line.seq) {
                inspection.inspect(entry, line);
            }
            inspection.state.apply(line);
            if inspection.is_served && matches!(line.record, Record::Outcome(_)) {
                inspection.check_quarantine(line.seq);
            }
        }
        // One that was killed, or still runs, may have changed anything.
        let unfinished: Vec<_> = inspection
            .calls
            .unfinished_commands()
            .map(|it| (it.operation.clone(), it.seq))
            .collect();
        unfinished
            .iter()
            .for_each(|(operation, seq)| inspection.check_account(operation, None, *seq));
        inspection.doubt_namesakes_read();
        inspection.check_reads();
        inspection.doubt_links();
        for Disclosure { host, .. } in found.disclosures.iter().filter(|it| !it.managed) {
            if !inspection.findings.contains_key(&(Breach, "providers", host.clone())) {
                inspection.check_provider("a collector", host, 0);
            }
        }
        let awaits_a_witness = inspection.check_witness(stored);
        let mut findings: Vec<_> = inspection.findings.into_values().collect();
        findings.sort_by_key(|it| it.sequence);
        (findings, awaits_a_witness)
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
        self.other_projects.follow(&self.state.authority, line);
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
                self.permit(format!("seq{seq}"), "the editor".to_owned(), "");
            }
            Record::Ping(ping) => self.check_provider(&ping.provider, &ping.host, seq),
            Record::Decision(ruling) if ruling.permits() => self.check_decision(line, ruling),
            Record::Outcome(outcome)
                if let Some(command) =
                    outcome.facts.command.as_ref().filter(|it| !it.unconfined) =>
            {
                self.check_tier(command.tier, seq);
                self.check_writes(&outcome.operation, entry, line);
            }
            Record::Changes { operation, .. } => self.check_writes(operation, entry, line),
            Record::Plugin(fact) if fact.change == PluginChange::Loaded => {
                self.check_plugin(&fact.name, seq)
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
        let mut lacking = lacking(self.layer, authority);
        lacking.restrict_copies(&self.checkouts);
        self.lacking = Some((authority.revision, Rc::new(lacking)));
        let profile = authority.profile();
        let too_wide = self.layer.max_profile.filter(|most| profile > *most);
        let too_wide = too_wide.map(|most| {
            format!("it worked under the {profile} profile, which is wider than {most}")
        });
        let unmanaged = self
            .standard
            .require_managed
            .then(|| difference(&self.reading.as_written, self.layer, &authority.policy));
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

    /// Says whether there is work that no witness has seen, and that is not yet overdue.
    fn check_witness(&mut self, stored: &Stored) -> bool {
        let Some((grace, testimony)) =
            self.layer.require_witness.zip(self.standard.testimony.as_ref())
        else {
            return false;
        };
        // One that it contradicts has a finding already, and a later head covers all before it.
        if testimony.findings.iter().any(|it| it.session_id == stored.id)
            || testimony.after_export.contains(&stored.id)
        {
            return false;
        }
        let through =
            testimony.witnessed.iter().find(|it| it.session_id == stored.id).map(|it| it.through);
        let mut unseen =
            stored.lines().filter(|(_, line)| through < Some(line.seq) && is_work(&line.record));
        let is_overdue = |entry: &Entry| {
            entry.time.checked_add(grace.duration()).is_ok_and(|due| due < Timestamp::now())
        };
        let Some((entry, _)) = unseen.next() else { return false };
        if !is_overdue(entry) {
            return true;
        }
        let detail = format!(
            "no witness has seen its work from {:.0} on, which is over {grace} ago",
            entry.time
        );
        self.find(Breach, "require_witness", "", entry.seq, detail);
        false
    }
}
