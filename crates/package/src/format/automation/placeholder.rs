//! Parses templates that contain `{{form.NAME}}` and `{{automation.PATH}}` placeholders.

use crate::format::validation::is_alphanumeric_or;

/// A segment of a template.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Part<'a> {
    Text(&'a str),
    /// The value of a field of the form.
    Form(&'a str),
    /// The value at a dotted path of the entry.
    Automation(&'a str),
}

/// Splits `text`, or returns `None` if a `{{` starts no valid placeholder. There is no escape syntax.
pub(super) fn parse(mut text: &str) -> Option<Vec<Part<'_>>> {
    let mut parts = Vec::new();
    while let Some((before, after_braces)) = text.split_once("{{") {
        let (expression, after) = after_braces.split_once("}}")?;
        let placeholder =
            match expression.split_once('.').filter(|(_, path)| is_alphanumeric_or(path, "_."))? {
                ("form", name) => Part::Form(name),
                ("automation", path) => Part::Automation(path),
                _ => return None,
            };
        parts.extend([Part::Text(before), placeholder]);
        text = after;
    }
    parts.push(Part::Text(text));
    parts.retain(|part| *part != Part::Text(""));
    Some(parts)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::{Part, parse};

    const FRAGMENTS: &[&str] = &[
        "{{",
        "}}",
        "{",
        "}",
        "form",
        "automation",
        ".",
        "a",
        "_",
        " ",
        "é",
        "\n",
        "{{form.x}}",
        "{{automation.a.b}}",
    ];

    fn format_part(part: Part<'_>) -> String {
        match part {
            Part::Text(text) => text.to_owned(),
            Part::Form(name) => format!("{{{{form.{name}}}}}"),
            Part::Automation(path) => format!("{{{{automation.{path}}}}}"),
        }
    }

    #[test]
    fn placeholders_need_a_known_namespace_and_closing_braces() {
        assert_eq!(
            parse("{ {{form.a}}}"),
            Some(vec![Part::Text("{ "), Part::Form("a"), Part::Text("}")])
        );
        for invalid in [
            "{{",
            "{{form.}}",
            "{{ form.a }}",
            "{{secrets.a}}",
            "{{{form.a}}",
            "{{form.a}",
            "{{form}}",
        ] {
            assert_eq!(parse(invalid), None, "{invalid}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 4096, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn parsing_never_panics_and_round_trips(pieces in prop::collection::vec(prop::sample::select(FRAGMENTS), 0..10)) {
            let text = pieces.concat();
            if let Some(parts) = parse(&text) {
                prop_assert!(!parts.iter().any(|part| matches!(part, Part::Text(text) if text.contains("{{"))), "a text part contains an opening delimiter");
                prop_assert_eq!(parts.into_iter().map(format_part).collect::<String>(), text);
            }
        }
    }
}
