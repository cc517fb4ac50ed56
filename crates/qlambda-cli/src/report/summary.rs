//! A comparison as tables for the terminal, and as JSON.

use std::path::Path;

use itertools::Itertools;
use serde_json::{Value, json};

use super::{
    comparison::{Comparison, FEW_RUNS, Ranking, Row, Task},
    runs::{Run, Status},
};
use crate::output::{Report, counted, figure, grid};

const FAILURES_SHOWN: usize = 10;

impl Row {
    pub fn iqm_text(&self) -> String {
        self.iqm.map_or("–".into(), |iqm| figure(iqm.value))
    }

    pub fn interval_text(&self) -> String {
        self.interval()
            .map_or("–".into(), |iqm| format!("{} to {}", figure(iqm.low), figure(iqm.high)))
    }

    /// What became of its runs, where that is not simply a score.
    pub fn remarks(&self, target: Option<f64>) -> Vec<String> {
        let scores = || self.scores.iter().flatten();
        let counts = [
            (self.failed, "failed"),
            (self.capped, "capped"),
            (self.unfinished, "unfinished"),
            (self.repeats, "repeated"),
        ];
        let counts = counts.into_iter().filter(|(count, _)| *count > 0);
        let reached = target.map(|target| {
            format!("{} reached {target}", scores().filter(|&&score| score >= target).count())
        });
        counts.map(|(count, what)| format!("{count} {what}")).chain(reached).collect()
    }

    fn to_json(&self, env: Option<&str>, runs: &[Run]) -> Value {
        let run = |run: &Run| {
            let (status, error) = match &run.status {
                Status::Finished => ("finished", None),
                Status::Unfinished => ("unfinished", None),
                Status::Failed(cause) => ("failed", Some(cause)),
            };
            let Run { seed, steps, score, capped, .. } = run;
            let folder = run.folder.to_string_lossy();
            json!({ "run": folder, "seed": seed, "status": status, "steps": steps, "score": score, "capped": capped, "error": error })
        };
        json!({
            "env": env,
            "variant": self.variant,
            "runs": self.runs,
            "failed": self.failed,
            "capped": self.capped,
            "unfinished": self.unfinished,
            "iqm": self.iqm.map(|iqm| iqm.value),
            "low": self.iqm.map(|iqm| iqm.low),
            "high": self.iqm.map(|iqm| iqm.high),
            "details": runs.iter().map(run).collect_vec(),
        })
    }
}

impl Ranking {
    fn to_text(&self, target: Option<f64>) -> String {
        let cells = |(rank, row): (usize, &Row)| {
            let runs = [row.runs.to_string()].into_iter().chain(row.remarks(target)).join(", ");
            vec![rank.to_string(), row.variant.clone(), row.iqm_text(), row.interval_text(), runs]
        };
        grid(&["", "variant", "IQM", "95% interval", "runs"], (1..).zip(&self.rows).map(cells))
    }

    fn chances_to_json(&self, env: Option<&str>) -> Vec<Value> {
        let pair = |[(at, row), (other_at, other)]: [(usize, &Row); 2]| {
            let chance = self.chance(at, other_at)?;
            Some(json!({
                "env": env,
                "variant": row.variant,
                "other": other.variant,
                "probability": chance.value,
                "low": chance.low,
                "high": chance.high,
            }))
        };
        self.featured().iter().enumerate().array_combinations().filter_map(pair).collect()
    }
}

impl Task {
    /// What fresh seeds say of a sweep's winner, beside the best of the other variants.
    pub fn verdict(&self, fresh: &Row) -> String {
        let rival = self.ranking.rows.iter().find(|row| row.variant != fresh.variant);
        let compare = |rival: &Row| {
            let (leader, other) = (fresh.iqm?, rival.iqm?);
            let standing = match leader.value > other.value {
                _ if !fresh.is_comparable_with(rival) => return None,
                true if fresh.runs.min(rival.runs) < FEW_RUNS => "above",
                true if leader.low > other.high => "clearly above",
                true => "above, but within noise of,",
                false => "not above",
            };
            Some(format!(": {standing} the {} of {}", rival.iqm_text(), rival.variant))
        };
        let standing = rival.and_then(compare).unwrap_or_default();
        let remarks = fresh.remarks(None).into_iter().map(|remark| format!("; {remark}")).join("");
        let interval =
            fresh.interval().map_or(String::new(), |_| format!(" ({})", fresh.interval_text()));
        let (seeds, iqm) = (counted(fresh.runs, "fresh seed"), fresh.iqm_text());
        format!("On {seeds}, {} scores {iqm}{interval}{standing}{remarks}.", fresh.variant)
    }
}

impl Comparison {
    pub fn failures(&self) -> impl Iterator<Item = (&Run, &str)> {
        self.runs().filter_map(|run| match &run.status {
            Status::Failed(cause) => Some((run, cause.as_str())),
            _ => None,
        })
    }

    pub fn summary(&self, page: &Path) -> Report {
        let mut text = String::new();
        let (mut rows, mut confirmations, mut chances) = (Vec::new(), Vec::new(), Vec::new());
        for task in &self.tasks {
            let env = Some(task.name.as_str());
            text += &format!("{}\n{}", task.name, task.ranking.to_text(self.target_return));
            let groups = task.ranking.rows.iter().zip(&task.groups);
            rows.extend(groups.map(|(row, runs)| row.to_json(env, runs)));
            chances.extend(task.ranking.chances_to_json(env));
            for (row, runs) in &task.confirmations {
                text += &(task.verdict(row) + "\n");
                confirmations.push(row.to_json(env, runs));
            }
            text += "\n";
        }
        if let Some(overall) = &self.overall {
            text += "All environments, with each one's worst run as 0 and its best as 1\n";
            text += &(overall.to_text(None) + "\n");
            chances.extend(overall.chances_to_json(None));
        }
        if self.tasks.iter().flat_map(|task| &task.ranking.rows).any(|row| row.runs < FEW_RUNS) {
            text += &format!("With fewer than {FEW_RUNS} runs, a difference may well be luck.\n");
        }
        if self.runs().any(|run| run.capped) {
            text += "A capped score counts episodes that were stopped before their end, and ranks below whole ones.\n";
        }
        for (run, cause) in self.failures().take(FAILURES_SHOWN) {
            text += &format!("{} failed: {cause}\n", run.folder.display());
        }
        text += &format!("Wrote {}.\n", page.display());
        let overall = self.overall.iter().flat_map(|ranking| &ranking.rows);
        let json = json!({
            "rows": rows,
            "overall": overall.map(|row| row.to_json(None, &[])).collect_vec(),
            "comparisons": chances,
            "confirmations": confirmations,
            "report": page.to_string_lossy(),
        });
        Report { text, json }
    }
}
