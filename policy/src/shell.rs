//! Reads a command line as far as can be done without running it. The result only saves or adds a
//! prompt: the kernel confines a command whatever its text says.

use brush_parser::{Token, TokenizerOptions, uncached_tokenize_str, unquote_str};

use crate::scope::is_variable;

/// Past these the text is split roughly instead of tokenised, which keeps recursion shallow.
const MAX_SUBSTITUTIONS: usize = 64;
const MAX_NESTING: usize = 4;

const SUBSTITUTIONS: &[&str] = &["$(", "${", "$["];
const KEYWORDS: &[&str] =
    &["!", "{", "}", "if", "then", "else", "elif", "fi", "while", "until", "do", "done", "coproc"];
const SHELLS: &[&str] = &["sh", "bash", "dash", "zsh", "ksh"];
/// Programs that run the rest of their arguments.
const WRAPPERS: &[&str] = &[
    "sudo", "doas", "env", "nice", "ionice", "nohup", "setsid", "stdbuf", "time", "timeout",
    "xargs", "command", "builtin", "exec", "busybox", "find",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Word {
    pub text: String,
    /// The shell will expand it, so its value is not known here.
    pub dynamic: bool,
}

/// The simple commands of a command line.
#[derive(Clone, Debug, Default)]
pub struct Script {
    /// As written: each stage of each pipeline.
    pub(crate) stages: Vec<Vec<Word>>,
    /// What those stages run in turn, through wrappers, nested shells and substitutions.
    pub(crate) inner: Vec<Vec<Word>>,
    /// Files that output is redirected to.
    pub(crate) outputs: Vec<String>,
    /// Files that input is redirected from.
    inputs: Vec<String>,
    /// It holds more than literal words joined by `|`, `&&`, `||` and `;`.
    pub(crate) complex: bool,
    /// It may run commands that `stages` and `inner` do not show.
    pub(crate) obscure: bool,
}

impl Script {
    pub fn parse(text: &str) -> Self {
        let mut script = Self::default();
        script.stages = script.read(text, 0);
        script
    }

    pub fn from_arguments(arguments: &[String]) -> Self {
        let words = arguments.iter().map(|text| Word { text: text.clone(), dynamic: false });
        let mut script = Self { stages: vec![words.collect()], ..Self::default() };
        script.unwrap(&script.stages[0].clone(), 0);
        script
    }

    /// Every command that could be made out, as its words.
    pub fn commands(&self) -> impl Iterator<Item = Vec<&str>> {
        self.all().map(|words| words.iter().map(|word| word.text.as_str()).collect())
    }

    pub fn inputs(&self) -> impl Iterator<Item = &str> {
        self.inputs.iter().map(String::as_str)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Vec<Word>> {
        self.stages.iter().chain(&self.inner)
    }

    fn read(&mut self, text: &str, depth: usize) -> Vec<Vec<Word>> {
        let Some(tokens) = (depth < MAX_NESTING).then(|| tokenise(text)).flatten() else {
            self.guess(text);
            return Vec::new();
        };
        let mut stages: Vec<Vec<Word>> = vec![Vec::new()];
        let mut tokens = tokens.iter().peekable();
        while let Some(token) = tokens.next() {
            let stage = stages.len() - 1;
            match token {
                Token::Operator(operator, _) if operator.contains(['<', '>']) => {
                    // A here-document is followed by its tag, its body and its tag again.
                    let operands = if matches!(&**operator, "<<" | "<<-") { 3 } else { 1 };
                    for _ in 0..operands {
                        if let Some(operand) = tokens.next_if(|it| matches!(it, Token::Word(..))) {
                            self.redirect(operator, operand.to_str());
                        }
                    }
                }
                Token::Operator(operator, _) => {
                    self.complex |= !matches!(&**operator, "|" | "&&" | "||" | ";" | "\n");
                    stages.push(Vec::new());
                }
                Token::Word(raw, span) => {
                    let is_descriptor = raw.bytes().all(|byte| byte.is_ascii_digit())
                        && matches!(tokens.peek(), Some(Token::Operator(next, at))
                            if next.contains(['<', '>']) && at.start.index == span.end.index);
                    let word = self.word(raw);
                    let assigns = raw.split_once('=').is_some_and(|(name, _)| is_variable(name));
                    if stages[stage].is_empty() && (assigns || KEYWORDS.contains(&&**raw)) {
                        self.complex = true;
                    } else if !is_descriptor {
                        stages[stage].push(word);
                    }
                }
            }
        }
        stages.retain(|words| !words.is_empty());
        for words in &stages {
            self.unwrap(words, depth);
        }
        stages
    }

    fn redirect(&mut self, operator: &str, raw: &str) {
        if operator.starts_with("<<") {
            // The body is data, and is searched only for what the shell would run inside it.
            self.complex = true;
            self.obscure |= raw.contains("$(") || raw.contains('`');
            return;
        }
        let target = self.word(raw).text;
        let harmless = target == "/dev/null" || (operator == ">&" && matches!(&*target, "1" | "2"));
        self.complex |= !harmless;
        if operator.contains('>') {
            self.outputs.push(target);
        } else {
            self.inputs.push(target);
        }
    }

    fn word(&mut self, raw: &str) -> Word {
        let mut quote = None;
        let mut dynamic = false;
        let mut runs = false;
        let mut characters = raw.chars().peekable();
        while let Some(character) = characters.next() {
            match (quote, character) {
                (Some(open), _) if open == character => quote = None,
                (Some('\''), _) => {}
                (_, '\\') => drop(characters.next()),
                (None, '\'' | '"') => quote = Some(character),
                (_, '$' | '`') => {
                    dynamic = true;
                    runs |= character == '`' || characters.peek() == Some(&'(');
                }
                (None, '*' | '?' | '[' | '{') => dynamic |= raw.len() > 2 || character == '*',
                _ => {}
            }
        }
        if runs {
            self.guess(raw);
        }
        self.complex |= dynamic;
        Word { text: unquote_str(raw), dynamic }
    }

    /// Adds the commands that `words` runs in turn.
    fn unwrap(&mut self, words: &[Word], depth: usize) {
        // A wrapper's own options are not known here, so any of its next words may be the program.
        let starts = if WRAPPERS.contains(&program(words)) { words.len().min(16) } else { 1 };
        for start in 0..starts {
            let command = &words[start..];
            if start > 0 {
                self.inner.push(command.to_vec());
            }
            let is_flag = |word: &&Word| word.text.starts_with('-');
            let nested = match program(command) {
                "eval" => command[1..].iter().map(|word| word.text.clone() + " ").collect(),
                shell if SHELLS.contains(&shell) => {
                    let inline = command.iter().filter(is_flag).any(|it| it.text.contains('c'));
                    let operands = command[1..].iter().filter(|word| !is_flag(word));
                    // With no operand a shell runs its standard input.
                    self.obscure |= operands.clone().next().is_none();
                    operands.filter(|_| inline).map(|word| word.text.clone() + "\n").collect()
                }
                _ => String::new(),
            };
            if !nested.is_empty() {
                let stages = self.read(&nested, depth + 1);
                self.inner.extend(stages);
                break;
            }
        }
    }

    /// Splits at every shell delimiter, so that text too odd to tokenise still meets deny rules.
    fn guess(&mut self, text: &str) {
        self.complex = true;
        self.obscure = true;
        for part in text.split([';', '&', '|', '(', ')', '`', '\n']) {
            let words = part.split_whitespace().map(|raw| Word {
                text: raw.replace(['"', '\'', '\\'], ""),
                dynamic: raw.contains('$'),
            });
            let words: Vec<Word> = words.collect();
            let wrapped = WRAPPERS.iter().chain(KEYWORDS).chain(SHELLS).chain(&["eval"]);
            let starts = if wrapped.into_iter().any(|it| *it == program(&words)) { 16 } else { 1 };
            self.inner.extend((0..words.len().min(starts)).map(|start| words[start..].to_vec()));
        }
    }
}

/// `None` for text that the tokeniser refuses, or that is known to hang or crash it.
fn tokenise(text: &str) -> Option<Vec<Token>> {
    // As in `bash -c`, where `!(a)` is no pattern but runs `a`.
    let options = TokenizerOptions { enable_extended_globbing: false, ..Default::default() };
    // It never returns if the text ends on the line of an empty here-document tag, so the last
    // line is always ended. A final backslash would undo that.
    let tokens = |text: &str| uncached_tokenize_str(&format!("{text}\n"), &options).ok();
    let substitutions: usize = SUBSTITUTIONS.iter().map(|it| text.matches(it).count()).sum();
    if substitutions > MAX_SUBSTITUTIONS || text.ends_with('\\') {
        return None;
    }
    // It can panic when a substitution and a here-document overlap. A trial with each substitution
    // replaced by a NUL shows whether they all lie in bodies, which it does not look into.
    if substitutions > 0 && text.contains("<<") {
        let trial = tokens(
            &SUBSTITUTIONS.iter().fold(text.into(), |all: String, it| all.replace(it, "\0")),
        )?;
        let is_body = |at: usize| at >= 2 && matches!(trial[at - 2].to_str(), "<<" | "<<-");
        if trial.iter().enumerate().any(|(at, token)| token.to_str().contains('\0') && !is_body(at))
        {
            return None;
        }
    }
    tokens(text)
}

/// The name of the program that `words` runs, without its directory.
pub(crate) fn program(words: &[Word]) -> &str {
    words.first().and_then(|word| word.text.rsplit('/').next()).unwrap_or_default()
}
