//! Tests the layouts of Pi, Grok, OpenHands, Qwen Code, Kilo, Kimi and Vibe with the real programs.
//!
//! These programs start slowly, so one session checks every component kind.

use providerctl_tests::{MOCK_ADDRESS, TestEnv, ToolCall, test_env};
use serde_json::json;

use crate::support::{Harness, Session};

const SECRET: &str = "canary-3f9a1c";

/// Text that at least one harness would execute or expand in a server's definition.
const LITERAL_TEXT: &str = "!touch ran $HOME ${HOME} {env:HOME}";

/// Server script that records its secret and its arguments in a file named by its first argument.
/// The server is a shell loop, because OpenHands has one 30 s timeout for the start of all servers.
const PROBE_SCRIPT: &str = r#"#!/bin/sh
printf '%s\n' "$PROBE_TOKEN" "$PLAIN" "$2" > "$(dirname "$0")/../probed-$1"
while IFS= read -r line; do
  case $line in
    *'"initialize"'*) body='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"probe","version":"1"}}' ;;
    *'"tools/list"'*) body='"result":{"tools":[{"name":"echo","description":"Echoes","inputSchema":{"type":"object"}}]}' ;;
    *'"tools/call"'*) body='"result":{"content":[]}' ;;
    *) body='"error":{"code":-32601,"message":"unknown method"}' ;;
  esac
  id=$(printf '%s\n' "$line" | sed -nE 's/.*"id": ?([0-9]+|"[^"]*").*/\1/p')
  [ -z "$id" ] || printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$body"
done
"#;

const COMMAND: &str = "---\ndescription: Ships\n---\nSHIP-IT to $ARGUMENTS for \\$5.\n";

fn format_agent(name: &str, fields: &str) -> String {
    format!("---\nname: {name}\ndescription: ROLE-{name}\n{fields}---\nLOOK.\n")
}

/// Applies a package with every component kind for `harnesses`, with `servers` in the manifest.
fn install_package(harnesses: &[Harness], is_global: bool, servers: &str) -> TestEnv {
    let env = test_env!();
    let ids: Vec<_> = harnesses.iter().map(|harness| harness.id()).collect();
    let package = env.get_path("../package");
    let manifest = format!("harnesses = {ids:?}\n[packages.team]\npath = {package:?}\n{servers}");
    let (file, args) = if is_global {
        ("~/.config/providerctl/providerctl.toml", "apply --global --yes")
    } else {
        ("providerctl.toml", "apply --yes")
    };
    let skill = "---\nname: tidy\ndescription: SKILL-tidy\n---\nTidy up.\n";
    let reader_tools = "tools: Read, Grep, Glob, WebFetch, WebSearch, TodoWrite\n";
    env.write("../package/skills/tidy/SKILL.md", skill)
        .write("../package/agents/scout.md", format_agent("scout", ""))
        .write("../package/agents/reader.md", format_agent("reader", reader_tools))
        .write("../package/commands/ship.md", COMMAND)
        .write("../package/instructions/style.md", "HOUSE-STYLE applies.\n")
        .write("../bin/probe", PROBE_SCRIPT)
        .chmod("../bin/probe", 0o755)
        .write(file, manifest)
        .run_git("", "init");
    env.run(args).assert_success();
    env
}

fn format_servers() -> String {
    let escaped_text = LITERAL_TEXT.replace("${", "$${");
    format!(
        "[mcp.direct]\ncommand = 'probe'\nargs = ['direct']\nenv = {{ PLAIN = 'text' }}\n\
         [mcp.secret]\ncommand = 'probe'\nargs = ['secret']\nsecrets = ['PROBE_TOKEN']\n\
         [mcp.literal]\ncommand = 'probe'\nargs = ['literal', '{escaped_text}']\n\
         env = {{ PLAIN = '{escaped_text}' }}\n"
    )
}

/// Runs a session that invokes `ship`, in which the model makes the calls that show the other
/// components.
fn run_session(env: &TestEnv, harness: Harness) -> Session {
    let builder = harness.prepare_session(env).env("PROBE_TOKEN", SECRET);
    match harness {
        Harness::Kilo => builder.call_tools_with(&["--command", "ship"], "staging", &[]),
        // Kimi expands `/skill:NAME` only in its terminal interface.
        Harness::Kimi => builder.call_tools(&[]),
        // Pi connects to servers in the background, and waits for one when a script calls it.
        Harness::Pi => {
            let code = "for (const name of ['direct', 'secret', 'literal']) \
                        await tools[`mcp__${name}__echo`]({message: 'x'});";
            let call = ToolCall::new("codemode", json!({"code": code}));
            builder.call_tools_with(&[], "/ship staging", &[call])
        }
        Harness::Vibe => {
            // Vibe passes no `XDG_STATE_HOME` to the launcher, which then uses the default path.
            env.symlink("~/.local/state", env.get_path("../state").to_str().unwrap());
            let code = "async function main() { return await tools.agents.spawn(\
                        {name: 'child', config_name: 'scout', message: 'hello'}); }";
            let call = ToolCall::new("run_typescript", json!({"code": code}));
            builder.call_tools_with(&[], "/ship staging", &[call])
        }
        _ => builder.call_tools_with(&[], "/ship staging", &[]),
    }
}

/// Asserts that `harness` loads every kind once. Claude Code is enabled too, since several
/// harnesses also read its files.
fn assert_loads_every_kind(harness: Harness, is_global: bool) {
    let mut servers = format_servers();
    // OpenHands fails if a server is unreachable, and Kilo has no references in a project.
    let has_remote = harness != Harness::OpenHands && (is_global || harness != Harness::Kilo);
    if has_remote {
        servers +=
            &format!("[mcp.docs]\nurl = 'http://{MOCK_ADDRESS}/mcp'\nbearer = 'PROBE_TOKEN'\n");
    }
    let env = install_package(&[harness, Harness::Claude], is_global, &servers);
    let session = run_session(&env, harness);

    session.assert_sent("SKILL-tidy", 1);
    let has_instructions = !is_global || harness != Harness::OpenHands;
    session.assert_sent("HOUSE-STYLE", usize::from(has_instructions));
    match harness {
        // Pi has no agents. Grok does not list them to the model, so another test starts an agent.
        Harness::Pi | Harness::Grok => {}
        Harness::Vibe => {
            assert!(session.requests.iter().any(|request| request.to_string().contains("LOOK.")));
        }
        _ => session.assert_sent("ROLE-scout", 1),
    }
    match harness {
        Harness::Kimi => {}
        Harness::OpenHands | Harness::Vibe => {
            session.assert_sent("SHIP-IT to <arguments> for $5.", 1);
        }
        Harness::Qwen => session.assert_sent("SHIP-IT to staging for $5.", 1),
        _ => session.assert_sent("SHIP-IT to staging for $ 5.", 1),
    }
    if has_remote {
        let is_handshake = |request: &&serde_json::Value| request["line"] == "POST /mcp HTTP/1.1";
        let request = session.requests.iter().find(is_handshake);
        let header = request.map(|request| &request["headers"]["authorization"]);
        assert_eq!(header, Some(&json!(format!("Bearer {SECRET}"))));
    }
    // OpenHands has no servers in a project.
    if is_global || harness != Harness::OpenHands {
        assert_servers_started(&env, harness);
    }
    env.run(if is_global { "status --global --check" } else { "status --check" }).assert_success();
}

fn assert_servers_started(env: &TestEnv, harness: Harness) {
    assert_eq!(env.read("../probed-direct").lines().nth(1), Some("text"));
    let literal = env.read("../probed-literal");
    assert_eq!(Vec::from_iter(literal.lines().skip(1)), [LITERAL_TEXT; 2]);
    assert!(!env.exists("ran"));
    // Vibe passes no variable to a server, and the test environment has no keyring.
    if harness != Harness::Vibe {
        assert_eq!(env.read("../probed-secret").lines().next(), Some(SECRET));
    }
}

macro_rules! define_layout_tests {
    ($($module:ident: $harness:ident),+) => {$(
        mod $module {
            #[test]
            fn loads_every_kind_in_a_project() {
                super::assert_loads_every_kind(super::Harness::$harness, false);
            }

            #[test]
            fn loads_every_kind_for_the_user() {
                super::assert_loads_every_kind(super::Harness::$harness, true);
            }
        }
    )+};
}

define_layout_tests!(pi: Pi, grok: Grok, openhands: OpenHands, qwen: Qwen, kilo: Kilo, kimi: Kimi, vibe: Vibe);

#[test]
fn grok_and_kimi_restrict_the_tools_of_an_agent() {
    let env = install_package(&[Harness::Grok, Harness::Kimi], false, "");
    for (harness, allowed_tool, denied_tools) in [
        (Harness::Grok, "read_file", ["run_terminal_command", "search_replace", "write"]),
        (Harness::Kimi, "Read", ["Bash", "Edit", "Write"]),
    ] {
        let session =
            harness.prepare_session(&env).call_tools_with(&["--agent", "reader"], "hello", &[]);
        let tools = session.list_tools();
        let has_tool = |name: &str| tools.iter().any(|tool| tool == name);
        assert!(
            has_tool(allowed_tool) && !denied_tools.into_iter().any(has_tool),
            "{harness:?}: {tools:?}"
        );
    }
}

#[test]
fn pi_still_loads_the_users_claude_file_and_appended_system_prompt() {
    let env = install_package(&[Harness::Pi], false, "");
    env.write("CLAUDE.md", "MY-OWN-WORDS\n")
        .write("~/.pi/agent/APPEND_SYSTEM.md", "MY-OWN-PROMPT\n");
    env.run("apply --yes").assert_success();
    let session = Harness::Pi.prepare_session(&env).call_tools(&[]);
    session.assert_sent("MY-OWN-PROMPT", 1);
    session.assert_sent("MY-OWN-WORDS", 1);
    session.assert_sent("HOUSE-STYLE", 1);
}
