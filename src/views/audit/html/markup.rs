//! The only ways in which recorded text becomes part of the page.

use std::fmt::Display;
use std::io::{self, Write};

use vouchsafe_common::text::Inert;

/// Markup. Recorded text becomes it only through [`text`].
pub struct Html(String);

pub fn text(value: impl Display) -> Html {
    let inert = Inert::block(&value.to_string()).to_string();
    Html(html_escape::encode_quoted_attribute(&inert).into_owned())
}

pub fn within(tag: &'static str, class: &'static str, Html(inner): Html) -> Html {
    Html(format!("<{tag} class=\"{class}\">{inner}</{tag}>"))
}

pub fn code(value: impl Display) -> Html {
    within("code", "", text(value))
}

pub fn table<const N: usize>(
    to: &mut dyn Write,
    heads: [&'static str; N],
    rows: impl Iterator<Item = [Html; N]>,
) -> io::Result<()> {
    let mut rows = rows.peekable();
    if rows.peek().is_none() {
        return writeln!(to, "<p class=\"quiet\">None.</p>");
    }
    let heads = heads.map(|it| format!("<th scope=\"col\">{it}</th>")).concat();
    writeln!(to, "<table><thead><tr>{heads}</tr></thead><tbody>")?;
    for row in rows {
        writeln!(to, "<tr>{}</tr>", row.map(|Html(it)| format!("<td>{it}</td>")).concat())?;
    }
    writeln!(to, "</tbody></table>")
}

impl Display for Html {
    fn fmt(&self, to: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        to.write_str(&self.0)
    }
}

pub fn paragraph(to: &mut dyn Write, class: &'static str, words: impl Display) -> io::Result<()> {
    writeln!(to, "{}", within("p", class, text(words)))
}

pub fn lines<T: Display>(values: impl IntoIterator<Item = T>) -> String {
    values.into_iter().map(|it| it.to_string()).collect::<Vec<_>>().join("\n")
}
