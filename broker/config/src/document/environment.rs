//! `SLUICE_SECTION_KEY` overrides `key` under `[section]`.

use super::{Data, SpannedValue};
use crate::Error;

/// `sections` names each table that can be overridden, with its keys. Variables outside them are left alone, since
/// the command's client side and container platforms use the same prefix.
pub(crate) fn override_from(
    root: &mut SpannedValue,
    variables: &[(String, String)],
    sections: &[(&str, &[&str])],
) -> Result<(), Error> {
    for (variable, value) in variables.iter().filter(|(_, value)| !value.is_empty()) {
        for (section, keys) in sections {
            let prefix = format!("SLUICE_{}_", section.to_uppercase());
            let Some(key) = variable.strip_prefix(&prefix).map(str::to_lowercase) else { continue };
            if keys.contains(&key.as_str()) {
                if let Some(entry) = entry(root, section, variable).and_then(|table| entry(table, &key, variable)) {
                    *entry = SpannedValue::new(&key, variable, Data::Untyped(value.clone()));
                }
            } else if !is_service_link(&key) {
                let error = Error::new(variable, format!("there is no setting `{key}` under [{section}]"));
                return Err(error.suggest(&key, keys));
            }
        }
    }
    Ok(())
}

/// Kubernetes describes a service named `sluice-amqp` in variables such as `SLUICE_AMQP_SERVICE_HOST`.
fn is_service_link(key: &str) -> bool {
    key.split('_').any(|word| word == "service" || word == "port")
}

/// Adds the entry if need be. `None` if `table` is no table, which its reader reports.
fn entry<'a>(table: &'a mut SpannedValue, key: &str, place: &str) -> Option<&'a mut SpannedValue> {
    let Data::Table(entries) = &mut table.data else { return None };
    if !entries.iter().any(|entry| entry.key == key) {
        entries.push(SpannedValue::new(key, place, Data::Table(Vec::new())));
    }
    entries.iter_mut().find(|entry| entry.key == key)
}
