//! `audit blame`.

use super::witness::latest;
use crate::harness::*;

const PARSE: &str = "def parse(text):\n    return [int(word) for word in text.split()]\n";
const TOTAL: &str = "def total(numbers):\n    return sum(number for number in numbers)\n";

fn blame(world: &World, file: &str) -> Value {
    world.vouchsafe(&["audit", "blame", file, "--json"]).exits(0).json()
}

/// For each line, the position of its session among `sessions`, or a dot for none.
fn authors(world: &World, file: &str, sessions: &[&str]) -> String {
    let of_line = |line: &Value| match line["sessionId"].as_str() {
        Some(id) => sessions.iter().position(|it| *it == id).unwrap().to_string(),
        None => ".".to_owned(),
    };
    blame(world, file)["lines"].as_array().unwrap().iter().map(of_line).collect()
}

fn session(world: &World, script: impl IntoIterator<Item = Reply>) -> String {
    world.turn(ASSISTED, script).exits(0);
    latest(world)
}

#[test]
fn a_line_names_its_model_prompt_and_approver() {
    let world = World::new();
    let mut terminal = world.terminal(&["--trust"], [write("a.py", PARSE)]);
    terminal.enter("Write a parser.").answer("a.py", "y").shows("Done.").idles();
    terminal.quit();
    let user = world.sh(r#"echo "$(id -un) (uid $(id -u))""#);
    let approval = format!("{} pressed y: yes", user.trim());
    let expected = json!({"sessionId": latest(&world), "model": "scripted",
        "prompt": "Write a parser.", "approval": approval});
    assert_fields(&blame(&world, "a.py")["lines"][1], expected);
    let said = world.vouchsafe(&["audit", "blame", "a.py"]);
    said.exits(0).stdout.has("Write a parser.").has(&approval).has("wrote 2 of 2 lines");
    world.vouchsafe(&["audit", "export", "--format", "html"]).exits(0).stdout.has(&approval);
}

#[test]
fn lines_are_followed_through_edits_moves_and_renames_whoever_makes_them() {
    let world = World::new();
    let first = session(&world, [write("a.py", PARSE)]);
    world.sh("sed -i '1i import sys' a.py");
    let second = session(&world, [bash(&format!("printf '{TOTAL}' >> a.py"))]);
    let third = session(&world, [edit("a.py", "parse(text)", "parse(text: str)")]);
    let authors = |file| authors(&world, file, &[&first, &second, &third]);
    assert_eq!(authors("a.py"), ".2011");

    world.sh("(tail -2 a.py; head -3 a.py) > moved; mv moved a.py");
    assert_eq!(authors("a.py"), "11.20");
    session(&world, [bash("mkdir lib; mv a.py lib/b.py")]);
    assert_eq!(authors("lib/b.py"), "11.20");
    world.sh("mv lib/b.py c.py; head -2 c.py > d.py; sed -i 1,2d c.py");
    assert_eq!([authors("c.py"), authors("d.py")], [".20", "11"]);
    world.sh(r"sed -i '1s/^/\xef\xbb\xbf/; s/$/\r/; s/    /\t/' d.py");
    assert_eq!(authors("d.py"), "11");
}

#[test]
fn a_file_that_a_person_renames_and_edits_keeps_its_short_lines() {
    let world = World::new();
    let text: String = (10..19).map(|number| format!("value{number} = {number}\n")).collect();
    let id = session(&world, [write("a.py", &text)]);
    world.sh("sed '3~3s/=/+=/' a.py > b.py; rm a.py");
    assert_eq!(authors(&world, "b.py", &[&id]), "00.00.00.");
}

#[test]
fn a_persons_lines_stay_theirs_when_a_session_copies_them_back_checks_them_out_or_undoes() {
    let world = World::new();
    world.write("a.py", PARSE);
    world.sh("git add a.py; git commit -qm two; git switch -qc other");
    world.write("b.py", TOTAL);
    world.sh("git add b.py; git commit -qm three; git switch -q main");
    let first = session(&world, [read("a.py"), write("a.py", &format!("{PARSE}print(1)\n"))]);
    assert_eq!(authors(&world, "a.py", &[&first]), "..0");

    session(&world, [bash("git merge -q other")]);
    assert_eq!(authors(&world, "b.py", &[]), "..");
    assert_eq!(blame(&world, "b.py")["lines"][0]["checkedOutBy"], latest(&world));

    session(&world, [bash("echo gone > a.py")]);
    world.vouchsafe(&["undo"]).exits(0);
    assert_eq!(authors(&world, "a.py", &[&first]), "..0");
}

#[test]
fn another_projects_session_gets_no_credit_but_one_in_a_clone_does() {
    let mut world = World::new();
    let project = world.work.clone();
    world.sh("git clone -q . ../clone; git init -q ../unrelated");
    world.work = world.home.join("unrelated");
    session(&world, [write("a.py", PARSE)]);
    world.work = world.home.join("clone");
    let in_clone = session(&world, [write("b.py", TOTAL), bash("git add b.py; git commit -qm b")]);
    world.work = project;
    world.write("a.py", PARSE);
    world.sh("git pull -q ../clone");
    assert_eq!(authors(&world, "a.py", &[]), "..");
    assert_eq!(authors(&world, "b.py", &[&in_clone]), "00");
}

#[test]
fn a_bundle_answers_if_it_has_content_and_a_session_without_any_is_named() {
    let world = World::new();
    let id = session(&world, [write("a.py", PARSE)]);
    let key = world.public_key();
    world.vouchsafe(&["audit", "export", "--include-content", "-o", "../full.tar"]).exits(0);
    assert_eq!(blame(&world, "a.py")["gaps"], json!([]));
    world.vouchsafe(&["audit", "erase", "--yes"]).exits(0);
    assert_eq!(blame(&world, "a.py")["gaps"], json!([{"sessionId": id, "why": "noContent"}]));
    assert_eq!(authors(&world, "a.py", &[]), "..");
    let args = ["audit", "blame", "a.py", "--json", "--bundle", "../full.tar", "--key", &key];
    assert_eq!(world.vouchsafe(&args).exits(0).json()["lines"][0]["sessionId"], id);
}

#[test]
fn a_files_text_stays_text_and_what_is_no_text_is_refused() {
    let world = World::new();
    world.write("odd.txt", "\u{1b}[2Jclear\u{202e}\n");
    let said = world.vouchsafe(&["audit", "blame", "odd.txt"]);
    said.exits(0).stdout.has("clear").lacks("\u{1b}").lacks("\u{202e}");
    world.write("image.png", b"\x89PNG\0\0");
    world.sh("mkfifo pipe");
    for file in ["image.png", "pipe", "absent", "."] {
        world.vouchsafe(&["audit", "blame", file]).exits(2).stderr.has("cannot blame");
    }
}

#[test]
fn a_session_that_puts_an_earlier_value_back_has_written_it() {
    let world = World::new();
    world.write("a.py", "import ssl\nverify = False\n");
    let first = session(&world, [bash("sed -i s/False/True/ a.py")]);
    let second = session(&world, [read("a.py"), edit("a.py", "True", "False")]);
    assert_eq!(authors(&world, "a.py", &[&first, &second]), ".1");
    // Within one turn, nothing has changed.
    session(&world, [bash("sed -i s/ssl/os/ a.py"), bash("sed -i s/os/ssl/ a.py")]);
    assert_eq!(authors(&world, "a.py", &[&first, &second]), ".1");
}

#[test]
fn within_one_command_gits_lines_are_told_from_the_others() {
    let world = World::new();
    world.sh("git switch -qc other");
    world.write("a.py", PARSE);
    world.sh("git add a.py; git commit -qm two; git switch -q main");
    let merged =
        session(&world, [bash("git merge -q other; sed -i s/int/float/ a.py; echo >> a.py")]);
    assert_eq!(authors(&world, "a.py", &[&merged]), ".00");

    let away = format!(
        "git switch -qc side; printf '{TOTAL}' | tee -a README.md > b.py; git add README.md b.py
        git commit -qm side; git switch -q main"
    );
    world.sh("git commit -qam three");
    let aside = session(&world, [bash(&away)]);
    assert!(!world.has("b.py"));
    world.sh("git merge -q side");
    assert_eq!(authors(&world, "README.md", &[&aside]), ".00");
    assert_eq!(authors(&world, "b.py", &[&aside]), "00");
}

#[test]
fn a_secret_file_that_git_takes_over_is_not_kept_for_blame() {
    let world = World::new();
    let script = |name: &str| {
        bash(&format!(
            "git switch -qc {name}-; echo $((6 * 7))-made-up > {name}; git add -f {name}
            git commit -qm x; git switch -q main"
        ))
    };
    world.turn(&[ASSISTED, &["--grant", "write:id_rsa"]].concat(), [script("id_rsa")]).exits(0);
    world.sh("git show id_rsa-:id_rsa").has("42-made-up");
    world.stored().lacks("42-made-up");
    session(&world, [script("plain")]);
    world.stored().has("42-made-up");
}

#[test]
fn a_hook_that_formats_a_file_leaves_its_other_lines_with_the_model() {
    let world = crate::one_gate::hooks::hooked(
        "after-tool", "sed -i s/parse/read/ a.py", "grants = ['write:.']\ntrusted = true",
    );
    let id = session(&world, [write("a.py", PARSE)]);
    world.read("a.py").has("def read");
    assert_eq!(authors(&world, "a.py", &[&id]), "00");
    assert_eq!(blame(&world, "a.py")["lines"][1]["model"], "scripted");
}

#[test]
fn what_is_applied_from_a_worktree_stays_the_work_of_its_session() {
    let world = World::new();
    world.turn(&[ASSISTED, &["--worktree"]].concat(), [write("a.py", PARSE)]).exits(0);
    world.vouchsafe(&["apply", "--yes"]).exits(0);
    let expected = json!({"model": "scripted", "prompt": "Do the task."});
    assert_fields(&blame(&world, "a.py")["lines"][0], expected);
    assert!(super::check::findings(&world, "deny = ['read:customers']", &["--all"]).is_empty());
}

#[test]
fn a_patch_that_a_session_gives_to_git_is_its_own() {
    let world = World::new();
    let patch = r"--- a/README.md\n+++ b/README.md\n@@ -1 +1,2 @@\n A project.\n+Invented.\n";
    let id = session(&world, [bash(&format!("printf -- '{patch}' | git -C . apply --index"))]);
    assert_eq!(authors(&world, "README.md", &[&id]), ".0");
}

#[test]
fn a_project_that_takes_anothers_path_gets_none_of_its_sessions() {
    for is_a_repository in [true, false] {
        let world = World::new();
        if !is_a_repository {
            world.sh("rm -rf .git");
        }
        let id = session(&world, [write("a.py", PARSE)]);
        assert_eq!(authors(&world, "a.py", &[&id]), "00");
        world.sh("sleep .02; cd ..; mv work old; git init -q work; cp old/a.py work
            git -C work commit -q --allow-empty -m unrelated");
        assert_eq!(authors(&world, "a.py", &[]), "..");
        assert_eq!(blame(&world, "a.py")["gaps"], json!([{"sessionId": id, "why": "alike"}]));
        assert_eq!(blame(&world, world.write("b.py", TOTAL).to_str().unwrap())["gaps"], json!([]));
    }
}

#[test]
fn a_fresh_clone_finds_a_session_whose_branch_was_squashed() {
    let mut world = World::new();
    world.sh("git switch -qc topic; git commit -q --allow-empty -m first; git pack-refs --all");
    let id = session(&world, [write("a.py", PARSE), bash("git add a.py; git commit -qm second")]);
    world.sh(
        "git switch -q main; git merge -q --squash topic; git commit -qm both; git branch -qD topic
        git clone -q --no-local . ../fresh",
    );
    world.work = world.home.join("fresh");
    assert_eq!(authors(&world, "a.py", &[&id]), "00");
}

#[test]
fn a_short_line_that_comes_back_outside_may_have_been_typed_and_much_text_was_not() {
    let world = World::new();
    let first = session(&world, [write("a.py", &format!("import os\n{PARSE}limit = 1\n"))]);
    world.sh("git add a.py; git commit -qm two");
    let second = session(&world, [bash("sed -i 's/= 1/= 2/' a.py")]);
    world.sh("sed -i 's/= 2/= 1/' a.py");
    assert_eq!(authors(&world, "a.py", &[&first, &second]), "000.");
    assert_eq!(blame(&world, "a.py")["lines"][3]["mayBeFrom"], first);
    world.vouchsafe(&["audit", "blame", "a.py"]).stdout.has("~ 4  limit = 1").has("wrote 3 of 4");

    world.sh("sed -i 's/= 1/= 2/' a.py");
    session(&world, [bash("sed -i 2,4d a.py")]);
    world.sh("git checkout -q a.py");
    assert_eq!(authors(&world, "a.py", &[&first]), "0000");
}

#[test]
fn a_line_that_is_reformatted_outside_may_be_the_sessions_and_one_that_is_edited_is_not() {
    let world = World::new();
    let id =
        session(&world, [write("a.py", "x=f(a,b)\ny=g('long','call')\nz=1+2\nw=[1,\n2]\nkept\n")]);
    world.write(
        "a.py",
        "import os\nx = f(a, b)\ny = g(\n    \"long\",\n    \"call\",\n)\nz=2+1\nw=[1,\n2]\nkept\n",
    );
    assert_eq!(authors(&world, "a.py", &[&id]), ".......000");
    let lines = blame(&world, "a.py")["lines"].take();
    let doubted = lines.as_array().unwrap().iter().filter(|it| it["mayBeFrom"] == id);
    assert_eq!(doubted.map(|it| &it["line"]).collect::<Vec<_>>(), [2, 3, 4, 5, 6]);
}

#[test]
fn lines_are_found_in_whichever_checkout_a_session_wrote_them() {
    let mut world = World::new();
    let project = world.work.clone();
    world.sh("git worktree add -q .trees/a -b a; git worktree add -q ../b -b b");
    let flags = [ASSISTED, &["--add-dir", "../b"]].concat();
    world.turn(&flags, [write("../b/b.py", TOTAL), write(".trees/a/a.py", PARSE)]).exits(0);
    let first = latest(&world);
    assert_eq!(authors(&world, "../b/b.py", &[&first]), "00");
    world.sh("cd .trees/a; git add a.py; git commit -qm a; cd ../..; git merge -q a");
    assert_eq!(authors(&world, "a.py", &[&first]), "00");

    world.sh("mkdir ../parent; git clone -q . ../parent/child");
    world.work = world.home.join("parent");
    let second = session(
        &world,
        [write("child/c.py", "one = 1\n"), bash("cd child; git add c.py; git commit -qm c")],
    );
    world.work = project;
    world.sh("git pull -q ../parent/child");
    assert_eq!(authors(&world, "c.py", &[&second]), "0");
}

#[test]
fn a_clone_that_lacks_a_sessions_commits_names_it_as_a_gap() {
    let mut world = World::new();
    let id = session(&world, [write("a.py", PARSE)]);
    world.sh("git add a.py; git commit -qm two; git clone -q --depth 1 file://$PWD ../shallow");
    world.work = world.home.join("shallow");
    world.sh("cp a.py moved.py");
    for file in ["a.py", "moved.py"] {
        assert_eq!(blame(&world, file)["gaps"], json!([{"sessionId": id, "why": "alike"}]));
    }
    assert_eq!(blame(&world, "README.md")["gaps"], json!([]));
}

#[test]
fn even_for_one_short_line_unless_the_project_is_plainly_another() {
    let grown = "seq -f 'other_%g = 1' 30 >>a.py";
    for (elsewhere, is_a_gap) in [
        (
            format!("{grown}; git commit -qam three; git clone -q --depth 1 file://$PWD ../there"),
            true,
        ),
        ("git init -q ../there; cp a.py ../there".to_owned(), true),
        ("git init -q ../there; echo 'n = 2' >../there/a.py".to_owned(), false),
    ] {
        let mut world = World::new();
        world.write("a.py", PARSE);
        world.sh("git add a.py; git commit -qm two");
        let id = session(&world, [bash("echo 'n = 2' >>a.py")]);
        world.sh(&elsewhere);
        world.work = world.home.join("there");
        let gaps = Vec::from_iter(is_a_gap.then(|| json!({"sessionId": id, "why": "alike"})));
        assert_eq!(blame(&world, "a.py")["gaps"], json!(gaps), "{elsewhere}");
    }
}

#[test]
fn an_erased_session_that_had_the_project_as_an_added_directory_is_a_gap() {
    let mut world = World::new();
    let project = world.work.clone();
    world.work = world.home.join("notes");
    let flags = [ASSISTED, &["--add-dir", "../work"]].concat();
    world.turn(&flags, [write("../work/a.py", PARSE)]).exits(0);
    let id = latest(&world);
    world.vouchsafe(&["audit", "erase", "--yes"]).exits(0);
    world.work = project;
    assert_eq!(blame(&world, "a.py")["gaps"], json!([{"sessionId": id, "why": "noContent"}]));
}

#[test]
fn a_commit_in_a_submodule_gives_it_none_of_the_files_around_it() {
    let world = World::new();
    world.sh("git init -q ../upstream; git -C ../upstream commit -q --allow-empty -m other
        git -c protocol.file.allow=always submodule -q add ../upstream sub; echo 'the same line' >sub/notes");
    let commit = "cd sub; echo 1 >own; git add own; git commit -qm own";
    let id = session(&world, [write("notes", "the same line\n"), bash(commit)]);
    assert_eq!(
        [authors(&world, "sub/notes", &[&id]), authors(&world, "sub/own", &[&id])],
        [".", "0"]
    );
}

fn perhaps(world: &World, file: &str) -> Vec<Value> {
    blame(world, file)["lines"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["mayBeFrom"].clone())
        .collect()
}

#[test]
fn a_worktree_or_a_clone_that_a_session_checks_out_is_not_its_writing() {
    let world = World::new();
    let line = "git worktree add -q tree; git clone -q . copy; echo A line of the session >>tree/README.md";
    let id = session(&world, [bash(line)]);
    assert_eq!(authors(&world, "README.md", &[&id]), ".");
    assert_eq!(authors(&world, "copy/README.md", &[&id]), ".");
    assert_eq!(authors(&world, "tree/README.md", &[&id]), ".0");
}

#[test]
fn a_line_that_a_session_commits_out_of_sight_may_be_its_own() {
    let edit = "echo A line that the session wrote out of sight >>README.md";
    for script in [
        vec![format!(
            "git worktree add -qb topic /tmp/tree; cd /tmp/tree; {edit}; git commit -qam two"
        )],
        vec![
            format!("git worktree add -qb topic /tmp/tree; cd /tmp/tree; {edit}; git add -u"),
            "git -C /tmp/tree commit -qm two".to_owned(),
        ],
        vec![format!(
            "git worktree add -qb topic tree; (cd tree; {edit}; git commit -qam two); git worktree remove tree"
        )],
    ] {
        let world = World::new();
        let id = session(&world, script.iter().map(|it| bash(it)));
        world.sh("git merge -q topic");
        assert_eq!(perhaps(&world, "README.md"), [Value::Null, id.into()], "{script:?}");
        assert_eq!(
            super::check::findings(&world, "deny = ['write:./README.md']", &[]),
            ["undetermined deny"]
        );
    }

    let world = World::new();
    world.sh("echo A line that the person wrote beforehand >>README.md");
    session(&world, [bash("git commit -qam two")]);
    assert_eq!(perhaps(&world, "README.md"), [Value::Null, Value::Null]);
    assert!(super::check::findings(&world, "deny = ['write:README.md']", &[]).is_empty());
}

#[test]
fn a_session_that_later_writes_the_same_on_another_branch_is_not_its_author() {
    let world = World::new();
    world.write("parse.py", PARSE);
    world.sh("git switch -qc persons; git add parse.py
        GIT_COMMITTER_DATE=2020-01-01T00:00 git commit -qm two; git switch -q main");
    let commit = "git add parse.py; git commit -qm three";
    let id = session(&world, [write("parse.py", PARSE), bash(commit)]);
    assert_eq!(authors(&world, "parse.py", &[&id]), "00");
    world.sh("git switch -q persons");
    assert_eq!(authors(&world, "parse.py", &[&id]), "..");
}

#[test]
fn a_session_keeps_its_lines_through_the_commits_and_moves_of_one_command() {
    let world = World::new();
    world.sh("git worktree add -q ../gone; rm -r ../gone; echo A line of the person, of the length that most have >>README.md");
    let line = "echo The first line of the session >>README.md; git commit -qam two
        echo The second line >>README.md; git commit -qam three; git mv README.md moved
        echo A new file >new; git add new; git commit -qm four; git mv new renamed";
    let id = session(&world, [bash(line)]);
    assert_eq!(authors(&world, "renamed", &[&id]), "0");
    assert_eq!(authors(&world, "moved", &[&id]), "..00");
}

#[test]
fn and_one_that_it_commits_before_it_edits_the_file_again() {
    let world = World::new();
    let line =
        "echo The first line of the session >>README.md; git commit -qam two; echo 2 >>README.md";
    let id = session(&world, [bash(line)]);
    world.sh("git checkout -q .");
    assert_eq!(authors(&world, "README.md", &[&id]), ".0");
}

#[test]
fn a_short_file_that_one_command_edits_and_renames_keeps_its_authors() {
    for line in [
        "sed -i s/c=3/c=4/ a; mv a b",
        "git mv a b; sed -i s/c=3/c=4/ b",
        "mv a t; sed -i s/c=3/c=4/ t; mkdir d; mv t d/b; mv d e; mv e/b b",
    ] {
        let world = World::new();
        let first = session(&world, [write("a", "b=2\nc=3\n")]);
        world.sh("sed -i '1i a=1' a; git add a; git commit -qm two");
        let second = session(&world, [bash(line)]);
        assert_eq!(authors(&world, "b", &[&first, &second]), ".01", "{line}");
    }
}

#[test]
fn a_session_that_renames_an_ignored_file_has_not_written_it() {
    let world = World::new();
    world.write(".git/info/exclude", "drafts\n");
    world.write("drafts/a.py", PARSE);
    let mover = session(&world, [bash("mv drafts/a.py a.py")]);
    assert_eq!(authors(&world, "a.py", &[&mover]), "..");
}
