//! Reads a reported system call's arguments, and resolves its paths as the caller would.

use std::{
    ffi::{CStr, OsStr, OsString},
    fs,
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::ffi::{OsStrExt, OsStringExt},
    },
    path::{Path, PathBuf},
};

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, openat, readlinkat, statat};

/// The kernel's limit on the symbolic links in one path.
const MAX_LINK_COUNT: usize = 40;

/// The directories that depend on the process, each with its equivalent in `/proc/PID`.
const PROCESS_DIRECTORIES: [(&str, &str); 3] =
    [("/proc/self/", ""), ("/proc/thread-self/", ""), ("/dev/fd/", "fd/")];

/// A system call that waits for the broker.
pub(super) struct Request {
    pub syscall_number: libc::c_long,
    pub arguments: [u64; 6],
    thread_id: libc::pid_t,
    /// The calling thread's directory in `/proc`.
    thread_directory: PathBuf,
}

/// A name in an open directory. The name need not exist.
pub(super) struct Entry {
    pub directory: OwnedFd,
    /// The last component of the path, with any trailing slashes.
    pub name: OsString,
    /// The real path of `directory`, joined with `name`.
    pub path: PathBuf,
}

impl Request {
    pub(super) fn new(notification: &libc::seccomp_notif) -> Self {
        Self {
            syscall_number: notification.data.nr.into(),
            arguments: notification.data.args,
            thread_id: notification.pid.cast_signed(),
            thread_directory: format!("/proc/{}", notification.pid).into(),
        }
    }

    /// Copies the C string at `address` from the caller's memory.
    pub(super) fn read_string(&self, address: u64) -> Option<OsString> {
        const MIN_PAGE_SIZE: usize = 4096;
        let mut buffer = [0; libc::PATH_MAX as usize];
        let to_iovec = |address: usize, iov_len| libc::iovec { iov_base: address as _, iov_len };
        let local = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        // The next page may be unmapped, and a partial read ends only between two ranges.
        let address = address as usize;
        let first_length = MIN_PAGE_SIZE - address % MIN_PAGE_SIZE;
        let remote = [
            to_iovec(address, first_length),
            to_iovec(address.checked_add(first_length)?, buffer.len() - first_length),
        ];
        // Only root can open `/proc/PID/mem` of a process that has disabled core dumps.
        // SAFETY: the kernel writes only to `local`, which describes `buffer`.
        let length =
            unsafe { libc::process_vm_readv(self.thread_id, &local, 1, remote.as_ptr(), 2, 0) };
        let text = CStr::from_bytes_until_nul(&buffer[..usize::try_from(length).ok()?]).ok()?;
        Some(OsStr::from_bytes(text.to_bytes()).to_owned())
    }

    /// Resolves the path at `address`, relative to the caller's descriptor `directory`.
    pub(super) fn resolve_entry(&self, directory: u64, address: u64) -> Option<Entry> {
        let path = self.read_string(address)?;
        if Path::new(&path).is_absolute() {
            return Entry::open(CWD, &self.translate_path(path));
        }
        let base = match directory as i32 {
            libc::AT_FDCWD => "cwd".to_owned(),
            descriptor => format!("fd/{descriptor}"),
        };
        Entry::open(open_directory(CWD, self.thread_directory.join(base).as_os_str())?, &path)
    }

    /// Follows `entry` while it is a symbolic link.
    pub(super) fn follow_links(&self, mut entry: Entry) -> Option<Entry> {
        for _ in 0..MAX_LINK_COUNT {
            let Ok(target) = readlinkat(&entry.directory, &entry.name, Vec::new()) else {
                return Some(entry);
            };
            let target = self.translate_path(OsString::from_vec(target.into_bytes()));
            let next_entry = Entry::open(&entry.directory, &target)?;
            // The text of a descriptor's link is not a path if its file is a pipe or was deleted.
            if entry.path.starts_with("/proc")
                && entry.get_identity(AtFlags::empty())?
                    != next_entry.get_identity(AtFlags::SYMLINK_NOFOLLOW)?
            {
                return None;
            }
            entry = next_entry;
        }
        None
    }

    /// Translates `path` so that it resolves in this process as it does in the caller.
    fn translate_path(&self, path: OsString) -> OsString {
        let translated_path = PROCESS_DIRECTORIES.iter().find_map(|(prefix, directory)| {
            let suffix = path.as_bytes().strip_prefix(prefix.as_bytes())?;
            let mut translated_path = self.thread_directory.join(directory).into_os_string();
            translated_path.push(OsStr::from_bytes(suffix));
            Some(translated_path)
        });
        translated_path.unwrap_or(path)
    }

    /// Sets this process's umask to the caller's.
    pub(super) fn copy_umask(&self) -> Option<()> {
        let status = fs::read(self.thread_directory.join("status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let mask = status.lines().find_map(|line| line.strip_prefix("Umask:"))?;
        rustix::process::umask(Mode::from_raw_mode(u32::from_str_radix(mask.trim(), 8).ok()?));
        Some(())
    }
}

impl Entry {
    fn open(base: impl AsFd, path: &OsStr) -> Option<Self> {
        let bytes = path.as_bytes();
        let end = bytes.iter().rposition(|byte| *byte != b'/')? + 1;
        let start =
            bytes[..end].iter().rposition(|byte| *byte == b'/').map_or(0, |index| index + 1);
        if matches!(&bytes[start..end], b"." | b"..") {
            return None;
        }
        let parent = if start == 0 { b"." } else { &bytes[..start] };
        let directory = open_directory(base, OsStr::from_bytes(parent))?;
        let real_directory =
            fs::read_link(format!("/proc/self/fd/{}", directory.as_raw_fd())).ok()?;
        let name = OsStr::from_bytes(&bytes[start..]).to_owned();
        Some(Self { directory, path: real_directory.join(&name), name })
    }

    /// Returns the device and inode number of the entry.
    fn get_identity(&self, flags: AtFlags) -> Option<impl PartialEq> {
        statat(&self.directory, &self.name, flags).ok().map(|stat| (stat.st_dev, stat.st_ino))
    }

    /// Returns `true` if `name` ends in a slash, which makes the kernel follow a symlink there.
    pub(super) fn has_trailing_slash(&self) -> bool {
        self.name.as_bytes().ends_with(b"/")
    }

    /// Returns the type of the entry, if it exists.
    pub(super) fn get_file_type(&self) -> Option<FileType> {
        let stat = statat(&self.directory, &self.name, AtFlags::SYMLINK_NOFOLLOW);
        Some(FileType::from_raw_mode(stat.ok()?.st_mode))
    }
}

fn open_directory(base: impl AsFd, path: &OsStr) -> Option<OwnedFd> {
    openat(base, path, OFlags::PATH | OFlags::DIRECTORY, Mode::empty()).ok()
}
