//! Generates the OpenRPC document of the API from the types of its parameters and results.

use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Value, json};

use super::{
    model::{
        API_VERSION, Document, Event, Hello, PlanResult, ProcessList, WorkspaceInfo, WorkspaceList,
    },
    params::{
        ApplyParams, CancelParams, HelloParams, LogParams, PlanParams, ServerLogParams,
        WatchParams, WhyParams, WorkspaceFilter, WorkspaceParams,
    },
};

/// An object without members.
#[derive(JsonSchema)]
struct Empty {}

struct MethodList {
    generator: SchemaGenerator,
    methods: Vec<Value>,
}

/// Generates the OpenRPC document of the API.
pub fn generate_schema() -> Value {
    let settings = SchemaSettings::draft07()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let mut list = MethodList { generator: settings.into_generator(), methods: Vec::new() };
    list.add::<HelloParams, Hello>("hello", "Identify the daemon.");
    list.add::<Empty, Document>("rpc.discover", "Return this document.");
    list.add::<Empty, WorkspaceList>("workspaces", "List the known workspaces.");
    list.add::<Empty, Document>("providers", "As `provider list --json`.");
    list.add::<WorkspaceParams, Document>("status", "The report of `status --json`.");
    list.add::<PlanParams, PlanResult>("plan", "Plan an apply or an undo.");
    list.add::<ApplyParams, Document>("apply", "Apply a plan that needs no approval.");
    list.add::<ApplyParams, Document>("undo", "Apply the plan of an undo.");
    list.add::<WorkspaceParams, Document>("list", "As `list --json`.");
    list.add::<WhyParams, Document>("why", "As `why --json`.");
    list.add::<LogParams, Document>("log", "As `log --json`.");
    list.add::<WorkspaceParams, Document>("doctor", "As `doctor --json`.");
    list.add::<WorkspaceParams, Document>("servers", "As `mcp list --json`.");
    list.add::<ServerLogParams, Document>("server_log", "As `mcp logs --json`.");
    list.add::<WorkspaceFilter, ProcessList>("processes", "List the shared servers' processes.");
    list.add::<WatchParams, WorkspaceInfo>("watch", "Start to watch a workspace.");
    list.add::<WorkspaceParams, WorkspaceInfo>("unwatch", "Stop watching a workspace.");
    list.add::<WorkspaceParams, WorkspaceInfo>("refresh", "Recheck a watched workspace.");
    list.add::<WorkspaceFilter, Empty>("subscribe", "Send each `Event` as a notification `event`.");
    list.add::<CancelParams, Empty>("cancel", "Cancel earlier requests of this connection.");
    list.add::<Empty, Empty>("stop", "Stop the daemon.");
    list.generator.subschema_for::<Event>();
    json!({
        "openrpc": "1.3.2",
        "info": { "title": "providerctl daemon", "version": API_VERSION.to_string() },
        "methods": list.methods,
        "components": { "schemas": list.generator.take_definitions(true) },
    })
}

impl MethodList {
    fn add<Params: JsonSchema, Output: JsonSchema>(&mut self, name: &str, summary: &str) {
        let params_schema = Params::json_schema(&mut self.generator).to_value();
        let required_keys =
            params_schema["required"].as_array().map(Vec::as_slice).unwrap_or_default();
        let describe_parameter = |(name, schema): (&String, &Value)| json!({ "name": name, "required": required_keys.contains(&json!(name)), "schema": schema });
        let members = params_schema["properties"].as_object().into_iter().flatten();
        self.methods.push(json!({
            "name": name,
            "summary": summary,
            "paramStructure": "by-name",
            "params": members.map(describe_parameter).collect::<Value>(),
            "result": { "name": "result", "schema": self.generator.subschema_for::<Output>() },
        }));
    }
}
