//! Writes an edit of an inherited `only`, `exclude` or `allow` as an addition to the lower layer's
//! list, so that later changes of that list still apply.

use std::fmt;

use diagnostics::Result;
use package::{Name, Permission, Permissions};
use serde::{
    Deserialize, Deserializer,
    de::{self, IntoDeserializer, Visitor},
};
use serde_json::{Value, json};

use super::{ManifestFile, layer::INHERITED_ITEMS};

impl ManifestFile {
    /// Rewrites each of `changes`, a key path with its new value, that sets an `only`, `exclude` or
    /// `allow` which contains the inherited list. An explicit list of the highest layer stays
    /// explicit.
    pub(crate) fn abbreviate_inherited_lists(
        &self,
        changes: &mut [(Vec<String>, Option<Value>)],
    ) -> Result<()> {
        // A new `npm` version adds a source to the table, which then inherits no list.
        if changes.iter().any(|(keys, _)| keys.get(2).is_some_and(|key| key == "npm")) {
            return Ok(());
        }
        for (keys, value) in changes {
            let (
                ["packages", name, key @ ("only" | "exclude" | "allow")],
                Some(Value::Array(items)),
            ) = (&Vec::from_iter(keys.iter().map(String::as_str))[..], &*value)
            else {
                continue;
            };
            let Ok(package) = Name::new(name) else { continue };
            let Some(inherited_spec) = self.find_inherited_package(&package)? else { continue };
            let inherited_items = match *key {
                "only" if inherited_spec.only.is_empty() => continue,
                "only" => inherited_spec.only,
                "allow" => inherited_spec.allow.iter().map(ToString::to_string).collect(),
                _ => inherited_spec.exclude,
            };
            let own_list =
                self.layers.last().and_then(|layer| layer.get_value(&["packages", name, key]));
            let is_explicit = (own_list.and_then(toml::Value::as_array))
                .is_some_and(|list| !list.contains(&INHERITED_ITEMS.into()));
            let items: Vec<_> = items.iter().filter_map(Value::as_str).collect();
            if is_explicit || !inherited_items.iter().all(|item| items.contains(&item.as_str())) {
                continue;
            }
            let is_own = |item: &&str| inherited_items.iter().all(|other| other != item);
            let list = Vec::from_iter(
                [INHERITED_ITEMS].into_iter().chain(items.into_iter().filter(is_own)),
            );
            *value = (list.len() > 1).then(|| json!(list));
        }
        Ok(())
    }
}

/// Deserializes `allow` without [`INHERITED_ITEMS`], which only a merge of layers expands.
pub(super) fn deserialize_allow<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Permissions, D::Error> {
    Ok(Vec::<AllowItem>::deserialize(deserializer)?.into_iter().filter_map(|item| item.0).collect())
}

/// A permission, or `None` for [`INHERITED_ITEMS`].
struct AllowItem(Option<Permission>);

impl<'de> Deserialize<'de> for AllowItem {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(AllowItemVisitor)
    }
}

/// The visitor of an [`AllowItem`]. An error that a visitor returns has the position of the item.
struct AllowItemVisitor;

impl Visitor<'_> for AllowItemVisitor {
    type Value = AllowItem;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("the name of a permission")
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<AllowItem, E> {
        match name {
            INHERITED_ITEMS => Ok(AllowItem(None)),
            _ => Permission::deserialize(name.into_deserializer()).map(Some).map(AllowItem),
        }
    }
}
