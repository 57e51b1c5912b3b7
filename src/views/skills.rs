//! `/skills`: what the model is offered, and what is left out.

use std::fmt;

use super::{left_out, row};
use crate::extensions::Loaded;
use crate::extensions::skills::Summary;

pub struct Skills(pub Loaded<Summary>);

impl fmt::Display for Skills {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Loaded { items, problems } = &self.0;
        if items.is_empty() {
            writeln!(
                to,
                "No skills. One goes in skills/NAME/SKILL.md, beside your config.toml or in a \
                 trusted project's .vouchsafe/."
            )?;
        }
        for Summary { name, description, origin, path } in items {
            row(to, name, [description.clone(), format!("{origin}, {path}")])?;
        }
        left_out(to, problems)
    }
}
