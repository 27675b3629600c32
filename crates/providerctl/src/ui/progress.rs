//! A spinner that displays host events and forwards Ctrl-C to the host as cancellation.

use std::{sync::OnceLock, thread, time::Duration};

use indicatif::{HumanBytes, ProgressBar};
use workspace::{Event, Observer};

use super::StyledText;
use crate::sys::signals;

const TICK_INTERVAL: Duration = Duration::from_millis(100);

pub(crate) struct Progress {
    is_visible: bool,
    spinner: OnceLock<ProgressBar>,
}

impl Progress {
    pub(super) fn new(is_visible: bool) -> Self {
        Self { is_visible, spinner: OnceLock::new() }
    }

    /// Shows `message` beside the spinner.
    pub(crate) fn set_message(&self, message: String) {
        if !self.is_visible {
            return;
        }
        let spinner = self.spinner.get_or_init(|| {
            let spinner = ProgressBar::new_spinner();
            let handle = spinner.clone();
            // `enable_steady_tick` panics if it cannot spawn a thread. Without this thread, the
            // spinner ticks only when its message changes.
            let _ = thread::Builder::new().spawn(move || {
                while !handle.is_finished() {
                    handle.tick();
                    thread::sleep(TICK_INTERVAL);
                }
            });
            spinner
        });
        spinner.set_message(StyledText::build(|buf| _ = buf.push(message)).into_string());
    }
}

impl Observer for Progress {
    fn handle_event(&self, event: Event) {
        let message = match event {
            Event::Waiting => "waiting for another providerctl to finish".to_owned(),
            Event::Fetching { detail } => detail,
            Event::Downloading { received_bytes, total_bytes } => {
                format!("downloading {} of {}", HumanBytes(received_bytes), HumanBytes(total_bytes))
            }
            Event::Recovering => "finishing an interrupted apply".to_owned(),
            Event::Preparing => "staging".to_owned(),
            Event::Committing => "committing".to_owned(),
        };
        self.set_message(message);
    }

    fn release_free_memory(&self) {
        sandbox::release_free_memory();
    }

    fn enter_critical_section(&self) {
        signals::defer_termination();
    }

    fn is_cancelled(&self) -> bool {
        signals::is_termination_requested()
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        signals::allow_termination();
        if let Some(spinner) = self.spinner.get() {
            spinner.finish_and_clear();
        }
    }
}
