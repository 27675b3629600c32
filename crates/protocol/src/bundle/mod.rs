//! Implements `ai-stp-bundle/2`: a ZIP of all the files that a provider should own in a target.
//!
//! A host builds, checks and writes a [`Manifest`]. A provider opens the result as a [`Bundle`].

mod identify;
mod manifest;
mod read;
mod rules;
mod write;
mod zip;

pub use self::{
    identify::read_identity,
    manifest::{
        Adaptation, Artifact, Binding, Contribution, Conversion, ConversionReport, FileRecord,
        Manifest, Parser, Setup,
    },
    read::{Bundle, Member},
    rules::check_path,
};

/// The format's name in `bundle_formats` and `--bundle-format`.
pub const FORMAT: &str = "ai-stp-bundle/2";

/// Maximum number of files in a bundle, regardless of the profile's limit.
pub const MAX_FILES: u64 = 2000;

/// Maximum size of one file in bytes.
pub const MAX_FILE_BYTES: u64 = 4 << 20;

/// Maximum size of a bundle in bytes.
pub const MAX_BYTES: u64 = 64 << 20;

/// The first members of every bundle, in order.
const DOCUMENT_NAMES: [&str; 4] =
    ["bundle.json", "setup-passport.json", "composition-report.json", "conversion-report.json"];

/// The ZIP directory that contains the files.
pub const FILES: &str = "files/";

const DIGEST_DOMAIN: &str = "ai-stp:bundle:v1";
