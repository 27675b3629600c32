//! Reports selected components that cannot be read, each with a selector that excludes it.

use std::{collections::HashSet, mem};

use diagnostics::{Code, Diagnostic, Severity};

use super::{Collector, ParsedComponent, Purpose, select::FILE_PREFIX};
use crate::{LoadError, Package};

/// An error, and the selector by which the manifest refers to the invalid item.
struct Failure {
    error: Diagnostic,
    /// The selector that excludes the invalid component or entry, and no valid one.
    selector: Option<String>,
    /// `true` if `only` selects the item by name.
    is_required: bool,
}

impl Collector {
    /// Fills `package.invalid_selectors`, and adds the errors of `selected` to the diagnostics.
    ///
    /// Fails if an exclusion cannot resolve the errors: no component would remain, `only` names the
    /// invalid item, or the error is a path escape or an exceeded limit.
    pub(super) fn check_fatal_errors(
        &mut self,
        selected: &[ParsedComponent],
        package: &mut Package,
        purpose: Purpose,
    ) -> Result<(), LoadError> {
        let mut errors = Vec::new();
        let mut is_fatal = false;
        let is_all_invalid = selected.iter().all(|parsed| parsed.result.is_err());
        for Failure { error, selector, is_required } in
            self.collect_failures(selected, &mut package.diagnostics)
        {
            let file_selector = self.get_file_selector(&error);
            if !is_required && self.selection.excludes(&file_selector) {
                continue;
            }
            is_fatal |= is_required
                || is_all_invalid
                || matches!(error.code, Some(Code::PathEscape | Code::LimitExceeded));
            let selector = selector.unwrap_or(file_selector);
            errors.push(error.hint(if is_required {
                format!("to skip it, remove `{selector}` from the package's `only`")
            } else {
                format!("to skip it, add `{selector}` to the package's `exclude`")
            }));
            package.invalid_selectors.insert(selector);
        }
        errors.dedup();
        if is_fatal && purpose == Purpose::Install {
            errors.dedup_by(|a, b| (&a.file, &a.message) == (&b.file, &b.message));
            return Err(LoadError::Invalid(errors));
        }
        package.diagnostics.extend(errors);
        Ok(())
    }

    /// Drains the errors of the package and its entries, and copies those of `selected`.
    fn collect_failures(
        &mut self,
        selected: &[ParsedComponent],
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Vec<Failure> {
        let mut failures: Vec<_> = diagnostics
            .extract_if(.., |diagnostic| diagnostic.severity == Severity::Error)
            .map(|error| Failure { error, selector: None, is_required: false })
            .collect();
        for (name, error) in mem::take(&mut self.entry_errors) {
            if error.severity == Severity::Error {
                let is_required = self.selection.names_entry(&name);
                failures.push(Failure { error, selector: Some(name), is_required });
            } else {
                diagnostics.push(error);
            }
        }
        if selected.iter().all(|parsed| parsed.result.is_ok()) {
            return failures;
        }
        let valid_selectors: HashSet<_> = selected
            .iter()
            .filter(|parsed| parsed.result.is_ok())
            .flat_map(ParsedComponent::iter_selectors)
            .collect();
        failures.extend(selected.iter().filter_map(|parsed| {
            let error = parsed.result.as_ref().err()?.clone();
            let selector = parsed
                .iter_selectors()
                .next()
                .filter(|selector| !valid_selectors.contains(selector));
            // A valid component with the same name satisfies `only`.
            let is_required = selector.is_some() && self.selection.is_explicitly_selected(parsed);
            Some(Failure { error, selector, is_required })
        }));
        failures
    }

    /// Returns `file:PATH`, with the path of the file of `error` relative to its source.
    fn get_file_selector(&self, error: &Diagnostic) -> String {
        let relative_path = error.file.as_ref().and_then(|file| {
            self.cache
                .iter_sources()
                .find_map(|files| file.strip_prefix(files.root()).ok()?.to_str())
        });
        format!("{FILE_PREFIX}{}", relative_path.filter(|path| !path.is_empty()).unwrap_or("."))
    }
}
