//! Quoting for POSIX shell text.

/// The quotes around a position in shell text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Quoting {
    Unquoted,
    Single,
    Double,
}

/// Returns `text` as one shell word.
pub fn quote_word(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Returns `script` as one shell word that a harness does not expand.
pub(super) fn quote_without_expansion(script: &str) -> String {
    // An empty string after each `$` prevents expansion by the harness but not by the shell.
    quote_word(script).replace('$', "$''")
}

/// Replaces `variable` in `script` with shell text that evaluates to the literal `value`.
pub(crate) fn substitute_literal(script: &str, variable: &str, value: &str) -> String {
    if value.chars().all(|character| character.is_alphanumeric() || "/._-".contains(character)) {
        return script.replace(variable, value);
    }
    let word = quote_word(value);
    replace_variable(script, variable, |quoting| match quoting {
        Quoting::Unquoted => word.clone(),
        Quoting::Single => format!("'{word}'"),
        Quoting::Double => format!("\"{word}\""),
    })
}

/// Replaces each `variable` in `script` with the result of `replacement` for its quoting context.
pub(crate) fn replace_variable(
    script: &str,
    variable: &str,
    replacement: impl Fn(Quoting) -> String,
) -> String {
    let mut output = String::with_capacity(script.len());
    let mut quoting = Quoting::Unquoted;
    // The quoting to restore at the `)` of each open subshell or command substitution.
    let mut quoting_stack = Vec::new();
    let mut rest = script;
    while let Some(character) = rest.chars().next() {
        let is_identifier_part = |next: char| next.is_ascii_alphanumeric() || next == '_';
        let after_variable = rest
            .strip_prefix(variable)
            .filter(|after| variable.ends_with('}') || !after.starts_with(is_identifier_part));
        if let Some(after) = after_variable {
            output.push_str(&replacement(quoting));
            rest = after;
            continue;
        }
        let mut length = character.len_utf8();
        match (quoting, character) {
            (Quoting::Single, '\'') | (Quoting::Double, '"') => quoting = Quoting::Unquoted,
            (Quoting::Single, _) => {}
            (_, '\\') => length += rest[1..].chars().next().map_or(0, char::len_utf8),
            (Quoting::Double, '$') if rest.starts_with("$(") => {
                quoting_stack.push(std::mem::replace(&mut quoting, Quoting::Unquoted));
                length = 2;
            }
            (Quoting::Unquoted, '\'') => quoting = Quoting::Single,
            (Quoting::Unquoted, '"') => quoting = Quoting::Double,
            (Quoting::Unquoted, '(') => quoting_stack.push(quoting),
            (Quoting::Unquoted, ')') => quoting = quoting_stack.pop().unwrap_or(quoting),
            _ => {}
        }
        output.push_str(&rest[..length]);
        rest = &rest[length..];
    }
    output
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn substituted_value_stays_one_literal_word() {
        let scripts = [
            "printf %s ${ROOT}/x",
            "printf %s \"${ROOT}/x\"",
            "printf %s '${ROOT}/x'",
            "printf %s \"$(printf %s ${ROOT})/x\"",
            ": \\' \"it's\"; (printf %s \"$(printf %s \"${ROOT}\")\"/x)",
        ];
        for value in ["/plain", "/my home", "/it's \"$(false)\" `false` \\ *"] {
            for script in scripts {
                let script = substitute_literal(script, "${ROOT}", value);
                let output = Command::new("sh").args(["-c", &script]).output().unwrap();
                assert_eq!(output.stdout, format!("{value}/x").as_bytes(), "{script}");
            }
        }
    }
}
