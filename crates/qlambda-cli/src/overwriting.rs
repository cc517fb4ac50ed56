//! Keeps a command's results from taking the place of its inputs, or of the user's other files.
//!
//! A file that the user did not name is replaced only if its contents show that qlambda wrote it.

use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use itertools::{Itertools, iproduct};
use qlambda::{Config, Error, Result, replace_file, require_ending};

use crate::{
    arguments::{Command, PolicyOptions},
    sweep::{BEST_FILE, PAGE_FILE, job::JOB_FILE},
};

/// What pictures hold as a comment, and what the last line of a text begins with.
pub const SIGNATURE: &str = "Written by qlambda";
/// The columns of a study's table, by which one is known.
pub const STUDY_HEADER: &str = "curve,x,mean,standard_error,diverged";

/// Refuses a command that would write to a file that it reads, by whatever path.
pub fn protect_inputs(command: &Command) -> Result<()> {
    let (inputs, outputs): (Vec<PathBuf>, Vec<PathBuf>) = match command {
        Command::Solve(given) => (
            given
                .policy
                .iter()
                .flat_map(|path| files_of(path))
                .chain([(&given.mdp).into()])
                .collect(),
            given.out.iter().cloned().collect(),
        ),
        Command::Predict(given) => {
            (played(&given.policy, Some(&given.states)), given.out.iter().cloned().collect())
        }
        Command::Eval(given) => {
            (played(&given.policy, given.env.as_ref()), given.log.iter().cloned().collect())
        }
        Command::Watch(given) => {
            (played(&given.policy, given.env.as_ref()), given.out.iter().cloned().collect())
        }
        Command::Explain(given) => {
            (played(&given.policy, given.data.as_ref()), given.out.iter().cloned().collect())
        }
        Command::Export(given) => {
            (files_of(&given.policy.run), given.out.iter().cloned().collect())
        }
        Command::Sweep(given) => {
            let named = given.envs.iter().chain(&given.agent).map(|name| name.trim().into());
            let outputs = [BEST_FILE, PAGE_FILE].map(|name| given.out.join(name));
            (named.chain(given.settings.config.clone()).collect(), outputs.into())
        }
        // These write a run, whose folder must be free of its files, or only pages and plots.
        Command::Train(_) | Command::Resume(_) | Command::Fit(_) | Command::Work(_) => {
            return Ok(());
        }
        Command::Report(_) | Command::Study(_) | Command::List(_) => return Ok(()),
    };
    match iproduct!(&inputs, &outputs).find(|(input, output)| is_same_file(input, output)) {
        None => Ok(()),
        Some((input, _)) => {
            Err(Error::Invalid(format!("that would overwrite the input, {}", input.display())))
        }
    }
}

/// A file, or those in a run folder that a policy is read from.
fn files_of(path: &Path) -> Vec<PathBuf> {
    // The library itself protects a whole run, but not one that was shipped with no checkpoint.
    let shipped =
        ["config.toml", "policy.safetensors"].into_iter().filter(|_| !qlambda::is_run(path));
    shipped.chain([JOB_FILE]).map(|name| path.join(name)).chain([path.into()]).collect()
}

/// A policy's files, the MDP file that it was trained on, and one more.
fn played(policy: &PolicyOptions, other: Option<impl AsRef<Path>>) -> Vec<PathBuf> {
    let model = Config::of_run(&policy.run).ok().and_then(|config| config.env).map(PathBuf::from);
    let other = other.map(|path| path.as_ref().to_owned());
    files_of(&policy.run).into_iter().chain(model).chain(other).collect()
}

fn is_same_file(input: &Path, output: &Path) -> bool {
    // Writing makes missing folders, after which `new/../input.csv` would be the input.
    let output = output.components().fold(PathBuf::new(), |mut path, part| {
        if part == std::path::Component::ParentDir && path.file_name().is_some() && !path.exists() {
            path.pop();
        } else {
            path.push(part);
        }
        path
    });
    // Comparing opens both, which would block on a pipe.
    input.is_file() && output.is_file() && same_file::is_same_file(input, output).unwrap_or(false)
}

/// The file that `--out` names, or else `default`. Either has been checked.
pub fn output_file(named: Option<&Path>, default: &str, endings: &[&str]) -> Result<PathBuf> {
    let path = named.unwrap_or(default.as_ref());
    named.map_or_else(|| require_own(path), |_| Ok(()))?;
    require_ending(path, endings).map(|()| path.to_owned())
}

/// Refuses a path that the user did not name, if it holds anything but a result of qlambda's.
pub fn require_own(path: &Path) -> Result<()> {
    match path.symlink_metadata().is_err() || path.is_file() && is_own(path).unwrap_or(false) {
        true => Ok(()),
        false => Err(Error::Invalid(format!(
            "{} is not as qlambda wrote it, so it is not replaced; move it, or choose another --out",
            path.display()
        ))),
    }
}

/// Writes to a path that the user did not name.
pub fn replace_own(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    require_own(path).and_then(|()| replace_file(path, bytes.as_ref()))
}

/// Ends a text with its checksum as a comment, since editors keep comments and so a signature alone
/// would not show an edit.
pub fn sealed(text: &str, [open, close]: [&str; 2]) -> String {
    let (text, sum) = (text.trim_end(), checksum(text.trim_end()));
    format!("{text}\n{open} {SIGNATURE} {sum}{close}\n")
}

/// The comments of HTML and SVG.
pub const MARKUP: [&str; 2] = ["<!--", " -->"];
pub const TOML: [&str; 2] = ["#", ""];

/// Line endings do not count, since version control may change them.
fn checksum(text: &str) -> String {
    format!("{:08x}", crc32c::crc32c(text.lines().join("\n").as_bytes()))
}

fn is_own(path: &Path) -> Option<bool> {
    let mut head = Vec::new();
    File::open(path).ok()?.take(1024).read_to_end(&mut head).ok()?;
    let head = String::from_utf8_lossy(&head);
    Some(match path.extension()?.to_str()? {
        "gif" | "png" => head.contains(SIGNATURE),
        // The model's second field is `producer_name`.
        "onnx" => head.get(2..)?.starts_with("\x12\x07qlambda"),
        "csv" => head.lines().next() == Some(STUDY_HEADER),
        _ => {
            let text = fs::read_to_string(path).ok()?;
            match text.trim_end().rsplit_once('\n') {
                _ if is_from_first_release(path, &text) => true,
                Some((body, seal)) => seal.contains(&checksum(body.trim_end())),
                None => false,
            }
        }
    })
}

/// It sealed nothing. Its page is known by its last words, and its `best.toml` by that page.
fn is_from_first_release(path: &Path, text: &str) -> bool {
    let is_page =
        |text: &str| text.ends_with("Written by qlambda 0.1.0.</p></footer></body></html>");
    let page = || fs::read_to_string(path.with_file_name(PAGE_FILE));
    is_page(text)
        || text.starts_with("format_version = 1") && page().is_ok_and(|html| is_page(&html))
}
