//! Shows a unified diff.

use super::{Line, Role, Span, Theme, wrap_exact};

/// Narrower than this, line numbers would crowd out the text.
const NUMBERED_FROM: usize = 30;

/// Draws hunks that have no file headers. Every line is shown, whole.
pub fn diff(unified: &str, theme: Theme, width: usize) -> Vec<Line> {
    let numbered = number(unified);
    let highest = numbered.iter().filter_map(|(number, _)| *number).max();
    let digits = highest.filter(|_| width >= NUMBERED_FROM).map(|most| most.to_string().len());
    // Where endings differ, the ending may be the whole change, so it has to show.
    let crlf = numbered.iter().filter(|(number, _)| number.is_some()).map(|(_, text)| text);
    let mixed = crlf.clone().any(|text| text.ends_with("\r\n")) && has_bare_ending(&numbered);
    let dim = theme.style(Role::Dim);
    let mut rows = Vec::new();
    for &(number, raw) in &numbered {
        let text = raw.strip_suffix("\r\n").or(raw.strip_suffix('\n')).unwrap_or(raw);
        let (sign, body, role) = match text.split_at_checked(1) {
            Some(("+", body)) => ("+", body, Role::Added),
            Some(("-", body)) => ("-", body, Role::Removed),
            Some((" ", body)) => (" ", body, Role::Text),
            _ => {
                let line = Line::styled(text.to_owned(), dim);
                rows.extend(wrap_exact(line, width, Span::default(), Span::default()));
                continue;
            }
        };
        let style = theme.style(role);
        let mut line = Line::from(Span::styled(body.to_owned(), style));
        if mixed && role != Role::Text && raw.ends_with("\r\n") {
            line.push_span(Span::styled("\r", dim));
        }
        let room = width.saturating_sub(digits.map_or(0, |digits| digits + 1));
        let first = Span::styled(format!("{sign} "), style);
        let rest = Span::styled("↪ ", dim);
        let mut label = number.map(|number| number.to_string());
        for mut row in wrap_exact(line, room, first, rest) {
            if let Some(digits) = digits {
                let label = label.take().unwrap_or_default();
                row.spans.insert(0, Span::styled(format!("{label:>digits$} "), dim));
            }
            rows.push(row);
        }
    }
    rows
}

/// Whether some line of the file ends in a line feed alone. A last line with no ending does not.
fn has_bare_ending(lines: &[(Option<usize>, &str)]) -> bool {
    lines.iter().enumerate().any(|(index, (number, text))| {
        let unended = lines.get(index + 1).is_some_and(|(_, next)| next.starts_with('\\'));
        number.is_some() && !unended && text.ends_with('\n') && !text.ends_with("\r\n")
    })
}

/// Pairs each line with its number: in the old file if it was removed, else in the new.
fn number(unified: &str) -> Vec<(Option<usize>, &str)> {
    let mut old = 1;
    let mut new = 1;
    let step = |counter: &mut usize| Some(std::mem::replace(counter, counter.saturating_add(1)));
    let lines = unified.split_inclusive('\n').map(|line| {
        let number = match line.as_bytes()[0] {
            b'-' => step(&mut old),
            b'+' => step(&mut new),
            b' ' => step(&mut old).and(step(&mut new)),
            _ => {
                (old, new) = hunk_start(line).unwrap_or((old, new));
                None
            }
        };
        (number, line)
    });
    lines.collect()
}

fn hunk_start(line: &str) -> Option<(usize, usize)> {
    let (old, new) = line.strip_prefix("@@ -")?.split_once(" +")?;
    let start = |range: &str| range.split([',', ' ']).next()?.parse().ok();
    start(old).zip(start(new))
}

/// Lines added, and lines removed.
pub fn diff_stat(unified: &str) -> (usize, usize) {
    let count = |sign| unified.lines().filter(|line| line.starts_with(sign)).count();
    (count('+'), count('-'))
}
