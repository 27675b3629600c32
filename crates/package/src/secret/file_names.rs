//! Recognizes files that conventionally contain credentials, by name.

use std::ffi::OsStr;

/// Extensions of data files, which distinguish `secrets.yaml` from the source file `secrets.py`.
const DATA_EXTENSIONS: [&str; 8] = ["", "json", "yaml", "yml", "toml", "ini", "txt", "xml"];

/// Keywords that mark a data file as containing credentials.
const KEYWORDS: [&str; 4] = ["secret", "credential", "service-account", "serviceaccount"];

/// Returns `true` if every data file in a directory called `name` counts as a credential file.
pub fn is_credential_directory(name: &OsStr) -> bool {
    let names = [".ssh", ".aws", ".gnupg", ".kube", ".secrets", "secrets", "credentials"];
    names.iter().any(|candidate| name.eq_ignore_ascii_case(candidate))
}

/// Returns `true` if `name` is a conventional name of a credential file.
pub fn is_credential_file(name: impl AsRef<OsStr>) -> bool {
    let name = normalize_name(name.as_ref());
    match (name.as_str(), get_extension(&name)) {
        (_, "example" | "sample" | "template" | "dist") => false,
        (_, "env" | "pem" | "key" | "p8" | "p12" | "pfx" | "ppk" | "jks" | "keystore") => true,
        (_, "kdbx" | "tfvars" | "tfstate" | "secret" | "secrets") => true,
        (".dev.vars" | ".npmrc" | ".yarnrc.yml" | ".pypirc" | ".netrc" | ".pgpass", _) => true,
        (".htpasswd" | ".vault-token" | "auth.json" | "token.json" | "kubeconfig", _) => true,
        ("local.settings.json" | "settings.local.json", _) => true,
        ("id_rsa" | "id_dsa" | "id_ecdsa" | "id_ed25519", _) => true,
        _ => name.starts_with(".env"),
    }
}

/// Returns `true` if `name` is that of a credential file, or of a data file whose name or directory
/// suggests credentials.
pub fn may_contain_credentials(name: &OsStr, in_credential_directory: bool) -> bool {
    let normalized_name = normalize_name(name);
    let has_keyword = KEYWORDS.iter().any(|word| normalized_name.contains(word));
    (DATA_EXTENSIONS.contains(&get_extension(&normalized_name))
        && (in_credential_directory || has_keyword))
        || is_credential_file(name)
}

/// Returns `name` in lower case, without the suffix of a backup.
fn normalize_name(name: &OsStr) -> String {
    let name = name.to_string_lossy().to_ascii_lowercase();
    let name = name.trim_end_matches('~');
    let stem = [".bak", ".backup", ".old"].iter().find_map(|suffix| name.strip_suffix(suffix));
    stem.unwrap_or(name).to_owned()
}

fn get_extension(name: &str) -> &str {
    name.rsplit_once('.').filter(|(stem, _)| !stem.is_empty()).unwrap_or_default().1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credential_files_are_recognized_by_name() {
        let credentials = ".env .ENV.local .env.bak .envrc prod.env tls.key .git-credentials \
            client_secret_1.json secrets.yaml terraform.tfstate.backup id_ed25519";
        let other_names =
            ".env.example env.rs secrets.py id_ed25519.pub key README.md package.json";
        for (names, expected) in [(credentials, true), (other_names, false)] {
            for name in names.split_whitespace() {
                assert_eq!(may_contain_credentials(name.as_ref(), false), expected, "{name}");
            }
        }
        assert!(may_contain_credentials("password.txt".as_ref(), true));
        assert!(!may_contain_credentials("mod.rs".as_ref(), true));
        assert!(is_credential_file(".env.production") && !is_credential_file("secrets.yaml"));
    }
}
