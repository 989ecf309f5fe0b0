//! Works out what a setup or teardown script does to a volume's directory, without running it.
//!
//! Only straight-line commands are understood. Anything else is `Action::Unknown`.

use std::collections::BTreeSet;

#[derive(Debug, PartialEq)]
pub enum Action {
    /// `mkdir`, with the argument of `-m`.
    Create(Option<String>),
    /// `chmod`, with its mode.
    SetMode(String),
    /// `chown` or `chgrp`. A part that is not given is empty.
    SetOwner {
        user: String,
        group: String,
    },
    /// `rm -r` of the whole directory.
    Erase,
    Unknown,
}

pub struct Step {
    pub action: Action,
    /// The command, for messages.
    pub text: String,
}

/// The script's commands, without those that change no file.
pub fn steps(script: &str) -> Vec<Step> {
    let mut shell = Shell {
        directory_variables: BTreeSet::from(["VOL_DIR".into(), "1".into()]),
        options: Options::Outside,
    };
    let mut steps = Vec::new();
    let script = without_comment_lines(script).replace("\\\n", "");
    let script = script.trim_end().strip_suffix("\nexit 0").unwrap_or(&script);
    for line in script.split('\n') {
        let Some(commands) = commands(line) else {
            steps.push(Step { action: Action::Unknown, text: line.trim().into() });
            continue;
        };
        for command in commands {
            let words: Vec<&str> = command.iter().map(String::as_str).collect();
            steps.extend(shell.run(&words).map(|action| Step { action, text: words.join(" ") }));
        }
    }
    steps
}

fn without_comment_lines(script: &str) -> String {
    let lines = script.split('\n').filter(|line| !line.trim_start().starts_with('#'));
    lines.collect::<Vec<_>>().join("\n")
}

/// The words of each command on a line. `None` if the words alone would not say what it does.
fn commands(line: &str) -> Option<Vec<Vec<String>>> {
    // Splitting drops the quotes, and with them whether a variable is expanded.
    if line.contains('$') && line.contains(['\'', '\\']) {
        return None;
    }
    let mut commands = vec![Vec::new()];
    for word in shlex::split(line)? {
        let bare = if word == "&&" { "" } else { word.trim_end_matches(';') };
        if bare.contains([';', '|', '&', '<', '>', '`']) || bare.contains("$(") {
            return None;
        }
        if !bare.is_empty() {
            commands.last_mut()?.push(bare.to_owned());
        }
        if bare != word {
            commands.push(Vec::new());
        }
    }
    Some(commands)
}

struct Shell {
    /// The variables that hold the volume's directory. The oldest versions pass it as `$1`.
    directory_variables: BTreeSet<String>,
    options: Options,
}

/// The place in a `getopts` loop, by which some versions read the directory from `-p`.
#[derive(PartialEq)]
enum Options {
    Outside,
    InLoop,
    InPathCase,
}

impl Shell {
    /// What a command does, or `None` if it changes no file.
    fn run(&mut self, words: &[&str]) -> Option<Action> {
        if self.options != Options::Outside {
            return self.run_in_options_loop(words);
        }
        match words {
            [] | ["fi" | "true" | ":" | "sync"] | ["echo" | "printf", ..] => None,
            ["then", rest @ ..] if rest.first() != Some(&"then") => self.run(rest),
            ["if", "[", "-d" | "-e", path, "]"] if self.is_directory(path) => None,
            ["set", flags @ ..] if flags.iter().all(|flag| is_harmless_flag(flag)) => None,
            ["while", "getopts", _, _] => {
                self.options = Options::InLoop;
                None
            }
            [word] => match word.split_once('=') {
                Some((name, value)) if self.is_directory(value) => {
                    self.directory_variables.insert(name.into());
                    None
                }
                _ => Some(Action::Unknown),
            },
            // k3s closes the parent directory to the node's users, which is no part of a volume.
            ["chmod", _, path]
                if path.strip_suffix("/..").is_some_and(|it| self.is_directory(it)) =>
            {
                None
            }
            [program, arguments @ .., path] if self.is_directory(path) => {
                Some(action(program, arguments))
            }
            _ => Some(Action::Unknown),
        }
    }

    fn run_in_options_loop(&mut self, words: &[&str]) -> Option<Action> {
        let mut rest = words.strip_prefix(&["do"]).unwrap_or(words);
        if let ["case", _, "in", after @ ..] = rest {
            rest = after;
        }
        if let [label, after @ ..] = rest
            && label.ends_with(')')
        {
            self.options = if *label == "p)" { Options::InPathCase } else { Options::InLoop };
            rest = after;
        }
        match rest {
            [] | ["esac"] => {}
            ["done"] => self.options = Options::Outside,
            [word] => match word.split_once('=') {
                Some((name, "$OPTARG" | "${OPTARG}")) if self.options == Options::InPathCase => {
                    self.directory_variables.insert(name.into());
                }
                Some((name, "$OPTARG" | "${OPTARG}")) => {
                    self.directory_variables.remove(name);
                }
                _ => return Some(Action::Unknown),
            },
            _ => return Some(Action::Unknown),
        }
        None
    }

    fn is_directory(&self, word: &str) -> bool {
        let Some(name) = word.trim_end_matches('/').strip_prefix('$') else { return false };
        let braced = name.strip_prefix('{').and_then(|name| name.strip_suffix('}'));
        let name = braced.map_or(name, |name| name.trim_end_matches(":?"));
        self.directory_variables.contains(name)
    }
}

/// Whether an argument of `set` leaves the commands to run as written.
fn is_harmless_flag(flag: &str) -> bool {
    let letters = flag.strip_prefix('-').filter(|it| !it.is_empty());
    letters.is_some_and(|letters| letters.chars().all(|letter| "euxvo".contains(letter)))
        || ["errexit", "nounset", "pipefail", "xtrace"].contains(&flag)
}

/// What `program` does to the directory, given the arguments that come before it.
fn action(program: &str, arguments: &[&str]) -> Action {
    let program = program.trim_start_matches("/usr").trim_start_matches("/bin/");
    let plain: Vec<&str> =
        arguments.iter().copied().filter(|it| !["-p", "-R", "-v", "--"].contains(it)).collect();
    match (program, plain.as_slice()) {
        ("mkdir", []) => Action::Create(None),
        ("mkdir", ["-m" | "-pm", mode]) => Action::Create(Some((*mode).into())),
        ("chmod", [mode]) => Action::SetMode((*mode).into()),
        ("chown", [owner]) => {
            let (user, group) = owner.split_once(':').unwrap_or((owner, ""));
            Action::SetOwner { user: user.into(), group: group.into() }
        }
        ("chgrp", [group]) => Action::SetOwner { user: String::new(), group: (*group).into() },
        ("rm", _) if erases_tree(arguments) => Action::Erase,
        _ => Action::Unknown,
    }
}

/// Whether `rm` with these flags removes a whole tree without asking.
fn erases_tree(flags: &[&str]) -> bool {
    let letters: Option<String> = (flags.iter())
        .map(|flag| match *flag {
            "--recursive" => Some("r"),
            "--force" | "--" => Some(""),
            short => short.strip_prefix('-'),
        })
        .collect();
    letters.is_some_and(|letters| {
        letters.contains(['r', 'R']) && letters.chars().all(|letter| "rRfv".contains(letter))
    })
}
