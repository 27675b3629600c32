//! Maps the product and program names of the built-in harnesses to their IDs.

use super::BUILTIN_IDS;

const VENDOR_PREFIXES: [&str; 8] =
    ["anthropic", "github", "google", "mistral", "moonshot", "openai", "xai", "alibaba"];
const PRODUCT_SUFFIXES: [&str; 5] = ["cli", "agent", "coding", "code", "build"];

/// Returns the built-in ID that `name` refers to, ignoring letter case, separators, a vendor
/// prefix and product suffixes.
pub fn find_builtin_id(name: &str) -> Option<&'static str> {
    let stem = to_stem(name);
    BUILTIN_IDS.into_iter().find(|id| to_stem(id) == stem)
}

fn to_stem(name: &str) -> String {
    let joined_name = name.to_ascii_lowercase().replace(['-', '_', ' '], "");
    let unprefixed_name =
        VENDOR_PREFIXES.iter().find_map(|prefix| joined_name.strip_prefix(prefix));
    let stem =
        PRODUCT_SUFFIXES.iter().fold(unprefixed_name.unwrap_or(&joined_name), |rest, suffix| {
            rest.strip_suffix(suffix).unwrap_or(rest)
        });
    stem.to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn product_names_map_to_ids() {
        let cases = [
            ("Claude", Some("claude-code")),
            ("claude_code", Some("claude-code")),
            ("gemini-cli", Some("gemini")),
            ("github-copilot", Some("copilot")),
            ("OpenAI-Codex-CLI", Some("codex")),
            ("open-code", Some("opencode")),
            ("grok", Some("grok-build")),
            ("pi-coding-agent", Some("pi")),
            ("kilocode", Some("kilo")),
            ("mistral-vibe", Some("vibe")),
            ("code", None),
            ("pi-fork", None),
        ];
        for (name, expected) in cases.into_iter().chain(BUILTIN_IDS.map(|id| (id, Some(id)))) {
            assert_eq!(find_builtin_id(name), expected, "{name}");
        }
    }
}
