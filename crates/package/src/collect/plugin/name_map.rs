//! Rewrites references to the components of plugins.

use std::collections::HashMap;

use crate::{Blob, Body, Prompt, Span, Tool, parse::reference::is_name_char};

/// Maximum number of `:`-separated segments in a reference.
const MAX_SEGMENTS: usize = 8;

/// A map from `PLUGIN:NAME` and `mcp__plugin_PLUGIN_SERVER` to their replacements.
#[derive(Default)]
pub(super) struct NameMap {
    replacements: HashMap<String, String>,
    /// The installed names of a plugin's servers, by the prefix `mcp__plugin_PLUGIN_`.
    wildcard_servers: HashMap<String, Vec<String>>,
}

impl NameMap {
    /// Maps `reference` to `replacement`. The first entry for a reference takes precedence.
    pub(super) fn insert(&mut self, reference: String, replacement: String) {
        self.replacements.entry(reference).or_insert(replacement);
    }

    /// Adds `server` to those that `prefix` expands to if a wildcard follows it.
    pub(super) fn add_wildcard_server(&mut self, prefix: String, server: &str) {
        self.wildcard_servers.entry(prefix).or_default().push(server.to_owned());
    }

    /// Returns `true` if rewriting can change any text.
    pub(super) fn has_changes(&self) -> bool {
        self.replacements.iter().any(|(reference, replacement)| reference != replacement)
    }

    /// Returns `text` with every reference replaced.
    pub(super) fn rewrite(&self, text: &str) -> String {
        let is_separator = |c: char| !is_name_char(c) && c != ':';
        let mut rewritten = String::with_capacity(text.len());
        let mut rest = text;
        for token in text.split_inclusive(is_separator) {
            let word = token.trim_end_matches(is_separator);
            if let Some(expanded) = self.expand_wildcard(word, &rest[word.len()..]) {
                rewritten.extend([&expanded, &token[word.len()..]]);
            } else if let Some((len, replacement)) = self.find_prefix(word) {
                rewritten.extend([replacement, &token[len..]]);
            } else {
                rewritten.push_str(token);
            }
            rest = &rest[token.len()..];
        }
        rewritten
    }

    /// Returns the replacement of `prefix` if `rest` starts with the wildcard of a tool list or of a
    /// regular expression.
    fn expand_wildcard(&self, prefix: &str, rest: &str) -> Option<String> {
        let is_regex = rest.starts_with(".*") || rest.starts_with(".+");
        if !is_regex && !rest.starts_with('*') {
            return None;
        }
        Some(match self.wildcard_servers.get(prefix)?.as_slice() {
            servers @ [_, _, ..] if is_regex => format!("mcp__({})__", servers.join("|")),
            servers => format!("mcp__{}__", servers.join("__*, mcp__")),
        })
    }

    /// Rewrites each of `tools`. A wildcard becomes one tool for each server.
    fn rewrite_tools(&self, tools: &mut Vec<Tool>) {
        for mut tool in std::mem::take(tools) {
            if !tool.is_shell() {
                tool.pattern = tool.pattern.map(|pattern| self.rewrite(&pattern));
            }
            let names = self.rewrite(&tool.name);
            tools.extend(names.split(", ").map(|name| Tool { name: name.into(), ..tool.clone() }));
        }
    }

    /// Returns the length and the replacement of the longest reference that starts `token`.
    fn find_prefix(&self, token: &str) -> Option<(usize, &str)> {
        let separator = match token {
            _ if token.starts_with("mcp__") => "__",
            _ if token.contains(':') => ":",
            _ => return None,
        };
        let end_offsets =
            token.match_indices(separator).map(|(index, _)| index).chain([token.len()]);
        let find_replacement =
            |end: usize| Some((end, self.replacements.get(&token[..end])?.as_str()));
        end_offsets.take(MAX_SEGMENTS).filter_map(find_replacement).last()
    }

    /// Rewrites the references in all text of `body` that a model or a harness reads.
    pub(super) fn rewrite_body(&self, body: &mut Body) {
        let rewrite_text = |text: &mut String| *text = self.rewrite(text);
        let native = match body {
            Body::Skill(skill) => {
                let mut files = skill.files.to_vec();
                for (_, blob) in files.iter_mut().filter(|file| file.0.as_str().ends_with(".md")) {
                    edit_text(blob, |text| self.rewrite(text));
                }
                skill.files = files.into();
                return self.rewrite_tools(&mut skill.allowed_tools);
            }
            Body::Agent(agent) => {
                rewrite_text(&mut agent.description);
                iter_literals(&mut agent.prompt).for_each(rewrite_text);
                let lists = agent.tools.iter_mut().chain([&mut agent.denied_tools]);
                lists.for_each(|tools| self.rewrite_tools(tools));
                agent.native.as_mut()
            }
            Body::Command(command) => {
                command.description.iter_mut().for_each(rewrite_text);
                iter_literals(&mut command.prompt).for_each(rewrite_text);
                self.rewrite_tools(&mut command.allowed_tools);
                command.native.as_mut()
            }
            Body::Instruction(instruction) => {
                return iter_literals(&mut instruction.text).for_each(rewrite_text);
            }
            Body::Hook(hooks) => {
                return hooks.iter_mut().flat_map(|hook| &mut hook.matcher).for_each(rewrite_text);
            }
            Body::Mcp(_) | Body::Setting(_) | Body::Root(_) | Body::Plugin(_) => return,
        };
        native.into_iter().flat_map(|native| &mut native.fields).for_each(|field| {
            rewrite_text(&mut field.1);
        });
    }
}

/// Iterates over the literal spans of `prompt`.
pub(super) fn iter_literals(prompt: &mut Prompt) -> impl Iterator<Item = &mut String> {
    prompt.0.iter_mut().filter_map(|span| match span {
        Span::Literal(text) => Some(text),
        _ => None,
    })
}

/// Returns the content of `blob` if it is readable UTF-8. Apply reports an unreadable file.
pub(super) fn read_text(blob: &Blob) -> Option<String> {
    String::from_utf8(blob.read().ok()?).ok()
}

/// Replaces the text of `blob` with the result of `edit`. If the text is unchanged, `blob` still
/// refers to its file.
pub(crate) fn edit_text(blob: &mut Blob, edit: impl FnOnce(&str) -> String) {
    let Some(text) = read_text(blob) else { return };
    let edited_text = edit(&text);
    if edited_text != text {
        *blob = blob.with_text(edited_text);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_references_are_rewritten() {
        let mut map = NameMap::default();
        for (reference, replacement) in
            [("kit:a", "a"), ("kit:a:b", "a-b"), ("mcp__plugin_kit_db", "mcp__db")]
        {
            map.insert(reference.into(), replacement.into());
        }
        for server in ["db", "web"] {
            map.add_wildcard_server("mcp__plugin_kit_".into(), server);
        }
        for (text, expected) in [
            ("Read, mcp__plugin_kit_*", "Read, mcp__db__*, mcp__web__*"),
            ("Bash|mcp__plugin_kit_.*__put", "Bash|mcp__(db|web)__.*__put"),
            ("use kit:a.", "use a."),
            ("/kit:a:b, `kit:a`: é", "/a-b, `a`: é"),
            ("Skill(kit:a:*)", "Skill(a:*)"),
            ("kit:a—kit:a", "a—a"),
            ("toolkit:a my-kit:a kit:ab kit:a-c kit:", "toolkit:a my-kit:a kit:ab kit:a-c kit:"),
            ("mcp__plugin_kit_db__echo|mcp__plugin_kit_db", "mcp__db__echo|mcp__db"),
            ("mcp__plugin_kit_db__.*", "mcp__db__.*"),
            ("mcp__plugin_kit_db2__echo", "mcp__plugin_kit_db2__echo"),
        ] {
            assert_eq!(map.rewrite(text), expected);
        }
    }
}
