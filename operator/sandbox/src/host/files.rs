//! File operations that make parent directories and name the path when they fail.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::host::error::{At, Result};
use crate::host::process::Run;

pub fn make_dir(path: impl AsRef<Path>) -> Result {
    fs::create_dir_all(&path).at(path)
}

fn make_parent(path: &Path) -> Result {
    path.parent().map_or(Ok(()), make_dir)
}

pub fn read(path: impl AsRef<Path>) -> Result<String> {
    fs::read_to_string(&path).at(path)
}

pub fn write(path: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Result {
    make_parent(path.as_ref())?;
    fs::write(&path, contents).at(path)
}

pub fn append_to(path: &Path) -> Result<File> {
    make_parent(path)?;
    File::options().create(true).append(true).open(path).at(path)
}

/// Copies a file and renames the copy to `to`. Unlike writing to `to`, this works while `to` is
/// being executed.
pub fn copy(from: impl AsRef<Path>, to: &Path) -> Result {
    make_parent(to)?;
    let partial = to.with_added_extension(std::process::id().to_string());
    fs::copy(&from, &partial).at(from)?;
    fs::rename(partial, to).at(to)
}

pub fn symlink(target: impl AsRef<Path>, link: &Path) -> Result {
    make_parent(link)?;
    remove(link)?;
    std::os::unix::fs::symlink(target, link).at(link)
}

/// Removes a file or a tree, if there is one.
pub fn remove(path: &Path) -> Result {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path).at(path),
        Ok(_) => fs::remove_file(path).at(path),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error).at(path),
    }
}

/// Lists a directory's entries, sorted. The list is empty if the directory cannot be read.
pub fn entries(dir: &Path) -> Vec<PathBuf> {
    let found = fs::read_dir(dir).into_iter().flatten().flatten();
    let mut paths: Vec<_> = found.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Lists a directory's subdirectories, sorted. Symlinks to directories are left out.
pub fn subdirectories(dir: &Path) -> Vec<PathBuf> {
    let found = fs::read_dir(dir).into_iter().flatten().flatten();
    let is_dir = |entry: &fs::DirEntry| entry.file_type().is_ok_and(|kind| kind.is_dir());
    let mut paths: Vec<_> = found.filter(is_dir).map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Returns a file's SHA-256 in hex. It calls openssl, because images are large and this crate is
/// compiled without optimisation.
pub fn sha256(path: &Path) -> Result<String> {
    let line = Command::new("openssl").args(["dgst", "-sha256", "-r"]).arg(path).run()?;
    Ok(line.chars().take_while(char::is_ascii_hexdigit).collect())
}
