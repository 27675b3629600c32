//! Extracts the components that a harness loaded from a finished session.
//!
//! Lists keep duplicates, so that a test can assert "exactly once".

use providerctl_tests::CommandOutput;
use serde_json::Value;

use super::Harness;

/// One finished session.
pub(crate) struct Session {
    harness: Harness,
    /// Output of the harness process.
    pub(crate) output: CommandOutput,
    /// Requests that the mock received, each with `line`, `headers` and `body`.
    pub(crate) requests: Vec<Value>,
}

impl Session {
    /// Asserts that `expected_count` lines of the model's context contain `text`.
    #[track_caller]
    pub(crate) fn assert_sent(&self, text: &str, expected_count: usize) {
        let context = self.get_context();
        let lines: Vec<_> = context.lines().filter(|line| line.contains(text)).collect();
        assert_eq!(lines.len(), expected_count, "{:?} sent `{text}` in {lines:#?}", self.harness);
    }

    pub(super) fn new(harness: Harness, output: CommandOutput, log: &str) -> Self {
        Self { harness, output, requests: parse_json_lines(log).collect() }
    }

    /// Returns the main model request, which is much larger than a title or token count request.
    #[track_caller]
    fn find_main_request(&self) -> &Value {
        let bodies = self.requests.iter().map(|request| &request["body"]);
        let largest =
            bodies.filter(|body| body.is_object()).max_by_key(|body| body.to_string().len());
        largest.unwrap_or_else(|| {
            panic!("{:?} sent no model request:\n{}", self.harness, self.output.text())
        })
    }

    /// Returns all text that was sent to the model.
    #[track_caller]
    pub(crate) fn get_context(&self) -> String {
        let mut text = String::new();
        collect_text(self.find_main_request(), &mut text);
        text
    }

    /// Returns the names of the tools offered to the model.
    pub(crate) fn list_tools(&self) -> Vec<String> {
        let tools = &self.find_main_request()["tools"];
        let tools =
            if self.harness == Harness::Gemini { &tools[0]["functionDeclarations"] } else { tools };
        let tools = tools.as_array().into_iter().flatten();
        tools.filter_map(|tool| get_name(tool.get("function").unwrap_or(tool))).collect()
    }

    pub(crate) fn list_skills(&self) -> Vec<String> {
        match self.harness {
            Harness::Claude => self.list_names("init", "/skills"),
            Harness::Copilot => self.list_names("session.skills_loaded", "/data/skills"),
            Harness::Codex => self.find_text_between("- ", ": (file: "),
            Harness::Gemini | Harness::OpenCode => self.find_text_between("<name>", "</name>"),
            other => panic!("no parser for the skill list of {other:?}"),
        }
    }

    pub(crate) fn list_agents(&self) -> Vec<String> {
        match self.harness {
            Harness::Claude => self.list_names("init", "/agents"),
            Harness::Copilot => self.list_names("session.custom_agents_updated", "/data/agents"),
            Harness::Codex => self.find_text_between("", ": {"),
            Harness::Gemini => self.find_text_between("- ", " -> "),
            Harness::OpenCode => self.find_text_between("- ", ": "),
            other => panic!("no parser for the agent list of {other:?}"),
        }
    }

    /// Returns the listed commands. Only Claude Code and Copilot list commands in a session.
    pub(crate) fn list_commands(&self) -> Option<Vec<String>> {
        match self.harness {
            Harness::Claude => Some(self.list_names("init", "/slash_commands")),
            Harness::Copilot => Some(self.list_skills()),
            _ => None,
        }
    }

    /// Returns the `mcp-server-everything` servers that completed a handshake.
    pub(crate) fn list_servers(&self) -> Vec<String> {
        let (prefix, suffix) = match self.harness {
            // These harnesses defer loading a server's tools, so the model gets only its name.
            Harness::Claude => return self.list_connected_servers("init", "/mcp_servers"),
            Harness::Codex => return self.find_text_between("- mcp__", ": "),
            Harness::Copilot => ("", "-echo"),
            // Without a terminal, Gemini offers no tool that needs approval.
            Harness::Gemini => {
                return self.find_text_between(
                    "The following are instructions provided by the tool server '",
                    "'",
                );
            }
            Harness::OpenCode => ("", "_echo"),
            other => panic!("no parser for the server list of {other:?}"),
        };
        let parse_server_name =
            |tool: &String| Some(tool.strip_prefix(prefix)?.strip_suffix(suffix)?.into());
        self.list_tools().iter().filter_map(parse_server_name).collect()
    }

    /// Returns the text between `start` and `end` in each context line that has both.
    fn find_text_between(&self, start: &str, end: &str) -> Vec<String> {
        let find_in_line =
            |line: &str| Some(line.trim().strip_prefix(start)?.split_once(end)?.0.into());
        self.get_context().lines().filter_map(find_in_line).collect()
    }

    fn list_names(&self, event: &str, pointer: &str) -> Vec<String> {
        self.get_items(event, pointer).iter().filter_map(get_name).collect()
    }

    fn list_connected_servers(&self, event: &str, pointer: &str) -> Vec<String> {
        let items = self.get_items(event, pointer);
        items.iter().filter(|item| item["status"] == "connected").filter_map(get_name).collect()
    }

    /// Returns the array at `pointer` in the last `event` that the harness printed.
    fn get_items(&self, event: &str, pointer: &str) -> Vec<Value> {
        let is_event = |line: &Value| line["type"] == event || line["subtype"] == event;
        let last = parse_json_lines(&self.output.stdout).filter(is_event).last();
        let items = last.as_ref().and_then(|line| line.pointer(pointer)?.as_array());
        items.unwrap_or_else(|| panic!("no `{event}` in:\n{}", self.output.text())).clone()
    }
}

fn parse_json_lines(text: &str) -> impl Iterator<Item = Value> {
    text.lines().filter_map(|line| serde_json::from_str(line).ok())
}

fn get_name(item: &Value) -> Option<String> {
    item.get("name").unwrap_or(item).as_str().map(str::to_owned)
}

fn collect_text(value: &Value, text: &mut String) {
    match value {
        Value::String(string) => text.extend([string, "\n"]),
        Value::Array(items) => items.iter().for_each(|item| collect_text(item, text)),
        Value::Object(fields) => fields.values().for_each(|field| collect_text(field, text)),
        _ => {}
    }
}
