//! What each fuzz target holds true of any input. The tests replay `fuzz/seeds/` through the same
//! functions. Those that need a module's private parts live in that module.

mod bundle;
mod escaping;
mod journal;
mod policy;
mod scope;
mod shell;
mod slash;

use vouchsafe_policy::{AbsPath, Ground};

pub use self::bundle::check as bundle;
pub use self::escaping::check as escaping;
pub use self::journal::check as journal;
pub use self::policy::check as policy;
pub use self::scope::check as scope;
pub use self::shell::check as shell;
pub use self::slash::check as slash;
pub use crate::daemon::fuzz::check as frames;
pub use crate::provider::fuzz::check as streams;
#[cfg(feature = "fuzzing")]
pub use vouchsafe_broker::egress::fuzz::check as proxy;
#[cfg(feature = "fuzzing")]
pub use vouchsafe_broker::fuzz::credentials;

fn ground() -> Ground {
    let [workspace, home, own] = ["/w", "/h", "/h/own"].map(|it| AbsPath::new(it).unwrap());
    Ground { workspace, home, own_directories: vec![own] }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    macro_rules! replay {
        ($($target:ident)*) => {$(
            #[test]
            fn $target() {
                seeds(stringify!($target)).iter().for_each(|seed| super::$target(seed));
            }
        )*};
    }

    #[expect(clippy::disallowed_methods, reason = "reads the seeds")]
    fn seeds(target: &str) -> Vec<Vec<u8>> {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/seeds").join(target);
        let files = fs::read_dir(folder).unwrap().map(|it| fs::read(it.unwrap().path()).unwrap());
        let seeds: Vec<_> = files.collect();
        assert!(!seeds.is_empty());
        seeds
    }

    replay!(journal bundle policy scope shell streams slash frames escaping);
}
