//! Finds credentials in prose, scripts and other files, where names are not a reliable signal.

use std::path::Path;

use diagnostics::{Diagnostic, Position};
use rayon::prelude::*;

use super::{
    Secret,
    assess::{is_issued_token, is_random},
    is_credential_file,
    scan::{find_private_key, scan_value, split_runs},
};
use crate::tree::{WalkMode, open_local_package};

/// Returns `true` if `text` contains a private key or a token of a well-known issuer.
pub fn contains_credential(text: &str) -> bool {
    find_credential(text).is_some()
}

/// Reports each file that contains a credential, if `directory` is a package's directory.
///
/// Files that cannot be read are skipped, since loading and signing report them.
pub fn find_leaks_in_package(directory: &Path) -> Vec<Diagnostic> {
    let Ok((files, None)) = open_local_package(directory) else { return Vec::new() };
    let Ok(entries) = files.hash_dir("", WalkMode::AsStored) else { return Vec::new() };
    let findings = entries.par_iter().filter_map(|(path, blob)| {
        let text = String::from_utf8(blob.read().ok()?).ok()?;
        let offset = find_credential(&text).or_else(|| {
            let secrets = is_credential_file(path.file_name()).then(|| scan_value("", &text))?;
            secrets.into_iter().find(Secret::is_likely).map(|secret| secret.range.start)
        })?;
        Some((path, Position::from_offset(&text, offset)))
    });
    let findings: Vec<_> = findings.collect();
    let report_secret = |(path, position): (&protocol::RelPath, Position)| {
        let error = files.error(path.as_str(), "this file contains a token or a private key");
        error.at(position).hint("remove it from the package; write an example as `YOUR_TOKEN`")
    };
    findings.into_iter().map(report_secret).collect()
}

fn find_credential(text: &str) -> Option<usize> {
    let token = split_runs(text).find(|(_, run)| is_issued_token(run) && is_random(run));
    token.map(|(offset, _)| offset).or_else(|| find_private_key(text).map(|range| range.start))
}
