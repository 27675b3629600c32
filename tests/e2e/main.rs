//! End-to-end tests that run the `providerctl` binary.

#![allow(clippy::unwrap_used, reason = "a test should panic if its setup fails")]

mod add;
mod bases;
mod case_collisions;
mod context_cost;
mod corrupt_state;
mod crashes;
mod daemon;
mod dependencies;
mod dialects;
mod disabled;
mod docs;
mod doctor;
mod edited_hooks;
mod eject;
mod example_provider;
mod formats;
mod git_checkouts;
mod gitignore;
mod harness_permissions;
mod hook_adapter;
mod import;
mod interruptions;
mod invalid_components;
mod line_endings;
mod mcp;
mod migrate;
mod model;
mod monorepos;
#[cfg(target_os = "linux")]
mod old_kernels;
mod output;
mod ownership;
mod packages;
mod patches;
mod permissions;
mod personal;
mod plugins;
mod projection;
mod providers;
mod resource_limits;
mod scenario;
mod search;
mod serve;
mod shared_files;
mod signing;
mod sources;
mod stage_log;
mod stale_ledger;
mod state_directories;
mod stored;
mod terminal;
mod undo_order;
mod usability;
mod workspace;
