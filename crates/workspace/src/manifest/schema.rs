//! Generates the manifest's JSON Schema for TOML editors.

use std::borrow::Cow;

use schemars::{
    JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings, json_schema,
    transform::RecursiveTransform,
};
use serde::Serialize;
use serde_json::Value;

use super::{Manifest, layer::INHERITED_ITEMS};

impl Manifest {
    /// Generates the JSON Schema of the format in draft 7, the newest that TOML editors support.
    pub fn generate_schema() -> impl Serialize {
        let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(drop_null));
        settings.into_generator().into_root_schema_for::<Self>()
    }
}

/// Removes `null` from `schema`, since TOML omits an optional key instead.
fn drop_null(schema: &mut Schema) {
    if schema.get("default").is_some_and(Value::is_null) {
        schema.remove("default");
    }
    if let Some(Value::Array(alternatives)) = schema.get_mut("anyOf") {
        alternatives.retain(|alternative| alternative["type"] != "null");
    }
    let types = schema.get("type").and_then(Value::as_array);
    if let Some(non_null) =
        types.and_then(|types| types.iter().find(|name| *name != "null")).cloned()
    {
        schema.insert("type".into(), non_null);
    }
}

/// The schema type of a harness ID.
pub(super) enum Harness {}

impl JsonSchema for Harness {
    fn schema_name() -> Cow<'static, str> {
        "Harness".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "A built-in harness, or one that a registered provider adds.",
            "anyOf": [{ "enum": harness::BUILTIN_IDS }, { "type": "string" }],
        })
    }
}

/// The schema type of a permission name.
pub(super) enum Permission {}

impl JsonSchema for Permission {
    fn schema_name() -> Cow<'static, str> {
        "Permission".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "enum": package::Permission::NAMES })
    }
}

/// The schema type of an item of `allow`.
pub(super) enum AllowItem {}

impl JsonSchema for AllowItem {
    fn schema_name() -> Cow<'static, str> {
        "AllowItem".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let permission = generator.subschema_for::<Permission>();
        json_schema!({ "anyOf": [permission, { "const": INHERITED_ITEMS }] })
    }
}
