//! Queries git and npm for the files that they publish, so that a signature stays valid in both.

use std::{
    collections::{BTreeMap, HashMap},
    fs, io,
    path::Path,
    process::Command,
};

use diagnostics::Diagnostic;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{
    BlobSource, FileList, secret,
    signature::{
        detached::{collect_states, get_committed_digest},
        file_list::{FileStates, SignedFileList},
    },
    tree::{Origin, SIGNATURE_FILE, SourceDir, WalkMode, create_read_error, git_index::run_git},
};

const NPM_MANIFEST: &str = "package.json";

/// Lists the files as git commits them: without ignored files, and with git's line endings.
pub(super) fn list_committed_files(
    files: &SourceDir,
    warnings: &mut Vec<Diagnostic>,
) -> Result<FileStates, Diagnostic> {
    let file_list = files.hash_dir("", WalkMode::AsStored)?;
    files.check_git_indexes()?;
    let forced_crlf_files = files.list_forced_crlf_files();
    let mut committed_states = collect_states(&file_list);
    for (path, blob) in file_list.iter() {
        if let Some(state) = committed_states.get_mut(path) {
            state.digest = get_committed_digest(blob, &forced_crlf_files).map_err(|error| {
                create_read_error(&files.get_absolute_path(path.as_str()), &error)
            })?;
        }
    }
    let is_ignored =
        |path| run_git(&files.get_absolute_path(""), &["check-ignore", "--", path]).is_ok();
    // A package that is ignored as a whole is not published through this repository.
    if is_ignored(SIGNATURE_FILE)
        && committed_states.keys().next().is_some_and(|path| !is_ignored(path.as_str()))
    {
        let warning =
            Diagnostic::warning("git ignores the signature, so a clone would be unsigned");
        warnings.push(
            warning
                .in_file(files.get_absolute_path(SIGNATURE_FILE))
                .hint("commit it with `git add --force`"),
        );
    }
    Ok(committed_states)
}

/// Adds to `listing` how the output of `npm pack` differs from a commit, if the directory is an npm
/// package. Differences that would still invalidate the signature are added to `warnings`.
pub(super) fn add_npm_differences(
    files: &SourceDir,
    listing: &mut SignedFileList,
    warnings: &mut Vec<Diagnostic>,
) {
    let Some(manifest) =
        files.read_json(NPM_MANIFEST).ok().filter(|json| json.root().get("version").is_some())
    else {
        return;
    };
    let mut add_warning = |message: String, hint: String| {
        warnings.push(
            Diagnostic::warning(message).in_file(files.get_absolute_path(NPM_MANIFEST)).hint(hint),
        );
    };
    let run_npm_pack = || {
        // npm may pack files that git ignores, such as build output.
        let unfiltered_dir = SourceDir::open(&files.get_absolute_path(""), Origin::Unfiltered);
        let file_list = unfiltered_dir
            .and_then(|dir| dir.hash_dir("", WalkMode::AsStored))
            .map_err(io::Error::other)?;
        let members = manifest.value.as_object().cloned().unwrap_or_default();
        io::Result::Ok((
            list_packed_files(&files.get_absolute_path(""), &file_list, members)?,
            file_list,
        ))
    };
    let (modes, file_list) = match run_npm_pack() {
        Ok(packed) => packed,
        Err(cause) => {
            let hint = "if you publish to npm, sign again where `npm pack` works";
            add_warning(format!("cannot list the files that npm packs: {cause}"), hint.to_owned());
            return;
        }
    };
    if !modes.contains_key(SIGNATURE_FILE) {
        let hint =
            format!("add `{SIGNATURE_FILE}` to `files`, or stop ignoring it, and sign again");
        add_warning(
            "npm omits the signature, so the published package would be unsigned".to_owned(),
            hint,
        );
    }
    let omitted_paths = listing.files.keys().filter(|path| !modes.contains_key(path.as_str()));
    listing.not_in_npm = omitted_paths.cloned().collect();
    for (path, state) in collect_states(&file_list) {
        let Some(mode) = modes.get(path.as_str()) else { continue };
        if (mode & 0o100 != 0) != state.executable {
            let message =
                format!("npm makes `{path}` executable, which would invalidate the signature");
            add_warning(message, "`chmod +x` it, and sign again".to_owned());
        }
        match listing.files.get(&path) {
            Some(committed) if committed.digest == state.digest => {}
            Some(_) => _ = listing.in_npm.insert(path, state.digest),
            None => {
                if secret::is_credential_file(path.file_name()) {
                    let message = format!("npm packs `{path}`, which git ignores");
                    add_warning(message, "add it to `.npmignore`, and sign again".to_owned());
                }
                listing.not_in_git.insert(path.clone());
                listing.files.insert(path, state);
            }
        }
    }
}

#[derive(Deserialize)]
struct Tarball {
    files: Vec<PackedFile>,
}

#[derive(Deserialize)]
struct PackedFile {
    path: String,
    mode: u32,
}

/// The output of `npm pack --json`, which differs between npm versions.
#[derive(Deserialize)]
#[serde(untagged)]
enum PackOutput {
    List(Vec<Tarball>),
    ByName(BTreeMap<String, Tarball>),
}

/// Returns the mode of each file that npm packs. Runs npm on a stub copy of the directory without
/// `scripts`, because some npm versions run the scripts despite `--ignore-scripts`.
fn list_packed_files(
    root: &Path,
    file_list: &FileList,
    mut manifest: Map<String, Value>,
) -> io::Result<HashMap<String, u32>> {
    let temp_dir = tempfile::tempdir()?;
    let stub_dir = temp_dir.path().join("package");
    // npm does not pack symlinks.
    let regular_files = file_list.iter().filter(
        |(path, blob)| matches!(&blob.data, BlobSource::File(real) if **real == root.join(path)),
    );
    for (path, blob) in regular_files {
        let copy = stub_dir.join(path);
        fs::create_dir_all(copy.parent().unwrap_or(&stub_dir))?;
        let affects_packing =
            [".npmignore", ".gitignore", NPM_MANIFEST].contains(&path.file_name());
        fs::write(&copy, if affects_packing { blob.read()? } else { Vec::new() })?;
        providerctl_fs::set_mode(&copy, if blob.state.executable { 0o755 } else { 0o644 })?;
    }
    manifest.remove("scripts");
    fs::write(stub_dir.join(NPM_MANIFEST), Value::from(manifest).to_string())?;
    fs::write(stub_dir.join(SIGNATURE_FILE), "")?;

    let mut npm = Command::new("npm");
    npm.args(["pack", "--dry-run", "--json", "--ignore-scripts", "--offline", "--cache"])
        .arg(temp_dir.path().join("cache"));
    let output = npm.current_dir(&stub_dir).output()?;
    if !output.status.success() {
        return Err(io::Error::other(format!("`npm pack` failed with {}", output.status)));
    }
    let tarballs = match serde_json::from_slice(&output.stdout)? {
        PackOutput::List(tarballs) => tarballs,
        PackOutput::ByName(tarballs) => tarballs.into_values().collect(),
    };
    Ok(tarballs
        .into_iter()
        .flat_map(|tarball| tarball.files)
        .map(|file| (file.path, file.mode))
        .collect())
}
