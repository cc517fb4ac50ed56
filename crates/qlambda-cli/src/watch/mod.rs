//! `watch`: a film of a policy, and a map of its values.

mod canvas;
mod film;
mod map;
mod scene;
mod sketches;

use std::path::PathBuf;

use film::Film;
use qlambda::{Config, Environment, Error, Moment, Policy, Result, Space, replace_file};
use serde_json::json;

use crate::{
    Context,
    arguments::Watch,
    host::choose,
    output::{Report, counted, figure},
    overwriting::{output_file, replace_own, require_own},
};

const MAX_STEPS: u64 = 100_000;

pub fn watch(arguments: &Watch, context: &Context) -> Result<Report> {
    if arguments.max_steps > MAX_STEPS {
        return Err(Error::Invalid(format!("--max-steps can be at most {MAX_STEPS}")));
    }
    let (policy, run) = (arguments.policy.load()?, &arguments.policy.run);
    let config = if run.is_dir() { Config::of_run(run)? } else { Config::default() };
    let id = arguments.env.as_deref().or(config.env.as_deref());
    let sketch = id.and_then(sketches::of);

    let gif = output_file(arguments.out.as_deref(), "play.gif", &["gif"])?;
    let mut png = gif.with_extension("").into_os_string();
    png.push("-values.png");
    let png = map::can_show(&policy).then(|| PathBuf::from(png));
    png.as_deref().map_or(Ok(()), require_own)?;

    let (mut text, mut json, mut path) = (String::new(), json!({}), Vec::new());
    if (policy.has_action_values() && id.is_some()) || png.is_none() {
        let mut environment =
            choose(context.host, arguments.env.as_deref(), &arguments.env_args, &config)?;
        let (bytes, last) = film(&policy, &mut environment, arguments, context, &mut path)?;
        replace_file(&gif, &bytes)?;
        let (out, steps, earned) = (gif.to_string_lossy(), last.step, figure(last.earned));
        let cut = if last.action.is_some() { ", where --max-steps cut the episode" } else { "" };
        text = format!(
            "Wrote {out}: a return of {earned} in {}{cut}.\n",
            counted(steps as usize, "step")
        );
        json = json!({ "gif": out, "steps": steps, "return": last.earned });
    }
    if let Some(out) = png {
        replace_own(&out, map::draw(&policy, sketch, &path)?.to_png())?;
        text += &format!("Wrote {}: the values and the policy.\n", out.display());
        json["values"] = out.to_string_lossy().into();
    }
    Ok(Report { text, json })
}

/// Gives the GIF and the last moment, and adds the first two numbers of each observation to `path`.
fn film(
    policy: &Policy,
    environment: &mut Environment,
    arguments: &Watch,
    context: &Context,
    path: &mut Vec<Vec<f32>>,
) -> Result<(Vec<u8>, Moment)> {
    let id = environment.name().map_or("", |(id, _)| id).to_owned();
    let showing = policy.show(environment, arguments.seed)?;
    let spec = showing.spec().clone();
    let is_discrete = matches!(spec.spaces.observations.frames().0, Space::Discrete(_));
    let mut film = Film::new(arguments.fps.unwrap_or(if is_discrete { 4 } else { 25 }));
    let (mut scene, mut last) = (scene::Scene::new(&id, &spec), None);
    for moment in showing.take(arguments.max_steps as usize + 1) {
        if context.signals.exit_status().is_some() {
            return Err(Error::Interrupted);
        }
        let moment = last.insert(moment?);
        path.push(moment.observation.iter().copied().take(2).collect());
        film.add(scene.draw(moment));
    }
    Ok((film.finish(), last.expect("an episode has a first moment")))
}
