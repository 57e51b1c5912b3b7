//! Markdown that starts with YAML between two `---` lines, as skills and agent definitions do.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

const MAX_FRONT: usize = 64 << 10;

/// The fields, whose keys may be in any letter case, and the text beneath them.
pub(super) fn parse<T: DeserializeOwned>(text: &str) -> Result<(T, &str), String> {
    let is_fence = |line: &&str| line.trim_end() == "---";
    let text = text.trim_start();
    let mut lines = text.split_inclusive('\n');
    let opening = lines.next().filter(is_fence).ok_or("it must start with a `---` line")?.len();
    let length: usize = lines.take_while(|line| !is_fence(line)).map(str::len).sum();
    let (front, rest) = text[opening..].split_at(length);
    if rest.is_empty() {
        return Err("its fields must end with a second `---` line".to_owned());
    }
    if front.len() > MAX_FRONT {
        return Err(format!("its fields take more than {} KiB", MAX_FRONT >> 10));
    }
    let yaml = |text: &str| serde_saphyr::from_str::<Map<String, Value>>(text);
    let fields = yaml(front).or_else(|error| yaml(&with_description_quoted(front)).or(Err(error)));
    let fields = fields.map_err(|error| {
        let error = error.to_string();
        format!("its fields are not YAML: {}", error.lines().next().unwrap_or_default())
    })?;
    let fields = fields.into_iter().map(|(key, value)| (key.to_lowercase(), value)).collect();
    let fields = serde_json::from_value(Value::Object(fields)).map_err(|it| it.to_string())?;
    Ok((fields, rest.split_once('\n').map_or("", |(_, body)| body.trim())))
}

/// Other agents write a description with `: ` in it and no quotes, which YAML does not allow.
fn with_description_quoted(front: &str) -> String {
    let quoted = |line: &str| match line.split_once(": ") {
        Some((key, words))
            if key.eq_ignore_ascii_case("description")
                && words.trim().starts_with(char::is_alphanumeric) =>
        {
            format!("{key}: {}\n", Value::from(words.trim()))
        }
        _ => line.to_owned(),
    };
    front.split_inclusive('\n').map(quoted).collect()
}
