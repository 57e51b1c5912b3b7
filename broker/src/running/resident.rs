//! An extension's program that stays beside the session.

use std::sync::{Arc, Mutex, OnceLock};

use super::control::Control;

pub(crate) struct Stay {
    pub control: Arc<Control>,
    pub origin: String,
    pub shows_secret: bool,
    pub errors: Mutex<Vec<u8>>,
    pub ended: OnceLock<String>,
}
