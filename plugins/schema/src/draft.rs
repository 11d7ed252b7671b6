//! The drafts of JSON Schema, and which keywords each of them has.

use sluice_sdk::{Error, Result, Value};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Draft {
    V4,
    V6,
    V7,
    V2019,
    V2020,
}

impl Draft {
    /// The draft that a schema's `$schema` names, if it names one.
    pub fn named_by(schema: &Value) -> Result<Option<Self>> {
        let uri = schema.get("$schema").and_then(Value::as_str).unwrap_or_default();
        let path = uri.split_once("://json-schema.org/").map_or("", |(_, path)| path);
        Ok(Some(match path.rsplit_once('/').map_or("", |(folder, _)| folder) {
            "" => return Ok(None),
            "draft-04" | "draft-05" => Self::V4,
            "draft-06" => Self::V6,
            "draft-07" => Self::V7,
            "draft/2019-09" => Self::V2019,
            "draft/2020-12" => Self::V2020,
            _ => return Err(Error::new(format!("`$schema`: {uri} is not draft 4, 6, 7, 2019-09 or 2020-12"))),
        }))
    }

    /// What a schema gives for a keyword. One that came with a later draft means nothing.
    pub fn get<'a>(self, schema: &'a Value, keyword: &str) -> Option<&'a Value> {
        schema.get(keyword).filter(|_| self.has(keyword))
    }

    pub fn has(self, keyword: &str) -> bool {
        match keyword {
            "id" => self == Self::V4,
            "$id" | "const" | "contains" | "propertyNames" => self >= Self::V6,
            "if" => self >= Self::V7,
            "$anchor" | "dependentRequired" | "dependentSchemas" | "minContains" | "maxContains" => self >= Self::V2019,
            "unevaluatedItems" | "unevaluatedProperties" | "$recursiveAnchor" | "$recursiveRef" => self >= Self::V2019,
            "$dynamicAnchor" | "$dynamicRef" | "prefixItems" => self >= Self::V2020,
            _ => true,
        }
    }

    /// Up to draft 7, a schema with a `$ref` is that reference and nothing else.
    pub fn ignores_all_but_ref(self, schema: &Value) -> bool {
        self <= Self::V7 && schema.get("$ref").is_some()
    }
}
