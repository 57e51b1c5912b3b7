//! A built-in tool's parameters: the schema that the model is given, and how its arguments are read.

use serde_json::{Map, Value, json};

/// Name, kind and description. A name that ends in `?` is optional.
pub type Parameter = (&'static str, Kind, &'static str);

#[derive(Clone, Copy)]
pub enum Kind {
    Text,
    Integer,
    Boolean,
    OneOf(&'static [&'static str]),
    Texts,
    Objects(&'static [Parameter]),
}

pub fn schema(parameters: &[Parameter]) -> Value {
    let property = |(name, kind, description): &Parameter| {
        let mut schema = match kind {
            Kind::Text => json!({"type": "string"}),
            Kind::Integer => json!({"type": "integer"}),
            Kind::Boolean => json!({"type": "boolean"}),
            Kind::OneOf(words) => json!({"type": "string", "enum": words}),
            Kind::Texts => json!({"type": "array", "items": {"type": "string"}}),
            Kind::Objects(fields) => json!({"type": "array", "items": schema(fields)}),
        };
        if !description.is_empty() {
            schema["description"] = json!(description);
        }
        (name.trim_end_matches('?').to_owned(), schema)
    };
    let required = parameters.iter().map(|(name, ..)| *name).filter(|name| !name.ends_with('?'));
    json!({
        "type": "object",
        "properties": parameters.iter().map(property).collect::<Map<_, _>>(),
        "required": required.collect::<Vec<_>>(),
    })
}

/// Takes the quotes off each number, boolean or list that a model sent as text, and says whether
/// there was one. Whatever has no one meaning is left for the tool to refuse.
pub fn unquote(parameters: &[Parameter], arguments: &mut Value) -> bool {
    let mut has_changed = false;
    for (name, kind, _) in parameters {
        let Some(value) = arguments.get_mut(name.trim_end_matches('?')) else { continue };
        if let Some(meant) = value.as_str().and_then(|text| unquoted(*kind, text.trim())) {
            *value = meant;
            has_changed = true;
        }
        if let (Kind::Objects(fields), Value::Array(items)) = (kind, value) {
            for item in items {
                has_changed |= unquote(fields, item);
            }
        }
    }
    has_changed
}

fn unquoted(kind: Kind, text: &str) -> Option<Value> {
    match kind {
        Kind::Integer => text.parse::<u64>().ok().map(Value::from),
        Kind::Boolean => text.to_lowercase().parse::<bool>().ok().map(Value::from),
        Kind::Texts | Kind::Objects(_) => serde_json::from_str(text).ok().map(Value::Array),
        Kind::Text | Kind::OneOf(_) => None,
    }
}
