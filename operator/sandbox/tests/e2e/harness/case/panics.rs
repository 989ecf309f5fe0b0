//! Notes why tests fail, so that `cargo sandbox` can end its long output with that.

use std::fs::File;
use std::io::Write;
use std::sync::Once;

use crate::harness::cluster::api::SANDBOX;

/// A message may hold a whole object, which the test's own output shows in full.
const LONGEST_MESSAGE: usize = 600;

/// From now on, every panic also adds a line to the sandbox's log of failures.
pub fn log_panics() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let (log, print) = (SANDBOX.failure_log(), std::panic::take_hook());
        std::panic::set_hook(Box::new(move |panic| {
            let message = panic.to_string().replace('\n', " ");
            let thread = std::thread::current();
            let test = thread.name().unwrap_or("a thread");
            let line = format!("{test} {message:.LONGEST_MESSAGE$}\n");
            let file = File::options().create(true).append(true).open(&log);
            drop(file.and_then(|mut file| file.write_all(line.as_bytes())));
            print(panic);
        }));
    });
}
