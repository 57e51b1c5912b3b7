//! One headless turn, from the prompt to the exit code.

use crate::harness::*;

#[test]
fn a_failing_test_is_fixed_on_either_wire_format() {
    as_each_user(|mut world| {
        world.write("check.sh", ". ./add.sh; [ $(add 2 3) = 5 ] && echo passed");
        for wire in Wire::ALL {
            world.wire = wire;
            world.write("add.sh", "add() { echo $(($1 - $2)); }\n");
            let (check, fix) = (bash("sh check.sh"), edit("add.sh", "$1 - $2", "$1 + $2"));
            let script = [check.clone(), read("add.sh"), fix, check, say("Fixed the sign.")];
            let turn = world.turn(ASSISTED, script);
            assert_eq!(turn.exits(0).stdout, "Fixed the sign.\n");
            turn.results[0].has("[Exit code 1]");
            turn.results[1].has("1\tadd() {");
            assert_eq!(turn.results[3], "passed\n[Exit code 0]");
            assert_eq!(world.model.requests().last().unwrap().wire, wire);
            world.vouchsafe(&["activity"]).exits(0).stdout.has("edit_file").has("sh check.sh");
            world.vouchsafe(&["audit", "verify"]).exits(0);
        }
    });
}
