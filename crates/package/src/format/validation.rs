//! Validates a JSON or YAML document against a schema, reporting every error with its position.
//!
//! Schemas are constants, so they have no run-time cost until a document is checked.

use std::{collections::HashSet, ops::RangeInclusive};

use diagnostics::{Diagnostic, Severity, join_quoted};
use serde_json::Value;

use crate::{Variable, syntax::Node};

/// No upper bound.
pub(super) const UNBOUNDED: usize = usize::MAX;

/// Limit on diagnostics. A malicious file could cause millions of diagnostics, each larger than its
/// source text.
const MAX_PROBLEMS: usize = 10_000;

/// A custom check that the other schema variants cannot express.
type CheckFn = fn(Node<'_>, &mut Vec<Diagnostic>);

/// The constraints on a value.
#[derive(Clone, Copy)]
pub(super) enum Schema {
    Any,
    Bool,
    /// Exactly this boolean.
    Const(bool),
    Integer(Bounds),
    /// A string, whose length is counted in code points.
    String(Bounds, &'static [Rule]),
    /// One of these strings.
    Enum(&'static [&'static str]),
    /// A string from a set that the format's owner extends. Another string is a warning.
    OpenEnum(&'static [&'static str]),
    List(&'static Schema, Bounds),
    /// A list in which no string occurs twice.
    Set(&'static Schema, Bounds),
    /// An object with these members. Any other member is a warning, since later versions of a
    /// format add keys.
    Object(&'static [Field]),
    /// An object with arbitrary keys that satisfy the rules.
    Map(&'static [Rule], &'static Schema, Bounds),
    /// A schema followed by a custom check, which runs even if the value violates the schema.
    And(&'static Schema, CheckFn),
}

/// An inclusive minimum and maximum. For a length, the minimum is 0 or 1.
#[derive(Clone, Copy)]
pub(super) struct Bounds(usize, usize);

/// A member of a [`Schema::Object`].
#[derive(Clone, Copy)]
pub(super) struct Field {
    key: &'static str,
    schema: Schema,
    required: bool,
}

/// A condition on text.
#[derive(Clone, Copy)]
pub(super) struct Rule {
    /// The phrase that follows "must" in the error message.
    pub(super) requirement: &'static str,
    pub(super) is_valid: fn(&str) -> bool,
}

pub(super) const STRING: Schema = string(0..=UNBOUNDED, &[]);
pub(super) const NOT_EMPTY: Schema = string(1..=UNBOUNDED, &[]);
pub(super) const ANY_OBJECT: Schema = map(&[], &Schema::Any, 0..=UNBOUNDED);

/// The name of an environment variable.
pub(super) const VARIABLE: Rule = Rule {
    requirement: "be letters, digits and `_`, not starting with a digit",
    is_valid: Variable::is_name,
};

const fn to_bounds(range: RangeInclusive<usize>) -> Bounds {
    Bounds(*range.start(), *range.end())
}

pub(super) const fn integer(range: RangeInclusive<usize>) -> Schema {
    Schema::Integer(to_bounds(range))
}

pub(super) const fn string(len: RangeInclusive<usize>, rules: &'static [Rule]) -> Schema {
    Schema::String(to_bounds(len), rules)
}

pub(super) const fn list(item: &'static Schema, len: RangeInclusive<usize>) -> Schema {
    Schema::List(item, to_bounds(len))
}

pub(super) const fn set(item: &'static Schema, len: RangeInclusive<usize>) -> Schema {
    Schema::Set(item, to_bounds(len))
}

pub(super) const fn map(
    keys: &'static [Rule],
    value: &'static Schema,
    len: RangeInclusive<usize>,
) -> Schema {
    Schema::Map(keys, value, to_bounds(len))
}

pub(super) const fn required(key: &'static str, schema: Schema) -> Field {
    Field { key, schema, required: true }
}

pub(super) const fn optional(key: &'static str, schema: Schema) -> Field {
    Field { key, schema, required: false }
}

/// Returns `true` if `text` is one or more ASCII letters, digits or characters of `extra`.
pub(super) fn is_alphanumeric_or(text: &str, extra: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || extra.contains(c))
}

/// Returns `true` if `text` satisfies [`is_alphanumeric_or`] and starts with a letter or digit.
pub(super) fn is_identifier(text: &str, extra: &str) -> bool {
    is_alphanumeric_or(text, extra) && text.starts_with(|c: char| c.is_ascii_alphanumeric())
}

/// Returns the items or members at `key` in `node`; empty if the value is absent or a scalar.
pub(super) fn get_children<'a>(node: Node<'a>, key: &str) -> Vec<Node<'a>> {
    match node.get(key) {
        Some(child) if child.value.is_array() => child.to_list(),
        Some(child) => child.entries().unwrap_or_default(),
        None => Vec::new(),
    }
}

/// A value with its warnings, or all diagnostics if any of them is an error.
pub(super) type Validated<T> = Result<(T, Vec<Diagnostic>), Vec<Diagnostic>>;

/// Returns `value` with the sorted `problems`, or only `problems` if one of them is an error.
pub(super) fn to_validated<T>(value: T, problems: Vec<Diagnostic>) -> Validated<T> {
    let problems = sort_problems(problems);
    let has_error = problems.iter().any(|problem| problem.severity == Severity::Error);
    if has_error { Err(problems) } else { Ok((value, problems)) }
}

/// Sorts `problems` by file and position, and appends an error if their limit was reached.
pub(super) fn sort_problems(mut problems: Vec<Diagnostic>) -> Vec<Diagnostic> {
    problems.sort_by(|a, b| (&a.file, a.position).cmp(&(&b.file, b.position)));
    if problems.len() >= MAX_PROBLEMS {
        problems.truncate(MAX_PROBLEMS);
        problems.push(Diagnostic::error(format!("checking stopped after {MAX_PROBLEMS} problems")));
    }
    problems
}

impl Schema {
    /// Reports every violation of this schema in `node`. Returns `true` if no violation is an
    /// error.
    pub(super) fn check(&self, node: Node<'_>, problems: &mut Vec<Diagnostic>) -> bool {
        let initial_len = problems.len();
        self.visit(Subject { node, is_item: false }, problems);
        let is_error = |problem: &Diagnostic| problem.severity == Severity::Error;
        problems.len() < MAX_PROBLEMS && !problems[initial_len..].iter().any(is_error)
    }

    fn visit(&self, subject: Subject<'_>, problems: &mut Vec<Diagnostic>) {
        let node = subject.node;
        match (*self, node.value) {
            _ if problems.len() >= MAX_PROBLEMS => {}
            (Self::Any, _) | (Self::Bool, Value::Bool(_)) => {}
            (Self::Const(expected), Value::Bool(actual)) if expected == *actual => {}
            (Self::Integer(bounds), Value::Number(number))
                if number.as_f64().is_some_and(|value| bounds.contains_integer(value)) => {}
            (Self::Enum(allowed), Value::String(actual)) if allowed.contains(&actual.as_str()) => {}
            (Self::OpenEnum(known_values), Value::String(actual)) => {
                if !known_values.contains(&actual.as_str()) {
                    let message = format!("unknown value `{actual:.80}` in `{}`", node.key);
                    let hint = format!("the known values are {}", join_quoted(known_values));
                    problems.push(node.create_diagnostic(Severity::Warning, message).hint(hint));
                }
            }
            (Self::String(bounds, rules), Value::String(actual)) => {
                let violated_rule = rules.iter().find(|rule| !(rule.is_valid)(actual));
                let length_error = bounds.check(subject, actual.chars().count(), "character");
                problems.extend(
                    length_error.or_else(|| Some(subject.error(violated_rule?.requirement))),
                );
            }
            (Self::List(item, bounds) | Self::Set(item, bounds), Value::Array(actual)) => {
                problems.extend(bounds.check(subject, actual.len(), "item"));
                let items = node.to_list();
                items
                    .iter()
                    .for_each(|&node| item.visit(Subject { node, is_item: true }, problems));
                if matches!(self, Self::Set(..)) {
                    check_distinct_items(&items, problems);
                }
            }
            (Self::Object(fields), Value::Object(_)) => check_fields(fields, subject, problems),
            (Self::Map(keys, value, bounds), Value::Object(actual)) => {
                problems.extend(bounds.check(subject, actual.len(), "key"));
                for member in node.entries().unwrap_or_default() {
                    if let Some(rule) = keys.iter().find(|rule| !(rule.is_valid)(member.key)) {
                        problems.push(
                            member.error(format!(
                                "the key `{}` must {}",
                                member.key, rule.requirement
                            )),
                        );
                    }
                    value.check(member, problems);
                }
            }
            (Self::And(schema, check), _) => {
                schema.visit(subject, problems);
                check(node, problems);
            }
            _ => problems.push(subject.error(&format!("be {}", self.describe()))),
        }
    }

    fn describe(&self) -> String {
        match *self {
            Self::Any => "a value".to_owned(),
            Self::Bool => "`true` or `false`".to_owned(),
            Self::Const(expected) => format!("`{expected}` or omitted"),
            Self::Integer(Bounds(min, max)) if min == max => format!("the number {min}"),
            Self::Integer(Bounds(min, UNBOUNDED)) => format!("an integer, {min} or more"),
            Self::Integer(Bounds(min, max)) => format!("an integer from {min} to {max}"),
            Self::String(..) | Self::OpenEnum(_) => "a string".to_owned(),
            Self::Enum([expected]) => format!("the string `{expected}`"),
            Self::Enum(allowed) => format!("one of {}", join_quoted(allowed)),
            Self::List(..) | Self::Set(..) => "a list".to_owned(),
            Self::Object(_) | Self::Map(..) => "an object".to_owned(),
            Self::And(schema, _) => schema.describe(),
        }
    }
}

fn check_fields(fields: &[Field], subject: Subject<'_>, problems: &mut Vec<Diagnostic>) {
    let is_missing = |field: &&Field| field.required && subject.node.value.get(field.key).is_none();
    for field in fields.iter().filter(is_missing) {
        problems.push(subject.error(&format!("have `{}`", field.key)));
    }
    for member in subject.node.entries().unwrap_or_default() {
        match fields.iter().find(|field| field.key == member.key) {
            Some(field) => _ = field.schema.check(member, problems),
            None if problems.len() >= MAX_PROBLEMS => return,
            None => {
                let known_keys = join_quoted(fields.iter().map(|field| field.key));
                let message = format!("unknown key `{}` is ignored", member.key);
                let warning = member.create_diagnostic(Severity::Warning, message);
                problems.push(warning.hint(format!("the known keys here are {known_keys}")));
            }
        }
    }
}

fn check_distinct_items(items: &[Node<'_>], problems: &mut Vec<Diagnostic>) {
    let mut seen_items = HashSet::new();
    let repeated_items = items
        .iter()
        .filter(|item| item.value.as_str().is_some_and(|text| !seen_items.insert(text)));
    let create_duplicate_error =
        |item: &Node<'_>| item.error(format!("`{}` must not list {} twice", item.key, item.value));
    problems.extend(repeated_items.take(MAX_PROBLEMS).map(create_duplicate_error));
}

impl Bounds {
    fn contains_integer(self, number: f64) -> bool {
        number.fract() == 0.0
            && number >= self.0 as f64
            && (self.1 == UNBOUNDED || number <= self.1 as f64)
    }

    fn check(self, subject: Subject<'_>, count: usize, unit: &str) -> Option<Diagnostic> {
        let Self(min, max) = self;
        let plural = if max == 1 { "" } else { "s" };
        if count > max {
            Some(subject.error(&format!("have at most {max} {unit}{plural}, not {count}")))
        } else if count < min {
            Some(subject.error("not be empty"))
        } else {
            None
        }
    }
}

/// A value under validation, with the context that its error messages need.
#[derive(Clone, Copy)]
struct Subject<'a> {
    node: Node<'a>,
    is_item: bool,
}

impl Subject<'_> {
    fn error(self, predicate: &str) -> Diagnostic {
        self.node.error(match (self.node.key, self.is_item) {
            ("", _) => format!("the document must {predicate}"),
            (key, false) => format!("`{key:.80}` must {predicate}"),
            (key, true) => format!("an item of `{key:.80}` must {predicate}"),
        })
    }
}
