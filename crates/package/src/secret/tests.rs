use proptest::prelude::*;

use super::*;

/// Expands `ISSUED` in `text`, so that secret scanners do not flag this file.
fn expand(text: &str) -> String {
    text.replace("ISSUED", &["ghp", "_", &"a1B2c3".repeat(6)].concat())
}

#[test]
fn likely_secrets_are_replaced_exactly() {
    let cases = [
        ("API_KEY", "hunter2", "${API_KEY}"),
        ("PGPASSWORD", "correct horse", "${PGPASSWORD}"),
        ("TOKEN_PROD", "9f8a7b6c5d4e3f2a1b0c", "${TOKEN_PROD}"),
        ("CACHE_PASSWORD", "hunter2", "${CACHE_PASSWORD}"),
        ("DB_PASSWORD_PROD", "hunter2", "${DB_PASSWORD_PROD}"),
        ("PAGE_ACCESS_TOKEN", "abc1", "${PAGE_ACCESS_TOKEN}"),
        ("AUTH_HEADER", "Bearer abc1", "Bearer ${AUTH_HEADER}"),
        ("GH", "ISSUED", "${GH}"),
        ("GH", "${ISSUED}", "${GH}"),
        ("TENANT_ID", "ISSUED", "${TENANT_ID}"),
        ("AUTH", "Basic dXNlcjpwdw==", "Basic ${AUTH}"),
        ("PASSWORD", "${PW:-hunter2}", "${PW}"),
        ("X", "${Y:-ISSUED}", "${Y}"),
        (
            "X",
            r#"{"Authorization": "Bearer abc1", "v": "2"}"#,
            r#"{"Authorization": "Bearer ${S_TOKEN}", "v": "2"}"#,
        ),
        ("X", r#"{"auth":{"apiKey":"a\"b c"}}"#, r#"{"auth":{"apiKey":"${S_API_KEY}"}}"#),
        ("X", r#""{\"token\":\"abc1\"}""#, r#""{\"token\":\"${S_TOKEN}\"}""#),
        ("CREDENTIALS", r#"{"client_secret":"abc1"}"#, r#"{"client_secret":"${S_CLIENT_SECRET}"}"#),
        ("X", "Server=db;User Id=sa;Password=a b;", "Server=db;User Id=sa;Password=${S_PASSWORD};"),
        ("X", "Driver={d};Pwd={a;b}", "Driver={d};Pwd={${S_PWD}}"),
        ("X", "AccountName=a;AccountKey=q+w/e==;", "AccountName=a;AccountKey=${S_ACCOUNT_KEY};"),
        ("X", "host=db password=hunter2 port=1", "host=db password=${S_PASSWORD} port=1"),
        ("DB_URL", "postgres://me:p@ss1@db/x", "postgres://me:${S_PASSWORD}@db/x"),
        ("DB_URL", "redis://:123456@db", "redis://:${S_PASSWORD}@db"),
        ("X", "https://h/?api_key=abc1&v=2", "https://h/?api_key=${S_API_KEY}&v=2"),
        ("X", "https://h/s/Zm9vYmFy1aB2cD3eF4gH5iJ6kL7mN8oP9q/mcp", "https://h/s/${S_TOKEN}/mcp"),
        ("X", "--token=abc 1", "--token=${S_TOKEN}"),
        ("X", "serve --api-key abc1 --port 80", "serve --api-key ${S_API_KEY} --port 80"),
        ("X", "Authorization: Bearer abc1", "Authorization: Bearer ${S_TOKEN}"),
        ("X", "a eyJhbGciOiJI.eyJzdWIiOiIx.SflKxwRJSMeK b", "a ${S_TOKEN} b"),
    ];
    for (name, value, expected) in cases {
        let value = expand(value);
        assert!(scan_value(name, &value).iter().any(Secret::is_likely), "{name}={value}");
        let replaced = Variables::default().create_replacer("s").replace_in_variable(name, &value);
        assert_eq!(replaced, expected);
        assert_eq!(scan_value(name, &replaced), [], "{name}={replaced}");
    }
}

#[test]
fn settings_identifiers_and_placeholders_are_not_likely_secrets() {
    let cases = [
        ("MAX_TOKENS", "100000"),
        ("TOKEN_BUDGET", "4096"),
        ("TOKENIZER", "cl100k_base"),
        ("TOKEN_URL", "https://example.com/oauth/token"),
        ("TOKEN_STORAGE", "keychain"),
        ("AUTH_MODE", "device-code"),
        ("--auth", "azcli"),
        ("--no-token", "serve"),
        ("API_KEY_HEADER", "X-Api-Key"),
        ("SORT_KEY", "created_at"),
        ("JIRA_PROJECT_KEY", "PROJ2024"),
        ("SSH_PRIVATE_KEY", "~/.ssh/id_ed25519"),
        ("GOOGLE_APPLICATION_CREDENTIALS", "keys/account.json"),
        ("PWD", "/srv/app"),
        ("AZURE_TENANT", "72f988bf-86f1-41af-91ab-2d7cd011db47"),
        ("SHEET_ID", "1BxiMVs0XRA5nFMdKvBdBZjgmUUqptlbs74OgvE2upms"),
        ("API_KEY", ""),
        ("API_KEY", "<your key>"),
        ("API_KEY", "YOUR_API_KEY"),
        ("API_KEY", "sk-xxxxxxxxxxxxxxxxxxxxxxxx"),
        ("API_KEY", "op://dev/tracker/token"),
        ("API_KEY", "$API_KEY"),
        ("API_KEY", "${API_KEY:-}"),
        ("AWS_ACCESS_KEY_ID", "AKIAIOSFODNN7EXAMPLE"),
        ("Authorization", "Bearer ${TOKEN}"),
        ("", "Authorization:${AUTH_HEADER}"),
        ("", r#"{"token": "${TOKEN}", "maxTokens": 5, "auth": true}"#),
        ("", "postgres://postgres:postgres@localhost:5432/app"),
        ("", "git+https://example.com/a/b@3f786850e387550fdab836ed7e6dc881de23001b"),
        ("", "ghcr.io/example/vault-token:v1.2"),
        ("", "@example/sk-learn-model-server@1.2.3"),
        ("", "npm_config_registry_mirror=1"),
        ("", "/tmp/Zm9vYmFy1aB2cD3eF4gH5iJ6kL7mN8oP9q/server.js"),
        ("-e", "GITHUB_PERSONAL_ACCESS_TOKEN"),
        ("PROMPT", "Ask for the token: never guess. Bearer tokens expire."),
    ];
    for (name, value) in cases {
        assert!(!scan_value(name, value).iter().any(Secret::is_likely), "{name}={value}");
    }
}

#[test]
fn files_contain_credentials_only_with_an_issued_token_or_a_key_body() {
    let format_key =
        |body: &str| format!("-----BEGIN PRIVATE KEY-----\r\n{body}\r\n-----END PRIVATE KEY-----");
    assert!(contains_credential(&expand("export GH=ISSUED")));
    assert!(contains_credential(&format_key(&"MC4C".repeat(16))));
    assert!(!contains_credential(&format_key("MC4C...")));
    assert!(!contains_credential("password = read_password()\nhf_hub_download_with_retries()"));
}

proptest! {
    #[test]
    fn ranges_are_ordered_and_on_character_boundaries(
        name in "|TOKEN|key|ID",
        text in r#"(token|--key|Bearer|id|eyJ|://|:-|\$\{|a1b2|é|[ =:;&?@{}"'\\.]){0,24}"#,
    ) {
        let mut previous_end = 0;
        for secret in scan_value(&name, &text) {
            prop_assert!(previous_end <= secret.range.start && text.get(secret.range.clone()).is_some());
            previous_end = secret.range.end;
        }
    }
}
