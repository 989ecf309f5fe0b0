use std::path::PathBuf;

use crate::mount::unescape;

/// The directories on which an fstab mounts something.
pub(super) fn mount_points(fstab: &[u8]) -> Vec<PathBuf> {
    let mount_point = |line: &[u8]| {
        let mut fields = line.split(u8::is_ascii_whitespace).filter(|field| !field.is_empty());
        let (source, point, kind) = (fields.next()?, fields.next()?, fields.next());
        let mounts = !source.starts_with(b"#") && point.starts_with(b"/") && kind != Some(b"swap");
        mounts.then(|| unescape(point))
    };
    fstab.split(|byte| *byte == b'\n').filter_map(mount_point).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn spacing_comments_and_swap_change_nothing(gap in "[ \t]{1,3}", end in "[ \t]?\r?\n{1,2}") {
            let lines = ["#old /old xfs", " # x /y", "/swapfile /swap swap", r" UUID=1 /mnt/a\040b xfs"];
            let fstab = lines.map(|line| line.replace(' ', &gap) + &end).concat();
            prop_assert_eq!(mount_points(fstab.as_bytes()), [PathBuf::from("/mnt/a b")]);
        }
    }
}
