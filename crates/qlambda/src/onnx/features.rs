//! From one column for each feature of a log to the observations that it was fitted on.

use std::f64::consts::{FRAC_PI_2, TAU};

use super::{Graph, Tensor, graph::Element, numbers};
use crate::{
    Schema,
    task::data::{Feature, Reading},
};

/// A date is its days since 1970, and a missing value is NaN.
pub(super) fn encode_features<'g>(graph: &'g Graph, schema: &Schema) -> Tensor<'g> {
    let columns = graph.input("obs", f32::CODE, &[schema.features.len()]);
    let encoded = schema
        .features
        .iter()
        .enumerate()
        .flat_map(|(index, feature)| encode(feature, schema.one_hot, columns.pick([index])));
    graph.concat(&Vec::from_iter(encoded))
}

/// As `Feature::write`.
fn encode<'g>(feature: &Feature, one_hot: bool, column: Tensor<'g>) -> Vec<Tensor<'g>> {
    let (graph, is_present) = (column.graph, column.op("Equal", &[column]));
    let filled = feature
        .gaps
        .as_ref()
        .map_or(column, |gaps| is_present.op("Where", &[column, graph.float(gaps.usual)]));
    let mut parts = match (&feature.categories, &feature.dates) {
        (Some(labels), _) if feature.is_indexed => {
            let codes = graph.vector(numbers(labels).into_iter().map(|code| code as f32));
            let switches = column.op("Equal", &[codes]).cast::<f32>();
            let [new, missing] = [Reading::New, Reading::Missing]
                .map(|reading| graph.float(feature.index(reading) as f64));
            let is_known = switches.reduce("ReduceMax", 1).cast::<bool>();
            vec![is_known.op(
                "Where",
                &[
                    switches.best().cast::<f32>().rows_of(&[1]),
                    is_present.op("Where", &[new, missing]),
                ],
            )]
        }
        (Some(labels), _) => {
            let codes = graph.vector(numbers(labels).into_iter().map(|code| code as f32));
            let mut switches = column.op("Equal", &[codes]).cast::<f32>();
            if let Some(gaps) = &feature.gaps {
                let commonest =
                    (0..labels.count()).map(|index| f32::from(index == gaps.usual as usize));
                let stand_in = if one_hot {
                    graph.vector(gaps.shares.iter().copied())
                } else {
                    graph.vector(commonest)
                };
                switches =
                    switches + (graph.float(1.0) - switches.reduce("ReduceMax", 1)) * stand_in;
            }
            let values = (0..labels.count()).map(|index| labels.numbering().number(index) as f32);
            vec![if one_hot {
                switches
            } else {
                (switches * graph.vector(values)).sum(1).rows_of(&[1])
            }]
        }
        (_, Some(dates)) => {
            let days = filled - graph.float(dates.first);
            let frequencies =
                graph.vector(dates.frequencies.iter().flat_map(|&frequency| [frequency as f32; 2]));
            let are_daily =
                graph.vector(dates.frequencies.iter().flat_map(|&frequency| [frequency >= TAU; 2]));
            let phases =
                graph.vector(dates.frequencies.iter().flat_map(|_| [0.0, FRAC_PI_2 as f32]));
            vec![
                days.clip(0.0, dates.last - dates.first),
                (are_daily.op("Where", &[days, days.op("Floor", &[])]) * frequencies - phases)
                    .op("Cos", &[]),
            ]
        }
        _ => vec![filled],
    };
    parts.extend(feature.is_flagged().then(|| graph.float(1.0) - is_present.cast::<f32>()));
    parts
}
