//! `report`: what many runs show, as a page, plots and a table.

mod comparison;
mod curves;
mod diagnostics;
mod page;
mod runs;
mod statistics;
mod summary;

pub use comparison::Comparison;
use curves::Against;
use qlambda::{Result, replace_file};
pub use runs::Run;

use crate::{
    Context,
    arguments::Compare,
    output::{Report, file_name, require_ending},
};

pub fn report(arguments: &Compare, context: &Context) -> Result<Report> {
    require_ending(&arguments.out, &["html", "htm"])?;
    let mut runs = Run::read_all(&runs::find(&arguments.folders)?);
    runs.iter_mut().try_for_each(|run| run.score_if_needed(arguments, context))?;
    let comparison = Comparison::of(runs, None);
    replace_file(&arguments.out, comparison.to_html().as_bytes())?;
    if let Some(folder) = &arguments.svg {
        for (task, against) in itertools::iproduct!(&comparison.tasks, Against::BOTH) {
            let path = folder.join(format!("{}-{}.svg", file_name(&task.name), against.name()));
            task.curves(against)
                .map_or(Ok(()), |plot| replace_file(&path, plot.to_svg().as_bytes()))?;
        }
    }
    Ok(comparison.summary(&arguments.out))
}
