//! The option that selects an MCP registry.

use mcp::Caller;

const URL_VARIABLE: &str = "PROVIDERCTL_MCP_REGISTRY";
const OFFICIAL_URL: &str = "https://registry.modelcontextprotocol.io";

// The option of the commands that use a registry.
#[derive(clap::Args)]
pub(crate) struct RegistryOption {
    /// The base URL of the MCP Registry [default: $PROVIDERCTL_MCP_REGISTRY, or the official URL]
    #[arg(long = "registry", value_name = "URL")]
    pub url: Option<String>,
}

impl RegistryOption {
    pub(crate) fn get_base_url<'a>(&'a self, caller: &'a Caller) -> &'a str {
        let configured_url = caller.get_var(URL_VARIABLE).and_then(|url| url.to_str());
        self.url.as_deref().or(configured_url).unwrap_or(OFFICIAL_URL)
    }
}
