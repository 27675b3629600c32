//! Parses, repairs and edits Markdown with YAML front matter.

use std::{
    collections::HashMap,
    ops::Range,
    path::{Path, PathBuf},
};

use diagnostics::{Diagnostic, Position, Severity};
use serde_json::{Map, Value};

use super::{
    FrontMatterDocument,
    document::{Document, PositionTree},
    yaml::{self, YamlError, YamlMode},
};

/// The delimiter of front matter. Claude Code also finds it inside a line.
pub(super) const FENCE: &str = "---";

const START_POSITION: Position = Position { line: 1, column: 1 };

/// A Markdown file.
pub(crate) struct Markdown {
    /// The front matter: always an object, empty if there is none.
    pub(crate) front_matter: Document,
    pub(crate) has_front_matter: bool,
    /// The whole file, after `repairs`.
    pub(crate) text: String,
    /// The repairs that made the front matter valid YAML.
    pub(crate) repairs: Vec<Diagnostic>,
    yaml_range: Range<usize>,
    body_offset: usize,
}

impl Markdown {
    /// Parses `text`, which came from `file`.
    pub(crate) fn parse(
        file: PathBuf,
        mut text: String,
        mode: YamlMode,
    ) -> Result<Self, Diagnostic> {
        let mut repairs = Vec::new();
        if mode == YamlMode::Lenient && text.trim().is_empty() {
            return Err(Diagnostic::error("the file is empty").in_file(file));
        }
        match read_front_matter(&mut text, mode, &mut repairs) {
            Ok(FrontMatter { yaml_range, body_offset, value, positions }) => Ok(Self {
                repairs: repairs.into_iter().map(|repair| repair.in_file(&file)).collect(),
                front_matter: Document { file, value, positions },
                has_front_matter: body_offset > 0,
                text,
                yaml_range,
                body_offset,
            }),
            Err(error) => Err(error.in_file(file)),
        }
    }

    /// Returns the text after the front matter.
    pub(crate) fn body(&self) -> &str {
        &self.text[self.body_offset..]
    }

    /// Replaces the text after the front matter.
    pub(crate) fn set_body(&mut self, body: &str) {
        self.text.replace_range(self.body_offset.., body);
    }

    /// Sets `key` to `value`, preserving the other lines where possible.
    pub(crate) fn set(&mut self, key: &str, value: impl Into<Value>) -> Result<(), Diagnostic> {
        let mut expected = self.front_matter.value.clone();
        expected[key] = value.into();
        let yaml = &self.text[self.yaml_range.clone()];
        let value = expected[key].as_str().map_or_else(|| expected[key].to_string(), format_scalar);
        let line = format!("{key}: {value}{}", detect_newline(&self.text));
        let mut entries = split_entries(yaml);
        match entries.iter().position(|entry| parse_key(entry) == Some(key)) {
            Some(index) => entries[index] = &line,
            None => entries.push(&line),
        }
        let edited = self
            .with_yaml(&entries.concat())
            .ok()
            .filter(|edited| edited.front_matter.value == expected);
        let edited = match edited {
            Some(edited) => edited,
            None => self.with_yaml(&serialize_mapping(&expected))?,
        };
        *self = Self { repairs: std::mem::take(&mut self.repairs), ..edited };
        Ok(())
    }

    /// Returns the path of the source file.
    pub(crate) fn file(&self) -> &Path {
        &self.front_matter.file
    }

    /// Returns the text without the front matter's `key`, or `None` if the rest does not parse.
    pub(crate) fn omit_key(&self, key: &str) -> Option<String> {
        let mut entries = split_entries(&self.text[self.yaml_range.clone()]);
        entries.retain(|entry| parse_key(entry) != Some(key));
        Some(self.with_yaml(&entries.concat()).ok()?.text)
    }

    fn with_yaml(&self, yaml: &str) -> Result<Self, Diagnostic> {
        let fence = format!("---{}", detect_newline(&self.text));
        let text = [&fence, yaml, &fence, self.body()].concat();
        Self::parse(self.front_matter.file.clone(), text, YamlMode::Lenient)
    }
}

struct FrontMatter {
    yaml_range: Range<usize>,
    body_offset: usize,
    value: Value,
    positions: PositionTree,
}

fn read_front_matter(
    text: &mut String,
    mode: YamlMode,
    repairs: &mut Vec<Diagnostic>,
) -> Result<FrontMatter, Diagnostic> {
    let whitespace_len = text.len() - text.trim_start().len();
    if mode == YamlMode::Lenient
        && whitespace_len > 0
        && matches!(split_front_matter(&text[whitespace_len..]), Ok(Some(_)))
    {
        text.drain(..whitespace_len);
        repairs.push(describe_repair("removed the whitespace before the front matter", 1));
    }
    if mode == YamlMode::Lenient
        && let Some(reordered_text) = move_leading_comments(text)
    {
        *text = reordered_text;
        repairs.push(describe_repair("moved the leading comment below the front matter", 1));
    }
    let Some((yaml_range, body_offset)) = split_front_matter(text)? else {
        return Ok(FrontMatter {
            yaml_range: 0..0,
            body_offset: 0,
            value: Map::new().into(),
            positions: START_POSITION.into(),
        });
    };
    let mut yaml = text[yaml_range.clone()].to_owned();
    let (value, positions) = match parse_mapping(&yaml, mode) {
        Err(YamlError::Syntax(error)) if mode == YamlMode::Lenient => {
            yaml = repair_yaml(&yaml, repairs)?;
            parse_mapping(&yaml, mode).map_err(|_| error)?
        }
        result => result?,
    };
    if let Some(offset) = yaml.find(FENCE).filter(|_| mode == YamlMode::Lenient) {
        let message = "escaped `---` inside the front matter, which Claude Code reads as its end";
        repairs.push(describe_repair(message, Position::from_offset(&yaml, offset).line + 1));
        yaml =
            escape_fences(&yaml, &value).replace("\r\n", "\n").replace('\n', detect_newline(text));
    }
    text.replace_range(yaml_range.clone(), &yaml);
    let end = yaml_range.start + yaml.len();
    Ok(FrontMatter {
        yaml_range: yaml_range.start..end,
        body_offset: end + body_offset - yaml_range.end,
        value,
        positions,
    })
}

/// Returns `text` with the HTML comments that precede its front matter moved below it. Returns
/// `None` without such comments, or if the fences may be horizontal rules.
pub(crate) fn move_leading_comments(text: &str) -> Option<String> {
    let mut rest = text.trim_start().strip_prefix("<!--")?.split_once("-->")?.1.trim_start();
    while let Some(comment) = rest.strip_prefix("<!--") {
        rest = comment.split_once("-->")?.1.trim_start();
    }
    let (yaml_range, body_offset) = split_front_matter(rest).ok()??;
    let has_metadata = split_entries(&rest[yaml_range])
        .into_iter()
        .any(|entry| matches!(parse_key(entry), Some("name" | "description")));
    let (front_matter, body) = rest.split_at(body_offset);
    let (comments, newline) = (text[..text.len() - rest.len()].trim(), detect_newline(rest));
    has_metadata.then(|| [front_matter.trim_end(), newline, comments, newline, body].concat())
}

/// Returns YAML for `value` without [`FENCE`], with the text of `yaml` for each entry that has none.
fn escape_fences(yaml: &str, value: &Value) -> String {
    let escape_entry = |entry: &str| match parse_key(entry).filter(|key| value.get(key).is_some()) {
        _ if !entry.contains(FENCE) => entry.to_owned(),
        key => {
            key.map(|key| FrontMatterDocument::format_line(key, &value[key])).unwrap_or_default()
        }
    };
    let yaml: String = split_entries(yaml).into_iter().map(escape_entry).collect();
    let is_equal = parse_mapping(&yaml, YamlMode::Lenient).is_ok_and(|parsed| parsed.0 == *value);
    if is_equal { yaml } else { serialize_mapping(value) }
}

/// Returns the byte range of the YAML and the offset of the body.
pub(super) fn split_front_matter(text: &str) -> Result<Option<(Range<usize>, usize)>, Diagnostic> {
    let is_fence = |line: &&str| line.trim_end() == FENCE;
    let mut lines = text.split_inclusive('\n');
    let Some(start) = lines.next().filter(is_fence).map(str::len) else { return Ok(None) };
    let mut end = start;
    for line in lines {
        if is_fence(&line) {
            return Ok(Some((start..end, end + line.len())));
        }
        end += line.len();
    }
    Err(Diagnostic::error("the front matter is never closed")
        .at(START_POSITION)
        .hint("end it with a line that holds only `---`"))
}

fn parse_mapping(text: &str, mode: YamlMode) -> Result<(Value, PositionTree), YamlError> {
    match yaml::parse(text, 2, mode)? {
        (Value::Null, positions) => Ok((Map::new().into(), positions)),
        (value @ Value::Object(_), positions) => Ok((value, positions)),
        (_, positions) => Err(YamlError::Syntax(
            Diagnostic::error("the front matter must be lines of `key: value`")
                .at(positions.position),
        )),
    }
}

/// Quotes each value that is not valid YAML, and keeps only the last entry of a repeated key.
fn repair_yaml(yaml: &str, repairs: &mut Vec<Diagnostic>) -> Result<String, Diagnostic> {
    let entries = split_entries(yaml);
    let last_indexes: HashMap<_, _> =
        entries.iter().enumerate().map(|(index, entry)| (parse_key(entry), index)).collect();
    let (mut output, mut line_number) = (String::new(), 2);
    for (index, entry) in entries.iter().enumerate() {
        match (parse_key(entry), parse_mapping(entry, YamlMode::Lenient)) {
            (_, Err(YamlError::TooLarge(error))) => return Err(error),
            (Some(key), _) if last_indexes.get(&Some(key)) != Some(&index) => {
                repairs.push(describe_repair(format!("kept only the last `{key}`"), line_number));
            }
            (Some(key), Err(_)) if is_plain_text(&entry[key.len() + 1..]) => {
                let lines: Vec<_> = entry[key.len() + 1..].trim().lines().map(str::trim).collect();
                let quoted_value = Value::from(strip_quotes(&lines.join(" ")));
                output.push_str(&format!("{key}: {quoted_value}{}", detect_newline(entry)));
                repairs.push(describe_repair(
                    format!("quoted `{key}`, which was not valid YAML"),
                    line_number,
                ));
            }
            (Some(key), Err(_)) => {
                output.extend(entry.split_inclusive('\n').map(quote_nested_value));
                repairs.push(describe_repair(
                    format!("quoted values in `{key}` that were not valid YAML"),
                    line_number,
                ));
            }
            _ => output.push_str(entry),
        }
        line_number += entry.matches('\n').count();
    }
    Ok(output)
}

/// Returns `line` with its value quoted if it is an indented `key: text: more`, or a list item
/// that starts like an alias, such as `- *.ts`.
fn quote_nested_value(line: &str) -> String {
    let unindented_line = line.trim_start_matches(' ');
    if let Some(item) = unindented_line.strip_prefix("- ").filter(|item| item.starts_with('*')) {
        let head = &line[..line.len() - item.len()];
        return format!("{head}{}{}", Value::from(item.trim()), detect_newline(line));
    }
    let Some(key) = parse_key(unindented_line).filter(|_| unindented_line != line) else {
        return line.to_owned();
    };
    let (head, value) = line.split_at(line.len() - unindented_line.len() + key.len() + 1);
    if is_plain_text(value) && parse_mapping(unindented_line, YamlMode::Lenient).is_err() {
        return format!("{head} {}{}", Value::from(value.trim()), detect_newline(line));
    }
    line.to_owned()
}

/// Returns `true` if `value` is plain text. A malformed list, map or quoted string is ambiguous.
fn is_plain_text(value: &str) -> bool {
    let first_line = value.lines().next().unwrap_or_default().trim();
    let is_unclosed = |open, close| first_line.starts_with(open) && !value.contains(close);
    let has_unclosed_quote =
        |quote| first_line.starts_with(quote) && value.matches(quote).count() < 2;
    let is_nested = first_line.is_empty() && parse_key(value.trim()).is_some()
        || value.trim_start().starts_with("- ");
    !(is_nested
        || is_unclosed('[', ']')
        || is_unclosed('{', '}')
        || has_unclosed_quote('"')
        || has_unclosed_quote('\''))
}

fn strip_quotes(text: &str) -> &str {
    let strip_quote_pair = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    strip_quote_pair('"').or_else(|| strip_quote_pair('\'')).unwrap_or(text)
}

/// Splits `yaml` before each line that starts with a key.
fn split_entries(yaml: &str) -> Vec<&str> {
    let (mut entries, mut start, mut end) = (Vec::new(), 0, 0);
    for line in yaml.split_inclusive('\n') {
        if end > start && parse_key(line).is_some() {
            entries.push(&yaml[start..end]);
            start = end;
        }
        end += line.len();
    }
    entries.push(&yaml[start..]);
    entries
}

fn parse_key(line: &str) -> Option<&str> {
    let end = line.find(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_')?;
    let (key, rest) = line.split_at(end);
    let is_key = !key.is_empty() && rest.starts_with(':') && !rest.starts_with("://");
    is_key.then_some(key)
}

/// Formats `value` as a scalar that YAML 1.1 and 1.2 parsers both read as that string.
pub(super) fn format_scalar(value: &str) -> String {
    let is_plain = value.starts_with(|c: char| c.is_ascii_lowercase())
        && value.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-')
        && !value.contains(FENCE)
        && !matches!(value, "y" | "n" | "yes" | "no" | "on" | "off")
        && yaml::resolve_scalar(value).is_none();
    if is_plain { value.to_owned() } else { Value::from(value).to_string() }
}

fn serialize_mapping(mapping: &Value) -> String {
    let members = mapping.as_object().into_iter().flatten();
    members.map(|(key, value)| FrontMatterDocument::format_line(key, value)).collect()
}

pub(super) fn detect_newline(text: &str) -> &'static str {
    let first_line = text.split_inclusive('\n').next().unwrap_or_default();
    if first_line.ends_with("\r\n") { "\r\n" } else { "\n" }
}

fn describe_repair(message: impl Into<String>, line: usize) -> Diagnostic {
    Diagnostic::new(Severity::Repaired, message).at(Position { line, column: 1 })
}
