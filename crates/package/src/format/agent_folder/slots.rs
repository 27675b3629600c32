//! Secret slots: named values that the user supplies, each bound to the server that receives it.

use std::collections::BTreeMap;

use diagnostics::Diagnostic;

use crate::{Input, Variable, format::validation::get_children, syntax::Node};

/// The slots of a package, keyed by the environment variable that supplies each value.
#[derive(Default)]
pub(super) struct Slots(BTreeMap<String, Slot>);

struct Slot {
    input: Input,
    binding: Binding,
}

#[derive(PartialEq)]
enum Binding {
    /// Declared in `runtime.json`, which defines where the slot may be used.
    Declared,
    /// Derived from the first use of the slot, which the string describes.
    Derived(String),
}

impl Slots {
    /// Registers the `secrets` of `runtime.json`: a map by name, or a list of names or objects.
    pub(super) fn declare(&mut self, runtime: Node<'_>) {
        let is_list = runtime.get("secrets").is_some_and(|secrets| secrets.value.is_array());
        for secret in get_children(runtime, "secrets") {
            let name = if is_list {
                secret.value.as_str().or(secret.get_str("name"))
            } else {
                Some(secret.key)
            };
            let Some(name) = name else { continue };
            let required = secret.get("required").is_none_or(|node| node.value != false);
            let input =
                build_input(name, secret.get_str("description").map(str::to_owned), required);
            self.0.insert(input.name.clone(), Slot { input, binding: Binding::Declared });
        }
    }

    /// Binds the slot `name`, used at `node` for `purpose`, and returns its variable.
    pub(super) fn bind(
        &mut self,
        name: &str,
        purpose: String,
        node: Node<'_>,
    ) -> Result<Variable, Diagnostic> {
        let derived_input = build_input(name, Some(purpose.clone()), true);
        let binding = Binding::Derived(purpose.clone());
        let slot = self
            .0
            .entry(derived_input.name.clone())
            .or_insert(Slot { input: derived_input, binding });
        if slot.input.label != name {
            let Input { name: variable, label: other_label, .. } = &slot.input;
            let error = node.error(format!(
                "the slots `{name}` and `{other_label}` would both be the variable `{variable}`"
            ));
            return Err(error.hint("rename one of the two slots"));
        }
        match &slot.binding {
            Binding::Derived(first_purpose) if *first_purpose != purpose => Err(node
                .error(format!("the slot `{name}` is already bound: it is {first_purpose}"))
                .hint("use another slot, or declare this slot in `runtime.json`")),
            _ => Ok(slot.input.to_variable()),
        }
    }

    pub(super) fn into_inputs(self) -> impl Iterator<Item = Input> {
        self.0.into_values().map(|slot| slot.input)
    }
}

fn build_input(slot: &str, description: Option<String>, required: bool) -> Input {
    Input {
        name: Variable::sanitize_name(slot),
        label: slot.to_owned(),
        description,
        required,
        secret: true,
    }
}
