use super::{App, Done};
use crate::views::Skills;

impl App {
    pub(super) fn skills(&mut self) -> Done {
        self.show(&Skills(self.session.extensions()?.skills))
    }
}
