//! Backs up, restores and cleans the files that a provider changes in a target.

pub(crate) mod backup;
pub(crate) mod orphans;
pub mod quarantine;
