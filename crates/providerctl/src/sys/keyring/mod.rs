//! Stores secrets in the keyring of the user's session.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "macos")]
mod macos;

#[cfg(target_os = "linux")]
pub(crate) use linux::Keyring;
#[cfg(target_os = "macos")]
pub(crate) use macos::Keyring;
