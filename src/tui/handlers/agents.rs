//! `/agents` and `/workflows`.

use super::{App, Done};
use crate::views::{Agents, Stored, Workflows};

impl App {
    pub(super) fn agents(&mut self) -> Done {
        let on_disk = self.session.extensions()?.agents;
        self.show(&Agents::of(&self.state, on_disk, &self.session.masker))
    }

    pub(super) fn workflows(&mut self) -> Done {
        self.show(&Workflows::of(&Stored::read(&self.launch.dirs.store(), &self.session.id)?)?)
    }
}
