//! Substitutes the defaults of a plugin's `userConfig` where the plugin is not loaded.

use serde_json::Value;

use super::name_map::{edit_text, iter_literals};
use crate::{
    Body, Piece, Plugin, Prompt, SKILL_FILE, Transport,
    parse::prompt::find_shell_commands,
    syntax::{Markdown, YamlMode},
};

/// Returns `true` if `body` is a server that refers to an option of the plugin `manifest`.
pub(super) fn uses_options(body: &Body, manifest: &Value) -> bool {
    let (Body::Mcp(server), Some(options)) = (body, manifest["userConfig"].as_object()) else {
        return false;
    };
    let is_option =
        |name: &str| options.keys().any(|key| Plugin::format_option_variable(key) == name);
    server
        .iter_pieces()
        .any(|piece| matches!(piece, Piece::Variable(variable) if is_option(&variable.name)))
}

/// The key and default value of each option that has a default and is not `sensitive`.
pub(super) struct OptionDefaults(Vec<(String, String)>);

impl OptionDefaults {
    pub(super) fn from_manifest(manifest: &Value) -> Self {
        let options = manifest["userConfig"].as_object().into_iter().flatten();
        let public_options = options.filter(|(_, option)| option["sensitive"] != true);
        let defaults = public_options.filter_map(|(key, option)| {
            let default = option.get("default").filter(|default| !default.is_null())?;
            Some((key.clone(), default.as_str().map_or_else(|| default.to_string(), Into::into)))
        });
        Self(defaults.collect())
    }

    /// Returns `text` with the default in place of each `${user_config.KEY}`.
    fn substitute(&self, text: &str) -> String {
        let mut parts = text.split("${user_config.");
        let mut substituted_text = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let substitution = part.split_once('}').and_then(|(key, rest)| {
                Some([self.0.iter().find(|option| option.0 == key)?.1.as_str(), rest])
            });
            substituted_text.extend(substitution.unwrap_or(["${user_config.", part]));
        }
        substituted_text
    }

    /// Lists the shell commands that `text` has only after substitution.
    pub(super) fn list_added_commands(&self, text: &str) -> Vec<String> {
        let declared_commands = find_shell_commands(text);
        let substituted_text = self.substitute(text);
        let mut commands = find_shell_commands(&substituted_text);
        commands.retain(|command| !declared_commands.contains(command));
        if substituted_text != text && Prompt::escape_incomplete_fences(&substituted_text).is_some()
        {
            commands.push("a command that an option and an empty argument form".into());
        }
        commands
    }

    /// Substitutes in the body of the Markdown `text`, unless that would add an unapproved command.
    pub(super) fn substitute_in_body(&self, text: &str) -> String {
        let Ok(mut markdown) = Markdown::parse(SKILL_FILE.into(), text.into(), YamlMode::Strict)
        else {
            return text.into();
        };
        let body = self.substitute(markdown.body());
        let count_markers = |text: &str| text.matches("!`").count();
        if count_markers(&body) == count_markers(markdown.body())
            && self.list_added_commands(markdown.body()).is_empty()
        {
            markdown.set_body(&body);
        }
        markdown.text
    }

    /// Substitutes in the prompt of `body`, or sets the defaults of a server's variables.
    pub(super) fn apply(&self, body: &mut Body) {
        if self.0.is_empty() {
            return;
        }
        let substitute_text = |text: &mut String| *text = self.substitute(text);
        match body {
            Body::Skill(skill) => {
                let mut files = skill.files.to_vec();
                for (_, blob) in files.iter_mut().filter(|file| file.0.as_str() == SKILL_FILE) {
                    edit_text(blob, |text| self.substitute_in_body(text));
                }
                skill.files = files.into();
            }
            Body::Agent(agent) => iter_literals(&mut agent.prompt).for_each(substitute_text),
            Body::Command(command) => iter_literals(&mut command.prompt).for_each(substitute_text),
            Body::Mcp(server) => self.set_variable_defaults(&mut server.transport),
            _ => {}
        }
    }

    fn set_variable_defaults(&self, transport: &mut Transport) {
        let (mut templates, pairs): (Vec<_>, _) = match transport {
            Transport::Stdio { command, args, env, cwd } => {
                (args.iter_mut().chain([command]).chain(cwd).collect(), env)
            }
            Transport::Http { url, headers, .. } => (vec![url], headers),
        };
        templates.extend(pairs.iter_mut().map(|(_, value)| value));
        for piece in templates.into_iter().flat_map(|template| &mut template.0) {
            if let Piece::Variable(variable) = piece
                && let Some((_, default)) = self
                    .0
                    .iter()
                    .find(|(key, _)| Plugin::format_option_variable(key) == variable.name)
            {
                variable.default = Some(default.clone());
            }
        }
    }
}
