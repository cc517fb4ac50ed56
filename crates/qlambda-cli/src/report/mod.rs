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
pub use runs::{Run, Status};

use crate::{
    Context,
    arguments::Compare,
    output::{Report, file_name},
    overwriting::{MARKUP, output_file, replace_own, sealed},
};

pub fn report(arguments: &Compare, context: &Context) -> Result<Report> {
    let out = output_file(arguments.out.as_deref(), "report.html", &["html", "htm"])?;
    let mut runs = Run::read_all(&runs::find(&arguments.folders)?);
    runs.iter_mut().try_for_each(|run| run.score_if_needed(arguments, context))?;
    let comparison = Comparison::of(runs, None);
    replace_file(&out, sealed(&comparison.to_html(), MARKUP).as_bytes())?;
    if let Some(folder) = &arguments.svg {
        for (task, against) in itertools::iproduct!(&comparison.tasks, Against::BOTH) {
            let path = folder.join(format!("{}-{}.svg", file_name(&task.name), against.name()));
            task.curves(against)
                .map_or(Ok(()), |plot| replace_own(&path, sealed(&plot.to_svg(), MARKUP)))?;
        }
    }
    Ok(comparison.summary(&out))
}
