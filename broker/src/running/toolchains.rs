//! The search for the person's toolchains.

use std::sync::{Arc, LazyLock};

use vouchsafe_common::env::Env;
use vouchsafe_policy::Ground;
use vouchsafe_sandbox::Toolchains;

type Discovery = LazyLock<Toolchains, Box<dyn FnOnce() -> Toolchains + Send>>;

/// The toolchains, which are looked for while the session's first records go to disk.
pub(crate) struct ToolchainSearch(Arc<Discovery>);

impl ToolchainSearch {
    pub fn get(&self) -> &Toolchains {
        &self.0
    }

    pub fn start(env: Env, ground: Ground) -> Self {
        let discovery: Arc<Discovery> = Arc::new(LazyLock::new(Box::new(move || {
            let own: Vec<_> = ground.own_directories.iter().map(|it| it.to_path_buf()).collect();
            Toolchains::discover(&env.0, &ground.home, &own)
        })));
        let ahead = Arc::clone(&discovery);
        // With no thread to spare, the first command does it.
        let _ = std::thread::Builder::new().spawn(move || _ = LazyLock::force(&ahead));
        Self(discovery)
    }
}
