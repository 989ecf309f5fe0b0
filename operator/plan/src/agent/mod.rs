//! The agent's decisions. It has the last word on room, slots, and what is erased.
//!
//! The agent keeps what it has observed in an [`Inventory`]. Where a decision needs more, the
//! function names the next thing to read or do, and is called again with the result.
//!
//! | Question | Answered by |
//! |---|---|
//! | What does a watch event change? | [`Inventory::note_pool_node`], [`Inventory::note_pool_volume`] |
//! | What does a probe of a path check, and what follows? | [`Inventory::plan_probe`], [`Inventory::finish_probe`] |
//! | Which disk must a path hold? | [`identify`], [`mend_identity`] |
//! | What does the disk have of a copy? | [`Inventory::look_up`] |
//! | What is done for a PoolVolume, erasing included? | [`next`] |
//! | When does a move's next round run, and has it caught up? | [`next`], from [`Rounds`] |
//! | Who may read a copy? | [`Inventory::check_reader`] |
//! | Is there room and a slot? | [`Inventory::admit`] |
//! | What becomes of a copy without a PoolVolume? | [`next_sweep_step`] |
//! | Which copy does kubelet get, and when? | [`Inventory::locate`], [`Inventory::next_mount_step`] |
//! | Is a copy full, or can it not be mounted? | [`next`], from [`Health`] |
//! | Is a copy over its growth threshold, and when is it read again? | [`next`], [`Reading::pause`] |
//! | Which copies are looked at again with no event? | [`Inventory::unchanged_copies`], [`Inventory::copies_to_check`] |
//! | Which copies are measured next? | [`Inventory::due_for_measuring`] |
//! | Is a person's command carried out? | [`Request`] and the checks beside it |
//! | Which records does `mend` write anew or set aside? | [`is_confirmed`], [`mend_record`], [`when_to_set_aside`] |
//! | What is the controller told? | [`Inventory::news`], [`changed_status`] |

mod admission;
mod advice;
mod checks;
mod commands;
mod degraded;
mod found;
mod health;
mod identity;
mod inventory;
mod lookup;
mod manifest;
mod manifest_format;
mod measure;
mod mend;
mod mount;
mod probe;
mod readers;
mod report;
mod rival;
mod rounds;
mod stray;
mod successor;
mod threshold;
mod volume;
mod watch;

pub use self::{
    advice::{pause_advice, vouch_advice},
    commands::{CommandRefusal, Request, check_new_disk, check_purge},
    found::{CopyOnPath, Found, Stored, Superseded},
    health::{Fullness, Health, ImageDamage, LastMount, Level, Reading},
    identity::{Identification, IdentityFile, IdentityMend, Traces, identify, mend_identity},
    inventory::{Entry, Inventory, PathState, Space, Synced, Zpool},
    lookup::{Answers, Looking, Lookup, ProbedPath, Question, needs_refill},
    manifest::{Manifest, ManifestError, decode_successor, encode_successor},
    mend::{
        RecordMend, SetAside, UnrecordedData, covers_namespace, is_confirmed, made_up_name,
        mend_record, refusal_if_unconfirmed, when_to_set_aside,
    },
    mount::{GrowthAttempt, MountRefusal, MountStep, check_volume_mode, is_sent_elsewhere},
    probe::{AfterProbe, Probe},
    readers::{ReadRefusal, pause_limit},
    report::{LISTED_STRAYS, LISTED_UNRECORDED},
    rival::{RecordNames, Rival},
    rounds::{Figures, RoundEnd, Rounds},
    stray::{LiveObjects, Remover, SweepStep, is_needed, next_sweep_step},
    successor::{LiveSuccessor, successor_to_read},
    volume::{Findings, Next, Proof, Retry, Step, changed_status, next, next_retry},
    watch::{Event, Wakes},
};
