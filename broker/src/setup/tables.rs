//! Copies the settings files that are TOML or XML. `None` means that a file cannot be parsed.

use std::collections::BTreeMap;

use roxmltree::{Document, Node};
use toml::{Table, Value};
use vouchsafe_policy::Host;

use super::scrub::{Fate, Scrubber, host_in};

const TOKEN_PROVIDER: &str = "cargo:token";

/// The host of each of cargo's registries and uv's indexes, by its name.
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
    for index in table.get("index").and_then(Value::as_array).into_iter().flatten() {
        let [name, address] = ["name", "url"].map(|key| index.get(key).and_then(Value::as_str));
        registries.extend(name.map(str::to_owned).zip(address.and_then(host_in)));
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
        // Any other provider would look for the person's keyring, or run a program of theirs.
        (
            Value::String(text),
            ["registry", "global-credential-providers"] | [.., "credential-provider"],
        ) => {
            if text != TOKEN_PROVIDER {
                scrubber.leave_out(
                    "A credential provider",
                    "a [credentials] table can run it as its command",
                );
            }
            Fate::Kept(TOKEN_PROVIDER.to_owned())
        }
        // A provider and its arguments.
        (Value::Array(_), [.., "credential-provider"]) => Fate::Kept(TOKEN_PROVIDER.to_owned()),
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
            scrubber.leave_out("An encrypted password", "vouchsafe cannot decrypt it. ${env.NAME} and a [credentials] table can take its place");
            Fate::Dropped
        }
        "value" if is_within("httpHeaders").is_some() => Fate::Kept(scrubber.in_header(
            node.parent().and_then(|it| child_text(it, "name")).unwrap_or_default(),
            host,
            &value,
        )),
        _ if is_within("properties").is_some() => scrubber.free_setting(name, &value),
        _ => scrubber.setting(name, &value, host),
    };
    if let Fate::Kept(kept) = fate {
        *copy += &format!("<{name}>{}</{name}>\n", kept.replace('&', "&amp;").replace('<', "&lt;"));
    }
}
