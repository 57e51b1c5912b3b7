//! Real MCP and ACP peers, at the versions that `tests/peers/` pins.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

/// The directory that holds their `node_modules`. The first test that asks installs them there.
pub fn peers() -> PathBuf {
    let pinned = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/peers");
    let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join("peers");
    fs::create_dir_all(&home).unwrap();
    let turn = File::create(home.join("turn")).unwrap();
    turn.lock().unwrap();
    let wanted = fs::read(pinned.join("package-lock.json")).unwrap();
    if fs::read(home.join("installed")).ok().as_ref() != Some(&wanted) {
        for name in ["package.json", "package-lock.json"] {
            fs::copy(pinned.join(name), home.join(name)).unwrap();
        }
        let mut npm = Command::new("npm");
        npm.args(["ci", "--ignore-scripts", "--no-audit", "--no-fund"]).current_dir(&home);
        let npm = npm.output().expect("these tests need Node.js and npm");
        assert!(npm.status.success(), "npm ci: {}", String::from_utf8_lossy(&npm.stderr));
        fs::write(home.join("installed"), wanted).unwrap();
    }
    home.canonicalize().unwrap()
}
