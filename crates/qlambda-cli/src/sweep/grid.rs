//! From a sweep's arguments to its variants, each with only the settings that it uses.

use std::path::Path;

use itertools::Itertools;
use qlambda::{
    Config, Environment, Error, Goal, Preview, Result, Settings,
    settings::{Preset, Table, Value, is_none, parse_value},
};

use super::{
    job::{Description, ModelFile, describe, task_name},
    local::Footprint,
};
use crate::{
    Host,
    arguments::{Sweep, read_config},
    host::choose,
};

const MAX_RUNS: u64 = 100_000;

/// One agent with one value of each varied key that it uses.
pub struct Variant {
    pub name: String,
    /// With the settings that have an effect in any environment.
    pub config: Config,
    /// One for each environment.
    pub cells: Vec<Cell>,
}

/// A variant in one environment.
pub struct Cell {
    pub env: String,
    pub task: String,
    pub file: Option<ModelFile>,
    pub config: Config,
    pub description: Description,
    pub bytes: f64,
}

pub fn variants(arguments: &Sweep, host: &dyn Host) -> Result<Vec<Variant>> {
    let (agents, axes) = (agents(arguments)?, axes(arguments)?);
    let factors = [agents.len(), arguments.envs.len().max(1)].into_iter();
    let factors = factors.chain(axes.iter().map(Vec::len));
    let runs = factors.fold(arguments.seeds, |runs, factor| runs.saturating_mul(factor as u64));
    if !(1..=MAX_RUNS).contains(&runs) {
        return Err(Error::Invalid(format!("a sweep has 1 to {MAX_RUNS} runs, not {runs}")));
    }
    let (mut variants, mut refusals) = (Vec::new(), Vec::new());
    let mut used = Table::new();
    for (name, base) in &agents {
        let mut places = places(arguments, base, host)?;
        for choices in axes.iter().multi_cartesian_product() {
            let mut config = base.clone();
            choices.iter().try_for_each(|choice| choice.apply(&mut config))?;
            let previews = places.iter_mut().map(|place| place.preview(&config)).collect_vec();
            let variant = chosen(&config, &previews.iter().map(Result::as_ref).collect_vec())?;
            used.extend(variant.to_table());
            let named =
                choices.iter().filter(|choice| variant.to_table().contains_key(&choice.key));
            let name = named.fold(name.clone(), |name, choice| {
                format!("{name} {}={}", choice.key, choice.text)
            });
            let cells =
                places.iter().zip(&previews).map(|(place, preview)| place.cell(&config, preview));
            variants.push(Variant { name, cells: cells.try_collect()?, config: variant });
            refusals.push(previews.into_iter().map(Result::err).collect_vec());
        }
    }
    refuse_the_hopeless(refusals)?;
    refuse_unused(arguments, &axes, &used)?;
    Ok(variants.into_iter().unique_by(|variant| variant.name.clone()).collect())
}

/// Each agent's name, and its config: the flags, over its file, over `--config`.
fn agents(arguments: &Sweep) -> Result<Vec<(String, Config)>> {
    let shared = arguments.settings.read()?;
    let own_agent = [shared.agent.clone().unwrap_or(Preset::DEFAULT.into())];
    let typed = if arguments.agent.is_empty() { &own_agent[..] } else { &arguments.agent };
    let typed = typed.iter().map(|name| name.trim()).unique().collect_vec();
    let stem = |name: &str| Path::new(name).file_stem().unwrap_or_default().display().to_string();
    let agent = |&name: &&str| {
        let (mut config, mut label) = (shared.clone(), stem(name));
        if let Some(path) = as_file(name) {
            let file = read_config(path)?;
            config.settings = file.settings.clone().or(file.inherited.clone()).or(config.settings);
            let mut entries = Config { settings: Settings::default(), ..file }.to_table();
            entries.remove("format_version");
            entries.iter().try_for_each(|(key, value)| config.set(key, value))?;
            config = arguments.settings.over(config)?;
            if typed.iter().filter(|other| stem(other) == label).count() > 1 {
                label = name.into();
            }
        } else {
            label = Preset::named(name)?.name.into();
            config.set_agent(name)?;
        }
        config.set_agent(&config.agent.clone().unwrap_or(Preset::DEFAULT.into()))?;
        config.steps = arguments.steps.or(config.steps).or(Some(Goal::DEFAULT_STEPS));
        // What is inherited is dropped where it has no effect.
        config.inherited = std::mem::take(&mut config.settings).or(config.inherited);
        Ok((label, Config { target_return: None, ..config }))
    };
    typed.iter().map(agent).collect()
}

fn as_file(agent: &str) -> Option<&Path> {
    let path = Path::new(agent.trim());
    path.extension()?.eq_ignore_ascii_case("toml").then_some(path)
}

/// One value of a varied key.
struct Choice {
    key: String,
    text: String,
}

impl Choice {
    fn apply(&self, config: &mut Config) -> Result<()> {
        match self.key.as_str() {
            "steps" => config.set(&self.key, &parse_value(&self.text)),
            key => config.inherited.set(key, &parse_value(&self.text)),
        }
    }
}

fn axes(arguments: &Sweep) -> Result<Vec<Vec<Choice>>> {
    let varied = || arguments.vary.iter().map(|(key, _)| Settings::spelled(key));
    let fixed = arguments.settings.set.iter().map(|(key, _)| Settings::spelled(key)).unique();
    let fixed = fixed.chain(arguments.steps.map(|_| "steps".into()));
    if let Some(key) = varied().chain(fixed).duplicates().find(|key| varied().contains(key)) {
        return Err(Error::Invalid(format!("`{key}` is varied, so it cannot be given again")));
    }
    let axis = |(key, (_, texts)): (String, &(_, Vec<String>))| {
        if ["seed", "agent", "env"].contains(&key.as_str()) {
            return Err(Error::Invalid(format!(
                "--vary is for settings; list environments first, agents in --agent, and count seeds with --seeds, not --vary {key}"
            )));
        }
        // However a value is spelt, it names the same variant.
        let spelled = |text: &String| match parse_value(text) {
            Value::String(_) => text.clone(),
            value if is_none(&value) => text.clone(),
            value => value.to_string().replace(", ", ","),
        };
        let texts = texts.iter().map(spelled).unique();
        let choice = |text: String| {
            let (choice, mut alone) = (Choice { key: key.clone(), text }, Config::default());
            choice.apply(&mut alone)?;
            alone.inherited.check_ranges().map(|()| choice)
        };
        texts.map(choice).collect()
    };
    varied().zip(&arguments.vary).map(axis).collect()
}

/// An environment, with the arguments that one agent's file may have added.
struct Place {
    id: String,
    args: Table,
    file: Option<ModelFile>,
    environment: Environment,
    footprint: Footprint,
}

fn places(arguments: &Sweep, config: &Config, host: &dyn Host) -> Result<Vec<Place>> {
    let typed = arguments.envs.iter().unique().map(|id| Some(id.as_str()));
    let place = |typed| {
        let source = || {
            let mut environment = choose(host, typed, &arguments.env_args, config)?;
            environment.adapt_to(&config.inherited);
            Ok(environment)
        };
        let mut environment = source()?;
        let (id, args) =
            environment.name().map(|(id, args)| (id.to_owned(), args.clone())).unwrap_or_default();
        let footprint = Footprint::measure(&mut environment, source).unwrap_or_default();
        Ok(Place { file: ModelFile::of(&environment), id, args, environment, footprint })
    };
    typed.pad_using(1, |_| None).map(place).collect()
}

impl Place {
    fn preview(&mut self, config: &Config) -> Result<Preview> {
        let preview = config.preview(&mut self.environment)?;
        match preview.settings.policy {
            None => Ok(preview),
            Some(_) => Err(Error::Invalid(
                "a sweep ranks the policies that its runs find, and this agent evaluates a given one".into(),
            )),
        }
    }

    fn cell(&self, config: &Config, preview: &Result<Preview>) -> Result<Cell> {
        let effective = chosen(config, &[preview.as_ref()])?;
        let config = Config { env: None, env_args: self.args.clone(), ..effective };
        let (in_effect, bytes) = preview
            .as_ref()
            .map_or((&config.settings, 0.0), |preview| (&preview.settings, preview.bytes));
        // One more copy is for evaluation.
        let copies = in_effect.n_envs.unwrap_or(1) * in_effect.actors.unwrap_or(1) + 1;
        Ok(Cell {
            env: self.id.clone(),
            task: task_name(&self.id, &config),
            file: self.file.clone(),
            description: describe(&config, in_effect),
            bytes: bytes + self.footprint.process + copies as f64 * self.footprint.copy,
            config,
        })
    }
}

/// `config` with the inherited settings that have an effect in any of `previews` as its own.
/// Where there is no telling, all are kept, so that the run fails for the user to see.
fn chosen(config: &Config, previews: &[Result<&Preview, &Error>]) -> Result<Config> {
    let in_effect =
        previews.iter().flatten().map(|preview| preview.settings.to_table()).collect_vec();
    let mut effective = Config { inherited: Settings::default(), ..config.clone() };
    for (key, value) in &config.inherited.to_table() {
        if in_effect.is_empty() || in_effect.iter().any(|table| table.contains_key(key)) {
            effective.settings.set(key, value)?;
        }
    }
    Ok(effective)
}

/// A combination with no meaning is a failed run among others. But where no variant can be
/// trained in an environment, the command itself is wrong.
fn refuse_the_hopeless(mut refusals: Vec<Vec<Option<Error>>>) -> Result<()> {
    let is_hopeless = |&place: &usize| {
        refusals.iter().all(|refusal| matches!(refusal[place], Some(Error::Invalid(_))))
    };
    let place = (0..refusals[0].len()).find(is_hopeless);
    place.and_then(|place| refusals[0][place].take()).map_or(Ok(()), Err)
}

fn refuse_unused(arguments: &Sweep, axes: &[Vec<Choice>], used: &Table) -> Result<()> {
    let mut given = arguments.settings.read()?;
    given.inherited = std::mem::take(&mut given.settings);
    for file in arguments.agent.iter().filter_map(|name| as_file(name)) {
        given.inherited = read_config(file)?.settings.or(given.inherited);
    }
    axes.iter().flatten().try_for_each(|choice| choice.apply(&mut given))?;
    let given = given.inherited.to_table();
    match Settings::keys().find(|key| given.contains_key(key.name) && !used.contains_key(key.name))
    {
        None => Ok(()),
        Some(key) => Err(Error::Invalid(format!(
            "`{}` would have no effect on any of these agents: it needs {}",
            key.name, key.needs
        ))),
    }
}
