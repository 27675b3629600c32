//! Checks the contract of `Dir`, which every back end must meet.

use std::{ffi::OsStr, fs, io, path::Path};

use providerctl_fs::{Dir, DirLookup, FileLookup, FileType, Stat, create_symlink};
use tempfile::TempDir;

/// Creates `file`, `directory/child` and a symlink `link` to `directory`.
fn create_fixture() -> io::Result<(TempDir, Dir)> {
    let root = tempfile::tempdir()?;
    fs::write(root.path().join("file"), "content")?;
    fs::create_dir_all(root.path().join("directory/child"))?;
    create_symlink(Path::new("directory"), &root.path().join("link"))?;
    Dir::open(root.path()).map(|dir| (root, dir))
}

#[test]
fn lookups_follow_no_symlink() -> io::Result<()> {
    let (root, dir) = create_fixture()?;
    let root = root.path().canonicalize()?;
    let open_directory = |path| Dir::open_nofollow(&root.join(path));
    assert!(matches!(open_directory("directory/child")?, DirLookup::Directory(_)));
    assert!(matches!(open_directory("link/child")?, DirLookup::Symlink));
    assert!(matches!(open_directory("file/child")?, DirLookup::File));
    assert!(matches!(open_directory("absent")?, DirLookup::Missing));
    assert!(matches!(dir.lookup_file("link".as_ref())?, FileLookup::Other));
    assert!(matches!(dir.lookup_file("directory".as_ref())?, FileLookup::Directory));
    Ok(())
}

#[test]
fn stat_and_listing_agree_with_std() -> io::Result<()> {
    let (root, dir) = create_fixture()?;
    assert_eq!(dir.stat("file")?, Stat::from(&root.path().join("file").metadata()?));
    assert_eq!(dir.stat("link")?.file_type(), FileType::Directory);
    assert_eq!(dir.lstat("link")?.file_type(), FileType::Symlink);
    let names: Vec<_> = dir.list("directory")?.into_iter().map(|(name, _)| name).collect();
    assert_eq!(names, ["child"]);
    Ok(())
}

#[test]
fn rename_noreplace_keeps_an_existing_file() -> io::Result<()> {
    let (root, dir) = create_fixture()?;
    let source = OsStr::new("source");
    dir.create_file(source, 0o600)?;
    let result = dir.rename_noreplace("file".as_ref(), &dir, source);
    assert_eq!(result.map_err(|error| error.kind()), Err(io::ErrorKind::AlreadyExists));
    assert_eq!(fs::read_to_string(root.path().join("file"))?, "content");
    dir.rename_noreplace("absent".as_ref(), &dir, source)
}
