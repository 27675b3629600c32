//! Operations other than planning and applying.

pub(crate) mod browse;
mod claude_code;
pub mod doctor;
pub(crate) mod eject;
pub(crate) mod gc;
pub(crate) mod import;
pub(crate) mod init;
pub(crate) mod install_scripts;
pub(crate) mod inventory;
pub(crate) mod lookup;
pub(crate) mod migrate;
pub(crate) mod outdated;
pub(crate) mod removal;
pub(crate) mod server_entries;
pub(crate) mod signed_packages;
pub(crate) mod source_lookup;
pub(crate) mod watch;
pub(crate) mod workspace_index;
pub(crate) mod workspace_search;
