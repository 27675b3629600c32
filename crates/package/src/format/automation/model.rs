//! Defines the typed model of an automation entry.

use diagnostics::Diagnostic;
use serde::Deserialize;
use serde_json::Value;

use super::{
    placeholder::{self, Part},
    schema::{ACTION_KINDS, TRIGGER_KINDS},
};
use crate::{format::validation::get_children, syntax::Node};

pub(super) struct Entry<'a> {
    pub(super) root: Node<'a>,
    pub(super) id: &'a str,
    pub(super) name: &'a str,
    pub(super) features: Vec<&'a str>,
    pub(super) integrations: Vec<Node<'a>>,
    /// One setup for each combination of action and trigger that a user can select.
    pub(super) setups: Vec<Setup<'a>>,
}

/// The `setup` of an entry, with its action and trigger selected.
pub(super) struct Setup<'a> {
    pub(super) node: Node<'a>,
    pub(super) mode: Mode<'a>,
    /// The member of `actions`, if the entry has several ways to create the automation.
    pub(super) action: Option<Node<'a>>,
    /// The fields of each trigger, keyed by trigger kind. Only an assisted setup has several.
    pub(super) triggers: Vec<Node<'a>>,
    /// The trigger fields, followed by the argument fields.
    pub(super) fields: Vec<Field<'a>>,
}

/// The kind of output that the form produces.
pub(super) enum Mode<'a> {
    /// A prompt, and the template of the plugins that it runs with.
    Prompt {
        prompt: Node<'a>,
        plugins: Option<Node<'a>>,
    },
    Bundle(Bundle<'a>),
    /// A user-supplied tarball, described by the `upload` action.
    Upload(Node<'a>),
    /// A conversation, and no request.
    Assisted,
}

pub(super) struct Bundle<'a> {
    pub(super) version: &'a str,
    pub(super) entrypoint: Node<'a>,
    pub(super) setup_script: Option<Node<'a>>,
    pub(super) timeout: Option<u64>,
    /// The repository path of each file, keyed by its path in the tarball.
    pub(super) files: Vec<Node<'a>>,
    pub(super) config: Node<'a>,
}

pub(super) struct Field<'a> {
    pub(super) node: Node<'a>,
    pub(super) name: &'a str,
    pub(super) is_trigger: bool,
    pub(super) spec: Spec<'a>,
}

#[derive(Deserialize)]
pub(super) struct Spec<'a> {
    #[serde(rename = "type")]
    pub(super) kind: FieldKind,
    pub(super) label: &'a str,
    pub(super) help: &'a str,
    pub(super) default: Option<Value>,
    pub(super) required: bool,
    pub(super) provider: Option<&'a str>,
    #[serde(default)]
    pub(super) multiple: bool,
    #[serde(default)]
    pub(super) options: Vec<Choice<'a>>,
    #[serde(default)]
    pub(super) constraints: Constraints,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum FieldKind {
    Text,
    Textarea,
    Select,
    Number,
    Cron,
    Timezone,
    RepoPicker,
    LlmProfile,
    EventSource,
    EventType,
    PluginSources,
    TarballUpload,
}

#[derive(Deserialize)]
pub(super) struct Choice<'a> {
    pub(super) value: &'a str,
}

/// Constraints on a value. Lengths are floats because JSON may write an integer as `2.0`.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Constraints {
    pub(super) min_length: Option<f64>,
    pub(super) max_length: Option<f64>,
    pub(super) min: Option<f64>,
    pub(super) max: Option<f64>,
    pub(super) format: Option<TextFormat>,
}

#[derive(PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum TextFormat {
    SafeExpressionLiteral,
}

impl<'a> Entry<'a> {
    pub(super) fn new(root: Node<'a>) -> Result<Self, Diagnostic> {
        let requires = root.require("requires")?;
        Ok(Self {
            root,
            id: root.require("id")?.as_str()?,
            name: root.require("name")?.as_str()?,
            features: requires.get("features").map(Node::to_strs).transpose()?.unwrap_or_default(),
            integrations: get_children(requires, "integrations"),
            setups: root.get("setup").map(Setup::read_setups).transpose()?.unwrap_or_default(),
        })
    }

    /// Returns the bundle, which all setups share.
    pub(super) fn bundle(&self) -> Option<&Bundle<'a>> {
        self.setups.first()?.bundle()
    }

    /// Returns the name of the skill that builds the automation.
    pub(super) fn skill_name(&self) -> &'a str {
        self.root.get_str("skill").unwrap_or(self.id)
    }

    /// Returns the value of `{{automation.PATH}}` for `path`: a scalar or a list of strings.
    pub(super) fn lookup_value(&self, path: &str) -> Option<&'a Value> {
        let value = self.root.value.pointer(&format!("/{}", path.replace('.', "/")))?;
        match value {
            Value::Object(_) => None,
            Value::Array(items) => items.iter().all(Value::is_string).then_some(value),
            _ => Some(value),
        }
    }
}

impl<'a> Setup<'a> {
    fn read_setups(node: Node<'a>) -> Result<Vec<Self>, Diagnostic> {
        let list_known_children = |parent, key, known_keys: &[&str]| -> Vec<Node<'a>> {
            let children = get_children(parent, key).into_iter();
            children.filter(|child| known_keys.contains(&child.key)).collect()
        };
        let triggers = list_known_children(node.require("form")?, "triggers", TRIGGER_KINDS);
        let trigger_choices = match node.get_str("mode") {
            Some("direct") if !triggers.is_empty() => triggers.chunks(1).collect(),
            _ => vec![&triggers[..]],
        };
        let mut actions: Vec<_> =
            list_known_children(node, "actions", ACTION_KINDS).into_iter().map(Some).collect();
        if actions.is_empty() {
            actions.push(None);
        }
        let combine_with_triggers = |action| {
            trigger_choices.iter().map(move |triggers| Self::new(node, action, triggers.to_vec()))
        };
        actions.into_iter().flat_map(combine_with_triggers).collect()
    }

    fn new(
        node: Node<'a>,
        action: Option<Node<'a>>,
        triggers: Vec<Node<'a>>,
    ) -> Result<Self, Diagnostic> {
        let parents = [node.require("form")?].into_iter().chain(action);
        let args = parents.flat_map(|parent| get_children(parent, "args"));
        let parse_field = |node: Node<'a>, is_trigger| {
            Ok(Field { node, name: node.key, is_trigger, spec: node.parse()? })
        };
        let trigger_fields =
            triggers.iter().flat_map(|trigger| trigger.entries().unwrap_or_default());
        let fields = (trigger_fields.map(|node| parse_field(node, true)))
            .chain(args.map(|node| parse_field(node, false)))
            .collect::<Result<_, Diagnostic>>()?;
        let mode = match (action.unwrap_or(node).get("prompt"), node.get("bundle"), action) {
            (_, _, Some(action)) if action.key == "upload" => Mode::Upload(action),
            (Some(prompt), ..) => {
                let plugin_action = action.filter(|action| action.key == "plugin");
                Mode::Prompt { prompt, plugins: plugin_action.and_then(|node| node.get("plugins")) }
            }
            (_, Some(bundle), _) => Mode::Bundle(Bundle::new(bundle)?),
            (None, None, _) => Mode::Assisted,
        };
        Ok(Self { node, mode, action, triggers, fields })
    }

    pub(super) fn has_trigger(&self, kind: &str) -> bool {
        self.triggers.iter().any(|trigger| trigger.key == kind)
    }

    pub(super) fn has_field(&self, name: &str) -> bool {
        self.fields.iter().any(|field| field.name == name)
    }

    /// Returns the template of the event filter, if the trigger is an event.
    pub(super) fn filter(&self) -> Option<Node<'a>> {
        self.node.get("filter").filter(|_| self.has_trigger("event"))
    }

    /// Returns the field that selects the automation's repositories.
    pub(super) fn find_repo_picker(&self) -> Option<&Field<'a>> {
        self.fields.iter().find(|field| field.spec.kind == FieldKind::RepoPicker)
    }

    pub(super) fn bundle(&self) -> Option<&Bundle<'a>> {
        match &self.mode {
            Mode::Bundle(bundle) => Some(bundle),
            Mode::Prompt { .. } | Mode::Upload(_) | Mode::Assisted => None,
        }
    }
}

impl<'a> Bundle<'a> {
    fn new(node: Node<'a>) -> Result<Self, Diagnostic> {
        Ok(Self {
            version: node.require("version")?.as_str()?,
            entrypoint: node.require("entrypoint")?,
            setup_script: node.get("setupScript"),
            timeout: node
                .get("timeout")
                .and_then(|value| value.value.as_f64())
                .map(|value| value as u64),
            files: get_children(node, "files"),
            config: node.require("config")?,
        })
    }
}

/// Parses `template`. Returns no parts if it is malformed, which the schema check reports.
pub(super) fn parse_template(template: &Value) -> Vec<Part<'_>> {
    template.as_str().and_then(placeholder::parse).unwrap_or_default()
}
