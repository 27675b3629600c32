//! Renders a confinement in the profile language of Seatbelt. The last rule that matches applies.

use std::{
    io,
    path::{Path, PathBuf},
};

use crate::{Confinement, IsolationLevel};

/// The rules of every profile. `system.sb` is Apple's list of the access that every process needs.
const BASE_RULES: &str = r#"(version 1)
(deny default)
(import "system.sb")
(allow file-read-metadata)
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow process-info* signal (target same-sandbox))
"#;

/// The rules for IP sockets, name resolution and certificate validation.
const NETWORK_RULES: &str = r#"(allow system-socket)
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip "*:*"))
(allow mach-lookup
  (global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.trustd.agent"))
"#;

const READ: &str = "file-read*";
const EXECUTE: &str = "file-read* file-map-executable process-exec";
const WRITE: &str = "file-read* file-write*";

/// Renders `confinement`, omitting each path for which `resolve_path` returns `None`.
pub(super) fn render_profile(
    confinement: &Confinement,
    resolve_path: impl Fn(&Path) -> Option<PathBuf>,
) -> io::Result<String> {
    let mut profile = BASE_RULES.to_owned();
    if confinement.allows_processes {
        profile += "(allow process-fork)\n";
    }
    if confinement.allows_network {
        profile += NETWORK_RULES;
    }
    if confinement.level == IsolationLevel::Process {
        return Ok(format!("{profile}(allow {EXECUTE} file-write*)\n"));
    }
    let grants = [
        (&confinement.readable, READ),
        (&confinement.executable, EXECUTE),
        (&confinement.writable, WRITE),
    ];
    for (paths, operations) in grants {
        for path in
            paths.iter().filter(|path| path.is_absolute()).filter_map(|path| resolve_path(path))
        {
            profile += &format!("(allow {operations} (subpath {}))\n", quote_path(&path)?);
        }
    }
    Ok(profile)
}

/// Returns `path` as a Scheme string literal.
fn quote_path(path: &Path) -> io::Result<String> {
    let text = path
        .to_str()
        .ok_or_else(|| io::Error::other(format!("the path `{}` is not UTF-8", path.display())))?;
    Ok(format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render_fixture(confinement: &Confinement) -> String {
        render_profile(confinement, |path| (path != "/missing").then(|| path.to_owned())).unwrap()
    }

    #[test]
    fn provider_profile_grants_only_existing_paths() {
        let mut confinement = Confinement::new(IsolationLevel::Paths);
        confinement.read("/usr/lib").read("/missing").execute("/opt/provider").write("/project");
        insta::assert_snapshot!("provider", render_fixture(&confinement));
    }

    #[test]
    fn server_profile_keeps_quotes_and_parentheses_as_text() {
        let mut confinement = Confinement::new(IsolationLevel::Paths);
        confinement.allow_network().allow_processes();
        confinement.read(r#"/a")) (allow default) ;"#).write(r"/ends with\");
        insta::assert_snapshot!("server", render_fixture(&confinement));
    }
}
