//! Parses and validates the values of an automation's form, and substitutes them into templates.

use std::collections::{HashMap, HashSet};

use diagnostics::{Diagnostic, join_quoted};
use serde_json::{Map, Number, Value, json};

use super::{
    cron,
    model::{Entry, Field, FieldKind, Setup, TextFormat, parse_template},
    placeholder::Part,
};

/// A form with a value for each field.
pub(super) struct Form<'a> {
    entry: &'a Entry<'a>,
    /// A string, a number or a list for each field, in the form's order.
    pub(super) values: Map<String, Value>,
}

impl<'a> Form<'a> {
    /// Creates a form with the result of `get_value` for each field, without validation.
    pub(super) fn from_fn(
        entry: &'a Entry<'a>,
        setup: &Setup<'_>,
        get_value: impl Fn(&Field<'_>) -> Value,
    ) -> Self {
        Self {
            entry,
            values: setup
                .fields
                .iter()
                .map(|field| (field.name.to_owned(), get_value(field)))
                .collect(),
        }
    }

    /// Creates a form in which `inputs` override the defaults, or returns all validation errors.
    pub(super) fn from_inputs(
        entry: &'a Entry<'a>,
        setup: &Setup<'_>,
        inputs: &[(String, String)],
    ) -> Result<Self, Vec<Diagnostic>> {
        let mut problems = Vec::new();
        let mut provided_fields: HashMap<_, Vec<&str>> =
            setup.fields.iter().map(|field| (field.name, Vec::new())).collect();
        for (name, input) in inputs {
            match provided_fields.get_mut(name.as_str()) {
                Some(values) => values.push(input),
                None => {
                    let known_names = join_quoted(setup.fields.iter().map(|field| field.name));
                    let error = Diagnostic::error(format!("the form has no field `{name}`"));
                    problems.push(error.hint(format!("its fields are {known_names}")));
                }
            }
        }
        let form =
            Self::from_fn(entry, setup, |field| parse_value(field, &provided_fields[field.name]));
        let filter = setup.filter().map(|filter| parse_template(filter.value)).unwrap_or_default();
        // A field that is the whole filter is an expression, not a literal within one.
        let filter_parts: HashSet<_> = filter.iter().filter(|_| filter.len() > 1).collect();
        for field in &setup.fields {
            let value = &form.values[field.name];
            let result = match provided_fields[field.name].len() {
                2.. if !value.is_array() => Err("be set only once".to_owned()),
                _ if field.spec.required && is_blank(value) => {
                    Err("have a value: it is required".to_owned())
                }
                _ if is_blank(value) => Ok(()),
                _ if field.spec.kind == FieldKind::Number => check_number(field, value),
                _ if field.spec.kind == FieldKind::PluginSources => check_plugins(value),
                _ => check_values(
                    field,
                    &form.get_values(field.name),
                    filter_parts.contains(&Part::Form(field.name)),
                ),
            };
            problems.extend(result.err().map(|requirement| {
                Diagnostic::error(format!("the field `{}` must {requirement}", field.name))
                    .hint(format!("pass `--set {}=VALUE`. {}", field.name, field.spec.help))
            }));
        }
        if problems.is_empty() { Ok(form) } else { Err(problems) }
    }

    /// Returns the value of the field `name`, unless it is blank.
    pub(super) fn get_value(&self, name: &str) -> Option<Value> {
        self.values.get(name).filter(|value| !is_blank(value)).cloned()
    }

    /// Returns the non-blank values of the field `name`.
    pub(super) fn get_values(&self, name: &str) -> Vec<&str> {
        let values = match self.values.get(name) {
            Some(Value::Array(items)) => items.iter().collect(),
            other => Vec::from_iter(other),
        };
        values
            .into_iter()
            .filter_map(Value::as_str)
            .filter(|text| !text.trim().is_empty())
            .collect()
    }

    /// Renders `template`, replacing each placeholder once. Substituted text is not scanned again.
    pub(super) fn render_text(&self, template: &Value) -> String {
        self.render_with_formatter(template, format_value)
    }

    /// Renders the JMESPath `template`, in which a list becomes a list of string literals.
    pub(super) fn render_filter(&self, template: &Value) -> String {
        self.render_with_formatter(template, |value| match value {
            Value::Array(items) => {
                let literals = items.iter().map(|item| format!("'{}'", format_value(item)));
                format!("[{}]", literals.collect::<Vec<_>>().join(", "))
            }
            scalar => format_value(scalar),
        })
    }

    fn render_with_formatter(&self, template: &Value, format: fn(&Value) -> String) -> String {
        let render_part = |part| match part {
            Part::Text(text) => text.to_owned(),
            placeholder => self.resolve(placeholder).map(format).unwrap_or_default(),
        };
        parse_template(template).into_iter().map(render_part).collect()
    }

    /// Renders the strings in `config`. A lone placeholder keeps the type of a list or a number field.
    pub(super) fn render_config(&self, config: &Value) -> Value {
        match config {
            Value::Array(items) => items.iter().map(|item| self.render_config(item)).collect(),
            Value::Object(members) => members
                .iter()
                .map(|(key, value)| (key.clone(), self.render_config(value)))
                .collect(),
            Value::String(_) => match parse_template(config)[..] {
                [part] if let Some(list @ Value::Array(_)) = self.resolve(part) => list.clone(),
                [part @ Part::Form(_)]
                    if let Some(number @ Value::Number(_)) = self.resolve(part) =>
                {
                    number.clone()
                }
                _ => self.render_text(config).into(),
            },
            scalar => scalar.clone(),
        }
    }

    fn resolve(&self, part: Part<'_>) -> Option<&Value> {
        match part {
            Part::Text(_) => None,
            Part::Form(name) => self.values.get(name),
            Part::Automation(path) => self.entry.lookup_value(path),
        }
    }
}

pub(super) fn format_value(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(format_value).collect::<Vec<_>>().join(", "),
        scalar => scalar.to_string(),
    }
}

fn is_blank(value: &Value) -> bool {
    match value {
        Value::String(text) => text.trim().is_empty(),
        Value::Array(items) => items.iter().all(is_blank),
        _ => false,
    }
}

fn parse_value(field: &Field<'_>, provided_values: &[&str]) -> Value {
    let default = field.spec.default.as_ref().map(format_value);
    let default = default.as_deref();
    let texts = if provided_values.is_empty() { default.as_slice() } else { provided_values };
    let first_text = texts.first().copied().unwrap_or_default();
    match field.spec.kind {
        FieldKind::Number => {
            first_text.trim().parse::<Number>().map_or(first_text.into(), Value::Number)
        }
        FieldKind::PluginSources => texts.iter().flat_map(|text| parse_plugins(text)).collect(),
        _ if field.spec.multiple => parse_repositories(texts),
        _ => first_text.into(),
    }
}

/// Parses `text` as JSON plugin objects, or else as the source of one plugin.
fn parse_plugins(text: &str) -> Vec<Value> {
    match serde_json::from_str(text) {
        Ok(Value::Array(plugins)) => plugins,
        Ok(plugin) => vec![plugin],
        Err(_) if text.trim().is_empty() || text.trim().starts_with(['[', '{']) => {
            vec![text.into()]
        }
        Err(_) => vec![json!({ "source": text })],
    }
}

fn parse_repositories(texts: &[&str]) -> Value {
    // No repository name has a comma or starts with `[`.
    let parse_items = |text: &&str| {
        serde_json::from_str::<Vec<String>>(text)
            .unwrap_or_else(|_| text.split(',').map(|item| item.trim().to_owned()).collect())
    };
    texts.iter().flat_map(parse_items).filter(|item| !item.is_empty()).collect()
}

fn check_number(field: &Field<'_>, value: &Value) -> Result<(), String> {
    let number = value.as_f64().ok_or("be a number")?;
    match (field.spec.constraints.min, field.spec.constraints.max) {
        (Some(min), _) if number < min => Err(format!("be at least {min}")),
        (_, Some(max)) if number > max => Err(format!("be at most {max}")),
        _ => Ok(()),
    }
}

fn check_plugins(plugins: &Value) -> Result<(), String> {
    if plugins.as_array().into_iter().flatten().all(|plugin| plugin["source"].is_string()) {
        return Ok(());
    }
    Err("be a plugin's source, or JSON objects that each have `source`".to_owned())
}

/// Validates the `values` of `field`. The error is the phrase that follows "must" in the message.
fn check_values(field: &Field<'_>, values: &[&str], is_in_filter: bool) -> Result<(), String> {
    let (spec, constraints) = (&field.spec, &field.spec.constraints);
    let is_literal = is_in_filter || constraints.format == Some(TextFormat::SafeExpressionLiteral);
    for value in values.iter().map(|value| value.trim()) {
        // The service's form counts UTF-16 code units, as JavaScript does.
        let len = value.encode_utf16().count() as f64;
        if let Some(min) = constraints.min_length.filter(|min| len < *min) {
            return Err(format!("have at least {min} characters"));
        }
        if let Some(max) = constraints.max_length.filter(|max| len > *max) {
            return Err(format!("have at most {max} characters"));
        }
        if is_literal && value.contains(['\'', '"', '\\']) {
            return Err(
                "have no quotes or backslashes: it becomes part of an expression".to_owned()
            );
        }
        if !spec.options.is_empty() && !spec.options.iter().any(|option| option.value == value) {
            return Err(format!(
                "be one of {}",
                join_quoted(spec.options.iter().map(|option| option.value))
            ));
        }
        if spec.kind == FieldKind::Cron {
            cron::check(value)?;
        }
    }
    Ok(())
}
