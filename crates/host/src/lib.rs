//! Plans and applies a providerctl manifest through provider processes.
//!
//! This crate performs no terminal I/O and reads no environment variable: it receives its paths in
//! a [`workspace::Machine`], and reports through values and an [`workspace::Observer`].

mod apply;
mod ops;
mod plan;
mod resolve;
mod state;
mod target;

pub use apply::{
    Outcome, Recovery, RecoveryOutcome, apply,
    recover::{abandon_interrupted_apply, needs_recovery, recover_workspace},
    retry::retry_if_stale,
};
pub use ops::{
    browse::{Additions, SearchHit, SearchOptions, SearchQuery, SearchResults, SourceBrowser},
    doctor,
    eject::{find_ejected_project, plan_eject},
    gc::{AutomaticGc, Garbage, GarbageKind, GcMode, GcReport, collect_garbage},
    import::{ImportedPackage, import_package},
    init::init_manifest,
    install_scripts::run_install_scripts,
    inventory::{
        InstalledComponent, InstalledOutput, InstalledPackage, Inventory, PackageDetails,
        load_package, read_inventory,
    },
    lookup::{NameMatch, look_up_name},
    migrate::{ForeignTool, Migration, MigrationOptions, RegistryServer, prepare_migration},
    outdated::{VersionReport, check_versions},
    removal::build_removal,
    server_entries::ConfigEntries,
    signed_packages::{SignedPackages, list_signed_packages},
    source_lookup::{SourceMatch, find_owning_packages, look_up_source},
    watch::{
        BlockReason, FailedPhase, Inspection, UnappliedChange, WatchConfig, WatchStatus, Watchlist,
        inspect::inspect_workspace, read_watch_config, start_watching, stop_watching,
    },
    workspace_index::{list_recorded_workspaces, list_workspaces, with_recorded_paths},
    workspace_search::find_workspaces,
};
pub use plan::{
    Action, Change, ComponentCost, Conflict, ConflictCause, ContextCost, Difference, Effect,
    FindStoredSecrets, ImportedOutput, Loss, OnConflict, PackageReport, PatchEdit, PatchReport,
    PinChoices, PinConflict, Plan, PlanMode, PlannerOptions, Report, SavedPlan, SignatureStatus,
    Takeover, TokenChange, UpdateScope,
    eject::LossPolicy,
    list_pin_conflicts,
    planner::{estimate_context, load_merged_manifest, plan_manifest},
    undo::plan_undo,
};
pub use resolve::disabled::list_disabled_servers;
pub use state::{
    history::{GenerationList, History},
    intent::Role,
    transaction::{Cause, ChangeCounts, Generation, HostFile},
};
