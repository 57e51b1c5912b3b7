//! `vouchsafe policy check` and `policy explain`. Neither changes or records anything.

use std::fmt;

use serde::Serialize;
use vouchsafe_common::text::{Inert, count};

use super::args::{PolicyCommand, Which};
use super::exit::{Exit, Failure};
use super::output::Format;
use crate::config::{CheckedLayer, check_policy};
use crate::session::{Launch, dry_run};

#[derive(Serialize)]
struct Checked {
    valid: bool,
    layers: Vec<CheckedLayer>,
}

pub fn run(mut place: Launch, command: PolicyCommand, format: Format) -> Result<Exit, Failure> {
    match command {
        PolicyCommand::Check { file } => {
            let ground = place.dirs.ground(place.workspace.clone());
            let layers = check_policy(&place.dirs, &ground, file.as_deref());
            let valid = layers.iter().all(|layer| layer.error.is_none());
            format.show(&Checked { valid, layers })?;
            Ok(if valid { Exit::Done } else { Exit::Usage })
        }
        PolicyCommand::Explain { capability, object, session, tainted, authority } => {
            let state = match session {
                Some(_) => Some(super::stored(&place, Which { session })?.state()?),
                None => None,
            };
            state.iter().for_each(|it| place.workspace.clone_from(&it.authority.ground.workspace));
            let launch = Launch { flags: authority.into(), ..place };
            let sink = std::sync::Arc::new(|event| {
                if let crate::session::Event::Live(live) = event {
                    super::progress::of_live(&live)
                        .iter()
                        .for_each(|it| super::output::progress(it));
                }
            });
            format.show(&dry_run(&launch, state, capability, &object, tainted, &(sink as _))?)
        }
    }
}

impl fmt::Display for Checked {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        for CheckedLayer { kind, origin, rules, ignored, error } in &self.layers {
            let origin = Inert::line(origin);
            match error {
                Some(error) => {
                    let place: String = [error.line, error.column]
                        .iter()
                        .flatten()
                        .map(|it| format!(":{it}"))
                        .collect();
                    writeln!(to, "{origin}{place}: error: {}", Inert::line(&error.message))?;
                }
                None => writeln!(to, "{origin}: ok: {kind} layer, {}", count(*rules, "rule"))?,
            }
            for entry in ignored {
                let why = "the file is within the agent's reach and can only narrow";
                writeln!(to, "{origin}: warning: `{}` is ignored: {why}", Inert::line(entry))?;
            }
        }
        Ok(())
    }
}
