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
