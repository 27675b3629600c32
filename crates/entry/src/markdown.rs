//! Parses and serializes the marked regions of a Markdown file.

use std::{collections::HashSet, ops::Range};

use serde_json::Value;

use crate::{
    Error,
    container::{Container, Kind, Member, Segment},
    dialect::{Dialect, Style},
};

/// The name of the one region that provider protocol v3 defines.
pub const PROTOCOL_REGION: &str = "ai-stp";

/// The prefix of the name of a block that kasetto has written. Such a block is a region, so that it
/// can be removed and restored, but it counts as foreign text.
pub const KASETTO_REGION_PREFIX: &str = "kasetto:instruction:";

/// The syntax of the lines that begin and end a region.
#[derive(Clone, Copy)]
pub(crate) enum Markers {
    /// `<!-- providerctl:begin NAME -->` and `<!-- providerctl:end NAME -->`.
    Native,
    /// `:::begin-ai-stp` and `:::end-ai-stp`.
    Protocol,
}

#[derive(Clone, Copy)]
enum Boundary {
    Begin,
    End,
}

impl Markers {
    /// Returns the prefix and suffix around the region name.
    fn get_affixes(self, boundary: Boundary) -> (&'static str, &'static str) {
        match (self, boundary) {
            (Self::Native, Boundary::Begin) => ("<!-- providerctl:begin ", " -->"),
            (Self::Native, Boundary::End) => ("<!-- providerctl:end ", " -->"),
            (Self::Protocol, Boundary::Begin) => (":::begin-", ""),
            (Self::Protocol, Boundary::End) => (":::end-", ""),
        }
    }

    fn format_marker(self, boundary: Boundary, name: &str) -> String {
        let (prefix, suffix) = match name.starts_with(KASETTO_REGION_PREFIX) {
            true => get_kasetto_affixes(boundary),
            false => self.get_affixes(boundary),
        };
        [prefix, name, suffix].concat()
    }

    fn parse_marker(self, line: &str) -> Option<(Boundary, &str)> {
        [Boundary::Begin, Boundary::End].into_iter().find_map(|boundary| {
            let (prefix, suffix) = self.get_affixes(boundary);
            let name = line.trim_end().strip_prefix(prefix)?.strip_suffix(suffix)?;
            self.is_valid_name(name).then_some((boundary, name))
        })
    }

    fn is_valid_name(self, name: &str) -> bool {
        match self {
            Self::Native => {
                !name.is_empty() && !name.contains(|c: char| c.is_control() || c == '>')
            }
            Self::Protocol => name == PROTOCOL_REGION,
        }
    }

    /// Returns `true` if `line` is a marker after any number of backslashes. Escaping adds one
    /// backslash.
    fn needs_escape(self, line: &str) -> bool {
        let unescaped_line = line.trim_start_matches('\\');
        self.parse_marker(unescaped_line).is_some()
            || Self::Protocol.parse_marker(unescaped_line).is_some()
    }
}

fn get_kasetto_affixes(boundary: Boundary) -> (&'static str, &'static str) {
    match boundary {
        Boundary::Begin => ("<!-- ", " START -->"),
        Boundary::End => ("<!-- ", " END -->"),
    }
}

/// Returns the name in `line`, if the line is kasetto's marker of `boundary`.
fn parse_kasetto_marker(line: &str, boundary: Boundary) -> Option<&str> {
    let (prefix, suffix) = get_kasetto_affixes(boundary);
    let name = line.trim_end().strip_prefix(prefix)?.strip_suffix(suffix)?;
    name.starts_with(KASETTO_REGION_PREFIX).then_some(name)
}

pub(crate) struct Markdown {
    style: Style,
    markers: Markers,
}

impl Markdown {
    pub(crate) fn parse(text: &str, markers: Markers) -> Result<(Self, Container), Error> {
        let mut regions = Vec::new();
        let mut other_lines: Vec<Range<usize>> = Vec::new();
        let mut names = HashSet::new();
        let mut open_region: Option<(&str, usize)> = None;
        let create_unclosed_error =
            |start| Error::at_offset(text, start, "this region has no end marker of the same name");
        // The name of kasetto's open block, and the index of its first line in `other_lines`.
        let mut open_block: Option<(&str, usize)> = None;
        for span in split_line_spans(text) {
            let line = &text[span.clone()];
            let marker = markers.parse_marker(line);
            // Unpaired markers of kasetto are plain text, never an error.
            open_block = open_block.filter(|_| marker.is_none());
            match (marker, open_region) {
                (None, None) if !line.trim_ascii().is_empty() => {
                    other_lines.push(span.clone());
                    if let Some(name) = parse_kasetto_marker(line, Boundary::Begin) {
                        open_block = Some((name, other_lines.len() - 1));
                    } else if let Some((name, index)) = open_block
                        && matches!(markers, Markers::Native)
                        && parse_kasetto_marker(line, Boundary::End) == Some(name)
                        && names.insert(name)
                    {
                        let start = other_lines[index].start;
                        other_lines.truncate(index);
                        let path = vec![Segment::Key(name.to_owned())];
                        regions.push(Member::new(path, start..span.end, start));
                    }
                }
                (None, _) => {}
                (Some((Boundary::Begin, name)), None) if names.insert(name) => {
                    open_region = Some((name, span.start))
                }
                (Some((Boundary::Begin, _)), None) => {
                    return Err(Error::at_offset(text, span.start, "duplicate region name"));
                }
                (Some((Boundary::End, _)), None) => {
                    return Err(Error::at_offset(
                        text,
                        span.start,
                        "this end marker has no begin marker",
                    ));
                }
                (Some((Boundary::End, name)), Some((open_name, start))) if name == open_name => {
                    regions.push(Member::new(
                        vec![Segment::Key(name.to_owned())],
                        start..span.end,
                        start,
                    ));
                    open_region = None;
                }
                (Some(_), Some((_, start))) => return Err(create_unclosed_error(start)),
            }
        }
        if let Some((_, start)) = open_region {
            return Err(create_unclosed_error(start));
        }
        Ok((
            Self { style: Style::from_text(text), markers },
            Container::new(Kind::File, 0..text.len(), regions, other_lines),
        ))
    }
}

impl Dialect for Markdown {
    fn style(&self) -> &Style {
        &self.style
    }

    fn parse_container(&self, _text: &str, kind: Kind, _body: Range<usize>) -> Container {
        Container::empty(kind)
    }

    fn parse_value(&self, text: &str, _path: &[Segment], member: &Member) -> Result<Value, Error> {
        let mut lines = member.value(text).lines();
        lines.next();
        lines.next_back();
        Ok(normalize_region(lines.map(|line| match line.strip_prefix('\\') {
            Some(unescaped) if self.markers.needs_escape(line) => unescaped,
            _ => line,
        })))
    }

    fn serialize_prefix(&self, _path: &[Segment]) -> String {
        String::new()
    }

    fn serialize_value(
        &self,
        path: &[Segment],
        value: &str,
        _indentation: Option<&str>,
    ) -> Result<String, Error> {
        let name =
            path.last().and_then(Segment::key).filter(|name| self.markers.is_valid_name(name));
        let name =
            name.ok_or_else(|| Error::at_start("the region name is not valid in a marker"))?;
        let mut region = self.markers.format_marker(Boundary::Begin, name) + self.style.newline;
        for line in trim_lines(value.lines()) {
            region.extend([
                if self.markers.needs_escape(line) { "\\" } else { "" },
                line,
                self.style.newline,
            ]);
        }
        Ok(region + &self.markers.format_marker(Boundary::End, name))
    }

    fn get_bracket_depth(&self, _path: &[Segment], _value: &str) -> Option<usize> {
        None
    }
}

/// Joins `lines` into the canonical text of a region, in which each line ends in a line feed.
pub(crate) fn normalize_region<'t>(lines: impl Iterator<Item = &'t str>) -> Value {
    Value::String(trim_lines(lines).into_iter().flat_map(|line| [line, "\n"]).collect())
}

/// Returns `lines` without carriage returns or the blank lines that formatters add at a marker.
fn trim_lines<'t>(lines: impl Iterator<Item = &'t str>) -> Vec<&'t str> {
    let is_blank = |line: &str| line.trim_ascii().is_empty();
    let mut lines: Vec<_> =
        lines.skip_while(|line| is_blank(line)).map(|line| line.trim_end_matches('\r')).collect();
    while lines.pop_if(|line| is_blank(line)).is_some() {}
    lines
}

/// Returns the byte range of each line of `text`, without its line ending.
fn split_line_spans(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.split_inclusive('\n').scan(0, |start, line| {
        let span = *start..*start + line.trim_end_matches(['\r', '\n']).len();
        *start += line.len();
        Some(span)
    })
}
