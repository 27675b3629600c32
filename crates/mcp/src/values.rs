//! Resolves a server's variables, expands its templates and redacts its secrets.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::{OsStr, OsString},
    path::PathBuf,
};

use diagnostics::{Diagnostic, Error, ErrorKind, Result};
use package::{Piece, Template, Variable};

use crate::{Caller, McpServer};

/// Secrets by name.
pub type Secrets = BTreeMap<String, OsString>;

/// The values for a server's templates. Does not implement `Debug`, because it contains secrets.
pub struct Values {
    variables: BTreeMap<String, OsString>,
    secret_names: BTreeSet<String>,
    root_dir: PathBuf,
    data_dir: PathBuf,
}

impl McpServer<'_> {
    /// Resolves each variable from `caller.env`, and missing secrets with `read_keyring`.
    ///
    /// Fails with the name of each required variable that neither source provides. A server that a
    /// revocation or policy forbids gets no values, and so can be neither launched nor checked.
    pub fn resolve_values(
        &self,
        caller: &Caller,
        read_keyring: impl FnOnce(&[&str]) -> Result<Secrets>,
    ) -> Result<Values> {
        self.authorize()?;
        let look_up_variable = |variable: &Variable| {
            Some((variable.name.clone(), read_variable(caller, &variable.name)?))
        };
        let mut variables: BTreeMap<_, _> = self.variables().filter_map(look_up_variable).collect();
        let secret_names: BTreeSet<_> =
            self.variables().filter(|var| var.secret).map(|var| var.name.clone()).collect();
        let unresolved_names: Vec<&str> = secret_names
            .iter()
            .map(String::as_str)
            .filter(|name| !variables.contains_key(*name))
            .collect();
        let stored_secrets = if unresolved_names.is_empty() {
            Ok(Secrets::new())
        } else {
            read_keyring(&unresolved_names)
        };
        let keyring_failure =
            match stored_secrets.map(|stored_secrets| variables.extend(stored_secrets)) {
                // A source that the user configured is faulty, whereas a keyring is optional.
                Err(error) if error.kind == ErrorKind::Invalid => return Err(error),
                result => result.err(),
            };

        let is_missing =
            |var: &&Variable| var.default.is_none() && !variables.contains_key(&var.name);
        let missing_variables: BTreeMap<_, _> =
            self.variables().filter(is_missing).map(|var| (&var.name, var)).collect();
        let problems = missing_variables
            .values()
            .map(|variable| self.describe_missing_variable(variable, keyring_failure.as_ref()));
        Error::check_problems(ErrorKind::NotFound, problems.collect())?;

        let root_dir = self.get_root_directory().unwrap_or_default();
        Ok(Values {
            variables,
            secret_names,
            root_dir,
            data_dir: self.get_data_dir(caller).unwrap_or_default(),
        })
    }

    fn describe_missing_variable(
        &self,
        variable: &Variable,
        keyring_failure: Option<&Error>,
    ) -> Diagnostic {
        let name = &variable.name;
        let noun = if variable.secret { "secret" } else { "variable" };
        let problem = Diagnostic::error(format!(
            "server `{}` needs the {noun} `{name}`, which is not set",
            self.name
        ))
        .hint(format!("export `{name}` where the harness starts"));
        match keyring_failure {
            _ if !variable.secret => problem,
            None => problem.hint(format!("or store it with `providerctl secret set {name}`")),
            Some(failure) => problem.hint(format!("the keyring was checked too, but {failure}")),
        }
    }
}

/// Reads `name` from the environment of `caller`. For an unset variable, a harness passes nothing,
/// an empty string or the unexpanded reference.
fn read_variable(caller: &Caller, name: &str) -> Option<OsString> {
    let references = [format!("${name}"), format!("${{{name}}}"), format!("${{env:{name}}}")];
    caller
        .get_var(name)
        .filter(|value| references.iter().all(|reference| *value != reference.as_str()))
        .map(OsStr::to_owned)
}

impl Values {
    /// Returns the resolved secrets.
    pub fn secrets(&self) -> impl Iterator<Item = (&str, &OsStr)> {
        self.secret_names
            .iter()
            .filter_map(|name| Some((name.as_str(), self.variables.get(name)?.as_os_str())))
    }

    pub(super) fn to_secrets(&self) -> Secrets {
        self.secrets().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    /// Returns the value of the variable `name`, or `None` if its default applies.
    pub(super) fn get(&self, name: &str) -> Option<&OsString> {
        self.variables.get(name)
    }

    pub(super) fn expand(&self, template: &Template) -> OsString {
        let mut text = OsString::new();
        for piece in &template.0 {
            match piece {
                Piece::Literal(literal) => text.push(literal),
                Piece::Variable(variable) => match self.variables.get(&variable.name) {
                    Some(value) => text.push(value),
                    None => text.push(variable.default.as_deref().unwrap_or_default()),
                },
                Piece::PackageRoot => text.push(&self.root_dir),
                Piece::PackageData => text.push(&self.data_dir),
            }
        }
        text
    }

    /// Replaces each secret in `text` with its name.
    pub(super) fn redact(&self, text: &str) -> String {
        redact_secrets(self.secrets(), text)
    }

    pub(super) fn redact_error(&self, mut error: Error) -> Error {
        for problem in &mut error.problems {
            for text in [&mut problem.message].into_iter().chain(&mut problem.hints) {
                *text = self.redact(text);
            }
        }
        error
    }
}

/// Replaces each of `secrets` in `text` with its name, line by line, since logs are read by line.
pub(super) fn redact_secrets<'a>(
    secrets: impl Iterator<Item = (&'a str, &'a OsStr)>,
    text: &str,
) -> String {
    let secrets: Vec<_> = secrets.map(|(name, value)| (name, value.to_string_lossy())).collect();
    let mut lines: Vec<(&str, &str)> = secrets
        .iter()
        .flat_map(|(name, value)| value.lines().map(|line| (*name, line.trim())))
        .collect();
    lines.retain(|(_, line)| !line.is_empty());
    // One secret may be part of another.
    lines.sort_by_key(|(_, line)| std::cmp::Reverse(line.len()));
    lines.iter().fold(text.to_owned(), |text, (name, line)| text.replace(line, &format!("${name}")))
}
