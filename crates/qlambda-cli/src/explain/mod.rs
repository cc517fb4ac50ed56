//! `explain`.

mod page;

use std::path::Path;

pub use page::explanation_page;
use qlambda::{Config, DataTable, Result, replace_file};

use crate::{
    Context,
    arguments::Explain,
    host::choose,
    output::Report,
    overwriting::{MARKUP, output_file, sealed},
};

pub fn explain(arguments: &Explain, context: &Context) -> Result<Report> {
    let Explain { policy: options, data, env, env_args, rules, out } = arguments;
    let (policy, run, mut signals) = (options.load()?, &options.run, &context.signals);
    let config = if run.is_dir() { Config::of_run(run)? } else { Config::default() };
    let explanation = match data {
        Some(data) => {
            let schema = policy.table_schema();
            let features = Vec::from_iter(schema.features().map(|(name, _)| name));
            policy.explain_on(&DataTable::read(data, &features)?, *rules)?
        }
        None if env.is_some()
            || !env_args.over(Default::default()).is_empty()
            || (config.env.is_some() && !policy.explains_itself()) =>
        {
            let mut environment = choose(context.host, env.as_deref(), env_args, &config)?;
            policy.explain_in(&mut environment, *rules, &mut signals)?
        }
        None => policy.explain(*rules)?,
    };
    let mut text = explanation.to_string();
    if let Some(out) = out {
        write_page(out, &explanation_page(&explanation, &run.to_string_lossy()))?;
        text += &format!("\nWrote {}.\n", out.display());
    }
    Ok(Report { text, json: serde_json::json!(explanation) })
}

/// Writes a page to a path that must end as one's does.
pub fn write_page(path: &Path, page: &str) -> Result<()> {
    replace_file(&output_file(Some(path), "", &["html", "htm"])?, sealed(page, MARKUP).as_bytes())
}
