//! Reads JSON that every server will read the same way.

use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::error::Category;
use serde_json::{Map, Value};

/// Says why a request cannot be judged. It holds nothing of the request.
pub(crate) type Flaw = &'static str;
pub(super) type Object = Map<String, Value>;

/// One value, with no key twice in an object and nothing after it.
pub(crate) fn parse(bytes: &[u8]) -> Result<Value, Flaw> {
    match serde_json::from_slice(bytes) {
        Ok(Unambiguous(value)) => Ok(value),
        Err(error) if error.classify() == Category::Data => Err("a JSON object has a key twice"),
        Err(_) => Err("it is not one well-formed JSON value of at most 127 levels"),
    }
}

/// The objects of a batch, or the one object, and whether it is a batch.
pub(super) fn objects(value: &Value) -> Result<(Vec<&Object>, bool), Flaw> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let objects: Option<Vec<_>> = items.iter().map(Value::as_object).collect();
    let objects = objects.filter(|objects| !objects.is_empty());
    Ok((objects.ok_or("it is neither a JSON object nor a list of one or more")?, value.is_array()))
}

/// The value of a key. Some servers ignore the case of keys, so any other spelling of it is a flaw.
pub(crate) fn member<'o>(object: &'o Object, key: &str) -> Result<Option<&'o Value>, Flaw> {
    if object.keys().any(|other| other != key && folded(other).eq(folded(key))) {
        return Err("a JSON key differs only in letter case from one that is judged");
    }
    Ok(object.get(key))
}

/// The text of a key. Null counts as absent.
pub(super) fn text<'o>(object: &'o Object, key: &str) -> Result<Option<&'o str>, Flaw> {
    typed(object, key, Value::as_str)
}

/// The object under a key. Null counts as absent.
pub(super) fn object<'o>(object: &'o Object, key: &str) -> Result<Option<&'o Object>, Flaw> {
    typed(object, key, Value::as_object)
}

fn typed<'o, T>(object: &'o Object, key: &str, cast: fn(&'o Value) -> Option<T>) -> Result<Option<T>, Flaw> {
    let value = member(object, key)?.filter(|value| !value.is_null());
    value.map(|value| cast(value).ok_or("a JSON member has the wrong type")).transpose()
}

/// Going through upper case makes `ſ` an `s`, as it is to Go.
fn folded(key: &str) -> impl Iterator<Item = char> {
    key.chars().flat_map(char::to_uppercase).filter_map(|c| c.to_lowercase().next())
}

struct Unambiguous(Value);

impl<'de> Deserialize<'de> for Unambiguous {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Builder).map(Self)
    }
}

struct Builder;

impl<'de> Visitor<'de> for Builder {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(Unambiguous(item)) = access.next_element()? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut object = Object::new();
        while let Some((key, Unambiguous(value))) = access.next_entry()? {
            if object.insert(key, value).is_some() {
                return Err(A::Error::custom("duplicate key"));
            }
        }
        Ok(object.into())
    }
}
