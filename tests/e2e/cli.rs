//! The command line's frame, `weft check` and `weft run`.

use crate::support::Project;

#[test]
fn wrong_usage_exits_with_2() {
    let project = Project::new();
    assert_eq!(project.run(&["frobnicate"]).code, 2);
    assert_eq!(project.run(&[]).code, 2);
    assert_eq!(project.run(&["--version"]).code, 0);
}

#[test]
fn completions_name_the_commands() {
    let ran = Project::new().run(&["completions", "bash"]).succeeded();
    assert!(ran.stdout.contains("completions"));
}
