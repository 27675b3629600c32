//! Reads the directories that providers write.

pub(crate) mod case_folding;
pub(crate) mod context;
pub(crate) mod documents;
pub(crate) mod reader;
pub(crate) mod symlink_policy;
