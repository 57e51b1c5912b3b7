//! The report as one page, with no script and nothing to fetch.

mod chart;
mod markup;
mod oversight;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use vouchsafe_common::text::count;

use self::markup::{Html, code, paragraph, table, text, within};
use super::report::{Event, Report, Section};
use super::{Compliance, Testimony};
use crate::views::token;

const HEAD: &str = concat!(
    "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n",
    "<meta http-equiv=\"Content-Security-Policy\" ",
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n",
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n",
    "<title>vouchsafe audit report</title>\n<style>\n",
    include_str!("report.css"),
    "</style>\n<h1>Audit report</h1>\n",
);

const IDS: &str = "An id such as b2 names a grant of access beyond the workspace, and one such as v7 a \
    vouch: standing approval for one exact command. Its number is that of the record that made it.";

fn when(event: &Event) -> Html {
    within("time", "", text(event.row.timestamp.strftime("%Y-%m-%d %H:%M:%S")))
}

fn place(event: &Event) -> Html {
    within("span", "quiet", text(format!("{} #{}", event.session_id, event.row.sequence)))
}

fn what(Event { row, more, .. }: &Event) -> Html {
    let tool = row.safe_summary.split_inclusive(' ').next().unwrap_or_default();
    match &more.detail {
        Some(whole) if !row.safe_summary.contains(whole.as_str()) => code(format!("{tool}{whole}")),
        None if !more.paths.is_empty() => code(format!("{tool}{}", joined(&more.paths))),
        _ => code(&row.safe_summary),
    }
}

fn joined(names: &BTreeSet<String>) -> String {
    Vec::from_iter(names.iter().map(String::as_str)).join(", ")
}

fn ruled(event: &Event) -> [Html; 5] {
    let rule = text(event.row.rule.as_deref().unwrap_or_default());
    [when(event), what(event), rule, decider(event), place(event)]
}

fn decider(Event { row, more, .. }: &Event) -> Html {
    text(more.decider.as_ref().or(row.decided_by.as_ref()).map_or("", String::as_str))
}

/// Unknown, or a floor, as soon as one reply has no price.
fn cost<'a>(events: impl Iterator<Item = &'a Event>) -> String {
    let costs: Vec<_> = events.filter(|it| it.more.replied).map(|it| it.more.cost_usd).collect();
    let known = costs.iter().flatten().fold(0.0, |sum, it| sum + it);
    match costs.iter().filter(|it| it.is_none()).count() {
        0 => format!("${known:.4}"),
        unpriced if unpriced == costs.len() => "unknown".to_owned(),
        _ => format!("over ${known:.4}"),
    }
}

impl Report {
    pub fn write_html(
        &self,
        to: &mut dyn Write,
        compliance: &Compliance,
        testimony: Option<&Testimony>,
    ) -> io::Result<()> {
        let is_grant = |it: &Event| it.row.status == "applied";
        let approvals = || self.events().filter(|it| it.more.approval == Some("yes"));
        let refusals = || self.events().filter(|it| it.row.status == "denied");
        let mut files = BTreeMap::<_, Vec<_>>::new();
        let mut hosts = BTreeMap::<_, Vec<_>>::new();
        for event in self.events() {
            for file in &event.more.files_changed {
                files.entry(format!("{}:{file}", event.machine)).or_default().push(event);
            }
            event
                .row
                .hosts
                .iter()
                .for_each(|it| hosts.entry(it.to_string()).or_default().push(event));
        }
        to.write_all(HEAD.as_bytes())?;
        self.write_verdict(to, compliance)?;
        writeln!(to, "<nav>")?;
        for (id, label, figure) in [
            ("sessions", "Sessions", self.sessions.len().to_string()),
            ("approvals", "Approvals", approvals().count().to_string()),
            ("refusals", "Refusals", refusals().count().to_string()),
            ("files", "Files changed", files.len().to_string()),
            ("hosts", "Hosts reached", hosts.len().to_string()),
            ("sessions", "Cost", cost(self.events())),
        ] {
            writeln!(to, "<a href=\"#{id}\"><b>{figure}</b>{label}</a>")?;
        }
        writeln!(to, "</nav>")?;
        self.write_path(to)?;
        self.write_chart(to)?;
        self.write_policy(to, compliance)?;
        self.write_providers(to)?;
        self.write_witnesses(to, testimony)?;
        writeln!(to, "<h2 id=\"sessions\">Sessions</h2>")?;
        let heads = ["Session", "Who", "Workspace", "Cost", "Journal"];
        table(to, heads, self.sessions.iter().map(session))?;
        let heads = ["Time (UTC)", "What", "Rule", "Decided by", "Record"];
        writeln!(to, "<h2 id=\"approvals\">Approvals</h2>")?;
        table(to, heads, approvals().map(ruled))?;
        writeln!(to, "<h2 id=\"refusals\">Refusals</h2>")?;
        table(to, heads, refusals().map(ruled))?;
        writeln!(to, "<h2>Changes of authority</h2>")?;
        paragraph(to, "quiet", IDS)?;
        let grants = self.events().filter(|it| is_grant(it)).map(ruled);
        let grants = grants.map(|[time, what, _, by, place]| [time, what, by, place]);
        table(to, ["Time (UTC)", "What", "By", "Record"], grants)?;
        for (heading, name, found) in [
            ("<h2 id=\"files\">Files changed</h2>", "File", files),
            ("<h2 id=\"hosts\">Hosts reached</h2>", "Host", hosts),
        ] {
            writeln!(to, "{heading}")?;
            let rows = found.iter().filter_map(|(name, events)| {
                let last = events.iter().max_by_key(|it| it.row.timestamp)?;
                Some([code(name), text(events.len()), when(last), what(last)])
            });
            table(to, [name, "Times", "Last (UTC)", "Last by"], rows)?;
            let unconfined = self.events().filter(|it| it.more.is_unconfined).count();
            if name == "Host" && unconfined > 0 {
                let commands = count(unconfined, "command");
                let words =
                    format!("{commands} ran outside the sandbox, and may have reached any host.");
                paragraph(to, "unsure", words)?;
            }
            let unnamed: usize = self.events().map(|it| it.more.files_unnamed).sum();
            if name == "File" && unnamed > 0 {
                let more = count(unnamed, "more change");
                writeln!(to, "<p>Commands made {more} whose paths are not in these journals.</p>")?;
            }
        }
        writeln!(to, "<h2>Timeline</h2>")?;
        for section in &self.sessions {
            let rows = count(section.events.len(), "row");
            writeln!(to, "<details><summary>{}, {rows}</summary>", text(&section.id))?;
            let heads = ["#", "Time (UTC)", "Class", "Status", "What", "Decided by"];
            table(to, heads, section.events.iter().map(step))?;
            writeln!(to, "</details>")?;
        }
        Ok(())
    }

    fn write_path(&self, to: &mut dyn Write) -> io::Result<()> {
        let Some(conclusion) = self.conclusion() else { return Ok(()) };
        writeln!(to, "<h2>Where it went</h2>")?;
        paragraph(to, "", conclusion)?;
        let rows = self.events().filter_map(|it| {
            Some([
                when(it),
                what(it),
                text(it.more.access?),
                text(markup::lines(&it.more.sent_to)),
                text(markup::lines(&it.more.may_be_sent_to)),
                place(it),
            ])
        });
        table(to, ["Time (UTC)", "Call", "Access", "Then sent to", "Perhaps to", "Record"], rows)
    }
}

fn session(section: &Section) -> [Html; 5] {
    let Section { id, header, key, head, verified, events, .. } = section;
    let who = events.first().map(|it| format!("{} on {}", it.user, it.machine));
    let run = header.as_ref().and_then(|it| it.ci.as_ref()).map(|it| format!("\n{it}"));
    let workspace = header.as_ref().map(|it| match &it.commit {
        Some(commit) => format!("{}\nat {commit:.12}", it.ground.workspace),
        None => it.ground.workspace.to_string(),
    });
    let head =
        head.map_or("none".to_owned(), |it| format!("{} {:.16}", it.seq, it.hash.to_string()));
    let verdict = if *verified { "verified" } else { "FAILED" };
    let journal = text(format!("{verdict}\nhead {head}\nkey {key:.16}"));
    [
        within("time", "", text(id)),
        text(who.unwrap_or_default() + &run.unwrap_or_default()),
        code(workspace.unwrap_or_default()),
        text(cost(events.iter())),
        within("code", if *verified { "" } else { "bad" }, journal),
    ]
}

fn step(event: &Event) -> [Html; 6] {
    let row = &event.row;
    let (status, sound) = match token(&row.completeness).as_str() {
        "complete" | "unavailable" => (row.status.clone(), true),
        other => (format!("{} ({other})", row.status), false),
    };
    let bad = !sound || ["denied", "failed", "unknown"].contains(&row.status.as_str());
    [
        within("span", "quiet", text(row.sequence)),
        when(event),
        text(token(&row.operation_class)),
        within("span", if bad { "bad" } else { "" }, text(status)),
        what(event),
        decider(event),
    ]
}
