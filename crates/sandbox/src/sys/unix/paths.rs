//! Lists the system paths that confined programs need.

use std::{fs, path::PathBuf};

use crate::Confinement;

/// The device that discards all writes.
pub const NULL_DEVICE: &str = "/dev/null";

/// The device that yields random bytes.
pub const RANDOM_DEVICE: &str = "/dev/urandom";

#[cfg(target_os = "macos")]
const LIBRARY_PATHS: [&str; 3] = ["/System/Library", "/usr/lib", "/usr/local/lib"];
#[cfg(not(target_os = "macos"))]
const LIBRARY_PATHS: [&str; 6] =
    ["/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/lib", "/etc/ld.so.cache"];

/// The dynamic loaders, which the kernel executes. The loaders of Nix and Guix have unpredictable
/// paths.
const LOADER_PATHS: [&str; 6] = [
    "/lib64/ld-linux-x86-64.so.2",
    "/lib/ld-linux-aarch64.so.1",
    "/lib/ld-musl-x86_64.so.1",
    "/lib/ld-musl-aarch64.so.1",
    "/nix/store",
    "/gnu/store",
];

/// The `PATH` of a confined program, after the directories of its own executable.
pub const PATH: [&str; 3] = ["/usr/local/bin", "/usr/bin", "/bin"];

/// System program directories. The rest of `/usr` is excluded, because containers store projects
/// there.
pub const PROGRAM_DIRS: &[&str] = &[
    "/bin",
    "/sbin",
    "/lib",
    "/usr/bin",
    "/usr/sbin",
    "/usr/lib",
    "/usr/lib64",
    "/usr/libexec",
    "/usr/share",
    "/usr/include",
    "/usr/local/bin",
    "/usr/local/lib",
    "/usr/local/libexec",
    "/usr/local/share",
    "/home/linuxbrew/.linuxbrew",
    #[cfg(target_os = "macos")]
    "/opt/homebrew",
    #[cfg(target_os = "macos")]
    "/usr/local/Cellar",
    #[cfg(target_os = "macos")]
    "/Library/Developer/CommandLineTools",
];

/// The paths and contents of the files that send a program's name lookups to the resolver of
/// [`Confinement::allow_hosts`].
pub const ISOLATED_RESOLVER_FILES: [(&str, &str); 2] = [
    ("/etc/hosts", "127.0.0.1 localhost\n"),
    ("/etc/resolv.conf", "nameserver 127.0.0.1\nsearch .\n"),
];

/// System information that runtimes read. The rest of `/etc` may contain credentials.
const INFO_PATHS: &[&str] = &[
    "/dev/random",
    RANDOM_DEVICE,
    "/dev/zero",
    "/etc/ca-certificates",
    "/etc/crypto-policies",
    "/etc/gai.conf",
    "/etc/gitconfig",
    "/etc/group",
    "/etc/host.conf",
    "/etc/hosts",
    "/etc/localtime",
    "/etc/mime.types",
    "/etc/nsswitch.conf",
    "/etc/os-release",
    "/etc/passwd",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/certs",
    "/etc/pki/tls/openssl.cnf",
    "/etc/resolv.conf",
    "/etc/services",
    "/etc/ssl/cert.pem",
    "/etc/ssl/certs",
    "/etc/ssl/openssl.cnf",
    "/proc/cpuinfo",
    "/proc/loadavg",
    "/proc/meminfo",
    "/proc/self",
    "/proc/stat",
    "/proc/uptime",
    "/proc/version",
    "/sys/devices/system/cpu",
    "/sys/fs/cgroup",
    "/sys/kernel/mm/transparent_hugepage",
    "/usr/local/etc/gitconfig",
];

/// Runtimes whose settings Debian stores in versioned directories of `/etc`.
const RUNTIME_NAMES: [&str; 3] = ["java", "python", "perl"];

/// Lists the paths from which runtimes read settings and system information.
pub fn list_info_paths() -> impl Iterator<Item = PathBuf> {
    let is_runtime_config = |entry: &fs::DirEntry| {
        RUNTIME_NAMES.iter().any(|name| entry.file_name().to_string_lossy().starts_with(name))
    };
    let settings = fs::read_dir("/etc").into_iter().flatten().flatten().filter(is_runtime_config);
    INFO_PATHS.iter().map(PathBuf::from).chain(settings.map(|entry| entry.path()))
}

impl Confinement {
    /// Grants the loader and the system libraries, which a dynamically linked program needs.
    pub fn allow_libraries(&mut self) -> &mut Self {
        self.readable.extend(LIBRARY_PATHS.map(PathBuf::from));
        self.executable.extend(LOADER_PATHS.map(PathBuf::from));
        self
    }
}
