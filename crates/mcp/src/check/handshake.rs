//! Negotiates an MCP revision with a server, and lists its tools.

use diagnostics::{Error, Result, join_quoted};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};

use super::{HandshakeResult, Tool, create_io_error};
use crate::revision::{
    CAPABILITIES_KEY, CLIENT_INFO_KEY, SESSION_REVISION, STATELESS_REVISION, VERSION_KEY,
    build_client_info, build_initialize_params, is_stateless_error,
};

const MAX_PAGES: u64 = 1000;

/// A transport for exchanging JSON-RPC messages with a server.
pub(super) trait Channel {
    fn send(&mut self, request: &Request) -> Result<()>;

    fn receive(&mut self) -> Result<String>;

    /// Sets the MCP revision of the following requests.
    fn set_protocol_version(&mut self, _version: &str) {}
}

/// A JSON-RPC request, or without `id` a notification.
#[derive(Serialize)]
pub(super) struct Request {
    jsonrpc: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) id: Option<u64>,
    pub(super) method: &'static str,
    params: Value,
}

/// Any message from a server.
#[derive(Deserialize)]
struct Message {
    id: Option<Value>,
    result: Option<Box<RawValue>>,
    error: Option<RpcError>,
}

#[derive(Deserialize)]
struct RpcError {
    #[serde(default)]
    code: i64,
    message: String,
    #[serde(default)]
    data: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct InitializeResult {
    protocol_version: String,
    capabilities: Capabilities,
    #[serde(default)]
    server_info: ServerInfo,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DiscoverResult {
    supported_versions: Vec<String>,
    capabilities: Capabilities,
    #[serde(default, rename = "_meta")]
    meta: DiscoverMeta,
}

#[derive(Default, Deserialize)]
struct DiscoverMeta {
    #[serde(default, rename = "io.modelcontextprotocol/serverInfo")]
    server_info: ServerInfo,
}

#[derive(Deserialize)]
struct Capabilities {
    tools: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ServerInfo {
    name: Option<String>,
    version: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ToolPage {
    tools: Vec<Tool>,
    next_cursor: Option<String>,
}

struct Client<'a> {
    channel: &'a mut dyn Channel,
    next_id: u64,
    /// The `_meta` of each request, in a stateless revision.
    meta: Option<Value>,
}

/// Connects through `channel`, and lists the tools.
pub(super) fn perform_handshake(channel: &mut dyn Channel) -> Result<HandshakeResult> {
    let mut client = Client { channel, next_id: 0, meta: None };
    let InitializeResult { protocol_version, capabilities, server_info } =
        match client.initialize()? {
            Ok(result) => result,
            Err(refusal) => client.discover(&refusal)?,
        };
    let tools = if capabilities.tools.is_some() { client.list_tools()? } else { Vec::new() };
    let name = server_info.name.as_deref().unwrap_or("unnamed");
    let title = format!("{name} {}", server_info.version).trim().to_owned();
    Ok(HandshakeResult { title, protocol_version, tools })
}

impl Client<'_> {
    fn initialize(&mut self) -> Result<Result<InitializeResult, RpcError>> {
        let params = build_initialize_params(SESSION_REVISION, &json!({}), &build_client_info());
        let response = self.call_method::<InitializeResult>("initialize", params)?;
        if let Ok(result) = &response {
            self.channel.set_protocol_version(&result.protocol_version);
            self.send_request(None, "notifications/initialized", json!({}))?;
        }
        Ok(response)
    }

    /// Switches to the stateless revision, after `refusal` of `initialize`.
    fn discover(&mut self, refusal: &RpcError) -> Result<InitializeResult> {
        const METHOD: &str = "server/discover";
        self.channel.set_protocol_version(STATELESS_REVISION);
        self.meta = Some(json!({
            VERSION_KEY: STATELESS_REVISION,
            CAPABILITIES_KEY: {},
            CLIENT_INFO_KEY: build_client_info(),
        }));
        let result: DiscoverResult = match self.call_method(METHOD, json!({})) {
            Ok(Ok(result)) => result,
            Ok(Err(error)) if is_stateless_error(error.code) => {
                return Err(error.to_error(METHOD));
            }
            Ok(Err(_)) | Err(_) => return Err(refusal.to_error("initialize")),
        };
        if !result.supported_versions.iter().any(|version| version == STATELESS_REVISION) {
            return Err(to_revision_error(&result.supported_versions));
        }
        Ok(InitializeResult {
            protocol_version: STATELESS_REVISION.to_owned(),
            capabilities: result.capabilities,
            server_info: result.meta.server_info,
        })
    }

    fn list_tools(&mut self) -> Result<Vec<Tool>> {
        const METHOD: &str = "tools/list";
        let mut tools = Vec::new();
        let mut params = json!({});
        for _ in 0..MAX_PAGES {
            let page: ToolPage =
                self.call_method(METHOD, params)?.map_err(|error| error.to_error(METHOD))?;
            tools.extend(page.tools);
            let Some(cursor) = page.next_cursor else { return Ok(tools) };
            params = json!({ "cursor": cursor });
        }
        Err(create_io_error(format!("the tool list has more than {MAX_PAGES} pages")))
    }

    fn send_request(
        &mut self,
        id: Option<u64>,
        method: &'static str,
        mut params: Value,
    ) -> Result<()> {
        if let Some(meta) = &self.meta {
            params["_meta"] = meta.clone();
        }
        self.channel.send(&Request { jsonrpc: "2.0", id, method, params })
    }

    /// Calls `method`. Like harnesses, skips notifications, requests and non-JSON output.
    fn call_method<T: DeserializeOwned>(
        &mut self,
        method: &'static str,
        params: Value,
    ) -> Result<Result<T, RpcError>> {
        let id = self.next_id;
        self.next_id += 1;
        self.send_request(Some(id), method, params)?;
        loop {
            let text = self.channel.receive()?;
            let Ok(message) = serde_json::from_str::<Message>(&text) else { continue };
            if let Some(error) = message.error {
                return Ok(Err(error));
            }
            if let Some(result) = message.result.filter(|_| message.id == Some(id.into())) {
                return serde_json::from_str(result.get()).map(Ok).map_err(|_| {
                    create_io_error(format!("the `{method}` response is not valid MCP"))
                });
            }
        }
    }
}

/// Returns `true` if `text` is a JSON-RPC error response.
pub(super) fn is_error_response(text: &str) -> bool {
    serde_json::from_str::<Message>(text).is_ok_and(|message| message.error.is_some())
}

impl RpcError {
    fn to_error(&self, method: &str) -> Error {
        match Vec::<String>::deserialize(&self.data["supported"]) {
            Ok(supported) => to_revision_error(&supported),
            Err(_) => create_io_error(format!("the server refused `{method}`: {}", self.message)),
        }
    }
}

fn to_revision_error(supported: &[String]) -> Error {
    create_io_error(format!(
        "the server supports only the MCP revisions {}",
        join_quoted(supported)
    ))
    .hint(format!("providerctl offers `{SESSION_REVISION}` and `{STATELESS_REVISION}`"))
}
