//! `[[secret]]`, and `{ from_secret = "NAME" }` in a plugin's config.
//!
//! A config names a secret, and never a variable or a file. So whoever may deploy a plugin can give it only what the
//! broker's owner has set aside for plugins.

use crate::Error;
use crate::document::{Data, Section, SpannedValue};
use crate::secret::Secrets;
use crate::unique::read_unique;
use serde_json::Value as Json;
use sluice_engine::InterceptorSpec;
use std::collections::BTreeMap;

const REFERENCE: &str = "from_secret";
const VARIABLE_PREFIX: &str = "SLUICE_SECRET_";
/// In place of a secret that is written into the config itself.
const MASK: &str = "[secret]";

#[derive(Clone, Default)]
pub(crate) struct PluginSecrets {
    listed: BTreeMap<String, String>,
    variables: Vec<(String, String)>,
}

/// What becomes of plain text in a setting that its plugin declares to be a secret.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum PlainText {
    Hidden,
    /// It would be stored, and copied into backups.
    Refused,
}

impl PluginSecrets {
    pub fn read(root: &Section, secrets: &Secrets) -> Result<Self, Error> {
        let entries = root.entries("secret", &["name", "value", "value_file"])?;
        let secret = |entry: &Section| {
            Ok((entry.required("name")?.name()?, secrets.read(entry.exactly_one(&["value", "value_file"])?)?))
        };
        let listed = read_unique(&entries, secret, |(name, _)| name.clone())?;
        Ok(Self { listed: listed.into_iter().collect(), ..Self::of_variables(secrets.variables) })
    }

    pub fn of_variables(variables: &[(String, String)]) -> Self {
        let variables = variables.iter().filter(|(name, _)| name.starts_with(VARIABLE_PREFIX));
        Self { listed: BTreeMap::new(), variables: variables.cloned().collect() }
    }

    /// Gives an interceptor this config, with each secret's text in place of its name.
    pub fn configure(&self, spec: &mut InterceptorSpec, config: &SpannedValue, plain: PlainText) -> Result<(), Error> {
        // This also bounds the depth.
        config.fields()?;
        let (mut whole, mut shown) = (config.clone(), config.clone());
        let mut search = Search { secrets: self, plain, found: Vec::new() };
        let schema = &spec.module.manifest().config;
        search.within(&mut whole, &mut shown, &[schema])?;
        spec.secrets = sluice_engine::Secrets::new(&search.found, shown.fields()?);
        spec.config = Some(whole.fields()?);
        Ok(())
    }

    fn look_up(&self, reference: &SpannedValue) -> Result<String, Error> {
        let name = reference.name()?;
        let spelled = name.chars().map(|it| if it.is_ascii_alphanumeric() { it.to_ascii_uppercase() } else { '_' });
        let variable = format!("{VARIABLE_PREFIX}{}", String::from_iter(spelled));
        let set = self.variables.iter().find(|(known, text)| *known == variable && !text.is_empty());
        match self.listed.get(&name).or(set.map(|(_, text)| text)) {
            Some(text) if !text.contains(char::REPLACEMENT_CHARACTER) => Ok(text.clone()),
            Some(_) => Err(reference.error(format!("the secret {name:?} is not UTF-8 text"))),
            None => Err(reference.error(format!("the broker has no secret {name:?}")).hint(format!(
                "list it as a [[secret]] in the config file, or start the broker with the variable {variable}"
            ))),
        }
    }
}

struct Search<'a> {
    secrets: &'a PluginSecrets,
    plain: PlainText,
    found: Vec<String>,
}

impl Search<'_> {
    /// `whole` and `shown` start as the same value, which any of the `schemas` may describe.
    fn visit(&mut self, whole: &mut SpannedValue, shown: &mut SpannedValue, schemas: &[&Json]) -> Result<(), Error> {
        if let Some(reference) = whole.child(REFERENCE) {
            if whole.children().len() > 1 {
                return Err(reference.error(format!("`{REFERENCE}` must be the only key of its table")));
            }
            let text = self.secrets.look_up(reference)?;
            self.found.push(text.clone());
            whole.data = Data::Text(text);
        } else if let Data::Text(text) = &whole.data
            && schemas.iter().any(|schema| schema["format"] == "secret")
        {
            if self.plain == PlainText::Refused {
                let error = whole.error(format!("`{}` is a secret, and a deploy would store its text", whole.key));
                return Err(error.hint(format!("write {{ {REFERENCE} = \"NAME\" }}, and give the broker that secret")));
            }
            self.found.push(text.clone());
            shown.data = Data::Text(MASK.into());
        }
        self.within(whole, shown, schemas)
    }

    fn within(&mut self, whole: &mut SpannedValue, shown: &mut SpannedValue, schemas: &[&Json]) -> Result<(), Error> {
        let (Data::List(own) | Data::Table(own), Data::List(twins) | Data::Table(twins)) =
            (&mut whole.data, &mut shown.data)
        else {
            return Ok(());
        };
        for (child, twin) in own.iter_mut().zip(twins) {
            let mut inner = Vec::new();
            for schema in schemas {
                let described = [&schema["properties"][&child.key], &schema["additionalProperties"], &schema["items"]];
                described.into_iter().for_each(|schema| alternatives(schema, &mut inner));
            }
            self.visit(child, twin, &inner)?;
        }
        Ok(())
    }
}

/// A schema, and those that it offers a choice of.
fn alternatives<'a>(schema: &'a Json, all: &mut Vec<&'a Json>) {
    all.extend(Some(schema).filter(|schema| schema.is_object()));
    let choices = ["anyOf", "oneOf"].into_iter().filter_map(|key| schema[key].as_array());
    choices.flatten().for_each(|choice| alternatives(choice, all));
}
