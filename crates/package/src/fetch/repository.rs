//! Keeps one bare partial clone for each remote, with the user's own git.
//!
//! Nothing is checked out, so no line-ending setting, attribute, filter or hook applies. The remote
//! is configured only for the commands that fetch, so no other command can reach the network.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Seek, Take, Write},
    mem,
    path::{Path, PathBuf},
    process::{ChildStdout, Command, Stdio},
    sync::Arc,
};

use diagnostics::{Diagnostic, lock};
use providerctl_fs::durable::ignore_not_found;

use super::{
    FetchError, FetchSession, cache::Cache, create_mismatch_error, create_spawn_error,
    refs::RemoteRefs, run_command, run_with_input, session::RemoteState, summarize_stderr,
    unpack::create_rejection_error,
};
use crate::tree::git_index::remove_repository_variables;

const GIT_SETTINGS: &[&str] = &[
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=120",
    "core.hooksPath=/dev/null",
    "protocol.ext.allow=never",
    "gc.auto=0",
    "maintenance.auto=false",
    "fetch.unpackLimit=1",
    "fetch.writeCommitGraph=false",
    "core.bigFileThreshold=8m",
];

const REMOTE_NAME: &str = "providerctl";
const PROMISOR_SETTINGS: [&str; 2] =
    ["remote.providerctl.promisor=true", "remote.providerctl.partialclonefilter=blob:none"];

/// The ref of the last fetched commit, which lets the server omit the objects that the clone has.
const FETCHED_REF: &str = "refs/fetched";

/// Number of files in `objects/pack`, about eight per update, at which a clone is replaced.
const MAX_PACK_FILE_COUNT: usize = 800;

/// Number of commits that are searched for the origin of installed files.
const MAX_HISTORY_DEPTH: usize = 2000;

const SHA1_HEX_LEN: usize = 40;
const SHA256_HEX_LEN: usize = 64;

/// The result of a git command: its output, or its error message.
type GitResult = Result<String, String>;

/// The objects that a fetch transfers. Each variant is the fallback for the previous variant.
#[derive(Clone, Copy, PartialEq)]
enum Extent {
    /// One commit and its trees. A server without filters also sends the blobs.
    Trees,
    /// One commit with its blobs, for a server that does not send blobs by id.
    Commit,
    /// All branches and tags, for a server without shallow fetches or fetches by commit id.
    History,
}

/// A remote, and its clone in the cache.
#[derive(Clone)]
pub(super) struct Repository {
    url: String,
    git_directory: PathBuf,
    cache: Cache,
    session: FetchSession,
    state: Arc<RemoteState>,
}

impl Repository {
    pub(super) fn new(url: &str, cache: &Cache, session: &FetchSession) -> Self {
        let git_directory = cache.get_clone_path(url).join("repository");
        let (cache, state) = (cache.clone(), session.get_remote(url));
        Self { url: url.to_owned(), git_directory, cache, session: session.clone(), state }
    }

    pub(super) fn exists(&self) -> bool {
        self.git_directory.exists()
    }

    /// Returns the commit of `rev` on the remote. If `is_likely_cached` is set or the clone exists,
    /// tries to resolve `rev` without a fetch first.
    pub(super) fn resolve_latest_revision(
        &self,
        rev: &str,
        is_likely_cached: bool,
    ) -> Result<String, FetchError> {
        let mut commits = lock(&self.state.commits);
        if let Some(commit) = commits.get(rev) {
            return Ok(commit.clone());
        }
        let resolved_commit = match is_likely_cached || self.exists() {
            false => None,
            true if is_full_commit_id(rev) => self.resolve_commit(rev)?,
            true => self.list_refs(Some(rev))?.find_commit(rev).map(str::to_owned),
        };
        let commit = match resolved_commit {
            Some(commit) => commit,
            None => {
                let _lock = self.lock_clone()?;
                self.fetch_commit(rev, Extent::Trees)?
                    .ok_or_else(|| create_unavailable_error(&format!("`{rev}` is not a commit")))?
            }
        };
        commits.insert(rev.to_owned(), commit.clone());
        Ok(commit)
    }

    /// Returns the `ls-tree` output for `commit`. Fetches an absent commit, unless `fetched_rev` is
    /// `None`.
    pub(super) fn list_tree(
        &self,
        commit: &str,
        fetched_rev: Option<&str>,
        max_len: u64,
    ) -> Result<Option<Vec<u8>>, FetchError> {
        let _lock = self.lock_clone()?;
        let run_ls_tree = || {
            let mut git = self.build_command();
            git.args(["ls-tree", "-r", "-t", "-z", &format!("{commit}^{{commit}}")]);
            stream_output(git.stdin(Stdio::null()), |output| {
                let mut listing = Vec::new();
                if output.take(max_len).read_to_end(&mut listing)? as u64 == max_len {
                    let message = format!("its list of files is over the limit of {max_len} bytes");
                    return Err(create_rejection_error(message));
                }
                Ok(Some(listing))
            })
        };
        let listing = if self.exists() { run_ls_tree()? } else { None };
        let (None, Some(rev)) = (&listing, fetched_rev) else { return Ok(listing) };
        self.fetch_commit(commit, Extent::Trees)?
            .ok_or_else(|| create_missing_commit_error(commit, rev))?;
        run_ls_tree()?.map(Some).ok_or_else(create_unreadable_error)
    }

    /// Calls `write` with the index and content of each of `ids`, which are blobs of `commit`.
    ///
    /// Fetches absent blobs. Returns `false` if a blob is absent and `fetched_rev` is `None`.
    pub(super) fn read_blobs(
        &self,
        ids: &[&str],
        commit: &str,
        fetched_rev: Option<&str>,
        mut write: impl FnMut(usize, &mut Take<&mut dyn BufRead>) -> Result<(), FetchError>,
    ) -> Result<bool, FetchError> {
        let clone_ids = || ids.iter().map(|id| (*id).to_owned());
        lock(&self.state.pending_ids).extend(clone_ids());
        let _lock = self.lock_clone()?;
        if fetched_rev.is_some() {
            let mut pending_ids = mem::take(&mut *lock(&self.state.pending_ids));
            pending_ids.extend(clone_ids());
            self.fetch_absent_blobs(&pending_ids)?;
        }
        let is_complete = self.stream_blobs(ids, &mut write)?;
        let (false, Some(rev)) = (is_complete, fetched_rev) else { return Ok(is_complete) };
        self.fetch_commit(commit, Extent::Commit)?
            .ok_or_else(|| create_missing_commit_error(commit, rev))?;
        self.stream_blobs(ids, &mut write)?.then_some(true).ok_or_else(create_unreadable_error)
    }

    /// Returns the raw log of `commit` and its first parents, oldest first, from a temporary clone.
    pub(super) fn read_log(&self, commit: &str) -> Result<String, FetchError> {
        let temp_dir = self.cache.create_temp_dir()?;
        let clone = Self { git_directory: temp_dir.path().join("history"), ..self.clone() };
        clone.init_clone(commit.len() == SHA256_HEX_LEN)?;
        let mut fetch = clone.build_fetch_command(&PROMISOR_SETTINGS);
        fetch.arg(format!("--depth={MAX_HISTORY_DEPTH}"));
        fetch.args(["--filter=blob:none", REMOTE_NAME, &format!("+{commit}:{FETCHED_REF}")]);
        if run_command(&mut fetch)?.is_err() {
            clone
                .run_fetch(commit, Extent::History)?
                .map_err(|stderr| create_unavailable_error(&stderr))?;
        }
        let mut log = clone.build_command();
        log.args([
            "log",
            "--reverse",
            "--first-parent",
            "-m",
            "--root",
            "--raw",
            "-z",
            "--no-abbrev",
        ]);
        log.args([
            "--no-renames",
            "--no-show-signature",
            "--no-color",
            "--format=%H",
            commit,
            "--",
        ]);
        run_command(&mut log)?.map_err(create_rejection_error)
    }

    /// Excludes other threads and processes from the clone until the file is dropped.
    fn lock_clone(&self) -> io::Result<File> {
        fs::create_dir_all(self.git_directory.parent().unwrap_or(&self.git_directory))?;
        let file = File::create(self.git_directory.with_file_name("lock"))?;
        file.lock().map(|()| file)
    }

    fn build_command(&self) -> Command {
        self.build_command_with(Command::new("git"))
    }

    /// Builds a command that contacts the remote, with the user's settings for the project.
    fn build_remote_command(&self) -> Command {
        let mut git = Command::new("git");
        for setting in self.session.get_include_settings() {
            git.arg("-c").arg(setting);
        }
        git.arg("-c").arg(format!("remote.{REMOTE_NAME}.url={}", self.url));
        self.build_command_with(git)
    }

    fn build_command_with(&self, mut git: Command) -> Command {
        remove_repository_variables(&mut git);
        git.args(GIT_SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        git.arg("--no-replace-objects").arg("--git-dir").arg(&self.git_directory);
        git
    }

    fn build_fetch_command(&self, settings: &[&str]) -> Command {
        let mut git = self.build_remote_command();
        git.args(settings.iter().flat_map(|setting| ["-c", setting]));
        git.args(["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"]);
        git
    }

    /// Lists the remote's branches and tags, and `rev` if it is another ref, such as `HEAD`.
    pub(super) fn list_refs(&self, rev: Option<&str>) -> Result<Arc<RemoteRefs>, FetchError> {
        let other_ref = rev.filter(|rev| *rev == "HEAD" || rev.starts_with("refs/"));
        // A commit is compared with the default branch.
        let other_ref = other_ref.or(rev.filter(|rev| is_commit_id(rev)).map(|_| "HEAD"));
        let (mut listings, key) = (lock(&self.state.refs), other_ref.map(str::to_owned));
        if let Some(refs) = listings.get(&key) {
            return Ok(refs.clone());
        }
        let mut git = self.build_remote_command();
        git.arg("ls-remote");
        match other_ref {
            Some(name) => git.args([
                REMOTE_NAME,
                name,
                &format!("{name}^{{}}"),
                "refs/heads/*",
                "refs/tags/*",
            ]),
            // These options make the server omit other refs, such as those of pull requests.
            None => git.args(["--heads", "--tags", REMOTE_NAME]),
        };
        let listing = run_command(&mut git)?.map_err(|stderr| create_unavailable_error(&stderr))?;
        Ok(listings.entry(key).or_insert(Arc::new(RemoteRefs::parse(&listing))).clone())
    }

    fn resolve_commit(&self, name: &str) -> Result<Option<String>, FetchError> {
        let mut git = self.build_command();
        git.args(["rev-parse", "--quiet", "--verify", &format!("{name}^{{commit}}")]);
        stream_output(git.stdin(Stdio::null()), |output| {
            Ok(Some(io::read_to_string(output)?.trim().to_owned()))
        })
    }

    /// Fetches `rev` with at least `extent`, and returns its commit if it resolves to a commit.
    ///
    /// If the fetch fails in the existing clone, as after a killed fetch, a new clone replaces the
    /// existing clone.
    fn fetch_commit(&self, rev: &str, mut extent: Extent) -> Result<Option<String>, FetchError> {
        let packs = fs::read_dir(self.git_directory.join("objects/pack"));
        if extent == Extent::Trees
            && packs.is_ok_and(|packs| packs.count() < MAX_PACK_FILE_COUNT)
            && self.run_fetch(rev, extent)?.is_ok()
            && let Some(commit) = self.resolve_commit(FETCHED_REF)?
        {
            return Ok(Some(commit));
        }
        let mut is_sha256 = rev.len() == SHA256_HEX_LEN && is_commit_id(rev);
        let (temp_dir, clone) = loop {
            let temp_dir = self.cache.create_temp_dir()?;
            let clone = Self { git_directory: temp_dir.path().join("new"), ..self.clone() };
            clone.init_clone(is_sha256)?;
            let Err(stderr) = clone.run_fetch(rev, extent)? else { break (temp_dir, clone) };
            match extent {
                _ if !is_sha256 && stderr.contains("sha256") => is_sha256 = true,
                Extent::Trees if stderr.contains("filter") => extent = Extent::Commit,
                Extent::Trees | Extent::Commit
                    if is_commit_id(rev) || stderr.contains("shallow") =>
                {
                    extent = Extent::History;
                }
                _ => return Err(create_unavailable_error(&stderr)),
            }
        };
        let is_by_id = extent == Extent::History && is_commit_id(rev);
        let commit = clone.resolve_commit(if is_by_id { rev } else { FETCHED_REF })?;
        if commit.is_some() {
            ignore_not_found(fs::rename(&self.git_directory, temp_dir.path().join("old")))?;
            fs::rename(&clone.git_directory, &self.git_directory)?;
        }
        Ok(commit)
    }

    fn init_clone(&self, is_sha256: bool) -> Result<(), FetchError> {
        let mut git = self.build_command();
        // The variable overrides `init.defaultObjectFormat`, and an old git ignores it.
        git.env("GIT_DEFAULT_HASH", if is_sha256 { "sha256" } else { "sha1" });
        git.args(["init", "--quiet", "--bare", "--template="]);
        run_command(&mut git)?.map(drop).map_err(create_rejection_error)
    }

    fn run_fetch(&self, rev: &str, extent: Extent) -> Result<GitResult, FetchError> {
        let (settings, options): (&[_], &[_]) = match extent {
            Extent::Trees => (&PROMISOR_SETTINGS, &["--depth=1", "--filter=blob:none"]),
            Extent::Commit => (&[], &["--depth=1"]),
            Extent::History => (&[], &[]),
        };
        let mut git = self.build_fetch_command(settings);
        git.args(options).arg(REMOTE_NAME);
        if extent == Extent::History && is_commit_id(rev) {
            git.args(["+refs/heads/*:refs/all/heads/*", "+refs/tags/*:refs/all/tags/*"]);
        } else {
            git.arg(format!("+{rev}:{FETCHED_REF}"));
        }
        run_command(&mut git)
    }

    /// Fetches those of `ids` that the clone lacks. The caller detects a failure when it reads them.
    fn fetch_absent_blobs(&self, ids: &BTreeSet<String>) -> Result<(), FetchError> {
        let mut batch_check = self.build_command();
        batch_check.args(["cat-file", "--batch-check", "--buffer"]);
        batch_check.stdin(self.write_ids(ids.iter().map(String::as_str))?);
        let report =
            stream_output(&mut batch_check, |output| Ok(Some(io::read_to_string(output)?)))?;
        let report = report.unwrap_or_default();
        let absent_ids: Vec<_> =
            report.lines().filter_map(|line| line.strip_suffix(" missing")).collect();
        if !absent_ids.is_empty() {
            // A negotiation would report to the server that the clone has every blob of its commit.
            let settings = [&PROMISOR_SETTINGS[..], &["fetch.negotiationAlgorithm=noop"]].concat();
            let mut fetch = self.build_fetch_command(&settings);
            fetch.args(["--no-write-fetch-head", "--filter=blob:none", "--stdin", REMOTE_NAME]);
            _ = run_with_input(&mut fetch, self.write_ids(absent_ids.into_iter())?.into())?;
        }
        Ok(())
    }

    /// Passes the blob of each of `ids` to `write`. Returns `false` if a blob is absent or corrupt.
    fn stream_blobs(
        &self,
        ids: &[&str],
        write: &mut impl FnMut(usize, &mut Take<&mut dyn BufRead>) -> Result<(), FetchError>,
    ) -> Result<bool, FetchError> {
        let mut git = self.build_command();
        git.args(["cat-file", "--batch", "--buffer"]).stdin(self.write_ids(ids.iter().copied())?);
        let stream_result = stream_output(&mut git, |output| {
            for (index, id) in ids.iter().enumerate() {
                let mut header = String::new();
                output.read_line(&mut header)?;
                let len = header.strip_prefix(id).and_then(|rest| rest.strip_prefix(" blob "));
                let Some(len) = len.and_then(|len| len.trim_end().parse().ok()) else {
                    return Ok(None);
                };
                write(index, &mut Read::take(&mut *output as &mut dyn BufRead, len))?;
                output.skip_until(b'\n')?;
            }
            Ok(Some(()))
        });
        Ok(stream_result?.is_some())
    }

    /// Writes `ids` to an unnamed file for git's input, since two pipes could deadlock.
    fn write_ids<'b>(&self, ids: impl Iterator<Item = &'b str>) -> io::Result<File> {
        let mut file = tempfile::tempfile_in(self.git_directory.parent().unwrap_or(Path::new("")))?;
        file.write_all(ids.flat_map(|id| [id, "\n"]).collect::<String>().as_bytes())?;
        file.rewind().map(|()| file)
    }
}

/// Passes the output of a local `command` to `read`. Returns `None` if `command` fails or `read`
/// returns `None`.
fn stream_output<T>(
    command: &mut Command,
    read: impl FnOnce(&mut BufReader<ChildStdout>) -> Result<Option<T>, FetchError>,
) -> Result<Option<T>, FetchError> {
    let spawn_result = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
    let mut child = spawn_result.map_err(|error| create_spawn_error(command, &error))?;
    let stdout =
        child.stdout.take().ok_or_else(|| io::Error::other("the stdout of git is not piped"))?;
    let result = read(&mut BufReader::with_capacity(1 << 16, stdout));
    if !matches!(result, Ok(Some(_))) {
        child.kill()?;
    }
    let status = child.wait()?;
    Ok(result?.filter(|_| status.success()))
}

pub(super) fn is_commit_id(text: &str) -> bool {
    (4..=SHA256_HEX_LEN).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub(super) fn is_full_commit_id(text: &str) -> bool {
    matches!(text.len(), SHA1_HEX_LEN | SHA256_HEX_LEN) && is_commit_id(text)
}

fn create_missing_commit_error(commit: &str, rev: &str) -> FetchError {
    create_mismatch_error(format!(
        "the locked commit {commit} no longer exists: `{rev}` was moved or rewritten"
    ))
}

fn create_unreadable_error() -> FetchError {
    create_rejection_error("git cannot read the commit".into())
}

fn create_unavailable_error(stderr: &str) -> FetchError {
    let mut lines = stderr.lines().map(|line| line.trim().trim_start_matches("fatal: "));
    let fix_command = lines
        .clone()
        .find(|line| line.starts_with("git config") && line.contains("safe.directory"));
    FetchError::Unavailable(match fix_command {
        Some(fix_command) => Diagnostic::error(lines.next().unwrap_or_default())
            .hint(format!("if you trust the repository's owner, run `{fix_command}`")),
        None => Diagnostic::error(summarize_stderr(lines)).hint(
            "check the address and `rev`; test access to the repository with `git ls-remote URL`",
        ),
    })
}
