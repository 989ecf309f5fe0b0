//! Answers the planner's questions about what a disk has of a copy.

use localpool_api::{Cause, Reason, VolumeRecord};
use localpool_disk::{Error, Record, Store};
use localpool_plan::{
    agent::{Answers, Looking, Lookup, Manifest, Question, RecordNames},
    model::{VolumeCopy, mend_advice},
};

use super::{Agent, convert, records::OpenPath};

impl Agent {
    /// Reads a copy's record, and as much else as it takes. The caller holds the copy's lock.
    pub(super) fn look_up(&self, path: &OpenPath, copy: &VolumeCopy) -> Lookup {
        self.try_look_up(path, copy).unwrap_or_else(|error| {
            Lookup::Fault(match error {
                Error::Damaged { .. } => self.damage(&path.path, &error, Reason::RecordUnreadable),
                _ => convert::cause(&error, Reason::PathUnusable),
            })
        })
    }

    /// Describes why a path cannot be opened. If it lacks its disk, that ends with the last resort.
    pub(super) fn cause_of_failed_open(
        &self,
        path: &str,
        error: &Error,
        otherwise: Reason,
    ) -> Cause {
        let mut cause = convert::cause(error, otherwise);
        if matches!(error, Error::DiskMissing { .. } | Error::DiskChanged { .. }) {
            cause.message += &format!(
                "; if that is gone for good, mount a new one and run `kubectl localpool accept \
                 {}:{path}`, which gives up the old disk's volumes",
                self.node
            );
        }
        cause
    }

    /// Describes a damaged file, with the command that mends it.
    pub(super) fn damage(&self, path: &str, error: &Error, reason: Reason) -> Cause {
        Cause::new(reason, format!("{error}; {}", mend_advice(&self.node, path)))
    }

    fn try_look_up(&self, path: &OpenPath, copy: &VolumeCopy) -> Result<Lookup, Error> {
        let record = path.store.record(copy.name.as_str())?;
        let found = self.note_record(path, &copy.name, record.as_ref())?;
        let mut answers = Answers::default();
        loop {
            let looking = self.inventory.lock().look_up(copy, found.as_ref(), &answers);
            match looking {
                Looking::Known(lookup) => return Ok(lookup),
                Looking::Ask(question) => {
                    answer(question, &path.store, copy, record.as_ref(), &mut answers)?
                }
            }
        }
    }
}

fn answer(
    question: Question,
    store: &Store,
    copy: &VolumeCopy,
    record: Option<&Record>,
    answers: &mut Answers,
) -> Result<(), Error> {
    let (name, wanted) = (copy.name.as_str(), &copy.spec.volume);
    let (directory, backend) =
        (&wanted.directory, convert::backend(wanted.backend, wanted.fs_type));
    match question {
        Question::HasData => {
            answers.has_data = Some(record.map_or(Ok(false), |record| store.has_data(record))?);
        }
        Question::HasUnclaimedData => {
            answers.has_unclaimed_data = Some(store.has_unclaimed_data(name, directory, backend)?);
        }
        Question::IsDirectoryUnclaimed => {
            answers.is_directory_unclaimed = Some(store.is_unclaimed(name, directory, backend)?);
        }
        Question::HasFiles => answers.has_files = Some(store.has_files(directory)?),
        Question::RecordNames => answers.record_names = Some(record_names(store)?),
        Question::RecordedOwner => {
            answers.recorded_owner = Some(store.recorded_owner(name, directory)?.map(Into::into));
        }
        Question::Marker => {
            answers.marker = Some(store.discarded(name)?.and_then(|marker| {
                let volume = Manifest::decode(&marker.manifest).ok()?.volume;
                Some(VolumeRecord { directory: marker.directory, ..volume })
            }));
        }
    }
    Ok(())
}

fn record_names(store: &Store) -> Result<RecordNames, Error> {
    let (records, unreadable) = store.records()?;
    let mut damaged_and_unlocated = Vec::new();
    for record in unreadable.into_iter().filter(|record| record.is_damaged) {
        if !store.has_data_named_after(&record.name)? {
            damaged_and_unlocated.push(record.name.into());
        }
    }
    let readable = records.into_iter().map(|record| record.name.into()).collect();
    Ok(RecordNames { readable, damaged_and_unlocated })
}
