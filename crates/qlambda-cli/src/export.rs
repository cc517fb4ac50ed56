//! `export`.

use indicatif::HumanCount;
use qlambda::{Error, Result};
use serde_json::json;

use crate::{arguments::Export, output::Report};

pub fn export(Export { policy, out }: &Export) -> Result<Report> {
    let is_onnx = out.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("onnx"));
    if out.is_file() && !is_onnx {
        let problem = "exists and is no .onnx file, so it is not replaced";
        return Err(Error::Invalid(format!("{} {problem}", out.display())));
    }
    let policy = policy.load()?;
    policy.export_onnx(out)?;
    Ok(Report {
        text: format!(
            "Wrote the policy of step {} to {}.\n",
            HumanCount(policy.steps()),
            out.display()
        ),
        json: json!({ "out": out.to_string_lossy(), "policy_steps": policy.steps() }),
    })
}
