//! The providerctl background service: a socket API, file watching, events, and shared MCP servers.
//!
//! The daemon process only waits for requests and file events, and relays MCP messages. All
//! workspace I/O runs in a worker: a short-lived process of the same executable. Each job therefore
//! has its caller's umask, can be cancelled while blocked, and releases all of its memory on exit.
//!
//! The executable must dispatch `daemon run` to [`run`], `daemon run --detach` to [`detach`] first,
//! and `daemon work` to [`run_worker`].

mod client;
mod files;
mod server;
mod sync;
mod sys;
mod wire;
mod worker;

pub use client::{Client, apply, connect_to_pool, start_daemon};
pub use files::{get_log_path, get_socket_path};
pub use server::run;
pub use sys::{
    process::{detach, get_umask, set_umask},
    service_manager::UserService,
};
pub use wire::model::{Event, EventKind, Hello, ServerProcessInfo, WatchInfo, WorkspaceInfo};
pub use wire::{job::Query, schema::generate_schema};
pub use worker::{QueryHandler, run_worker};
