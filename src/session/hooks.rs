//! The hooks that a launch would have.

use std::sync::Arc;

use super::program::in_rehearsal;
use super::{Launch, SessionError};
use crate::extensions::hooks::Summary;
use crate::extensions::{Extensions, Loaded};

pub fn list_hooks(launch: &Launch) -> Result<Loaded<Summary>, SessionError> {
    let extensions = Extensions::new(&launch.dirs, &launch.workspace);
    in_rehearsal(launch, None, &(Arc::new(drop) as _), |broker| {
        extensions.refresh(broker)?;
        Ok(extensions.hooks.report(broker))
    })
}
