//! Classifies a value as a secret from its name and its format.

use super::Confidence::{self, Likely, Possible};

/// Suffixes of words that name a secret, as in `PGPASSWORD` and `authtoken`.
const SECRET_SUFFIXES: &str =
    "token secret password passwd passphrase apikey credential credentials cookie";
/// Whole words that name a secret.
const SECRET_WORDS: &str = "authorization bearer pat pass pwd pw sig";
/// Words that name a secret or a setting, with similar frequency.
const AMBIGUOUS_WORDS: &str = "key keys auth dsn signature tokens secrets cookies";
/// Words that make a following `key` a secret.
const SECRET_KEY_KINDS: &str = "api access secret private license auth subscription role master encryption signing account admin";
/// Deployment stages, which may follow a secret's name.
const DEPLOYMENT_STAGES: &str = "prod production staging dev test local";
/// First words that mark a name as a boolean flag.
const FLAG_PREFIXES: &str = "no use enable disable require skip allow";
/// Words that mark a following `key` or `token` as not a credential.
const PUBLIC_QUALIFIERS: &str =
    "max public publishable sort cache partition idempotency eos bos pad stop";
/// Last words of names that describe a secret or identify something, as in `TOKEN_URL`.
const DESCRIPTOR_WORDS: &str = "file path dir directory url uri endpoint host address name id ids type mode method \
     env var command cmd scope scopes limit ttl sha hash digest commit rev version model";
/// Values that select a behaviour.
const SETTING_VALUES: &str = "true false yes no on off none null auto required optional enabled disabled \
     bearer basic token oauth oauth2 env include omit stdin read write latest";
/// Values that documentation and local development use in place of a secret.
const DUMMY_VALUES: &str = "password pass secret postgres mysql root admin guest user test dev local \
     key apikey ollama lm-studio empty unused todo";
const PLACEHOLDER_PARTS: &str = "your example placeholder changeme change-me change_me replace dummy \
     redacted insert not-needed _here -here xxxx **** ... …";
const ISSUER_PREFIXES: &str = "ghp_ gho_ ghs_ ghu_ ghr_ github_pat_ glpat- glsa_ sk- sk_live_ sk_test_ rk_live_ \
     whsec_ xoxb- xoxp- xoxa- xoxc- xoxd- xapp- AKIA ASIA AIza GOCSPX- npm_ pypi- ntn_ hf_ lin_api_ figd_ sbp_ \
     sntrys_ sntryu_ tvly- pplx- gsk_ xai- dop_v1_ dckr_pat_ shpat_ ATATT";

const MIN_ISSUED_LENGTH: usize = 20;
const MIN_RANDOM_LENGTH: usize = 24;
/// The minimum length at which a random string in mixed case is more often a secret than an
/// identifier.
const MIN_UNNAMED_SECRET_LENGTH: usize = 32;
/// The length above which a number under a secret's name is a PIN.
const MAX_COUNT_DIGITS: usize = 3;

/// The classification of a value by its name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum NameClass {
    /// The value is a secret: `API_KEY`, `--token`.
    Secret,
    /// The value may be a secret: `key`, `AUTH_HEADER`.
    Ambiguous,
    /// The value is an identifier or a setting, regardless of its entropy: `TENANT_ID`.
    Public,
    /// The name gives no indication.
    Neutral,
}

pub(super) fn classify_name(name: &str) -> NameClass {
    let words = split_name(name);
    let is_secret_word = |word: &str| {
        is_listed(SECRET_WORDS, word)
            || SECRET_SUFFIXES.split(' ').any(|suffix| word.ends_with(suffix))
    };
    match words.as_slice() {
        [.., last] if is_listed(DESCRIPTOR_WORDS, last) => NameClass::Public,
        [first, _, ..] if is_listed(FLAG_PREFIXES, first) => NameClass::Public,
        [.., qualifier, last]
            if is_listed(PUBLIC_QUALIFIERS, qualifier) && is_listed("key token tokens", last) =>
        {
            NameClass::Public
        }
        [.., last] if is_secret_word(last) => NameClass::Secret,
        [.., word, stage] if is_secret_word(word) && is_listed(DEPLOYMENT_STAGES, stage) => {
            NameClass::Secret
        }
        [.., kind, last] if last == "key" && is_listed(SECRET_KEY_KINDS, kind) => NameClass::Secret,
        _ if words.iter().any(|word| is_secret_word(word) || is_listed(AMBIGUOUS_WORDS, word)) => {
            NameClass::Ambiguous
        }
        _ => NameClass::Neutral,
    }
}

/// Splits `name` into lower-case words at punctuation and camel case, without numbers.
pub(super) fn split_name(name: &str) -> Vec<String> {
    let mut spaced_text = String::new();
    let mut follows_lower_case = false;
    for character in name.chars() {
        if follows_lower_case && character.is_ascii_uppercase() {
            spaced_text.push(' ');
        }
        follows_lower_case = character.is_ascii_lowercase();
        spaced_text.push(character.to_ascii_lowercase());
    }
    let words = spaced_text.split(|c: char| !c.is_ascii_alphanumeric());
    words.filter(|word| word.contains(char::is_alphabetic)).map(str::to_owned).collect()
}

/// Assesses the literal `value` of a name of `class`.
pub(super) fn assess_value(class: NameClass, value: &str) -> Option<Confidence> {
    match class {
        NameClass::Public | NameClass::Neutral => None,
        _ if is_setting(value) => None,
        NameClass::Ambiguous if value.bytes().all(|byte| byte.is_ascii_digit()) => None,
        _ if is_placeholder(value) => Some(Possible),
        NameClass::Secret => Some(Likely),
        NameClass::Ambiguous
            if has_random_run(value) || (value.len() >= 16 && is_random(value)) =>
        {
            Some(Likely)
        }
        NameClass::Ambiguous => Some(Possible),
    }
}

/// Assesses a run of token characters by its format alone.
pub(super) fn assess_format(run: &str) -> Option<Confidence> {
    if run.len() < MIN_RANDOM_LENGTH || !is_random(run) {
        return None;
    }
    let is_secret = run.len() >= MIN_UNNAMED_SECRET_LENGTH
        && is_mixed_case(run)
        && has_random_run(run)
        && !run.starts_with("0x")
        && !is_placeholder(run);
    Some(if is_secret { Likely } else { Possible })
}

/// Returns `true` if `run` is a token of a well-known issuer, and not a placeholder.
pub(super) fn is_issued_token(run: &str) -> bool {
    let is_generated =
        |body: &str| is_random(body) || body.split(['-', '_']).any(|segment| segment.len() >= 16);
    run.len() >= MIN_ISSUED_LENGTH
        && ISSUER_PREFIXES
            .split(' ')
            .filter_map(|prefix| run.strip_prefix(prefix))
            .any(is_generated)
        && !has_placeholder_part(run)
}

/// Returns `true` if `text`, given in place of a variable name, has the format of a token.
pub fn resembles_token(text: &str) -> bool {
    is_issued_token(text) || has_random_run(text)
}

/// Returns `true` if `text` is a path or starts with one.
pub(super) fn is_path(text: &str) -> bool {
    let is_absolute = text.starts_with('/') && !text.contains(['+', '=']);
    is_absolute
        || ["~/", "./", "../"].iter().any(|prefix| text.starts_with(prefix))
        || text.get(1..3) == Some(":\\")
}

pub(super) fn is_token_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_' || character == '-'
}

/// Returns `true` if letters and digits alternate in `text` more than in names and versions.
pub(super) fn is_random(text: &str) -> bool {
    let changes_class = |pair: &&[u8]| {
        pair.iter().all(u8::is_ascii_alphanumeric)
            && pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
    };
    text.as_bytes().windows(2).filter(changes_class).count() >= 4
}

/// Returns `true` if `value` is a flag, count, path, URL or reference.
fn is_setting(value: &str) -> bool {
    let is_count = value.len() <= MAX_COUNT_DIGITS && value.bytes().all(|b| b.is_ascii_digit());
    let is_file_name = [".json", ".pem", ".key", ".txt", ".yaml", ".yml", ".js", ".py"]
        .iter()
        .any(|extension| value.ends_with(extension));
    let is_shell_variable = value.strip_prefix('$').is_some_and(|name| {
        name.starts_with('(') || name.bytes().all(|b| matches!(b, b'A'..=b'Z' | b'0'..=b'9' | b'_'))
    });
    is_count
        || is_file_name
        || is_shell_variable
        || is_listed(SETTING_VALUES, value)
        || is_path(value)
        || ["://", "${", "{env:", "{file:", "{{"].iter().any(|marker| value.contains(marker))
}

pub(super) fn is_placeholder(value: &str) -> bool {
    let is_enclosed = [('<', '>'), ('[', ']'), ('{', '}'), ('%', '%')]
        .iter()
        .any(|&(open, close)| value.starts_with(open) && value.ends_with(close));
    // A value such as `API_TOKEN` or `my-api-key` names a secret.
    let is_name = value.bytes().all(|b| b.is_ascii_alphabetic() || b"_- ".contains(&b))
        && classify_name(value) == NameClass::Secret;
    is_enclosed || is_name || is_listed(DUMMY_VALUES, value) || has_placeholder_part(value)
}

/// Returns `true` if `value` contains one of [`PLACEHOLDER_PARTS`]. Ignores mixed-case matches,
/// since a random token may contain such a match.
fn has_placeholder_part(value: &str) -> bool {
    let mut parts = PLACEHOLDER_PARTS.split(' ');
    parts.any(|part| value.contains(part) || value.contains(&part.to_ascii_uppercase()))
}

/// Returns `true` if `text` has 16 consecutive letters and digits in a random pattern.
fn has_random_run(text: &str) -> bool {
    let is_generated = |run: &str| {
        let digit_count = run.bytes().filter(u8::is_ascii_digit).count();
        run.len() >= 16 && digit_count < run.len() && (is_random(run) || digit_count >= 6)
    };
    text.split(|c: char| !c.is_ascii_alphanumeric()).any(is_generated)
}

fn is_mixed_case(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_uppercase())
        && text.contains(|c: char| c.is_ascii_lowercase())
}

fn is_listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed.eq_ignore_ascii_case(word))
}
