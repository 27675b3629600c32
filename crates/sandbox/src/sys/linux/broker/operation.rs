//! Performs a reported system call if the scopes permit it.

use std::os::fd::OwnedFd;

use libc::c_long;
use rustix::{
    fs::{self, AtFlags, FileType, Mode, OFlags, RenameFlags},
    io::Errno,
};

use super::{
    access::Access,
    request::{Entry, Request},
};

/// The flags with which opening a file is a write.
pub(super) const WRITE_FLAGS: OFlags =
    OFlags::WRONLY.union(OFlags::RDWR).union(OFlags::CREATE).union(OFlags::TRUNC);

/// The calls that open a file, each with the index of its flags.
pub(super) const OPEN_CALLS: &[(c_long, usize)] = &[
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 1),
    (libc::SYS_openat, 2),
];

/// The number of `renameat`, which `libc` does not define on every architecture.
const SYS_RENAMEAT: c_long = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

/// The calls that are always reported.
pub(super) const WRITE_CALLS: &[c_long] = &[
    #[cfg(target_arch = "x86_64")]
    libc::SYS_creat,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_mkdir,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_rmdir,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_unlink,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_rename,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_link,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_symlink,
    libc::SYS_mkdirat,
    libc::SYS_unlinkat,
    SYS_RENAMEAT,
    libc::SYS_renameat2,
    libc::SYS_linkat,
    libc::SYS_symlinkat,
];

/// The result of a successful call.
pub(super) enum Outcome {
    Done,
    Opened { file: OwnedFd, close_on_exec: bool },
}

/// The broker's response to a call.
pub(super) enum Response {
    Complete(Result<Outcome, Errno>),
    /// The call may open the FIFO `entry`, which blocks until a writer opens it too.
    OpenFifo {
        entry: Entry,
        flags: OFlags,
    },
}

/// Performs `request`. Returns `None` if its path is outside the scopes or protected, so that Landlock
/// decides.
pub(super) fn perform_call(request: &Request, access: &mut Access) -> Option<Response> {
    let resolve_entry = |directory, address| request.resolve_entry(directory, address);
    let result = match normalize_call(request.syscall_number, request.arguments) {
        (libc::SYS_openat, [directory, path, flags, mode, _]) => {
            let flags = OFlags::from_bits_retain(flags as u32);
            return open_file(
                request,
                access,
                resolve_entry(directory, path)?,
                flags,
                to_mode(mode),
            );
        }
        (libc::SYS_mkdirat, [directory, path, mode, ..]) => {
            let entry =
                resolve_entry(directory, path).filter(|entry| access.is_writable(&entry.path))?;
            request.copy_umask()?;
            fs::mkdirat(&entry.directory, &entry.name, to_mode(mode))
        }
        (libc::SYS_unlinkat, [directory, path, flags, ..]) => {
            let flags = AtFlags::from_bits_retain(flags as u32);
            let entry = resolve_entry(directory, path).filter(|entry| match flags {
                AtFlags::REMOVEDIR => access.is_writable(&entry.path),
                _ => access.is_replaceable(&entry.path),
            })?;
            fs::unlinkat(&entry.directory, &entry.name, flags)
                .inspect(|()| access.record_removal(&entry.path))
        }
        (libc::SYS_symlinkat, [target, directory, path, ..]) => {
            let entry = resolve_entry(directory, path)
                .filter(|entry| access.is_replaceable(&entry.path))?;
            fs::symlinkat(request.read_string(target)?, &entry.directory, &entry.name)
        }
        (libc::SYS_renameat2, [old_directory, old_path, new_directory, new_path, flags]) => {
            let (old, new) =
                (resolve_entry(old_directory, old_path)?, resolve_entry(new_directory, new_path)?);
            rename_entry(access, &old, &new, RenameFlags::from_bits_retain(flags as u32))?
        }
        (libc::SYS_linkat, [old_directory, old_path, new_directory, new_path, flags]) => {
            let (mut old, new) =
                (resolve_entry(old_directory, old_path)?, resolve_entry(new_directory, new_path)?);
            if AtFlags::from_bits_retain(flags as u32).contains(AtFlags::SYMLINK_FOLLOW) {
                old = request.follow_links(old)?;
            }
            if old.has_trailing_slash()
                || !access.is_writable(&old.path)
                || !access.is_replaceable(&new.path)
                || access.may_expose_file(&old.path)
            {
                return None;
            }
            fs::linkat(&old.directory, &old.name, &new.directory, &new.name, AtFlags::empty())
        }
        _ => return None,
    };
    Some(Response::Complete(result.map(|()| Outcome::Done)))
}

/// Translates a legacy call into its equivalent that takes directory descriptors and flags.
fn normalize_call(syscall_number: c_long, arguments: [u64; 6]) -> (c_long, [u64; 5]) {
    let [first, second, third, fourth, fifth, _] = arguments;
    #[cfg(target_arch = "x86_64")]
    {
        const CWD: u64 = libc::AT_FDCWD as u64;
        const CREATE: u64 = (libc::O_CREAT | libc::O_WRONLY | libc::O_TRUNC) as u64;
        const REMOVEDIR: u64 = libc::AT_REMOVEDIR as u64;
        match syscall_number {
            libc::SYS_open => return (libc::SYS_openat, [CWD, first, second, third, 0]),
            libc::SYS_creat => return (libc::SYS_openat, [CWD, first, CREATE, second, 0]),
            libc::SYS_mkdir => return (libc::SYS_mkdirat, [CWD, first, second, 0, 0]),
            libc::SYS_rmdir => return (libc::SYS_unlinkat, [CWD, first, REMOVEDIR, 0, 0]),
            libc::SYS_unlink => return (libc::SYS_unlinkat, [CWD, first, 0, 0, 0]),
            libc::SYS_rename => return (libc::SYS_renameat2, [CWD, first, CWD, second, 0]),
            libc::SYS_link => return (libc::SYS_linkat, [CWD, first, CWD, second, 0]),
            libc::SYS_symlink => return (libc::SYS_symlinkat, [first, CWD, second, 0, 0]),
            _ => {}
        }
    }
    match syscall_number {
        SYS_RENAMEAT => (libc::SYS_renameat2, [first, second, third, fourth, 0]),
        _ => (syscall_number, [first, second, third, fourth, fifth]),
    }
}

fn to_mode(argument: u64) -> Mode {
    Mode::from_raw_mode(argument as u32)
}

fn open_file(
    request: &Request,
    access: &mut Access,
    mut entry: Entry,
    flags: OFlags,
    mode: Mode,
) -> Option<Response> {
    if flags.contains(OFlags::TMPFILE) {
        // On this error, programs fall back to a named temporary file.
        return entry
            .path
            .starts_with(&access.root)
            .then_some(Response::Complete(Err(Errno::OPNOTSUPP)));
    }
    if !flags.contains(OFlags::NOFOLLOW) && !flags.contains(OFlags::CREATE | OFlags::EXCL) {
        entry = request.follow_links(entry)?;
    }
    let is_permitted = if flags.intersects(WRITE_FLAGS) {
        access.is_writable(&entry.path)
    } else {
        entry.path.starts_with(&access.root)
    };
    if flags.contains(OFlags::PATH) || entry.has_trailing_slash() || !is_permitted {
        return None;
    }
    let reads_hidden_file = !flags.contains(OFlags::WRONLY) && access.is_hidden(&entry.path);
    let mut flags = flags | OFlags::NOFOLLOW;
    let file_type = entry.get_file_type();
    match file_type {
        Some(FileType::Directory | FileType::Symlink) => return None,
        Some(_) if reads_hidden_file => return Some(Response::Complete(Err(Errno::ACCESS))),
        Some(FileType::RegularFile) => {}
        Some(FileType::Fifo) if !flags.intersects(WRITE_FLAGS) => {
            return Some(Response::OpenFifo { entry, flags });
        }
        // Opening a device could block the broker.
        Some(_) => return None,
        None if flags.contains(OFlags::CREATE) => {
            request.copy_umask()?;
            // The user may have created the hidden file since its type was read.
            flags.set(OFlags::EXCL, flags.contains(OFlags::EXCL) || access.is_hidden(&entry.path));
        }
        None if reads_hidden_file => return Some(Response::Complete(Err(Errno::NOENT))),
        None => {}
    }
    let result = open_entry(&entry, flags, mode);
    if result.is_ok() && file_type.is_none() && flags.contains(OFlags::CREATE) {
        access.record_creation(&entry.path);
    }
    Some(Response::Complete(result))
}

pub(super) fn open_entry(entry: &Entry, flags: OFlags, mode: Mode) -> Result<Outcome, Errno> {
    let file = fs::openat(&entry.directory, &entry.name, flags, mode)?;
    Ok(Outcome::Opened { file, close_on_exec: flags.contains(OFlags::CLOEXEC) })
}

fn rename_entry(
    access: &mut Access,
    old: &Entry,
    new: &Entry,
    flags: RenameFlags,
) -> Option<Result<(), Errno>> {
    if !access.is_replaceable(&old.path) || !access.is_replaceable(&new.path) {
        return None;
    }
    let is_exchange = flags.contains(RenameFlags::EXCHANGE);
    if access.may_expose_file(&old.path) || (is_exchange && access.may_expose_file(&new.path)) {
        return None;
    }
    let has_directory =
        [old, new].iter().any(|entry| entry.get_file_type() == Some(FileType::Directory));
    if has_directory && access.is_exempt(&old.path) != access.is_exempt(&new.path) {
        // The directory may contain protected names. On this error, programs copy it file by file.
        return Some(Err(Errno::XDEV));
    }
    let result = fs::renameat_with(&old.directory, &old.name, &new.directory, &new.name, flags);
    Some(result.inspect(|()| access.record_removal(&old.path)))
}
