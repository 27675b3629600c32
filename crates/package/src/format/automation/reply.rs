//! Maps the automation service's validation errors to the fields of the form.

use diagnostics::{Diagnostic, join_quoted};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    form::{Form, format_value},
    model::Field,
    request::RequestBuilder,
};

/// The service's response to a preflight or create request.
#[derive(Debug, Deserialize)]
pub struct Reply {
    #[serde(default)]
    errors: Vec<PreflightError>,
    /// The errors of an HTTP 422 response.
    #[serde(default)]
    detail: Vec<ModelError>,
}

#[derive(Debug, Deserialize)]
struct PreflightError {
    field: Option<String>,
    message: String,
}

#[derive(Debug, Deserialize)]
struct ModelError {
    loc: Vec<Value>,
    msg: String,
}

impl Reply {
    /// Returns one diagnostic per error, naming the form fields used in the rejected part of the body.
    pub(super) fn to_diagnostics(&self, builder: &RequestBuilder<'_>) -> Vec<Diagnostic> {
        let format_marker = |field: &Field<'_>| format!("{{{{form.{}}}}}", field.name);
        let form = Form::from_fn(builder.entry, builder.setup, |field| format_marker(field).into());
        let body = json!(RequestBuilder { form: &form, ..*builder }.build());
        let create_error = |(pointer, message): (String, &str)| {
            let part = body.pointer(&pointer).filter(|_| !pointer.is_empty());
            let part = part.map(Value::to_string).unwrap_or_default();
            let fields =
                builder.setup.fields.iter().filter(|field| part.contains(&format_marker(field)));
            let subject = match &fields.map(|field| field.name).collect::<Vec<_>>()[..] {
                [] => "the request".to_owned(),
                [field] => format!("the field `{field}`"),
                names => format!("one of the fields {}", join_quoted(names)),
            };
            Diagnostic::error(format!("the service refused {subject}: {message}"))
        };
        let preflight_errors =
            self.errors.iter().map(|error| (error.to_pointer(), error.message.as_str()));
        let model_errors = self.detail.iter().map(|error| (error.to_pointer(), error.msg.as_str()));
        preflight_errors.chain(model_errors).map(create_error).collect()
    }
}

impl PreflightError {
    fn to_pointer(&self) -> String {
        build_pointer(self.field.as_deref().unwrap_or_default().split(['.', '[', ']']))
    }
}

impl ModelError {
    /// Converts `loc`, which starts with `body` and has the trigger kind after `trigger`.
    fn to_pointer(&self) -> String {
        let mut segments: Vec<_> = self.loc.iter().skip(1).map(format_value).collect();
        if segments.len() > 1 && segments[0] == "trigger" {
            segments.remove(1);
        }
        build_pointer(segments.iter().map(String::as_str))
    }
}

/// Builds a JSON pointer up to the first list index, since one field may supply all list items.
fn build_pointer<'a>(segments: impl Iterator<Item = &'a str>) -> String {
    let segments = segments
        .filter(|segment| !segment.is_empty())
        .take_while(|segment| segment.parse::<usize>().is_err());
    segments.map(|segment| format!("/{segment}")).collect()
}
