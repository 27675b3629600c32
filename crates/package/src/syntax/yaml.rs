//! Parses YAML 1.2 with the core schema, within limits on size and nesting depth.

use std::{collections::HashMap, mem, path::PathBuf};

use diagnostics::{Diagnostic, Position};
use granit_parser::{Event, Marker, Parser, ScalarStyle, StrInput};
use serde_json::{Map, Number, Value};

use super::document::{Document, PositionTree};

const MAX_DEPTH: usize = 32;

/// Maximum size with every alias expanded: the bytes of the values plus [`NODE_OVERHEAD`] for each.
const MAX_EXPANDED_BYTES: usize = 1 << 20;
const NODE_OVERHEAD: usize = 64;

/// The keys whose value is a git revision, in which `1.10` differs from `1.1`.
const REVISION_KEYS: [&str; 4] = ["branch", "ref", "resolved_ref", "resolved_tag"];

/// The subset of YAML that a format allows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum YamlMode {
    /// No anchors, aliases, tags or merge keys.
    Strict,
    /// All of YAML, with repair of slightly invalid front matter.
    Lenient,
}

/// The reason why parsing failed.
pub(super) enum YamlError {
    /// The text is not valid YAML; quoting may repair it.
    Syntax(Diagnostic),
    /// The text exceeds the size or depth limit.
    TooLarge(Diagnostic),
}

impl From<YamlError> for Diagnostic {
    fn from(error: YamlError) -> Self {
        let (YamlError::Syntax(diagnostic) | YamlError::TooLarge(diagnostic)) = error;
        diagnostic
    }
}

impl Document {
    /// Parses `text`, the content of the YAML file `file`.
    pub(crate) fn parse_yaml(file: PathBuf, text: &str) -> Result<Self, Diagnostic> {
        match parse(text, 1, YamlMode::Lenient) {
            Ok((value, positions)) => Ok(Self { file, value, positions }),
            Err(error) => Err(Diagnostic::from(error).in_file(file)),
        }
    }
}

/// Parses `text`, which starts on line `first_line` of its file.
pub(super) fn parse(
    text: &str,
    first_line: usize,
    mode: YamlMode,
) -> Result<(Value, PositionTree), YamlError> {
    let position = Position { line: first_line, column: 1 };
    if text.len() > MAX_EXPANDED_BYTES {
        return Err(create_limit_error(position));
    }
    let events = Parser::new_from_str(text);
    let mut builder = Builder {
        events,
        mode,
        first_line,
        position,
        expanded_size: 0,
        is_revision: false,
        anchors: HashMap::new(),
    };
    let value = builder.parse_node(0)?.unwrap_or_else(|| (Value::Null, position.into()));
    match builder.parse_node(0)? {
        Some(_) => Err(builder.create_syntax_error("there is a second document")),
        None => Ok(value),
    }
}

struct Builder<'a> {
    events: Parser<'a, StrInput<'a>>,
    mode: YamlMode,
    first_line: usize,
    /// The position of the latest event.
    position: Position,
    expanded_size: usize,
    /// `true` if the next node is the value of one of [`REVISION_KEYS`].
    is_revision: bool,
    anchors: HashMap<usize, AnchoredNode>,
}

struct AnchoredNode {
    node: (Value, PositionTree),
    size: usize,
}

impl<'a> Builder<'a> {
    /// Parses the next value. Returns `None` at the end of a list, a map or the text.
    fn parse_node(&mut self, depth: usize) -> Result<Option<(Value, PositionTree)>, YamlError> {
        let Some(event) = self.next_event()? else { return Ok(None) };
        let is_revision = mem::take(&mut self.is_revision);
        let (anchor, start_size) = (event.anchor_id(), self.expanded_size);
        if self.mode == YamlMode::Strict && (anchor.is_some() || event.tag().is_some()) {
            return Err(self.create_syntax_error("anchors and tags are not allowed"));
        }
        self.add_size(NODE_OVERHEAD, depth)?;
        let mut tree = PositionTree::from(self.position);
        let value = match event {
            Event::Scalar { value, style, tag, .. } => {
                self.add_size(value.len(), depth)?;
                let is_plain = matches!(style, ScalarStyle::Plain { .. }) && tag.is_none();
                (is_plain.then(|| resolve_scalar(&value)).flatten())
                    .filter(|scalar| !(is_revision && scalar.is_number()))
                    .unwrap_or_else(|| value.into())
            }
            Event::SequenceStart { .. } => self.parse_list(&mut tree, depth + 1)?,
            Event::MappingStart { .. } => self.parse_map(&mut tree, depth + 1)?,
            Event::Alias { anchor_id, .. } => return self.expand_alias(anchor_id, depth).map(Some),
            _ => return Ok(None),
        };
        if let Some(anchor) = anchor {
            let size = self.expanded_size - start_size;
            self.anchors.insert(anchor, AnchoredNode { node: (value.clone(), tree.clone()), size });
        }
        Ok(Some((value, tree)))
    }

    fn parse_list(&mut self, tree: &mut PositionTree, depth: usize) -> Result<Value, YamlError> {
        let mut items = Vec::new();
        while let Some((item, item_tree)) = self.parse_node(depth)? {
            items.push(item);
            tree.items.push(item_tree);
        }
        Ok(items.into())
    }

    fn parse_map(&mut self, tree: &mut PositionTree, depth: usize) -> Result<Value, YamlError> {
        let (mut members, mut merged_node) = (Map::new(), None);
        while let Some((key, key_tree)) = self.parse_node(depth)? {
            let key = match key {
                Value::String(key) if key == "<<" && self.mode == YamlMode::Strict => {
                    return Err(self.create_syntax_error("merge keys are not allowed"));
                }
                Value::String(key) => key,
                Value::Array(_) | Value::Object(_) => {
                    return Err(self.create_syntax_error("a key must be plain text"));
                }
                scalar => scalar.to_string(),
            };
            self.is_revision = self.mode == YamlMode::Lenient && REVISION_KEYS.contains(&&*key);
            let (value, value_tree) = self
                .parse_node(depth)?
                .ok_or_else(|| self.create_syntax_error("a key has no value"))?;
            if key == "<<" {
                if merged_node.replace((value, value_tree)).is_some() {
                    return Err(self.create_syntax_error("the key `<<` occurs twice"));
                }
                continue;
            }
            let member = PositionTree { position: key_tree.position, ..value_tree };
            tree.add_member(&key, member).map_err(YamlError::Syntax)?;
            members.insert(key, value);
        }
        // A harness that applies a merge key must find no member that was not checked.
        let merged_maps = match merged_node {
            Some((Value::Array(maps), list_tree)) => {
                maps.into_iter().zip(list_tree.items).collect()
            }
            node => Vec::from_iter(node),
        };
        for (map, mut map_tree) in merged_maps {
            let Value::Object(map) = map else {
                return Err(self.create_syntax_error("`<<` takes a map or a list of maps"));
            };
            for (key, value) in map {
                if !members.contains_key(&key) {
                    tree.members.extend(map_tree.members.remove_entry(&key));
                    members.insert(key, value);
                }
            }
        }
        Ok(members.into())
    }

    fn expand_alias(
        &mut self,
        id: usize,
        depth: usize,
    ) -> Result<(Value, PositionTree), YamlError> {
        let target = self.anchors.get(&id).map(|anchored| (anchored.node.clone(), anchored.size));
        let (node, size) =
            target.ok_or_else(|| self.create_syntax_error("an alias refers to itself"))?;
        self.add_size(size, depth + compute_depth(&node.0))?;
        Ok(node)
    }

    fn next_event(&mut self) -> Result<Option<Event<'a>>, YamlError> {
        while let Some(next) = self.events.next() {
            let (event, span) = next.map_err(|error| {
                self.advance_to_marker(error.marker());
                self.create_syntax_error(&error.info())
            })?;
            self.advance_to_marker(&span.start);
            if event.is_node()
                || matches!(event, Event::SequenceEnd { .. } | Event::MappingEnd { .. })
            {
                return Ok(Some(event));
            }
        }
        Ok(None)
    }

    fn advance_to_marker(&mut self, marker: &Marker) {
        let line = self.first_line + marker.line().saturating_sub(1);
        self.position = Position { line, column: marker.col() + 1 };
    }

    fn add_size(&mut self, size: usize, depth: usize) -> Result<(), YamlError> {
        self.expanded_size += size;
        if self.expanded_size > MAX_EXPANDED_BYTES || depth > MAX_DEPTH {
            return Err(create_limit_error(self.position));
        }
        Ok(())
    }

    fn create_syntax_error(&self, cause: &str) -> YamlError {
        YamlError::Syntax(Diagnostic::error(format!("invalid YAML: {cause}")).at(self.position))
    }
}

fn create_limit_error(position: Position) -> YamlError {
    let message = format!("the YAML expands past the limit of 1 MiB or {MAX_DEPTH} levels");
    YamlError::TooLarge(Diagnostic::error(message).at(position))
}

fn compute_depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(compute_depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(compute_depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// Resolves the plain scalar `text` to a null, boolean or number; `None` if it is a string.
pub(super) fn resolve_scalar(text: &str) -> Option<Value> {
    let parse_radix = |prefix, radix| u64::from_str_radix(text.strip_prefix(prefix)?, radix).ok();
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        "true" | "True" | "TRUE" => Some(true.into()),
        "false" | "False" | "FALSE" => Some(false.into()),
        _ => (text.parse::<i64>().ok().map(Number::from))
            .or_else(|| parse_radix("0x", 16).or_else(|| parse_radix("0o", 8)).map(Number::from))
            .or_else(|| Number::from_f64(text.parse().ok()?))
            .map(Value::Number),
    }
}
