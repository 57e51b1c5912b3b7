//! `--output-schema`. The answer is checked here and not by the provider, so it holds with any model.

use std::path::Path;

use jsonschema::Validator;
use serde_json::Value;
use vouchsafe_common::own_files::read_text;
use vouchsafe_common::text::{Inert, clip, some_of, without_bom};

use crate::config::UsageError;

pub struct Schema {
    json: Value,
    validator: Validator,
}

impl Schema {
    /// A reference to another file or to a URL is an error: nothing is fetched.
    #[expect(clippy::disallowed_methods, reason = "reads the file that a flag names")]
    pub fn read(path: &Path) -> Result<Self, UsageError> {
        let unusable = |why: &dyn std::fmt::Display| {
            UsageError(format!("--output-schema: {}: {why}", path.display()))
        };
        let text = read_text(path)?.ok_or_else(|| unusable(&"there is no such file"))?;
        let json = serde_json::from_str(without_bom(&text)).map_err(|error| unusable(&error))?;
        let options = jsonschema::options().should_validate_formats(true);
        let validator = options.build(&json).map_err(|error| unusable(&error))?;
        Ok(Self { json, validator })
    }

    pub fn prompt(&self, task: &str) -> String {
        format!(
            "{task}\n\nA program reads your last reply. Make it one JSON value and nothing else, \
             which fits this JSON Schema:\n{}",
            self.json
        )
    }

    pub fn correction(faults: &str) -> String {
        format!("That reply does not fit the schema: {faults}. Reply again, with only the JSON.")
    }

    /// The answer as one line of JSON, or what is wrong with it.
    pub fn fit(&self, answer: &str) -> Result<String, String> {
        let json: Value = serde_json::from_str(unfenced(answer.trim()))
            .map_err(|error| format!("it is not JSON ({error})"))?;
        let faults = self.validator.iter_errors(&json).map(|fault| {
            let said = clip(&format!("at \"{}\": {fault}", fault.instance_path()), 300);
            Inert::line(&said).to_string()
        });
        some_of(faults).map_or_else(|| Ok(json.to_string()), Err)
    }
}

/// Many models put JSON in a Markdown fence, whatever they are told.
fn unfenced(answer: &str) -> &str {
    let inner = || answer.strip_prefix("```")?.split_once('\n')?.1.strip_suffix("```");
    inner().unwrap_or(answer)
}
