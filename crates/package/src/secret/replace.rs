//! Replaces literal secrets with references, and names a variable for each.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Origin, Secret,
    assess::{is_placeholder, split_name},
    scan::{get_option_name, scan_value},
};

/// The length below which a secret, such as `postgres`, may be a common word too.
const MIN_TRACEABLE_LENGTH: usize = 12;

/// The secrets that were replaced, by variable name. The type has no `Debug`, which would print them.
#[derive(Default)]
pub struct Variables(BTreeMap<String, String>);

/// The replacer for the secrets of one server.
pub struct Replacer<'a> {
    variables: &'a mut Variables,
    prefix: String,
    used_names: BTreeSet<String>,
    likely_count: usize,
    /// The last number that was appended to each preferred name.
    last_numbers: BTreeMap<String, usize>,
}

impl Variables {
    /// Creates a replacer whose variable names start with `server_name`.
    pub fn create_replacer(&mut self, server_name: &str) -> Replacer<'_> {
        let prefix = to_variable_name(server_name);
        let (used_names, likely_count, last_numbers) = Default::default();
        Replacer { variables: self, prefix, used_names, likely_count, last_numbers }
    }

    /// Binds `value`, which its source declares as a secret, to the variable `name`.
    pub fn insert(&mut self, name: String, value: String) {
        self.0.insert(name, value);
    }

    /// Returns the secret that `name` replaced, unless it was a placeholder such as `<your-token>`.
    pub fn get_value(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !is_placeholder(value))
    }

    /// Returns `true` if `text` contains a secret that was replaced elsewhere.
    pub fn has_value_in(&self, text: &str) -> bool {
        self.0.values().any(|value| value.len() >= MIN_TRACEABLE_LENGTH && text.contains(value))
    }
}

impl Replacer<'_> {
    /// Rewrites the `value` of the environment variable `name`, reusing `name` if it is unbound.
    pub fn replace_in_variable(&mut self, name: &str, value: &str) -> String {
        self.replace(name, value, Some(to_variable_name(name)))
    }

    /// Rewrites the `value` of the header or option `name`, which is empty for a URL or command.
    pub fn replace_in_value(&mut self, name: &str, value: &str) -> String {
        self.replace(name, value, None)
    }

    /// Rewrites the argument at `index`, which may be the value of the preceding option.
    pub fn replace_in_argument(&mut self, arguments: &[String], index: usize) -> String {
        self.replace_in_value(get_option_name(arguments, index), &arguments[index])
    }

    /// Takes the sorted names of the variables that were introduced since the last call.
    pub fn take_variable_names(&mut self) -> Vec<String> {
        std::mem::take(&mut self.used_names).into_iter().collect()
    }

    /// Takes the number of likely secrets that were replaced since the last call.
    pub(super) fn take_likely_count(&mut self) -> usize {
        std::mem::take(&mut self.likely_count)
    }

    fn replace(&mut self, name: &str, text: &str, variable_name: Option<String>) -> String {
        splice(text, scan_value(name, text), |secret| {
            self.likely_count += usize::from(secret.is_likely());
            let is_whole_value = secret.range.len() == text.len();
            let preferred_name = match (&secret.origin, &variable_name) {
                (Origin::Default(variable), _) => {
                    self.used_names.insert(variable.clone());
                    return format!("${{{variable}}}");
                }
                (_, Some(variable)) if is_whole_value => variable.clone(),
                (Origin::WholeValue, Some(variable)) => variable.clone(),
                (Origin::WholeValue, None) => self.qualify_name(name),
                (Origin::Named(inner_name), _) => self.qualify_name(inner_name),
                (Origin::Format, _) => self.qualify_name("token"),
            };
            format!("${{{}}}", self.bind_variable(&preferred_name, &text[secret.range.clone()]))
        })
    }

    fn qualify_name(&self, name: &str) -> String {
        let role = if name.eq_ignore_ascii_case("authorization") { "token" } else { name };
        // A name such as `DOCS_API_KEY` of the server `docs` is qualified already.
        if crate::Variable::is_name(role) && role.starts_with(&format!("{}_", self.prefix)) {
            return role.to_owned();
        }
        format!("{}_{}", self.prefix, split_name(role).join("_").to_ascii_uppercase())
    }

    /// Binds `value` to `preferred_name`, or to the first variant of it that has no other value.
    fn bind_variable(&mut self, preferred_name: &str, value: &str) -> String {
        let bindings = &mut self.variables.0;
        let first_names = [preferred_name.to_owned(), format!("{}_{preferred_name}", self.prefix)];
        let last_number = self.last_numbers.entry(preferred_name.to_owned()).or_insert(2);
        let numbered_names = (*last_number..).map(|number| {
            *last_number = number;
            format!("{preferred_name}_{number}")
        });
        let mut names = first_names.into_iter().chain(numbered_names);
        let name = names.find(|name| bindings.get(name).is_none_or(|old| old == value));
        let name = name.unwrap_or_default();
        bindings.insert(name.clone(), value.to_owned());
        self.used_names.insert(name.clone());
        name
    }
}

/// Replaces each of `secrets`, which are in ascending order, with the result of `substitute`.
pub(super) fn splice(
    text: &str,
    secrets: impl IntoIterator<Item = Secret>,
    mut substitute: impl FnMut(&Secret) -> String,
) -> String {
    let (mut output, mut copied_end) = (String::new(), 0);
    for secret in secrets {
        output += &text[copied_end..secret.range.start];
        output += &substitute(&secret);
        copied_end = secret.range.end;
    }
    output + &text[copied_end..]
}

/// Converts `text` to the name of an environment variable, in upper case.
pub fn to_variable_name(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name = words.collect::<Vec<_>>().join("_").to_ascii_uppercase();
    if name.starts_with(|c: char| c.is_ascii_alphabetic()) { name } else { format!("MCP_{name}") }
}
