//! Starts and checks the MCP servers that the user has approved, without reading a project's
//! manifest.
//!
//! [`McpServer`] loads an approval, and resolves its variables to [`Values`] for a [`Caller`]. With
//! these values, a local server becomes a [`Launch`], confined if it has permissions, and any
//! server can be checked with the MCP handshake. A [`ServerDefinition`] converts a pasted server
//! for the manifest.

mod authorize;
mod caller;
mod check;
mod deadline;
mod definition;
mod environment;
mod exclusions;
mod hidden_files;
mod hosts;
mod http_client;
mod install_scripts;
mod installed_packages;
mod launch;
mod local_command;
mod program;
mod relay;
mod remote;
mod repository;
mod revision;
mod root;
mod sandbox_builder;
mod secret_commands;
mod server;
mod server_data;
mod threads;
mod values;

pub use caller::Caller;
pub use check::{CheckOptions, CheckOutcome, HandshakeResult, Tool};
pub use definition::{
    DefinitionOptions, MAX_DEFINITION_BYTES, RegistryListing, ServerDefinition, TransportKind,
    convert_runner, fetch_definition, parse_definitions, search_registry,
};
pub use launch::Launch;
pub use relay::{RelayOptions, ServerPool, SharedProcess, Socket};
pub use secret_commands::{MAX_SECRET_BYTES, SecretCommands};
pub use server::McpServer;
pub use values::{Secrets, Values};
