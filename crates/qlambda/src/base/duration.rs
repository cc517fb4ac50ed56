//! How long a step took, and what that does to its discount.

/// Says what is wrong with a duration. NaN stands for a missing one.
pub(crate) fn check_duration(duration: f64) -> Result<(), String> {
    match duration {
        _ if duration.is_nan() => Err("the duration is missing".into()),
        0.0..f64::INFINITY => Ok(()),
        _ => Err(format!("the duration is {duration}, but it must be finite and not negative")),
    }
}

/// Says so if a `gamma` that suggests a long horizon leaves almost none over steps of this usual duration.
pub(crate) fn check_horizon(gamma: f64, duration: f64) -> Result<(), String> {
    let discount = discount_over(gamma, duration);
    if gamma <= 0.5 || discount > 0.05 {
        return Ok(());
    }
    Err(format!(
        "`gamma` is {gamma} for each unit of time, and a step takes about {duration:.0} units, so what follows it counts only {discount:.1e}; give durations in larger units, or a `gamma` nearer 1, such as {}",
        discount_over(gamma, 1.0 / duration)
    ))
}

/// γ to the power of a duration. It never rounds to 0, which would stand for a termination.
#[inline]
pub(crate) fn discount_over(gamma: f64, duration: f64) -> f64 {
    const LEAST: f64 = 1e-100;
    if duration == 1.0 { gamma } else { libm::pow(gamma, duration).max(LEAST.min(gamma)) }
}
