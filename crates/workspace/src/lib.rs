//! A project or user workspace: its manifest, lockfile, ledger, policy, trust store and approvals.
//!
//! A [`Workspace`] locates and locks these files. The [`Manifest`] is the desired state, the
//! [`Lockfile`] pins its sources and outputs, and the [`Ledger`] is the last-applied state on this
//! machine. This crate reads and writes them, and never changes a harness's files.

mod approval;
mod authorize;
mod event;
pub mod keys;
mod ledger;
mod line_endings;
mod lockfile;
mod machine;
pub mod manifest;
mod manifest_edit;
mod output;
mod policy;
mod project_identity;
mod source_resolver;
mod state_dir;
pub mod state_json;
mod stored;
mod target;
mod toml_file;
mod trust;
mod workspace;

pub use approval::{Approvals, ApprovedRoot, ApprovedServer};
pub use authorize::{Authorizer, check_server, format_server_table};
pub use event::{Event, Observer};
pub use ledger::{AppliedEntry, AppliedOutput, Ledger, LedgerHead, SharedFileState, TargetLedger};
pub use line_endings::{LineEndingVariants, matches_output_digest, normalize_digest};
pub use lockfile::{
    DependencyEdges, LockedOutput, LockedPackage, Lockfile, LockfileConflict, LockfileSummary,
    Side, check_size, list_dependents,
};
pub use machine::{Dirs, Machine};
pub use manifest::{Manifest, ManifestFile, PackageSpec, SecretSource, Signer};
pub use manifest_edit::{ManifestEdit, render_new_manifest};
pub use output::{ComponentId, OutputKey, compute_output_digest};
pub use policy::{Policy, is_granted};
pub use source_resolver::SourceResolver;
pub use state_dir::StateDir;
pub use stored::{LoadOutcome, Stored, read_digest};
pub use target::{ProviderBinding, Target};
pub use toml_file::{TomlFile, create_parse_error};
pub use trust::{KeyStatus, TrustStore};
pub use workspace::Workspace;
