//! Copies the settings files that are TOML or XML. `None` means that a file cannot be parsed.

use std::collections::BTreeMap;

use roxmltree::{Document, Node};
use toml::{Table, Value};
use vouchsafe_policy::Host;

use super::scrub::{Fate, Scrubber, host_in};

/// The host of each cargo registry, by its name.
pub(super) type Registries = BTreeMap<String, Host>;

/// It adds to `registries`, whose tokens come in a later file.
pub(super) fn copy_toml(
    text: &str,
    registries: &mut Registries,
    scrubber: &mut Scrubber<'_>,
) -> Option<String> {
    let mut table: Table = text.parse().ok()?;
    for (name, registry) in table.get("registries").and_then(Value::as_table).into_iter().flatten()
    {
        let host = registry.get("index").and_then(Value::as_str).and_then(host_in);
        registries.extend(host.map(|host| (name.clone(), host)));
    }
    scrub_table(&mut table, &[], registries, scrubber);
    toml::to_string(&table).ok()
}

/// `above` holds the keys that lead to the table.
fn scrub_table(
    table: &mut Table,
    above: &[&str],
    registries: &Registries,
    scrubber: &mut Scrubber<'_>,
) {
    table.retain(|key, value| scrub_value(value, &[above, &[key]].concat(), registries, scrubber));
}

/// Says whether it stays.
fn scrub_value(
    value: &mut Value,
    keys: &[&str],
    registries: &Registries,
    scrubber: &mut Scrubber<'_>,
) -> bool {
    let fate = match (value.clone(), keys) {
        // The programs that these name would look for the person's keyring.
        (_, ["registry", "global-credential-providers"] | [.., "credential-provider"]) => {
            Fate::Dropped
        }
        (Value::String(text), ["env", name, ..]) => scrubber.free_setting(name, &text),
        (Value::String(text), ["registry", "token"]) => {
            scrubber.setting("token", &text, host_in("//crates.io"))
        }
        (Value::String(text), ["registries", name, key]) => {
            scrubber.setting(key, &text, registries.get(*name).cloned())
        }
        // The keys there are names of tools, aliases and the like.
        (Value::String(text), ["tools" | "alias", .., key]) => {
            Fate::Kept(scrubber.text(key, &text))
        }
        (Value::String(text), [.., key]) => scrubber.setting(key, &text, None),
        _ => {
            match value {
                Value::Table(table) => scrub_table(table, keys, registries, scrubber),
                Value::Array(all) => {
                    all.retain_mut(|it| scrub_value(it, keys, registries, scrubber))
                }
                _ => {}
            }
            return true;
        }
    };
    let Fate::Kept(kept) = fate else { return false };
    *value = kept.into();
    true
}

/// Maven's `settings.xml`. A server's host is that of the mirror or repository with its id in the
/// same file: a project's own `pom.xml` must not choose where a password goes.
pub(super) fn copy_maven(text: &str, scrubber: &mut Scrubber<'_>) -> Option<String> {
    let document = Document::parse(text).ok()?;
    let mut copy = String::new();
    copy_element(document.root_element(), &mut copy, scrubber);
    Some(copy)
}

fn child_text<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    node.children().find(|it| it.has_tag_name(name))?.text().map(str::trim)
}

fn copy_element(node: Node<'_, '_>, copy: &mut String, scrubber: &mut Scrubber<'_>) {
    let name = node.tag_name().name();
    let is_within = |outer: &str| node.ancestors().find(|it| it.has_tag_name(outer));
    if name == "proxies" {
        return;
    }
    if node.children().any(|it| it.is_element()) {
        *copy += &format!("<{name}>\n");
        node.children().filter(Node::is_element).for_each(|it| copy_element(it, copy, scrubber));
        *copy += &format!("</{name}>\n");
        return;
    }
    let texts = node.children().filter(Node::is_text).filter_map(|it| it.text());
    let value = scrubber.expand(texts.collect::<String>().trim());
    let host = is_within("server").and_then(|server| {
        let id = child_text(server, "id")?;
        let mut alike =
            node.document().descendants().filter(|it| child_text(*it, "id") == Some(id));
        alike.find_map(|it| host_in(&scrubber.expand(child_text(it, "url")?)))
    });
    let fate = match name {
        "password" if value.starts_with('{') => {
            scrubber.leave_out("An encrypted password", "vouchsafe cannot decrypt it");
            Fate::Dropped
        }
        "value" if is_within("httpHeaders").is_some() => {
            Fate::Kept(scrubber.stand_in("A header", host, &value))
        }
        _ if is_within("properties").is_some() => scrubber.free_setting(name, &value),
        _ => scrubber.setting(name, &value, host),
    };
    if let Fate::Kept(kept) = fate {
        *copy += &format!("<{name}>{}</{name}>\n", kept.replace('&', "&amp;").replace('<', "&lt;"));
    }
}
