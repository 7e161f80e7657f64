//! How a stream describes its kinds of event. A layout that cannot be read costs the fields, not the events.

use crate::bytes::Reader;
use crate::{EventType, Field, FieldType, Provider};

const STRUCT: u32 = 1;
const ARRAY: u32 = 19;

/// Reads a row of version 4 or 5: the id that events refer to, and what it stands for.
pub(super) fn read_v4(payload: &[u8]) -> Option<(u32, EventType)> {
    let row = &mut Reader::new(payload);
    let (key, provider) = (row.u32()?, Provider::named(&row.utf16()?.to_string()));
    let (id, name) = (row.u32()?, row.utf16()?.to_string());
    let version = row.skip(8)?.u32()?;
    let fields = row.skip(4).and_then(fields_v4_or_v5);
    Some((key, described(EventType::numbered(provider, id, version), name, fields)))
}

/// Reads a row of version 6.
pub(super) fn read_v6(row: &mut Reader<'_>) -> Option<(u32, EventType)> {
    let (key, provider) = (row.varint32()?, Provider::named(&row.utf8()?));
    let (id, name) = (row.varint32()?, row.utf8()?);
    let mut fields = fields_v6(row, FieldType::MAX_DEPTH);
    if provider == Provider::UniversalSystem {
        // It declares its texts as single characters.
        let texts = fields.iter_mut().flatten().filter(|field| field.kind == FieldType::Char(1));
        texts.for_each(|field| field.kind = FieldType::Array(FieldType::Char(1).into()));
    }
    let version = fields.as_ref().and_then(|_| version_v6(&mut row.sized()?)).unwrap_or(0);
    Some((key, described(EventType::numbered(provider, id, version.into()), name, fields)))
}

/// The runtime leaves the names and fields of its own events out.
fn described(mut kind: EventType, name: String, fields: Option<Vec<Field>>) -> EventType {
    if !name.is_empty() {
        kind.name = name;
    }
    if let Some(fields) = fields.filter(|fields| !fields.is_empty()) {
        kind.fields = fields;
    }
    kind
}

/// Version 5 keeps layouts with arrays in a tag, where older readers do not look.
fn fields_v4_or_v5(row: &mut Reader<'_>) -> Option<Vec<Field>> {
    const LAYOUT_TAG: u8 = 2;
    let fields = fields_v4(row, FieldType::MAX_DEPTH)?;
    while let (Some(size), Some(tag)) = (row.u32(), row.u8()) {
        if tag == LAYOUT_TAG {
            return fields_v5(row, FieldType::MAX_DEPTH);
        }
        row.skip(size as usize)?;
    }
    Some(fields)
}

fn fields_v4(row: &mut Reader<'_>, depth: usize) -> Option<Vec<Field>> {
    let depth = depth.checked_sub(1)?;
    (0..row.u32()?)
        .map(|_| {
            let kind = match row.u32()? {
                STRUCT => FieldType::Struct(fields_v4(row, depth)?),
                code => primitive(code)?,
            };
            Some(Field { name: row.utf16()?.to_string(), kind })
        })
        .collect()
}

fn fields_v5(row: &mut Reader<'_>, depth: usize) -> Option<Vec<Field>> {
    (0..row.u32()?)
        .map(|_| {
            let size = row.u32()?.checked_sub(4)?;
            let field = &mut Reader::new(row.bytes(size as usize)?);
            Some(Field { name: field.utf16()?.to_string(), kind: type_v5(field, depth)? })
        })
        .collect()
}

fn type_v5(field: &mut Reader<'_>, depth: usize) -> Option<FieldType> {
    let depth = depth.checked_sub(1)?;
    Some(match field.u32()? {
        STRUCT => FieldType::Struct(fields_v5(field, depth)?),
        ARRAY => FieldType::Array(type_v5(field, depth)?.into()),
        code => primitive(code)?,
    })
}

fn fields_v6(row: &mut Reader<'_>, depth: usize) -> Option<Vec<Field>> {
    (0..row.u16()?)
        .map(|_| {
            let field = &mut row.sized()?;
            Some(Field { name: field.utf8()?, kind: type_v6(field, depth)? })
        })
        .collect()
}

fn type_v6(field: &mut Reader<'_>, depth: usize) -> Option<FieldType> {
    let depth = depth.checked_sub(1)?;
    Some(match field.u8()?.into() {
        STRUCT => FieldType::Struct(fields_v6(field, depth)?),
        16 => FieldType::SystemTime,
        ARRAY => FieldType::Array(type_v6(field, depth)?.into()),
        20 => FieldType::VarSigned,
        21 => FieldType::VarUnsigned,
        22 => {
            let element = type_v6(field, depth)?;
            FieldType::FixedArray(field.u16()?, element.into())
        }
        23 => FieldType::Char(1),
        24 => FieldType::RelativeArray(type_v6(field, depth)?.into()),
        25 => FieldType::AbsoluteArray(type_v6(field, depth)?.into()),
        26 => FieldType::Bool(1),
        code => primitive(code)?,
    })
}

fn version_v6(options: &mut Reader<'_>) -> Option<u8> {
    loop {
        match options.u8()? {
            1 | 8 => _ = options.skip(1)?,
            3 => _ = options.skip(8)?,
            4 | 5 => _ = options.utf8()?,
            6 => _ = (options.utf8()?, options.utf8()?),
            7 => _ = options.guid()?,
            9 => return options.u8(),
            _ => return None,
        }
    }
}

/// The codes are those of `System.TypeCode`. A decimal is written as a double.
fn primitive(code: u32) -> Option<FieldType> {
    Some(match code {
        3 => FieldType::Bool(4),
        4 => FieldType::Char(2),
        5 | 7 | 9 | 11 => FieldType::Signed(1 << ((code - 5) / 2)),
        6 | 8 | 10 | 12 => FieldType::Unsigned(1 << ((code - 6) / 2)),
        13 => FieldType::Float(4),
        14 | 15 => FieldType::Float(8),
        16 => FieldType::FileTime,
        17 => FieldType::Guid,
        18 => FieldType::Utf16,
        _ => return None,
    })
}
