//! What the parts share: a Directory pool, volumes with files in them, and timed moves.

use std::time::Duration;

use crate::{harness::*, watch::Stopwatch};

/// Volumes start on the first, and go back and forth.
pub const ENDS: [&str; 2] = ["node1", "node2"];
pub const LARGE_FILES: u64 = 8;
const FILES_PER_DIRECTORY: u64 = 1000;

/// What a volume holds.
#[derive(Clone, Copy)]
pub enum Files {
    /// So many MiB of random bytes in each of [`LARGE_FILES`] files, which are named from 0 up.
    Large {
        mib_each: u64,
    },
    /// Files of 4 KiB of random bytes.
    Small {
        count: u64,
    },
    Empty {
        count: u64,
    },
}

impl Files {
    fn script(self) -> String {
        let in_directories = |count: u64, fill: String| {
            let last = count / FILES_PER_DIRECTORY;
            format!("for d in $(seq {last}); do mkdir $d; (cd $d; {fill}); done")
        };
        match self {
            Self::Large { mib_each } => format!(
                "for f in $(seq 0 {}); do head -c {mib_each}M /dev/urandom >$f; done",
                LARGE_FILES - 1
            ),
            Self::Small { count } => {
                let bytes = FILES_PER_DIRECTORY * 4096;
                in_directories(count, format!("head -c {bytes} /dev/urandom | split -a 3 -b 4096"))
            }
            Self::Empty { count } => {
                in_directories(count, format!("seq {FILES_PER_DIRECTORY} | xargs touch"))
            }
        }
    }
}

impl std::fmt::Display for Files {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Large { mib_each } => {
                write!(out, "{} MiB in {LARGE_FILES} files", mib_each * LARGE_FILES)
            }
            Self::Small { count } => write!(out, "{count} files of 4 KiB"),
            Self::Empty { count } => write!(out, "{count} empty files"),
        }
    }
}

/// How long a move took to be Done.
pub struct MoveTimes {
    /// From the VolumeMove's creation.
    pub whole: Duration,
    /// From when it was first seen Switching.
    pub switching: Option<Duration>,
}

pub struct Site {
    pub case: Case,
    percent: u64,
    moves: Stopwatch,
}

impl Site {
    pub fn new(percent: u64) -> Self {
        let case = Case::new("bench-move");
        case.serve(json!({}));
        Self { moves: Stopwatch::on(case.all(VOLUME_MOVE)), case, percent }
    }

    /// The share of a full size that this run uses.
    pub fn scaled(&self, full: u64) -> u64 {
        (full * self.percent).div_ceil(100)
    }

    /// 2 GiB at full size.
    pub fn large_files(&self) -> Files {
        Files::Large { mib_each: self.scaled(2048 / LARGE_FILES) }
    }

    /// Creates a claim on the first node, and fills it.
    pub fn volume(&self, claim: &str, files: Files) {
        let size = format!("{}Mi", self.scaled(4096) + 1024);
        self.case.place(claim, &size, ENDS[0]);
        // A volume that was never mounted counts as unused.
        self.case.run("filler", &[claim]);
        self.case.remove(POD, "filler");
        let directory = directory_of(&self.case.bound(claim));
        on(ENDS[0], &format!("cd {directory}; {}; sync --file-system .", files.script()));
    }

    /// The node that the claim is on, and the other one.
    pub fn ends(&self, claim: &str) -> [&'static str; 2] {
        if node_of(&self.case.bound(claim)) == ENDS[0] { ENDS } else { [ENDS[1], ENDS[0]] }
    }

    /// Moves a claim to the other node, and calls `meanwhile` at least once and until that is done.
    pub fn move_while(&self, claim: &str, mut meanwhile: impl FnMut()) -> MoveTimes {
        self.time_move(claim, |name| {
            meanwhile();
            while !has_ended(&self.case.get(VOLUME_MOVE, name)) {
                meanwhile();
            }
        })
    }

    /// Like [`Self::move_while`], and does nothing meanwhile.
    pub fn move_over(&self, claim: &str) -> MoveTimes {
        self.time_move(claim, |_| ())
    }

    fn time_move(&self, claim: &str, once_begun: impl FnOnce(&str)) -> MoveTimes {
        let (name, [_, to]) = (format!("m{:08x}", fastrand::u32(..)), self.ends(claim));
        let begin = || {
            self.case.start_move(&name, json!({"claims": [claim], "node": to}));
            once_begun(&name);
        };
        let changes = self.moves.changes_until(begin, |it| name_of(it) == name && has_ended(it));
        self.case.move_is(&name, "Done", "Moved");
        let whole = changes.last().unwrap().0;
        let is_switching = |it: &Value| name_of(it) == name && it["status"]["phase"] == "Switching";
        let first = changes.iter().find(|(_, it)| is_switching(it));
        MoveTimes { whole, switching: first.map(|(time, _)| whole - *time) }
    }

    /// Erases what the last move has left in the trash, so that the next sample does not pay for it.
    pub fn erase_old_copy(&self) {
        until("the old copy to be listed", || self.case.old_copies(), |names| !names.is_empty());
        self.case.purge_old_copies();
        self.await_erasure(1);
    }

    /// Deletes every claim, and waits until their files have gone.
    pub fn clear(&self) {
        [STATEFUL_SET, POD, CLAIM].iter().for_each(|kind| self.case.all(*kind).delete_all());
        self.await_erasure(0);
    }

    /// Waits until the nodes have records of at most so many copies.
    fn await_erasure(&self, copies: usize) {
        let search = format!("{}/.localpool -maxdepth 2 -path '*/volumes/*.json'", self.case.path);
        let count = || ENDS.iter().map(|node| find_files(node, &search).len()).sum::<usize>();
        within(TIMEOUT * 5, "copies to be erased", count, |count| *count <= copies);
        on(ENDS[0], &format!("sync --file-system {}", self.case.path));
    }
}

fn has_ended(volume_move: &Value) -> bool {
    ["Done", "Failed"].contains(&text(&volume_move["status"]["phase"]))
}
