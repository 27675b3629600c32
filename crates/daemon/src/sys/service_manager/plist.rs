//! Renders the property list of the launchd agent.

use std::{ffi::OsStr, path::Path};

use diagnostics::{Error, Result};

use crate::files::SHUTDOWN_TIMEOUT;

pub(super) const LABEL: &str = "providerctl.daemon";

/// The first lines of the file, which identify it as written by providerctl.
pub(super) const HEADER: &str = r#"<?xml version="1.0" encoding="UTF-8"?>
<!-- Written by `providerctl daemon install`. -->"#;

/// Renders an agent that runs the daemon from `executable` with `variables`, and restarts it after
/// a failure. Workers may outlive it, so that they can commit or abort.
pub(super) fn render_agent<'a>(
    executable: &Path,
    variables: impl IntoIterator<Item = (&'static str, &'a OsStr)>,
) -> Result<String> {
    let mut environment = String::new();
    for (name, value) in variables {
        environment += &format!("    <key>{name}</key><string>{}</string>\n", escape_text(value)?);
    }
    let executable = escape_text(executable.as_os_str())?;
    let exit_timeout = SHUTDOWN_TIMEOUT.as_secs() + 5;
    Ok(format!(
        r#"{HEADER}
<plist version="1.0">
<dict>
  <key>Label</key><string>{LABEL}</string>
  <key>ProgramArguments</key>
  <array><string>{executable}</string><string>daemon</string><string>run</string></array>
  <key>EnvironmentVariables</key>
  <dict>
{environment}  </dict>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>AbandonProcessGroup</key><true/>
  <key>ExitTimeOut</key><integer>{exit_timeout}</integer>
</dict>
</plist>
"#
    ))
}

/// Escapes `value` for use as the text of an XML element.
fn escape_text(value: &OsStr) -> Result<String> {
    let Some(text) = value.to_str().filter(|text| !text.contains(char::is_control)) else {
        let message = format!("`{}` cannot be written in a launchd agent", value.display());
        return Err(Error::new_invalid(message));
    };
    Ok(text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_quotes_and_parentheses_stay_text() {
        let executable = Path::new(r#"/Users/a "b" (c) & d/providerctl"#);
        let variables = [("PATH", OsStr::new("/bin:/</string><true/>"))];
        insta::assert_snapshot!("agent", render_agent(executable, variables).unwrap());
    }

    #[test]
    fn control_characters_are_rejected() {
        assert!(render_agent(Path::new("/a\u{1}b"), []).is_err());
    }
}
