//! Tables, JSON and YAML on stdout; notes and progress on stderr.

use std::{
    fmt::Display,
    io::{self, Write},
    time::Duration,
};

use clap::{Args, ValueEnum};
use console::style;
use indicatif::ProgressBar;
use serde::Serialize;

use crate::error::{Error, Result};

#[derive(Args, Clone, Copy)]
pub struct View {
    /// The output format
    #[arg(short, long, value_enum, value_name = "FORMAT")]
    pub output: Option<Format>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
    Wide,
}

impl View {
    pub fn is_wide(self) -> bool {
        self.output == Some(Format::Wide)
    }

    pub fn show<T: Serialize>(self, data: &T, for_people: impl FnOnce(&T) -> String) -> Result {
        say(match self.output {
            Some(Format::Json) => serde_json::to_string_pretty(data)?,
            Some(Format::Yaml) => yaml(data)?,
            Some(Format::Wide) | None => for_people(data),
        })
    }
}

pub fn yaml(data: &impl Serialize) -> Result<String> {
    serde_saphyr::to_string(data).map_err(|error| Error::Yaml(error.to_string()))
}

/// A reader that has gone, as `head` does, is no error and stops no repair halfway.
pub fn say(text: impl AsRef<str>) -> Result {
    match writeln!(io::stdout(), "{}", text.as_ref().trim_end()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::Io("stdout".into(), error))
        }
        _ => Ok(()),
    }
}

pub fn note(text: impl Display) {
    // There is nowhere left to report this failure.
    let _ = writeln!(io::stderr(), "{text}");
}

/// Shown until it is dropped, and only on a terminal.
pub fn spinner(message: String) -> ProgressBar {
    let spinner = ProgressBar::new_spinner().with_message(message);
    spinner.enable_steady_tick(Duration::from_millis(120));
    spinner
}

pub fn coloured(text: impl Display, fault: bool) -> String {
    if fault { style(text).red() } else { style(text).green() }.to_string()
}

/// Aligns rows as kubectl does, keeping the first `columns`. `header` has a space between titles.
pub fn table(header: &str, columns: usize, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let header = header.split(' ').map(String::from).collect();
    let mut writer = tabwriter::TabWriter::new(Vec::new()).padding(3).ansi(true);
    for mut row in std::iter::once::<Vec<String>>(header).chain(rows) {
        row.truncate(columns);
        // Writing to memory cannot fail.
        let _ = writeln!(writer, "{}", row.join("\t"));
    }
    let aligned = writer.into_inner().unwrap_or_default();
    String::from_utf8_lossy(&aligned).lines().map(|line| format!("{}\n", line.trim_end())).collect()
}

pub fn or_dash(value: Option<impl Display>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}
