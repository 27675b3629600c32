//! Fetches packages and reads every format into neutral components.
//!
//! The modules, each of which uses only those before it: `model`, `syntax`, `tree`, `secret`,
//! `fetch`, `signature`, `parse`, `patch`, `collect`, `format`, `load`, `browse` and `sign`.

mod browse;
mod collect;
mod fetch;
mod format;
mod load;
mod model;
mod parse;
pub mod patch;
pub mod secret;
mod sign;
mod signature;
mod syntax;
mod sys;
mod tree;

pub use collect::{IndexItem, LoadedPackage, Request, SourceIndex};
pub use fetch::{
    CacheEntry, CacheInventory, CommitHistory, DependencyRequest, FetchSession, Installation,
    MAX_PARALLEL_FETCHES, NpmProject, Pin, PrivateInstallation, ROOT_COPY_PREFIX, Revision, Source,
    SourceSpec, Upstream, Versions, init_fetch_supervisor, list_cached_data, map_concurrently,
    strip_cache_prefix,
};
pub use format::automation::{Automation, Capabilities, CreateRequest, FormInput, Reply};
pub use load::Loader;
pub use model::*;
pub use providerctl_fs::{Stat, Time};
pub use sign::{Signed, sign};
pub use signature::{KeyError, PrivateKey, PublicKey, Signature};
pub use syntax::{DataFile, FrontMatterDocument, parse_data_file, split_conflict_sides};
pub use tree::{
    GitIndexes,
    git_index::read_git_path,
    gitignore::{IgnoreMatcher, IgnoreRule},
    work_tree::{WorkTree, WorkTrees},
};
