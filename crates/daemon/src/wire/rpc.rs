//! Encodes and decodes line-delimited JSON-RPC 2.0.

use diagnostics::Error;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

/// A pre-serialized JSON value.
pub(crate) type Json = Box<RawValue>;

/// The `jsonrpc` member.
#[derive(Default, Serialize, Deserialize)]
pub(crate) enum Version {
    #[default]
    #[serde(rename = "2.0")]
    Two,
}

/// A request, or a notification if `id` is `None`.
pub(crate) struct Request {
    pub id: Option<Value>,
    pub method: String,
    params: Value,
}

impl Request {
    /// Validates `message`. The error response carries the request's `id` if the `id` is valid.
    pub(crate) fn from_json(message: Value) -> Result<Self, Box<Response>> {
        let reject_request = |id: Option<Value>, cause: &str| {
            let error = RpcError::new(ErrorCode::InvalidRequest, cause);
            Box::new(Response::new(id.unwrap_or_default(), Err(error)))
        };
        let Value::Object(mut members) = message else {
            return Err(reject_request(None, "a request must be an object"));
        };
        let id = members.remove("id");
        if matches!(id, Some(Value::Bool(_) | Value::Array(_) | Value::Object(_))) {
            return Err(reject_request(None, "`id` must be a number or a string"));
        }
        if members.get("jsonrpc").is_none_or(|version| Version::deserialize(version).is_err()) {
            return Err(reject_request(id, "`jsonrpc` must be \"2.0\""));
        }
        let Some(Value::String(method)) = members.remove("method") else {
            return Err(reject_request(id, "`method` must be a string"));
        };
        Ok(Self { id, method, params: members.remove("params").unwrap_or_default() })
    }

    pub(crate) fn parse_params<T: DeserializeOwned>(&self) -> Result<T, RpcError> {
        let result = match &self.params {
            Value::Null => T::deserialize(&Value::Object(Default::default())),
            params => T::deserialize(params),
        };
        result.map_err(|cause| RpcError::new(ErrorCode::InvalidParams, cause.to_string()))
    }
}

#[derive(Serialize)]
pub(crate) struct Response {
    jsonrpc: Version,
    id: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<RpcError>,
}

impl Response {
    pub(crate) fn new(id: Value, result: Result<Json, RpcError>) -> Self {
        let (result, error) = match result {
            Ok(result) => (Some(result), None),
            Err(error) => (None, Some(error)),
        };
        Self { jsonrpc: Version::Two, id, result, error }
    }

    /// Returns an error response with a null `id`, for input that is not a valid request.
    pub(crate) fn from_error(code: ErrorCode, message: impl Into<String>) -> Self {
        Self::new(Value::Null, Err(RpcError::new(code, message)))
    }
}

/// An outgoing request or notification.
#[derive(Serialize)]
pub(crate) struct Call<'a, P> {
    jsonrpc: Version,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<u32>,
    method: &'a str,
    params: P,
}

impl<'a, P> Call<'a, P> {
    pub(crate) fn new(id: Option<u32>, method: &'a str, params: P) -> Self {
        Self { jsonrpc: Version::Two, id, method, params }
    }
}

/// The error codes.
#[derive(Debug, Clone, Copy)]
pub(crate) enum ErrorCode {
    Parse = -32700,
    InvalidRequest = -32600,
    UnknownMethod = -32601,
    InvalidParams = -32602,
    /// The job failed or was refused; `data` contains the cause.
    Failed = -32000,
    /// The daemon cannot serve this client at present. No job was started.
    Unavailable = -32001,
}

/// The `error` of a response.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct RpcError {
    pub code: i32,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Error>,
}

impl RpcError {
    pub(crate) fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code: code as i32, message: message.into(), data: None }
    }
}

impl From<Error> for RpcError {
    fn from(error: Error) -> Self {
        Self { code: ErrorCode::Failed as i32, message: error.to_string(), data: Some(error) }
    }
}

/// Serializes `value`. Fails only for a path that is not UTF-8.
pub(crate) fn to_json(value: &impl Serialize) -> diagnostics::Result<Json> {
    serde_json::value::to_raw_value(value)
        .map_err(|cause| Error::new_invalid(format!("cannot serialize to JSON: {cause}")))
}

/// Serializes `message` as one line of JSON.
pub(crate) fn to_line(message: &impl Serialize) -> diagnostics::Result<String> {
    Ok(String::from(Box::<str>::from(to_json(message)?)) + "\n")
}

/// Parses JSON written by another providerctl process.
pub(crate) fn parse<T: DeserializeOwned>(text: &str) -> diagnostics::Result<T> {
    serde_json::from_str(text).map_err(|cause| {
        Error::new_invalid(format!("cannot parse the daemon's message: {cause}"))
            .hint("restart it with `providerctl daemon start`")
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn valid_request_keeps_its_id() {
        for id in [None, Some(json!(null)), Some(json!(7)), Some(json!("a"))] {
            let mut message = json!({ "jsonrpc": "2.0", "method": "hello" });
            if let Some(id) = &id {
                message["id"] = id.clone();
            }
            let request = Request::from_json(message).ok().unwrap();
            assert_eq!((request.id, request.method.as_str()), (id, "hello"));
        }
    }

    #[test]
    fn invalid_request_is_rejected_with_its_id_if_the_id_is_valid() {
        for (message, expected_id, expected_cause) in [
            (json!("hello"), json!(null), "must be an object"),
            (json!({ "jsonrpc": "2.0", "id": true, "method": "a" }), json!(null), "`id`"),
            (json!({ "jsonrpc": "2.0", "id": [1], "method": "a" }), json!(null), "`id`"),
            (json!({ "id": 1, "method": "a" }), json!(1), "`jsonrpc`"),
            (json!({ "jsonrpc": "1.0", "id": "x", "method": "a" }), json!("x"), "`jsonrpc`"),
            (json!({ "jsonrpc": "2.0", "id": 2 }), json!(2), "`method`"),
            (json!({ "jsonrpc": "2.0", "method": 3 }), json!(null), "`method`"),
        ] {
            let response = Request::from_json(message.clone()).err().unwrap();
            let error = response.error.unwrap();
            assert_eq!((response.id, error.code), (expected_id, -32600), "{message}");
            assert!(error.message.contains(expected_cause), "{message}: {}", error.message);
        }
    }

    #[test]
    fn absent_parameters_equal_an_empty_object() {
        #[derive(Deserialize)]
        struct Params {
            api: Option<u32>,
        }
        for (params, expected) in [
            (json!(null), Ok(None)),
            (json!({}), Ok(None)),
            (json!({ "api": 1 }), Ok(Some(1))),
            (json!({ "api": "1" }), Err(-32602)),
            (json!(1), Err(-32602)),
        ] {
            let request = Request { id: None, method: "hello".into(), params };
            let actual =
                request.parse_params().map(|Params { api }| api).map_err(|error| error.code);
            assert_eq!(actual, expected, "{}", request.params);
        }
    }
}
