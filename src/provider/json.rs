//! Checks JSON without keeping it. Every request checks the arguments of every earlier call.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};

pub(super) fn is_object(text: &str) -> bool {
    text.trim_start().starts_with('{') && serde_json::from_str::<Checked>(text).is_ok()
}

/// Unlike `IgnoredAny`, it refuses half a surrogate pair and a number out of range, as servers do.
struct Checked;

impl<'de> Deserialize<'de> for Checked {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Self)
    }
}

macro_rules! accept {
    ($($visit:ident($($kind:ty)?))*) => {
        $(fn $visit<E>(self $(, _: $kind)?) -> Result<Self, E> { Ok(self) })*
    };
}

impl<'de> Visitor<'de> for Checked {
    type Value = Self;

    fn expecting(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        to.write_str("JSON")
    }

    accept! { visit_unit() visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_f64(f64) visit_str(&str) }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self, A::Error> {
        while items.next_element::<Self>()?.is_some() {}
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self, A::Error> {
        while fields.next_entry::<Self, Self>()?.is_some() {}
        Ok(self)
    }
}

#[test]
fn an_object_is_whatever_reads_as_one() {
    let deep = format!("{{\"a\":{}{}}}", "[".repeat(200), "]".repeat(200));
    let objects = ["{}", " {\"a\": [null, true, -1, 2, 0.5, \"\\n\", {\"b\": {}}]}\n"];
    let others = ["", "[]", "1", "{", "{} {}", r#"{"a":"\ud800"}"#, r#"{"a":1e999}"#, &deep];
    for text in objects.into_iter().chain(others) {
        assert_eq!(is_object(text), objects.contains(&text), "{text}");
        assert_eq!(is_object(text), serde_json::from_str::<serde_json::Map<_, _>>(text).is_ok());
    }
}
