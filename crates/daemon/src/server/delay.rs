//! Computes how long the server waits after a file event or a failure.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use crate::sys::file_watcher::Subscription;

/// A delay that merges a burst of file events into one.
pub(super) struct Debounce {
    /// Time without events that ends the delay.
    pub interval: Duration,
    /// Limit on the delay while events continue.
    pub max_delay: Duration,
}

impl Debounce {
    pub(super) async fn wait(&self, subscription: &Subscription) {
        let start = Instant::now();
        let get_deadline = || start + self.compute_delay(start.elapsed());
        while timeout_at(get_deadline(), subscription.wait_for_event()).await.is_ok() {}
    }

    /// Returns the total delay if the last event arrives `last_event` after the start.
    fn compute_delay(&self, last_event: Duration) -> Duration {
        self.max_delay.min(last_event + self.interval)
    }
}

/// The delay before a retry, which doubles after each failure.
pub(super) struct Backoff {
    pub delay: Duration,
}

impl Backoff {
    pub(super) const INITIAL: Self = Self { delay: Duration::from_secs(1) };
    const MAX_DELAY: Duration = Duration::from_secs(600);

    pub(super) fn increase(&mut self) {
        self.delay = Self::MAX_DELAY.min(self.delay * 2);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_event_extends_the_debounce_delay_up_to_the_limit() {
        let millis = Duration::from_millis;
        let debounce = Debounce { interval: millis(30), max_delay: millis(120) };
        for (last_event, expected) in [(0, 30), (29, 59), (90, 120), (91, 120), (500, 120)] {
            assert_eq!(
                debounce.compute_delay(millis(last_event)),
                millis(expected),
                "{last_event}"
            );
        }
    }

    #[test]
    fn retry_delay_doubles_up_to_ten_minutes() {
        let mut backoff = Backoff::INITIAL;
        for expected in [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 600, 600] {
            assert_eq!(backoff.delay, Duration::from_secs(expected));
            backoff.increase();
        }
    }
}
