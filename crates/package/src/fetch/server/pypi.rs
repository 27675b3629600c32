//! Converts between a [`DependencyTree`] and a requirements file, which uv resolves and installs.

use std::{
    collections::BTreeMap,
    fs,
    io::Read,
    path::{Path, PathBuf},
    process::Command,
};

use diagnostics::Diagnostic;
use providerctl_fs::durable;
use walkdir::WalkDir;

use super::{create_invalid_tree_error, installation::Programs};
use crate::{
    DependencyTree, PythonDistribution, ServerPackage,
    fetch::{FetchError, Versions, run_command, summarize_stderr},
};

/// The candidates for the oldest Python that a tree supports. The machine's own version is not
/// used, so that every machine resolves the same tree.
const PYTHON_VERSIONS: [&str; 6] = ["3.10", "3.11", "3.12", "3.13", "3.14", "3.15"];

pub(super) const PROGRAM_DIRECTORY: &str = "bin";
const INTERPRETER: &str = "bin/python";
const REQUIREMENTS_FILE: &str = "requirements.txt";

/// Maximum size in bytes of a displayed error, since the resolver's output can be very long.
const MAX_ERROR_LEN: usize = 600;

type Distributions = BTreeMap<String, PythonDistribution>;

pub(super) fn is_requirement(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.,[]<>=!~*+ ".contains(c);
    let text = convert_at_version(text);
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(is_allowed)
        && !text.contains(" -")
}

/// Rewrites the forms `NAME@VERSION` and `NAME@latest` of `uvx` as a standard requirement.
fn convert_at_version(text: &str) -> String {
    text.strip_suffix("@latest").unwrap_or(text).replacen('@', "==", 1)
}

/// Normalizes a package name as PEP 503 does.
pub(super) fn normalize_name(name: &str) -> String {
    let words: Vec<_> = name.split(['-', '_', '.']).filter(|word| !word.is_empty()).collect();
    words.join("-").to_ascii_lowercase()
}

pub(super) fn resolve_package(
    package: &ServerPackage,
    directory: &Path,
) -> Result<DependencyTree, FetchError> {
    compile_requirement(&package.requirement, package.get_name(), &[], directory)
}

pub(super) fn compare_versions(
    package: &ServerPackage,
    current: &str,
    directory: &Path,
) -> Result<Versions, FetchError> {
    let name = package.get_name();
    let find_version = |requirement| {
        let tree = compile_requirement(requirement, name, &["--no-deps"], directory);
        tree.map(|tree| tree.version.unwrap_or_default())
    };
    let allowed = find_version(&package.requirement)?;
    let newest = if package.requirement == name { allowed.clone() } else { find_version(name)? };
    Ok(Versions { current: current.to_owned(), allowed, newest })
}

/// Resolves `requirement` from the oldest Python for which the package `name` has one version.
fn compile_requirement(
    requirement: &str,
    name: &str,
    options: &[&str],
    directory: &Path,
) -> Result<DependencyTree, FetchError> {
    fs::write(directory.join(REQUIREMENTS_FILE), convert_at_version(requirement))?;
    let prefix = format!("{}==", normalize_name(name));
    let mut last_error = format!("the version of `{name}` depends on the platform");
    for python in PYTHON_VERSIONS {
        let mut uv = build_command(&["pip", "compile", REQUIREMENTS_FILE], directory);
        uv.args(["--universal", "--generate-hashes", "--no-header", "--no-annotate", "--no-build"]);
        uv.args(["--refresh-package", name, "--python-version", python]).args(options);
        match run_command(&mut uv)?.map(|text| parse_requirements(&text)) {
            Ok(pypi) => {
                check_distributions(&pypi)?;
                let versions =
                    Vec::from_iter(pypi.keys().filter_map(|key| key.strip_prefix(&prefix)));
                if let [version] = versions[..] {
                    let (version, python) = (Some(version.to_owned()), Some(python.to_owned()));
                    return Ok(DependencyTree { version, python, pypi, ..Default::default() });
                }
            }
            Err(stderr) if is_python_conflict(&stderr) => last_error = stderr,
            Err(stderr) => return Err(create_uv_error(&stderr)),
        }
    }
    Err(create_uv_error(&last_error))
}

/// Returns `true` if the failure in `stderr` may be limited to older versions of Python.
fn is_python_conflict(stderr: &str) -> bool {
    ["Python>", "Python >", "python_full_version"].iter().any(|text| stderr.contains(text))
}

/// Parses the output of `uv pip compile`. Its comments and options, such as an index, are dropped.
fn parse_requirements(text: &str) -> Distributions {
    let text = text.replace("\r\n", "\n").replace("\\\n", " ");
    let lines = text.lines().filter(|line| line.starts_with(|c: char| c.is_ascii_alphanumeric()));
    let parse_line = |line: &str| {
        let mut parts = line.split("--hash=").map(str::trim);
        let head = parts.next().unwrap_or_default();
        let (key, marker) = head.split_once(';').unwrap_or((head, ""));
        let marker = Some(marker.trim().to_owned()).filter(|marker| !marker.is_empty());
        let hashes = parts.map(str::to_owned).collect();
        (key.trim().to_owned(), PythonDistribution { marker, hashes })
    };
    lines.map(parse_line).collect()
}

/// Rejects entries that are not registry packages with hashes. A lockfile is untrusted input.
fn check_distributions(distributions: &Distributions) -> Result<(), FetchError> {
    let has_only = |text: &str, symbols: &str| {
        text.chars().all(|c| c.is_ascii_alphanumeric() || symbols.contains(c))
    };
    for (key, PythonDistribution { marker, hashes }) in distributions {
        let is_valid = is_requirement(key)
            && key.contains("==")
            && marker
                .iter()
                .all(|marker| has_only(marker, "_.'<>=!~*() -") && !marker.contains("--"))
            && !hashes.is_empty()
            && hashes.iter().all(|hash| has_only(hash, ":"));
        if !is_valid {
            // The rest of `key` may be a URL with a password.
            return Err(create_invalid_tree_error(key.split(' ').next().unwrap_or_default()));
        }
    }
    Ok(())
}

/// Installs `tree` in a virtual environment at `directory`, and returns the programs of `name`.
pub(super) fn install_tree(
    tree: &DependencyTree,
    name: &str,
    is_offline: bool,
    directory: &Path,
) -> Result<Programs, FetchError> {
    check_distributions(&tree.pypi)?;
    let python = tree.python.as_deref().filter(|version| PYTHON_VERSIONS.contains(version));
    let python = format!(">={}", python.ok_or_else(|| create_invalid_tree_error("python"))?);
    let package_key =
        format!("{}=={}", normalize_name(name), tree.version.as_deref().unwrap_or_default());
    if !tree.pypi.contains_key(&package_key) {
        return Err(create_invalid_tree_error("version"));
    }
    let format_line = |(key, PythonDistribution { marker, hashes }): (&String, &_)| {
        let marker = marker.as_ref().map(|marker| format!(" ; {marker}")).unwrap_or_default();
        format!("{key}{marker} --hash={}\n", hashes.join(" --hash="))
    };
    let run_uv = |args: &[&str]| {
        let mut uv = build_command(args, directory);
        uv.args(is_offline.then_some("--offline"));
        run_command(&mut uv)?.map(drop).map_err(|stderr| create_uv_error(&stderr))
    };
    fs::create_dir(directory)?;
    run_uv(&["venv", ".", "--no-project", "--allow-existing", "--python", &python])?;
    fs::write(
        directory.join(REQUIREMENTS_FILE),
        tree.pypi.iter().map(format_line).collect::<String>(),
    )?;
    // A confined server cannot write bytecode, and would compile its modules at each start.
    let options = ["--require-hashes", "--no-deps", "--no-build", "--compile-bytecode"];
    let install_args = ["pip", "install", "--python", INTERPRETER, "-r", REQUIREMENTS_FILE];
    run_uv(&[&install_args[..], &options].concat())?;
    list_programs(name, directory)
}

/// Lists the files that the package `name` has installed in `bin`.
fn list_programs(name: &str, directory: &Path) -> Result<Programs, FetchError> {
    let is_metadata = |path: &PathBuf| {
        let stem = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".dist-info"));
        let package = stem.and_then(|stem| Some(stem.rsplit_once('-')?.0));
        package.is_some_and(|package| normalize_name(package) == normalize_name(name))
    };
    // The metadata is in `lib/pythonX.Y/site-packages`.
    let entries = WalkDir::new(directory.join("lib")).min_depth(3).max_depth(3).into_iter();
    let metadata = entries.flatten().map(walkdir::DirEntry::into_path).find(is_metadata);
    let record =
        metadata.map(|path| durable::ignore_not_found(fs::read_to_string(path.join("RECORD"))));
    let record = record.transpose()?.flatten().unwrap_or_default();
    let names =
        record.lines().filter_map(|line| line.strip_prefix("../../../bin/")?.split(',').next());
    let mut programs = Programs::new();
    for name in names.filter(|name| !name.contains('/')) {
        let (path, mut head) = (Path::new(PROGRAM_DIRECTORY).join(name), Vec::new());
        fs::File::open(directory.join(&path))?.take(4096).read_to_end(&mut head)?;
        // With a long path, the `#!` line starts a shell, which a confined server may not do.
        let is_python =
            head.starts_with(b"#!") && String::from_utf8_lossy(&head).contains(INTERPRETER);
        let interpreter = is_python.then(|| PathBuf::from(INTERPRETER));
        programs.insert(name.to_owned(), interpreter.into_iter().chain([path]).collect());
    }
    Ok(programs)
}

fn build_command(args: &[&str], directory: &Path) -> Command {
    let mut uv = Command::new("uv");
    uv.args(args).args(["--quiet", "--color=never"]).current_dir(directory).env("UV_NO_WRAP", "1");
    uv
}

fn create_uv_error(stderr: &str) -> FetchError {
    let text = stderr.replace(['\n', '×', '├', '╰', '│', '─', '▶'], " ").replace("error:", "");
    let mut message = summarize_stderr([text.as_str()].into_iter());
    message.truncate(message.floor_char_boundary(MAX_ERROR_LEN));
    let needs_build =
        ["no usable wheels", "no binary distribution"].iter().any(|cause| text.contains(cause));
    FetchError::Unavailable(Diagnostic::error(message).hint(match needs_build {
        true => "that package must be built from source, which runs its code; to allow that, use `command = \"uvx\"` with `permissions`",
        false => "check the name and version; test access to the index with `uvx`",
    }))
}
