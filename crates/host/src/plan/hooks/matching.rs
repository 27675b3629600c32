//! Finds the hooks that a user has edited, or to whose matcher group other handlers were added.
//!
//! A hook is a list item, addressed by the digest of its value, so any edit changes its slot. The
//! edited item is recognized by its command and matcher among the items that no other hook claims.

use std::collections::BTreeMap;

use protocol::{Digest, delta::Slot};
use serde_json::Value;

/// The top-level key of all hook lists, and the key of the handlers in a matcher group.
pub(super) const HOOKS_KEY: &str = "hooks";

/// The keys of a handler's command and arguments, in the dialects of all harnesses.
const COMMAND_KEYS: [&str; 4] = ["command", "bash", "url", "prompt"];

/// The minimum Sørensen-Dice coefficient for one command to count as an edit of another.
const MIN_SIMILARITY: f64 = 0.7;

/// A hook whose exact value is not in its list.
pub(super) struct MissingHook<'a> {
    pub slot: &'a Slot,
    /// `true` if the hook was installed. Only then can an item with another command or matcher be
    /// an edit of it.
    pub was_installed: bool,
}

/// The form in which a [`MissingHook`] is in its list.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Variant {
    /// The digest of the list item that contains the hook.
    pub item_digest: Digest,
    /// The digests of the hook's handlers in that item.
    pub handler_digests: Vec<Digest>,
    /// The digest of the item without its other handlers. Equals the hook's digest if the only edit
    /// was to add those handlers.
    pub digest: Digest,
}

/// One handler of a list item.
struct Handler<'a> {
    item: &'a Value,
    item_digest: Digest,
    value: &'a Value,
}

/// The kind of match between a handler and a hook, closest first.
#[derive(Clone, Copy, PartialEq)]
enum MatchKind {
    SameCommandAndMatcher,
    SameCommand,
    SimilarCommand,
}

/// Returns the keys of the list of `slot`, if it is the slot of a hook.
pub(crate) fn get_hook_list(slot: &Slot) -> Option<&[String]> {
    match slot {
        Slot::Item { list, .. } if list.first().is_some_and(|key| key == HOOKS_KEY) => Some(list),
        _ => None,
    }
}

/// Returns the digest of the value that `slot` addresses, if it is the slot of a list item.
pub(crate) fn get_item_digest(slot: &Slot) -> Option<Digest> {
    if let Slot::Item { value, .. } = slot { Some(*value) } else { None }
}

/// Returns, for each handler of `item`, the digest that `item` has with only that handler.
pub(crate) fn digest_each_handler(item: &Value) -> impl Iterator<Item = Digest> {
    list_handlers(item).iter().map(|handler| digest_with_handlers(item, [handler]))
}

/// Returns `item` without the command and arguments of any handler.
pub(crate) fn remove_commands(item: &Value) -> Value {
    let mut item = item.clone();
    if let Some(Value::Array(handlers)) = item.get_mut(HOOKS_KEY) {
        handlers.iter_mut().for_each(|handler| *handler = remove_commands(handler));
    } else if let Some(fields) = item.as_object_mut() {
        fields.retain(|key, _| key != "args" && !COMMAND_KEYS.contains(&key.as_str()));
    }
    item
}

/// Assigns handlers of the unclaimed `items` to the `missing_hooks` of the same list, each handler
/// at most once.
///
/// `get_values` returns the values that a hook may have had, and is called only if no digest
/// matches.
pub(super) fn match_hooks(
    items: &[&Value],
    missing_hooks: &[MissingHook<'_>],
    mut get_values: impl FnMut(&Slot) -> Vec<Value>,
) -> BTreeMap<Slot, Variant> {
    let mut unassigned_handlers: Vec<_> =
        items.iter().flat_map(|item| Handler::list_in_item(item)).collect();
    let mut variants = BTreeMap::new();
    for hook in missing_hooks {
        let is_intact = |handler: &Handler| {
            Some(digest_with_handlers(handler.item, [handler.value])) == get_item_digest(hook.slot)
        };
        if let Some(index) = unassigned_handlers.iter().position(is_intact) {
            variants.insert(hook.slot.clone(), Variant::new(&[unassigned_handlers.remove(index)]));
        }
    }
    if unassigned_handlers.is_empty() {
        return variants;
    }
    let edited_hooks = missing_hooks.iter().filter(|hook| !variants.contains_key(hook.slot));
    let mut edited_hooks: Vec<_> = edited_hooks.map(|hook| (hook, get_values(hook.slot))).collect();
    edited_hooks.sort_by_key(|(hook, _)| !hook.was_installed);
    for match_kind in
        [MatchKind::SameCommandAndMatcher, MatchKind::SameCommand, MatchKind::SimilarCommand]
    {
        for (hook, values) in &edited_hooks {
            let is_applicable =
                hook.was_installed || match_kind == MatchKind::SameCommandAndMatcher;
            if is_applicable && !variants.contains_key(hook.slot) {
                let handlers = take_handlers(&mut unassigned_handlers, values, match_kind);
                if !handlers.is_empty() {
                    variants.insert(hook.slot.clone(), Variant::new(&handlers));
                }
            }
        }
    }
    variants
}

/// Returns the highest similarity, from 0 to 1, of a command of `first` and a command of `second`.
pub(super) fn compute_item_similarity(first: &Value, second: &Value) -> f64 {
    let pairs = list_handlers(first).iter().flat_map(|first| {
        list_handlers(second).iter().map(move |second| (get_command(first), get_command(second)))
    });
    pairs.map(|(first, second)| compute_similarity(&first, &second)).fold(0.0, f64::max)
}

/// Removes from `unassigned_handlers` the closest handler to each handler of `originals`. All
/// removed handlers belong to one item.
fn take_handlers<'a>(
    unassigned_handlers: &mut Vec<Handler<'a>>,
    originals: &[Value],
    match_kind: MatchKind,
) -> Vec<Handler<'a>> {
    let mut taken_handlers: Vec<Handler> = Vec::new();
    for original in originals.iter().flat_map(Handler::list_in_item) {
        let closest_handler = (unassigned_handlers.iter().enumerate())
            .filter(|(_, handler)| {
                taken_handlers.first().is_none_or(|first| first.item_digest == handler.item_digest)
            })
            .filter_map(|(index, handler)| {
                Some((index, handler.score_match(&original, match_kind)?))
            })
            .max_by(|(_, first), (_, second)| first.total_cmp(second));
        taken_handlers.extend(closest_handler.map(|(index, _)| unassigned_handlers.remove(index)));
    }
    taken_handlers
}

impl Variant {
    /// Describes `handlers`, which must be non-empty and belong to the same item.
    fn new(handlers: &[Handler<'_>]) -> Self {
        let values = handlers.iter().map(|handler| handler.value);
        Self {
            item_digest: handlers[0].item_digest,
            handler_digests: values.clone().map(entry::digest_value).collect(),
            digest: digest_with_handlers(handlers[0].item, values),
        }
    }

    /// Returns `item`, which contains the hook, without its other handlers.
    pub(crate) fn select_handlers(&self, mut item: Value) -> Value {
        if let Some(Value::Array(handlers)) = item.get_mut(HOOKS_KEY) {
            handlers.retain(|handler| self.handler_digests.contains(&entry::digest_value(handler)));
        }
        item
    }
}

impl<'a> Handler<'a> {
    fn list_in_item(item: &'a Value) -> impl Iterator<Item = Self> {
        let item_digest = entry::digest_value(item);
        list_handlers(item).iter().map(move |value| Self { item, item_digest, value })
    }

    /// Returns the matcher, unless it matches everything.
    fn get_matcher(&self) -> Option<&str> {
        self.item["matcher"].as_str().filter(|matcher| !matches!(*matcher, "" | "*" | ".*"))
    }

    /// Returns the similarity to the command of `original`, if the handlers satisfy `match_kind`.
    fn score_match(&self, original: &Handler<'_>, match_kind: MatchKind) -> Option<f64> {
        let (command, original_command) = (get_command(self.value), get_command(original.value));
        let has_same_matcher = self.get_matcher() == original.get_matcher();
        let similarity = match match_kind {
            _ if command.is_empty() => 0.0,
            MatchKind::SameCommandAndMatcher if has_same_matcher && command == original_command => {
                1.0
            }
            MatchKind::SameCommand if command == original_command => 1.0,
            MatchKind::SimilarCommand if has_same_matcher => {
                compute_similarity(&command, &original_command)
            }
            _ => 0.0,
        };
        (similarity >= MIN_SIMILARITY).then_some(similarity)
    }
}

/// Returns the handlers of a matcher group. An item of a flat list is its own handler.
pub(crate) fn list_handlers(item: &Value) -> &[Value] {
    item[HOOKS_KEY].as_array().map_or(std::slice::from_ref(item), Vec::as_slice)
}

/// Returns the digest that `item` has with only `handlers`.
fn digest_with_handlers<'a>(item: &Value, handlers: impl IntoIterator<Item = &'a Value>) -> Digest {
    let Some(group) = item.as_object().filter(|_| item[HOOKS_KEY].is_array()) else {
        return entry::digest_value(item);
    };
    let other_fields = group.iter().filter(|(key, _)| *key != HOOKS_KEY);
    let fields = other_fields.map(|(key, value)| (key.clone(), value.clone()));
    let handlers = (HOOKS_KEY.to_owned(), handlers.into_iter().cloned().collect());
    entry::digest_value(&Value::Object(fields.chain([handlers]).collect()))
}

/// Returns the command of `handler`, with its arguments.
fn get_command(handler: &Value) -> String {
    let command = COMMAND_KEYS.iter().find_map(|key| handler[key].as_str());
    let arguments = handler["args"].as_array().into_iter().flatten().filter_map(Value::as_str);
    command.into_iter().chain(arguments).collect::<Vec<_>>().join(" ")
}

/// Returns the similarity of two commands, from 0 to 1. Words added around `original` always count
/// as an edit.
fn compute_similarity(command: &str, original: &str) -> f64 {
    let pad_words = |text: &str| format!(" {} ", text.replace([';', '&', '|'], " "));
    let similarity = strsim::sorensen_dice(command, original);
    if pad_words(command).contains(&pad_words(original)) {
        similarity.max(MIN_SIMILARITY)
    } else {
        similarity
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn build_group(matcher: &str, commands: &[&str]) -> Value {
        let handlers: Vec<_> = commands.iter().map(|command| json!({"command": command})).collect();
        json!({"matcher": matcher, "hooks": handlers})
    }

    #[test]
    fn items_are_matched_by_command_and_matcher() {
        let original = build_group("Edit", &["./fmt.sh"]);
        let digest = entry::digest_value(&original);
        let slot = Slot::Item { list: vec![HOOKS_KEY.into(), "Stop".into()], value: digest };
        let with_timeout =
            json!({"matcher": "Edit", "hooks": [{"command": "./fmt.sh", "timeout": 6}]});
        let (intact, edited) = (Some(true), Some(false));
        // Each case is the list item, and the result for an installed hook and for a new hook.
        let cases = [
            (build_group("Edit", &["./lint.sh", "./fmt.sh"]), intact, intact),
            (with_timeout, edited, edited),
            (build_group("Write", &["./fmt.sh"]), edited, None),
            (build_group("Edit", &["./fmt2.sh"]), edited, None),
            (build_group("Edit", &["cd frontend && ./fmt.sh --check --verbose"]), edited, None),
            (build_group("Edit", &["./lint.sh"]), None, None),
            (build_group("Write", &["./fmt2.sh"]), None, None),
            (json!("./fmt.sh"), None, None),
        ];
        for (item, expected_if_installed, expected_if_new) in cases {
            for (was_installed, expected) in
                [(true, expected_if_installed), (false, expected_if_new)]
            {
                let missing_hooks = [MissingHook { slot: &slot, was_installed }];
                let variants = match_hooks(&[&item], &missing_hooks, |_| vec![original.clone()]);
                let actual = variants.get(&slot).map(|variant| variant.digest == digest);
                assert_eq!(actual, expected, "{item}, was_installed: {was_installed}");
            }
        }
    }
}
