//! Locates secrets in a value: in JSON, connection strings, URLs, options and headers.

use std::{cmp::Reverse, ops::Range};

use super::{
    Confidence, Origin, Secret,
    assess::{
        NameClass, assess_format, assess_value, classify_name, is_issued_token, is_path, is_random,
        is_token_character,
    },
};

const AUTHORIZATION_SCHEMES: [&str; 4] = ["bearer ", "basic ", "token ", "apikey "];
const QUOTES: [char; 2] = ['"', '\''];

/// Finds the secrets in `text`, in order and without overlap.
///
/// `name` is the variable, header or option that `text` is the value of, or is empty.
pub fn scan_value(name: &str, text: &str) -> Vec<Secret> {
    let class = classify_name(name);
    let mut scanner = Scanner { text, secrets: Vec::new(), public_ranges: Vec::new() };
    if !text.starts_with(['{', '[']) || !text.contains(':') {
        scanner.add_value(class, 0..text.len(), Origin::WholeValue);
    }
    scanner.scan_assignments();
    scanner.scan_url_passwords();
    scanner.scan_private_key();
    scanner.scan_formats();
    scanner.scan_defaults(class);
    scanner.finish()
}

/// Finds the secrets in a shell command or a permission rule, in which `$NAME` is a reference.
pub fn scan_shell_text(text: &str) -> Vec<Secret> {
    let mut secrets = scan_value("", &text.replace(['(', ')'], " "));
    secrets.retain(|secret| {
        matches!(secret.origin, Origin::Default(_)) || !text[secret.range.clone()].contains('$')
    });
    secrets
}

/// Returns the option among `arguments` whose value is the argument at `index`, or an empty name.
pub(super) fn get_option_name(arguments: &[String], index: usize) -> &str {
    let previous = index.checked_sub(1).map_or("", |previous| arguments[previous].as_str());
    let is_option = previous.starts_with('-') && previous.chars().all(is_token_character);
    if is_option && !arguments[index].starts_with('-') { previous } else { "" }
}

/// Returns the range of the first PEM private key in `text` that has a body.
pub(super) fn find_private_key(text: &str) -> Option<Range<usize>> {
    const LABEL_END: &str = "PRIVATE KEY-----";
    let has_body = |&(index, _): &(usize, &str)| {
        let rest = text[index + LABEL_END.len()..].trim_start();
        let body = rest.trim_start_matches("\\r").trim_start_matches("\\n").as_bytes();
        let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/".contains(byte);
        body.get(..40).is_some_and(|start| start.iter().all(is_base64))
    };
    let (index, _) = text.match_indices(LABEL_END).find(has_body)?;
    let start = text[..index].rfind("-----BEGIN").unwrap_or(index);
    let last_label = text.rfind(LABEL_END).filter(|&last| last > index);
    Some(start..last_label.map_or(text.len(), |last| last + LABEL_END.len()))
}

/// Iterates over the runs of token characters in `text`, each with its offset.
pub(super) fn split_runs(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut offset = 0;
    text.split_inclusive(|c| !is_token_character(c)).filter_map(move |piece| {
        let start = offset;
        offset += piece.len();
        let run = piece.trim_end_matches(|c| !is_token_character(c));
        (!run.is_empty()).then_some((start, run))
    })
}

struct Scanner<'a> {
    text: &'a str,
    secrets: Vec<Secret>,
    /// The values of names such as `TENANT_ID`, in ascending order.
    public_ranges: Vec<Range<usize>>,
}

impl Scanner<'_> {
    fn add_secret(&mut self, range: Range<usize>, confidence: Option<Confidence>, origin: Origin) {
        self.secrets.extend(confidence.map(|confidence| Secret { range, confidence, origin }));
    }

    /// Assesses the value at `range`, without its authorization scheme.
    fn add_value(&mut self, class: NameClass, mut range: Range<usize>, origin: Origin) {
        let value = &self.text[range.clone()];
        match class {
            NameClass::Neutral => {}
            NameClass::Public => self.public_ranges.push(range),
            NameClass::Secret | NameClass::Ambiguous => {
                let scheme = AUTHORIZATION_SCHEMES.into_iter().find(|scheme| {
                    value.get(..scheme.len()).is_some_and(|head| head.eq_ignore_ascii_case(scheme))
                });
                range.start += scheme.map_or(0, str::len);
                let class = if scheme.is_some() { NameClass::Secret } else { class };
                self.add_secret(range.clone(), assess_value(class, &self.text[range]), origin);
            }
        }
    }

    /// Scans `name=value`, `"name": "value"`, `Name: value`, `--name value` and `Bearer value`.
    fn scan_assignments(&mut self) {
        let text = self.text;
        let has_semicolon = text.contains(';');
        let mut scanned_end = 0;
        for (start, name) in split_runs(text) {
            if start < scanned_end {
                continue;
            }
            let name_range = start..start + name.len();
            let is_scheme = name == "Bearer" && text[name_range.end..].starts_with(' ');
            let (class, name) = match classify_name(name) {
                _ if is_scheme => (NameClass::Ambiguous, "token"),
                NameClass::Neutral => continue,
                class => (class, name),
            };
            let Some(range) = locate_value(text, name_range, has_semicolon) else { continue };
            // The value of a public name may be a URL or a document that contains secrets.
            if class == NameClass::Public {
                let length = text[range.clone()].find(|c| !is_token_character(c));
                let end = length.map_or(range.end, |length| range.start + length);
                self.public_ranges.push(range.start..end);
            } else {
                scanned_end = range.end;
                self.add_value(class, range, Origin::Named(name.to_owned()));
            }
        }
    }

    fn scan_url_passwords(&mut self) {
        let text = self.text;
        for (index, separator) in text.match_indices("://") {
            let start = index + separator.len();
            let authority = text[start..].split(['/', '"', ' ']).next().unwrap_or_default();
            let user_information =
                authority.rsplit_once('@').and_then(|pair| pair.0.split_once(':'));
            let Some((user, password)) = user_information else { continue };
            let start = start + user.len() + 1;
            let confidence = assess_value(NameClass::Secret, password);
            self.add_secret(
                start..start + password.len(),
                confidence,
                Origin::Named("password".into()),
            );
        }
    }

    fn scan_private_key(&mut self) {
        if let Some(range) = find_private_key(self.text) {
            self.add_secret(range, Some(Confidence::Likely), Origin::Named("private_key".into()));
        }
    }

    fn scan_formats(&mut self) {
        let text = self.text;
        let is_file_path = is_path(text);
        let is_webhook =
            ["://hooks.slack.com/", "/api/webhooks/"].iter().any(|marker| text.contains(marker));
        let mut public_ranges = std::mem::take(&mut self.public_ranges).into_iter().peekable();
        let mut scanned_end = 0;
        for (start, run) in split_runs(text) {
            if start < scanned_end {
                continue;
            }
            while public_ranges.next_if(|range| range.end <= start).is_some() {}
            let is_public = public_ranges.peek().is_some_and(|range| range.start <= start)
                && !text[..start].ends_with(['/', '=']);
            let is_digest_or_variable = run.starts_with("sha512-")
                || ["sha256:", "${"].iter().any(|prefix| text[..start].ends_with(prefix));
            let web_token_length = measure_web_token(&text[start..]);
            let is_webhook_token = is_webhook && run.len() >= 24 && is_random(run);
            let confidence =
                if web_token_length.is_some() || is_webhook_token || is_issued_token(run) {
                    Some(Confidence::Likely)
                } else if is_public || is_file_path || is_digest_or_variable {
                    None
                } else {
                    assess_format(run)
                };
            scanned_end = start + web_token_length.unwrap_or(run.len());
            // The range of a token in place of a variable name includes the braces.
            let is_braced = text[..start].ends_with("${") && text[scanned_end..].starts_with('}');
            let range = if is_braced { start - 2..scanned_end + 1 } else { start..scanned_end };
            self.add_secret(range, confidence, Origin::Format);
        }
    }

    /// Scans `${NAME:-default}`, whose default is a secret if `NAME` is the name of a secret.
    fn scan_defaults(&mut self, outer_class: NameClass) {
        let mut offset = 0;
        for piece in self.text.split_inclusive('}') {
            let end = offset + piece.len();
            offset = end;
            let reference = piece.strip_suffix('}').and_then(|text| text.rsplit_once("${"));
            let Some((_, inner)) = reference else { continue };
            let Some((variable, default)) = inner.split_once(":-") else { continue };
            let name_confidences =
                scan_value(variable, default).into_iter().map(|secret| secret.confidence);
            let confidence = name_confidences.chain(assess_value(outer_class, default)).max();
            let start = end - inner.len() - "${}".len();
            self.add_secret(start..end, confidence, Origin::Default(variable.to_owned()));
        }
    }

    /// Merges overlapping secrets into the first, with the highest confidence among them.
    fn finish(mut self) -> Vec<Secret> {
        self.secrets.sort_by_key(|secret| (secret.range.start, Reverse(secret.range.end)));
        self.secrets.dedup_by(|next, kept| {
            let overlaps = next.range.start < kept.range.end;
            if overlaps {
                kept.range.end = kept.range.end.max(next.range.end);
                kept.confidence = kept.confidence.max(next.confidence);
            }
            overlaps
        });
        self.secrets
    }
}

/// Returns the range of the value that `text` assigns to the name at the range `name`, if any.
fn locate_value(text: &str, name: Range<usize>, has_semicolon: bool) -> Option<Range<usize>> {
    /// Bounds the search for a delimiter, so that the scan of `text` takes linear time.
    const MAX_VALUE_BYTES: usize = 4096;

    let (before, after) = (&text[..name.start], &text[name.end..]);
    let is_option = text[name.clone()].starts_with("--");
    let unquoted_text = after.trim_start_matches('\\').strip_prefix(QUOTES);
    let separator = unquoted_text.unwrap_or(after).trim_start_matches(' ');
    let starts_field = before.is_empty()
        || before.trim_end_matches(' ').ends_with(['"', '\'', '\n', ',', '{', '=']);
    let (rest, delimiters): (_, &[char]) = match separator.split_at_checked(1) {
        _ if before.ends_with("${") => return None,
        Some(("=", rest)) if before.ends_with(['?', '&', '#']) => {
            (rest, &['&', '#', ' ', '"', '\''])
        }
        Some(("=", rest)) if is_option && before.is_empty() => (rest, &[]),
        Some(("=", rest)) if has_semicolon => (rest, &[';', '\n', '"']),
        Some(("=", rest)) => (rest, &[' ', '\r', '\n', '"', '\'']),
        Some((":", rest)) if rest.starts_with("//") => return None,
        Some((":", rest)) if starts_field => (rest, &[',', '}', '\r', '\n', '"', '\'']),
        Some((first, _))
            if (is_option || &text[name] == "Bearer") && after.starts_with(' ') && first != "-" =>
        {
            (after, &[' ', '\n', '"', '\'', ')'])
        }
        _ => return None,
    };
    let rest = rest.trim_start_matches(' ');
    let start = text.len() - rest.len();
    let rest = &rest[..rest.floor_char_boundary(MAX_VALUE_BYTES)];
    if let Some(quote) = ["\\\"", "\"", "'"].into_iter().find(|quote| rest.starts_with(quote)) {
        let value = &rest[quote.len()..];
        let mut closing_offsets = value.match_indices(quote).map(|(index, _)| index);
        let length = closing_offsets.find(|&index| !value[..index].ends_with('\\'))?;
        return Some(start + quote.len()..start + quote.len() + length);
    }
    match rest.chars().next()? {
        // ODBC quotes a value with braces.
        '{' if separator.starts_with('=') && has_semicolon => {
            Some(start + 1..start + rest.find('}')?)
        }
        '{' | '[' => None,
        _ => Some(start..start + rest.find(delimiters).unwrap_or(rest.len())),
    }
}

/// Returns the length of the JSON Web Token that `text` starts with.
fn measure_web_token(text: &str) -> Option<usize> {
    text.strip_prefix("eyJ")?;
    let mut length = 0;
    for separator in ["", ".", "."] {
        let rest = text[length..].strip_prefix(separator)?;
        let segment_length = rest.find(|c| !is_token_character(c)).unwrap_or(rest.len());
        length += separator.len() + Some(segment_length).filter(|&len| len >= 8)?;
    }
    Some(length)
}
