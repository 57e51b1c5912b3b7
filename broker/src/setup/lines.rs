//! Copies the settings files that have a key and a value on each line. Comments are left out,
//! since people keep old tokens in them.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::Regex;
use vouchsafe_policy::Host;

use super::scrub::{Fate, Scrubber, host_in};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    /// Its keys have colons in them.
    Npm,
    /// Yarn 1 parts a key from its value by a space.
    OldYarn,
    /// Only as much YAML as `.yarnrc.yml` needs.
    Yarn,
    Ini,
    /// Java's, with names of the person's own choosing.
    Properties,
}

struct Line<'a> {
    indent: usize,
    /// All before the value.
    head: &'a str,
    key: &'a str,
    value: &'a str,
}

fn unquoted(text: &str) -> &str {
    let text = text.trim();
    ['"', '\'']
        .iter()
        .find_map(|mark| text.strip_prefix(*mark)?.strip_suffix(*mark))
        .unwrap_or(text)
}

impl Dialect {
    fn split(self, line: &str) -> Line<'_> {
        let indent = line.len() - line.trim_start().len();
        let text = line.trim();
        let separator = match self {
            Self::Npm => text.find('='),
            Self::OldYarn => text.find(char::is_whitespace),
            Self::Yarn => text.find(": ").or(text.strip_suffix(':').map(str::len)),
            Self::Ini => text.find(['=', ':']).filter(|at| !text[*at..].starts_with("://")),
            Self::Properties => text.find(['=', ':']).or(text.find(char::is_whitespace)),
        };
        let Some(at) = separator else { return Line { indent, head: "", key: "", value: line } };
        let value = text[at + 1..].trim_start();
        let head = &line[..indent + text.len() - value.len()];
        // A comment can follow a value.
        let value = value
            .split_once(" #")
            .filter(|_| self != Self::Properties)
            .map_or(value, |(value, _)| value.trim_end());
        Line { indent, head, key: unquoted(&text[..at]), value }
    }

    /// The host that a secret on this line would be for.
    fn host(self, lines: &[Line<'_>], at: usize) -> Option<Host> {
        let line = &lines[at];
        let named = |among: &[Line<'_>], key: &str| {
            among
                .iter()
                .find(|it| it.key == key && it.indent == line.indent)
                .map(|it| host_in(it.value))
        };
        let around = |is_edge: &dyn Fn(&Line<'_>) -> bool| {
            let start = lines[..at].iter().rposition(is_edge);
            let end = lines[at..].iter().position(is_edge).map_or(lines.len(), |it| at + it);
            (start.map(|it| &lines[it]), &lines[start.map_or(0, |it| it + 1)..end])
        };
        match self {
            Self::Npm | Self::OldYarn if line.key.starts_with("//") => {
                host_in(line.key.rsplit_once(':')?.0)
            }
            Self::Npm | Self::OldYarn => named(lines, "registry")?,
            Self::Yarn => {
                let (parent, block) = around(&|it| it.indent < line.indent);
                let by_parent =
                    || parent.map_or(host_in("//registry.yarnpkg.com"), |it| host_in(it.key));
                named(block, "npmRegistryServer").unwrap_or_else(by_parent)
            }
            Self::Ini => {
                let (heading, section) =
                    around(&|it| it.value.starts_with('[') && it.key.is_empty());
                let by_heading = || match heading?.value.trim() {
                    "[pypi]" => host_in("//upload.pypi.org"),
                    "[testpypi]" => host_in("//test.pypi.org"),
                    _ => None,
                };
                named(section, "repository").unwrap_or_else(by_heading)
            }
            Self::Properties => None,
        }
    }
}

pub(super) fn copy(text: &str, dialect: Dialect, scrubber: &mut Scrubber<'_>) -> String {
    let text = match dialect {
        Dialect::Properties => text.replace("\\\r\n", "").replace("\\\n", ""),
        Dialect::Ini => text.to_owned(),
        _ => scrubber.expand(text),
    };
    let is_setting =
        |line: &&str| !line.trim().is_empty() && !line.trim_start().starts_with(['#', ';', '!']);
    let lines: Vec<_> = text.lines().filter(is_setting).map(|it| dialect.split(it)).collect();
    let mut copy = String::new();
    // The lines that go on from a secret, or from a setting that is dropped, go with it.
    let mut skipped_beneath = None;
    for (at, line) in lines.iter().enumerate() {
        if skipped_beneath.take_if(|indent| line.indent <= *indent).is_none()
            && skipped_beneath.is_some()
        {
            continue;
        }
        let Line { key, head, .. } = *line;
        let value = unquoted(line.value);
        let goes_on = matches!(dialect, Dialect::Yarn | Dialect::Ini)
            && lines.get(at + 1).is_some_and(|next| next.indent > line.indent);
        let host = dialect.host(&lines, at);
        let is_nested =
            dialect == Dialect::Yarn && (value.starts_with('{') || key.starts_with("- {"));
        let fate = match dialect {
            _ if key.is_empty() => Fate::Kept(scrubber.text("A value", value)),
            _ if is_nested
                || goes_on
                    && (vouchsafe_policy::names_the_secret_itself(key)
                        || key == "npmAuthIdent") =>
            {
                scrubber.leave_out(key, "write it plainly, with each value on its key's line");
                Fate::Dropped
            }
            Dialect::Npm | Dialect::OldYarn if key.ends_with("_password") => {
                let password = BASE64_STANDARD.decode(value).unwrap_or_default();
                let stand_in =
                    scrubber.stand_in("_password", host, &String::from_utf8_lossy(&password));
                Fate::Kept(BASE64_STANDARD.encode(stand_in))
            }
            Dialect::Properties => scrubber.free_setting(key, value),
            _ => scrubber.setting(key, value, host),
        };
        match fate {
            Fate::Kept(kept) => {
                copy += &format!("{head}{}\n", line.value.replacen(value, &kept, 1))
            }
            Fate::Dropped => skipped_beneath = goes_on.then_some(line.indent),
        }
    }
    copy
}

static NETRC_WORD: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""[^"]*"|\S+"#).expect("it is valid"));

/// Of a `.netrc`, only the machines. Its `default` would go to any host.
pub(super) fn copy_netrc(text: &str, scrubber: &mut Scrubber<'_>) -> String {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let mut words =
        lines.flat_map(|line| NETRC_WORD.find_iter(line)).map(|it| unquoted(it.as_str()));
    let mut copy = String::new();
    let mut machine = None;
    while let Some(word) = words.next() {
        match (word, &machine) {
            ("machine", _) => {
                let name = words.next().unwrap_or_default();
                machine = host_in(&format!("//{name}"));
                copy += &machine.as_ref().map(|_| format!("machine {name}\n")).unwrap_or_default();
            }
            ("default" | "macdef", _) => machine = None,
            ("login" | "password", Some(host)) => {
                let value = words.next().unwrap_or_default();
                let is_name = word == "login" && (value.len() < 20 || value.contains('@'));
                let shown = if is_name {
                    value.to_owned()
                } else {
                    scrubber.stand_in(word, Some(host.clone()), value)
                };
                copy += &format!("{word} {shown}\n");
            }
            _ => {}
        }
    }
    copy
}
