//! No text hides a denied command or smuggles one past an allow rule. Nothing is ever run.

use std::sync::LazyLock;

use vouchsafe_policy::{CommandFacts, Layer, LayerKind, Policy, Script};

static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    let text = "deny = ['command:git push']\nallow = ['command:a *']";
    Policy { layers: vec![Layer::parse(text, LayerKind::User, "", &super::ground()).unwrap()] }
});

fn facts(text: &str) -> CommandFacts {
    CommandFacts::classify(&Script::parse(text), &POLICY, None)
}

pub fn check(input: &[u8]) {
    let text = &*String::from_utf8_lossy(input);
    // The shell runs a first line whatever follows it.
    let denied = facts(&format!("git push\n{text}"));
    assert!(!denied.matches.is_empty() && denied.allowed_by.is_empty());

    // Quoted, any text is one argument.
    let quoted = facts(&format!("a '{}'", text.replace('\'', r"'\''")));
    assert!(quoted.matches.is_empty() || quoted.allowed_by.is_empty());

    // With no quote, escape or comment, each of these characters means what it seems to.
    if !facts(&format!("a {text}")).allowed_by.is_empty() && !text.contains(['\'', '"', '\\', '#'])
    {
        assert!(!text.contains(['$', '`', '(', ')', '*']));
        let mut commands = text.split([';', '|', '\n']).skip(1);
        assert!(commands.all(|it| it.trim().is_empty() || it.contains(['a', '<', '>', '&'])));
    }
}
