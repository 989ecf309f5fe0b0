//! Moves between two nodes, each figure beside its baseline.

mod downtime;
mod many_files;
mod memory;
mod rate;
mod site;

use localpool_sandbox::cli::MovePart;

use self::site::Site;

pub fn run(parts: &[MovePart], percent: u64) {
    let site = Site::new(percent);
    if parts.contains(&MovePart::Rate) {
        rate::run(&site);
    }
    if parts.contains(&MovePart::Downtime) {
        downtime::run(&site);
    }
    let [memory, claims] = [MovePart::Memory, MovePart::Claims].map(|it| parts.contains(&it));
    if memory || claims {
        many_files::run(&site, many_files::Measure { memory, claims });
    }
}
