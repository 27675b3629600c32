//! Decides when a timestamp proves that a file is unchanged.
//!
//! Two writes in one tick of the file clock get the same timestamp. A timestamp is racy until that
//! tick has passed, and a racy timestamp must not be cached in place of the file's content.

use std::{thread, time::Duration};

use crate::{Stat, Time, stat::NANOS_PER_SECOND, sys::read_file_clock};

/// Maximum interval between two ticks of the kernel's file timestamp clock.
pub const CLOCK_TICK: Duration = Duration::from_millis(10);

const TICK_NANOS: i64 = CLOCK_TICK.as_nanos() as i64;

/// Maximum time that [`Time::wait_for_clock_tick`] waits for.
const MAX_WAIT_NANOS: i64 = 2 * TICK_NANOS;

impl Time {
    /// Waits until a write would get a later timestamp than `self`. Returns `false` immediately
    /// if that takes longer than two ticks: the timestamp is then racy.
    pub fn wait_for_clock_tick(self) -> bool {
        loop {
            match self.get_racy_deadline().saturating_sub(read_file_clock().0) {
                ..0 => return true,
                0..MAX_WAIT_NANOS => thread::sleep(Duration::from_micros(200)),
                _ => return false,
            }
        }
    }

    /// Returns the last value of the file clock at which a write can get this timestamp again.
    fn get_racy_deadline(self) -> i64 {
        // Some file systems have a timestamp resolution of one or two seconds.
        let is_coarse = self.0 % NANOS_PER_SECOND == 0;
        self.0.saturating_add(if is_coarse { 2 * NANOS_PER_SECOND } else { 0 })
    }
}

impl Stat {
    /// Returns `true` if any write at or after the wall clock `time` changes `modified`.
    pub fn is_reliable(&self, time: Time) -> bool {
        self.modified.get_racy_deadline().saturating_add(TICK_NANOS) < time.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stat_is_reliable_after_the_timestamp_resolution() {
        const NANOS_PER_MILLI: i64 = 1_000_000;
        for (modified_ms, time_ms, expected) in [
            (1001, 1005, false),
            (1001, 1012, true),
            (1000, 1012, false),
            (1000, 3000, false),
            (1000, 3011, true),
            (5001, 1000, false),
        ] {
            let timestamp = Time(modified_ms * NANOS_PER_MILLI);
            let stat = Stat { len: 0, modified: timestamp, changed: timestamp, inode: 0, mode: 0 };
            assert_eq!(
                stat.is_reliable(Time(time_ms * NANOS_PER_MILLI)),
                expected,
                "{modified_ms} at {time_ms}"
            );
        }
    }

    #[test]
    fn future_timestamp_is_racy() {
        assert!(Time(1).wait_for_clock_tick());
        assert!(!Time(i64::MAX).wait_for_clock_tick());
    }
}
