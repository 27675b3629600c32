//! Verifies and registers a provider's executable. The executable is copied, and the copy is
//! verified before it runs, so that later changes to the original have no effect.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use diagnostics::{Error, ErrorKind, IoContext, Result};
use harness::Layout;
use package::Name;
use protocol::{Digest, Platform, ProviderInfo, RelPath, Request, bundle, delta, release::Release};
use providerctl_fs::durable;
use tempfile::TempDir;
use workspace::{Dirs, Machine};

use crate::{
    process::{
        command::{ProviderCommand, format_excerpt},
        grant::{BUILT_IN_ID, Grant},
    },
    registry::{
        FORMAT_VERSION, RegisteredProvider, layouts,
        release::{self, Rollback},
    },
};

/// A private copy of an executable that has not been run.
pub struct UnverifiedProvider {
    /// The digest of the copy.
    pub digest: Digest,
    /// The size of the copy in bytes.
    pub size: u64,
    pub(crate) original_path: PathBuf,
    dir: TempDir,
}

/// The method of verifying an [`UnverifiedProvider`].
pub enum Verification {
    /// A digest that the user has pinned.
    Digest(Digest),
    /// A release manifest signed by a key that the user trusts.
    Release(Box<Release>, Rollback),
}

/// Options for running a provider.
pub struct RunOptions {
    /// The minimum confinement that the provider may run under.
    pub grant: Grant,
    /// The timeout of an apply.
    pub timeout: Duration,
    /// Names of the provider's state files in a target's root, besides those derived from its id.
    pub state_files: Vec<String>,
}

impl UnverifiedProvider {
    /// Copies the file at `path`.
    pub fn from_file(dirs: &Dirs, path: &Path) -> Result<Self> {
        if !fs::metadata(path).path_context("read", path)?.is_file() {
            let message = format!("`{}` is not a file", path.display());
            return Err(
                Error::new(ErrorKind::Invalid, message).hint("name the provider's executable")
            );
        }
        let root = dirs.providers_dir();
        durable::create_private_dir(&root)?;
        let dir = TempDir::new_in(&root).path_context("write in", &root)?;
        let copy = dir.path().join("provider");
        let write_copy = || {
            let mut file = providerctl_fs::create_new_file(&copy, 0o500)?;
            io::copy(&mut File::open(path)?, &mut file)?;
            file.sync_data()?;
            Digest::from_reader(File::open(&copy)?)
        };
        let (digest, size) = write_copy().path_context("copy", path)?;
        Ok(Self { digest, size, original_path: path.to_owned(), dir })
    }

    /// Verifies the copy, queries its identity, and registers it. `layout` describes its harness,
    /// if the harness is neither built in nor described by the provider.
    pub fn register(
        self,
        machine: &Machine,
        verification: &Verification,
        options: &RunOptions,
        layout: Option<Layout>,
    ) -> Result<RegisteredProvider> {
        let dirs = &machine.dirs;
        let signer = match verification {
            Verification::Digest(digest) => self.check_digest(*digest).map(|()| None)?,
            Verification::Release(release, rollback) => {
                Some(release::verify_release(machine, release, &self, *rollback)?)
            }
        };
        let program = self.build_command(options);
        let provider = RegisteredProvider { signer, ..self.identify(&program, options)? };
        let layout = choose_layout(dirs, &program, &provider, layout)?;
        if let Verification::Release(release, _) = verification {
            release::record_release(dirs, release, &provider)?;
        }
        layout.iter().try_for_each(|layout| layouts::save(dirs, layout))?;
        options.grant.save(dirs, provider.id.as_str())?;
        provider.save(dirs, &self.executable_path())?;
        Ok(provider)
    }

    fn executable_path(&self) -> PathBuf {
        self.dir.path().join("provider")
    }

    pub(crate) fn build_command(&self, options: &RunOptions) -> ProviderCommand<'static> {
        ProviderCommand::new_unregistered(
            self.original_path.display(),
            &self.executable_path(),
            options.timeout,
            options.grant,
        )
    }

    fn check_digest(&self, pinned_digest: Digest) -> Result<()> {
        if pinned_digest == self.digest {
            return Ok(());
        }
        let message = format!(
            "`{}` has the digest {}, not {pinned_digest}",
            self.original_path.display(),
            self.digest
        );
        Err(Error::new(ErrorKind::Refused, message)
            .hint("it was not run; download it again from its publisher"))
    }

    /// Runs `provider-info`, and checks that the response is compatible with this host.
    pub(crate) fn identify(
        &self,
        program: &ProviderCommand<'_>,
        options: &RunOptions,
    ) -> Result<RegisteredProvider> {
        let info: ProviderInfo = program.send_request(&Request::Info)?;
        let create_invalid_error =
            |cause: String| program.create_failure_error(&Request::Info, format_excerpt(&cause));
        info.check().map_err(|cause| create_invalid_error(cause.to_string()))?;
        let Platform { os, arch } = Platform::CURRENT;
        if !info.supported_os.contains(&os) || !info.supported_arch.contains(&arch) {
            return Err(create_invalid_error(format!("it does not support {}", Platform::CURRENT)));
        }
        if !info.profiles().all(|profile| {
            profile.accepts_format(bundle::FORMAT) || profile.accepts_format(delta::FORMAT)
        }) {
            return Err(create_invalid_error(format!(
                "it accepts neither `{}` nor `{}`",
                bundle::FORMAT,
                delta::FORMAT
            )));
        }
        let is_in_git = |path: &&RelPath| path.as_str().split('/').any(|part| part == ".git");
        if let Some(path) =
            info.profiles().flat_map(|profile| &profile.native_namespaces).find(is_in_git)
        {
            return Err(create_invalid_error(format!(
                "it declares `{path}`, which belongs to git"
            )));
        }
        if info.provider_id == BUILT_IN_ID {
            return Err(create_invalid_error(format!("the id `{BUILT_IN_ID}` is reserved")));
        }
        let parse_name =
            |text: &str| Name::new(text).map_err(|cause| create_invalid_error(cause.to_string()));
        Ok(RegisteredProvider {
            version: FORMAT_VERSION,
            id: parse_name(&info.provider_id)?,
            harness: parse_name(&info.harness_id)?,
            digest: self.digest,
            signer: None,
            timeout_seconds: options.timeout.as_secs(),
            state_files: options.state_files.clone(),
            info,
        })
    }
}

/// Selects the layout to register with `provider`, unless its harness already has a layout.
fn choose_layout(
    dirs: &Dirs,
    program: &ProviderCommand<'_>,
    provider: &RegisteredProvider,
    explicit_layout: Option<Layout>,
) -> Result<Option<Layout>> {
    let create_invalid_error = |message: String| Error::new(ErrorKind::Invalid, message);
    let harness = &provider.harness;
    let is_builtin = harness::get_builtin_layout(harness.as_str()).is_some();
    let layout = match explicit_layout {
        Some(_) if is_builtin => {
            return Err(create_invalid_error(format!("the layout of `{harness}` is built in"))
                .hint("omit `--layout`"));
        }
        Some(layout) => layout,
        None if is_builtin => return Ok(None),
        None if provider.info.projection_profile.accepts_format(delta::FORMAT) => {
            query_layout(program)?
        }
        None if layouts::find_layout(dirs, harness)?.is_some() => return Ok(None),
        None => {
            let message = format!("no layout is known for the harness `{harness}`");
            return Err(create_invalid_error(message)
                .hint("describe it in JSON, and pass the file with `--layout FILE`"));
        }
    };
    if layout.id != *harness {
        return Err(create_invalid_error(format!(
            "the layout is for `{}`, and the provider for `{harness}`",
            layout.id
        )));
    }
    Ok(Some(layout))
}

pub(crate) fn query_layout(program: &ProviderCommand<'_>) -> Result<Layout> {
    let add_hint = |error: Error| {
        error.hint("describe the harness in JSON, and pass the file with `--layout FILE`")
    };
    let layout: Layout = program.send_request(&Request::Layout).map_err(add_hint)?;
    layout.validate().map_err(|cause| {
        add_hint(program.create_failure_error(&Request::Layout, format_excerpt(&cause.to_string())))
    })?;
    Ok(layout)
}
