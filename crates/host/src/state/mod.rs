//! The stored record of transactions: intents, the content store and the history.

pub(crate) mod history;
pub(crate) mod intent;
pub(crate) mod store;
pub(crate) mod transaction;
