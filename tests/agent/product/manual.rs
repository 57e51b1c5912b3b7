//! The manual's links, and the tests that it names.

use std::fs;
use std::path::Path;
use std::process::Command;

use pulldown_cmark::{Event, Parser, Tag, TagEnd};

/// The anchor that a forge gives each heading.
fn anchors(page: &str) -> Vec<String> {
    let (mut anchors, mut heading) = (Vec::new(), String::new());
    for event in Parser::new(page) {
        match event {
            Event::Start(Tag::Heading { .. }) => heading.clear(),
            Event::Text(text) | Event::Code(text) => heading += &text,
            Event::End(TagEnd::Heading(_)) => {
                heading.retain(|it| it.is_alphanumeric() || " -_".contains(it));
                anchors.push(heading.to_lowercase().replace(' ', "-"));
            }
            _ => {}
        }
    }
    anchors
}

fn resolves(page: &Path, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let file = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) };
    let has_anchor = || anchors(&fs::read_to_string(&file).unwrap()).contains(&anchor.to_owned());
    file.exists() && (anchor.is_empty() || has_anchor())
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let readme = root.join("README.md");
    assert!(!resolves(&readme, "docs/absent.md") && !resolves(&readme, "docs/trust.md#absent"));
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|it| it.unwrap().path());
    let mut links = Vec::new();
    for page in docs.chain([readme, root.join("SECURITY.md")]) {
        for event in Parser::new(&fs::read_to_string(&page).unwrap()) {
            if let Event::Start(Tag::Link { dest_url, .. }) = event {
                links.push((page.clone(), dest_url.to_string()));
            }
        }
    }
    assert!(links.len() > 100);
    links.retain(|(page, link)| !link.contains("://") && !resolves(page, link));
    assert_eq!(links, []);
}

#[test]
fn every_test_that_the_security_notes_name_exists() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let listed = Command::new(std::env::current_exe().unwrap()).arg("--list").output();
    let listed = String::from_utf8(listed.unwrap().stdout).unwrap();
    let notes = fs::read_to_string(root.join("SECURITY.md")).unwrap();
    let cells =
        notes.lines().filter_map(|row| row.trim_end().strip_suffix("` |")?.rsplit_once("| `"));
    let named: Vec<_> = cells.flat_map(|(_, tests)| tests.split("`, `")).collect();
    assert!(named.len() > 30);
    let folders = ["journal/tests", "policy/tests", "tests/boundary", "src/daemon", "broker/src"];
    let found = folders.into_iter().flat_map(|it| ignore::Walk::new(root.join(it)));
    let texts = found.filter_map(|it| fs::read_to_string(it.unwrap().path()).ok());
    let in_other_binaries = texts.collect::<String>().replace("    ", "");
    for test in named {
        let elsewhere = in_other_binaries.contains(&format!("#[test]\nfn {test}()"));
        assert!(listed.contains(&format!("::{test}: test")) || elsewhere, "{test}");
    }
}
