//! Copies the owner, ACL, extended attributes and mode of a file to its replacement.

use std::{
    fs::{File, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt, fchown},
};

use rustix::{
    fs::{XattrFlags, fgetxattr, flistxattr, fremovexattr, fsetxattr},
    io::Errno,
};

/// The kernel's limit on the size of an attribute value, and of the list of names.
const MAX_ATTRIBUTE_BYTES: usize = 64 << 10;

const POSIX_ACL: &[u8] = b"system.posix_acl_access";

/// Attributes that apply to the old content only. The kernel also resets them on a write.
const CONTENT_ATTRIBUTES: [&[u8]; 3] = [b"security.capability", b"security.evm", b"security.ima"];

/// Copies the ACL of `source` to `destination` and sets the permission bits `mode`. Also copies the
/// owner, group and other extended attributes where this process may set them.
pub fn copy_metadata(source: &File, destination: &File, mode: u32) -> io::Result<()> {
    let metadata = source.metadata()?;
    let _ = fchown(destination, Some(metadata.uid()), Some(metadata.gid()))
        .or_else(|_| fchown(destination, None, Some(metadata.gid())));
    copy_attributes(source, destination)?;
    destination.set_permissions(Permissions::from_mode(mode))
}

fn copy_attributes(source: &File, destination: &File) -> io::Result<()> {
    let mut list = vec![0; MAX_ATTRIBUTE_BYTES];
    let list_length = match flistxattr(source, &mut list[..]) {
        Err(Errno::NOTSUP | Errno::NOSYS) => return Ok(()),
        length => length?,
    };
    // An ACL inherited from the directory would grant access that `source` does not.
    match fremovexattr(destination, POSIX_ACL) {
        Ok(()) | Err(Errno::NODATA | Errno::NOTSUP) => {}
        Err(error) => return Err(error.into()),
    }
    let names = list[..list_length].split(|&byte| byte == 0);
    let mut names: Vec<_> =
        names.filter(|name| !name.is_empty() && !CONTENT_ATTRIBUTES.contains(name)).collect();
    // An ACL may remove the write permission that setting the other attributes requires.
    names.sort_by_key(|name| is_acl(name));
    let mut value = vec![0; MAX_ATTRIBUTE_BYTES];
    for name in names {
        let result = fgetxattr(source, name, &mut value[..])
            .and_then(|length| fsetxattr(destination, name, &value[..length], XattrFlags::empty()));
        match result {
            Ok(()) | Err(Errno::NODATA) => {}
            Err(Errno::PERM | Errno::ACCESS | Errno::NOTSUP) if !is_acl(name) => {}
            Err(error) => {
                let name = String::from_utf8_lossy(name);
                return Err(io::Error::other(format!("cannot copy attribute `{name}`: {error}")));
            }
        }
    }
    Ok(())
}

/// Returns `true` if `name` is in the namespace of POSIX and NFSv4 ACLs.
fn is_acl(name: &[u8]) -> bool {
    name.starts_with(b"system.")
}
