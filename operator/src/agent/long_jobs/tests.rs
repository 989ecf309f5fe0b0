use std::{
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use futures::FutureExt;
use tokio::sync::oneshot;

use super::*;

fn copy(name: &str) -> CopyOnPath {
    CopyOnPath::new("/mnt/disk", &name.into())
}

fn new_jobs() -> (LongJobs, CancellationToken) {
    let shutdown = CancellationToken::new();
    (LongJobs::new(Handle::current(), shutdown.clone()), shutdown)
}

/// Starts a job that runs until it is cancelled, and returns once it runs.
async fn start_endless(jobs: &LongJobs, name: &str, disk: &Arc<Disk>) -> Arc<LongJob> {
    let (begins, begun) = oneshot::channel();
    let work = move |progress: &Progress| {
        begins.send(()).unwrap();
        while !progress.is_cancelled() {
            thread::sleep(Duration::from_millis(1));
        }
        Ok(Ending::Cancelled)
    };
    let job = jobs.start(&copy(name), Operation::Erase, disk.clone(), work, || {});
    begun.await.unwrap();
    job
}

fn must_not_run(_: &Progress) -> Result<Ending, Error> {
    Ok(Ending::Finished)
}

#[tokio::test]
async fn a_failure_is_announced_and_then_polled_once() {
    let ((jobs, _), (announce, announced)) = (new_jobs(), oneshot::channel());
    let fail = |_: &Progress| Err(Error::ReadOnly { path: "/mnt/disk".into() });

    jobs.start(&copy("a"), Operation::Erase, Arc::default(), fail, || announce.send(()).unwrap());
    announced.await.unwrap();

    assert!(jobs.running().is_empty());
    let poll = || jobs.poll(&copy("a"), Operation::Erase);
    assert!(matches!(poll(), Some(Polled::Ended(Outcome::Failed(_)))));
    assert!(poll().is_none());
}

#[tokio::test]
async fn a_copy_has_one_job_of_a_kind_and_can_have_another_once_that_was_cancelled() {
    let ((jobs, _), disk) = (new_jobs(), Arc::default());
    let first = start_endless(&jobs, "a", &disk).await;
    let other = start_endless(&jobs, "b", &disk).await;

    let second = jobs.start(&copy("a"), Operation::Erase, disk.clone(), must_not_run, || {});
    assert!(Arc::ptr_eq(&first, &second));
    assert!(jobs.cancel(&copy("a"), Operation::Measure).is_none());
    assert_eq!(jobs.running().len(), 2);

    jobs.cancel(&copy("a"), Operation::Erase);
    assert!(matches!(first.ended().await, Outcome::Cancelled));
    assert!(!other.progress.is_cancelled());
    let third = jobs.start(&copy("a"), Operation::Erase, disk, |_| Ok(Ending::Finished), || {});
    assert!(matches!(third.ended().await, Outcome::Finished));
    jobs.cancel(&copy("b"), Operation::Erase);
}

#[tokio::test]
async fn a_shutdown_cancels_every_job_and_starts_no_other() {
    let ((jobs, shutdown), disk) = (new_jobs(), Arc::default());
    let running = start_endless(&jobs, "a", &disk).await;
    static ANNOUNCED: AtomicUsize = AtomicUsize::new(0);
    let announce = || _ = ANNOUNCED.fetch_add(1, Ordering::Relaxed);

    shutdown.cancel();
    let late = jobs.start(&copy("b"), Operation::Erase, disk, must_not_run, announce);

    assert!(matches!(running.ended().await, Outcome::Cancelled));
    assert!(matches!(late.ended().await, Outcome::Cancelled));
    assert_eq!(ANNOUNCED.load(Ordering::Relaxed), 0);
}

#[tokio::test]
async fn jobs_use_up_only_their_own_threads_and_one_that_waits_for_them_can_be_cancelled() {
    let ((jobs, _), disk) = (new_jobs(), Arc::<Disk>::default());
    let mut running = Vec::new();
    while disk.take_thread(Lane::LongJob).now_or_never().is_some() {
        running.push(start_endless(&jobs, &format!("a{}", running.len()), &disk).await);
    }
    let waiting = jobs.start(&copy("b"), Operation::Erase, disk.clone(), must_not_run, || {});
    tokio::task::yield_now().await;

    assert!(disk.take_thread(Lane::Call).now_or_never().is_some());
    assert!(disk.take_thread(Lane::Job).now_or_never().is_some());
    jobs.cancel(&copy("b"), Operation::Erase);
    assert!(matches!(waiting.ended().await, Outcome::Cancelled));

    jobs.stop();
    futures::future::join_all(running.iter().map(|job| job.ended())).await;
}

#[tokio::test]
async fn the_watchdog_sees_a_job_that_gets_no_further() {
    let ((jobs, shutdown), disk) = (new_jobs(), Arc::default());
    let job = start_endless(&jobs, "a", &disk).await;

    tokio::time::sleep(Duration::from_millis(20)).await;
    let waited = disk.watchdog.longest_wait();

    shutdown.cancel();
    job.ended().await;
    assert!(waited >= Duration::from_millis(20), "{waited:?}");
}
