//! Gives hooks an identity that edits preserve, although they are list items without a name.

mod matching;
mod update;
mod values;
mod variants;

pub(super) use matching::{
    digest_each_handler, get_hook_list, get_item_digest, list_handlers, remove_commands,
};
pub(super) use update::EditedHooks;
pub(crate) use values::HookCache;
pub(super) use values::{HookValues, parse_item};
pub(crate) use variants::find_entry_digest;
pub(super) use variants::{EntryFile, HookVariants, create_digest_finder};
