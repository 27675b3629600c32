//! The arguments that select an item of the manifest, by its name or by the source that was passed
//! to `add`.

use std::str::FromStr;

use diagnostics::Result;
use package::Name;
use workspace::{Workspace, manifest::Selector};

use crate::context::Context;

/// A name of type `T`, or a source in any form that `add` accepts.
#[derive(Clone)]
pub(crate) enum NameArgument<T> {
    Name(T),
    Source(String),
}

impl<T: FromStr> FromStr for NameArgument<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, T::Err> {
        let is_source = text.contains(['/', '@', '.']) || text.starts_with("npm:");
        if is_source { Ok(Self::Source(text.to_owned())) } else { text.parse().map(Self::Name) }
    }
}

impl NameArgument<Name> {
    /// Returns the packages that the argument refers to. A name is returned unchanged unless only a
    /// component has that name.
    pub(crate) fn resolve_packages(
        &self,
        workspace: &Workspace,
        context: &Context,
    ) -> Result<Vec<Name>> {
        let progress = context.ui.new_progress();
        match self {
            Self::Name(name) => Ok(host::find_owning_packages(workspace, name, &progress)),
            Self::Source(text) => {
                let source_match =
                    host::look_up_source(workspace, text, &context.current_dir()?, &progress)?;
                Ok(source_match.packages)
            }
        }
    }
}

/// Returns the selectors that `arguments` resolve to in `workspace`.
pub(crate) fn resolve_selectors(
    arguments: &[NameArgument<Selector>],
    workspace: &Workspace,
    context: &Context,
) -> Result<Vec<Selector>> {
    let mut selectors = Vec::new();
    for argument in arguments {
        match argument {
            NameArgument::Name(selector) => selectors.push(selector.clone()),
            NameArgument::Source(text) => {
                let (directory, progress) = (context.current_dir()?, context.ui.new_progress());
                selectors.extend(
                    host::look_up_source(workspace, text, &directory, &progress)?.selectors,
                );
            }
        }
    }
    Ok(selectors)
}
