//! The top of the page: the verdict, and the policy, providers and witnesses behind it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use vouchsafe_common::text::count;

use super::cost;
use super::markup::{code, lines, paragraph, table, text, within};
use crate::views::audit::check::Kind;
use crate::views::audit::report::Section;
use crate::views::audit::{Compliance, Report, Testimony};

impl Report {
    pub(super) fn write_verdict(
        &self,
        to: &mut dyn Write,
        compliance: &Compliance,
    ) -> io::Result<()> {
        // Green is for a policy that was checked and kept, and nothing less.
        let class = match (compliance.findings.first().map(|it| it.kind), &compliance.policy) {
            (Some(Kind::Breach), _) => "banner bad",
            (Some(Kind::Undetermined), _) => "banner unsure",
            (None, None) => "banner",
            (None, Some(_)) => "banner good",
        };
        paragraph(to, class, compliance.verdict())?;
        compliance.limits().into_iter().try_for_each(|it| paragraph(to, "unsure", it))?;
        if !compliance.findings.is_empty() {
            let rows = compliance.grouped().into_iter().map(|group| {
                let it = group.first;
                let kind = match it.kind {
                    Kind::Breach => within("span", "bad", text("Breach")),
                    Kind::Undetermined => within("span", "unsure", text("Undetermined")),
                };
                [kind, within("code", "key", text(it.key)), text(group.what()), text(it.place())]
            });
            table(to, ["Finding", "Key", "What", "First in"], rows)?;
        }
        let filter = &self.filter;
        let limits = [
            filter.period.in_words(),
            (!filter.classes.is_empty()).then(|| format!("of class {}", filter.classes.join(", "))),
            filter.path.as_ref().map(|it| format!("about {}", it.display())),
        ];
        let limits = Vec::from_iter(limits.into_iter().flatten()).join(", ");
        let only = match limits.is_empty() {
            true => limits,
            false => {
                format!(" The verdict is on whole sessions, and the rest has only rows {limits}.")
            }
        };
        let now = jiff::Timestamp::now();
        let build = crate::BUILD;
        paragraph(
            to,
            "quiet",
            format!("Made {now:.0} by {build}. The page is not signed; a bundle is.{only}"),
        )
    }

    pub(super) fn write_policy(
        &self,
        to: &mut dyn Write,
        compliance: &Compliance,
    ) -> io::Result<()> {
        writeln!(to, "<h2>Policy</h2>")?;
        match &compliance.policy {
            Some(policy) => paragraph(
                to,
                "",
                format!("Every session was held to {policy}. This is what each had."),
            )?,
            None => paragraph(
                to,
                "",
                "This is what the sessions had. Export with --policy FILE to hold them to yours.",
            )?,
        }
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for Section { conditions, events, .. } in &self.sessions {
            let machine = events.first().map(|it| &it.machine);
            let managed: BTreeSet<_> = conditions.policies.iter().map(|it| &it.managed).collect();
            managed
                .into_iter()
                .for_each(|it| alike.entry((machine, it)).or_default().push(conditions));
        }
        let rows = alike.into_iter().map(|((machine, managed), sessions)| {
            let managed = match managed {
                Some(it) => code(lines([&it.origin].into_iter().chain(&it.rules))),
                None => within("span", "unsure", text("None")),
            };
            let profile = sessions.iter().filter_map(|it| it.widest_profile).max();
            let tiers: BTreeSet<_> = sessions.iter().flat_map(|it| &it.tiers).collect();
            let tiers = if tiers.is_empty() { "no command ran".to_owned() } else { lines(tiers) };
            [text(lines(machine)), managed, text(lines(profile)), text(tiers), text(sessions.len())]
        });
        table(
            to,
            ["Machine", "Administrator's policy", "Widest profile", "Sandbox", "Sessions"],
            rows,
        )?;
        writeln!(to, "<h3>Launches that a policy refused</h3>")?;
        let refused = compliance.refused_launches.iter().flat_map(|(machine, all)| {
            all.iter().map(move |it| {
                let time = within("time", "", text(it.time.strftime("%Y-%m-%d %H:%M:%S")));
                [
                    time,
                    text(format!("{} on {machine}", it.user)),
                    code(&it.workspace),
                    text(&it.why),
                ]
            })
        });
        table(to, ["Time (UTC)", "Who", "Workspace", "Why"], refused)
    }

    pub(super) fn write_providers(&self, to: &mut dyn Write) -> io::Result<()> {
        writeln!(to, "<h2>Providers</h2>")?;
        let mut requests = BTreeMap::<_, Vec<_>>::new();
        for event in self.events() {
            event
                .more
                .model
                .iter()
                .for_each(|model| requests.entry(model).or_default().push(event));
        }
        let rows = requests.into_iter().map(|(it, requests)| {
            let machines = BTreeSet::from_iter(requests.iter().map(|it| &it.machine));
            let number = text(requests.len());
            [
                text(&it.provider),
                code(&it.host),
                code(&it.model),
                text(lines(machines)),
                number,
                text(cost(requests.into_iter())),
            ]
        });
        table(to, ["Provider", "Host", "Model", "From", "Requests", "Cost"], rows)?;
        let mut collectors = BTreeMap::<_, usize>::new();
        for host in self.sessions.iter().flat_map(|it| BTreeSet::from_iter(&it.collectors)) {
            *collectors.entry(host).or_default() += 1;
        }
        if collectors.is_empty() {
            return Ok(());
        }
        let rows = collectors.into_iter().map(|(host, sessions)| [code(host), text(sessions)]);
        table(to, ["Collector for content", "Sessions"], rows)
    }

    pub(super) fn write_witnesses(
        &self,
        to: &mut dyn Write,
        testimony: Option<&Testimony>,
    ) -> io::Result<()> {
        writeln!(to, "<h2>Witnesses</h2>")?;
        let Some(testimony) = testimony else {
            let words = "No witness was consulted, so whoever holds a machine's signing key could have rewritten \
                its journals. Export with --witness LOG to rule that out.";
            return paragraph(to, "", words);
        };
        let whole = testimony.witnessed.iter().filter(|it| it.whole).count();
        paragraph(
            to,
            "",
            format!("The witness vouches for {} to the last record.", count(whole, "session")),
        )?;
        let partly = testimony.witnessed.iter().filter(|it| !it.whole);
        let partly =
            partly.map(|it| (&it.session_id, format!("It saw only up to record {}.", it.through)));
        let contradicted = testimony.findings.iter().map(|it| (&it.session_id, format!("{it}.")));
        let unseen = testimony.unwitnessed.iter().map(|id| (id, "It saw none of it.".to_owned()));
        let later = testimony
            .after_export
            .iter()
            .map(|id| (id, "It saw work after the latest bundle.".to_owned()));
        let others: Vec<_> = contradicted.chain(unseen).chain(partly).chain(later).collect();
        if others.is_empty() {
            return Ok(());
        }
        table(
            to,
            ["Session", "Witness"],
            others.into_iter().map(|(id, what)| [code(id), text(what)]),
        )
    }
}
