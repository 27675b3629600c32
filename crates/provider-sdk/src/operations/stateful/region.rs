//! Edits the marked region of an instruction file, which is owned separately from the file.

use entry::{Document, Error, PROTOCOL_REGION};
use protocol::{
    Digest,
    delta::{ContainerSnapshot, DesiredValue, Edit, FileState, Slot},
};

fn get_region_slot() -> Slot {
    Slot::Region(PROTOCOL_REGION.to_owned())
}

/// Returns the text between the markers, if `text` has exactly one pair.
pub(super) fn parse_body(text: &[u8]) -> Option<String> {
    let value = Document::parse_protocol_markdown(Some(text))
        .ok()?
        .get_value(&get_region_slot())
        .ok()??;
    value.as_str().map(str::to_owned)
}

/// Returns `text` with its region set to `body`, or removed for `None`.
pub(super) fn set_body(text: &[u8], body: Option<String>) -> Result<Vec<u8>, Error> {
    let document = Document::parse_protocol_markdown(Some(text))?;
    let desired = body
        .map_or_else(|| DesiredValue::Absent(ContainerSnapshot::default()), DesiredValue::Value);
    let edit =
        Edit { prior: document.get_digest(&get_region_slot())?, slot: get_region_slot(), desired };
    Ok(document.apply_edits(&[edit])?.bytes)
}

/// Returns only the region of `text`, including its markers.
pub(super) fn extract(text: &[u8]) -> Option<Vec<u8>> {
    set_body(&[], Some(parse_body(text)?)).ok()
}

/// Returns the state of `text` without its region, or `None` if it contains only the region.
pub(super) fn compute_owned_state(text: &[u8], executable: bool) -> Option<FileState> {
    let rest = set_body(text, None).unwrap_or_else(|_| text.to_vec());
    (!rest.is_empty() || text.is_empty())
        .then(|| FileState { digest: Digest::of(rest), executable })
}
