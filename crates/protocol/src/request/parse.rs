//! Parses a provider's arguments into a request.

use std::{ffi::OsString, fmt::Display, path::PathBuf, str::FromStr};

use super::{ApplyRequest, BundleFile, BundleRef, PlanOptions, PlanRequest, Request, Step};
use crate::Command;

const BOOLEAN_FLAGS: [&str; 3] = ["--json", "--prepare", "--cancel"];

/// The error for arguments that are not a valid request.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ArgsError {
    /// The first argument is missing, or is not a command.
    #[error("expected a command of provider protocol v3, such as `provider-info`")]
    NoCommand,
    /// An argument is unknown, repeated or not for this command.
    #[error("unexpected argument {0:?}")]
    Unexpected(OsString),
    /// A required flag, or a flag's value, is missing.
    #[error("`{0}` and its value are required")]
    Missing(String),
    /// A flag has an invalid value.
    #[error("invalid value for `{flag}`: {cause}")]
    Invalid {
        /// The flag.
        flag: &'static str,
        /// The reason that the value is invalid.
        cause: String,
    },
}

impl Request {
    /// Parses `args`, which exclude the program name. Flags may be in any order.
    pub fn parse(args: impl IntoIterator<Item = impl Into<OsString>>) -> Result<Self, ArgsError> {
        let mut args = args.into_iter().map(Into::into);
        let command = args.next().and_then(|arg| arg.to_str()?.parse().ok());
        let command: Command = command.ok_or(ArgsError::NoCommand)?;
        let mut flags = Flags::read(&mut args)?;
        let request = match command {
            Command::ProviderInfo => Self::Info,
            Command::Layout => Self::Layout,
            Command::Status => Self::Status {
                target: flags.take_target()?,
                scope: flags.take_optional_value("--target-scope")?,
            },
            Command::ValidateBundle => Self::Validate {
                target: flags.take_target()?,
                bundle: flags
                    .take_bundle()?
                    .ok_or_else(|| create_missing_flag_error("--bundle"))?,
            },
            Command::PlanOperation => Self::Plan(flags.take_plan()?),
            Command::ApplyOperation => Self::Apply(flags.take_apply()?),
            Command::RecoverOperation => Self::Recover { target: flags.take_target()? },
            Command::Launch => Self::Launch {
                target: flags.take_target()?,
                prefix: flags
                    .take_path("--prefix")
                    .ok_or_else(|| create_missing_flag_error("--prefix"))?,
                args: args.by_ref().collect(),
            },
        };
        match flags.0.into_iter().map(|(flag, _)| flag.into()).chain(args).next() {
            Some(unused_arg) => Err(ArgsError::Unexpected(unused_arg)),
            None => Ok(request),
        }
    }
}

fn create_missing_flag_error(flag: &str) -> ArgsError {
    ArgsError::Missing(flag.to_owned())
}

/// The unconsumed flags, with their values.
struct Flags(Vec<(String, OsString)>);

impl Flags {
    /// Reads `args` up to the end, or to `--`.
    fn read(args: &mut impl Iterator<Item = OsString>) -> Result<Self, ArgsError> {
        let mut flags = Vec::new();
        while let Some(arg) = args.next() {
            let value = match arg.to_str() {
                Some("--") => break,
                Some(flag) if BOOLEAN_FLAGS.contains(&flag) => OsString::new(),
                Some(flag) if flag.starts_with("--") => {
                    args.next().ok_or_else(|| create_missing_flag_error(flag))?
                }
                _ => return Err(ArgsError::Unexpected(arg)),
            };
            flags.push((arg.to_string_lossy().into_owned(), value));
        }
        Ok(Self(flags))
    }

    fn take(&mut self, flag: &str) -> Option<OsString> {
        let index = self.0.iter().position(|(name, _)| name == flag)?;
        Some(self.0.remove(index).1)
    }

    fn take_path(&mut self, flag: &str) -> Option<PathBuf> {
        self.take(flag).map(PathBuf::from)
    }

    fn take_optional_value<T>(&mut self, flag: &'static str) -> Result<Option<T>, ArgsError>
    where
        T: FromStr<Err: Display>,
    {
        let Some(value) = self.take(flag) else { return Ok(None) };
        let create_invalid_error = |cause| ArgsError::Invalid { flag, cause };
        let text =
            value.to_str().ok_or_else(|| create_invalid_error("it is not UTF-8".to_owned()))?;
        text.parse().map(Some).map_err(|error: T::Err| create_invalid_error(error.to_string()))
    }

    fn take_required_value<T: FromStr<Err: Display>>(
        &mut self,
        flag: &'static str,
    ) -> Result<T, ArgsError> {
        self.take_optional_value(flag)?.ok_or_else(|| create_missing_flag_error(flag))
    }

    fn take_target(&mut self) -> Result<PathBuf, ArgsError> {
        // Replies are JSON with or without `--json`.
        self.take("--json");
        self.take_path("--target").ok_or_else(|| create_missing_flag_error("--target"))
    }

    fn take_bundle(&mut self) -> Result<Option<BundleFile>, ArgsError> {
        let Some(path) = self.take_path("--bundle") else { return Ok(None) };
        let echo = BundleRef {
            bundle_format: self.take_required_value("--bundle-format")?,
            bundle_digest: self.take_required_value("--bundle-digest")?,
            artifact_digest: self.take_required_value("--artifact-digest")?,
            bundle_size: self.take_required_value("--bundle-size")?,
        };
        Ok(Some(BundleFile { path, echo }))
    }

    fn take_plan(&mut self) -> Result<PlanRequest, ArgsError> {
        Ok(PlanRequest {
            target: self.take_target()?,
            operation: self.take_required_value("--operation")?,
            release_digest: self.take_required_value("--provider-release-digest")?,
            operation_id: self.take_required_value("--operation-id")?,
            expires_at: self.take_required_value::<String>("--expires-at")?.into(),
            options: PlanOptions {
                bundle: self.take_bundle()?,
                scope: self.take_optional_value("--target-scope")?,
                recovery_mode: self.take_optional_value("--recovery-mode")?,
                capture_mode: self.take_optional_value("--capture-mode")?,
                instruction_section: self.take_optional_value("--instruction-section")?,
                backup_ref: self.take_optional_value("--backup-ref")?,
                permission_profile: self.take_optional_value("--permission-profile")?,
                prefix: self.take_path("--prefix"),
                software_version: self.take_optional_value("--software-version")?,
            },
        })
    }

    fn take_apply(&mut self) -> Result<ApplyRequest, ArgsError> {
        Ok(ApplyRequest {
            target: self.take_target()?,
            plan: self.take_path("--plan").ok_or_else(|| create_missing_flag_error("--plan"))?,
            plan_digest: self.take_required_value("--plan-digest")?,
            release_digest: self.take_required_value("--provider-release-digest")?,
            bundle: self.take_bundle()?,
            step: self.take_step(),
            prefix: self.take_path("--prefix"),
            software_artifacts: std::iter::from_fn(|| self.take_path("--software-artifact"))
                .collect(),
        })
    }

    fn take_step(&mut self) -> Step {
        if self.take("--prepare").is_some() {
            Step::Prepare
        } else if self.take("--cancel").is_some() {
            Step::Cancel
        } else {
            Step::Commit
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_line(line: &str) -> Result<Request, ArgsError> {
        Request::parse(line.split_whitespace())
    }

    #[test]
    fn arguments_after_double_dash_are_passed_to_the_harness() {
        let request = parse_line("launch --prefix /p --json --target /t -- --target --").unwrap();
        let args = vec!["--target".into(), "--".into()];
        assert_eq!(request, Request::Launch { target: "/t".into(), prefix: "/p".into(), args });
        assert_eq!(Request::parse(request.to_args()).unwrap(), request);
    }

    #[test]
    fn errors_name_the_invalid_argument() {
        let reject_argument = |arg: &str| Err(ArgsError::Unexpected(arg.into()));
        assert_eq!(parse_line("unknown"), Err(ArgsError::NoCommand));
        assert_eq!(parse_line("provider-info --json"), reject_argument("--json"));
        assert_eq!(parse_line("status --target /a --target /b"), reject_argument("--target"));
        assert_eq!(parse_line("status --target /a -- more"), reject_argument("more"));
        assert_eq!(parse_line("status --target"), Err(create_missing_flag_error("--target")));
        let result = parse_line("status --target /a --target-scope global");
        assert!(matches!(result, Err(ArgsError::Invalid { flag: "--target-scope", .. })));
    }
}
