//! Handles invalid components: `add` excludes those of its package, and any other invalid component
//! fails the plan.

use std::collections::BTreeSet;

use diagnostics::{Diagnostic, Error, ErrorKind, Result, Severity};
use package::{LoadedPackage, Name, Pin};

use super::sources::SourceCache;

/// The selectors that `add` wrote to the `exclude` list of its package.
pub(crate) struct Exclusions {
    pub package: Name,
    selectors: BTreeSet<String>,
    errors: Vec<Diagnostic>,
    /// Pins of the fetched sources, so that reloading the package fetches nothing.
    pins: Vec<Pin>,
}

/// Unloads each package that has an invalid component, and adds its errors to `result`.
pub(super) fn reject_invalid_packages<T>(
    sources: &mut SourceCache,
    result: Result<T>,
) -> Result<T> {
    let invalid_packages = sources
        .packages
        .extract_if(.., |_, loaded_package| !loaded_package.package.invalid_selectors.is_empty());
    let mut errors = Vec::new();
    for (_, loaded_package) in invalid_packages {
        errors.extend(
            loaded_package.signature.to_error().into_iter().chain(get_errors(&loaded_package)),
        );
    }
    match result {
        Ok(value) => Error::check_problems(ErrorKind::Invalid, errors).map(|()| value),
        Err(mut error) => {
            error.problems.extend(errors);
            Err(error)
        }
    }
}

impl Exclusions {
    /// Excludes the invalid components of `loaded_package`, whose name is `package`.
    pub(super) fn new(package: &Name, loaded_package: &LoadedPackage) -> Self {
        let (selectors, errors) = (
            loaded_package.package.invalid_selectors.clone(),
            get_errors(loaded_package).collect(),
        );
        Self { package: package.clone(), selectors, errors, pins: loaded_package.pins.clone() }
    }

    pub(super) fn get_pins(&self, package: &Name) -> Option<&[Pin]> {
        (self.package == *package).then_some(&self.pins)
    }

    /// Returns the remarks that report the exclusions. Fails if the plan `removes_component` of the
    /// package, because a typo in a source must not uninstall a working component.
    pub(crate) fn to_remarks(&self, removes_component: bool) -> Result<Vec<Diagnostic>> {
        let Self { package, selectors, errors, .. } = self;
        if removes_component {
            return Err(Error { kind: ErrorKind::Invalid, problems: errors.clone() });
        }
        let selectors = diagnostics::join_quoted(selectors);
        let message = format!(
            "the `exclude` of package `{package}` gains {selectors}, which cannot be installed"
        );
        let warning = Diagnostic::warning(message)
            .hint("once the source is fixed, remove the selector from `exclude`");
        let errors = errors.iter().map(|error| Diagnostic { hints: Vec::new(), ..error.clone() });
        Ok(errors.chain([warning]).collect())
    }
}

pub(super) fn get_errors(loaded_package: &LoadedPackage) -> impl Iterator<Item = Diagnostic> {
    loaded_package
        .package
        .diagnostics
        .iter()
        .filter(|problem| problem.severity == Severity::Error)
        .cloned()
}
