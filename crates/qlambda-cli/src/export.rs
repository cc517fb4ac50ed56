//! `export`.

use indicatif::HumanCount;
use qlambda::Result;
use serde_json::json;

use crate::{arguments::Export, output::Report, overwriting::output_file};

pub fn export(Export { policy, out }: &Export) -> Result<Report> {
    let out = output_file(out.as_deref(), "policy.onnx", &["onnx"])?;
    let policy = policy.load()?;
    policy.export_onnx(&out)?;
    let texts = policy.text_inputs();
    let hints = String::from_iter(texts.iter().map(|name| {
        format!("For the input `{name}`, pass what `qlambda.encode_text` makes of the string.\n")
    }));
    Ok(Report {
        text: format!(
            "Wrote the policy of step {} to {}.\n{hints}",
            HumanCount(policy.steps()),
            out.display()
        ),
        json: json!({ "out": out.to_string_lossy(), "policy_steps": policy.steps(), "text_inputs": texts }),
    })
}
