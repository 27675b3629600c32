//! Stores the user's private keys, one PKCS#8 file each, readable only by the user.
//!
//! Keys are stored in the state directory, since users commit the config directory. [`migrate`]
//! moves the keys that it finds in the config directory.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use diagnostics::{Diagnostic, Error, ErrorKind, IoContext, Result};
use package::{Name, PrivateKey};
use providerctl_fs::{FileId, durable, get_mode};

use crate::machine::Dirs;

fn get_directory(dirs: &Dirs) -> PathBuf {
    dirs.state.join("keys")
}

fn get_legacy_directory(dirs: &Dirs) -> PathBuf {
    dirs.config.join("keys")
}

/// Returns the path of the key `name`, which is in the legacy directory until it is migrated.
pub fn get_path(dirs: &Dirs, name: &Name) -> PathBuf {
    let file_name = format!("{name}.pem");
    let legacy_path = get_legacy_directory(dirs).join(&file_name);
    if legacy_path.exists() { legacy_path } else { get_directory(dirs).join(file_name) }
}

/// Moves keys out of the config directory, and returns a notice for each.
///
/// A key is not moved, but is ignored by git, if it is behind a symlink, on another file system or
/// read-only, or if another key has its name. Its storage may then be safer or more durable than
/// the state directory.
pub fn migrate(dirs: &Dirs) -> Result<Vec<Diagnostic>> {
    let (legacy_directory, directory) = (get_legacy_directory(dirs), get_directory(dirs));
    let (mut notices, mut has_remaining_key) = (Vec::new(), false);
    for name in read_names(&legacy_directory)? {
        let [source, destination] =
            [&legacy_directory, &directory].map(|dir| dir.join(format!("{name}.pem")));
        let is_symlink = legacy_directory.is_symlink() || source.is_symlink();
        if is_symlink || move_key(&source, &destination, &directory).is_err() {
            has_remaining_key = true;
            continue;
        }
        let message = format!("moved the private key `{name}` to `{}`", destination.display());
        let hint = format!("if you ever committed `{}`, replace the key", source.display());
        notices.push(Diagnostic::warning(message).hint(hint));
    }
    if has_remaining_key {
        // A read-only directory must not make its keys unusable.
        let _ = ignore_in_git(&legacy_directory);
    }
    Ok(notices)
}

/// Links `destination` durably before it unlinks `source`, so that an interruption loses no key.
fn move_key(source: &Path, destination: &Path, directory: &Path) -> Result<()> {
    create_directory(directory)?;
    let directory_id = get_file_id(directory.metadata());
    let is_linked = get_file_id(source.symlink_metadata())
        == get_file_id(destination.symlink_metadata())
        && source.parent().is_some_and(|parent| get_file_id(parent.metadata()) != directory_id);
    if !is_linked {
        fs::hard_link(source, destination).path_context("create", destination)?;
    }
    durable::fsync(directory)?;
    durable::remove_file(source)
}

fn get_file_id(metadata: io::Result<fs::Metadata>) -> Option<FileId> {
    metadata.ok().map(|metadata| FileId::from(&metadata))
}

/// Creates the private key directory. Git ignores it, since a whole home may be a repository.
fn create_directory(directory: &Path) -> Result<()> {
    durable::create_private_dir(directory)?;
    ignore_in_git(directory)
}

fn ignore_in_git(directory: &Path) -> Result<()> {
    let path = directory.join(".gitignore");
    if path.exists() { Ok(()) } else { fs::write(&path, "*\n").path_context("write", &path) }
}

/// Generates and stores the key `name`. An existing key is never replaced.
pub fn generate(dirs: &Dirs, name: &Name) -> Result<PrivateKey> {
    let (directory, path) = (get_directory(dirs), get_path(dirs, name));
    create_directory(&directory)?;
    let create_key_file = || {
        if path.exists() {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        let key = PrivateKey::generate()?;
        durable::write_temp_file(&directory, key.to_pem()?.as_bytes())?.persist_noclobber(&path)?;
        io::Result::Ok(key)
    };
    let key = match create_key_file() {
        Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {
            let message = format!("the key `{name}` already exists, in `{}`", path.display());
            return Err(Error::new(ErrorKind::Conflict, message).hint(format!(
                "choose another name, or see it with `providerctl key export {name}`"
            )));
        }
        created => created.path_context("write", &path)?,
    };
    durable::fsync(&directory)?;
    Ok(key)
}

/// Reads the key `name`.
pub fn load(dirs: &Dirs, name: &Name) -> Result<PrivateKey> {
    let path = get_path(dirs, name);
    let Some(metadata) =
        durable::ignore_not_found(fs::metadata(&path)).path_context("read", &path)?
    else {
        return Err(Error::new(ErrorKind::NotFound, format!("you have no key named `{name}`"))
            .with_suggestion(name.as_str(), list_names(dirs)?)
            .hint(format!("create one with `providerctl key generate {name}`")));
    };
    if get_mode(&metadata) & 0o077 != 0 {
        let problem = Diagnostic::error("other users have access to this private key")
            .in_file(&path)
            .hint("if the key is not compromised, run `chmod 600` on the file");
        return Err(Error::from_diagnostic(ErrorKind::Refused, problem));
    }
    let text = fs::read_to_string(&path).path_context("read", &path)?;
    let current_path = get_directory(dirs).join(format!("{name}.pem"));
    if durable::read_file(&current_path)?.is_some_and(|bytes| bytes != text.as_bytes()) {
        let (first, second) = (path.display(), current_path.display());
        let message = format!("two different keys are named `{name}`: `{first}` and `{second}`");
        return Err(Error::new(ErrorKind::Conflict, message).hint("rename one of the files"));
    }
    PrivateKey::from_pem(&text)
        .map_err(|cause| Diagnostic::error(cause.to_string()).in_file(path).into())
}

/// Returns the names of all keys, sorted.
pub fn list_names(dirs: &Dirs) -> Result<Vec<Name>> {
    let mut names = read_names(&get_directory(dirs))?;
    names.extend(read_names(&get_legacy_directory(dirs))?);
    Ok(names.into_iter().collect())
}

fn read_names(directory: &Path) -> Result<BTreeSet<Name>> {
    let parse_name =
        |path: &PathBuf| Name::new(path.file_name()?.to_str()?.strip_suffix(".pem")?).ok();
    Ok(durable::list_dir(directory)?.iter().filter_map(parse_name).collect())
}
