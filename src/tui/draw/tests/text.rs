use proptest::prelude::*;

use super::{seeded, texts};
use crate::tui::draw::*;

fn shown(text: &str, width: usize) -> Vec<String> {
    texts(&markdown(text, Theme::Dark, width))
}

#[test]
fn words_wrap_under_their_prefixes_and_keep_their_style() {
    let bold = Theme::Dark.style(Role::Strong);
    let rows = wrap(Line::styled("one two abcdefghij", bold), 9, "> ".into(), "  ".into());
    assert_eq!(texts(&rows), ["> one two", "  abcdefg", "  hij"]);
    assert!(rows.iter().all(|row| row.spans[1].style == bold));
}

#[test]
fn a_megabyte_line_is_wrapped_whole() {
    assert_eq!(wrap("x".repeat(1_000_000).into(), 20, "".into(), "".into()).len(), 50_000);
}

#[test]
fn graphemes_are_never_split() {
    assert_eq!(truncate("e\u{301}👩‍💻日本".into(), 5).to_string(), "e\u{301}👩‍💻…");
    let rows = plain("a\tb\r\n日本語\x1b", Default::default(), 6, "|".into());
    assert_eq!(texts(&rows), ["|a   b", "|日本", r"|語\u{", "|1b}"]);
}

#[test]
fn blocks_nest_and_line_endings_do_not_matter() {
    let text = "# T\n1. a *b\n   c*\n   - d\n\n> q\n>\n> r\n\n|x|y|\n|-|-:|\n|long|1|\n";
    let expected = [
        "T", "1. a b", "   c", "   • d", "", "▎ q", "▎", "▎ r", "", "x      y", "────  ──",
        "long   1",
    ];
    assert_eq!(shown(text, 20), expected);
    assert_eq!(shown(&text.replace('\n', "\r\n"), 20), expected);
}

#[test]
fn markup_hides_no_target_and_smuggles_no_control() {
    let text =
        "[good.org](http://evil.org) <http://a.b>\n<!-- c --> &#27;[2J&#x202e;\n\n[r]: http://r";
    let expected = [
        "good.org (http://evil.org) http://a.b", r"<!-- c --> \u{1b}[2J\u{202e}", "",
        "[r]: http://r",
    ];
    assert_eq!(shown(text, 60), expected);
}

#[test]
fn a_table_too_wide_becomes_records() {
    let text = "|a|b|c|\n|-|-|-|\n|first cell|second cell|third cell|";
    assert_eq!(shown(text, 20)[1..], ["a: first cell", "b: second cell", "c: third cell"]);
}

#[test]
fn code_and_lists_become_final_line_by_line() {
    let mut stream = Markdown::new(Theme::Dark, 40);
    assert_eq!(texts(&stream.push("- a\n- b\n- c")), ["• a"]);
    assert_eq!(texts(&stream.pending()), ["• b", "• c"]);
    assert_eq!(texts(&stream.push("\n```\nx\ny")), ["• b", "• c", "", "  x"]);
}

#[test]
fn only_themes_with_colour_colour_code() {
    for theme in Theme::ALL {
        let rows = markdown("```rust\nfn a() {}\n```", theme, 40);
        let coloured = rows.iter().flatten().any(|span| span.style.fg.is_some());
        assert_eq!(coloured, theme != Theme::NoColour);
        assert_eq!(theme.name().to_uppercase().parse(), Ok(theme));
    }
}

#[test]
fn a_diff_shows_a_carriage_return_only_where_it_matters() {
    let rows = |unified| texts(&diff(unified, Theme::Dark, 40));
    let crlf = "@@ -9,2 +9,2 @@\n a\r\n--- b\r\n+c\rd\r\n";
    assert_eq!(rows(crlf)[1..], [" 9   a", "10 - -- b", r"10 + c\rd"]);
    assert_eq!(diff_stat(crlf), (1, 1));
    assert_eq!(rows("@@ -1 +1 @@\n-a\n+a\r\n")[1..], ["1 - a", r"1 + a\r"]);
}

fn soup() -> impl Strategy<Value = String> {
    let pieces = vec![
        "\n", "\n", "\n\n", "\r\n", " ", "    ", "\t", "- ", "1. ", "> ", "# ", "```", "```sh\n",
        "`", "*", "**", "a|b\n-|-\n", "|", "---", "===", "[x](y)", "<a", ">", "\\", "&#27;",
        "&#10;", "\x1b", "word", "日本語", "👩‍💻", "e\u{301}", "+", "@@ -1 +1 @@",
    ];
    prop::collection::vec(prop::sample::select(pieces), 0..60).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_split_gives_the_rows_of_the_whole(text in soup(), step in 1..20usize, width in 0..50usize) {
        let mut stream = Markdown::new(Theme::Dark, width);
        let mut rows = Vec::new();
        for piece in text.chars().collect::<Vec<_>>().chunks(step) {
            rows.extend(stream.push(&String::from_iter(piece)));
            stream.pending();
        }
        rows.extend(stream.finish());
        prop_assert_eq!(rows, markdown(&text, Theme::Dark, width));
    }

    #[test]
    fn rows_fit_and_are_inert(text in soup(), width in 0..50usize) {
        for row in [markdown(&text, Theme::Dark, width), diff(&text, Theme::Dark, width)].concat() {
            prop_assert!(width < 20 || row.width() <= width, "{row}");
            prop_assert!(!row.to_string().contains(char::is_control));
        }
    }

    #[test]
    fn exact_wrapping_drops_nothing(text in "[a 日]{0,60}", width in 0..30usize) {
        let rows = wrap_exact(text.clone().into(), width, "".into(), "".into());
        prop_assert_eq!(rows.iter().map(Line::to_string).collect::<String>(), text);
    }
}
