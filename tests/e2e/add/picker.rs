//! Drives the picker of `add` through a pseudo-terminal.

use super::{create_project, list_skills, publish_marketplace, publish_skills};
use crate::terminal::Terminal;

const ESCAPE: &str = "\x1b";
const RIGHT_ARROW: &str = "\x1b[C";

#[test]
fn the_picker_describes_searches_and_installs() {
    let env = create_project();
    publish_marketplace(&env, "");
    let mut terminal = Terminal::start(&env, "add acme/market");
    let screen = terminal.wait_for_text("type to search");
    for text in
        ["Edit documents.", "skill xlsx", "The xlsx skill.", "[needs mcp.start] Review code."]
    {
        assert!(screen.contains(text), "expected `{text}` in:\n{screen}");
    }
    terminal.send_keys("\n", "select at least one");
    terminal.send_keys("xlsx \n", "Apply these changes?");
    terminal.send_keys("y\n", "applied");
    assert_eq!(terminal.wait_for_exit(), Some(0));
    assert_eq!(list_skills(&env), ["xlsx"]);

    let mut terminal = Terminal::start(&env, "add acme/market");
    terminal.wait_for_text("type to search");
    terminal.send_keys("review \n", "Allow mcp.start");
    terminal.send_keys("y\n", "applied");
    assert_eq!(terminal.wait_for_exit(), Some(0));
    assert_eq!(list_skills(&env), ["checklist", "xlsx"]);
}

#[test]
fn only_a_large_collection_opens_the_picker() {
    let env = create_project();
    publish_skills(&env, "github.com/acme/small", &["pdf", "xlsx"], "");
    let mut terminal = Terminal::start(&env, "add acme/small");
    assert!(!terminal.wait_for_text("Apply these changes?").contains("type to search"));
    terminal.send_keys("n\n", "nothing was changed");
    assert_eq!(terminal.wait_for_exit(), Some(1));

    publish_skills(
        &env,
        "github.com/acme/large",
        &Vec::from_iter("a b c d e f g h i j k".split(' ')),
        "",
    );
    let before = env.snapshot_tree();
    let mut terminal = Terminal::start(&env, "add acme/large");
    terminal.wait_for_text("type to search");
    terminal.send_keys(ESCAPE, "nothing was changed");
    assert_eq!((terminal.wait_for_exit(), env.snapshot_tree()), (Some(1), before));

    let mut terminal = Terminal::start(&env, "add acme/large");
    terminal.wait_for_text("type to search");
    terminal.send_keys(&format!("{RIGHT_ARROW}\n"), "Apply these changes?");
    terminal.send_keys("y\n", "applied");
    assert_eq!((terminal.wait_for_exit(), list_skills(&env).len()), (Some(0), 11));
    assert!(!env.read("providerctl.toml").contains("only"));
}
