//! Runs the permitted install scripts of npm packages in a sandbox.

use std::{collections::BTreeSet, path::Path, time::Duration};

use diagnostics::{Error, ErrorKind, IoContext, Result, join_quoted};
use package::{Permission, Permissions};
use providerctl_fs::durable;
use sandbox::{Confinement, IsolationLevel, Limits, paths};
use workspace::Policy;

use crate::{
    Caller, McpServer,
    program::{ProgramSearch, list_install_dirs},
};

/// The limits of all scripts together, which may compile a native module.
const LIMITS: Limits = Limits {
    timeout: Duration::from_secs(20 * 60),
    max_stdout_bytes: 64 << 20,
    max_stderr_bytes: 64 << 20,
};

/// The variables that a script needs to download through a proxy.
const PROXY_VARIABLES: [&str; 6] =
    ["HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "https_proxy", "http_proxy", "no_proxy"];
const CERTIFICATE_VARIABLES: [&str; 2] = ["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"];

const MAX_ERROR_LINES: usize = 12;

/// Runs the install scripts of `packages` in the npm project `directory`. The scripts can use the
/// network and the system's programs, and write only in `directory` and in a temporary home
/// directory. Under a policy that restricts the network, they have network access only if `server`
/// can reach every host.
pub(crate) fn run_install_scripts(
    packages: &BTreeSet<String>,
    directory: &Path,
    server: &McpServer<'_>,
    caller: &Caller,
) -> Result<()> {
    let search = ProgramSearch { caller, path: caller.get_var("PATH"), dir: directory };
    let npm = search.resolve_program("npm".as_ref())?;
    let machine = &server.workspace.machine;
    let user_home = &machine.dirs.home;
    let user_home = user_home.canonicalize().path_context("find", user_home)?;
    let home = directory.with_file_name("home");
    durable::create_private_dir(&home)?;

    // Without Landlock or Seatbelt, the level `Paths` makes the start fail.
    let level = sandbox::probe_support().level.max(Some(IsolationLevel::Paths));
    let mut confinement = Confinement::new(level.unwrap_or(IsolationLevel::Paths));
    confinement.allow_libraries().allow_processes().write(paths::NULL_DEVICE);
    let is_offline = !can_reach_every_host(server) && Policy::load(machine)?.restricts_network();
    if !is_offline {
        confinement.allow_network();
    }
    for path in paths::list_info_paths() {
        confinement.read(path);
    }
    let runtimes = npm.executables.iter().flat_map(|path| list_install_dirs(path, &user_home));
    let programs = paths::PROGRAM_DIRS.iter().map(Into::into).chain(runtimes);
    for path in programs.chain(npm.executables.clone()).filter(|path| !user_home.starts_with(path))
    {
        confinement.execute(path);
    }
    for path in [directory, &home] {
        confinement.write(path).execute(path);
    }

    let mut command = sandbox::Command::new(&npm.executables[0]);
    command.args(["rebuild", "--loglevel=error", "--no-update-notifier", "--"]).args(packages);
    command.current_dir(directory).env("PATH", npm.build_search_path()?);
    // Newer versions of npm run no script without this setting, and older ones ignore it.
    command.env("npm_config_dangerously_allow_all_scripts", "true");
    command.env("HOME", &home).env("TMPDIR", &home);
    for name in PROXY_VARIABLES.into_iter().chain(CERTIFICATE_VARIABLES) {
        let Some(value) = caller.get_var(name) else { continue };
        command.env(name, value);
        if CERTIFICATE_VARIABLES.contains(&name) {
            confinement.read(value);
        }
    }
    let result = command.run(&confinement, &LIMITS);
    durable::remove_dir_all(&home)?;
    let cause = match result {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => {
            let stderr = String::from_utf8_lossy(&output.stderr);
            let lines: Vec<_> =
                stderr.lines().filter(|line| !line.contains("complete log")).collect();
            lines[lines.len().saturating_sub(MAX_ERROR_LINES)..].join("\n")
        }
        Err(error) => error.to_string(),
    };
    let message = format!("the install scripts of {} failed: {cause}", join_quoted(packages));
    let mut error = Error::new(ErrorKind::Io, message)
        .hint("the scripts can write only in the server's installation, and cannot read your home directory");
    if is_offline {
        error = error.hint(
            "a policy restricts the network of this server, so the scripts have no network access",
        );
    }
    Err(error)
}

fn can_reach_every_host(server: &McpServer<'_>) -> bool {
    let has_network = |permissions: &Permissions| permissions.contains(&Permission::NetworkAccess);
    server.hosts().is_none() && server.confinement().is_none_or(has_network)
}
