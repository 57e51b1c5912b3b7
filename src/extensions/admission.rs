//! Starts an extension's program, unless it is a plugin's whose copy has been altered.

use std::sync::{LazyLock, Mutex};

use vouchsafe_broker::{Admitted, Broker, ExtensionProcess, Origin, Permit, Refusal};
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::sync::lock;

use crate::config::plugins::Stamps;

/// A copy is named by its digest, so all sessions can share what is known of it.
static STAMPS: LazyLock<Mutex<Stamps>> = LazyLock::new(Mutex::default);

pub(super) fn admit<'a>(
    broker: &'a Broker,
    process: &ExtensionProcess,
    cancel: &'a Cancel,
) -> Result<Permit<Admitted<'a>>, Refusal> {
    if let (Origin::Plugin(name), Some((copy, _))) = (&process.origin, &process.directory) {
        let checked = lock(&STAMPS).check(copy);
        checked.map_err(|why| Refusal::denied(format!("Not run: plugin {name}: {why}.")))?;
    }
    broker.process(process, cancel)
}
