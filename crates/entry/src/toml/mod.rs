//! Edits TOML. A new table gets a header at the end of the file; other values are inserted into
//! their table.

mod read;
mod sections;

use std::{mem, ops::Range};

use serde_json::{Map, Value};
use toml_writer::{ToTomlKey, ToTomlValue, TomlStringBuilder};

use self::sections::SectionIndex;
use crate::{
    Error,
    container::{Container, Kind, Member, Role, Segment},
    dialect::{Dialect, Style},
    editor::{ContainerEditor, MemberText},
    trivia::Trivia,
    value,
};

pub(crate) struct Toml {
    style: Style,
    /// Indentation of the keys under a header.
    key_indentation: String,
    values: Value,
}

impl Toml {
    pub(crate) fn parse(text: &str) -> Result<(Self, Container), Error> {
        let values = read::parse_values(text)?;
        let file = read::parse_statements(text, &values);
        let first_key_index = file.members.iter().position(|member| member.section.is_some());
        let key_indentation = first_key_index.and_then(|index| {
            Trivia::read(text, file.get_trivia(index)).indentation().map(str::to_owned)
        });
        let style = Style { padding: " ", ..Style::from_text(text) };
        Ok((Self { style, key_indentation: key_indentation.unwrap_or_default(), values }, file))
    }
}

impl Dialect for Toml {
    fn style(&self) -> &Style {
        &self.style
    }

    fn parse_container(&self, text: &str, kind: Kind, body: Range<usize>) -> Container {
        read::parse_inline_container(text, kind, body)
    }

    fn parse_value(&self, _text: &str, path: &[Segment], _member: &Member) -> Result<Value, Error> {
        let node = read::get_value(&self.values, path);
        let Some(Segment::Item(digest)) = path.last() else { return Ok(node.clone()) };
        let mut items = node.as_array().into_iter().flatten();
        Ok(items.find(|item| value::compute_digest(item) == *digest).cloned().unwrap_or_default())
    }

    fn serialize_prefix(&self, path: &[Segment]) -> String {
        match path.last() {
            Some(Segment::Key(_)) => format_key(path) + " = ",
            _ => String::new(),
        }
    }

    fn serialize_value(
        &self,
        _path: &[Segment],
        value: &str,
        _indentation: Option<&str>,
    ) -> Result<String, Error> {
        format_inline_value(&value::parse(value)?)
    }

    fn serialize_section(&self, path: &[Segment], value: &str) -> Result<Option<String>, Error> {
        let Value::Object(table) = value::parse(value)? else { return Ok(None) };
        let mut section = format_header(path);
        for pair in format_pairs(&table)? {
            section.extend([self.style.newline, &self.key_indentation, &pair]);
        }
        Ok(Some(section))
    }

    fn get_bracket_depth(&self, path: &[Segment], value: &str) -> Option<usize> {
        let is_table = Kind::from_prefix(value.trim_start()) == Some(Kind::Table);
        (matches!(path.last(), Some(Segment::Item(_))) && !is_table).then(|| path.len() - 1)
    }

    fn add_to_file<'a>(&self, file: &mut ContainerEditor<'a>, members: Vec<MemberText<'a>>) {
        let block_spacing = self.style.build_spacing(2, "");
        let root_key_spacing = self.style.build_spacing(1, "");
        let key_spacing = self.style.build_spacing(1, &self.key_indentation);
        let mut sections = SectionIndex::new(&file.members);
        let mut insertions = Vec::new();
        for mut member in members {
            let (path, table) = (member.path, &member.path[..member.path.len() - 1]);
            if member.role == Role::Value && sections.find_section_mut(table).is_none() {
                let text = format_header(table).into();
                let header = MemberText { path: table, role: Role::Header, text };
                sections.push(&header);
                file.push(header, &block_spacing);
            }
            let (index, spacing) = match (member.role, sections.find_section_mut(table)) {
                (Role::Value, Some(section)) => {
                    let prefix = self.serialize_prefix(&path[section.header_depth..]);
                    member.text.to_mut().insert_str(0, &prefix);
                    let spacing = match (mem::take(&mut section.is_empty), section.header_depth) {
                        (true, _) => &block_spacing,
                        (false, 0) => &root_key_spacing,
                        (false, _) => &key_spacing,
                    };
                    (section.end, spacing)
                }
                _ => (file.members.len(), &block_spacing),
            };
            if index == file.members.len() {
                sections.push(&member);
                file.push(member, spacing);
            } else {
                insertions.push((index, member, spacing));
            }
        }
        file.insert_members(insertions);
    }
}

fn format_key(path: &[Segment]) -> String {
    path.iter().filter_map(Segment::key).map(|key| key.to_toml_key()).collect::<Vec<_>>().join(".")
}

fn format_header(path: &[Segment]) -> String {
    match path.last() {
        Some(Segment::Item(_)) => format!("[[{}]]", format_key(path)),
        _ => format!("[{}]", format_key(path)),
    }
}

fn format_pairs(table: &Map<String, Value>) -> Result<Vec<String>, Error> {
    table
        .iter()
        .map(|(key, value)| Ok(format!("{} = {}", key.to_toml_key(), format_inline_value(value)?)))
        .collect()
}

/// Serializes `value` on one line, which is valid with any line ending and TOML version.
pub(crate) fn format_inline_value(value: &Value) -> Result<String, Error> {
    Ok(match value {
        Value::Null => {
            return Err(Error::at_start(
                "the new value contains `null`, which TOML cannot express",
            ));
        }
        Value::Number(number) if !number.is_i64() && !number.is_f64() => {
            return Err(Error::at_start(
                "the new value contains an integer that is too large for TOML",
            ));
        }
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        Value::String(text) => TomlStringBuilder::new(text).as_basic().to_toml_value(),
        Value::Array(items) => {
            format!(
                "[{}]",
                items.iter().map(format_inline_value).collect::<Result<Vec<_>, _>>()?.join(", ")
            )
        }
        Value::Object(table) if table.is_empty() => "{}".to_owned(),
        Value::Object(table) => format!("{{ {} }}", format_pairs(table)?.join(", ")),
    })
}
