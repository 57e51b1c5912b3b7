//! Replaces quoted text in one file, all of it or none.

mod misfit;
mod splice;

use serde::Deserialize;

use self::splice::Edit;
use super::parameters::Kind;
use super::{Call, Category, Definition, Means, Order, Outcome, Refusal, Tool, parse};

const MAX_EDITS: usize = 200;

pub const TOOL: Definition = Definition {
    name: "edit_file",
    description: "Replace exact text in a file. It must match once, unless replace_all is set.",
    parameters: &[
        ("path", Kind::Text, "The file"),
        ("old_string?", Kind::Text, "Text as it is in the file, without line numbers"),
        ("new_string?", Kind::Text, "Its replacement"),
        ("replace_all?", Kind::Boolean, "Replace every match"),
        (
            "edits?",
            Kind::Objects(&[
                ("old_string", Kind::Text, ""),
                ("new_string", Kind::Text, ""),
                ("replace_all?", Kind::Boolean, ""),
            ]),
            "Several, in place of one. They apply in order, all or none",
        ),
    ],
    category: Category::Write,
    order: Order::InTurn,
    parse: parse::<EditFile>,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct EditFile {
    path: String,
    old_string: Option<String>,
    new_string: Option<String>,
    replace_all: Option<bool>,
    edits: Option<Vec<Edit>>,
}

impl Tool for EditFile {
    fn summary(&self) -> String {
        self.path.clone()
    }

    fn run(self: Box<Self>, call: &Call<'_>, _: Means<'_>) -> Outcome {
        let path = self.path.clone();
        let edits = self.into_edits().map_err(Refusal::Invalid)?;
        match call.edit(&path, |file| apply(&edits, file))? {
            Ok(permit) => Ok(permit.write()?.map(Ok)),
            Err(misfit) => Ok(misfit.map(Err)),
        }
    }
}

impl EditFile {
    fn into_edits(self) -> Result<Vec<Edit>, String> {
        let Self { old_string, new_string, replace_all, edits, .. } = self;
        // Some models fill in every parameter, with an empty value for those that they do not mean.
        let is_blank = |text: &Option<String>| text.as_deref().is_none_or(str::is_empty);
        let is_only_a_list = is_blank(&old_string) && is_blank(&new_string);
        let edits = match (edits.filter(|it| !it.is_empty()), old_string, new_string) {
            (Some(edits), ..) if is_only_a_list && replace_all != Some(true) => edits,
            (None, Some(old_string), Some(new_string)) => {
                vec![Edit { old_string, new_string, replace_all }]
            }
            _ => return Err("Give either old_string and new_string, or edits.".to_owned()),
        };
        if edits.len() > MAX_EDITS {
            return Err(format!("A call takes {MAX_EDITS} edits at most."));
        }
        if edits.iter().any(|it| it.old_string.is_empty() || it.old_string == it.new_string) {
            return Err("old_string must not be empty or the same as new_string.".to_owned());
        }
        Ok(edits)
    }
}

fn apply(edits: &[Edit], file: &[u8]) -> Result<Vec<u8>, String> {
    let mut file = file.to_vec();
    for (number, edit) in (1..).zip(edits) {
        file = edit.splice(&file).map_err(|why| match (edits.len(), number) {
            (1, _) => why,
            (all, 1) => format!("No edit was made. Edit 1 of {all}: {why}"),
            (all, _) => {
                format!("No edit was made. Edit {number} of {all}, after the others: {why}")
            }
        })?;
    }
    Ok(file)
}
