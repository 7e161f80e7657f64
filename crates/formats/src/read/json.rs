//! JSON documents, whole or cut short.

use std::io::Read;

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::{document, text};
use crate::{Error, limits};

/// A number, which some writers put in quotes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Number(pub(crate) f64);

impl<'de> Deserialize<'de> for Number {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        let number = value.as_f64().or_else(|| text::number(value.as_str()?));
        number.map(Self).ok_or_else(|| D::Error::custom("expected a number"))
    }
}

/// The document, and whether it was cut short. What the cut took must have a default in `T`.
pub(crate) fn read<T: DeserializeOwned>(input: impl Read) -> Result<(T, bool), Error> {
    let bytes = document::read(text::decoded(input), has_several_values)?;
    let text = String::from_utf8_lossy(&bytes);
    let placed = |error: serde_json::Error| {
        let place = format!("line {} column {}", error.line(), error.column());
        Error::at(&place, error.to_string().trim_end_matches(&format!(" at {place}")))
    };
    match serde_json::from_str(&text) {
        Ok(document) => Ok((document, false)),
        Err(error) if error.is_eof() => match serde_json::from_str(&closed(&text)) {
            Ok(document) => Ok((document, true)),
            Err(_) => Err(placed(error)),
        },
        Err(error) => Err(placed(error)),
    }
}

/// JSON is often all on one line, so the limit on lines goes to its values.
fn has_several_values(part: &[u8]) -> Result<(), Error> {
    let cause = || format!("a value is longer than {} MiB, which no capture's is", limits::LINE_LENGTH >> 20);
    memchr::memchr(b',', part).map(drop).ok_or_else(|| Error::Unsupported(cause()))
}

/// `text` up to the end of its last whole array or object, with the open ones closed.
///
/// Nothing is cut inside a flat array or object, so that no stack, sample or event is left half there.
fn closed(text: &str) -> String {
    let end =
        brackets(text).filter(|&(_, byte)| matches!(byte, b']' | b'}')).last().map_or(0, |(at, _)| at + 1);
    let mut open = Vec::new();
    for (_, byte) in brackets(&text[..end]) {
        match byte {
            b'[' => open.push(']'),
            b'{' => open.push('}'),
            _ => drop(open.pop()),
        }
    }
    text[..end].chars().chain(open.into_iter().rev()).collect()
}

/// The brackets outside strings, and where they are.
fn brackets(text: &str) -> impl Iterator<Item = (usize, u8)> {
    let (mut quoted, mut escaped) = (false, false);
    text.bytes().enumerate().filter(move |&(_, byte)| {
        quoted ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        !quoted && b"[]{}".contains(&byte)
    })
}
