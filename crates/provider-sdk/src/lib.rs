//! Implements a provider for an AI coding harness from one trait and one call.
//!
//! The example is a complete provider, for a harness that stores its skills in `skills/` of its
//! home and in `.quill/skills/` of a project:
//!
//! ```no_run
//! use providerctl_sdk::{Declaration, Layout, Paths, Provider};
//!
//! const LAYOUT: Layout = Layout::new("quill", ".quill")
//!     .with_user_paths(Paths::new().with_skills("skills"))
//!     .with_project_paths(Paths::new().with_skills(".quill/skills"));
//!
//! struct Quill;
//!
//! impl Provider for Quill {
//!     fn declaration(&self) -> Declaration {
//!         LAYOUT.to_declaration("quill-provider", "1.0.0")
//!     }
//!
//!     fn layout(&self) -> Option<String> {
//!         Some(LAYOUT.to_json())
//!     }
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     providerctl_sdk::serve(&Quill)
//! }
//! ```
//!
//! The provider implements protocol v3 for any host. It installs, replaces, removes, backs up,
//! restores and recovers; it accepts both `ai-stp-bundle/2` and `providerctl-bundle/1`; it writes
//! only in the declared paths, follows no symlink, is crash-safe, and never loses user data.
//!
//! | To also | Implement |
//! |---|---|
//! | Refuse files that the harness cannot load, or warn about them | [`Provider::validate`] |
//! | Start the harness | [`Launch`] |
//! | Install the harness program | [`Software`] |
//!
//! [`testing`] drives a provider from its own tests.

mod context;
mod dir;
mod dispatch;
mod error;
mod layout;
mod operations;
mod provider;
mod serve;
mod state;
mod sys;
pub mod testing;
mod transaction;

pub use layout::{Layout, Paths};
pub use protocol::{
    self, ComponentKind, Declaration, Digest, RelPath, Surface, TargetScope, delta::Syntax,
};
pub use provider::{Download, Incoming, Launch, Problem, Provider, Software};
pub use serve::{serve, serve_args};
