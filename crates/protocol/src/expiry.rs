//! Defines the deadline after which a plan may no longer be started.

use std::{fmt, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// A timestamp in the format `YYYY-MM-DDTHH:MM:SS.mmmZ`. Other text is preserved, and is expired.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Expiry(String);

impl Expiry {
    /// Returns the deadline that is `lifetime` from now.
    pub fn after(lifetime: Duration) -> Self {
        let deadline = Timestamp::now().checked_add(lifetime).unwrap_or(Timestamp::MAX);
        Self(format!("{deadline:.3}"))
    }

    /// Returns `true` if the deadline is in the past or malformed.
    pub fn is_expired(&self) -> bool {
        let parsed_deadline =
            self.0.parse().ok().filter(|time: &Timestamp| format!("{time:.3}") == self.0);
        parsed_deadline.is_none_or(|deadline| deadline < Timestamp::now())
    }
}

impl From<String> for Expiry {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl fmt::Display for Expiry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_and_malformed_timestamps_are_expired() {
        assert!(!Expiry::after(Duration::from_secs(60)).is_expired());
        assert!(!Expiry::from("2999-01-01T00:00:00.000Z".to_owned()).is_expired());
        for text in ["2001-01-01T00:00:00.000Z", "2999-01-01T00:00:00Z", "soon"] {
            assert!(Expiry::from(text.to_owned()).is_expired(), "{text}");
        }
    }
}
