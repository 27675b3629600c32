//! Provides the process operations that `std` has only as platform extensions.

pub use crate::sys::{
    is_process_running, kill_process_group, replace_process, set_process_group, was_stopped_at_exec,
};
