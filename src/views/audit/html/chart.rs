//! Calls over time, as a picture that needs no script.

use std::collections::BTreeMap;
use std::io::{self, Write};

use jiff::Timestamp;

use super::markup::paragraph;
use crate::views::audit::Report;
use crate::views::audit::report::Event;

const MAX_BARS: i64 = 60;
/// The span of one bar, in seconds and in words. The first that needs no more bars is taken.
const SPANS: [(i64, &str); 9] = [
    (1, "second"),
    (10, "10 seconds"),
    (60, "minute"),
    (600, "10 minutes"),
    (3_600, "hour"),
    (21_600, "6 hours"),
    (86_400, "day"),
    (604_800, "week"),
    (31_536_000, "year"),
];
/// Each part of a bar, from the bottom: its class in the style sheet, and its name.
const PARTS: [(&str, &str); 3] = [
    ("unasked", "allowed by a rule"),
    ("approved", "approved by a person"),
    ("refused", "refused"),
];
const WIDTH: f64 = 1000.0;
const HEIGHT: f64 = 120.0;

/// Its position in [`PARTS`], if it is a decision.
fn part_of(Event { row, more, .. }: &Event) -> Option<usize> {
    row.rule.as_ref()?;
    Some(if row.status == "denied" { 2 } else { usize::from(more.approval == Some("yes")) })
}

impl Report {
    pub(super) fn write_chart(&self, to: &mut dyn Write) -> io::Result<()> {
        writeln!(to, "<h2>Activity over time</h2>")?;
        let calls: Vec<_> = self
            .events()
            .filter_map(|it| Some((it.row.timestamp.as_second(), part_of(it)?)))
            .collect();
        let times = || calls.iter().map(|(time, _)| *time);
        let Some((first, last)) = times().min().zip(times().max()) else {
            return paragraph(to, "quiet", "No call was decided.");
        };
        let fitting = SPANS.into_iter().find(|(span, _)| (last - first) / span < MAX_BARS);
        let (span, in_words) = fitting.unwrap_or(SPANS[SPANS.len() - 1]);
        let mut bars = BTreeMap::<i64, [usize; 3]>::new();
        calls
            .iter()
            .for_each(|(time, part)| bars.entry(time.div_euclid(span)).or_default()[*part] += 1);
        let start = first.div_euclid(span);
        let slots = last.div_euclid(span) - start + 1;
        let tallest = bars.values().map(|it| it.iter().sum::<usize>()).max().unwrap_or(1);
        let step = WIDTH / slots as f64;
        let width = (step * 0.8).min(60.0);
        let label = |slot: i64| {
            Timestamp::from_second(slot * span).unwrap_or_default().strftime("%Y-%m-%d %H:%M:%S")
        };
        let caption = format!("Calls each {in_words}; the tallest bar is {tallest}");
        writeln!(
            to,
            r#"<figure><svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{caption}">"#
        )?;
        for (slot, counts) in &bars {
            let x = (slot - start) as f64 * step + (step - width) / 2.0;
            let mut top = HEIGHT;
            for ((class, name), count) in PARTS.iter().zip(counts).filter(|(_, count)| **count > 0)
            {
                let height = HEIGHT * *count as f64 / tallest as f64;
                top -= height;
                write!(
                    to,
                    r#"<rect class="{class}" x="{x:.1}" y="{top:.1}" width="{width:.1}" height="{height:.1}">"#
                )?;
                writeln!(to, "<title>{}: {count} {name}</title></rect>", label(*slot))?;
            }
        }
        let ends =
            [start, start + slots].map(|slot| format!("<time>{}</time>", label(slot))).concat();
        let legend = PARTS
            .map(|(class, name)| format!(r#"<span><i class="{class}"></i>{name}</span>"#))
            .concat();
        writeln!(to, r#"</svg><div class="axis quiet">{ends}</div>"#)?;
        writeln!(
            to,
            r#"<figcaption>{legend}<span class="quiet">{caption}. Times are UTC.</span></figcaption></figure>"#
        )
    }
}
