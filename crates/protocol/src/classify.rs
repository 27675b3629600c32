//! Defines the three-way comparison that decides whether an entry may be changed.

/// The relation of an entry's actual value to its prior and desired values.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Classification {
    /// The actual value is the desired value, so no change is needed.
    UpToDate,
    /// The actual value is the prior value, so a change loses nothing.
    AsExpected,
    /// The entry is absent, although it has both a prior and a desired value.
    Missing,
    /// The entry has a value that is neither prior nor desired, which a change would lose.
    Diverged,
}

/// Classifies the `actual` value of an entry. `None` represents an absent entry.
pub fn classify<T: PartialEq>(
    prior: Option<T>,
    desired: Option<T>,
    actual: Option<T>,
) -> Classification {
    if actual == desired {
        Classification::UpToDate
    } else if actual == prior {
        Classification::AsExpected
    } else if actual.is_none() {
        Classification::Missing
    } else {
        Classification::Diverged
    }
}

#[cfg(test)]
mod tests {
    use super::{Classification::*, classify};

    #[test]
    fn classifies_every_combination_of_values() {
        let (a, b, c) = (Some('a'), Some('b'), Some('c'));
        for (prior, desired, actual, expected) in [
            (None, None, None, UpToDate),
            (None, a, a, UpToDate),
            (a, None, None, UpToDate),
            (a, a, a, UpToDate),
            (a, b, b, UpToDate),
            (None, a, None, AsExpected),
            (a, None, a, AsExpected),
            (a, b, a, AsExpected),
            (a, a, None, Missing),
            (a, b, None, Missing),
            (None, None, a, Diverged),
            (None, a, b, Diverged),
            (a, None, b, Diverged),
            (a, a, b, Diverged),
            (a, b, c, Diverged),
        ] {
            assert_eq!(
                classify(prior, desired, actual),
                expected,
                "{prior:?} {desired:?} {actual:?}"
            );
        }
    }
}
