//! Computes the digest that binds an approval to a component's content.
//!
//! `approvals.json` stores these digests, so the hashed bytes are a stored format: a change to
//! them revokes every user's approvals. The literals here are independent of Rust identifiers and
//! of displayed text. A new `Effect` needs a new tag; a new field must add no bytes at its default.

use package::{Hook, Kind, Permission, Server};
use protocol::{Digest, Hasher};
use workspace::ComponentId;

use crate::plan::Effect;

/// Hashes the `owner`, its `effects`, the digests of its outputs, and the definition of its
/// `server`.
///
/// `server` is encoded as in `approvals.json`.
pub(super) fn compute_digest(
    owner: &ComponentId,
    effects: &[Effect],
    output_digests: impl IntoIterator<Item = Digest>,
    server: Option<&Server>,
) -> Digest {
    let mut hasher = Hasher::default();
    hasher.update(encode_owner(owner));
    hasher.update(format!(" [{}]", join_items(effects.iter().map(encode_effect))));
    for digest in output_digests {
        hasher.update(digest.as_bytes());
    }
    if let Some(server) = server {
        hasher.update(serde_json::json!(server).to_string());
    }
    hasher.finish()
}

/// Hashes the options of `hook` that affect its execution and are not in its unadapted outputs.
pub(super) fn digest_hook_options(hook: &Hook) -> Option<Digest> {
    let is_label = |key: &str| matches!(key, "name" | "description" | "comment" | "statusMessage");
    let fields: Vec<_> = hook.fields.iter().filter(|(key, _)| !is_label(key)).collect();
    (hook.condition.is_some() || !fields.is_empty())
        .then(|| Digest::of(serde_json::json!([hook.matcher, hook.condition, fields]).to_string()))
}

fn encode_owner(owner: &ComponentId) -> String {
    let kind = match owner.kind {
        Kind::Skill => "skill",
        Kind::Agent => "agent",
        Kind::Command => "command",
        Kind::Instruction => "instruction",
        Kind::Mcp => "mcp",
        Kind::Hook => "hook",
        Kind::Setting => "setting",
        Kind::Root => "root",
        Kind::Plugin => "plugin",
    };
    let name = owner.name.as_str();
    match &owner.package {
        Some(package) => format!("{kind} `{name}` of package `{}`", package.as_str()),
        None => format!("{kind} `{name}` of the manifest"),
    }
}

fn encode_effect(effect: &Effect) -> String {
    match effect {
        Effect::Starts { command, confined_to, secrets } => {
            let permissions = confined_to.as_ref().map(|permissions| {
                format!("{{{}}}", join_items(permissions.iter().copied().map(encode_permission)))
            });
            format!(
                "Starts {{ command: {}, confined_to: {}, secrets: {} }}",
                encode_string(command),
                encode_option(permissions),
                encode_strings(secrets)
            )
        }
        Effect::Connects { url, secrets } => format!(
            "Connects {{ url: {}, secrets: {} }}",
            encode_string(url),
            encode_strings(secrets)
        ),
        Effect::Runs { on, command } => format!(
            "Runs {{ on: {}, command: {} }}",
            encode_option(on.as_deref().map(encode_string)),
            encode_string(command)
        ),
        Effect::PreApproves(tool) => format!("PreApproves({})", encode_string(tool)),
        Effect::Sets(setting) => format!("Sets({})", encode_string(setting)),
        Effect::Replaces(previous) => format!("Replaces({})", encode_effect(previous)),
        // The definition of the server has the pin.
        Effect::Installs { .. } => "Installs".to_owned(),
        Effect::Hosts(rules) => {
            format!("Hosts({})", join_items(rules.iter().map(ToString::to_string)))
        }
    }
}

fn encode_permission(permission: Permission) -> &'static str {
    match permission {
        Permission::WorkspaceRead => "WorkspaceRead",
        Permission::WorkspaceWrite => "WorkspaceWrite",
        Permission::ShellExecute => "ShellExecute",
        Permission::NetworkAccess => "NetworkAccess",
        Permission::CredentialsRead => "CredentialsRead",
        Permission::McpStart => "McpStart",
        Permission::GitRead => "GitRead",
        Permission::GitWrite => "GitWrite",
        Permission::ArtifactRead => "ArtifactRead",
        Permission::ArtifactWrite => "ArtifactWrite",
    }
}

/// Quotes `text`, with `\u{HEX}` for control, combining and other non-printable characters.
fn encode_string(text: &str) -> String {
    let mut encoded_text = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => encoded_text.extend(['\\', character]),
            '\0' => encoded_text.push_str("\\0"),
            '\t' => encoded_text.push_str("\\t"),
            '\n' => encoded_text.push_str("\\n"),
            '\r' => encoded_text.push_str("\\r"),
            ' '..='~' => encoded_text.push(character),
            // `escape_debug` is the only public access to the standard library's printability
            // table.
            _ if character.escape_debug().len() == 1 => encoded_text.push(character),
            _ => encoded_text.extend(character.escape_unicode()),
        }
    }
    encoded_text + "\""
}

fn encode_strings(texts: &[String]) -> String {
    format!("[{}]", join_items(texts.iter().map(|text| encode_string(text))))
}

fn encode_option(encoded: Option<String>) -> String {
    encoded.map_or_else(|| "None".to_owned(), |value| format!("Some({value})"))
}

fn join_items(items: impl Iterator<Item = impl Into<String>>) -> String {
    items.map(Into::into).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    const SERVER: &str = r#"{"transport":{"Stdio":{"command":[{"Literal":"run"}],"args":[["PackageRoot"]],"env":[["A",[{"Variable":{"name":"A","default":null,"secret":true}}]]],"cwd":null}},"tools":"All","confinement":["git.read"]}"#;

    fn create_effects() -> Vec<Effect> {
        let permissions = Permission::NAMES.iter().map(|name| name.parse().unwrap()).collect();
        let secrets = vec!["A".to_owned(), "B".to_owned()];
        vec![
            Effect::Starts { command: "a b".into(), confined_to: Some(permissions), secrets },
            Effect::Starts { command: "a".into(), confined_to: None, secrets: Vec::new() },
            Effect::Connects { url: "https://example.com".into(), secrets: vec!["A".into()] },
            Effect::Runs { on: Some("Stop".into()), command: "true".into() },
            Effect::Runs { on: None, command: "date".into() },
            Effect::PreApproves("Bash(git add:*)".into()),
            Effect::Replaces(Box::new(Effect::Sets("env.A = 1".into()))),
        ]
    }

    #[test]
    fn digest_equals_that_of_release_0_1_0() {
        let name = "tracker".parse().unwrap();
        let owner = ComponentId { package: "team".parse().ok(), kind: Kind::Mcp, name };
        let server = serde_json::from_str(SERVER).unwrap();
        let digest = compute_digest(&owner, &create_effects(), [Digest::of("a")], Some(&server));
        assert_eq!(
            digest.to_hex(),
            "db9f976fae4c6d84117593efd2130d1d2758534867e9885fbde032e3bc4f3d7c"
        );
    }

    #[test]
    fn strings_are_escaped_as_in_release_0_1_0() {
        for (text, expected) in [
            ("", r#""""#),
            ("it's \"a\" \\", r#""it's \"a\" \\""#),
            ("\0\t\r\n\x1b\x7f", r#""\0\t\r\n\u{1b}\u{7f}""#),
            ("é 日本 🎉", r#""é 日本 🎉""#),
            ("e\u{301} ⚠\u{fe0f}\u{a0}\u{200b}", r#""e\u{301} ⚠\u{fe0f}\u{a0}\u{200b}""#),
        ] {
            assert_eq!(encode_string(text), expected);
        }
    }
}
