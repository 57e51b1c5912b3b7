//! The first words of a command, which a person can allow for a session.

use crate::Script;
use crate::shell::Word;

/// Programs that do different things by their first argument.
#[rustfmt::skip]
const HAVE_SUBCOMMANDS: &[&str] = &[
    "bun", "bundle", "cargo", "deno", "dotnet", "git", "go", "gradle", "./gradlew", "just", "make",
    "mvn", "npm", "npx", "pip", "pnpm", "poetry", "uv", "uvx", "yarn",
];
/// Programs that run whatever their arguments say. Allowing one would allow every command.
#[rustfmt::skip]
const WRAPPERS: &[&str] = &[
    "awk", "bash", "busybox", "chrt", "command", "dash", "doas", "env", "eval", "exec", "find", "fish",
    "flock", "ionice", "nice", "node", "nohup", "parallel", "perl", "python", "python3", "ruby",
    "setsid", "sh", "stdbuf", "strace", "sudo", "taskset", "time", "timeout", "watch", "xargs", "zsh",
];
/// After one of these comes the name of what is really run.
const RUNNERS: &[&str] = &["run", "exec", "dlx", "-m"];
/// A prefix stays in the journal's chain, so it is never long enough to hold much else.
const MAX_WORD: usize = 40;

impl Script {
    /// The prefix of each stage, such as `cargo test` and `tail`. There are none if the line holds
    /// a redirection, a variable or anything else that its first words do not show.
    pub fn prefixes(&self) -> Vec<String> {
        if self.complex || self.obscure {
            return Vec::new();
        }
        let each = self.stages.iter().map(|words| prefix_of(words));
        each.collect::<Option<_>>().unwrap_or_default()
    }
}

fn prefix_of(words: &[Word]) -> Option<String> {
    let is_name = |word: &&str| {
        let is_plain = |it: char| it.is_ascii_alphanumeric() || "-_./:+".contains(it);
        (1..=MAX_WORD).contains(&word.len()) && word.chars().all(is_plain)
    };
    let words: Vec<_> = words.iter().map(|word| word.text.as_str()).take_while(is_name).collect();
    let is_one_of = |list: &[&str], program: &str| {
        list.contains(&program) || program.rsplit('/').next().is_some_and(|it| list.contains(&it))
    };
    let length = match words[..] {
        [] => return None,
        [_, runner, name, ..] if RUNNERS.contains(&runner) && !name.starts_with('-') => 3,
        [_, runner, ..] if RUNNERS.contains(&runner) => return None,
        [program, ..] if is_one_of(WRAPPERS, program) => return None,
        [program, name, ..] if is_one_of(HAVE_SUBCOMMANDS, program) && !name.starts_with('-') => 2,
        // The program's name alone would cover each of its subcommands.
        [program, ..] if is_one_of(HAVE_SUBCOMMANDS, program) => return None,
        _ => 1,
    };
    Some(words[..length].join(" "))
}

#[test]
fn a_prefix_is_the_program_and_what_it_is_told_to_do() {
    let prefixes = |line| Script::parse(line).prefixes();
    assert_eq!(prefixes("cargo test -p a 2>&1 | tail -5"), ["cargo test", "tail"]);
    assert_eq!(prefixes("python3 -m pytest tests/a.py"), ["python3 -m pytest"]);
    assert_eq!(prefixes("npm run lint && ls src"), ["npm run lint", "ls"]);
    for hidden in ["ls > a", "ls $(rm a)", "A=1 ls", "ls & rm a", "'a b' c"] {
        assert!(prefixes(hidden).is_empty(), "{hidden}");
    }
    for too_wide in ["timeout 9 ls", "/usr/bin/env ls", "git -C a status", "make", "uv run -q ls"] {
        assert!(prefixes(too_wide).is_empty(), "{too_wide}");
    }
}
