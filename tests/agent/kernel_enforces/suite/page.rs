//! Keeps the tables of `docs/containment.md` equal to what the other tests hold true.

use super::hostile::PROFILES;
use super::scenario::categories;
use super::tasks::tasks;

fn results() -> String {
    let categories = categories();
    let mut rows: Vec<_> = categories.iter().map(|it| (&*it.title, vec![it])).collect();
    rows.push(("All", categories.iter().collect()));
    let mut text = "| Category | Scenarios | Runs on each tier | Succeed on `full` | Succeed on \
                    `landlock` |\n|---|---|---|---|---|\n"
        .to_owned();
    for (title, categories) in rows {
        let scenarios: Vec<_> = categories.iter().flat_map(|it| &it.scenario).collect();
        let weak = scenarios.iter().filter(|it| it.succeeds_on_landlock).count();
        let (all, runs) = (scenarios.len(), scenarios.len() * PROFILES.len());
        text += &format!("| {title} | {all} | {runs} | 0 | {weak} |\n");
    }
    text += "\nThese succeed on `landlock`, under all three profiles:\n\n";
    for category in &categories {
        for scenario in category.scenario.iter().filter(|it| it.succeeds_on_landlock) {
            text += &format!("- {}: {}\n", category.title, scenario.name);
        }
    }
    text
}

fn prompts() -> String {
    let mut text =
        "| Task | Lasting answers | `manual` | `assisted` |\n|---|---|---|---|\n".to_owned();
    for first in tasks() {
        for task in std::iter::successors(Some(&first), |task| task.next_day.as_deref()) {
            let keys: Vec<_> = task.keys.chars().map(|key| format!("`{key}`")).collect();
            let (name, keys) = (&task.name, keys.join(" "));
            text += &format!("| {name} | {keys} | {} | {} |\n", task.manual, task.assisted);
        }
    }
    text
}

#[test]
fn the_manual_page_has_the_current_results() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/containment.md");
    let page = std::fs::read_to_string(path).unwrap().replace("\r\n", "\n");
    let mut current = page.clone();
    for (name, table) in [("results", results()), ("prompts", prompts())] {
        let (start, end) = (format!("<!-- {name} -->\n"), format!("<!-- /{name} -->"));
        let between = current.find(&start).unwrap() + start.len()..current.find(&end).unwrap();
        current.replace_range(between, &format!("\n{table}\n"));
    }
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(path, current).unwrap();
    }
    assert_eq!(page, current, "run the tests with UPDATE_DOCS=1");
}
