//! The manual's links.

use std::fs;
use std::path::Path;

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
