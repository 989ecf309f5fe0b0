//! An earlier release of localpool, built from this repository's history.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use super::cargo::Build;
use super::image;
use crate::host::error::{Error, Result};
use crate::host::process::{Run, progress};
use crate::host::{files, workspace};
use crate::tools::cache::{cache_dir, ensure_cached};

const SOURCE: &str = "source";
const IMAGE: &str = "localpool.tar";
const OVERLAY: &str = "overlay";

pub struct EarlierRelease {
    pub commit: &'static str,
    dir: PathBuf,
}

impl EarlierRelease {
    /// Builds the release at `commit`, unless it is cached.
    pub fn build(commit: &'static str) -> Result<Self> {
        let dir = cache_dir().join(format!("localpool-{commit}"));
        ensure_cached(&dir, |dir| {
            progress(format!("Unpacking the release {commit}"));
            let (source, target) = (dir.join(SOURCE), dir.join("target"));
            unpack(commit, &source)?;
            let build = Build::other_tree(&source, &target)?;
            image::of_tree(&source, commit, &build.binary("localpool")?.path, &dir.join(IMAGE))?;
            files::remove(&target)?;
            write_overlay(commit, &dir.join(OVERLAY))
        })?;
        Ok(Self { commit, dir })
    }

    /// The archive of `localpool:<commit>`.
    pub fn image(&self) -> PathBuf {
        self.dir.join(IMAGE)
    }

    /// A kustomization of the release's own manifests and CRDs, with that image.
    pub fn manifests(&self) -> PathBuf {
        self.dir.join(OVERLAY)
    }
}

fn unpack(commit: &'static str, source: &Path) -> Result {
    let git = || {
        let mut git = Command::new("git");
        git.current_dir(workspace());
        git
    };
    match git().args(["cat-file", "-e", &format!("{commit}^{{commit}}")]).run() {
        Err(Error::Command { stderr, .. }) => return Err(Error::NoSuchCommit { commit, stderr }),
        outcome => outcome?,
    };
    let archive = source.with_added_extension("tar");
    git().args(["archive", commit, "--output"]).arg(&archive).run()?;
    files::make_dir(source)?;
    // `--touch` dates the files now. With the commit's older date, cargo could take the build of
    // another release as up to date.
    let extract = ["--extract", "--touch", "--no-same-owner", "--file"];
    Command::new("tar").current_dir(source).args(extract).arg(&archive).run()?;
    files::remove(&archive)
}

fn write_overlay(tag: &str, dir: &Path) -> Result {
    let overlay = json!({
        "resources": [format!("../{SOURCE}/operator/deploy")],
        "images": [{"name": "localpool", "newTag": tag}],
    });
    files::write(dir.join("kustomization.yaml"), overlay.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commit_that_the_clone_lacks_is_named_with_the_way_to_get_it() {
        let temp = tempfile::tempdir().unwrap();

        let refusal = unpack("0000000", &temp.path().join(SOURCE)).unwrap_err().to_string();

        assert!(refusal.contains("0000000") && refusal.contains("git fetch"), "{refusal}");
    }
}
