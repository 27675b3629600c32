//! Runs a provider's executable confined and with resource limits, and parses its reply.

use std::{
    fmt::Display,
    fs::File,
    path::{Path, PathBuf},
    process::Output,
    time::Duration,
};

use diagnostics::{Error, ErrorKind, Result};
use package::Name;
use protocol::{Refusal, Request, delta::SESSION, parse_reply};
use providerctl_fs::{BOOT_ID_PATH, get_current_executable};
use sandbox::{Command, Confinement, IsolationLevel, Limits, Session, paths};
use serde::de::DeserializeOwned;

use crate::process::grant::Grant;

const MIB: usize = 1 << 20;

/// Default timeout of a third-party provider's apply.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);

/// Divisor of the timeout for read-only commands.
const READ_TIMEOUT_DIVISOR: u32 = 6;

const THIRD_PARTY_MEMORY_LIMIT: u64 = 1 << 30;

/// Maximum number of characters of provider output shown in a message.
const MAX_EXCERPT_CHARS: usize = 400;

/// A provider's executable, and the confinement common to all its runs.
#[derive(Clone)]
pub struct ProviderCommand<'a> {
    /// Name used in messages.
    pub name: String,
    /// The executable, with its leading arguments and environment.
    pub command: Command<'a>,
    /// The access that every run is granted.
    pub confinement: Confinement,
    /// The resource limits of each run.
    pub limits: Limits,
    grant_source: GrantSource,
}

/// The source of a provider's [`Grant`], which determines how the user can widen it.
#[derive(Clone)]
enum GrantSource {
    /// The provider is this executable, which runs on any system without a grant.
    BuiltIn,
    Registered(String, Grant),
    /// The provider is not registered, so the grant is an option of the current command.
    Argument(Grant),
}

impl<'a> ProviderCommand<'a> {
    /// Creates a command that runs this binary for `harness`, with `layout_file` if not built in.
    pub fn new_builtin(harness: &Name, layout_file: Option<&Path>) -> Self {
        let mut command = Command::new(get_current_executable());
        command.args(["provider", "serve"]).arg(layout_file.unwrap_or(harness.as_str().as_ref()));
        // Only test builds have fail points.
        let fail_points: Vec<_> =
            fail::list().iter().map(|(point, action)| format!("{point}={action}")).collect();
        if !fail_points.is_empty() {
            command.env("FAILPOINTS", fail_points.join(";"));
        }
        let mut confinement = Confinement::new(IsolationLevel::Paths);
        confinement.allow_best_effort().allow_libraries();
        confinement.execute(get_current_executable()).read(BOOT_ID_PATH);
        if let Some(file) = layout_file {
            confinement.read(file);
        }
        let limits = Limits {
            timeout: Duration::from_secs(3600),
            max_stdout_bytes: 64 * MIB,
            max_stderr_bytes: MIB,
        };
        let name = format!("the built-in provider for {harness}");
        Self { name, command, confinement, limits, grant_source: GrantSource::BuiltIn }
    }

    /// Creates a command for the unregistered third-party executable at `path`.
    pub(crate) fn new_unregistered(
        name: impl Display,
        path: &Path,
        timeout: Duration,
        grant: Grant,
    ) -> Self {
        let mut command = Command::new(path);
        command.env("PATH", paths::PATH.join(":"));
        let mut confinement = Confinement::new(IsolationLevel::Paths);
        confinement
            .allow_libraries()
            .execute(path)
            .write(paths::NULL_DEVICE)
            .read(paths::RANDOM_DEVICE);
        confinement.read(BOOT_ID_PATH).limit_memory(THIRD_PARTY_MEMORY_LIMIT);
        if let Some(interpreter) = find_interpreter(path) {
            let library_dir = interpreter.ancestors().nth(2).map(|prefix| prefix.join("lib"));
            confinement.execute("/usr").execute("/bin").execute(&interpreter);
            if let Some(directory) = library_dir {
                confinement.read(directory);
            }
        }
        let limits = Limits { timeout, max_stdout_bytes: 8 * MIB, max_stderr_bytes: MIB };
        let name = format!("provider `{name}`");
        Self { name, command, confinement, limits, grant_source: GrantSource::Argument(grant) }
    }

    /// Creates a command for the third-party executable at `path`, registered as `id`.
    pub(crate) fn new_registered(id: &str, path: &Path, timeout: Duration, grant: Grant) -> Self {
        let grant_source = GrantSource::Registered(id.to_owned(), grant);
        Self { grant_source, ..Self::new_unregistered(id, path, timeout, grant) }
    }

    /// Makes every run inherit the open file `lock`.
    pub fn inherit_lock(&mut self, lock: &'a File) {
        self.command.inherit_file(lock);
    }

    /// Runs `request`, which needs no file, and parses its reply.
    pub(crate) fn send_request<T: DeserializeOwned>(&self, request: &Request) -> Result<T> {
        let mut confinement = self.confinement.clone();
        confinement.deny_metadata_by_path();
        let output = self.run(request, confinement)?;
        self.parse_output(request, &output)?
            .map_err(|refusal| self.create_refusal_error(request, &refusal))
    }

    /// Runs `request` under `confinement`.
    pub(crate) fn run(&self, request: &Request, confinement: Confinement) -> Result<Output> {
        let mut command = self.command.clone();
        command.args(request.to_args());
        let is_write = matches!(request, Request::Apply(_) | Request::Recover { .. });
        let timeout =
            if is_write { self.limits.timeout } else { self.limits.timeout / READ_TIMEOUT_DIVISOR };
        let limits = Limits { timeout, ..self.limits };
        self.run_confined(confinement, |sandbox| command.run(sandbox, &limits))?.map_err(|cause| {
            match cause {
                sandbox::Error::Interrupted => Error::new_interrupted(),
                cause => self.create_failure_error(request, cause),
            }
        })
    }

    /// Starts a session under `confinement`, which must grant every path in its requests.
    pub(crate) fn start_session(&self, confinement: Confinement) -> Result<Session> {
        let mut command = self.command.clone();
        command.arg(SESSION);
        self.run_confined(confinement, |sandbox| command.start(sandbox, &self.limits))?.map_err(
            |cause| {
                Error::new(ErrorKind::Provider, format!("{} did not start: {cause}", self.name))
            },
        )
    }

    /// Calls `start` with `confinement`, or with the fallback that the system and the grant allow.
    fn run_confined<T>(
        &self,
        mut confinement: Confinement,
        start: impl Fn(&Confinement) -> Result<T, sandbox::Error>,
    ) -> Result<Result<T, sandbox::Error>> {
        loop {
            match start(&confinement) {
                Err(cause @ sandbox::Error::Unavailable { missing, .. }) => {
                    confinement.level(self.select_fallback(missing, &cause)?);
                    if missing == IsolationLevel::Subpaths {
                        confinement.deny_metadata_by_path();
                    }
                }
                result => return Ok(result),
            }
        }
    }

    fn select_fallback(
        &self,
        missing: IsolationLevel,
        cause: &sandbox::Error,
    ) -> Result<IsolationLevel> {
        let error =
            Error::new(ErrorKind::Refused, format!("cannot confine {}: {cause}", self.name));
        let Some(required_grant) = Grant::select_required_grant(missing) else { return Err(error) };
        let format_command =
            |id: &str| format!("run `providerctl provider grant {id} {required_grant}`");
        let (current_grant, action) = match &self.grant_source {
            GrantSource::BuiltIn => return Ok(required_grant.isolation_level()),
            GrantSource::Registered(id, grant) => (*grant, format_command(id)),
            GrantSource::Argument(grant) => (*grant, format!("pass `--grant {required_grant}`")),
        };
        if current_grant.isolation_level() <= required_grant.isolation_level() {
            return Ok(required_grant.isolation_level());
        }
        Err(error.hint(format!(
            "to let it access {} on this system, {action}",
            required_grant.describe_access()
        )))
    }

    /// Parses the reply or refusal in `output`.
    pub(crate) fn parse_output<T: DeserializeOwned>(
        &self,
        request: &Request,
        output: &Output,
    ) -> Result<Result<T, Refusal>> {
        if !output.status.success() {
            let stderr = format_excerpt(&String::from_utf8_lossy(&output.stderr));
            let stderr = if stderr.is_empty() { stderr } else { format!(": {stderr}") };
            return Err(self.create_failure_error(
                request,
                format!("it ended with {}{stderr}", output.status),
            ));
        }
        parse_reply(&output.stdout).map_err(|cause| {
            let cause = format_excerpt(&cause.to_string());
            self.create_failure_error(
                request,
                format!("its reply does not follow the protocol: {cause}"),
            )
        })
    }

    pub(crate) fn create_failure_error(&self, request: &Request, cause: impl Display) -> Error {
        let message = format!("{} failed in `{}`: {cause}", self.name, request.command());
        Error::new(ErrorKind::Provider, message)
    }

    pub(crate) fn create_refusal_error(&self, request: &Request, refusal: &Refusal) -> Error {
        let refusal = format_excerpt(&refusal.to_string());
        let message = format!("{} refused `{}`: {refusal}", self.name, request.command());
        Error::new(ErrorKind::Provider, message)
    }
}

/// Formats `text` as one line, truncated to [`MAX_EXCERPT_CHARS`] characters.
pub(crate) fn format_excerpt(text: &str) -> String {
    let mut line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if let Some((end, _)) = line.char_indices().nth(MAX_EXCERPT_CHARS) {
        line.replace_range(end.., "...");
    }
    line
}

/// Returns the real path of the interpreter of `path`, if the file is a script.
fn find_interpreter(path: &Path) -> Option<PathBuf> {
    Path::new(providerctl_fs::read_shebang(path).first()?).canonicalize().ok()
}
