//! Picks each key's value from the highest layer that has one.

use std::path::Path;

use clap::{Arg, ArgMatches, parser::ValueSource};
use config::{Config, ConfigError, Map, Source, Value};

use super::{Error, Input, file, flag_name, is_secret, variable_name};

pub(super) const DEFAULT: &str = "the default";

/// The value that won, still as text.
pub(super) struct Chosen<'a> {
    pub(super) key: &'a Arg,
    pub(super) text: String,
    pub(super) origin: String,
}

impl Chosen<'_> {
    pub(super) fn as_flag(&self) -> String {
        format!("{}={}", flag_name(self.key), self.text)
    }
}

/// Values that remember where they came from.
#[derive(Debug, Clone, Default)]
pub(super) struct Layer(Map<String, Value>);

impl Layer {
    pub(super) fn set(&mut self, key: &Arg, origin: &str, text: &str) {
        let value = Value::new(Some(&origin.to_owned()), text);
        self.0.insert(key.get_id().to_string(), value);
    }
}

impl Source for Layer {
    fn clone_into_box(&self) -> Box<dyn Source + Send + Sync> {
        Box::new(self.clone())
    }

    fn collect(&self) -> Result<Map<String, Value>, ConfigError> {
        Ok(self.0.clone())
    }
}

pub(super) fn choose<'a>(
    keys: &'a [Arg],
    file: Option<&Path>,
    input: &Input,
    flags: &ArgMatches,
) -> Result<Vec<Chosen<'a>>, Error> {
    let file = file.map(|path| file::read(path, keys)).transpose()?;
    let mut merged = Config::builder()
        .add_source(defaults(keys))
        .add_source(file.unwrap_or_default())
        .add_source(environment(keys, input)?)
        .add_source(command_line(keys, flags))
        .build()?
        .collect()?;
    let chosen = keys.iter().filter_map(|key| {
        let value = merged.remove(key.get_id().as_str())?;
        Some(Chosen {
            key,
            origin: value.origin().unwrap_or_default().to_owned(),
            text: value.to_string(),
        })
    });
    Ok(chosen.collect())
}

fn defaults(keys: &[Arg]) -> Layer {
    let mut layer = Layer::default();
    for key in keys {
        if let Some(value) = key.get_default_values().first() {
            layer.set(key, DEFAULT, &value.to_string_lossy());
        }
    }
    layer
}

fn environment(keys: &[Arg], input: &Input) -> Result<Layer, Error> {
    let mut layer = Layer::default();
    for key in keys {
        let name = key.get_id().as_str();
        let Some(value) = input.variable(name) else {
            continue;
        };
        let origin = format!("the variable {}", variable_name(name));
        let Some(text) = value.to_str() else {
            return Err(Error::BadValue {
                key: name.into(),
                origin,
                reason: "it is not UTF-8".into(),
            });
        };
        // Secrets made with `echo` and env files saved on Windows bring their line ending along.
        let text = if is_secret(key) { text.trim_end_matches(['\r', '\n']) } else { text.trim() };
        if !text.is_empty() {
            layer.set(key, &origin, text);
        }
    }
    Ok(layer)
}

fn command_line(keys: &[Arg], flags: &ArgMatches) -> Layer {
    let mut layer = Layer::default();
    for key in keys {
        let name = key.get_id().as_str();
        if flags.value_source(name) == Some(ValueSource::CommandLine)
            && let Some(text) = flags.get_one::<String>(name)
        {
            layer.set(key, &format!("the flag {}", flag_name(key)), text);
        }
    }
    layer
}
