//! Registers, confines and drives providers, the only processes that change a harness.
//!
//! This crate is the host's side of the provider protocol. A [`Client`] makes typed calls on a
//! confined provider process. [`DeltaDriver`] and [`BundleDriver`] run the steps of an apply, and
//! [`TargetBackup`] restores what a third-party provider changed. An [`UnverifiedProvider`] becomes
//! a [`RegisteredProvider`] once its executable is verified.

mod call;
mod check;
mod driver;
mod process;
mod registry;
mod software;
mod target;

pub use call::{ManualCall, PlannedCall};
pub use check::{CaseResult, ConformanceReport};
pub use driver::{
    bundle::{BundleDriver, Change},
    compose,
    delta::DeltaDriver,
};
pub use process::{
    access_policy::{StateFileMatcher, is_staging},
    client::{Client, PlanFile, get_profile},
    command::{DEFAULT_TIMEOUT, ProviderCommand},
    grant::{BUILT_IN_ID, Grant},
};
pub use registry::{
    RegisteredProvider,
    layouts::{self, find_layout, list_registered_layouts, read_layout},
    release::{Provenance, Rollback, read_release},
    unverified::{RunOptions, UnverifiedProvider, Verification},
};
pub use software::{ArtifactSource, Software, SoftwareChange};
pub use target::{
    backup::{FileContent, PathState, TargetBackup, remove_empty_dirs, stage_file},
    orphans::remove_orphaned_staging,
    quarantine::{self, Quarantine, restore_access},
};
