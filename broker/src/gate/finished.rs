//! How a command ended.

use std::collections::BTreeSet;

use vouchsafe_policy::BuiltIn;

use crate::colour::without_colour;
use crate::labelled::Labelled;
use crate::running::limit::Limit;

#[derive(Debug, Default)]
pub struct Finished {
    /// As a shell reports it: 127 for a missing program, 128 plus the number of a fatal signal.
    pub exit_code: i32,
    pub output: Vec<u8>,
    /// Why vouchsafe stopped it, if it did.
    pub limit: Option<Limit>,
    /// What was kept from it or from taking effect, and anything that went wrong around it.
    pub notes: Vec<String>,
    /// The built-in rules that those notes name.
    pub rules: BTreeSet<BuiltIn>,
    /// A change that it made did not take effect, which it may not have noticed.
    pub was_refused: bool,
}

impl Finished {
    /// For the model: `Ok` if it succeeded.
    pub fn report(&self) -> Result<String, String> {
        let mut text = String::from_utf8_lossy(&without_colour(&self.output)).into_owned();
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        for note in &self.notes {
            text += &format!("[{note}]\n");
        }
        match &self.limit {
            Some(limit) => Err(format!("{text}[Stopped: {limit}]")),
            None if self.exit_code == 0 && self.was_refused => {
                Err(format!("{text}[Exit code 0, but not all of its changes were made]"))
            }
            None if self.exit_code == 0 => Ok(format!("{text}[Exit code 0]")),
            None => Err(format!("{text}[Exit code {}]", self.exit_code)),
        }
    }
}

impl Finished {
    /// How it ended, in words that it could not choose.
    pub(crate) fn plainly(&self) -> String {
        let end = match &self.limit {
            Some(Limit::Stopped(_) | Limit::Ended(_)) => "Stopped.".to_owned(),
            Some(limit) => format!("Stopped: {limit}."),
            None => format!("Exit code {}.", self.exit_code),
        };
        end + &applied(self.rules.iter().copied())
    }
}

impl Labelled<Finished> {
    pub fn reported(mut self) -> Labelled<Result<String, String>> {
        self.evidence.sealing.told = Some(self.value.plainly());
        self.standing_for(|it| it.output.clone()).map(|it| it.report())
    }
}

/// Names the rules that a model is told of beside a reference. Untrusted words can choose among
/// these, and no more.
pub(crate) fn applied(rules: impl IntoIterator<Item = BuiltIn> + Clone) -> String {
    use BuiltIn::*;
    const TOLD: [BuiltIn; 14] = [
        Network, LocalAddress, SecretEgress, SecretFile, ProtectedPath, OutsideReach,
        ConfinedCommand, WriteInReach, PlanMode, OwnFiles, KernelInterface, Taint, UntrustedInput,
        Hook,
    ];
    let named = TOLD.iter().filter(|rule| rules.clone().into_iter().any(|it| it == **rule));
    named.map(|rule| format!(" Rule `{rule}` applied.")).collect()
}
