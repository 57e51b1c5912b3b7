//! Turns a plan's mounts into the supervisor's Landlock rules, its layout, and links and variables
//! that stand in for what cannot be mounted.

use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::CWD;

use super::scratch::{MAX_DEPTH, Scratch, unlock};
use crate::error::{Result, Step};
use crate::mount::{self, Node, locate};
use crate::plan::{Access, Mount, MountKind, Plan};
use crate::rules::{self, Rules};
use crate::stage;
use crate::supervisor::layout::Layout;
use crate::supervisor::places::Place;
use crate::view;

/// The supervisor decides which sockets are the session's.
const WRITE_AND_CONNECT: rules::Rights = rules::WRITE.union_c(rules::CONNECT);

/// Also points the plan's `HOME` and `TMPDIR` at the directories that stand in for them.
pub fn lay_out(plan: &mut Plan, scratch: &Path, rules: &mut Rules) -> Result<Layout> {
    let mut layout = Layout::default();
    add_fixed(&mut layout, scratch, rules).step("allow the system's directories")?;
    let tmp = add_temporary(&mut layout, scratch, plan.temporary, rules);
    let tmp = tmp.step("allow the temporary directories")?;
    for mount in &plan.mounts {
        add(&mut layout, mount, rules).step(format_args!("allow {}", mount.at.display()))?;
    }
    // These are in no place, so the command cannot have the supervisor open anything in them.
    let state = plan.gate.state.iter();
    for dir in state.flat_map(|it| [&it.repositories, &it.session, &it.open_ledgers]) {
        vouchsafe_common::disk::make_private(dir).step("make the write gate's directories")?;
        let allowed = locate(CWD, dir).and_then(|dir| rules.allow(dir, rules::WRITE));
        allowed.step("allow the write gate's directories")?;
    }
    for Mount { at, kind } in &plan.mounts {
        let MountKind::Private { source, access } = kind else { continue };
        // A redirect of the home would hide the workspace and the toolchains beneath it.
        let is_home = plan.env.iter().any(|(name, value)| name == "HOME" && value == at);
        if *access == Access::ReadOnly && !is_home {
            layout.redirects.push((at.clone(), source.path.clone()));
            continue;
        }
        furnish(at, &source.path, &plan.mounts).step("link into the private home")?;
        for place in plan.recorded_places.iter().filter(|_| is_home) {
            // If a command has left something in the way, only the program that needs it fails.
            let _ = locate(CWD, &source.path)
                .and_then(|home| mount::make(&home, place, Node::Directory));
            layout.redirects.push((at.join(place), source.path.join(place)));
            layout.redirects_places = true;
        }
        let homes = plan.env.iter_mut().filter(|(name, value)| name == "HOME" && value == at);
        homes.for_each(|(_, value)| *value = source.path.clone().into());
        if plan.cwd == *at {
            plan.cwd.clone_from(&source.path);
        }
    }
    // Java reads neither variable. These go first, so that other options win.
    let mut java = format!("-Djava.io.tmpdir={}", tmp.display());
    if let Some((_, home)) = plan.env.iter().find(|(name, _)| name == "HOME") {
        java += &format!(" \"-Duser.home={}\"", home.display());
    }
    match plan.env.iter_mut().find(|(name, _)| name == "JAVA_TOOL_OPTIONS") {
        Some((_, others)) => *others = format!("{java} {}", others.display()).into(),
        None => plan.env.insert(0, ("JAVA_TOOL_OPTIONS".into(), java.into())),
    }
    plan.env.push(("TMPDIR".into(), tmp.into()));
    Ok(layout)
}

fn add_fixed(layout: &mut Layout, scratch: &Path, rules: &mut Rules) -> io::Result<()> {
    let system = view::SYSTEM.into_iter().chain(stage::SYS_PARTS).chain(["/proc"]);
    let system = system.map(|path| match path {
        "/etc" | "/proc" => (path, Place::Public, rules::READ),
        _ => (path, Place::ReadOnly, rules::READ),
    });
    let devices = stage::DEVICES.into_iter().chain(["dev/ptmx", "dev/pts"]);
    let devices = devices.map(|path| (path, Place::Device, rules::USE_DEVICES));
    for (path, place, rights) in system.chain(devices) {
        let path = match Path::new("/").join(path).canonicalize() {
            Err(error) if mount::is_absent(&error) => continue,
            path => path?,
        };
        rules.allow(locate(CWD, &path)?, rights)?;
        layout.places.set(&path, place);
    }
    layout.places.set("/proc/keys".as_ref(), Place::Masked);
    // Only the supervisor has any business with the marks.
    layout.places.set(scratch, Place::Absent);
    rules.allow(locate(CWD, scratch.join(Scratch::MARKS))?, rules::WRITE)
}

/// Gives the directory that stands in for `/tmp`.
fn add_temporary(
    layout: &mut Layout,
    scratch: &Path,
    number: usize,
    rules: &mut Rules,
) -> io::Result<PathBuf> {
    let mut add = |name| {
        let all = scratch.join(name);
        rules.allow(mount::make_temporary(&all, number)?, WRITE_AND_CONNECT)?;
        let path = all.join(number.to_string());
        layout.places.set(&path, Place::Private);
        io::Result::Ok(path)
    };
    let tmp = add(Scratch::TMP)?;
    let shared_memory = add(Scratch::SHM)?;
    layout.redirects.push(("/dev/shm".into(), shared_memory));
    Ok(tmp)
}

fn add(layout: &mut Layout, Mount { at, kind }: &Mount, rules: &mut Rules) -> io::Result<()> {
    view::require_plain(at)?;
    let (MountKind::Host { source, access } | MountKind::Private { source, access }) = kind else {
        layout.add(at, kind);
        if let MountKind::Substitute(source) = kind {
            let file = view::open_source("/", source)?;
            rules.allow(&file, rules::READ)?;
            layout.substitutes.insert(at, file);
        }
        return Ok(());
    };
    // Nothing is mounted, so it is where the host has it.
    layout.add(&source.path, kind);
    let rights = if *access == Access::ReadWrite { WRITE_AND_CONNECT } else { rules::READ };
    rules.allow(view::open_source("/", source)?, rights)
}

/// Leaves a link in the private home for each thing that would be mounted there, so that
/// `~/.rustup` and its kin are found.
fn furnish(home: &Path, private: &Path, mounts: &[Mount]) -> io::Result<()> {
    let private = locate(CWD, private)?;
    let mut linked: Option<&Path> = None;
    for Mount { at, kind } in mounts {
        let target = match kind {
            MountKind::Host { source, .. } => &source.path,
            MountKind::Link { target } => &at.with_file_name("").join(target),
            _ => continue,
        };
        if let Ok(rest) = at.strip_prefix(home)
            && !linked.is_some_and(|above| at.starts_with(above))
        {
            if mount::make(&private, rest, Node::Link(target)).is_err() {
                let above: Vec<_> = rest.ancestors().collect();
                above.iter().rev().for_each(|dir| unlock(&private, dir, 0));
                unlock(&private, rest, MAX_DEPTH);
                mount::make(&private, rest, Node::Link(target))?;
            }
            linked = Some(at);
        }
    }
    Ok(())
}
