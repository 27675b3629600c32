//! Provides shared fuzzing support: a package on disk, and the check that an edit is reversible.

mod round_trip;
mod temp_package;

pub use round_trip::{assert_round_trip, split_input};
pub use temp_package::TempPackage;
