//! Explanations across the border.

use std::path::PathBuf;

use pyo3::prelude::*;

use crate::errors::to_python;

/// As JSON, as text, and as a page.
pub type Explained = (String, String, String);

pub fn explained(explanation: qlambda::Explanation) -> Explained {
    let page = qlambda_cli::explanation_page(&explanation, "The policy");
    (serde_json::json!(explanation).to_string(), explanation.to_string(), page)
}

#[pyfunction]
pub fn write_page(path: PathBuf, page: &str) -> PyResult<()> {
    qlambda_cli::write_page(&path, page).map_err(to_python)
}
