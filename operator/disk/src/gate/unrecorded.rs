//! Finds data in a path that no record accounts for.

use std::{
    io,
    path::{Path, PathBuf},
    time::Instant,
};

use rustix::fs::{Dir, FileType};

use super::index::{Content, Owner, Place};
use crate::{
    Backend, Result, Store, durable,
    error::Context,
    names::{self, METADATA},
    store::{Aside, in_trash, names_with_suffix},
};

impl Store {
    /// Whether what a copy of `backend` consists of is at `directory`, or lies aside under
    /// `name`, and belongs to no other copy.
    pub fn has_unclaimed_data(
        &self,
        name: &str,
        directory: &str,
        backend: Backend,
    ) -> Result<bool> {
        names::check_name(name)?;
        Ok(self.data_aside(name, &Aside::ALL, backend)?.is_some()
            || self.is_unclaimed(name, directory, backend)?)
    }

    /// As [`Self::has_unclaimed_data`], leaving the trash out.
    pub fn is_unclaimed(&self, name: &str, directory: &str, backend: Backend) -> Result<bool> {
        names::check_directory(directory)?;
        // In this order, since a new copy holds its directory before that appears.
        if !self.has_data_in(name, directory, backend)? {
            return Ok(false);
        }
        Ok(self.rival(name, directory)?.is_none())
    }

    /// Whether both places of [`Self::has_unclaimed_data`] have data, so that only a record or a
    /// person can tell which is the copy's.
    pub fn is_in_both_places(&self, name: &str, directory: &str, backend: Backend) -> Result<bool> {
        names::check_name(name)?;
        Ok(self.has_data_in(name, &in_trash(name), backend)?
            && self.is_unclaimed(name, directory, backend)?)
    }

    /// Whether `directory` has anything in it, or is an image that has a size.
    pub fn has_files(&self, directory: &str) -> Result<bool> {
        names::check_directory(directory)?;
        Ok(self.holds_anything(directory))
    }

    /// Whether data lies aside under `name`, or in the path as `<name>_…`.
    pub fn has_data_named_after(&self, name: &str) -> Result<bool> {
        let action = || format!("list what {} holds", self.path().display());
        let root = durable::open_directory(&self.root, ".").context(action)?;
        let (entries, prefix) = (names_with_suffix(&root, "").context(action)?, format!("{name}_"));
        let is_aside = Aside::ALL.iter().any(|aside| self.holds_anything(&aside.in_path(name)));
        Ok(is_aside || entries.iter().any(|it| it.starts_with(&prefix)))
    }

    /// The copy, other than `name`, whose record in this path has `directory` or overlaps it.
    pub fn recorded_owner(&self, name: &str, directory: &str) -> Result<Option<String>> {
        names::check_directory(directory)?;
        Ok(match self.rival(name, directory)? {
            Some(Owner::Copy { name, .. }) if matches!(self.record(&name), Ok(Some(_))) => {
                Some(name)
            }
            _ => None,
        })
    }

    fn rival(&self, name: &str, directory: &str) -> Result<Option<Owner>> {
        let place = self.place()?;
        let candidate = self.candidate(&place, name, directory);
        Ok(self.host.complete_index(&place)?.rival(&candidate))
    }

    /// Up to `limit` directories and images, relative to the path, that belong to no copy. They
    /// may be somebody else's, so nothing is ever done to them unasked.
    pub fn unrecorded(&self, limit: usize) -> Result<Vec<String>> {
        let (place, began) = (self.place()?, Instant::now());
        drop(self.host.complete_index(&place)?);
        let mut found = Vec::new();
        self.find_unrecorded_trash(&place, began, &mut found)
            .and_then(|()| self.find_unrecorded_in(&place, Path::new(""), &mut found))
            .context(|| format!("list what {} holds", self.path().display()))?;
        // Names like ours come first, so that the limit hides none of them behind other files.
        found.sort_by_key(|it| (!it.starts_with(METADATA), !it.starts_with("pvc-"), it.clone()));
        found.truncate(limit);
        Ok(found)
    }

    fn find_unrecorded_trash(
        &self,
        place: &Place,
        began: Instant,
        found: &mut Vec<String>,
    ) -> io::Result<()> {
        let entries = names_with_suffix(&self.volumes, "")?;
        for aside in Aside::ALL {
            let suffix = aside.entry("");
            for name in entries.iter().filter_map(|entry| entry.strip_suffix(&suffix)) {
                let entry = aside.in_path(name);
                if self
                    .record(name)
                    .is_ok_and(|record| record.is_none_or(|it| !it.asides().contains(&aside)))
                    && self.holds_anything(&entry)
                    && !self.host.gate().index().copies_of(place).has_changed_since(name, began)
                {
                    found.push(entry);
                }
            }
        }
        Ok(())
    }

    /// Descends only through the parents of copies, so it never reads a large tree.
    fn find_unrecorded_in(
        &self,
        place: &Place,
        parent: &Path,
        found: &mut Vec<String>,
    ) -> io::Result<()> {
        // It may have been removed since it was listed, or be another filesystem's mount point.
        let Ok(opened) = durable::open_directory(&self.root, Path::new(".").join(parent)) else {
            return Ok(());
        };
        for entry in Dir::read_from(opened)? {
            let entry = entry?;
            let Ok(name) = entry.file_name().to_str() else { continue };
            if names::check_directory(name).is_err() || name == "lost+found" {
                continue;
            }
            let directory: PathBuf = parent.join(name);
            let content = self.host.gate().index().content(place, &directory);
            let text = directory.to_string_lossy();
            match content {
                Content::Owned => {}
                Content::Parent => self.find_unrecorded_in(place, &directory, found)?,
                Content::Unknown if entry.file_type() == FileType::Symlink => {}
                Content::Unknown => found.extend(self.holds_anything(&text).then(|| text.into())),
            }
        }
        Ok(())
    }
}
