//! Applies the edit of an installed server or setting to the JSON or YAML file that defines it.

use std::path::Path;

use entry::{Document, set_field};
use package::{
    DataFile,
    patch::{ComponentKey, ComponentSources, FileContent, FileEdit, SourcePath},
};
use protocol::delta::Syntax;
use serde_json::{Map, Value};

/// The file in which a server's `type` is called `transport`.
const APM_MANIFEST: &str = "apm.yml";

/// A key path with its new value, or with `None` to remove the key.
pub(super) type Change = (Vec<String>, Option<Value>);

/// A JSON or YAML file of a source, with the changes of its patch.
pub(super) struct DataSource {
    path: SourcePath,
    content: FileContent,
    file: DataFile,
}

impl DataSource {
    /// Reads the file `path`. The error continues "cannot save the edit: ".
    pub(super) fn read(sources: &ComponentSources, path: SourcePath) -> Result<Self, String> {
        let content = sources.read_file(&path).map_err(|error| error.message)?;
        let content = content.ok_or_else(|| format!("the source has no file `{}`", path.path()))?;
        let file =
            DataFile::parse(Path::new(path.path().as_str()), &content.bytes).map_err(|error| {
                format!("cannot edit the source's `{}`: {}", path.path(), error.message)
            })?;
        Ok(Self { path, content, file })
    }

    /// Returns the value at `keys`, which may include list indexes.
    pub(super) fn get_value(&self, keys: &[String]) -> Result<&Value, String> {
        let pointer = to_pointer(keys);
        let value = self.file.value.pointer(&pointer);
        value.ok_or_else(|| format!("the source has no value at `{pointer}`"))
    }

    /// Applies the edit from `installed` to `edited` to the value at `keys`.
    pub(super) fn edit_value(
        self,
        sources: &mut ComponentSources,
        keys: &[String],
        [installed, edited]: [&Value; 2],
    ) -> Result<SourcePath, String> {
        let changes = list_changes(keys, [installed, edited, self.get_value(keys)?].map(Some));
        self.apply_changes(sources, changes)
    }

    /// Applies `changes` to `sources`. The text of the other fields is unchanged.
    pub(super) fn apply_changes(
        self,
        sources: &mut ComponentSources,
        changes: Vec<Change>,
    ) -> Result<SourcePath, String> {
        let bytes = if self.file.is_yaml() {
            self.rewrite_yaml(changes)
                .ok_or("the source shares the value through a YAML anchor")?
                .into_bytes()
        } else {
            let document = Document::parse(Syntax::Jsonc, Some(&self.content.bytes));
            document
                .and_then(|document| document.set_values(&changes))
                .map_err(|error| error.to_string())?
        };
        let edited = Some(FileContent { bytes, ..self.content });
        sources.add_edit(&self.path, &FileEdit { installed: Some(self.content), edited })?;
        Ok(self.path)
    }

    fn rewrite_yaml(&self, changes: Vec<Change>) -> Option<String> {
        let mut root = self.file.value.clone();
        for (keys, value) in changes {
            let (key, parent_keys) = keys.split_last()?;
            set_field(root.pointer_mut(&to_pointer(parent_keys))?.as_object_mut()?, key, value);
        }
        self.file.rewrite_yaml(&root)
    }
}

/// Applies the edit between `versions`, the installed and the edited entry, to the source of
/// `server`. Returns the changed file.
pub(super) fn add_server_edit(
    sources: &mut ComponentSources,
    server: &ComponentKey,
    versions: [&Value; 2],
) -> Result<SourcePath, String> {
    let (path, keys) = (sources.list_definitions(server).pop())
        .ok_or("the package does not define it with the fields of an `.mcp.json` entry")?;
    let mut versions = versions.map(Value::clone);
    if path.path().file_name() == APM_MANIFEST {
        for fields in versions.iter_mut().filter_map(Value::as_object_mut) {
            let transport = fields.shift_remove("type");
            set_field(fields, "transport", transport);
        }
    }
    let [mut installed, edited] = versions;
    let file = DataSource::read(sources, path)?;
    let count_arguments = |server: &Value| server["args"].as_array().map_or(0, Vec::len);
    // The source's `command` may have arguments too, so the two keys are replaced together.
    if count_arguments(&installed) != count_arguments(file.get_value(&keys)?)
        && ["command", "args"].iter().any(|key| installed[key] != edited[key])
    {
        (installed["command"], installed["args"]) = (Value::Null, Value::Null);
    }
    file.edit_value(sources, &keys, [&installed, &edited])
}

/// Formats `keys` as a JSON pointer.
fn to_pointer(keys: &[String]) -> String {
    keys.iter().flat_map(|key| ["/".into(), key.replace('~', "~0").replace('/', "~1")]).collect()
}

/// Formats the `value` of an entry so that equal values have equal lines.
pub(super) fn format_entry(mut value: Value) -> FileContent {
    value.sort_all_objects();
    FileContent { bytes: format!("{value:#}\n").into_bytes(), executable: false }
}

pub(super) fn parse_json(file: &FileContent) -> Option<Value> {
    serde_json::from_str(str::from_utf8(&file.bytes).ok()?.trim_start_matches('\u{feff}')).ok()
}

/// Lists the changes below `keys` that apply the edit from `installed` to `edited` to `source`.
pub(super) fn list_changes(keys: &[String], versions: [Option<&Value>; 3]) -> Vec<Change> {
    let empty_object = Map::new();
    let [old_fields, new_fields, _] =
        versions.map(|value| value.map_or(Some(&empty_object), Value::as_object));
    match (versions, old_fields.zip(new_fields)) {
        ([installed, edited, source], _) if installed == edited || edited == source => Vec::new(),
        ([_, _, Some(Value::Object(current))], Some((old, new))) => {
            let list_member_changes = |key: &String| {
                let keys = [keys, std::slice::from_ref(key)].concat();
                list_changes(&keys, [old, new, current].map(|fields| fields.get(key)))
            };
            let added_keys = new.keys().filter(|key| !old.contains_key(*key));
            old.keys().chain(added_keys).flat_map(list_member_changes).collect()
        }
        // An unchanged item keeps the source's text, such as the syntax of a reference.
        ([Some(Value::Array(old)), Some(Value::Array(new)), Some(Value::Array(current))], _)
            if old.len() == current.len() =>
        {
            let to_source = |item: &Value| {
                let index = old.iter().position(|other| other == item);
                index.map_or(item, |index| &current[index]).clone()
            };
            vec![(keys.to_vec(), Some(new.iter().map(to_source).collect()))]
        }
        ([_, edited, _], _) => vec![(keys.to_vec(), edited.cloned())],
    }
}
