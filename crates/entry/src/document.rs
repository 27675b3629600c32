//! Reads and edits the entries of a shared file, addressed by [`Slot`].

use std::collections::{BTreeSet, HashSet};

use protocol::{
    Classification, Digest, classify,
    delta::{ContainerSnapshot, DesiredValue, Edit, Fragment, Slot, Syntax},
};
use serde_json::Value;

use crate::{
    Error,
    container::{Member, Segment},
    container_snapshot,
    fragment::{Level, SavedEntry},
    json::Json,
    limits,
    markdown::{self, Markdown, Markers},
    rewrite::{Action, Change, apply_changes},
    toml::{self, Toml},
    tree::{Cursor, Tree},
    value,
};

const BOM: &str = "\u{feff}";

/// Maximum number of keys in the path of an entry.
const MAX_KEYS: usize = 32;

/// A parsed shared file.
pub struct Document {
    syntax: Syntax,
    markers: Markers,
    exists: bool,
    has_bom: bool,
    tree: Tree,
}

/// A file after [`Document::apply_edits`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Edited {
    /// Content of the whole file.
    pub bytes: Vec<u8>,
    /// `true` if any edit was applied.
    pub changed: bool,
    /// `true` if the file contains no entry, comment or other text.
    pub blank: bool,
    /// The entries that matched neither the prior nor the desired digest.
    pub skipped: Vec<Slot>,
}

/// An edit whose precondition is satisfied.
struct PendingEdit<'e> {
    path: Vec<Segment>,
    digest: Option<Digest>,
    outcome: Outcome<'e>,
}

enum Outcome<'e> {
    Value(&'e str),
    Saved(SavedEntry),
    Absent(&'e ContainerSnapshot),
}

/// Computes the digest of an entry after it is set to `desired`; `None` if that removes the entry.
pub fn compute_desired_digest(
    syntax: Syntax,
    desired: &DesiredValue,
) -> Result<Option<Digest>, Error> {
    match desired {
        DesiredValue::Value(value) => compute_digest(syntax, value).map(Some),
        DesiredValue::Saved(fragment) => Ok(Some(fragment.digest)),
        DesiredValue::Absent(_) => Ok(None),
    }
}

/// Computes the digest of an entry with `value`, which is JSON in any syntax, or a region's text.
pub fn compute_digest(syntax: Syntax, value: &str) -> Result<Digest, Error> {
    let value = match syntax {
        Syntax::Markdown => markdown::normalize_region(value.lines()),
        Syntax::Json | Syntax::Jsonc | Syntax::Toml => value::parse(value)?,
    };
    if syntax == Syntax::Toml {
        toml::format_inline_value(&value)?;
    }
    Ok(value::compute_digest(&value))
}

/// Parses the value of an entry that was saved from a JSON or TOML file.
pub fn parse_saved_value(fragment: &Fragment) -> Result<Value, Error> {
    value::parse(&SavedEntry::from_fragment(fragment)?.value)
}

impl Document {
    /// Parses `bytes`, which is `None` if the file does not exist.
    pub fn parse(syntax: Syntax, bytes: Option<&[u8]>) -> Result<Self, Error> {
        Self::parse_with_markers(syntax, Markers::Native, bytes)
    }

    /// Parses Markdown whose only region is the protocol's, [`PROTOCOL_REGION`](crate::PROTOCOL_REGION).
    pub fn parse_protocol_markdown(bytes: Option<&[u8]>) -> Result<Self, Error> {
        Self::parse_with_markers(Syntax::Markdown, Markers::Protocol, bytes)
    }

    fn parse_with_markers(
        syntax: Syntax,
        markers: Markers,
        bytes: Option<&[u8]>,
    ) -> Result<Self, Error> {
        limits::check_file_size(syntax, bytes.unwrap_or_default().len() as u64)?;
        let decoded_text = decode_utf8(bytes.unwrap_or_default())?;
        let text = decoded_text.strip_prefix(BOM).unwrap_or(decoded_text);
        let tree = match syntax {
            Syntax::Json => Tree::new(text, Json::parse_strict_json(text)?),
            Syntax::Jsonc => Tree::new(text, Json::parse_with_comments(text)?),
            Syntax::Toml => Tree::new(text, Toml::parse(text)?),
            Syntax::Markdown => Tree::new(text, Markdown::parse(text, markers)?),
        };
        Ok(Self {
            syntax,
            markers,
            exists: bytes.is_some(),
            has_bom: text.len() < decoded_text.len(),
            tree,
        })
    }

    /// Returns the digest of the parsed value at `slot`.
    ///
    /// Fails if the path of `slot` has a container of the wrong type or a duplicate key.
    pub fn get_digest(&self, slot: &Slot) -> Result<Option<Digest>, Error> {
        self.get_digest_at(&self.resolve_path(slot)?)
    }

    /// Returns the parsed value at `slot`. The value of a region is a string.
    pub fn get_value(&self, slot: &Slot) -> Result<Option<Value>, Error> {
        self.get_value_at(&self.resolve_path(slot)?)
    }

    /// Saves the exact text of the entry at `slot`, for [`DesiredValue::Saved`] to restore.
    pub fn save_entry(&self, slot: &Slot) -> Result<Option<Fragment>, Error> {
        let path = self.resolve_path(slot)?;
        let Some(value) = self.get_value_at(&path)? else { return Ok(None) };
        let mut levels = Vec::new();
        self.tree.walk(&path, |Cursor { container, depth }| {
            levels.push(Level::save(&self.tree.text, container, depth, &path[depth..]));
        })?;
        let digest = value::compute_digest(&value);
        let value = match value {
            Value::String(text) if self.syntax == Syntax::Markdown => text,
            value => value.to_string(),
        };
        Ok(Some(SavedEntry { value, levels }.into_fragment(digest)))
    }

    /// Saves the item `slot` without the `removed` items of its nested list `key`, keeping other text.
    ///
    /// Returns `None` if that list would be empty, or does not exist.
    pub fn save_item_without(
        &self,
        slot: &Slot,
        key: &str,
        removed: &[Digest],
    ) -> Result<Option<Fragment>, Error> {
        let path = self.resolve_path(slot)?;
        let (Slot::Item { list, .. }, Some(mut item)) = (slot, self.get_value_at(&path)?) else {
            return Ok(None);
        };
        let Some(Value::Array(nested_items)) = item.get_mut(key) else { return Ok(None) };
        let mut removed_paths = Vec::new();
        for &digest in removed.iter().collect::<BTreeSet<_>>() {
            if let Some(index) =
                nested_items.iter().rposition(|element| value::compute_digest(element) == digest)
            {
                nested_items.remove(index);
                removed_paths
                    .push([&path[..], &[Segment::Key(key.into()), Segment::Item(digest)]].concat());
            }
        }
        if nested_items.is_empty() {
            return Ok(None);
        }
        let snapshot = ContainerSnapshot::default();
        let changes: Vec<_> = removed_paths
            .iter()
            .map(|path| Change { path, action: Action::Remove(&snapshot) })
            .collect();
        let text = apply_changes(&self.tree, &changes)?;
        let edited_document =
            Self::parse_with_markers(self.syntax, self.markers, Some(text.as_bytes()))?;
        let saved_entry = edited_document
            .save_entry(&Slot::Item { list: list.clone(), value: value::compute_digest(&item) })?;
        saved_entry.map(Some).ok_or_else(|| {
            Error::at_start(format!("cannot remove an item from `{key}` in this file's layout"))
        })
    }

    /// Returns the snapshot that [`DesiredValue::Absent`] needs to undo an insertion at `slot` exactly.
    pub fn snapshot_container(&self, slot: &Slot) -> ContainerSnapshot {
        match self.resolve_path(slot) {
            Ok(path) if self.exists => container_snapshot::capture_snapshot(&self.tree, &path),
            _ => ContainerSnapshot::default(),
        }
    }

    /// Returns `true` if a Markdown file has anything but whitespace outside its regions and the
    /// blocks `ignored_names`.
    pub fn has_foreign_text(&self, ignored_names: &[String]) -> bool {
        let file = &self.tree.file;
        let mut block_names = file.members.iter().filter_map(get_foreign_name);
        !file.comments.is_empty()
            || block_names.any(|name| ignored_names.iter().all(|ignored| ignored != name))
    }

    /// Returns `true` if a JSON or TOML file has a top-level comment, or a value other than those at
    /// `slots`. A modified list item has another slot, so each item of `slots` accounts for any one.
    pub fn has_other_entries(&self, slots: &BTreeSet<&Slot>) -> Result<bool, Error> {
        let Tree { text, dialect, file, .. } = &self.tree;
        let Some(member) = file.members.first().filter(|_| file.comments.is_empty()) else {
            return Ok(!file.comments.is_empty());
        };
        let mut root = dialect.parse_value(text, &[], member)?;
        for slot in slots {
            let (Slot::Key(keys) | Slot::Item { list: keys, .. }) = slot else { continue };
            match (slot, keys.iter().try_fold(&mut root, |value, key| value.get_mut(key))) {
                (Slot::Key(_), Some(value)) => *value = Value::Array(Vec::new()),
                (_, Some(Value::Array(items))) => _ = items.pop(),
                _ => {}
            }
        }
        Ok(has_content(&root))
    }

    /// Returns the text of a Markdown file without its regions.
    pub fn extract_foreign_text(&self) -> String {
        let (text, mut offset) = (&self.tree.text, 0);
        let mut foreign_text = String::new();
        for region in self.tree.file.members.iter().filter(|item| get_foreign_name(item).is_none())
        {
            foreign_text.push_str(&text[offset..region.span.start]);
            offset = region.span.end;
        }
        foreign_text + &text[offset..]
    }

    /// Applies the `edits` whose prior digest matches, ignores those already applied, and reports
    /// the others as skipped.
    pub fn apply_edits(&self, edits: &[Edit]) -> Result<Edited, Error> {
        let mut pending_edits = Vec::new();
        let mut skipped = Vec::new();
        let mut seen_paths = HashSet::new();
        for edit in edits {
            let (path, digest) = (self.resolve_path(&edit.slot)?, self.get_desired_digest(edit)?);
            let actual = self.get_digest_at(&path)?;
            match classify(edit.prior, digest, actual) {
                Classification::UpToDate => continue,
                _ if !seen_paths.insert((&edit.slot, digest)) => continue,
                Classification::AsExpected => {}
                Classification::Missing | Classification::Diverged => {
                    skipped.push(edit.slot.clone());
                    continue;
                }
            }
            let outcome = match &edit.desired {
                DesiredValue::Value(value) => Outcome::Value(value),
                DesiredValue::Saved(fragment) => {
                    Outcome::Saved(SavedEntry::from_fragment(fragment)?)
                }
                DesiredValue::Absent(snapshot) => Outcome::Absent(snapshot),
            };
            pending_edits.push(PendingEdit { path, digest, outcome });
        }
        if pending_edits.is_empty() {
            let bytes = self.encode(self.tree.text.clone());
            return Ok(Edited { bytes, changed: false, blank: self.is_blank(), skipped });
        }
        check_disjoint_edits(&pending_edits)?;
        let (bytes, is_blank) = self.apply_pending(&pending_edits).or_else(|_| {
            // Saved text may be invalid in a restructured file, so retry with only the saved values.
            for edit in &mut pending_edits {
                if let Outcome::Saved(saved) = &mut edit.outcome {
                    saved.levels.clear();
                }
            }
            self.apply_pending(&pending_edits)
        })?;
        Ok(Edited { bytes, changed: true, blank: is_blank, skipped })
    }

    /// Sets each path of `changes` to its value, or removes it for `None`, and returns the file.
    ///
    /// Unlike a [`Slot`], a path may contain the decimal index of a list item.
    pub fn set_values(&self, changes: &[(Vec<String>, Option<Value>)]) -> Result<Vec<u8>, Error> {
        let snapshot = ContainerSnapshot::default();
        let mut resolved_changes = Vec::new();
        for (keys, value) in changes {
            resolved_changes
                .push((self.resolve_indices(keys)?, value.as_ref().map(Value::to_string)));
        }
        let changes = resolved_changes.iter().map(|(path, value)| Change {
            path,
            action: value
                .as_deref()
                .map_or(Action::Remove(&snapshot), |value| Action::Put { value, saved: &[] }),
        });
        Ok(self.encode(apply_changes(&self.tree, &Vec::from_iter(changes))?))
    }

    /// Converts `keys` to a path in which the index of a list item is replaced by its digest.
    fn resolve_indices(&self, keys: &[String]) -> Result<Vec<Segment>, Error> {
        let mut path = Vec::new();
        for key in keys {
            let item = match key.parse::<usize>() {
                Ok(index) => self
                    .get_value_at(&path)?
                    .and_then(|list| list.get(index).map(value::compute_digest)),
                Err(_) => None,
            };
            path.push(item.map_or_else(|| Segment::Key(key.clone()), Segment::Item));
        }
        Ok(path)
    }

    /// Applies `pending` and verifies it by parsing. Returns the bytes, and `true` if they are blank.
    fn apply_pending(&self, pending: &[PendingEdit]) -> Result<(Vec<u8>, bool), Error> {
        let changes: Vec<Change> = pending.iter().map(PendingEdit::to_change).collect();
        let bytes = self.encode(apply_changes(&self.tree, &changes)?);
        limits::check_file_size(self.syntax, bytes.len() as u64)?;
        if self.syntax == Syntax::Toml {
            limits::check_toml_tokens(decode_utf8(&bytes)?, limits::MAX_TOKENS)?;
        }
        let create_layout_error =
            || Error::at_start("the edit cannot be applied to this file's layout");
        let edited_document = Self::parse_with_markers(self.syntax, self.markers, Some(&bytes))
            .map_err(|_| create_layout_error())?;
        for edit in pending {
            // A duplicate of a list item remains after one occurrence is removed.
            let may_remain =
                edit.digest.is_none() && matches!(edit.path.last(), Some(Segment::Item(_)));
            if !may_remain && edited_document.get_digest_at(&edit.path) != Ok(edit.digest) {
                return Err(create_layout_error());
            }
        }
        Ok((bytes, edited_document.is_blank()))
    }

    fn get_desired_digest(&self, edit: &Edit) -> Result<Option<Digest>, Error> {
        let Some(desired) = compute_desired_digest(self.syntax, &edit.desired)? else {
            return Ok(None);
        };
        match edit.slot {
            Slot::Item { value, .. } if value != desired => Err(Error::at_start(
                "a list item cannot change its value; remove it and add the new one",
            )),
            _ => Ok(Some(desired)),
        }
    }

    fn resolve_path(&self, slot: &Slot) -> Result<Vec<Segment>, Error> {
        let (keys, item) = match (slot, self.syntax) {
            (Slot::Region(name), Syntax::Markdown) => return Ok(vec![Segment::Key(name.clone())]),
            (Slot::Region(_), _) => {
                return Err(Error::at_start("only a Markdown file has regions"));
            }
            (_, Syntax::Markdown) => {
                return Err(Error::at_start("a Markdown file has no keys or lists"));
            }
            (Slot::Key(keys), _) => (keys, None),
            (Slot::Item { list, value }, _) => (list, Some(Segment::Item(*value))),
        };
        if !(1..=MAX_KEYS).contains(&keys.len()) {
            let key_count = keys.len();
            let message =
                format!("the path of an entry must have 1 to {MAX_KEYS} keys, not {key_count}");
            return Err(Error::at_start(message));
        }
        Ok(keys.iter().cloned().map(Segment::Key).chain(item).collect())
    }

    fn get_value_at(&self, path: &[Segment]) -> Result<Option<Value>, Error> {
        let Tree { text, dialect, .. } = &self.tree;
        self.tree
            .find_member(path)?
            .map(|member| dialect.parse_value(text, path, member))
            .transpose()
    }

    fn get_digest_at(&self, path: &[Segment]) -> Result<Option<Digest>, Error> {
        Ok(match path.last() {
            Some(Segment::Item(digest)) => self.tree.find_member(path)?.map(|_| *digest),
            _ => self.get_value_at(path)?.as_ref().map(value::compute_digest),
        })
    }

    /// Returns `true` if the file has only whitespace and, in JSON, the top-level braces.
    fn is_blank(&self) -> bool {
        let file = &self.tree.file;
        let is_empty_root = |member: &Member| {
            member.path.is_empty() && member.inner.get().is_some_and(|root| root.is_blank())
        };
        file.comments.is_empty() && file.members.iter().all(is_empty_root)
    }

    fn encode(&self, mut text: String) -> Vec<u8> {
        if self.has_bom {
            text.insert_str(0, BOM);
        }
        text.into_bytes()
    }
}

impl PendingEdit<'_> {
    fn to_change(&self) -> Change<'_> {
        let action = match &self.outcome {
            Outcome::Value(value) => Action::Put { value, saved: &[] },
            Outcome::Saved(saved) => Action::Put { value: &saved.value, saved: &saved.levels },
            Outcome::Absent(snapshot) => Action::Remove(snapshot),
        };
        Change { path: &self.path, action }
    }
}

/// Returns `true` if `value` has a scalar or a list item.
fn has_content(value: &Value) -> bool {
    match value {
        Value::Object(members) => members.values().any(has_content),
        Value::Array(items) => !items.is_empty(),
        _ => true,
    }
}

/// Returns the name of `region`, if another tool has written it.
fn get_foreign_name(region: &Member) -> Option<&str> {
    region.path.first()?.key().filter(|name| name.starts_with(markdown::KASETTO_REGION_PREFIX))
}

fn check_disjoint_edits(pending: &[PendingEdit]) -> Result<(), Error> {
    let mut paths: Vec<&[Segment]> = pending.iter().map(|edit| edit.path.as_slice()).collect();
    paths.sort_unstable();
    if paths.windows(2).any(|pair| pair[1].starts_with(pair[0])) {
        return Err(Error::at_start("two edits target the same entry, or nested entries"));
    }
    Ok(())
}

fn decode_utf8(bytes: &[u8]) -> Result<&str, Error> {
    str::from_utf8(bytes).map_err(|error| {
        let valid_prefix = String::from_utf8_lossy(&bytes[..error.valid_up_to()]);
        let is_utf16 = matches!(bytes, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
        let problem = if is_utf16 { "is UTF-16" } else { "is not UTF-8 here" };
        Error::at_offset(
            &valid_prefix,
            valid_prefix.len(),
            format!("the file {problem}; save it as UTF-8"),
        )
    })
}
