//! What was kept for one repository does not pass to another at its path.

use super::*;

fn is_trusted(world: &World) -> bool {
    world.turn(&["--profile=assisted"], [read("README.md")]).exits(0);
    world.view("status")["tainted"] == false
}

fn trusted_for_good() -> World {
    let world = World::new();
    let mut terminal = world.terminal(&[], []);
    terminal.answer("rust", "Y").idles().enter("Hello.").shows("Done.").idles();
    terminal.quit();
    assert!(is_trusted(&world));
    world
}

#[test]
fn a_clone_at_the_same_path_starts_afresh_and_the_first_finds_its_grants_again() {
    let world = trusted_for_good();
    world.sh("cd ..; mv work first; git clone -q first work");
    world.turn(&["--continue"], []).exits(2).stderr.has("another repository");
    assert!(!is_trusted(&world));
    world.sh("cd ..; rm -rf work; mv first work");
    assert!(is_trusted(&world));
}

#[test]
fn ordinary_work_in_the_repository_changes_nothing() {
    let world = trusted_for_good();
    world
        .sh("git switch -q --orphan new; echo 1 >README.md; git add README.md; git commit -qm root
        git branch -qD main; git remote add origin https://git.invalid/a; git gc -q");
    assert!(is_trusted(&world));
}
