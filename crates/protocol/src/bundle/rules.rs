//! Validates a manifest. The first violation is reported, so the order is part of the protocol.

use std::collections::HashSet;

use super::{
    Adaptation, Binding, FileRecord, MAX_FILE_BYTES, MAX_FILES, Manifest,
    manifest::{EXECUTABLE_MODE, MANIFEST_PROTOCOL_VERSION, PLAIN_MODE},
};
use crate::{Digest, PathError, Profile, ProviderInfo, Reason, Refusal, RelPath, TargetScope};

const SECRET_NAMES: [&str; 7] =
    [".env", ".netrc", ".npmrc", ".pgpass", "credentials", "id_rsa", "id_ed25519"];
const SECRET_SUFFIXES: [&str; 5] = [".pem", ".key", ".p12", ".pfx", ".keystore"];

/// Checks that `text` is a valid bundle path: portable, and not the name of a secrets file.
pub fn check_path(text: &str) -> Result<RelPath, Refusal> {
    let path = RelPath::new(text).map_err(|error| {
        let reason = match error {
            PathError::Escapes => Reason::PathEscapesTarget,
            PathError::NotRelative => Reason::PathNotRelative,
            PathError::TooLong => Reason::LimitExceeded,
        };
        reason.with_detail(format!("{text:?}: {error}"))
    })?;
    let folded_text = text.to_ascii_lowercase();
    if text.starts_with('~') || !folded_text.split('/').all(is_portable) {
        return Err(Reason::PathNotRelative.with_detail(format!("`{path}` is not a portable path")));
    }
    if folded_text.rsplit('/').next().is_some_and(is_secret_name) {
        let detail = format!("`{path}` has the name of a secrets file");
        return Err(Reason::SpecialFileNotAllowed.with_detail(detail));
    }
    Ok(path)
}

fn is_portable(segment: &str) -> bool {
    let stem = segment.split_once('.').map_or(segment, |(stem, _)| stem);
    let is_device = matches!(stem, "con" | "prn" | "aux" | "nul")
        || matches!(stem.as_bytes(), [b'c', b'o', b'm', n] | [b'l', b'p', b't', n] if (b'1'..=b'9').contains(n));
    !is_device
        && !segment.ends_with(['.', ' '])
        && !segment.contains([':', '<', '>', '"', '|', '?', '*'])
}

fn is_secret_name(name: &str) -> bool {
    SECRET_NAMES.contains(&name)
        || name.starts_with(".env.")
        || SECRET_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
}

impl Manifest {
    /// Runs every check of the provider of `info`, except those on file content.
    pub fn check(&self, info: &ProviderInfo) -> Result<(), Refusal> {
        self.check_with_content(info, |_, _| Ok(())).map(drop)
    }

    /// Checks the manifest, and calls `check_content` for each file in validation order.
    pub(super) fn check_with_content<'a>(
        &self,
        info: &'a ProviderInfo,
        mut check_content: impl FnMut(&RelPath, &FileRecord) -> Result<(), Refusal>,
    ) -> Result<&'a Profile, Refusal> {
        if self.protocol_version != MANIFEST_PROTOCOL_VERSION {
            let detail = format!("the manifest has `protocol_version` {}", self.protocol_version);
            return Err(Reason::UnsupportedProtocolVersion.with_detail(detail));
        }
        check_count(self.files.len(), MAX_FILES)?;
        let mut paths = Vec::with_capacity(self.files.len());
        for record in &self.files {
            let path = check_record(record)?;
            check_content(&path, record)?;
            paths.push(path);
        }
        check_distinct_paths(&paths)?;
        let profile = self.check_binding(info)?;
        check_count(self.files.len(), profile.max_files)?;
        paths.iter().try_for_each(|path| profile.check_path(path))?;
        self.check_kinds(profile)?;
        self.check_adaptations(profile)?;
        Ok(profile)
    }

    fn check_binding<'a>(&self, info: &'a ProviderInfo) -> Result<&'a Profile, Refusal> {
        let Some(binding) = &self.projection_profile else {
            return Err(
                Reason::AdaptationBindingMissing.with_detail("the manifest names no profile")
            );
        };
        let global_scope = TargetScope::format_name(None);
        let is_consistent = self.harness_id == info.harness_id
            && *self.target_scope.as_ref().unwrap_or(&global_scope) == binding.target_scope;
        let profile = info.profiles().find(|profile| Binding::from(*profile) == *binding);
        profile.filter(|_| is_consistent).ok_or_else(|| {
            Reason::ProjectionProfileMismatch.with_detail(format!(
                "the bundle was not built for a current profile of `{}`",
                info.provider_id
            ))
        })
    }

    fn check_kinds(&self, profile: &Profile) -> Result<(), Refusal> {
        let converted_entries = self.conversion_report.iter().flat_map(|report| &report.entries);
        let adapted_kinds =
            self.component_adaptations.iter().map(|adaptation| &adaptation.provider_component_kind);
        for kind in converted_entries.map(|entry| &entry.component_type).chain(adapted_kinds) {
            if !kind.parse().is_ok_and(|kind| profile.component_kinds.contains(&kind)) {
                let detail =
                    format!("`{}` does not support component kind {kind:?}", profile.profile_id);
                return Err(Reason::UnsupportedComponentKind.with_detail(detail));
            }
        }
        Ok(())
    }

    fn check_adaptations(&self, profile: &Profile) -> Result<(), Refusal> {
        let adaptations = &self.component_adaptations;
        let fail_mismatch =
            |detail: String| Err(Reason::AdaptationBindingMismatch.with_detail(detail));
        if adaptations.is_empty() {
            return Err(Reason::AdaptationBindingMissing.with_detail("the bundle has no component"));
        }
        if !adaptations.is_sorted_by(|a, b| a.stable_id < b.stable_id) {
            return fail_mismatch(
                "the components are not strictly sorted by `stable_id`".to_owned(),
            );
        }
        let owners: HashSet<_> = self.files.iter().map(|file| &file.owner).collect();
        let is_valid =
            |item: &Adaptation| is_well_formed(item, profile) && owners.contains(&item.stable_id);
        if let Some(Adaptation { stable_id, .. }) = adaptations.iter().find(|item| !is_valid(item))
        {
            return fail_mismatch(format!(
                "the component {stable_id:?} is malformed or owns no file"
            ));
        }
        let listed_paths: HashSet<_> = adaptations
            .iter()
            .flat_map(|item| item.member_paths.iter().map(|path| (&item.stable_id, path)))
            .collect();
        match self.files.iter().find(|file| !listed_paths.contains(&(&file.owner, &file.path))) {
            Some(file) => fail_mismatch(format!("`{}` is not listed by its owner", file.path)),
            None => Ok(()),
        }
    }
}

fn check_count(file_count: usize, limit: u64) -> Result<(), Refusal> {
    if file_count as u64 > limit {
        let detail = format!("the bundle has {file_count} files, and the limit is {limit}");
        return Err(Reason::LimitExceeded.with_detail(detail));
    }
    Ok(())
}

fn check_record(record: &FileRecord) -> Result<RelPath, Refusal> {
    let path = check_path(&record.path)?;
    let (reason, cause) = match record.kind.as_deref().unwrap_or("file") {
        "symlink" | "hardlink" => (Reason::LinkNotAllowed, "is a link"),
        kind if kind != "file" => (Reason::SpecialFileNotAllowed, "is not a regular file"),
        _ if record.byte_length > MAX_FILE_BYTES => (Reason::LimitExceeded, "is over 4 MiB"),
        _ if ![PLAIN_MODE, EXECUTABLE_MODE].contains(&record.mode) => {
            (Reason::UnsupportedNativeSurface, "has a mode other than 644 or 755")
        }
        _ => return Ok(path),
    };
    Err(reason.with_detail(format!("`{path}` {cause}")))
}

/// Rejects `paths` that are equal when case is ignored, and a file that is also a directory.
fn check_distinct_paths(paths: &[RelPath]) -> Result<(), Refusal> {
    let folded_paths: Vec<_> = paths.iter().map(|path| path.as_str().to_lowercase()).collect();
    let create_conflict_error =
        |path| Reason::PathDuplicate.with_detail(format!("`{path}` conflicts with another path"));
    let mut seen_paths = HashSet::with_capacity(paths.len());
    for (path, folded_path) in paths.iter().zip(&folded_paths) {
        if !seen_paths.insert(folded_path.as_str()) {
            return Err(create_conflict_error(path));
        }
    }
    for (path, folded_path) in paths.iter().zip(&folded_paths) {
        if folded_path.match_indices('/').any(|(end, _)| seen_paths.contains(&folded_path[..end])) {
            return Err(create_conflict_error(path));
        }
    }
    Ok(())
}

fn is_well_formed(adaptation: &Adaptation, profile: &Profile) -> bool {
    let is_digest = |text: &str| text.parse::<Digest>().is_ok();
    let id = adaptation.adaptation_id.strip_prefix("adaptation_");
    id.is_some_and(|hex| is_digest(&format!("sha256:{hex}")))
        && is_digest(&adaptation.passport_digest)
        && is_digest(&adaptation.projection_artifact.digest)
        && adaptation.member_paths.is_sorted_by(|a, b| a < b)
        && profile.projection_kinds.contains(&adaptation.projection_kind)
}
