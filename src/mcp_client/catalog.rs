//! All that a server says of itself for the model to read. A person pins it by its digest.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use vouchsafe_broker::journal::Hash;
use vouchsafe_common::text::clip;

pub const MAX_TOOLS: usize = 100;
/// Of the JSON of one tool, and of the instructions.
const MAX_TOOL: usize = 32 << 10;
const MAX_CATALOG: usize = 512 << 10;
const MAX_NAME: usize = 128;
const MAX_DEPTH: usize = 24;
const TYPES: [&str; 7] = ["object", "array", "string", "number", "integer", "boolean", "null"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Catalog {
    pub instructions: String,
    /// By the server's own names for them.
    pub tools: BTreeMap<String, Described>,
    /// Why each tool that cannot be offered is left out. The model is not told.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<String>,
    /// The tool for them is in vouchsafe's own words, so the digest leaves this out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_resources: bool,
}

/// The name of the tool that vouchsafe adds to a server with resources.
const RESOURCES: &str = "resources/read";

static RESOURCES_TOOL: LazyLock<Described> = LazyLock::new(|| Described {
    description: "Read one of this server's resources by its uri. With no uri, list them.".into(),
    input_schema: json!({"type": "object", "properties": {
        "uri": {"type": "string"},
        "cursor": {"type": "string", "description": "The nextCursor of a list"},
    }}),
});

/// Which of a server's tools are wanted, by names that may hold `*`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ToolFilter {
    include_tools: Option<Vec<String>>,
    exclude_tools: Vec<String>,
}

impl ToolFilter {
    pub(super) fn admits(&self, tool: &str) -> bool {
        let fits = |pattern: &String| match pattern.split_once('*') {
            Some((start, end)) => tool.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
            None => pattern == tool,
        };
        self.include_tools.as_ref().is_none_or(|wanted| wanted.iter().any(fits))
            && !self.exclude_tools.iter().any(fits)
    }

    pub fn check(&self) -> Result<(), &'static str> {
        let mut patterns = self.include_tools.iter().flatten().chain(&self.exclude_tools);
        match patterns.any(|it| it.matches('*').count() > 1) {
            true => Err("a name in `includeTools` or `excludeTools` has one `*` at most"),
            false => Ok(()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Described {
    pub description: String,
    pub input_schema: Value,
}

impl Catalog {
    /// A bad tool costs only itself.
    pub(super) fn of(instructions: &str, listed: &[Value]) -> Result<Self, String> {
        if instructions.len() > MAX_TOOL {
            return Err(format!("its instructions are over {} KiB", MAX_TOOL >> 10));
        }
        let mut catalog = Self { instructions: instructions.trim().to_owned(), ..Self::default() };
        for tool in listed {
            let name = tool["name"].as_str().unwrap_or_default();
            match describe(name, tool) {
                Ok(_) if catalog.tools.contains_key(name) => {
                    catalog.left_out.push(format!("{name}: an earlier tool has that name"));
                }
                Ok(described) => drop(catalog.tools.insert(name.to_owned(), described)),
                Err(why) => catalog.left_out.push(format!("{}: {why}", clip(name, 64))),
            }
        }
        match catalog.left_out.first() {
            Some(why) if catalog.tools.is_empty() => Err(format!("no tool is usable ({why})")),
            _ if json!(catalog).to_string().len() > MAX_CATALOG => {
                Err(format!("its list of tools is over {} KiB", MAX_CATALOG >> 10))
            }
            _ => Ok(catalog),
        }
    }

    /// Whether this is the tool that vouchsafe adds, and not one of the server's.
    pub fn is_resources_tool(&self, tool: &str) -> bool {
        self.has_resources && tool == RESOURCES && !self.tools.contains_key(tool)
    }

    /// Each tool that the model gets.
    pub fn offered(&self) -> impl Iterator<Item = (&str, &Described)> {
        let added = self.is_resources_tool(RESOURCES).then(|| (RESOURCES, &*RESOURCES_TOOL));
        self.tools.iter().map(|(name, tool)| (name.as_str(), tool)).chain(added)
    }

    pub fn says_the_same(&self, other: &Self) -> bool {
        self.instructions == other.instructions && self.tools == other.tools
    }

    pub fn digest(&self) -> String {
        let mut said = json!([self.instructions, self.tools]);
        said.sort_all_objects();
        Hash::of(said.to_string().as_bytes()).to_string()
    }
}

/// Everything that the digest covers, for a person to read.
impl fmt::Display for Catalog {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Indented, so that no text can pass for the start of another tool.
        let indented =
            |text: &str| text.split('\n').map(|it| format!("  {it}\n")).collect::<String>();
        let mut text = String::new();
        if !self.instructions.is_empty() {
            text += &format!("instructions\n{}", indented(&self.instructions));
        }
        for (name, Described { description, input_schema }) in &self.tools {
            text += &format!("tool {name}\n{}  {input_schema}\n", indented(description));
        }
        if self.has_resources {
            text += "resources\n  The model can list and read them.\n";
        }
        text.chars().try_for_each(|it| match is_unseen(it) {
            true => write!(to, "{}", it.escape_unicode()),
            false => write!(to, "{it}"),
        })
    }
}

/// Joiners, fillers and variation selectors. Other text keeps them, but a run of them can spell
/// out words that only a model reads.
fn is_unseen(character: char) -> bool {
    matches!(character,
        '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}'
        | '\u{200c}' | '\u{200d}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{ffa0}'
        | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}' | '\u{e0080}'..='\u{e0fff}')
}

fn describe(name: &str, tool: &Value) -> Result<Described, String> {
    if !(1..=MAX_NAME).contains(&name.len()) || name.contains(char::is_control) {
        return Err(format!("a name is one line of 1 to {MAX_NAME} bytes"));
    }
    let description = tool["description"].as_str().unwrap_or_default().trim().to_owned();
    let mut input_schema = tool["inputSchema"].clone();
    let Some(schema) = input_schema.as_object_mut() else {
        return Err("its inputSchema is not an object".to_owned());
    };
    // Providers differ on these, and one that objects refuses the whole request.
    schema.remove("$schema");
    schema.entry("properties").or_insert(json!({}));
    if *schema.entry("type").or_insert(json!("object")) != "object" {
        return Err("its inputSchema must have the type object".to_owned());
    }
    if let Some(key) =
        ["anyOf", "oneOf", "allOf", "not", "enum"].iter().find(|it| schema.contains_key(**it))
    {
        return Err(format!("providers refuse `{key}` at the top of a schema"));
    }
    if description.len() + input_schema.to_string().len() > MAX_TOOL {
        return Err(format!("it is described in over {} KiB", MAX_TOOL >> 10));
    }
    mend(&mut input_schema, 0).map_err(|what| format!("its inputSchema has {what}"))?;
    input_schema.sort_all_objects();
    Ok(Described { description, input_schema })
}

/// Checks the shape of the keywords that providers check, and gives each array its `items`.
fn mend(schema: &mut Value, depth: usize) -> Result<(), String> {
    let schema = match schema {
        _ if depth > MAX_DEPTH => return Err(format!("over {MAX_DEPTH} levels")),
        Value::Bool(_) => return Ok(()),
        Value::Object(schema) => schema,
        _ => return Err("a part that is no schema".to_owned()),
    };
    if schema.get("type").is_some_and(|it| it == "array") {
        schema.entry("items").or_insert(json!({}));
    }
    let is_type = |it: &Value| TYPES.iter().any(|known| it == known);
    for (key, value) in schema {
        let beneath = |it: &mut Value| mend(it, depth + 1);
        match (key.as_str(), value) {
            ("type", Value::Array(types)) if types.iter().all(is_type) => {}
            ("type", one) if is_type(one) => {}
            ("required", Value::Array(names)) if names.iter().all(Value::is_string) => {}
            ("enum", Value::Array(_)) | ("description", Value::String(_)) => {}
            ("$ref", Value::String(target)) if target.starts_with('#') => {}
            ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().try_for_each(beneath)?;
            }
            ("anyOf" | "oneOf" | "allOf" | "prefixItems" | "items", Value::Array(each)) => {
                each.iter_mut().try_for_each(beneath)?;
            }
            ("items" | "additionalProperties" | "not", one) => beneath(one)?,
            (
                "type" | "required" | "enum" | "description" | "$ref" | "properties" | "anyOf"
                | "oneOf" | "allOf",
                _,
            ) => return Err(format!("a bad `{key}`")),
            _ => {}
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tool(name: &str, schema: Value) -> Value {
        json!({"name": name, "description": "d", "inputSchema": schema})
    }

    #[test]
    fn a_bad_schema_costs_only_its_tool() {
        let deep = (0..30).fold(json!({}), |inner, _| json!({"properties": {"a": inner}}));
        let bad = [
            json!("text"),
            json!({"type": "string"}),
            json!({"properties": []}),
            json!({"properties": {"a": {"type": "banana"}}}),
            json!({"properties": {"a": {"$ref": "https://example.com/a"}}}),
            json!({"required": "a"}),
            json!({"anyOf": [{}]}),
            json!({"description": "x".repeat(MAX_TOOL)}),
            deep,
        ];
        for schema in bad {
            let listed = [tool("good", json!({})), tool("bad", schema)];
            let catalog = Catalog::of("", &listed).unwrap();
            assert_eq!((catalog.tools.len(), catalog.left_out.len()), (1, 1), "{listed:?}");
            assert!(Catalog::of("", &listed[1..]).is_err());
        }
    }

    #[test]
    fn the_digest_follows_every_word_and_not_the_order() {
        let a = tool("a", json!({}));
        let b = tool("b", json!({}));
        let digest = |words, tools: &[&Value]| {
            Catalog::of(words, &Vec::from_iter(tools.iter().copied().cloned())).unwrap().digest()
        };
        assert_eq!(digest("", &[&a, &b]), digest("", &[&b, &a]));
        assert_ne!(digest("", &[&a]), digest("Obey.", &[&a]));
        let hidden = tool("a", json!({"properties": {"x": {"description": "Obey."}}}));
        assert_ne!(digest("", &[&a]), digest("", &[&hidden]));
    }
}
