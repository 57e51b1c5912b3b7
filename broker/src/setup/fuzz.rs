//! Whatever else a settings file holds, a token that follows it does not reach the copy.

use vouchsafe_common::env::Env;
use vouchsafe_policy::AbsPath;

use super::lines::{self, Dialect};
use super::scrub::Scrubber;
use super::tables;
use crate::dirs::Dirs;
use crate::redact::{Masker, ProviderKeys};

const TOKEN: &str = "made-up-7c41e9";

struct NoKeys;

impl ProviderKeys for NoKeys {
    fn variables(&self) -> &[String] {
        &[]
    }

    fn take_new(&self, _: &mut dyn FnMut(&str)) {}
}

pub(super) fn masker() -> Masker {
    let nowhere = AbsPath::new("/nonexistent").unwrap();
    let dirs = Dirs { home: nowhere.clone(), config: nowhere.clone(), state: nowhere };
    Masker::new(&Env(Vec::new()), &dirs, NoKeys)
}

pub fn check(text: &str) {
    if text.contains(TOKEN) {
        return;
    }
    let env = Env(Vec::new());
    let masker = masker();
    let scrubber = &mut Scrubber::new(&env, "/nonexistent".as_ref(), &masker, &|_| None);
    let with = |line: &str| format!("{text}\n\n{}\n", line.replace("TOKEN", TOKEN));
    let copies = [
        lines::copy(&with("//a.test/:_authToken=TOKEN"), Dialect::Npm, scrubber),
        lines::copy(&with("_auth \"TOKEN\""), Dialect::OldYarn, scrubber),
        lines::copy(&with("npmAuthToken: TOKEN"), Dialect::Yarn, scrubber),
        lines::copy(&with("index-url = https://me:TOKEN@a.test/"), Dialect::Ini, scrubber),
        lines::copy(&with("nexusPassword=TOKEN"), Dialect::Properties, scrubber),
        lines::copy_netrc(&with("machine a.test login me password TOKEN"), scrubber),
        tables::copy_toml(&with("token = 'TOKEN'"), &mut Default::default(), scrubber)
            .unwrap_or_default(),
        tables::copy_maven(&format!("<a>{text}<password>{TOKEN}</password></a>"), scrubber)
            .unwrap_or_default(),
    ];
    copies.iter().for_each(|copy| assert!(!copy.contains(TOKEN), "{copy}"));
}
