//! The hook dialects of the built-in harnesses.

use serde_json::{Value, json};

use super::{to_identity_pairs, to_pairs};
use crate::{
    HookDialect, HookFormat, HookProtocol, HookReply,
    HookSignal::{self, Ask, Context, Deny, Halt, Message, UpdatedInput},
    HookTool,
};

const BEFORE_TOOL: Option<&str> = Some("PreToolUse");
const AFTER_TOOL: Option<&str> = Some("PostToolUse");
const ANY_EVENT: Option<&str> = None;

/// The events that every harness with Claude Code's event names has.
const BASIC_EVENTS: [&str; 6] =
    ["SessionStart", "SessionEnd", "PreToolUse", "PostToolUse", "UserPromptSubmit", "Stop"];

const PATH_KEY: (&str, &str) = ("file_path", "path");
const CREATION_KEYS: [(&str, &str); 2] = [PATH_KEY, ("content", "file_text")];
const REPLACEMENT_KEYS: [(&str, &str); 3] =
    [PATH_KEY, ("old_string", "old_str"), ("new_string", "new_str")];

pub(super) fn build_claude_code_dialect() -> HookDialect {
    let protocol = HookProtocol {
        is_compatible: true,
        supports_condition: true,
        supports_async: true,
        mcp_tool: Some("mcp__{server}__{tool}".into()),
        replies: list_claude_replies(),
        ..HookProtocol::default()
    };
    HookDialect { protocol: Some(protocol), ..HookDialect::default() }
}

pub(super) fn build_codex_dialect() -> HookDialect {
    let other_events = ["PreCompact", "PermissionRequest", "SubagentStop"];
    let update = nest_output(json!({"permissionDecision": "allow", "updatedInput": "{value}"}));
    let mut replies = vec![new_reply(BEFORE_TOOL, UpdatedInput, update)];
    replies.extend(list_claude_replies().into_iter().filter(|reply| reply.signal != Ask));
    let protocol = HookProtocol {
        is_compatible: true,
        searches_ancestors: true,
        tools: vec![new_tool("Bash", "Bash", &[]), new_patch_tool("Edit"), new_patch_tool("Write")],
        mcp_tool: Some("mcp__{server}__{tool}".into()),
        replies,
        ..HookProtocol::default()
    };
    HookDialect {
        events: to_identity_pairs(&[&BASIC_EVENTS[..], &other_events].concat()),
        protocol: Some(protocol),
        ..HookDialect::default()
    }
}

pub(super) fn build_gemini_dialect() -> HookDialect {
    let context = nest_output(json!({"additionalContext": "{value}"}));
    let protocol = HookProtocol {
        input_keys: to_pairs(&[("last_assistant_message", "prompt_response")]),
        tools: vec![
            new_tool("Bash", "run_shell_command", &[]),
            new_tool("Read", "read_file", &[]),
            new_tool("Read", "read_many_files", &[]),
            new_tool("Edit", "replace", &[("replace_all", "allow_multiple")]),
            new_tool("Write", "write_file", &[]),
            new_tool("Grep", "grep_search", &[("path", "dir_path")]),
            new_tool("Glob", "glob", &[("path", "dir_path")]),
            new_tool("WebFetch", "web_fetch", &[]),
            new_tool("WebSearch", "google_web_search", &[]),
            new_tool("TodoWrite", "write_todos", &[]),
            new_tool("Skill", "activate_skill", &[("skill", "name")]),
            new_tool("AskUserQuestion", "ask_user", &[]),
        ],
        mcp_tool: Some("mcp_{server}_{tool}".into()),
        replies: vec![
            // A denial would replace the tool's result, which Claude Code keeps.
            new_reply(AFTER_TOOL, Deny, context.clone()),
            new_reply(ANY_EVENT, Deny, json!({"decision": "deny", "reason": "{value}"})),
            new_reply(BEFORE_TOOL, UpdatedInput, nest_output(json!({"tool_input": "{value}"}))),
            new_reply(ANY_EVENT, Context, context),
            new_reply(ANY_EVENT, Message, json!({"systemMessage": "{value}"})),
            new_reply(ANY_EVENT, Halt, json!({"continue": false, "stopReason": "{value}"})),
        ],
        ..HookProtocol::default()
    };
    HookDialect {
        events: to_pairs(&[
            ("SessionStart", "SessionStart"),
            ("SessionEnd", "SessionEnd"),
            ("PreToolUse", "BeforeTool"),
            ("PostToolUse", "AfterTool"),
            ("UserPromptSubmit", "BeforeAgent"),
            ("Stop", "AfterAgent"),
            ("PreCompact", "PreCompress"),
            ("Notification", "Notification"),
        ]),
        milliseconds: true,
        expands: true,
        protocol: Some(protocol),
        ..HookDialect::default()
    }
}

pub(super) fn build_copilot_dialect() -> HookDialect {
    let context = json!({"additionalContext": "{value}"});
    let protocol = HookProtocol {
        marker_variable: Some("COPILOT_PROJECT_DIR".into()),
        input_keys: to_pairs(&[
            ("session_id", "sessionId"),
            ("transcript_path", "transcriptPath"),
            ("tool_name", "toolName"),
            ("tool_input", "toolArgs"),
            ("tool_response", "toolResult"),
        ]),
        session_sources: to_pairs(&[("startup", "new")]),
        tools: vec![
            new_tool("Bash", "bash", &[]),
            new_tool("Read", "view", &[PATH_KEY]),
            new_tool("Edit", "edit", &REPLACEMENT_KEYS),
            new_tool("Write", "create", &CREATION_KEYS),
            new_patch_tool("Edit"),
            new_patch_tool("Write"),
            new_tool("Grep", "grep", &[]),
            new_tool("Glob", "glob", &[]),
            new_tool("WebFetch", "web_fetch", &[]),
            new_tool("Skill", "skill", &[]),
            new_tool("Agent", "task", &[("subagent_type", "agent_type")]),
            new_tool("AskUserQuestion", "ask_user", &[]),
        ],
        mcp_tool: Some("{server}-{tool}".into()),
        replies: vec![
            new_reply(BEFORE_TOOL, Deny, build_permission("deny")),
            new_reply(BEFORE_TOOL, Ask, build_permission("ask")),
            new_reply(BEFORE_TOOL, UpdatedInput, json!({"modifiedArgs": "{value}"})),
            new_reply(AFTER_TOOL, Deny, context.clone()),
            new_reply(ANY_EVENT, Deny, json!({"decision": "block", "reason": "{value}"})),
            new_reply(ANY_EVENT, Context, context),
        ],
        ..HookProtocol::default()
    };
    HookDialect {
        format: HookFormat::Flat { command: "bash".into(), timeout: "timeoutSec".into() },
        events: to_pairs(&[
            ("SessionStart", "sessionStart"),
            ("SessionEnd", "sessionEnd"),
            ("PreToolUse", "preToolUse"),
            ("PostToolUse", "postToolUse"),
            ("UserPromptSubmit", "userPromptSubmitted"),
            ("Stop", "agentStop"),
            ("SubagentStop", "subagentStop"),
            ("PreCompact", "preCompact"),
        ]),
        protocol: Some(protocol),
        ..HookDialect::default()
    }
}

pub(super) fn build_cursor_dialect() -> HookDialect {
    let denial =
        json!({"permission": "deny", "user_message": "{value}", "agent_message": "{value}"});
    let rejection = json!({"continue": false, "user_message": "{value}"});
    let context = json!({"additional_context": "{value}"});
    let protocol = HookProtocol {
        marker_variable: Some("CURSOR_PROJECT_DIR".into()),
        runs_hooks_of: vec!["claude-code".into()],
        input_keys: to_pairs(&[
            ("session_id", "conversation_id"),
            ("tool_response", "tool_output"),
        ]),
        tools: vec![
            new_tool("Bash", "Shell", &[]),
            new_tool("Read", "Read", &[]),
            new_tool("Write", "Write", &[]),
            new_tool("Edit", "Write", &[]),
            new_tool("Edit", "Delete", &[]),
            new_tool("Grep", "Grep", &[]),
            new_tool("Agent", "Task", &[]),
        ],
        replies: vec![
            new_reply(BEFORE_TOOL, Deny, denial),
            new_reply(BEFORE_TOOL, UpdatedInput, json!({"updated_input": "{value}"})),
            new_reply(AFTER_TOOL, Deny, context.clone()),
            new_reply(Some("UserPromptSubmit"), Deny, rejection),
            new_reply(Some("Stop"), Deny, json!({"followup_message": "{value}"})),
            new_reply(ANY_EVENT, Context, context),
        ],
        ..HookProtocol::default()
    };
    HookDialect {
        format: HookFormat::Flat { command: "command".into(), timeout: "timeout".into() },
        events: to_pairs(&[
            ("SessionStart", "sessionStart"),
            ("SessionEnd", "sessionEnd"),
            ("PreToolUse", "preToolUse"),
            ("PostToolUse", "postToolUse"),
            ("UserPromptSubmit", "beforeSubmitPrompt"),
            ("Stop", "stop"),
            ("PreCompact", "preCompact"),
        ]),
        protocol: Some(protocol),
        ..HookDialect::default()
    }
}

pub(super) fn build_grok_dialect() -> HookDialect {
    let protocol = HookProtocol {
        marker_variable: Some("GROK_HOOK_EVENT".into()),
        runs_hooks_of: vec!["claude-code".into(), "cursor".into()],
        checks_variables: true,
        input_keys: to_pairs(&[
            ("tool_response", "toolResult"),
            ("stop_hook_active", "stopHookActive"),
            ("last_assistant_message", "lastAssistantMessage"),
        ]),
        session_sources: to_pairs(&[("startup", "new")]),
        tools: vec![
            new_tool("Bash", "run_terminal_command", &[]),
            new_tool("Bash", "monitor", &[]),
            new_tool("Read", "read_file", &[("file_path", "target_file")]),
            new_tool("Edit", "search_replace", &[]),
            new_tool("Write", "write", &[]),
            new_tool("Grep", "grep", &[]),
            new_tool("Glob", "list_dir", &[("path", "target_directory")]),
            new_tool("WebFetch", "web_fetch", &[]),
            new_tool("WebSearch", "web_search", &[]),
            new_tool("TodoWrite", "todo_write", &[]),
            new_tool("Agent", "spawn_subagent", &[]),
            new_tool("AskUserQuestion", "ask_user_question", &[]),
            new_tool("ExitPlanMode", "exit_plan_mode", &[]),
        ],
        mcp_tool: Some("{server}__{tool}".into()),
        replies: list_claude_replies(),
        ignores_context: vec!["SessionStart".into(), "UserPromptSubmit".into()],
        ..HookProtocol::default()
    };
    HookDialect { protocol: Some(protocol), ..HookDialect::default() }
}

pub(super) fn build_qwen_dialect() -> HookDialect {
    let protocol = HookProtocol {
        tools: vec![
            new_tool("Bash", "run_shell_command", &[]),
            new_tool("Read", "read_file", &[]),
            new_tool("Edit", "edit", &[]),
            new_tool("Write", "write_file", &[]),
            new_tool("Grep", "grep_search", &[]),
            new_tool("Glob", "glob", &[]),
            new_tool("WebFetch", "web_fetch", &[]),
            new_tool("TodoWrite", "todo_write", &[]),
            new_tool("Skill", "skill", &[]),
            new_tool("Agent", "agent", &[]),
        ],
        mcp_tool: Some("mcp__{server}__{tool}".into()),
        replies: list_claude_replies(),
        ..HookProtocol::default()
    };
    let other_events = ["PostToolUseFailure", "Notification", "SubagentStop", "PreCompact"];
    HookDialect {
        events: to_identity_pairs(&[&BASIC_EVENTS[..], &other_events].concat()),
        expands: true,
        protocol: Some(protocol),
        ..HookDialect::default()
    }
}

pub(super) fn build_kimi_dialect() -> HookDialect {
    let context = nest_output(json!({"additionalContext": "{value}"}));
    let protocol = HookProtocol {
        input_keys: to_pairs(&[("tool_response", "tool_output")]),
        tools: vec![
            new_tool("Bash", "Bash", &[]),
            new_tool("Read", "Read", &[PATH_KEY]),
            new_tool("Edit", "Edit", &[PATH_KEY]),
            new_tool("Write", "Write", &[PATH_KEY]),
            new_tool("Grep", "Grep", &[]),
            new_tool("Glob", "Glob", &[]),
            new_tool("WebFetch", "FetchURL", &[]),
            new_tool("WebSearch", "WebSearch", &[]),
            new_tool("TodoWrite", "TodoList", &[]),
            new_tool("Skill", "Skill", &[]),
            new_tool("Agent", "Agent", &[]),
            new_tool("AskUserQuestion", "AskUserQuestion", &[]),
        ],
        mcp_tool: Some("mcp__{server}__{tool}".into()),
        replies: vec![
            new_reply(AFTER_TOOL, Deny, context.clone()),
            new_reply(ANY_EVENT, Deny, nest_output(build_permission("deny"))),
            new_reply(BEFORE_TOOL, UpdatedInput, nest_output(json!({"updatedInput": "{value}"}))),
            new_reply(ANY_EVENT, Context, context),
        ],
        ..HookProtocol::default()
    };
    let other_events = ["PostToolUseFailure", "Notification", "SubagentStop", "PreCompact"];
    HookDialect {
        format: HookFormat::Listed {
            event: "event".into(),
            name: None,
            strict: None,
            max_timeout: Some(600),
        },
        events: to_identity_pairs(&[&BASIC_EVENTS[..], &other_events].concat()),
        protocol: Some(protocol),
        ..HookDialect::default()
    }
}

pub(super) fn build_vibe_dialect() -> HookDialect {
    let context = json!({"hook_specific_output": {"additional_context": "{value}"}});
    let update = json!({"hook_specific_output": {"tool_input": "{value}"}});
    let protocol = HookProtocol {
        input_keys: to_pairs(&[("tool_use_id", "tool_call_id"), ("tool_response", "tool_output")]),
        // A hook receives these qualified names, not the names that the model calls.
        tools: vec![
            new_tool("Bash", "file_system.bash", &[]),
            new_tool("Bash", "process.start", &[]),
            new_tool("Read", "file_system.read_file", &[]),
            new_tool("Edit", "file_system.search_replace", &[]),
            new_tool("Write", "file_system.write_file", &[]),
            new_tool("Skill", "skill.read", &[("skill", "name")]),
            new_tool("Agent", "agents.spawn", &[("subagent_type", "config_name")]),
        ],
        replies: vec![
            new_reply(AFTER_TOOL, Deny, context.clone()),
            new_reply(ANY_EVENT, Deny, json!({"decision": "deny", "reason": "{value}"})),
            new_reply(BEFORE_TOOL, UpdatedInput, update),
            new_reply(AFTER_TOOL, Context, context),
            new_reply(ANY_EVENT, Message, json!({"system_message": "{value}"})),
        ],
        ..HookProtocol::default()
    };
    HookDialect {
        format: HookFormat::Listed {
            event: "type".into(),
            name: Some("name".into()),
            strict: Some("strict".into()),
            max_timeout: None,
        },
        events: to_pairs(&[
            ("PreToolUse", "pre_tool"),
            ("PostToolUse", "post_tool"),
            ("Stop", "post_agent"),
        ]),
        protocol: Some(protocol),
        ..HookDialect::default()
    }
}

pub(super) fn build_openhands_dialect() -> HookDialect {
    let new_operation = |claude, operation: &str, keys: &[(&str, &str)]| HookTool {
        operation: Some(operation.into()),
        ..new_tool(claude, "file_editor", keys)
    };
    // After a `Stop` hook, the model receives `additionalContext` and not `reason`.
    let denial = json!({"decision": "deny", "reason": "{value}", "additionalContext": "{value}"});
    let protocol = HookProtocol {
        supports_async: true,
        project_shadows_user: true,
        input_keys: to_pairs(&[("cwd", "working_dir"), ("prompt", "message")]),
        tools: vec![
            new_tool("Bash", "terminal", &[]),
            new_operation("Read", "view", &[PATH_KEY]),
            new_operation("Write", "create", &CREATION_KEYS),
            new_tool("Edit", "file_editor", &REPLACEMENT_KEYS),
            new_tool("TodoWrite", "task_tracker", &[]),
            new_tool("Agent", "task", &[]),
        ],
        replies: vec![
            new_reply(ANY_EVENT, Deny, denial),
            new_reply(ANY_EVENT, Context, json!({"additionalContext": "{value}"})),
        ],
        ignores_context: vec!["SessionStart".into(), "PostToolUse".into()],
        ..HookProtocol::default()
    };
    HookDialect {
        events: to_identity_pairs(&BASIC_EVENTS),
        protocol: Some(protocol),
        ..HookDialect::default()
    }
}

fn list_claude_replies() -> Vec<HookReply> {
    vec![
        new_reply(BEFORE_TOOL, Deny, nest_output(build_permission("deny"))),
        new_reply(BEFORE_TOOL, Ask, nest_output(build_permission("ask"))),
        new_reply(BEFORE_TOOL, UpdatedInput, nest_output(json!({"updatedInput": "{value}"}))),
        new_reply(ANY_EVENT, Deny, json!({"decision": "block", "reason": "{value}"})),
        new_reply(ANY_EVENT, Context, nest_output(json!({"additionalContext": "{value}"}))),
        new_reply(ANY_EVENT, Message, json!({"systemMessage": "{value}"})),
        new_reply(ANY_EVENT, Halt, json!({"continue": false, "stopReason": "{value}"})),
    ]
}

fn build_permission(decision: &str) -> Value {
    json!({"permissionDecision": decision, "permissionDecisionReason": "{value}"})
}

/// Wraps `fields` in Claude Code's `hookSpecificOutput`.
fn nest_output(mut fields: Value) -> Value {
    fields["hookEventName"] = "{event}".into();
    Value::from_iter([("hookSpecificOutput", fields)])
}

fn new_reply(event: Option<&str>, signal: HookSignal, template: Value) -> HookReply {
    HookReply { event: event.map(str::to_owned), signal, template }
}

fn new_tool(claude: &str, native: &str, input_keys: &[(&str, &str)]) -> HookTool {
    let (claude, native) = (claude.into(), native.into());
    HookTool { claude, native, input_keys: to_pairs(input_keys), ..HookTool::default() }
}

fn new_patch_tool(claude: &str) -> HookTool {
    HookTool { is_patch: true, ..new_tool(claude, "apply_patch", &[]) }
}
