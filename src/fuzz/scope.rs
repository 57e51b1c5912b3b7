//! A scope or trust subject reads back as itself, and a host covers only what it names.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use vouchsafe_policy::{Host, Scope, Subject};

fn round_trip<T: FromStr + Display + Debug + PartialEq>(text: &str) -> Option<T> {
    let value: T = text.parse().ok()?;
    assert_eq!(value.to_string().parse().ok().as_ref(), Some(&value));
    Some(value)
}

pub fn check(input: &[u8]) {
    let text = &*String::from_utf8_lossy(input);
    round_trip::<Subject>(text);
    for kind in ["", "read:", "net:", "listen:", "env:"] {
        if let Some(path) =
            round_trip::<Scope>(&format!("{kind}{text}")).as_ref().and_then(Scope::path)
        {
            assert!(path.is_absolute());
            assert!(path.as_str().split('/').all(|name| name != "." && name != ".."));
        }
    }

    let Some(host) = round_trip::<Host>(text) else { return };
    assert!(host.covers(&host));
    assert_eq!(text.to_ascii_uppercase().parse().as_ref(), Ok(&host));
    // Worked out on labels, where the code under test compares suffixes.
    let written = host.to_string();
    let labels: Vec<_> = written.split(':').next().unwrap().split('.').collect();
    let covered_by = |grant: &str| grant.parse::<Host>().unwrap().covers(&host);
    assert_eq!(covered_by("a.b"), labels == ["a", "b"]);
    assert_eq!(covered_by("*.b"), labels.len() > 1 && labels.ends_with(&["b"]));
    assert_eq!(covered_by("b:1"), written == "b:1");
}
