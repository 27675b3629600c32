//! Changes the values of a YAML text, and keeps the text of all other values.

use std::ops::Range;

use granit_parser::{Event, Parser, ScalarStyle, StrInput, StructureStyle};
use serde_json::{Map, Value};

use super::{
    markdown::{detect_newline, format_scalar},
    yaml::{self, YamlMode},
};

/// The text of a value.
struct Span {
    range: Range<usize>,
    /// `false` if `range` may omit an indicator, as for a block list, a block scalar or an empty value.
    has_exact_start: bool,
    children: Children,
}

/// The parts of a value that can be changed separately.
enum Children {
    /// A value that is replaced as a whole, such as a scalar or a collection in flow style.
    None,
    Items(Vec<Span>),
    /// The key and the value of each member.
    Members(Vec<(Span, Span)>),
}

/// A text that is copied to `output` from start to end, with replacements.
struct Rewriter<'a> {
    text: &'a str,
    output: String,
    copied_end: usize,
}

/// Returns `text`, which parses as `old`, changed so that it parses as `new`.
///
/// Returns `None` if a changed value is shared through an anchor.
pub(super) fn rewrite_text(text: &str, old: &Value, new: &Value) -> Option<String> {
    let root = read_span(text, &mut Parser::new_from_str(text))?;
    let mut rewriter = Rewriter { text, output: String::new(), copied_end: 0 };
    rewriter.rewrite_value(&root, (root.range.start, ""), old, new);
    let output = rewriter.output + &text[rewriter.copied_end..];
    let (value, _) = yaml::parse(&output, 1, YamlMode::Lenient).ok()?;
    (value == *new).then_some(output)
}

/// Reads the next value of `text`. Returns `None` at the end of the text.
fn read_span<'a>(text: &str, events: &mut Parser<'a, StrInput<'a>>) -> Option<Span> {
    // Each collection that has started, with its offset and the values that it has so far.
    let mut open_collections: Vec<(usize, StructureStyle, Vec<Span>)> = Vec::new();
    for (event, span) in events.map_while(Result::ok) {
        let mut range = span.byte_range()?;
        let span = match event {
            Event::SequenceStart { style, .. } | Event::MappingStart { style, .. } => {
                open_collections.push((range.start, style, Vec::new()));
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let (start, style, values) = open_collections.pop()?;
                let is_list = matches!(event, Event::SequenceEnd { .. });
                let is_block = matches!(style, StructureStyle::Block);
                let end =
                    values.last().filter(|_| is_block).map_or(range.end, |last| last.range.end);
                let children = match (is_block, is_list) {
                    (true, false) => to_members(values),
                    (true, true) if values.iter().all(|item| item.has_exact_start) => {
                        Children::Items(values)
                    }
                    _ => Children::None,
                };
                Span { range: start..end, has_exact_start: !(is_block && is_list), children }
            }
            Event::Scalar { .. } | Event::Alias { .. } => {
                let is_block = matches!(
                    event,
                    Event::Scalar {
                        style: ScalarStyle::Literal { .. } | ScalarStyle::Folded { .. },
                        ..
                    }
                );
                let has_exact_start = !is_block && !range.is_empty();
                range.end = match &text[range.clone()] {
                    // The empty value of a key is reported before the colon.
                    "" => range.end + usize::from(text[range.end..].starts_with(':')),
                    // A block scalar includes its final line break.
                    scalar => range.start + scalar.trim_end().len(),
                };
                Span { range, has_exact_start, children: Children::None }
            }
            _ => continue,
        };
        match open_collections.last_mut() {
            Some((.., values)) => values.push(span),
            None => return Some(span),
        }
    }
    None
}

fn to_members(keys_and_values: Vec<Span>) -> Children {
    let mut spans = keys_and_values.into_iter();
    Children::Members(std::iter::from_fn(|| spans.next().zip(spans.next())).collect())
}

impl Rewriter<'_> {
    /// Changes the value at `span` from `old` to `new`. A replacement of the whole value starts at
    /// the offset `start`, with `prefix`.
    fn rewrite_value(
        &mut self,
        span: &Span,
        (start, prefix): (usize, &str),
        old: &Value,
        new: &Value,
    ) {
        match (&span.children, old, new) {
            _ if old == new => {}
            (Children::Members(members), Value::Object(old), Value::Object(new))
                if members.len() == old.len() && old.keys().any(|key| new.contains_key(key)) =>
            {
                self.rewrite_members(members, old, new);
            }
            (Children::Items(items), Value::Array(old), Value::Array(new)) if !new.is_empty() => {
                self.rewrite_items(items, old, new);
            }
            _ => self.replace_range(start..span.range.end, &[prefix, &format_value(new)].concat()),
        }
    }

    fn rewrite_members(
        &mut self,
        members: &[(Span, Span)],
        old: &Map<String, Value>,
        new: &Map<String, Value>,
    ) {
        let kept_count =
            old.keys().rposition(|key| new.contains_key(key)).map_or(0, |index| index + 1);
        for (index, ((key_span, span), (key, old_value))) in
            members.iter().zip(old).take(kept_count).enumerate()
        {
            match new.get(key) {
                Some(value) => {
                    self.rewrite_value(span, (key_span.range.end, ": "), old_value, value)
                }
                None => {
                    self.replace_range(key_span.range.start..members[index + 1].0.range.start, "")
                }
            }
        }
        let line_start = self.format_line_start(members[0].0.range.start);
        let added_members = new.iter().filter(|(key, _)| !old.contains_key(*key));
        let lines = added_members.map(|(key, value)| {
            [&line_start, &format_scalar(key), ": ", &format_value(value)].concat()
        });
        let [start, end] =
            [kept_count, members.len()].map(|count| self.find_line_end(&members[count - 1].1));
        self.replace_range(start..end, &lines.collect::<String>());
    }

    fn rewrite_items(&mut self, items: &[Span], old: &[Value], new: &[Value]) {
        for (span, (old, new)) in items.iter().zip(old.iter().zip(new)) {
            self.rewrite_value(span, (span.range.start, ""), old, new);
        }
        let dash_offset = self.text[..items[0].range.start].rfind('-').unwrap_or_default();
        let line_start = self.format_line_start(dash_offset);
        let lines = new
            .iter()
            .skip(items.len())
            .map(|item| [&line_start, "- ", &format_value(item)].concat());
        let [start, end] = [new.len().min(items.len()), items.len()]
            .map(|count| self.find_line_end(&items[count - 1]));
        self.replace_range(start..end, &lines.collect::<String>());
    }

    /// Returns a line break, and the spaces up to the column of `offset`.
    fn format_line_start(&self, offset: usize) -> String {
        let column = self.text[..offset].chars().rev().take_while(|&c| c != '\n').count();
        [detect_newline(self.text), &" ".repeat(column)].concat()
    }

    fn find_line_end(&self, span: &Span) -> usize {
        let end = span.range.end;
        self.text[end..].find(['\r', '\n']).map_or(self.text.len(), |distance| end + distance)
    }

    fn replace_range(&mut self, range: Range<usize>, replacement: &str) {
        self.output
            .extend([self.text.get(self.copied_end..range.start).unwrap_or_default(), replacement]);
        self.copied_end = range.end;
    }
}

/// Formats `value` on one line.
fn format_value(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), format_scalar)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn rewrite_to_value(text: &str, new: &Value) -> Option<String> {
        rewrite_text(text, &yaml::parse(text, 1, YamlMode::Lenient).ok()?.0, new)
    }

    #[test]
    fn only_the_changed_values_get_new_text() {
        for (text, new, expected) in [
            ("a: 'é' # c\nb: 'x'\n", json!({"a": "z", "b": "x"}), "a: z # c\nb: 'x'\n"),
            ("a: 1 # c\r\n", json!({"a": 1, "b": "2"}), "a: 1 # c\r\nb: \"2\"\r\n"),
            ("- a: 1\n  b: 2\n- c\n", json!([{"b": 2, "d": 3}, "c"]), "- b: 2\n  d: 3\n- c\n"),
            ("a:\n- x\n- 'w'\nb: 1", json!({"a": ["x", "w", "z"]}), "a:\n- x\n- 'w'\n- z"),
            ("a:\n  - x\n  - w\n", json!({"a": ["w"]}), "a:\n  - w\n"),
            ("a:\n  - x\nb: 1\n", json!({"a": [], "b": 1}), "a: []\nb: 1\n"),
            ("a: [x] # c\nb: 1\n", json!({"a": [1], "b": 1}), "a: [1] # c\nb: 1\n"),
            ("a:\n# c\nb:\n", json!({"a": 1, "b": null, "c": 2}), "a: 1\n# c\nb:\nc: 2\n"),
            ("a: |\n  x\nb: 1\n", json!({"a": "w", "b": 1}), "a: w\nb: 1\n"),
            ("a: &v [1]\nb: *v\n", json!({"a": [1], "b": [2]}), "a: &v [1]\nb: [2]\n"),
        ] {
            assert_eq!(rewrite_to_value(text, &new).as_deref(), Some(expected), "{text:?}");
        }
        assert_eq!(
            rewrite_to_value("a: &v\n  x: 1\nb: *v\n", &json!({"a": {"x": 2}, "b": {"x": 1}})),
            None
        );
    }

    fn generate_value() -> impl Strategy<Value = Value> {
        let scalar = prop_oneof![
            Just(Value::Null),
            (0..3).prop_map(Value::from),
            "[ -~é\n]{0,4}".prop_map(Value::from)
        ];
        scalar.prop_recursive(4, 24, 4, |value| {
            prop_oneof![
                prop::collection::vec(value.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec(("[a-d]", value), 0..5).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: prop::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_text_without_anchors_can_get_any_value(a in generate_value(), b in generate_value()) {
            let text = "# Top.\na:\n  a: [1, 2]\n  b:\n  c: # Items.\n    - a: >\n        x\n      d:\n    - - 'é'\n      - 1\nb:\n- b: {}\n-\n- 2 # Last.\n";
            let new = json!({ "a": a, "b": b });
            prop_assert!(rewrite_to_value(text, &new).is_some());
        }
    }
}
