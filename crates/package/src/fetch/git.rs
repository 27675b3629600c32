//! Validates and redacts the addresses of git repositories.

use std::{path::Path, process::Command};

use diagnostics::Diagnostic;

use super::run_command;

use crate::VersionRange;

const SCHEMES: [&str; 5] = ["https", "http", "ssh", "git", "file"];

/// Rejects a `url` or `rev` that is malformed or could be parsed as an option.
pub(super) fn validate(url: &str, rev: Option<&str>) -> Result<(), Diagnostic> {
    let host = match url.split_once("://") {
        Some((scheme, rest)) => SCHEMES.contains(&scheme).then_some(rest),
        None if url.starts_with('/') => Some(""),
        None => url
            .split_once(':')
            .filter(|(host, path)| is_scp_syntax(host, path))
            .map(|(host, _)| host),
    };
    let is_option = |host: &str| host.starts_with('-') || host.contains("@-");
    if host.is_none_or(is_option) || url.contains(char::is_control) {
        return Err(Diagnostic::error(format!("`{}` is not a git URL", redact_url(url))).hint(
            "use `https://HOST/PATH`, `ssh://HOST/PATH`, `USER@HOST:PATH` or `file:///PATH`",
        ));
    }
    if let Some(hint) = build_web_page_hint(url) {
        return Err(
            Diagnostic::error(format!("`{url}` is a web page, not a repository")).hint(hint)
        );
    }
    let is_special = |c: char| c.is_control() || " :~^?*[\\".contains(c);
    match rev
        .filter(|rev| rev.contains(char::is_control) || VersionRange::from_rev(rev).is_none())
        .filter(|rev| rev.is_empty() || rev.starts_with(['-', '+']) || rev.contains(is_special))
    {
        Some(rev) => Err(Diagnostic::error(format!(
            "`{rev}` is not a branch, a tag, a commit or a version range"
        ))),
        None => Ok(()),
    }
}

/// Returns a hint with the source arguments for the GitHub web page `url`.
fn build_web_page_hint(url: &str) -> Option<String> {
    let parts: Vec<_> = url.strip_prefix("https://github.com/")?.splitn(5, '/').collect();
    let [owner, repository, "tree" | "blob", rev, ref path @ ..] = parts[..] else { return None };
    let subdir: String =
        path.iter().map(|part| format!(" --subdir {}", part.trim_end_matches('/'))).collect();
    Some(format!("use `{owner}/{repository} --rev {rev}{subdir}`"))
}

fn is_scp_syntax(host: &str, path: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "@.-_".contains(c);
    !host.is_empty()
        && host.chars().all(is_allowed)
        && !path.is_empty()
        && !path.starts_with([':', '-'])
}

/// Returns `url` without its password, token user name or query.
pub(super) fn redact_url(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.to_owned() };
    // A password may contain a raw `/`, and a path an `@`: only a password follows a colon.
    let authority = rest.split('/').next().unwrap_or_default();
    let has_only_port =
        authority.split_once(':').is_none_or(|(_, port)| port.parse::<u16>().is_ok());
    let searched_text = if authority.contains('@') || has_only_port { authority } else { rest };
    let (user, location) =
        searched_text.rfind('@').map_or(("", rest), |index| (&rest[..index], &rest[index + 1..]));
    let location = location.split('?').next().unwrap_or_default();
    match user.split(':').next() {
        Some(user) if scheme == "ssh" && !user.is_empty() => format!("ssh://{user}@{location}"),
        _ => format!("{scheme}://{location}"),
    }
}

/// Expands `owner/repo` to a GitHub URL.
pub(super) fn to_github_url(text: &str) -> Option<String> {
    let (owner, repository) = text.split_once('/')?;
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let is_valid = owner.starts_with(|c: char| c.is_ascii_alphanumeric())
        && !repository.is_empty()
        && owner.chars().chain(repository.chars()).all(is_allowed);
    is_valid.then(|| format!("https://github.com/{text}"))
}

/// Returns `true` if one of the user's `insteadOf` settings rewrites `url`.
pub(crate) fn is_url_rewritten(url: &str) -> bool {
    let output = run_command(Command::new("git").args(["ls-remote", "--get-url", url]));
    matches!(output, Ok(Ok(rewritten)) if rewritten != url)
}

pub(super) fn is_bare_repository(path: &Path) -> bool {
    path.join("HEAD").is_file() && path.join("objects").is_dir() && path.join("refs").is_dir()
}
