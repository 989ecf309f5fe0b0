//! What rsync's exit status and messages mean for a round.

use std::{
    io::{self, BufRead, BufReader, Read},
    path::Path,
    process::ExitStatus,
};

use rustix::io::Errno;

use super::{room::NEARLY_FULL, tree::Tree, wire::Wire};
use crate::{Error, Result};

/// rsync's exit codes for "some files were not transferred" and "some files vanished".
const PARTIAL: [i32; 2] = [23, 24];
const LONGEST_LINE: u64 = 16 << 10;
const KEPT_LINES: usize = 3;

/// The first few lines of each kind. rsync may print one for every file.
#[derive(Default)]
pub(super) struct Complaints {
    lines: Vec<(Kind, String)>,
}

/// From the least to the most telling.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    /// It names no error of the system.
    Remark,
    /// A file was removed, replaced or shortened while it was read.
    Change,
    Fault,
    /// ext4 also answers so when a file's xattrs do not fit in one block.
    NoSpaceForXattr,
    CannotKeep,
    NoSpace,
}

impl Complaints {
    pub(super) fn read(output: impl Read) -> io::Result<Self> {
        let (mut output, mut all, mut bytes) =
            (BufReader::new(output), Self::default(), Vec::new());
        while output.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut bytes)? > 0 {
            let line = String::from_utf8_lossy(&bytes).trim().to_owned();
            let kind = kind_of(&line);
            if !line.is_empty() && all.of(kind).count() < KEPT_LINES {
                all.lines.push((kind, line));
            }
            bytes.clear();
        }
        Ok(all)
    }

    /// Fails unless the batch was copied. Before the last round, files may change under rsync.
    pub(super) fn judge(
        &self,
        status: ExitStatus,
        is_last: bool,
        tree: &Tree<'_>,
        wire: &Wire<'_>,
    ) -> Result<()> {
        let worst = self.lines.iter().map(|(kind, _)| *kind).max().unwrap_or(Kind::Remark);
        let first = self.of(worst).next().unwrap_or_default();
        let is_partial = status.code().is_some_and(|code| PARTIAL.contains(&code));
        let has_space = || {
            let disk = rustix::fs::fstatvfs(&tree.root);
            disk.is_ok_and(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) >= NEARLY_FULL)
        };
        let cannot_keep = || tree.cannot_keep(Path::new(file_in(first)), first);
        match worst {
            Kind::Remark if status.success() => Ok(()),
            Kind::Change if !is_last && (is_partial || status.success()) => Ok(()),
            Kind::CannotKeep => Err(cannot_keep()),
            Kind::NoSpaceForXattr if has_space() => Err(cannot_keep()),
            Kind::NoSpace | Kind::NoSpaceForXattr => {
                Err(Error::NoSpace { action: "store all the files".into(), detail: first.into() })
            }
            _ => {
                let lines = Vec::from_iter(self.of(worst)).join("; ");
                Err(wire.failure(format!("rsync ended with {status}: {lines}")))
            }
        }
    }

    pub(super) fn tell_of_a_change(&self) -> bool {
        self.of(Kind::Change).next().is_some()
    }

    fn of(&self, wanted: Kind) -> impl Iterator<Item = &str> {
        self.lines.iter().filter(move |(kind, _)| *kind == wanted).map(|(_, line)| line.as_str())
    }
}

/// A line looks like `rsync: [receiver] what "file" failed: Reason (errno)`. Only what comes before
/// and after the file's name is looked at.
fn kind_of(line: &str) -> Kind {
    let start = line.split('"').next().unwrap_or_default();
    let number = line.strip_suffix(')').and_then(|line| line.rsplit_once('(')?.1.parse().ok());
    let number = number.filter(|number| line.starts_with("rsync: ") && (1..4096).contains(number));
    let Some(errno) = number.map(Errno::from_raw_os_error) else {
        let is_change =
            ["file has vanished", "directory has vanished"].iter().any(|it| start.starts_with(it));
        return if is_change { Kind::Change } else { Kind::Remark };
    };
    let is_at_target = !start.starts_with("rsync: [sender]");
    let is_attribute = start.contains("xattr") || start.contains("acl");
    match errno {
        Errno::NOSPC if is_at_target && is_attribute => Kind::NoSpaceForXattr,
        Errno::NOSPC | Errno::DQUOT if is_at_target => Kind::NoSpace,
        Errno::OPNOTSUPP
        | Errno::TOOBIG
        | Errno::RANGE
        | Errno::NAMETOOLONG
        | Errno::FBIG
        | Errno::ILSEQ
            if is_at_target =>
        {
            Kind::CannotKeep
        }
        Errno::INVAL if is_at_target && is_attribute => Kind::CannotKeep,
        Errno::NOENT
        | Errno::NOTDIR
        | Errno::ISDIR
        | Errno::LOOP
        | Errno::NODATA
        | Errno::INVAL
        | Errno::NXIO
        | Errno::XDEV
            if !is_at_target =>
        {
            Kind::Change
        }
        _ => Kind::Fault,
    }
}

/// The file that a line is about, as rsync printed it.
fn file_in(line: &str) -> &str {
    let name = line.split_once("data/").map_or("", |(_, rest)| rest);
    name.split(['"']).next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_files_name_does_not_change_what_a_line_means() {
        let lines = [
            (
                r#"rsync: [sender] link_stat "data/acl (28)" (in volume) failed: No such file or directory (2)"#,
                Kind::Change,
            ),
            (r#"file has vanished: "data/a (5)""#, Kind::Change),
            (
                r#"rsync: [sender] read errors mapping "data/a" (in volume): Input/output error (5)"#,
                Kind::Fault,
            ),
            (
                r#"rsync: [receiver] write failed on "/volume/data/xattr": No space left on device (28)"#,
                Kind::NoSpace,
            ),
            (
                r#"rsync: [receiver] open "/volume/data/[sender]" failed: No such file or directory (2)"#,
                Kind::Fault,
            ),
        ];
        for (line, kind) in lines {
            assert_eq!(kind_of(line), kind, "{line}");
        }
    }
}
