//! Each module imports only those before it, so the library has no cycle and can be read in order.

use std::{fs, path::Path};

const LAYERS: &str = "
    base/error base/random base/state base/need base/step base/duration base/actions base/moments base/schedule
    base/machine base/device base/monitor base/layout base/atomic base/output base/settings base/space
    migration
    task/data task/mdp task/solve task/env
    parts/features parts/heads parts/replay parts/returns parts/qfunction parts/boosting parts/explore
    explain policy learner config onnx evaluation run agent fit start";

/// Each path of the use tree or plain path that `text` begins with, and the rest of the text.
fn paths<'a>(text: &'a str, prefix: &str, found: &mut Vec<String>) -> &'a str {
    let end = text.find(|c: char| !c.is_alphanumeric() && !"_:".contains(c)).unwrap_or(text.len());
    let (path, mut rest) = (format!("{prefix}{}", text[..end].replace("::", "/")), &text[end..]);
    if !(rest.starts_with('{') && (path.is_empty() || path.ends_with('/'))) {
        found.extend((end > 0).then_some(path));
        return rest;
    }
    while !rest.starts_with('}') {
        rest = paths(rest[1..].trim_start(), &path, found);
        rest = &rest[rest.find([',', '}']).unwrap()..];
    }
    &rest[1..]
}

fn paths_after(marker: &str, code: &str) -> Vec<String> {
    let mut found = Vec::new();
    code.split(marker).skip(1).for_each(|text| _ = paths(text, "", &mut found));
    found
}

fn layer(path: &str) -> Option<usize> {
    let path = format!("{}/", path.trim_end_matches(".rs"));
    LAYERS.split_whitespace().position(|layer| path.starts_with(&format!("{layer}/")))
}

#[test]
fn no_module_imports_a_later_one() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let exports = paths_after("pub use ", &fs::read_to_string(root.join("lib.rs")).unwrap());
    let (mut unread, mut imports) = (vec![root.clone()], 0);
    while let Some(file) = unread.pop() {
        if file.is_dir() {
            unread.extend(fs::read_dir(file).unwrap().map(|entry| entry.unwrap().path()));
            continue;
        }
        let name = file.strip_prefix(&root).unwrap().to_str().unwrap().replace('\\', "/");
        let Some(rank) = layer(&name) else {
            assert!(
                ["lib.rs", "base/mod.rs", "task/mod.rs", "parts/mod.rs"].contains(&&*name),
                "{name} is in no layer"
            );
            continue;
        };
        let text = fs::read_to_string(&file).unwrap();
        let code =
            text.split("#[cfg(test)]").next().unwrap().split("#[cfg(all(test").next().unwrap();
        let code =
            Vec::from_iter(code.lines().filter(|line| !line.trim().starts_with("//"))).join("\n");
        for path in paths_after("crate::", &code) {
            let item = format!("/{}", path.split('/').next().unwrap());
            let exported = || layer(exports.iter().find(|export| export.ends_with(&item))?);
            let imported =
                layer(&path).or_else(exported).unwrap_or_else(|| panic!("{name}: what is {path}?"));
            assert!(imported <= rank, "{name} imports {path} from a later layer");
            imports += 1;
        }
    }
    assert!(imports > 500, "only {imports} imports were found");
}
