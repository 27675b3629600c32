//! Selects the pins that a plan replaces with the latest revisions.

use package::Name;

/// The packages, bases and locked servers to refetch, ignoring their pins.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum UpdateScope {
    /// Keeps every pin.
    #[default]
    None,
    /// Replaces every pin.
    All,
    /// Replaces the pins of these names.
    Named(Vec<Name>),
}

impl UpdateScope {
    /// Returns the names of [`Self::Named`], or else an empty slice.
    pub fn names(&self) -> &[Name] {
        if let Self::Named(names) = self { names } else { &[] }
    }

    pub(crate) fn contains(&self, name: &Name) -> bool {
        *self == Self::All || self.names().contains(name)
    }

    /// Returns the scope without the names that `is_kept` rejects.
    pub(crate) fn filter(&self, is_kept: impl Fn(&Name) -> bool) -> Self {
        let Self::Named(names) = self else { return self.clone() };
        Self::Named(names.iter().filter(|name| is_kept(name)).cloned().collect())
    }
}
